"""GCS on loopback: PyPI's emulator, behind a proxy that adds the rules it ignores, and faults.

with emulator() as port, Proxy(port) as proxy:
    os.environ["STORAGE_EMULATOR_HOST"] = proxy.url
    proxy.fail(503, "reset", kind="upload", name="-00002-")
"""

import base64
import http.client
import json
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import google_crc32c

from tests.support.wire import Reply, Service

_EMULATOR = """
import functools, http.server, logging, sys, threading
from gcp_storage_emulator.server import RequestHandler
from gcp_storage_emulator.storage import Storage

logging.disable()
# It would serialise its whole index after each write, which takes quadratic time and isn't read back.
Storage._write_config_to_file = lambda self: None
http.server.HTTPServer.request_queue_size = 128
server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(RequestHandler, Storage(True)))
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()  # ends with the parent, however that ends
"""

WRITES = ("upload", "start", "chunk", "copy", "delete", "create_bucket")

_KEPT = "cannot be deleted, overwritten or archived until"
# Why an object can't be deleted or replaced: what its metadata shows, and what the refusal says.
LOCKS = {
    "retention": (
        {"retentionExpirationTime": "2999-01-01T00:00:00.000Z"},
        f"The object is subject to bucket's retention policy and {_KEPT} 2999-01-01T00:00:00Z",
    ),
    "object retention": (
        {"retention": {"mode": "Locked", "retainUntilTime": "2999-01-01T00:00:00.000Z"}},
        f"The object is subject to object retention and {_KEPT} 2999-01-01T00:00:00Z",
    ),
    "hold": ({"temporaryHold": True}, f"The object is under active Temporary hold and {_KEPT} it is removed"),
    "event hold": (
        {"eventBasedHold": True},
        f"The object is under active Event-Based hold and {_KEPT} it is removed",
    ),
    "create only": ({}, "The account does not have storage.objects.delete access to the object."),
}


@contextmanager
def emulator(script=_EMULATOR):
    """Run an emulator, in memory, and yield its port."""
    process = subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


def _json(value, status=200):
    return Reply(status, json.dumps(value).encode(), {"content-type": "application/json"})


def _error(status, message):
    return _json({"error": {"code": status, "message": message}}, status)


class Proxy(Service):
    def __init__(self, emulator_port, tls=None):
        super().__init__(tls)
        self.page_size = 1000
        self.objects_only = False  # as roles/storage.objectUser: no call on buckets
        self.read_only = False
        self.read_only_scope = False  # as a VM's default token
        self.public = False  # reading needs no token
        self.requester_pays = False
        self.managed_key = False  # only a request for one object's metadata gives its checksums
        self.uniform_policy = False  # new buckets must have uniform bucket-level access
        self.federated = False  # the token can write only to buckets that were created with that
        self.lock = None  # a key of LOCKS
        self.locked = ""  # the lock is on the objects whose names contain this
        self.unlocked = set()  # generations whose lock has ended
        self.slow_copies = False  # each takes two requests
        self.hidden = {}  # kind of request -> the fields of an object that its reply leaves out
        self.foreign = set()  # buckets that the project doesn't list, though anyone may write to them
        self.forbidden = set()  # buckets that the project doesn't list and that refuse every call
        self.token = None  # if set, every call needs it, and `url + "/token"` hands it out
        self._emulator_port = emulator_port
        self._sessions = {}
        self._uniform = set()

    def direct(self, method, target, body=None, headers=None):
        """Ask the emulator itself: no rules, faults or log."""
        with closing(http.client.HTTPConnection("127.0.0.1", self._emulator_port, timeout=60)) as connection:
            # The emulator builds session and media URLs from Host, so they lead back to the proxy.
            connection.request(method, target, body, {"Host": urlsplit(self.url).netloc} | (headers or {}))
            reply = connection.getresponse()
            return Reply(reply.status, reply.read(), {k.lower(): v for k, v in reply.getheaders()})

    def store(self, bucket, name, content):
        """Write an object directly. A plain body spares the emulator its slow multipart parser."""
        target = f"/upload/storage/v1/b/{bucket}/o?name={quote(name, safe='')}&uploadType="
        if content:
            return self.direct(
                "POST", target + "media", content, {"Content-Type": "application/octet-stream"}
            )
        empty = b"\r\n--b\r\n\r\n{}\r\n--b\r\n\r\n\r\n--b--"
        return self.direct(
            "POST", target + "multipart", empty, {"Content-Type": "multipart/related; boundary=b"}
        )

    def wipe(self):
        self.direct("GET", "/wipe")

    def _fault(self, status):
        return _error(status, "Scripted fault")

    def _answer(self, request):
        return self._refusal(request) or self._shown(request, self._carry_out(request))

    def _classify(self, request):
        url = urlsplit(request.target)
        request.query, request.size = dict(parse_qsl(url.query)), len(request.body)
        found = re.fullmatch(r"(/upload|/download)?/storage/v1/b(?:/([^/]+)(/o)?(?:/(.+))?)?", url.path)
        if not found:
            is_token = re.fullmatch(r"/token|/computeMetadata/.*|.*:generateAccessToken", url.path)
            request.kind, request.name = ("token", url.path) if is_token else ("other", "")
            return
        api, request.bucket, objects, request.name = (unquote(part or "") for part in found.groups())
        if "upload_id" in request.query:
            request.kind, request.name = "chunk", self._sessions[request.query["upload_id"]]["name"]
        elif api == "/upload":
            request.kind, meta = "start", request.body
            if request.query["uploadType"] == "multipart":
                boundary = request.body.partition(b"\r\n")[0]
                _, meta, content, _ = request.body.split(boundary)
                request.kind, request.body = "upload", content.partition(b"\r\n\r\n")[2][:-2]
                meta = meta.partition(b"\r\n\r\n")[2]
            request.meta = json.loads(meta)
            request.name = request.meta["name"]
        elif copied := re.fullmatch(r"(.+)/rewriteTo/b/[^/]+/o/(.+)", request.name):
            request.kind, (request.source, request.name) = "copy", copied.groups()
        elif request.name:
            request.kind = "download" if api else {"GET": "stat", "DELETE": "delete"}[request.method]
        elif request.bucket:
            request.kind = "list" if objects else "get_bucket"
        elif request.method == "POST":
            request.kind, request.meta = "create_bucket", json.loads(request.body)
            request.bucket = request.meta["name"]
        else:
            request.kind = "list_buckets"

    def _refusal(self, request):
        kind = request.kind
        if kind == "other":
            return _error(403, "Tests stay on loopback")
        if kind == "token":
            return None
        needs_token = self.token and (kind in WRITES or not self.public)
        if needs_token and request.headers.get("Authorization") != f"Bearer {self.token}":
            return _error(401, "Invalid Credentials")
        if kind in WRITES and self.read_only_scope:
            return _error(403, "Provided scope(s) are not authorized")
        if ("bucket" in kind and self.objects_only) or (kind in WRITES and self.read_only):
            return _error(403, f"The account does not have {kind} access")
        if kind == "create_bucket":
            if not re.fullmatch(r"(?!goog)[a-z0-9][a-z0-9._-]{1,61}[a-z0-9]", request.bucket):
                return _error(400, "Invalid bucket name")
            if request.bucket in self.foreign | self.forbidden:
                return _error(409, "The requested bucket name is not available")
            if request.meta.get("iamConfiguration", {}).get("uniformBucketLevelAccess", {}).get("enabled"):
                self._uniform.add(request.bucket)
            elif self.uniform_policy:
                return _error(
                    412, "Request violates constraint 'constraints/storage.uniformBucketLevelAccess'"
                )
        elif request.bucket in self.forbidden:
            return _error(403, f"The account does not have {kind} access")
        elif self.requester_pays and request.bucket and "userProject" not in request.query:
            return _error(400, "Bucket is a requester pays bucket but no user project provided.")
        elif kind in WRITES and self.federated and request.bucket not in self._uniform:
            return _error(412, "The type of token requires that Uniform Bucket Level Access be enabled.")
        elif kind in ("upload", "start", "copy", "delete") and self._meets_lock(request):
            return _error(403, LOCKS[self.lock][1])
        return None

    def _meets_lock(self, request):
        if not self.lock or self.locked not in request.name:
            return False
        # A permission is checked whether or not the object exists.
        return (request.kind, self.lock) == ("delete", "create only") or self._is_locked(self._stat(request))

    def _is_locked(self, item):
        return self.lock and item and self.locked in item["name"] and item["generation"] not in self.unlocked

    def _shown(self, request, reply):
        """A reply, with each object in it as the rules and the request's `fields` show it."""
        if reply.status != 200 or request.kind not in ("list", "stat", "upload", "chunk"):
            return reply
        body = reply.json()
        for item in body["items"] if request.kind == "list" else [body]:
            self._as_seen(request, item)
        return _json(body)

    def _as_seen(self, request, item):
        hidden = set(self.hidden.get(request.kind, ()))
        if self.managed_key and request.kind != "stat":
            hidden |= {"crc32c", "md5Hash"}
        if self._is_locked(item):
            item |= LOCKS[self.lock][0]
        asked = re.findall(r"\w+", request.query.get("fields", "")) or item
        for key in [key for key in item if key in hidden or key not in asked]:
            del item[key]
        return item

    def _token(self, path):
        """Answer as OAuth's endpoint, the token exchange, the impersonation API or a VM's metadata server."""
        if path.endswith(":generateAccessToken"):
            return _json({"accessToken": self.token, "expireTime": "2999-01-01T00:00:00Z"})
        if path.endswith("/token"):
            return _json({"access_token": self.token, "token_type": "Bearer", "expires_in": 3600})
        if "/service-accounts/" in path:
            return _json({"email": "vm@example.invalid", "scopes": []})
        return _error(404, "No such metadata")

    def _carry_out(self, request):
        if request.kind == "token":
            return self._token(request.name)
        if request.kind in ("list", "list_buckets"):
            return self._page(request)
        if request.fault in ("corrupt", "corrupt_unnoticed"):
            request.body = bytes([request.body[0] ^ 1]) + request.body[1:]
        if request.kind == "chunk":
            return self._chunk(request)
        if request.name and (unmet := self._unmet_condition(request)):
            return unmet
        if request.kind == "copy":
            return self._copy(request)
        if request.kind == "upload":
            crc = base64.b64encode(google_crc32c.Checksum(request.body).digest()).decode()
            if request.meta.get("crc32c", crc) != crc and request.fault != "corrupt_unnoticed":
                return _error(400, "Provided CRC32C doesn't match calculated CRC32C.")
            return self.store(request.bucket, request.name, request.body)
        reply = self._forward(request)
        if request.kind == "start" and reply.status == 200:
            session = dict(parse_qsl(urlsplit(reply.headers["location"]).query))["upload_id"]
            self._sessions[session] = {"name": request.name, "received": 0}
        if request.kind == "download" and (encoding := self._stat(request).get("contentEncoding")):
            reply.headers["content-encoding"] = encoding
        return reply

    def _copy(self, request):
        """As GCS may for a large object, ask for a second request before the copy is done."""
        path = f"/storage/v1/b/{request.bucket}/o/{quote(request.source, safe='')}"
        source = self.direct("GET", path)
        if source.status != 200 or source.json()["generation"] != request.query["sourceGeneration"]:
            return _error(404, "No such object")
        sizes = dict.fromkeys(["totalBytesRewritten", "objectSize"], source.json()["size"])
        if self.slow_copies and "rewriteToken" not in request.query:
            return _json(sizes | {"totalBytesRewritten": "0", "done": False, "rewriteToken": "more"})
        copy = self.store(request.bucket, request.name, self.direct("GET", f"{path}?alt=media").body)
        return _json(sizes | {"done": True, "resource": self._as_seen(request, copy.json())})

    def _forward(self, request):
        names = ("Content-Type", "Content-Range", "Range", "X-Upload-Content-Length", "X-Upload-Content-Type")
        headers = {name: request.headers[name] for name in names if name in request.headers}
        return self.direct(request.method, request.target, request.body, headers)

    def _stat(self, request):
        reply = self.direct("GET", f"/storage/v1/b/{request.bucket}/o/{quote(request.name, safe='')}")
        return reply.json() if reply.status == 200 else {}

    def _unmet_condition(self, request):
        if not request.query.keys() & {"generation", "ifGenerationMatch"}:
            return None
        live = self._stat(request).get("generation", "0")
        if request.query.get("generation", live) != live or (live == "0" and request.kind == "delete"):
            return _error(404, "No such object")
        if request.query.get("ifGenerationMatch", live) != live:
            return _error(412, "At least one of the pre-conditions you specified did not hold.")
        return None

    def _page(self, request):
        reply = self._forward(request)
        if reply.status != 200:
            return reply
        hidden = self.foreign | self.forbidden if request.kind == "list_buckets" else ()
        prefix, after = request.query.get("prefix", ""), request.query.get("pageToken", "")
        items = {item["name"]: item for item in reply.json()["items"]}
        names = sorted(
            name for name in items if name.startswith(prefix) and name > after and name not in hidden
        )
        size = min(self.page_size, int(request.query.get("maxResults", self.page_size)))
        more = {"nextPageToken": names[size - 1]} if len(names) > size else {}
        return _json({"items": [items[name] for name in names[:size]]} | more)

    def _chunk(self, request):
        """As GCS does, take a repeated chunk, and repeat the last reply once the upload is over."""
        session = self._sessions[request.query["upload_id"]]
        if request.fault == "lost_session":
            session["reply"] = _error(410, "The upload session is gone")
        if "reply" in session:
            return session["reply"]
        first, last, total = map(int, re.findall(r"\d+", request.headers["Content-Range"]))
        if first < session["received"]:
            return Reply(308, headers={"range": f"bytes=0-{session['received'] - 1}"})
        if request.fault == "short_chunk":
            request.body = request.body[: len(request.body) // 2]
        elif last + 1 == total and (unmet := self._unmet_condition(request)):
            return unmet
        reply = self._forward(request)
        session["received"] += len(request.body)
        if reply.status != 308:
            session["reply"] = reply
        return reply
