"""Files on web servers. A file is read by ranges if its server allows that, or else downloaded once."""

import functools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import Any

import requests
import urllib3
import xxhash

from tfr.checksum import crc_of
from tfr.errors import InputError, StorageError, UsageError
from tfr.storage import retries
from tfr.storage.remote import RemoteStore
from tfr.storage.replies import DOWNLOAD_MANUALLY, range_header, range_of, ranged_bytes, refusal
from tfr.storage.retries import RequestError, failure, network_failure, retried
from tfr.storage.snapshot import snapshot
from tfr.storage.store import Entry, changed
from tfr.storage.urls import has_lost_secrets, stable_path

_HEAD = 64 << 10
_DENIED = "If the link is signed, it may have expired: get a new one. A password goes in the URL or ~/.netrc."
_REMEDIES = {401: _DENIED, 403: _DENIED, 404: "Check the URL. It must name one file, and can't be a glob."}


class WebStore(RemoteStore):
    """A read-only store. The version of a file is its ETag, or else its Last-Modified."""

    def stat(self, url: str) -> Entry:
        if has_lost_secrets(url) and url not in snapshot().links:
            raise UsageError(
                f"{url} has lost its password or its query, which tfr never saves. Give the whole URL again, "
                "in the metadata or with --from-path."
            )
        return snapshot().once(url, lambda: _find(url, snapshot().links.get(url, url)))

    def _fetch(self, entry: Entry, first: int, count: int) -> bytes:
        def request() -> bytes:
            with _http_errors(entry.url), _get(entry.url, entry.link or "", first, count) as reply:
                if entry.version not in _versions(reply):
                    raise changed(entry.url)
                return ranged_bytes(entry, first, count, reply, reply.raw.read)

        return retried(request, _host(entry.url))


def _find(url: str, link: str) -> Entry:
    def probe() -> Entry | Any:
        with _http_errors(url):
            reply = _get(url, link, 0, _HEAD)
            if reply.status_code == 200:
                return reply
            with reply:
                (_, _, size), version = range_of(reply), _version(reply)
                if not (reply.status_code == 206 and size and version):
                    return _get(url, link)
                entry = Entry(url, size, version, link=link)
                head = ranged_bytes(entry, 0, min(size, _HEAD), reply, reply.raw.read)
        _refuse_html(url, reply, head)
        # A version is unique only within one URL, and URLs may differ only in the query, so hash the first
        # bytes too.
        digest = xxhash.xxh3_128_hexdigest(f"{stable_path(url)} {version} ".encode() + head)
        crc = crc_of(head) if size <= _HEAD else None
        return Entry(url, size, version, crc, f"etag:{digest}", link=link)

    found = retried(probe, _host(url), first_contact=True)
    if isinstance(found, Entry):
        return found
    with found:
        return _spooled(url, link, found)


def _spooled(url: str, link: str, reply: Any) -> Entry:
    if not (reply.raw.chunked or "Content-Length" in reply.headers):
        reason = "the server gives no length, so a truncated download would look complete"
        raise failure("read", url, reason, DOWNLOAD_MANUALLY)
    spool = snapshot().spool
    assert spool
    with _http_errors(url):
        entry = spool(url, lambda file: file.writelines(reply.raw.stream(1 << 20)))

    def version_now() -> tuple[str | None, ...]:
        with _http_errors(url), _get(url, link) as again:
            return _versions(again)

    with open(entry.path, "rb") as file:
        _refuse_html(url, reply, file.read(512))
    # A server sends a file even while it is being written, so check that the version is unchanged.
    with suppress(RequestError):  # some links work only once
        if (version := _version(reply)) and version not in retried(version_now, _host(url)):
            raise changed(url)
    return entry


def _refuse_html(url: str, reply: Any, head: bytes) -> None:
    is_html = reply.headers.get("Content-Type", "").startswith("text/html")
    if is_html and re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", head, re.IGNORECASE):
        raise InputError(f"{url} is a web page, such as a preview or a login. Give the link to the raw file.")


def _get(url: str, link: str, first: int = 0, count: int | None = None) -> Any:
    """Send a GET, and return the reply with its body unread and not decompressed."""
    headers = {"Accept-Encoding": "identity"}
    headers |= {"Range": range_header(first, count)} if count else {}
    timeout = 2 * retries.FIRST_CONTACT, retries.TIMEOUT
    reply = _client(os.getpid()).get(link, headers=headers, stream=True, timeout=timeout)
    if (status := reply.status_code) in (200, 206) or (status == 416 and count):
        return reply
    reply.close()
    remedy = _REMEDIES.get(status, "Run again later." if status in retries.BUSY else "Check the URL.")
    raise refusal(url, reply, f"HTTP {status}, {responses.get(status, 'unknown')}", remedy)


@functools.lru_cache(maxsize=1)
def _client(pid: int) -> Any:
    """A forked child must not share its parent's connections."""
    client = requests.Session()
    del client.adapters["http://"]  # so that no redirect leads there
    return client


@contextmanager
def _http_errors(url: str) -> Iterator[None]:
    """Turn the libraries' errors into ours. Drop the originals, since they quote the URL's secrets."""
    found: StorageError
    try:
        yield
        return
    except requests.exceptions.InvalidSchema:
        found = failure("read", url, "it redirects to a URL that is not https://", DOWNLOAD_MANUALLY)
    except requests.TooManyRedirects:
        found = failure("read", url, "it redirects in a loop", "Check the URL.")
    except ValueError:
        found = failure(
            "read", url, "the URL is not valid", "In a password, write /, ? and # with %-escapes."
        )
    except (OSError, urllib3.exceptions.HTTPError) as error:
        remedy = "Check the URL and the network, and run again. REQUESTS_CA_BUNDLE names a private CA."
        found = network_failure("read", url, error, remedy)
    raise found from None


def _versions(reply: Any) -> tuple[str | None, ...]:
    return reply.headers.get("ETag"), reply.headers.get("Last-Modified")


def _version(reply: Any) -> str | None:
    """Return a header that changes whenever the content does. A time counts only after its second is over."""
    if (etag := reply.headers.get("ETag")) and not etag.startswith("W/"):
        return str(etag)
    with suppress(KeyError, ValueError, TypeError):
        changed_at, now = (reply.headers[name] for name in ("Last-Modified", "Date"))
        return changed_at if parsedate_to_datetime(changed_at) < parsedate_to_datetime(now) else None
    return None


def _host(url: str) -> str:
    return url.split("/")[2].rpartition("@")[2]
