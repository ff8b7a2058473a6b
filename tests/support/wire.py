"""The HTTP side of the proxy: a server on loopback that can also reset a connection or cut a reply."""

import json
import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    """`kind` is one of the proxy's `WRITES`, list, stat, download, list_buckets, get_bucket, token
    or other.

    An `upload` is a whole object in one request; a resumable one is a `start` and its `chunk`s.
    """

    method: str
    target: str = field(repr=False)
    headers: object = field(repr=False)
    body: bytes = field(repr=False)  # dropped once answered, but for a token request
    kind: str = "other"
    bucket: str = ""
    name: str = ""  # of the object
    query: dict = field(default_factory=dict)
    meta: dict = field(default_factory=dict)  # the JSON that describes a new object or bucket
    size: int = 0  # of the body
    fault: object = None
    status: int | None = None  # set once it has been carried out or refused


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)

    def json(self):
        return json.loads(self.body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    closed = False

    def __init__(self, proxy, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.proxy, self.connections = proxy, {}
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections[self.connection] = threading.current_thread()
        with suppress(ConnectionError):  # tests kill clients
            super().handle()
        del self.server.connections[self.connection]

    def answer(self):
        length = int(self.headers.get("Content-Length", 0))
        request = Request(self.command, self.path, self.headers, self.rfile.read(length))
        whole = len(request.body) == length and not self.server.closed
        reply = self.server.proxy.handle(request) if whole else None
        if reply is None:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            self.connection.close()  # before the server's own shutdown, which would send FIN and not RST
            return
        self.send_response_only(reply.status)
        for name, value in (reply.headers | {"content-length": len(reply.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection |= request.fault == "cut"
        self.wfile.write(reply.body[: len(reply.body) // 2] if request.fault == "cut" else reply.body)

    do_GET = do_POST = do_PUT = do_DELETE = do_CONNECT = answer

    def log_message(self, *_):
        pass
