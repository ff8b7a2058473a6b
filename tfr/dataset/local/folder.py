"""One dataset's place in a local folder.

A run stages its files in the work folder, so the earlier dataset stays whole until the new one is
complete. Only then does it commit them.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tfr.dataset.append.manifests import leftovers
from tfr.dataset.local.commit import Committer, described, is_intact
from tfr.dataset.local.work_folder import WorkFolder
from tfr.dataset.manifest import SUFFIX, File, Manifest, parse_manifest
from tfr.dataset.names import REJECTS_SUFFIX, TFDS_FILES, file_stems, is_shard_of
from tfr.dataset.ownership import (
    conflict,
    entries_like,
    is_damaged_manifest,
    is_remnant,
    other_owners,
    refuse_foreign,
)
from tfr.dataset.resume_log import ResumeLog
from tfr.errors import InputError, StorageError
from tfr.storage import Access, Entry, LocalStore
from tfr.storage.local import sync

_store = LocalStore()


class DatasetFolder:
    def __init__(self, path: str, name: str, access: Access) -> None:
        self.path, self._name = path, name
        self.work = WorkFolder(path, name, access)
        self.resume_log = ResumeLog(self.work)
        self._committer = Committer(path, name, self.work)
        self._placed, self._staged = self._committer.placed, self._committer.staged
        self._manifest, self._rejects = name + SUFFIX, name + REJECTS_SUFFIX
        self.manifest_path, self.rejects_path = self._placed(self._manifest), self._placed(self._rejects)
        # What this run staged. It trusts none that an earlier run did.
        self._staged_rejects: list[File] = []
        self._staged_manifest: list[File] = []

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self.work.locked():
            if self.work.has("commit"):
                self._committer.recover(has_manifest=self.manifest() is not None)
            yield

    def manifest(self) -> Manifest | None:
        """The manifest in place. What a power cut left of one counts as none."""
        content = _store.read(self.manifest_path)
        if content is None:
            return None
        try:
            return parse_manifest(content, self.manifest_path)
        except InputError:
            if is_damaged_manifest(content):
                return None
            raise

    def whole(self, fingerprint: str) -> Manifest | None:
        """The manifest, if the dataset has this fingerprint and all its files are intact."""
        found = self.manifest()
        same = found and found.fingerprint == fingerprint and all(map(self.holds, found.files))
        return found if same else None

    def holds(self, file: File) -> bool:
        return is_intact(self._placed(file.path), file)

    def has_staged(self, file: File) -> bool:
        return is_intact(self._staged(file.path), file)

    def is_damaged(self) -> bool:
        """Whether a dataset was here, and no manifest says any more which files are its own."""
        return (self.work.has("commit") or os.path.isfile(self.manifest_path)) and not self.manifest()

    def is_unfinished(self) -> bool:
        return self.work.has("journal") or self.is_damaged()

    def owes_rejects(self, fingerprint: str) -> bool:
        """Whether a run on this dataset stopped with its rejects staged, but not in place."""
        return self.resume_log.is_for(fingerprint) and os.path.exists(self._staged(self._rejects))

    def unlisted(self, manifest: Manifest) -> list[str]:
        """The files in place that are named like the dataset's shards, but are in no manifest."""
        listed = {file.path for file in manifest.files} | other_owners(_store, self.path, self._name).keys()
        names = (os.path.basename(entry.url) for entry in _store.list(self.path, self._name))
        return sorted(self._placed(n) for n in names if is_shard_of(self._name, n) and n not in listed)

    def entries(self) -> dict[str, Entry]:
        """By path, the files that are named like the dataset's."""
        return entries_like(_store, self.path, file_stems(self._name))

    def sweep(self, manifest: Manifest, is_replaced: bool = False) -> None:
        """Delete the leftovers of stopped appends."""
        with suppress(StorageError):  # they do no harm, and the next run tries again
            if paths := leftovers(manifest, self.entries(), is_replaced):
                for path in paths - other_owners(_store, self.path, self._name).keys():
                    _store.delete(self._placed(path))

    def check(self, paths: Sequence[str]) -> None:
        """Refuse to replace what is someone else's, or what a commit would fail on halfway."""
        ours = {file.path for file in self._listed()}
        if self.is_damaged():
            theirs = other_owners(_store, self.path, self._name)
            ours = {path for path in TFDS_FILES if path not in theirs and self._may_be_ours(path)}
        refuse_foreign(_store, self.path, self._name, paths, ours)
        paths, start = (*paths, self._rejects, self._manifest), self._placed("")
        # For thousands of small shards, `os.path` on each would take longer than looking at the disk.
        parents = {os.path.dirname(start + folder) for folder in {p[: p.rfind("/") + 1] for p in paths}}
        placed = [start + path for path in paths if os.access(start + path, os.F_OK)]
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
            self._staged_rejects = [self._synced(self._rejects)]
        _store.write(self._staged(self._manifest), manifest.to_json())
        self._staged_manifest = [self._synced(self._manifest)]

    def commit(self, manifest: Manifest) -> None:
        """Replace the earlier dataset with the staged one."""
        paths = [file.path for file in manifest.files]
        self.check(paths)
        new = set(paths)
        stale = [file for file in self._listed() if file.path not in new]
        if earlier := self.manifest():
            self.sweep(earlier, is_replaced=True)
        self._committer.commit(stale, True, [*manifest.files, *self._staged_rejects, *self._staged_manifest])

    def remove_dataset(self, uploaded: Manifest, adopted: Sequence[File] = ()) -> None:
        """Delete the local dataset and any `adopted` shards. The rejects of the `uploaded` one stay."""
        earlier = self.manifest()
        files = earlier.files if earlier else adopted
        if self.is_damaged():
            theirs = other_owners(_store, self.path, self._name)
            files = [file for file in uploaded.files if file.path not in theirs and self.holds(file)]
        another = earlier and (earlier.fingerprint != uploaded.fingerprint or conflict(earlier, uploaded))
        self._committer.commit(files, not uploaded.rejected or bool(another), self._staged_rejects)

    def commit_rejects(self, uploaded: Manifest) -> None:
        """Put only the rejects in place, for a dataset whose shards never came to this machine.

        A local dataset goes only if it is damaged, or would pass for the uploaded one though it differs.
        """
        earlier = self.manifest()
        converted = self.resume_log.is_for(uploaded.fingerprint)
        if conflict(earlier, uploaded) or self.is_damaged() or (converted and not earlier):
            self.remove_dataset(uploaded)
        elif converted:
            self._committer.move([file.path for file in self._staged_rejects])
        self.work.remove("forced")

    def _listed(self) -> tuple[File, ...]:
        manifest = self.manifest()
        return manifest.files if manifest else ()

    def _synced(self, path: str) -> File:
        """Sync a staged file that no manifest lists, since no checksum guards it once it is in place."""
        sync(self._staged(path))
        return described(self._staged(path))

    def _may_be_ours(self, path: str) -> bool:
        """Whether the file in place is a copy or a remnant of the staged one, or it is too early to tell."""
        old, new = (_store.read(url) or b"" for url in (self._placed(path), self._staged(path)))
        return not self._staged_manifest or is_remnant(old, new)
