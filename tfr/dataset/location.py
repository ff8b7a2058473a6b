"""One dataset's place in a store: look at it, replace its manifest, and finish what a writer left undone.

No step deletes or replaces a file on trust. It lists the file, then confirms that the manifest is still the
one that it knows, and then makes the change on condition that the file is as listed. So a run that stalls
between any two requests can't damage what another has published meanwhile.

That needs a file's version never to come back, and in S3 it comes back with the content. So there:

- Each manifest has a nonce.
- Every change to a final name is a copy from a hidden file. To delete, a run first copies a tombstone there.
- Before a run relies on a final name, it deletes the hidden files of the others (`fence`). Their copies fail.
- Each run has hidden names of its own, so that no other run can bring such a file back.
"""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from posixpath import dirname
from typing import TypeVar

from tfr.checksum import Sum
from tfr.dataset.growth import extends
from tfr.dataset.journal import (
    Journal,
    has_ended,
    is_hidden,
    is_journal_of,
    new_journal,
    read_journal,
    staged_stem,
    tombstone_path,
)
from tfr.dataset.manifest import File, Manifest, parse_manifest
from tfr.dataset.names import INDEX_FOLDER, SUFFIX
from tfr.dataset.ownership import entries_like, other_owners
from tfr.errors import StorageError
from tfr.events import warn
from tfr.execution.threads import in_threads
from tfr.storage import Entry, Store, is_remote, join
from tfr.storage.store import ABSENT, NEW_PREFIX, ChangedError, ConflictError, damaged_download

T = TypeVar("T")
R = TypeVar("R")


class OvertakenError(StorageError):
    """Another run has published first."""


class Location:
    """What was last seen of a dataset in a folder or under a prefix. Call `look` first."""

    def __init__(self, store: Store, url: str, name: str) -> None:
        self.store, self.url, self.name = store, url, name
        self.manifest_url = join(url, name + SUFFIX)
        self.manifest: Manifest | None = None
        self.version = ABSENT  # of the manifest
        self.entries: dict[str, Entry] = {}  # by path: at least the dataset's files
        self._checksums: dict[tuple[str, str], str | None] = {}  # by URL and version
        self._journals: dict[str, Journal] = {}  # by path, which stands for the content

    @property
    def files(self) -> tuple[File, ...]:
        return self.manifest.files if self.manifest else ()

    def look(self) -> None:
        """Read the manifest, and list the files."""
        self.manifest, self.version = read_manifest(self.store, self.manifest_url)
        self.relist()

    def relist(self, paths: Iterable[str] = ()) -> None:
        """List the files again, and any of `paths` that are not named after the dataset."""
        stems = self.name, f"{INDEX_FOLDER}/{self.name}", f".{self.name}."  # journals last: see `sweep`
        wanted = (*paths, *(path for file in self.files for path in (file.path, file.name)))
        others = [
            path for path in wanted if not path.startswith(stems) or dirname(path) not in ("", INDEX_FOLDER)
        ]
        self.entries = entries_like(self.store, self.url, [*stems, *others])

    def holds(self, file: File) -> bool:
        """Whether a file lies at its path, intact."""
        entry = self.entries.get(file.path)
        if entry is None or entry.size != file.bytes:
            return False
        if (key := (entry.url, entry.version)) not in self._checksums:
            self._checksums[key] = self.store.checksum(entry)
        return self._checksums[key] == file.crc32c

    def lacking(self, files: Collection[File]) -> list[File]:
        """The files that it doesn't hold."""
        return [file for file, held in zip(files, self.each(self.holds, files), strict=True) if not held]

    def each(self, function: Callable[[T], R], items: Collection[T]) -> list[R]:
        """`map`, in threads where each call may wait for the network."""
        return in_threads(function, list(items)) if is_remote(self.url) else list(map(function, items))

    def whole(self, fingerprint: str) -> Manifest | None:
        """The manifest, if the dataset has this fingerprint and all its files are intact."""
        found = self.manifest
        return found if found and found.fingerprint == fingerprint and not self.lacking(found.files) else None

    def note(self, file: File, entry: Entry) -> None:
        """Remember a file that this run has stored, so that nothing reads it again."""
        self.entries[file.path], self._checksums[entry.url, entry.version] = entry, file.crc32c

    def is_current(self) -> bool:
        """Whether the manifest is still the one that was read."""
        entry = self.store.stat(self.manifest_url)
        return (entry.version if entry else ABSENT) == self.version

    def overtaken(self) -> OvertakenError:
        return OvertakenError(f"Another run has changed the dataset at {self.url} meanwhile. Run again.")

    def check_replaceable(self, paths: Iterable[str] = ()) -> None:
        """Raise unless the manifest and the files at `paths` may be replaced."""
        for path in (self.name + SUFFIX, *paths):
            if path in self.entries and self.entries[path].locked:
                raise StorageError(
                    f"Can't change the dataset at {self.url}: {path} is under a retention period or a hold. "
                    f"The dataset is as it was. Wait until that ends, or {NEW_PREFIX}"
                )
        self.store.check_writable(self.url, deleting=True)

    def journals(self) -> dict[str, Journal]:
        """The dataset's journals, by path."""
        own = (path for path in self.entries if is_journal_of(self.name, path))
        self._journals = {
            p: self._journals.get(p) or read_journal(self.store, self.entries[p].url) for p in own
        }
        return self._journals

    def write_journal(self, journal: Journal, version: str | None = None) -> None:
        """Note paths that `sweep` is to delete once the manifest has changed, unless that lists them."""
        path, content = new_journal(self.name, version or self.version, journal)
        if journal.paths and path not in self.entries:
            self._journals[path] = journal
            with suppress(ConflictError):  # an equal run has just written it
                self.entries[path] = self.store.write(join(self.url, path), content, if_version=ABSENT)

    def commit(self, manifest: Manifest) -> None:
        """Replace the manifest, unless another run has done so since `look`."""
        for folder in {dirname(file.path) for file in manifest.files}:
            self.store.sync(join(self.url, folder))
        content = manifest.to_json(os.urandom(8).hex() if self.store.repeats_versions else None)
        try:
            entry = self.store.write(self.manifest_url, content, if_version=self.version)
        except ConflictError:
            self.look()
            # A reply may have been lost, and a third run may already have built on this manifest.
            if not (self.manifest and extends(self.manifest, manifest)):
                raise self.overtaken() from None
        else:
            self.manifest, self.version, self.entries[self.name + SUFFIX] = manifest, entry.version, entry

    def finish(self) -> None:
        """Copy the files that the manifest lists under hidden names to their final ones, and list those."""
        staged = [file for file in self.files if file.final]
        if not (self.manifest and staged and self.is_current()):
            return
        try:
            self.fence()
            self.each(self._copy, staged)
            if self.entries[self.name + SUFFIX].locked:
                warn(
                    f"{self.manifest_url} is under a retention period or a hold, so it goes on listing "
                    "hidden copies of the files. Both are whole. A run after that has ended removes the "
                    "copies."
                )
            else:
                self.commit(self.manifest.finished)
        except StorageError:
            if self.is_current():
                raise
        self.relist()

    def fence(self) -> None:
        """Keep stalled runs off the final names that this one has just put in a journal or a manifest."""
        if not self.store.repeats_versions:
            return
        hidden = entries_like(self.store, self.url, [staged_stem(self.name)])
        unlisted = hidden.keys() - {file.path for file in self.files}
        ended = [hidden[path] for path in unlisted if has_ended(self.name, path, self.version)]
        if ended and self.is_current():
            self.each(self._delete, ended)

    def sweep(self, paths: Collection[str] = (), tombstone: Entry | None = None) -> None:
        """Delete `paths` and what ended transactions left, but for the files that the manifest lists."""
        ended = {path for path in self.entries if has_ended(self.name, path, self.version)}
        if not (ended or paths):
            return
        journals = {path: journal.paths for path, journal in self.journals().items()}
        garbage = ended.difference(journals).union(
            paths, *(journals[path] for path in ended & journals.keys())
        )
        garbage -= {path for file in self.files for path in (file.path, file.name)}
        # A run that is under way wrote its journal before these files, and the listing had that last.
        garbage = garbage.difference(*(journals[path] for path in journals.keys() - ended))
        entries = self.entries | entries_like(self.store, self.url, garbage - self.entries.keys())
        if garbage := garbage & entries.keys():
            garbage -= other_owners(self.store, self.url, self.name).keys()
        named = [path for path in garbage if self.store.repeats_versions and not is_hidden(path)]
        if named and not tombstone:
            self.store.check_writable(self.url, deleting=True)  # or the tombstones would stay
            # Either the next listing shows a run that wants these names, or that run's fence finds this file.
            url = join(self.url, tombstone_path(self.name))
            tombstone = self.store.write(url, os.urandom(16), if_version=ABSENT)
            self.relist()
            self.sweep(paths, tombstone)
            return
        bury = partial(self._bury, tombstone)
        if not (self.is_current() and all(self.each(bury, [entries[path] for path in named]))):
            self.look()
            self.sweep(paths)
            return
        garbage -= {path for path in ended if entries[path].locked}
        self.each(self._delete, [entries[path] for path in garbage.difference(named)])
        self.entries = {path: own for path, own in self.entries.items() if path not in garbage}
        for path in ended & journals.keys():
            with suppress(StorageError):  # where nothing can be deleted, it does no harm
                self._delete(entries[path])
                del self.entries[path]

    def tidy(self, paths: Collection[str] = ()) -> None:
        """Sweep for a run that doesn't depend on it, and may not be allowed to."""
        try:
            self.sweep(paths)
        except StorageError as error:
            warn(f"Files that are no part of the dataset stay in {self.url}. {error}")

    def remove(self, adopted: Iterable[File] = ()) -> None:
        """Delete the dataset, or the `adopted` shards if it has no manifest."""
        self.write_journal(Journal({file.name for file in self.files or adopted}), version="removed")
        self.store.delete(self.manifest_url, if_version=self.version)
        self.look()
        self.sweep()

    def _copy(self, file: File) -> None:
        """Copy even over equal bytes, since a stalled run may be about to replace that version."""
        target, url = self.entries.get(file.name), join(self.url, file.name)
        if file.path not in self.entries:
            raise StorageError(f"{join(self.url, file.path)} is missing. Convert again with --overwrite.")
        while not (target and target.locked and self.store.checksum(target) == file.crc32c):
            try:
                self.store.copy(self.entries[file.path], url, if_version=target.version if target else ABSENT)
                return
            except ConflictError:
                target = self.store.stat(url)
                if not self.is_current():
                    raise

    def _bury(self, tombstone: Entry | None, entry: Entry) -> bool:
        """Delete a file by way of a tombstone. Return False if another run has taken that away."""
        assert tombstone
        try:
            with suppress(ConflictError):
                self._delete(self.store.copy(tombstone, entry.url, if_version=entry.version))
        except ChangedError:
            return False
        return True

    def _delete(self, entry: Entry) -> None:
        with suppress(ConflictError):  # a later run has taken the name
            self.store.delete(entry.url, if_version=entry.version)


def read_manifest(store: Store, url: str) -> tuple[Manifest | None, str]:
    """A manifest, if there is one, and its version."""
    while entry := store.stat(url):
        with suppress(ChangedError), store.open(entry) as stream:  # else another run has just published
            content = stream.read()
            if entry.crc32c and Sum([content]).pair != (entry.size, entry.crc32c):
                raise damaged_download(url)
            return parse_manifest(content, url), entry.version
    return None, ABSENT
