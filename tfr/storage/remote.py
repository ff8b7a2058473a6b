"""What all stores on a network share. One that can be read has to write `stat`, `_list` and `_fetch`."""

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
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


class RemoteStore(Store):
    def __init__(self, access: Access) -> None:
        self._access = access

    def _list(self, start: str, recursive: bool) -> Iterator[Entry]:
        """The files whose URLs have this start. Unless `recursive`, only those with no slash after it."""
        raise NotImplementedError

    def _fetch(self, entry: Entry, first: int, count: int) -> bytes:
        """Some bytes of just this version of a file."""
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
        fetch = with_listeners(partial(self._fetch, entry))  # Arrow reads a stream in threads of its own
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
        with suppress(ChangedError), self.open(found) as stream:
            return found.crc32c or Sum(iter(partial(stream.read, LONGEST_READ), b"")).pair[1]
        return None

    def discard(self, url: str) -> None:
        try:
            self.delete(url)
        except RequestError as error:
            if error.status != 403:
                raise
            warn(
                f"Scratch files stay in {os.path.dirname(url)}, since the bucket or the account allows no "
                "deleting. Remove them when you can, and give --temp-dir a place that allows it."
            )

    def check_for_tensorflow(self, url: str) -> None:
        raise UsageError(
            f"TensorFlow can't open {url.partition(':')[0]}:// URLs such as {url}. Read the dataset with "
            "tfr.batches, or copy it to a disk or to GCS."
        )


def is_file(name: str) -> bool:
    # Consoles make an empty object named `folder/` to show a folder.
    return bool(name) and not name.endswith("/")


def content_type(url: str) -> str:
    return "application/" + ("json" if url.endswith(".json") else "octet-stream")


def stopped(url: str) -> StorageError:
    return StorageError(f"The upload to {url} was stopped. Run again to resume.")


def differs(path: str) -> StorageError:
    return StorageError(f"{path} no longer has its recorded size and checksum. Convert again.")
