"""A stand-in for the Hugging Face Hub, with the routes and the errors that `huggingface_hub` knows."""

import hashlib
import json
import re
from contextlib import contextmanager
from posixpath import dirname
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import pytest

from tests.support.web import ranged
from tests.support.wire import Reply, Service

SIGNATURE = "cdn-signature"


def _error(status, code):
    return Reply(status, b"{}", {"x-error-code": code, "x-error-message": code})


def _json(value, headers=None):
    return Reply(200, json.dumps(value).encode(), {"content-type": "application/json"} | (headers or {}))


class Hub(Service):
    """Its kinds of request are revision, tree, resolve and download. All but a card come from its CDN."""

    def __init__(self):
        super().__init__()
        self.page_size = 3
        self.gated = self.private = False
        self.token = "hf_right"
        self._revisions, self._blobs = {}, {}

    def commit(self, files, name="owner/set", branch="main"):
        """Make these all files of a branch, and return the commit."""
        files = {
            path: content.encode() if isinstance(content, str) else content for path, content in files.items()
        }
        tree = {path: hashlib.sha1(content).hexdigest() for path, content in sorted(files.items())}
        self._blobs |= {tree[path]: content for path, content in files.items()}
        sha = hashlib.sha1(repr(tree).encode()).hexdigest()
        self._revisions.setdefault(name, {}).update(dict.fromkeys([branch, sha], (sha, tree)))
        return sha

    def _classify(self, request):
        url = urlsplit(request.target)
        request.query = dict(parse_qsl(url.query))
        route = r"/(api/)?datasets/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)(?:/(.*))?)?"
        if match := re.fullmatch(route, url.path):
            request.bucket, request.kind, request.name = (
                match[2],
                match[3] or "revision",
                unquote(match[5] or ""),
            )
            request.meta = {"revision": unquote(match[4] or "main")}
        elif url.path.startswith("/cdn/"):
            request.kind, request.name = "download", unquote(url.path[5:])

    def _answer(self, request):
        if request.kind == "other":
            return Reply(404)
        if request.kind == "download":
            return ranged(request, self._blobs[request.query["blob"]], {})
        is_member = request.headers["Authorization"] == f"Bearer {self.token}"
        if request.bucket not in self._revisions or (self.private and not is_member):
            return _error(401, "RepoNotFound")
        if not (found := self._revisions[request.bucket].get(request.meta["revision"])):
            return _error(404, "RevisionNotFound")
        sha, tree = found
        if request.kind == "revision":
            return _json({"id": request.bucket, "sha": sha})
        if request.kind == "tree":
            return self._tree(request, tree)
        if request.name not in tree:
            return _error(404, "EntryNotFound")
        blob = tree[request.name]
        known = {"x-repo-commit": sha, "x-linked-etag": f'"{blob}"', "x-linked-size": len(self._blobs[blob])}
        if request.name == "README.md":
            return ranged(request, self._blobs[blob], known)
        if self.gated and not is_member:
            return _error(403 if request.headers["Authorization"] else 401, "GatedRepo")
        cdn = f"{self.url}/cdn/{quote(request.name)}?blob={blob}&Signature={SIGNATURE}"
        return Reply(302, headers=known | {"location": cdn})

    def _tree(self, request, tree):
        start = request.name and f"{request.name}/"
        files = [path for path in tree if path.startswith(start)]
        if start and not files:
            return _error(404, "EntryNotFound")
        folders = {path[: slash.start()] for path in files for slash in re.finditer("/", path)}
        items = [
            {"type": "directory", "oid": "0" * 40, "size": 0, "path": subfolder}
            for subfolder in sorted(folders)
            if subfolder.startswith(start)
        ]
        items += [
            {"type": "file", "oid": tree[p], "size": len(self._blobs[tree[p]]), "path": p} for p in files
        ]
        if request.query.get("recursive", "").lower() != "true":
            items = [item for item in items if dirname(item["path"]) == request.name]
        first = int(request.query.get("cursor", 0))
        query = urlencode(request.query | {"cursor": first + self.page_size})
        link = {"link": f'<{self.url}{urlsplit(request.target).path}?{query}>; rel="next"'}
        return _json(items[first : first + self.page_size], link if items[first + self.page_size :] else None)


@pytest.fixture
def hub(monkeypatch, tmp_path, quick_retries):
    with standing_in(monkeypatch, tmp_path) as server:
        yield server


@contextmanager
def standing_in(monkeypatch, tmp_path):
    from huggingface_hub import close_session, constants

    with Hub() as server:
        variables = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf"), "HF_TOKEN": ""}
        # A request to any other host gets the stand-in's refusal.
        variables |= {"https_proxy": server.url, "no_proxy": "127.0.0.1"}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        # In this process, the client has read the variables already.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        close_session()
        yield server
        close_session()
        assert [request.target for request in server.log if request.method == "CONNECT"] == []
