"""One dataset's place in a local folder, and the order of writes that keeps it safe to kill.

A run works in `.NAME.work/`, so the earlier dataset stays whole until the new one is complete:

    lock          held for the whole run
    journal       the fingerprint and plan, then a line for each run of finished shards
    files/        those shards
    rejects/      their bad rows
    owned         during `commit`, all paths of the old and new datasets
    spill-url     where spill files are, if there are any
"""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec

from tfr.batch import Reject
from tfr.checksum import file_crc
from tfr.errors import StorageError
from tfr.manifest import SUFFIX, File, Manifest, parse_manifest, stays_inside
from tfr.pipeline.process import signals_held
from tfr.pipeline.shards import Report
from tfr.storage import Access, LocalStore, is_gcs, store_for
from tfr.storage.local import disk_errors, replacing
from tfr.storage.ownership import other_owners, refuse_foreign

_store = LocalStore()


class Workspace:
    def __init__(self, folder: str, name: str, access: Access) -> None:
        self.folder, self._name, self._access = folder, name, access
        self.manifest_path = os.path.join(folder, name + SUFFIX)
        self.rejects_path = os.path.join(folder, f"{name}.rejects.jsonl")
        self.work = os.path.join(folder, f".{name}.work")
        self.staging = self._own("files")
        self._rejects: list[int] = []  # the positions of reports that have some
        self._header = b""

    @contextmanager
    def locked(self) -> Iterator[None]:
        existed = os.path.isdir(self.folder)
        with disk_errors("write to", self.folder):
            lock = self._lock()
        try:
            self.remove_spill()
            yield
        finally:
            with suppress(StorageError):  # the next run tries again
                self.remove_spill()
            with signals_held():
                if not os.path.exists(self._own("journal")):
                    self._remove(*self._scratch())
                self._remove("lock")
                for folder in [self.work] if existed else [self.work, self.folder]:
                    with suppress(OSError):
                        os.rmdir(folder)
                os.close(lock)

    def manifest(self) -> Manifest | None:
        content = _store.read(self.manifest_path)
        return None if content is None else parse_manifest(content, self.manifest_path)

    def holds(self, file: File, folder: str | None = None) -> bool:
        path = os.path.join(folder or self.folder, file.path)
        entry = _store.stat(path)
        with disk_errors("read", path):
            return entry is not None and entry.size == file.bytes and file_crc(path) == file.crc32c

    def check(self, paths: Sequence[str]) -> None:
        """Refuse to replace files that are someone else's."""
        refuse_foreign(_store, self.folder, self._name, paths, self._ours())

    def has_begun(self, fingerprint: str) -> bool:
        journal = _store.read(self._own("journal"))
        return journal is not None and journal.startswith(fingerprint.encode())

    def resume(self, fingerprint: str, plan: str, usable: Callable[[Report], bool]) -> list[Report]:
        """The finished work of earlier runs with this fingerprint and plan. All else is cleared away."""
        self._header = f"{fingerprint} {plan}\n".encode()
        journal = _store.read(self._own("journal")) or b""
        reports = []
        for line in journal.splitlines()[1:] if journal.startswith(self._header) else ():
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # the run was killed within this line
                reports.append(msgspec.json.decode(line, type=Report))
        reports = [report for report in reports if self._has_rejects(report) and usable(report)]
        self._rejects += [report.position for report in reports if report.tally.rejected]
        with disk_errors("write to", self.work):
            if reports:
                _store.write(
                    self._own("journal"), self._header + msgspec.json.Encoder().encode_lines(reports)
                )
            else:
                self._remove("journal", "files")
            os.makedirs(os.path.join(self.staging, "index"), exist_ok=True)
        return reports

    def reclaim(self, file: File) -> bool:
        """Whether a finished file is staged. One that a killed commit had moved is moved back."""
        if self.holds(file, self.staging):
            return True
        if os.path.exists(self.manifest_path) or file.path not in self._owned() or not self.holds(file):
            return False
        with disk_errors("write to", self.work):
            _move(file.path, self.folder, self.staging)
        return True

    def record(self, report: Report) -> None:
        """Keep a report's rejects, and note its shards as finished."""
        if report.rejects:
            _store.write(self._rejects_part(report.position), _reject_lines(report.rejects))
            self._rejects.append(report.position)
        if report.shards:
            entry = msgspec.structs.replace(report, rejects=[], uploaded=0)
            with disk_errors("write to", self.work), open(self._own("journal"), "ab") as journal:
                journal.write((b"" if journal.tell() else self._header) + msgspec.json.encode(entry) + b"\n")

    def forget(self) -> None:
        """Drop all finished work."""
        self._remove("journal")

    def gather_rejects(self, path: str) -> None:
        with replacing(path) as whole:
            for position in sorted(self._rejects):
                with open(self._rejects_part(position), "rb") as part:
                    shutil.copyfileobj(part, whole)

    def keep_rejects_of_failure(self) -> str:
        """Returns where they are: never in the place of an earlier dataset's."""
        path = self._own("rejects.jsonl") if os.path.exists(self.manifest_path) else self.rejects_path
        self.gather_rejects(path)
        return path

    def commit(self, manifest: Manifest | None) -> None:
        """Replace the earlier dataset with the staged one, or with none."""
        new = [file.path for file in manifest.files] if manifest else []
        # All that needs room on the disk is written while the earlier dataset is still whole.
        self.check(new)
        ours = self._ours()
        _store.write(self._own("manifest"), manifest.to_json() if manifest else b"")
        self.gather_rejects(self._own("rejects.jsonl"))
        _store.write(self._own("owned"), msgspec.json.encode(sorted(ours.union(new))))
        with signals_held(), disk_errors("write to", self.folder):
            _store.delete(self.manifest_path)
            for path in new:
                _move(path, self.staging, self.folder)
            self._delete(ours.difference(new))
            if self._rejects:
                os.replace(self._own("rejects.jsonl"), self.rejects_path)
            else:
                _store.delete(self.rejects_path)
            if manifest:
                os.replace(self._own("manifest"), self.manifest_path)
            self._remove("journal", "owned", "rejects.jsonl")

    def commit_rejects(self) -> None:
        """End a run whose shards never came to this machine."""
        if self._rejects:
            self.gather_rejects(self.rejects_path)
        self.settle()

    def remove_dataset(self, adopted: Iterable[str]) -> None:
        """Delete the manifest, its files and any `adopted` shards. The rejects stay."""
        ours = self._ours().union(adopted)
        _store.write(self._own("owned"), msgspec.json.encode(sorted(ours)))
        _store.delete(self.manifest_path)
        self._delete(ours)
        self._remove("owned")

    def settle(self) -> None:
        """Drop what earlier runs left, now that the dataset is known to be in place."""
        self._remove("journal", "rejects.jsonl", *["owned"] * os.path.exists(self.manifest_path))

    def use_spill(self, url: str) -> None:
        """Note the folder first, so that the next run can remove it if this one is killed."""
        _store.write(self._own("spill-url"), os.fsencode(url if is_gcs(url) else os.path.abspath(url)))

    def remove_spill(self) -> None:
        if url := os.fsdecode(_store.read(self._own("spill-url")) or b""):
            store = store_for(url, self._access)
            for entry in list(store.list(url)):
                if entry.url.endswith((".spill", ".partial")):
                    store.delete(entry.url)
            with suppress(OSError):
                os.rmdir(url)
            self._remove("spill-url")

    def _lock(self) -> int:
        while True:
            os.makedirs(self.work, exist_ok=True)
            with suppress(FileNotFoundError):  # a run that was just ending removed the folder
                lock = os.open(self._own("lock"), os.O_CREAT | os.O_RDWR, 0o666)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    os.close(lock)
                    raise StorageError(
                        f"Another run is writing {self._name!r} in {self.folder}. Wait for it, or stop it."
                    ) from None
                if os.fstat(lock).st_nlink:
                    return lock
                os.close(lock)

    def _own(self, name: str) -> str:
        return os.path.join(self.work, name)

    def _scratch(self) -> list[str]:
        """All in the work folder that only a journal gives meaning to."""
        kept = ("lock", "owned", "spill-url", "rejects.jsonl")
        return (
            [name for name in os.listdir(self.work) if name not in kept] if os.path.isdir(self.work) else []
        )

    def _remove(self, *names: str) -> None:
        for path in map(self._own, names):
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                os.unlink(path)

    def _owned(self) -> set[str]:
        return set(filter(stays_inside, msgspec.json.decode(_store.read(self._own("owned")) or b"[]")))

    def _ours(self) -> set[str]:
        manifest, owned = self.manifest(), self._owned()
        if owned:  # another dataset may have taken one of these names since
            owned -= other_owners(_store, self.folder, self._name).keys()
        return owned.union(file.path for file in manifest.files) if manifest else owned

    def _delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            _store.delete(os.path.join(self.folder, path))

    def _rejects_part(self, position: int) -> str:
        return self._own(f"rejects/{position}")

    def _has_rejects(self, report: Report) -> bool:
        return not report.tally.rejected or os.path.exists(self._rejects_part(report.position))


def _move(path: str, source: str, target: str) -> None:
    if "/" in path:
        os.makedirs(os.path.dirname(os.path.join(target, path)), exist_ok=True)
    os.replace(os.path.join(source, path), os.path.join(target, path))


def _reject_lines(rejects: list[Reject]) -> bytes:
    return msgspec.json.Encoder().encode_lines(rejects)
