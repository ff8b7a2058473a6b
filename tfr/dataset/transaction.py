"""Every write to a dataset: the manifest in place, or none, and some new files give a new manifest.

1. Put the new files beside the old ones. Nothing is replaced or deleted yet.
2. Replace the manifest, on condition that it is still the one that the transaction began with.
3. If it lists hidden names, copy those files to their final names, and replace it again.
4. Delete the files that it no longer lists.

Step 2 decides between two writers. After a kill before it, the old dataset is untouched. After a kill
behind it, the new one is whole, and any later run can do steps 3 and 4.
"""

import os
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from copy import copy

from tfr.dataset.journal import Journal, staged_path, staged_stem
from tfr.dataset.location import Location, OvertakenError
from tfr.dataset.manifest import File, Manifest
from tfr.dataset.names import REJECTS_SUFFIX, SUFFIX, UNNAMED
from tfr.dataset.ownership import other_owners
from tfr.errors import StorageError
from tfr.storage import Access, is_remote, join, store_for
from tfr.storage.store import ABSENT, ConflictError


class Transaction:
    """Call `begin`, then `put` for each new file, and last `publish`.

    `paths` are the final names of the files that may come. With `hidden`, all of them wait under hidden
    names, so that no glob matches old and new shards together. Otherwise only those whose name is taken do.
    """

    def __init__(self, location: Location, fingerprint: str, paths: Collection[str], hidden: bool) -> None:
        """Raise if the files would replace someone else's. Changes nothing."""
        self.location, self._paths, self._hidden = location, set(paths), hidden
        self._old = {file.name: file for file in location.files}
        self._version, self._fingerprint = location.version, fingerprint
        location.relist(paths)
        # What ends the hidden names of this run, and of stopped ones. See location.py for why.
        self._ending = f"_{os.urandom(4).hex()}" if location.store.repeats_versions else ""
        staged = (path for path in location.entries if path.startswith(staged_stem(location.name)))
        self._endings = {self._ending, *(path[-9:] for path in staged if path[-9] == "_")}
        journals = location.journals().values()
        self._check_names(self._paths - self._old.keys(), journals)
        # What a stopped first write of other input has left will have to go.
        if not self._old and (left := [j.paths for j in journals if j.fingerprint != fingerprint]):
            location.check_replaceable(sorted(set().union(*left)))

    def begin(self) -> None:
        if not self._hidden:
            self.location.write_journal(Journal(self._paths - self._old.keys(), self._fingerprint))
            self.location.fence()

    def for_workers(self, access: Access) -> "Transaction":
        """A copy that can `put` from another machine."""
        other = copy(self)
        other.location = copy(self.location)
        other.location.store = store_for(self.location.url, access)
        return other

    def find(self, file: File) -> str | None:
        """The path at which the store has a file already, from the old dataset or from a stopped run."""
        old = self._old.get(file.name)
        paths = [old.path] if old and old.content == file.content else [] if self._hidden else [file.name]
        if found := next((path for path in paths if self.location.holds(file.at(path))), None):
            return found
        staged = (staged_path(self.location.name, self._version, file) + own for own in sorted(self._endings))
        return next(
            (p for p in staged if p in self.location.entries and self.location.holds(file.at(p))), None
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
            location.note(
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
        path = staged_path(location.name, self._version, file) + self._ending
        return upload(path, damaged.version if (damaged := location.entries.get(path)) else ABSENT)

    def check_current(self) -> None:
        """Raise if another run has published meanwhile, after taking back what this one has put."""
        if not self.location.is_current():
            raise self._lose()

    def placed(self, manifest: Manifest) -> Manifest:
        """Confirm each new file, and return the manifest with the paths at which the files lie now."""
        self.location.relist(self._paths)
        new = [file for file in manifest.files if file.name in self._paths]
        paths = {name: old.path for name, old in self._old.items()}
        for file, path in zip(new, self.location.each(self.find, new), strict=True):
            if not path:
                self.check_current()  # the winner may have swept it
                raise StorageError(
                    f"{join(self.location.url, file.name)} is missing or differs from what was sent, so the "
                    "dataset was not published. Run again to send it again."
                )
            paths[file.name] = path
        return manifest.at(paths)

    def publish(self, manifest: Manifest, gate: Callable[[Manifest], None] | None = None) -> None:
        """Make this the dataset. `gate` gets to read it first, and may raise to keep the old one."""
        location, placed = self.location, self.placed(manifest)
        try:
            if gate:
                gate(placed)
        except Exception:
            self.check_current()  # another run may have changed what the gate read
            self.abandon()
            raise
        retired = self._old.keys() - {file.name for file in manifest.files}
        location.write_journal(Journal(retired))
        try:
            if placed != location.manifest:
                location.commit(placed)
        except OvertakenError:
            raise self._lose() from None
        location.finish()
        # Old shards that stay would be read by a glob. Other garbage is no reason to fail.
        location.sweep() if retired else location.tidy()

    def abandon(self) -> None:
        """Write the old manifest again. Its new version ends this transaction, and so frees its files."""
        if self.location.manifest:
            with suppress(OvertakenError):
                self.location.commit(self.location.manifest)
            self.location.relist()
            self.location.tidy()

    def _lose(self) -> OvertakenError:
        self.location.look()
        self.location.tidy(() if self._hidden else self._paths - self._old.keys())
        return self.location.overtaken()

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
            if path in UNNAMED and not any(path in own.paths for own in journals):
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
