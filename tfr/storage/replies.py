"""Parse and check replies to HTTP range requests. A reply may come from any HTTP library."""

import re
from collections.abc import Callable
from typing import Any

from tfr.storage.retries import RequestError, failure, network_failure
from tfr.storage.store import Entry, changed

DOWNLOAD_MANUALLY = "Download the file, and give its path."


def range_header(first: int, count: int) -> str:
    return f"bytes={first}-{first + count - 1}"


def range_of(reply: Any) -> tuple[int, int, int] | tuple[None, None, None]:
    """Return the start and end of a reply's bytes and the file's size, if the headers give them."""
    if match := re.fullmatch(r"bytes ([0-9]+)-([0-9]+)/([0-9]+)", reply.headers.get("Content-Range", "")):
        return int(match[1]), int(match[2]) + 1, int(match[3])
    if reply.status_code == 200 and (length := reply.headers.get("Content-Length", "")).isdecimal():
        return 0, int(length), int(length)
    return None, None, None


def ranged_bytes(entry: Entry, first: int, count: int, reply: Any, read: Callable[[], bytes]) -> bytes:
    """Return a reply's body from `read`. Raise unless it is this range, of a file of the entry's size."""
    start, end, size = range_of(reply)
    if size not in (entry.size, None):
        raise changed(entry.url)
    # A small file may come whole, with no length.
    if (start, end) != (first, first + count) and not (size is None and count == entry.size):
        raise failure("read", entry.url, "the server sent the wrong byte range", DOWNLOAD_MANUALLY)
    if len(content := read()) != count:
        raise network_failure("read", entry.url, EOFError(), "Run again.")
    return content


def refusal(url: str, reply: Any, reason: str, remedy: str) -> RequestError:
    error = failure("read", url, reason, remedy, reply.status_code)
    wait = re.fullmatch("([0-9]+)", reply.headers.get("Retry-After", ""))
    wait = wait or re.search(r"\br=0;\s*t=([0-9]+)", reply.headers.get("RateLimit", ""))  # the Hub's format
    error.wait = float(wait[1]) if wait else 0
    return error
