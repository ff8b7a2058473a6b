"""The swap of an earlier dataset for a staged one, and what the next run does if it was killed.

A commit writes down all it will do, with the checksums of the new files, before it does any of it. The
next run finishes it if those files are intact. After a power cut they may not be: that run then takes
them back to the work folder, and converts what is damaged again.
"""

import os
from collections.abc import Container, Sequence
from contextlib import suppress

import msgspec

from tfr.checksum import file_crc
from tfr.dataset.local.work_folder import WorkFolder
from tfr.dataset.manifest import BAD_JSON, SUFFIX, File, parse_manifest
from tfr.dataset.names import REJECTS_SUFFIX, is_output
from tfr.dataset.ownership import other_owners, refuse_foreign
from tfr.dataset.resume_log import count_rejects
from tfr.dataset.seal import is_sealed, seal
from tfr.errors import InputError
from tfr.execution.process import signals_held
from tfr.storage import LocalStore
from tfr.storage.local import disk_errors, sync
from tfr.storage.store import stays_inside

_store = LocalStore()


class Commit(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The steps after the earlier manifest is removed, in order."""

    delete: list[File]
    delete_rejects: bool
    move: list[str]  # from staging; a manifest comes last
    staged: list[File] | None = None  # the files of `move`; the first release wrote neither this nor a seal
    seal: str | None = None


def parse_commit(content: bytes) -> Commit | None:
    """Read a commit's record. Return None if it is damaged, or the commit was taken back."""
    try:
        commit = msgspec.json.decode(content, type=Commit)
    except BAD_JSON:
        return None
    return commit if is_sealed(content) or (commit.staged is None and commit.seal is None) else None


class Committer:
    def __init__(self, folder: str, name: str, work: WorkFolder) -> None:
        self._folder, self._name, self._work = folder, name, work
        self._manifest, self._rejects = name + SUFFIX, name + REJECTS_SUFFIX

    def commit(self, delete: Sequence[File], delete_rejects: bool, staged: Sequence[File]) -> None:
        """Delete the manifest and the files of `delete`, and move the `staged` files in."""
        commit = Commit(list(delete), delete_rejects, [file.path for file in staged], list(staged))
        with signals_held():
            self._work.write("commit", seal(commit))
            sync(self._work.file("commit"))
            sync(self._work.path)
            _store.delete(self.placed(self._manifest))
            self._carry_out(commit)

    def recover(self, has_manifest: bool) -> None:
        """Deal with a killed commit. Its record stays for as long as the dataset is half replaced."""
        commit = parse_commit(self._work.read("commit"))
        if commit is None:
            if has_manifest:
                self._work.remove("commit")
            return
        files = self._checksums(commit) if commit.staged is None else commit.staged
        waiting = [file.path for file in files if is_intact(self.staged(file.path), file)]
        arrived = [f.path for f in files if f.path not in waiting and is_intact(self.placed(f.path), f)]
        if {*waiting, *arrived} == set(commit.move):
            self._finish(commit, waiting, arrived)
        elif has_manifest and self._manifest not in arrived:  # the earlier dataset is still whole
            self._work.remove("commit")
        else:
            self._take_back(commit)

    def move(self, paths: Sequence[str]) -> None:
        for path in paths:
            _move(self.staged(path), self.placed(path))

    def placed(self, path: str) -> str:
        return os.path.join(self._folder, path)

    def staged(self, path: str) -> str:
        return os.path.join(self._work.staging, path)

    def _carry_out(self, commit: Commit) -> None:
        for file in commit.delete:
            _store.delete(self.placed(file.path))
        if commit.delete_rejects:
            _store.delete(self.placed(self._rejects))
        self.move(commit.move)
        self._work.remove("forced", "pending", "commit")

    def _finish(self, commit: Commit, waiting: list[str], arrived: list[str]) -> None:
        """Do what is left, less any file that another dataset or tool has taken since."""
        theirs = other_owners(_store, self._folder, self._name)
        refuse_foreign(_store, self._folder, self._name, waiting, set(waiting) - theirs.keys())
        if self._manifest not in arrived:
            _store.delete(self.placed(self._manifest))
        delete_rejects = commit.delete_rejects and self._rejects not in commit.move
        stale = self._stale(commit, theirs)
        self._carry_out(Commit(stale, delete_rejects, list(filter(stays_inside, waiting))))

    def _take_back(self, commit: Commit) -> None:
        """Leave no file of either dataset in place, and the new ones where a resume looks for them."""
        theirs = other_owners(_store, self._folder, self._name)
        _store.delete(self.placed(self._manifest))
        for file in self._stale(commit, theirs):
            _store.delete(self.placed(file.path))
        for path in commit.move:
            if path in theirs or not (stays_inside(path) and is_output(path)):
                continue
            if os.path.exists(self.staged(path)):
                _store.delete(self.placed(path))  # the earlier dataset's
            elif os.path.isfile(self.placed(path)):
                _move(self.placed(path), self.staged(path))
        self._work.write("commit", b"")

    def _stale(self, commit: Commit, theirs: Container[str]) -> list[File]:
        """The files that a killed commit was to delete, and that are still the earlier dataset's."""
        files = (file for file in commit.delete if file.path not in theirs and stays_inside(file.path))
        return [file for file in files if is_intact(self.placed(file.path), file)]

    def _checksums(self, commit: Commit) -> list[File]:
        """The files of a record without checksums, as far as the new manifest vouches for them."""

        def newest(path: str) -> str:
            return self.staged(path) if os.path.exists(self.staged(path)) else self.placed(path)

        with suppress(InputError):
            manifest = parse_manifest(_store.read(newest(self._manifest)) or b"", self._manifest)
            rejects = [self._rejects] if manifest.rejected else []
            if commit.move == [*(file.path for file in manifest.files), *rejects, self._manifest]:
                if count_rejects(newest(self._rejects)).total() != manifest.rejected:
                    rejects = []
                return [*manifest.files, *(described(newest(path)) for path in (*rejects, self._manifest))]
        return []


def described(path: str) -> File:
    """The entry, as in a manifest, of a file that lies directly in its dataset's folder."""
    with disk_errors("read", path):
        return File(os.path.basename(path), os.path.getsize(path), file_crc(path))


def is_intact(path: str, file: File) -> bool:
    entry = _store.stat(path)
    with disk_errors("read", path):
        return entry is not None and entry.size == file.bytes and file_crc(path) == file.crc32c


def _move(source: str, target: str) -> None:
    with disk_errors("write", target):
        try:
            os.replace(source, target)
        except FileNotFoundError:  # to make the folder first would double the cost of each small shard
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.replace(source, target)
