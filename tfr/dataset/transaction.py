"""Publish new files and a new manifest atomically. Every write to a dataset goes through a `Transaction`.

1. Put the new files beside the old ones. Nothing is replaced or deleted yet.
2. Replace the manifest, but only if it has not changed since the transaction began.
3. If the new manifest lists hidden names, copy those files to their final names, and replace it again.
4. Delete the files that the manifest no longer lists.

Step 2 is the commit point, and decides which of two writers wins. A kill before it leaves the old dataset
untouched. After it, the new dataset is complete, and any later run can do steps 3 and 4.
"""

import os
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from copy import copy

from tfr.dataset.journal import Journal, staged_path, staged_stem
from tfr.dataset.location import Location, OvertakenError
from tfr.dataset.manifest import File, Manifest
from tfr.dataset.names import FIXED_NAMES, REJECTS_SUFFIX, SUFFIX
from tfr.dataset.ownership import other_owners
from tfr.errors import StorageError
from tfr.storage import Access, is_remote, join, store_for
from tfr.storage.store import ABSENT, ConflictError


class Transaction:
    """One write to a dataset. Call `begin`, then `put` for each new file, and then `publish`.

    `paths` are the final names of the files that may be put. With `hidden`, every file is staged under a
    hidden name, so that no glob matches old and new shards together. Otherwise a file is staged only if its
    final name is taken.
    """

    def __init__(self, location: Location, fingerprint: str, paths: Collection[str], hidden: bool) -> None:
        """Raise if the new files would replace files that are not the dataset's. Nothing is written yet."""
        self.location, self._paths, self._hidden = location, set(paths), hidden
        self._old = {file.name: file for file in location.files}
        self._version, self._fingerprint = location.version, fingerprint
        location.relist(paths)
        # The suffixes of the hidden names of this run and of stopped runs. See location.py for why.
        self._suffix = f"_{os.urandom(4).hex()}" if location.store.repeats_versions else ""
        staged = (path for path in location.entries if path.startswith(staged_stem(location.name)))
        self._suffixes = {self._suffix, *(path[-9:] for path in staged if path[-9] == "_")}
        journals = location.journals().values()
        self._check_names(self._paths - self._old.keys(), journals)
        # If a first write of different input was stopped, this run must be able to delete its files.
        if not self._old and (leftovers := [j.paths for j in journals if j.fingerprint != fingerprint]):
            location.check_replaceable(sorted(set().union(*leftovers)))

    def begin(self) -> None:
        if not self._hidden:
            self.location.write_journal(Journal(self._paths - self._old.keys(), self._fingerprint))
            self.location.fence()

    def for_workers(self, access: Access) -> "Transaction":
        """Return a copy that can `put` from another machine."""
        other = copy(self)
        other.location = copy(self.location)
        other.location.store = store_for(self.location.url, access)
        return other

    def find(self, file: File) -> str | None:
        """Return the path where the store already has this file, from the old dataset or a stopped run."""
        old = self._old.get(file.name)
        paths = [old.path] if old and old.content == file.content else [] if self._hidden else [file.name]
        if found := next((path for path in paths if self.location.has_intact(file.at(path))), None):
            return found
        staged = (
            staged_path(self.location.name, self._version, file) + suffix for suffix in sorted(self._suffixes)
        )
        return next(
            (p for p in staged if p in self.location.entries and self.location.has_intact(file.at(p))), None
        )

    def put(
        self,
        source: str,
        file: File,
        sent: Callable[[int], None] | None = None,
        stop: threading.Event | None = None,
    ) -> bool:
        """Store a local file unless it is there already, and return whether it was sent. Thread-safe."""
        location = self.location

        def upload(path: str, version: str) -> bool:
            url = join(location.url, path)
            location.remember(
                file.at(path),
                location.store.upload(source, url, file.content, sent, stop, if_version=version),
            )
            return True

        if self.find(file):
            return False
        if not self._hidden:
            with suppress(ConflictError):
                if file.name not in location.entries:
                    return upload(file.name, ABSENT)
            location.check_replaceable([file.name])
        path = staged_path(location.name, self._version, file) + self._suffix
        return upload(path, damaged.version if (damaged := location.entries.get(path)) else ABSENT)

    def check_current(self) -> None:
        """If another run has published meanwhile, delete this run's files and raise."""
        if not self.location.is_current():
            raise self._roll_back()

    def with_current_paths(self, manifest: Manifest) -> Manifest:
        """Check that each new file has arrived, and return the manifest with the files' current paths."""
        self.location.relist(self._paths)
        new = [file for file in manifest.files if file.name in self._paths]
        paths = {name: old.path for name, old in self._old.items()}
        for file, path in zip(new, self.location.map_requests(self.find, new), strict=True):
            if not path:
                self.check_current()  # another run may have published, and deleted the file
                raise StorageError(
                    f"{join(self.location.url, file.name)} is missing or differs from what was sent, so the "
                    "dataset was not published. Run again to send it again."
                )
            paths[file.name] = path
        return manifest.at(paths)

    def publish(self, manifest: Manifest, gate: Callable[[Manifest], None] | None = None) -> None:
        """Commit the manifest and clean up. `gate` sees it first, and may raise to keep the old dataset."""
        location, staged = self.location, self.with_current_paths(manifest)
        try:
            if gate:
                gate(staged)
        except Exception:
            self.check_current()  # another run may have changed what the gate read
            self.abandon()
            raise
        retired = self._old.keys() - {file.name for file in manifest.files}
        location.write_journal(Journal(retired))
        try:
            if staged != location.manifest:
                location.commit(staged)
        except OvertakenError:
            raise self._roll_back() from None
        location.finish()
        # Old shards must go, since globs would match them. Other garbage is not worth failing for.
        location.sweep() if retired else location.tidy()

    def abandon(self) -> None:
        """Cancel the transaction by rewriting the old manifest, whose new version makes our files garbage."""
        if self.location.manifest:
            with suppress(OvertakenError):
                self.location.commit(self.location.manifest)
            self.location.relist()
            self.location.tidy()

    def _roll_back(self) -> OvertakenError:
        """Delete this run's files after another run has published first. Return the error to raise."""
        self.location.look()
        self.location.tidy(() if self._hidden else self._paths - self._old.keys())
        return self.location.overtaken_error()

    def _check_names(self, new: set[str], journals: Collection[Journal]) -> None:
        location = self.location
        taken = sorted(new & location.entries.keys())
        owners = other_owners(location.store, location.url, location.name) if taken else {}
        for path in taken:
            if path in owners:
                raise StorageError(
                    f"{join(location.url, path)} belongs to the dataset {owners[path]!r}, and "
                    f"{location.name!r} would replace it. Give each dataset a folder or prefix of its own."
                )
            if path in FIXED_NAMES and not any(path in journal.paths for journal in journals):
                raise StorageError(
                    f"{join(location.url, path)} is not part of the dataset {location.name!r}, and this run "
                    "would replace it. Move it away, or give the dataset a folder or prefix of its own."
                )
        if is_remote(location.url):
            return
        urls = [
            join(location.url, path)
            for path in (*new, location.name + SUFFIX, location.name + REJECTS_SUFFIX)
        ]
        parents = filter(os.path.isfile, set(map(os.path.dirname, urls)))
        for url in (*filter(os.path.isdir, urls), *parents):
            raise StorageError(f"{url} is in the way of the dataset {location.name!r}. Move it away.")
