"""S3 on loopback: moto, behind a proxy that adds the rules it ignores, and faults.

With TFR_TEST_WEED set to SeaweedFS's `weed`, the server is that, and the proxy adds no rule. It keeps
no CRC32C and always has conditions, so the tests of those fail.
"""

import base64
import http.client
import os
import re
import uuid
from contextlib import closing
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit
from xml.etree import ElementTree

import google_crc32c
import pytest

from tests.support.network import is_loopback_only
from tests.support.proxy import WRITES, emulator
from tests.support.wire import Reply, Service

WEED = os.environ.get("TFR_TEST_WEED")
_MOTO = """
import logging, sys, threading
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

logging.disable()
server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()  # ends with the parent, however that ends
"""
_SEAWEED = f"""
import json, os, subprocess, sys, tempfile, time, urllib.request
os.chdir(tempfile.mkdtemp())
# The proxy's own requests have no signature.
anyone = dict(name="anonymous", actions=["Admin", "Read", "Write", "List"])
open("s3.json", "w").write(json.dumps(dict(identities=[anyone])))
flags = "-dir=. -ip=127.0.0.1 -s3 -s3.config=s3.json -volume.max=500 -master.volumeSizeLimitMB=64"
subprocess.Popen([{WEED!r}, "server", *flags.split()], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
while True:
    try:
        urllib.request.urlopen("http://127.0.0.1:8333")
        break
    except OSError:
        time.sleep(0.2)
print(8333, flush=True)
sys.stdin.read()
"""
_CRC = "x-amz-checksum-crc32c"


def _error(status, code, message="Scripted"):
    return Reply(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())


def _crc(content):
    return base64.b64encode(google_crc32c.Checksum(content).digest()).decode()


class S3Proxy(Service):
    """Its kinds of request are those of GCS's proxy, and `finish` and `abort` for a multipart upload."""

    def __init__(self, port):
        super().__init__()
        self.page_size = 1000
        self.read_only = False
        self.public = False  # reading needs no key
        self.has_checksums = True
        self.has_conditions = True
        self.managed_key = False
        self.buckets = set()
        self._port = port
        self._crcs = {}  # by bucket, key and ETag: moto's own are wrong for copies and parts

    def direct(self, method, target, body=None, headers=None):
        """Ask the server itself: no rules, faults or log."""
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            # With no key, moto would take the request for a stranger's.
            key = {} if WEED else {"Authorization": "AWS4-HMAC-SHA256 Credential=test/0/us-east-1/s3/"}
            connection.request(method, target, body, key | (headers or {}))
            reply = connection.getresponse()
            reply_headers = {name.lower(): value for name, value in reply.getheaders()}
            for name in ("connection", "transfer-encoding"):
                reply_headers.pop(name, None)
            return Reply(reply.status, reply.read(), reply_headers)

    def names(self, bucket, prefix=""):
        reply = self.direct("GET", f"/{bucket}?list-type=2&prefix={quote(prefix)}")
        return [key.text for key in ElementTree.fromstring(reply.body).iterfind(".//{*}Contents/{*}Key")]

    def wipe(self):
        for bucket in self.buckets:
            for name in self.names(bucket):
                self.direct("DELETE", f"/{bucket}/{quote(name)}")

    def _fault(self, status):
        codes = {403: "AccessDenied", 404: "NoSuchUpload", 409: "ConditionalRequestConflict"}
        return _error(status, codes.get(status, "Fault"))

    def _classify(self, request):
        url = urlsplit(request.target)
        request.query, request.size = dict(parse_qsl(url.query, keep_blank_values=True)), len(request.body)
        request.bucket, _, request.name = unquote(url.path)[1:].partition("/")
        if "uploadId" in request.query:
            request.kind = {"PUT": "chunk", "POST": "finish", "DELETE": "abort"}[request.method]
        elif not request.name:
            request.kind = "list" if request.method == "GET" else "create_bucket"
        elif "x-amz-copy-source" in request.headers:
            request.kind = "copy"
        else:
            kinds = {"PUT": "upload", "POST": "start", "HEAD": "stat", "GET": "download", "DELETE": "delete"}
            request.kind = kinds[request.method]

    def _answer(self, request):
        is_write, is_known = request.kind in (*WRITES, "finish"), request.headers["Authorization"]
        if (self.read_only or not is_known) if is_write else not (is_known or self.public):
            return _error(403, "AccessDenied", "Access Denied")
        if request.fault in ("corrupt", "corrupt_unnoticed"):
            request.body = bytes([request.body[0] ^ 1]) + request.body[1:]
        return self._shown(request, self._forward(request) if WEED else self._with_rules(request))

    def _forward(self, request, dropped=()):
        dropped = ("authorization", "host", "expect", "x-amz-content-sha256", *dropped)
        headers = {
            name: value for name, value in request.headers.items() if not name.lower().startswith(dropped)
        }
        target = request.target
        if request.kind == "list":
            query = urlencode({"max-keys": self.page_size} | request.query, quote_via=quote)
            target = f"/{request.bucket}?{query}"
        return self.direct(request.method, target, request.body, headers)

    def _with_rules(self, request):
        path, headers = f"/{request.bucket}/{quote(request.name)}", request.headers
        is_conditional = request.kind in ("upload", "copy", "finish", "delete", "download")
        if (
            is_conditional
            and self.has_conditions
            and (unmet := self._unmet(path, headers["If-Match"], headers["If-None-Match"]))
        ):
            return unmet
        source = headers["x-amz-copy-source"]
        if source and (unmet := self._unmet(f"/{source}", headers["x-amz-copy-source-if-match"], None)):
            return unmet
        is_checked = self.has_checksums and headers[_CRC] and request.fault != "corrupt_unnoticed"
        if request.kind in ("upload", "chunk") and is_checked and headers[_CRC] != _crc(request.body):
            return _error(400, "BadDigest", "The CRC32C you specified did not match the calculated checksum.")
        if request.kind == "finish":
            request.body = re.sub(rb"<ChecksumCRC32C>.*?</ChecksumCRC32C>", b"", request.body)
            del request.headers["Content-Length"]
        reply = self._forward(request, ("if-", "x-amz-checksum", "x-amz-sdk-checksum"))
        if reply.status == 200 and self.has_checksums:
            self._add_checksum(request, path, reply)
        return reply

    def _unmet(self, path, match, none_match):
        if not (match or none_match):
            return None
        found = self.direct("HEAD", path)
        if found.status != 200:
            return match and _error(404, "NoSuchKey")
        return (none_match or match != found.headers["etag"]) and _error(412, "PreconditionFailed")

    def _add_checksum(self, request, path, reply):
        if request.kind == "upload" and request.headers[_CRC]:
            reply.headers[_CRC] = self._crcs[path, reply.headers["etag"]] = _crc(request.body)
        elif request.kind in ("copy", "finish"):
            stored = self.direct("GET", path)
            crc = self._crcs[path, stored.headers["etag"]] = _crc(stored.body)
            assert request.kind == "copy" or request.headers[_CRC] == crc, (
                "the whole is not the sum of the parts"
            )
            reply.body = reply.body.replace(
                b"</ETag>", f"</ETag><ChecksumCRC32C>{crc}</ChecksumCRC32C>".encode()
            )
        elif (
            request.kind == "stat"
            and request.headers["x-amz-checksum-mode"]
            and (crc := self._crcs.get((path, reply.headers["etag"])))
        ):
            reply.headers |= {_CRC: crc, "x-amz-checksum-type": "FULL_OBJECT"}

    def _shown(self, request, reply):
        if self.managed_key:
            reply.headers["x-amz-server-side-encryption"] = "aws:kms"
        return reply


class S3Bucket:
    """As `Cloud`, but the bucket exists. `put` gives an object no CRC32C, as most tools don't."""

    def __init__(self, proxy):
        self.proxy = proxy
        self.bucket = f"bucket-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.bucket}"
        proxy.buckets.add(self.bucket)
        assert proxy.direct("PUT", f"/{self.bucket}").status == 200

    def create(self):
        pass

    def put(self, name, content):
        content = content.encode() if isinstance(content, str) else content
        headers = {"Content-Type": "application/octet-stream"}
        assert self.proxy.direct("PUT", self.path(name), content, headers).status == 200

    def delete(self, name):
        assert self.proxy.direct("DELETE", self.path(name)).status == 204

    def objects(self, prefix=""):
        names = self.proxy.names(self.bucket, prefix)
        return {name: self.proxy.direct("GET", self.path(name)).body for name in names}

    def path(self, name):
        return f"/{self.bucket}/{quote(name)}"


@pytest.fixture(scope="session")
def s3_port():
    if not is_loopback_only():
        pytest.skip("needs a network of its own: run pytest through `python -m tests.support.network`")
    with emulator(_SEAWEED if WEED else _MOTO) as port:
        yield port


@pytest.fixture
def s3(s3_port, monkeypatch, quick_retries):
    with S3Proxy(s3_port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield S3Bucket(proxy)
        proxy.direct("DELETE", f"/{proxy.buckets.pop()}") if WEED else proxy.wipe()
