"""The interface of a store: a disk, a bucket or a server with files. A URL may also be a local path."""

from collections.abc import Callable, Iterable, Iterator
from threading import Event
from typing import BinaryIO, NamedTuple, Protocol

import msgspec

from tfr.errors import StorageError
from tfr.storage.urls import is_remote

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
    version: str  # changes with the content: an object's generation or ETag, a file's times
    crc32c: str | None = None  # if the store has it; S3 gives it only for `stat`
    digest: str | None = None  # the store's other hash, as `md5:`, `git:`, `etag-md5:` or `etag:` and a value
    locked: bool = False  # by a hold or a retention period, so that nobody can delete or replace it
    spooled: str | None = None  # the local file that holds the bytes, if `url` is only a name, as of a pipe
    link: str | None = None  # where to fetch the bytes, if `url` is only a name; never shown or saved
    split: str | None = None  # the split that a `Description` puts it in

    @property
    def path(self) -> str:
        return self.spooled or self.url

    @property
    def is_nameless(self) -> bool:
        """Whether it is a pipe, or other data that no later run can find by its URL."""
        return bool(self.spooled) and not is_remote(self.url)


class Description(NamedTuple):
    """A store's description of one of its datasets, such as from a card on the Hub."""

    name: str
    folder: str
    splits: dict[str, list[str]]  # the globs of each split; empty if all tables in the folder count
    classes: dict[str, list[str]]  # by column, the names that its numbers stand for


class Store(Protocol):
    """Every method raises `StorageError`, with cause and remedy, when it fails.

    With `if_version`, a change raises `ConflictError` unless the file has that version. Only folders and
    buckets implement the methods that write.
    """

    repeats_versions: bool = False  # whether restoring a file's old content also restores its old version
    other_account: str = "pass -g FILE"  # for messages: how to write as another account

    def stat(self, url: str) -> Entry | None:
        """Look up a file. Return None if it is missing, or is a folder."""

    def require(self, url: str) -> Entry:
        """Look up a file that was there a moment ago."""
        if entry := self.stat(url):
            return entry
        raise changed(url)

    def list(self, folder: str, prefix: str = "") -> Iterator[Entry]:
        """The files directly in a folder whose names start with `prefix`; none if it is missing."""

    def glob(self, pattern: str) -> Iterator[Entry]:
        """The files that match `*`, `?`, `[a-z]` and `**`. Wildcards skip hidden names."""

    def describe(self, url: str) -> Description | None:
        """Describe the dataset at a URL, if the store has such descriptions."""
        return None

    def open(self, entry: Entry, start: int = 0, end: int | None = None) -> BinaryIO:
        """Stream stored bytes from `start`. The caller reads no further than `end`, if it gives one.

        Reading raises `StorageError` rather than return bytes of another version of the file.
        """

    def read(self, url: str) -> bytes | None:
        """Read a whole small file. Return None if it is missing."""

    def checksum(self, entry: Entry) -> str | None:
        """The CRC32C of a file, or None if it has changed since it was listed."""

    def write(self, url: str, content: Content, *, if_version: str | None = None) -> Entry:
        """Create or replace a file atomically. With `if_version`, it is also synced to disk."""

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
        """Store a synced local file, which may be moved.

        `content` is its size and CRC32C. `sent` is called with byte counts, which add up to the size.
        """

    def copy(self, entry: Entry, url: str, *, if_version: str) -> Entry:
        """Copy a file atomically, without downloading it."""

    def sync(self, folder: str) -> None:
        """Sync to disk the names that `upload` and `copy` have created in a folder."""
        return

    def connect(self, start: str, location: str | None, create: bool, guessed: bool) -> bool:
        """Check the login, and access to the URLs that begin with `start`. Return whether the bucket exists.

        With `create`, a store may create a missing bucket in `location`. `guessed` means that the user did
        not name the bucket, so it may belong to someone else.
        """
        return True

    def check_for_tensorflow(self, url: str) -> None:
        """Raise if TensorFlow can't open a file by its URL."""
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
