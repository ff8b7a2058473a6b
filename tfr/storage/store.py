"""What the rest of tfr needs from a place that holds files. A URL is a local path or `gs://...`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from threading import Event
from typing import BinaryIO, Protocol

import msgspec

from tfr.errors import StorageError, UsageError

Content = bytes | Iterable[bytes | memoryview]
ABSENT = "0"  # as a condition, the version of a file that doesn't exist
NEW_PREFIX = "write to a new prefix: {fingerprint} in --destination gives each version its own."


class Access(msgspec.Struct, frozen=True):
    """How to reach GCS. It names a credentials file and never holds a secret."""

    credentials: str | None = None
    project: str | None = None
    billing_project: str | None = None


class Entry(msgspec.Struct, frozen=True):
    """A file or an object, as it was when it was listed."""

    url: str
    size: int
    version: str  # changes with the content: an object's generation, a file's times
    crc32c: str | None = None  # for objects only; under a customer-managed key, from `stat` only
    md5: str | None = None
    locked: bool = False  # by a hold or a retention period, so that nobody can delete or replace it
    spooled: str | None = None  # the local file that holds the bytes, if `url` is only a name, as of a pipe

    @property
    def path(self) -> str:
        return self.spooled or self.url


class Store(Protocol):
    """Every method raises `StorageError`, with cause and remedy, when it fails.

    With `if_version`, a change raises `ConflictError` unless the file has that version.
    """

    def stat(self, url: str) -> Entry | None:
        """Look up a file. Return None if there is none; a folder is no file."""

    def require(self, url: str) -> Entry:
        """Look up a file that was there a moment ago."""
        if entry := self.stat(url):
            return entry
        raise changed(url)

    def list(self, folder: str, prefix: str = "") -> Iterator[Entry]:
        """The files directly in a folder whose names start with `prefix`; none if it is missing."""

    def glob(self, pattern: str) -> Iterator[Entry]:
        """The files that match `*`, `?`, `[a-z]` and `**`. Wildcards pass over hidden names."""

    def open(self, entry: Entry, start: int = 0, end: int | None = None) -> BinaryIO:
        """Stream stored bytes from `start`. The caller reads no further than `end`, if it gives one.

        Reading raises `StorageError` rather than return bytes of another version of the file.
        """

    def read(self, url: str) -> bytes | None:
        """A small file, whole; None if there is no such file."""

    def checksum(self, entry: Entry) -> str | None:
        """The CRC32C of a file, or None if it has changed since it was listed."""

    def write(self, url: str, content: Content, *, if_version: str | None = None) -> Entry:
        """Create or replace a file in one step. With `if_version`, it then outlasts a power cut."""

    def upload(
        self,
        path: str,
        url: str,
        content: tuple[int, str],
        sent: Callable[[int], None] | None = None,
        stop: Event | None = None,
        *,
        if_version: str,
    ) -> Entry:
        """Store a synced local file of this size and CRC32C. It may be moved. `sent` gets each byte once."""

    def copy(self, entry: Entry, url: str, *, if_version: str) -> Entry:
        """Give a file a second name in one step, without downloading it."""

    def sync(self, folder: str) -> None:
        """Wait until the names that `upload` and `copy` gave in a folder would outlast a power cut."""
        return

    def check_writable(self, folder: str, deleting: bool = False) -> None:
        """Raise if files can't be made in a folder, or with `deleting`, replaced. Changes nothing."""
        return

    def delete(self, url: str, *, if_version: str | None = None) -> None:
        """Remove a file, if it is there."""

    def discard(self, url: str) -> None:
        """Remove a scratch file. If a bucket forbids that, warn and leave it."""
        self.delete(url)


class ChangedError(StorageError):
    pass


class ConflictError(StorageError):
    """A file is not at the version that a change named."""


def changed(url: str) -> StorageError:
    return ChangedError(f"{url} changed while tfr was reading it. Run again once nothing writes to it.")


def damaged_download(url: str) -> StorageError:
    return StorageError(
        f"A download of {url} was damaged on the way: its checksum is wrong. Check the network and run again."
    )


def is_remote(url: str) -> bool:
    return url.startswith("gs://")


def url_of(path: str) -> str:
    """The URL of a path as users give it. Raise for one that no store reads."""
    if path.startswith("gs:/") and not is_remote(path):
        return path.replace("gs:/", "gs://", 1)  # pathlib drops the second slash
    refuse_scheme(path)
    return path if is_remote(path) else os.path.expanduser(path).replace(os.sep, "/")


def refuse_scheme(url: str) -> None:
    """Raise for a URL that no store reads, which would otherwise be taken for a local path."""
    if (scheme := re.match(r"[a-zA-Z][a-zA-Z0-9+]+://", url)) and not is_remote(url):
        raise UsageError(
            f"tfr takes local paths and gs:// URLs, not {scheme[0]} ones such as {url}. "
            "Use one of those, and copy the files with another tool."
        )


def absolute(url: str) -> str:
    return url if is_remote(url) else os.path.abspath(url)


def join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}" if folder else name


def natural_key(url: str) -> tuple[list[str | int], str]:
    """A sort key that puts `part2` before `part10`."""
    parts = re.split(r"([0-9]+)", url)
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)], url


def stays_inside(path: str) -> bool:
    """Whether a relative path names something below its folder."""
    return "\0" not in path and not {"", ".", ".."} & set(path.replace("\\", "/").split("/"))
