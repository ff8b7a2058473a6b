"""Fixtures for GCS on loopback."""

import json
import uuid
from urllib.parse import quote

import pytest

from tests.support.proxy import Proxy, emulator

S3 = pytest.param("s3", marks=pytest.mark.s3)
each_cloud = pytest.mark.parametrize("cloud", ["gcs", S3], indirect=True)


class Cloud:
    """A bucket that doesn't exist yet. These methods go around the proxy's rules, faults and log."""

    def __init__(self, proxy):
        self.proxy = proxy
        self.bucket = f"bucket-{uuid.uuid4().hex[:12]}"
        self.url = f"gs://{self.bucket}"

    def create(self):
        body = json.dumps({"name": self.bucket})
        self.proxy.direct("POST", "/storage/v1/b", body, {"Content-Type": "application/json"})

    def exists(self):
        return self.proxy.direct("GET", f"/storage/v1/b/{self.bucket}").status == 200

    def put(self, name, content):
        self.create()
        content = content.encode() if isinstance(content, str) else content
        assert self.proxy.store(self.bucket, name, content).status == 200

    def delete(self, name):
        assert self.proxy.direct("DELETE", self.path(name)).status == 200

    def objects(self, prefix=""):
        """Full name -> content."""
        listing = self.proxy.direct("GET", f"/storage/v1/b/{self.bucket}/o?prefix={quote(prefix)}")
        names = [item["name"] for item in listing.json()["items"]] if listing.status == 200 else []
        return {name: self.proxy.direct("GET", self.path(name) + "?alt=media").body for name in names}

    def path(self, name):
        """An object's path in the JSON API."""
        return f"/storage/v1/b/{self.bucket}/o/{quote(name, safe='')}"


@pytest.fixture(scope="session")
def emulator_port():
    with emulator() as port:
        yield port


@pytest.fixture
def quick_retries(monkeypatch):
    """In this process only: a subprocess waits as long as it would for a user."""
    monkeypatch.setattr("tfr.storage.retries.FIRST_DELAY", 0.002)
    monkeypatch.setattr("tfr.storage.retries.LONGEST_DELAY", 0.02)


@pytest.fixture
def cloud(request, monkeypatch, quick_retries):
    """GCS, or with `each_cloud`, S3 too."""
    if request.config.getoption("quick"):
        pytest.skip("needs the emulator")
    if getattr(request, "param", None) == "s3":
        yield request.getfixturevalue("s3")
        return
    with Proxy(request.getfixturevalue("emulator_port")) as proxy:
        proxy.wipe()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", proxy.url)
        # A library that tries one of Google's hosts gets the proxy's refusal instead.
        monkeypatch.setenv("https_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
        yield Cloud(proxy)
