"""A server on loopback that can also reset a connection or cut a reply."""

import json
import socket
import struct
import threading
import time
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
    sent: int = 0  # the size of the reply's body
    fault: object = None
    status: int | None = None  # set once it has been carried out or refused


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)

    def json(self):
        return json.loads(self.body)


class Service:
    """A server with a log and scripted faults. A subclass writes `_classify` and `_answer`."""

    def __init__(self, tls=None):
        self.bandwidth = None  # bytes a second, over all connections and both directions
        self.before = None  # called with each Request, on its own thread; may block
        self.after = None  # the same, once it has been carried out and before the reply is sent
        self.log = []
        self._faults = []
        self._free_at = 0.0
        self._lock = threading.Lock()
        self._atomic = threading.Lock()  # makes a precondition and its write one step
        self._server = Server(self, tls)
        self.url = self._server.url

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.closed = True
        self._server.shutdown()
        self._server.server_close()

    def fail(self, *faults, kind=None, name="", forever=False):
        """Give the next requests of a kind (or kinds), whose object's name contains `name`, a fault each.

        An HTTP status; "reset" (not carried out); "lost_reply" (carried out); "cut" (half the reply);
        "corrupt" (a flipped byte of an upload or chunk); "corrupt_unnoticed" (an upload, stored though
        damaged); "corrupt_reply" (a flipped bit in the middle of a download); "lost_session" or
        "short_chunk" (a chunk); None (let one pass).
        """
        kinds = (kind,) if isinstance(kind, str) else kind
        with self._lock:
            self._faults.append((list(faults), kinds, name, forever))

    def heal(self):
        with self._lock:
            self._faults.clear()

    def hang_up(self):
        """Close every connection and wait for its request, so that nothing of a stopped run lands later."""
        for connection, thread in self._server.connections.copy().items():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()

    def requests(self, *kinds, name=""):
        return [r for r in self.log if (not kinds or r.kind in kinds) and name in r.name]

    def handle(self, request):
        """The reply, or None to reset the connection."""
        self._classify(request)
        with self._lock:
            self.log.append(request)
            request.fault = self._next_fault(request)
        self._throttle(request.size)
        if self.before:
            self.before(request)
        if request.fault == "reset":
            return None
        if isinstance(request.fault, int):
            reply = self._fault(request.fault)
        else:
            with self._atomic:
                reply = self._answer(request)
        if request.fault == "corrupt_reply":
            body = bytearray(reply.body)
            body[len(body) // 2] ^= 1
            reply.body = bytes(body)
        request.status, request.sent = reply.status, len(reply.body)
        if request.kind != "token":
            request.body = b""
        if self.after:
            self.after(request)
        self._throttle(len(reply.body))
        return None if request.fault == "lost_reply" else reply

    def _fault(self, status):
        return Reply(status)

    def _next_fault(self, request):
        for faults, kinds, name, forever in self._faults:
            if faults and (kinds is None or request.kind in kinds) and name in request.name:
                return faults[0] if forever and len(faults) == 1 else faults.pop(0)
        return None

    def _throttle(self, size):
        if self.bandwidth:
            with self._lock:
                self._free_at = done = max(self._free_at, time.monotonic()) + size / self.bandwidth
            time.sleep(max(0, done - time.monotonic()))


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
        with suppress(OSError):  # tests kill clients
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
        if self.command != "HEAD" and reply.headers.get("content-length"):
            del reply.headers["content-length"]  # of the body as it first was
        length = {"content-length": len(reply.body)}
        for name, value in (length | reply.headers).items():
            if value is not None:  # with no length, the end of the connection ends the body
                self.send_header(name, value)
        self.end_headers()
        self.close_connection |= request.fault == "cut" or reply.headers.get("content-length", 0) is None
        if self.command != "HEAD":
            self.wfile.write(reply.body[: len(reply.body) // 2] if request.fault == "cut" else reply.body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_CONNECT = answer

    def log_message(self, *_):
        pass
