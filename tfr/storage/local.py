"""Files on a disk."""

import errno
import glob
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from tfr.errors import StorageError
from tfr.storage.store import Content, Entry, changed, join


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
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write a file that takes its name only once it is whole."""
    partial = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.partial")
    with disk_errors("write", path):
        try:
            with open(partial, "wb", buffering=1 << 18) as file:  # a small shard takes one write
                yield file
            os.replace(partial, path)
        except BaseException:
            with suppress(OSError):
                os.unlink(partial)
            raise


def sync(path: str) -> None:
    """Wait until a file, or the names in a folder, would outlast a power cut."""
    with disk_errors("write", path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class LocalStore:
    def stat(self, url: str) -> Entry | None:
        with disk_errors("read", url):
            try:
                status = os.stat(url)
            except (FileNotFoundError, NotADirectoryError):
                return None
        return Entry(url, status.st_size, _version(status)) if stat.S_ISREG(status.st_mode) else None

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

    def write(self, url: str, content: Content) -> Entry:
        with disk_errors("write", url):
            os.makedirs(os.path.dirname(url) or ".", exist_ok=True)
            with replacing(url) as file:
                file.writelines([content] if isinstance(content, bytes) else content)
            status = os.stat(url)
        return Entry(url, status.st_size, _version(status))

    def delete(self, url: str) -> None:
        with disk_errors("delete", url), suppress(FileNotFoundError):
            os.unlink(url)

    discard = delete


class _PinnedFile(io.FileIO):
    """A file that fails once it is no longer the one that was listed."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry.path)
        self._entry = entry

    def readinto(self, buffer: Any) -> int | None:
        with disk_errors("read", self._entry.url):
            count = super().readinto(buffer)
            if _version(os.fstat(self.fileno())) != self._entry.version:
                raise changed(self._entry.url)
        return count

    # FileIO's own would bypass the check.
    read = io.RawIOBase.read  # type: ignore[assignment]
    readall = io.RawIOBase.readall


def _version(status: os.stat_result) -> str:
    # A program can put mtime back, but not ctime.
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
