"""One dataset's place in a local folder, and the order of writes that keeps it safe to kill.

A run stages its files in the work folder, so the earlier dataset stays whole until the new one is
complete. A commit then writes down all it will do before it does any of it, and if it is killed,
the next run finishes it.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec

from tfr.checksum import file_crc
from tfr.errors import StorageError
from tfr.execution.process import signals_held
from tfr.manifest import SUFFIX, File, Manifest, parse_manifest, stays_inside
from tfr.output.local.work_folder import WorkFolder
from tfr.output.naming import REJECTS_SUFFIX
from tfr.output.ownership import other_owners, refuse_foreign
from tfr.output.resume_log import ResumeLog
from tfr.storage import Access, LocalStore
from tfr.storage.local import disk_errors

_store = LocalStore()


class _Commit(msgspec.Struct, frozen=True):
    """The steps after the earlier manifest is removed, in order."""

    delete: list[File]
    delete_rejects: bool
    move: list[str]  # from staging; a manifest comes last


class DatasetFolder:
    def __init__(self, path: str, name: str, access: Access) -> None:
        self.path, self._name = path, name
        self._manifest, self._rejects = name + SUFFIX, name + REJECTS_SUFFIX
        self.manifest_path, self.rejects_path = self._placed(self._manifest), self._placed(self._rejects)
        self.work = WorkFolder(path, name, access)
        self.resume_log = ResumeLog(self.work)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self.work.locked():
            self._finish_killed_commit()
            yield

    def manifest(self) -> Manifest | None:
        content = _store.read(self.manifest_path)
        return None if content is None else parse_manifest(content, self.manifest_path)

    def whole(self, fingerprint: str) -> Manifest | None:
        """The manifest, if the dataset has this fingerprint and all its files are intact."""
        found = self.manifest()
        same = found and found.fingerprint == fingerprint and all(map(self.holds, found.files))
        return found if same else None

    def holds(self, file: File) -> bool:
        return _is_intact(self._placed(file.path), file)

    def has_staged(self, file: File) -> bool:
        return _is_intact(self._staged(file.path), file)

    def is_unfinished(self) -> bool:
        return self.work.has("journal") or self.work.has("commit")

    def check(self, paths: Sequence[str]) -> None:
        """Refuse to replace what is someone else's, or what a commit would fail on halfway."""
        refuse_foreign(_store, self.path, self._name, paths, {file.path for file in self._listed()})
        placed = [self._placed(path) for path in (*paths, self._rejects, self._manifest)]
        parents = {os.path.dirname(path) for path in placed}
        blocked = [parent for parent in parents if os.path.lexists(parent) and not os.path.isdir(parent)]
        blocked += filter(os.path.isdir, placed)
        if blocked:
            raise StorageError(f"{blocked[0]} is in the way of the dataset {self._name!r}. Move it away.")

    def keep_rejects_of_failure(self) -> str:
        """Save the bad rows of a failed run, without replacing an earlier dataset's. Return the path."""
        path = self.work.file("rejects.jsonl") if os.path.exists(self.manifest_path) else self.rejects_path
        self.resume_log.gather_rejects(path)
        return path

    def stage(self, manifest: Manifest) -> None:
        """Write the rejects and the manifest to the work folder, so that the commit needs no more room."""
        if manifest.rejected:
            self.resume_log.gather_rejects(self._staged(self._rejects))
        _store.write(self._staged(self._manifest), manifest.to_json())

    def commit(self, manifest: Manifest) -> None:
        """Replace the earlier dataset with the staged one."""
        paths = [file.path for file in manifest.files]
        self.check(paths)
        new = set(paths)
        stale = [file for file in self._listed() if file.path not in new]
        self._commit(_Commit(stale, True, [*paths, *self._staged_rejects(manifest), self._manifest]))

    def remove_dataset(self, uploaded: Manifest, adopted: Sequence[File] = ()) -> None:
        """Delete the local dataset and any `adopted` shards. The rejects of the `uploaded` one stay."""
        earlier = self.manifest()
        stale_rejects = not uploaded.rejected or bool(earlier and earlier.fingerprint != uploaded.fingerprint)
        files = earlier.files if earlier else adopted
        self._commit(_Commit(list(files), stale_rejects, self._staged_rejects(uploaded)))

    def commit_rejects(self, uploaded: Manifest) -> None:
        """Put only the rejects in place, for a dataset whose shards never came to this machine."""
        self._move(self._staged_rejects(uploaded))

    def _commit(self, commit: _Commit) -> None:
        with signals_held():
            self.work.write("commit", msgspec.json.encode(commit))
            self._carry_out(commit)

    def _carry_out(self, commit: _Commit) -> None:
        _store.delete(self.manifest_path)
        for file in commit.delete:
            _store.delete(self._placed(file.path))
        if commit.delete_rejects:
            _store.delete(self.rejects_path)
        self._move(commit.move)
        self.work.remove("commit")

    def _finish_killed_commit(self) -> None:
        try:
            commit = msgspec.json.decode(self.work.read("commit"), type=_Commit)
        except msgspec.DecodeError:  # there is none
            return
        move = [path for path in commit.move if os.path.exists(self._staged(path))]
        if commit.move and not move:  # only its record was left
            self.work.remove("commit")
        else:
            self._carry_out(self._rest_of(commit, move))

    def _rest_of(self, commit: _Commit, move: list[str]) -> _Commit:
        """What is left of a killed commit, less any file that another dataset or tool has taken since."""
        theirs = other_owners(_store, self.path, self._name)
        refuse_foreign(_store, self.path, self._name, move, set(move) - theirs.keys())
        delete = [f for f in commit.delete if f.path not in theirs and stays_inside(f.path) and self.holds(f)]
        delete_rejects = commit.delete_rejects and self._rejects not in commit.move
        return _Commit(delete, delete_rejects, list(filter(stays_inside, move)))

    def _move(self, paths: list[str]) -> None:
        for path in paths:
            with disk_errors("write", self._placed(path)):
                if "/" in path:
                    os.makedirs(os.path.dirname(self._placed(path)), exist_ok=True)
                os.replace(self._staged(path), self._placed(path))

    def _listed(self) -> tuple[File, ...]:
        manifest = self.manifest()
        return manifest.files if manifest else ()

    def _staged_rejects(self, manifest: Manifest) -> list[str]:
        staged = self.resume_log.is_for(manifest.fingerprint) and os.path.exists(self._staged(self._rejects))
        return [self._rejects] if staged else []

    def _placed(self, path: str) -> str:
        return os.path.join(self.path, path)

    def _staged(self, path: str) -> str:
        return os.path.join(self.work.staging, path)


def _is_intact(path: str, file: File) -> bool:
    entry = _store.stat(path)
    with disk_errors("read", path):
        return entry is not None and entry.size == file.bytes and file_crc(path) == file.crc32c
