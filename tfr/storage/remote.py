"""The base class of network stores. A readable store implements `stat`, `_list` and `_fetch`."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event
from typing import BinaryIO

from tfr.checksum import Sum
from tfr.errors import StorageError, UsageError
from tfr.events import warn, with_listeners
from tfr.storage.downloads import LONGEST_READ, Download
from tfr.storage.local import LocalStore
from tfr.storage.patterns import literal_prefix, matches
from tfr.storage.retries import RequestError
from tfr.storage.store import Access, ChangedError, Entry, Store
from tfr.storage.urls import join, root_of

ATTEMPTS = 5  # to upload a whole file; each request of an attempt is also retried


class RemoteStore(Store):
    def __init__(self, access: Access) -> None:
        self._access = access

    def _list(self, start: str, recursive: bool) -> Iterator[Entry]:
        """List the files whose URLs begin with `start`. Unless `recursive`, leave out subfolders."""
        raise NotImplementedError

    def _fetch(self, entry: Entry, first: int, count: int) -> bytes:
        """Download `count` bytes from offset `first`. Raise if the file is no longer at this version."""
        raise NotImplementedError

    def list(self, folder: str, prefix: str = "") -> Iterator[Entry]:
        return self._list(join(folder, prefix), recursive=False)

    def glob(self, pattern: str) -> Iterator[Entry]:
        prefix = literal_prefix(pattern)
        if prefix == pattern:
            return filter(None, [self.stat(pattern)])
        if root_of(prefix) in (None, prefix):
            raise StorageError(f"{pattern} has a wildcard in its bucket's or repository's name. Name one.")
        rest = pattern[len(prefix) :]
        entries = self._list(prefix, recursive="/" in rest or "**" in rest)
        return (entry for entry in entries if matches(pattern, entry.url))

    def open(self, entry: Entry, start: int = 0, end: int | None = None) -> BinaryIO:
        if entry.spooled:
            return LocalStore().open(entry, start, end)
        end = entry.size if end is None else min(end, entry.size)
        fetch = with_listeners(partial(self._fetch, entry))  # Arrow reads a stream from background threads
        return io.BufferedReader(Download(entry, fetch, start, end))

    def read(self, url: str) -> bytes | None:
        if not (entry := self.stat(url)):
            return None
        with self.open(entry) as stream:
            return stream.read()

    def checksum(self, entry: Entry) -> str | None:
        found = entry if entry.crc32c else self.stat(entry.url)
        if not (found and found.version == entry.version):
            return None
        if found.crc32c:
            return found.crc32c
        with suppress(ChangedError), self.open(found) as stream:
            return Sum(iter(partial(stream.read, LONGEST_READ), b"")).pair[1]
        return None

    def discard(self, url: str) -> None:
        try:
            self.delete(url)
        except RequestError as error:
            if error.status != 403:
                raise
            warn(
                f"Scratch files stay in {os.path.dirname(url)}, since the bucket or the account does not "
                "allow deleting. Remove them when you can, and use a --temp-dir that allows it."
            )

    def check_for_tensorflow(self, url: str) -> None:
        raise UsageError(
            f"TensorFlow can't open {url.partition(':')[0]}:// URLs such as {url}. Read the dataset with "
            "tfr.batches, or copy it to a disk or to GCS."
        )


class Progress:
    """Reports each byte of an upload to `sent` only once, even if the upload restarts."""

    def __init__(
        self, url: str, sent: Callable[[int], None] | None = None, stop: Event | None = None
    ) -> None:
        self._url, self._sent, self.stop, self._reported = url, sent, stop, 0

    def reached(self, offset: int) -> None:
        if self._sent and offset > self._reported:
            self._sent(offset - self._reported)
            self._reported = offset

    def before_chunk(self, offset: int) -> None:
        """Report progress up to `offset`, since all earlier chunks have arrived. Raise if `stop` is set."""
        self.reached(offset)
        if self.stop and self.stop.is_set():
            raise StorageError(f"The upload to {self._url} was stopped. Run again to resume.")


@contextmanager
def unless_missing() -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        if error.status != 404:
            raise


def bucket_and_name(url: str) -> tuple[str, str]:
    scheme, _, rest = url.partition("://")
    bucket, _, name = rest.partition("/")
    if not (bucket[:1].isalnum() and bucket[-1:].isalnum()):
        raise StorageError(f"{url} does not name a bucket. Write it as {scheme}://BUCKET/PATH.")
    return bucket, name


def is_file(name: str) -> bool:
    # Consoles make an empty object named `folder/` to show a folder.
    return bool(name) and not name.endswith("/")


def content_type(url: str) -> str:
    return "application/" + ("json" if url.endswith(".json") else "octet-stream")


def local_file_changed(path: str) -> StorageError:
    return StorageError(f"{path} no longer has its recorded size and checksum. Convert again.")
