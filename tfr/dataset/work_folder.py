"""`.NAME.work/`, where a run keeps everything that is not yet part of the dataset.

lock                  held for the whole run
log                   the resume log: the fingerprint and plan, then a line for each chunk of finished shards
files/                the finished shards
rejects/              the bad rows of each chunk
rejects.jsonl         the bad rows of a failed run
rejects-FINGERPRINT   the bad rows of a dataset that is being published
forced                exists until a forced run, or a run that resumes it, has finished
spill-url             the URL of the spill folder, if there is one
"""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tfr.dataset.location import Location
from tfr.dataset.names import REJECTS_SUFFIX
from tfr.errors import StorageError
from tfr.execution.process import signals_deferred
from tfr.execution.threads import in_threads
from tfr.storage import Access, LocalStore, join, store_for
from tfr.storage.local import disk_errors

_KEPT = ("lock", "forced", "spill-url", "rejects.jsonl", "rejects-")  # the rest is useful only with a log
_SPILL_URL = re.compile(r"[^\0]*/\.tfr-spill-[0-9a-f]{16}")


class WorkFolder:
    def __init__(self, parent: str, name: str, access: Access) -> None:
        self._parent, self._name, self._access = parent, name, access
        self.path = os.path.join(parent, f".{name}.work")
        self.staging = self.file("files")
        self.rejects_path = os.path.join(parent, name + REJECTS_SUFFIX)
        self.location = Location(LocalStore(scratch=self.path), parent, name)  # of the dataset beside it

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def has(self, name: str) -> bool:
        return os.path.exists(self.file(name))

    def read(self, name: str) -> bytes:
        return LocalStore().read(self.file(name)) or b""

    def write(self, name: str, content: bytes) -> None:
        LocalStore().write(self.file(name), content)

    def remove(self, *names: str) -> None:
        for path in map(self.file, names):
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                os.unlink(path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock out other runs. On exit, remove everything that a later run can't use."""
        existed = os.path.isdir(self._parent)
        with disk_errors("write to", self._parent):
            lock = self._lock()
        try:
            self.remove_spill()
            yield
        finally:
            try:
                with suppress(StorageError):  # the next run tries again
                    self.remove_spill()
            finally:
                with signals_deferred():
                    self._clear([self.path] if existed else [self.path, self._parent])
                    os.close(lock)

    def end(self) -> None:
        """Remove the work files after a successful run, including those of earlier stopped runs."""
        with suppress(FileNotFoundError):
            self.remove("log", *set(os.listdir(self.path)) - {"lock", "spill-url"})

    def new_spill(self, parent: str) -> str:
        """Choose a folder for spill files, and record it, so that the next run can remove it after a kill."""
        url = join(parent, f".tfr-spill-{os.urandom(8).hex()}")
        self.write("spill-url", os.fsencode(url))
        return url

    def remove_spill(self) -> None:
        url = os.fsdecode(self.read("spill-url"))
        if _SPILL_URL.fullmatch(url):  # a damaged URL could point to someone else's folder
            store = store_for(url, self._access)
            urls = [entry.url for entry in store.list(url) if entry.url.endswith((".spill", ".partial"))]
            in_threads(store.discard, urls)
            with suppress(OSError):
                os.rmdir(url)
        self.remove("spill-url")

    def _lock(self) -> int:
        while True:
            os.makedirs(self.path, exist_ok=True)
            with suppress(FileNotFoundError):  # a run that was just ending removed the folder
                lock = os.open(self.file("lock"), os.O_CREAT | os.O_RDWR, 0o666)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    os.close(lock)
                    raise StorageError(
                        f"Another run is writing {self._name!r} in {self._parent}. Wait for it, or stop it."
                    ) from None
                if os.fstat(lock).st_nlink:
                    return lock
                os.close(lock)

    def _clear(self, folders: list[str]) -> None:
        """Remove the scratch files, the lock, and then `folders` if they are empty."""
        kept = (*_KEPT, "log", "files", "rejects") if self.has("log") else _KEPT
        with suppress(OSError):
            self.remove(*(name for name in os.listdir(self.path) if not name.startswith(kept)))
        self.remove("lock")
        with suppress(OSError):
            for folder in folders:
                os.rmdir(folder)
