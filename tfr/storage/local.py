"""Files on a disk."""

import ctypes
import errno
import glob
import io
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from tfr.checksum import file_crc
from tfr.errors import StorageError
from tfr.storage.store import ABSENT, ConflictError, Content, Entry, Store, changed
from tfr.storage.urls import join

SYNCFS_THRESHOLD = 32  # files; syncfs also waits for other programs' writes, so it is not worth it for fewer


@contextmanager
def disk_errors(action: str, path: str | os.PathLike[str]) -> Iterator[None]:
    """Report an OSError as a failure to `action` (a verb) the path."""
    try:
        yield
    except OSError as error:
        remedy = "Check the path and its permissions."
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Free some space and run again: finished shards are kept."
        raise StorageError(f"Can't {action} {path}: {error.strerror or error}. {remedy}") from error


@contextmanager
def replacing(path: str, scratch: str | None = None, synced: bool = False) -> Iterator[BinaryIO]:
    """Write a file atomically. Until complete, it has a temporary name beside `path` or in `scratch`."""
    partial = _partial_path(scratch or os.path.dirname(path))
    with disk_errors("write", path):
        try:
            with open(partial, "wb", buffering=1 << 18) as file:  # a small shard takes one write
                yield file
            if synced:
                sync(partial)
            os.replace(partial, path)
        except BaseException:
            with suppress(OSError):
                os.unlink(partial)
            raise


def sync(path: str, call: Callable[[int], None] | None = None) -> None:
    """Sync a file, or the names in a folder, to disk. `call` replaces `fsync`."""
    with disk_errors("write", path):
        descriptor = os.open(path or ".", os.O_RDONLY)
        try:
            (call or os.fsync)(descriptor)
        finally:
            os.close(descriptor)


def sync_unless_moved(path: str) -> None:
    with disk_errors("write", path), suppress(FileNotFoundError), open(path, "rb") as file:
        os.fsync(file)


def sync_files(paths: Sequence[str]) -> None:
    """Sync some files of one file system. For many files on Linux, one `syncfs` is much faster."""
    if sys.platform == "linux" and len(paths) > SYNCFS_THRESHOLD:
        sync(paths[0], _syncfs)
    else:
        for path in paths:
            sync(path)


def _syncfs(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
        raise OSError(code := ctypes.get_errno(), os.strerror(code))


class LocalStore(Store):
    """A `Store` on disk. `if_version` is checked just before a change, so writers must share a lock.

    Incomplete files are written in `scratch`, so that a kill leaves none of them beside the dataset.
    """

    def __init__(self, scratch: str | None = None) -> None:
        self._scratch = scratch

    def stat(self, url: str) -> Entry | None:
        with disk_errors("read", url):
            try:
                status = os.stat(url)
            except (FileNotFoundError, NotADirectoryError):
                return None
        return _entry(url, status) if stat.S_ISREG(status.st_mode) else None

    def list(self, folder: str, prefix: str = "") -> Iterator[Entry]:
        with disk_errors("list", folder):
            names = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
        return filter(None, (self.stat(join(folder, name)) for name in names if name.startswith(prefix)))

    def glob(self, pattern: str) -> Iterator[Entry]:
        return filter(None, map(self.stat, glob.iglob(pattern, recursive=True)))

    def open(self, entry: Entry, start: int = 0, end: int | None = None) -> BinaryIO:
        with disk_errors("read", entry.url):
            file = _PinnedFile(entry)
            file.seek(start)
        return io.BufferedReader(file)

    def read(self, url: str) -> bytes | None:
        with disk_errors("read", url), suppress(FileNotFoundError, NotADirectoryError), open(url, "rb") as f:
            return f.read()
        return None

    def checksum(self, entry: Entry) -> str | None:
        with disk_errors("read", entry.url), suppress(FileNotFoundError):
            return file_crc(entry.url)
        return None

    def write(self, url: str, content: Content, *, if_version: str | None = None) -> Entry:
        with disk_errors("write", url):
            os.makedirs(os.path.dirname(url) or ".", exist_ok=True)
            with replacing(url, self._scratch, synced=bool(if_version)) as file:
                file.writelines([content] if isinstance(content, bytes) else content)
                _require_version(url, if_version)
            if if_version:
                self.sync(os.path.dirname(url))
            return _entry(url, os.stat(url))

    def upload(
        self,
        path: str,
        url: str,
        content: tuple[int, str],
        sent: object = None,
        stop: object = None,
        *,
        if_version: str,
    ) -> Entry:
        with disk_errors("write", url):
            _require_version(url, if_version)
            try:
                os.replace(path, url)
            except FileNotFoundError:  # creating the folder first would double the cost of each small shard
                os.makedirs(os.path.dirname(url), exist_ok=True)
                os.replace(path, url)
            return _entry(url, os.stat(url))

    def copy(self, entry: Entry, url: str, *, if_version: str) -> Entry:
        partial = _partial_path(self._scratch or os.path.dirname(url))
        with disk_errors("write", url):
            try:
                os.link(entry.url, partial)
            except OSError:  # some file systems have no links
                shutil.copyfile(entry.url, partial)
                sync(partial)
        try:
            return self.upload(partial, url, (entry.size, ""), if_version=if_version)
        finally:
            self.delete(partial)  # a rename onto another link to the same file does nothing

    def sync(self, folder: str) -> None:
        if os.path.isdir(folder or "."):
            sync(folder)

    def delete(self, url: str, *, if_version: str | None = None) -> None:
        with disk_errors("delete", url), suppress(FileNotFoundError):
            if if_version and os.path.exists(url):
                _require_version(url, if_version)
            os.unlink(url)


def _partial_path(folder: str) -> str:
    return os.path.join(folder, f".{os.urandom(8).hex()}.partial")


def _require_version(url: str, version: str | None) -> None:
    if version and not (
        _has_version(os.stat(url), version) if os.access(url, os.F_OK) else version == ABSENT
    ):
        raise ConflictError(f"Another program has changed {url}. Let it finish, and run again.")


class _PinnedFile(io.FileIO):
    """A file whose reads fail once it differs from the version that was listed."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry.path)
        self._entry = entry

    def readinto(self, buffer: Any) -> int | None:
        with disk_errors("read", self._entry.url):
            count = super().readinto(buffer)
            if not _has_version(os.fstat(self.fileno()), self._entry.version):
                raise changed(self._entry.url)
        return count

    # FileIO's versions of these would bypass the check.
    read = io.RawIOBase.read  # type: ignore[assignment]
    readall = io.RawIOBase.readall


def _entry(url: str, status: os.stat_result) -> Entry:
    return Entry(url, status.st_size, _version(status))


def _version(status: os.stat_result) -> str:
    # A program can restore mtime, but not ctime. But ctime also changes when a hard link is added or removed,
    # so it is left out while the file has several links.
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns if status.st_nlink == 1 else ''}"


def _has_version(status: os.stat_result, version: str) -> bool:
    short, long = sorted((_version(status), version), key=len)
    return short == long or (short.endswith("-") and long.startswith(short))
