"""A web server with TLS on loopback."""

import hashlib
import re
from email.utils import formatdate
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from tests.support.wire import Reply, Service


def ranged(request, content, headers):
    """The reply of a server that knows ranges."""
    if not (match := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers["Range"] or "")):
        return Reply(200, content, headers)
    first, end = int(match[1]), min(int(match[2]) + 1, len(content))
    if first >= end:
        return Reply(416)
    return Reply(
        206, content[first:end], headers | {"content-range": f"bytes {first}-{end - 1}/{len(content)}"}
    )


class Site(Service):
    def __init__(self, tls):
        super().__init__(tls)
        self.files = {}  # by path, or by path and query
        self.redirects = {}
        self.ranges = True
        self.version = "etag"  # or "weak", "time" or None
        self.headers = {}
        self.query = None  # if set, each request needs it
        self.login = None  # the same, for the header Authorization

    def put(self, name, content):
        self.files[name] = content.encode() if isinstance(content, str) else content
        return f"{self.url}/{name}"

    def _classify(self, request):
        url = urlsplit(request.target)
        request.kind, request.name, request.query = (
            "download",
            unquote(url.path[1:]),
            dict(parse_qsl(url.query)),
        )

    def _answer(self, request):
        if request.name in self.redirects:
            return Reply(302, headers={"location": self.redirects[request.name]})
        if self.query not in (None, request.query) or self.login not in (
            None,
            request.headers["Authorization"],
        ):
            return Reply(403)
        if (content := self.files.get(request.target[1:], self.files.get(request.name))) is None:
            return Reply(404)
        digest = hashlib.md5(content).hexdigest()
        versions = {
            "etag": {"etag": f'"{digest}"'},
            "weak": {"etag": f'W/"{digest}"'},
            "time": {"last-modified": formatdate(int(digest[:6], 16), usegmt=True)},
            None: {},
        }
        headers = {"date": formatdate(usegmt=True)} | versions[self.version] | self.headers
        return ranged(request, content, headers) if self.ranges else Reply(200, content, headers)


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """The file of a CA, and a server's context with a certificate from it."""
    import ssl

    import trustme

    issuer, path = trustme.CA(), tmp_path_factory.mktemp("ca") / "ca.pem"
    issuer.cert_pem.write_to_path(path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert("127.0.0.1").configure_cert(context)
    return str(path), context


@pytest.fixture
def site(authority, monkeypatch, quick_retries):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", authority[0])
    with Site(authority[1]) as server:
        yield server
