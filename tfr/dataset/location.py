"""A dataset in one store: read its state, replace its manifest, and clean up after stopped writers.

Every delete or replacement takes three steps: list the file, confirm that the manifest is unchanged, and then
make the change conditional on the listed version of the file. So a run that stalls between any two requests
can't damage what another run has published meanwhile.

This works only if a file never gets an old version back. In S3 it can, since the same content has the same
ETag. So in S3:

- Each manifest has a nonce.
- Every change to a final name is a copy from a hidden file. To delete a file, a run first copies a tombstone
  (a hidden file of random bytes) over it.
- Before a run relies on a final name, it deletes the hidden files of other runs (`fence`), so that their
  copies fail.
- Each run uses unique hidden names, so that no other run can recreate a deleted hidden file.
"""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from posixpath import dirname
from typing import TypeVar

from tfr.checksum import crc_of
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
from tfr.dataset.ownership import list_by_prefixes, other_owners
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
    """A cached view of a dataset in a folder or under a prefix. Call `look` first to fill it."""

    def __init__(self, store: Store, url: str, name: str) -> None:
        self.store, self.url, self.name = store, url, name
        self.manifest_url = join(url, name + SUFFIX)
        self.manifest: Manifest | None = None
        self.version = ABSENT  # of the manifest
        self.entries: dict[str, Entry] = {}  # by path: at least the dataset's files
        self._checksums: dict[tuple[str, str], str | None] = {}  # by URL and version
        self._journals: dict[str, Journal] = {}  # by path, which includes a hash of the content

    @property
    def files(self) -> tuple[File, ...]:
        return self.manifest.files if self.manifest else ()

    def look(self) -> None:
        """Read the manifest, and list the files."""
        self.manifest, self.version = read_manifest(self.store, self.manifest_url)
        self.relist()

    def relist(self, paths: Iterable[str] = ()) -> None:
        """Refresh `entries`. Also look for `paths`, which need not start with the dataset's name."""
        stems = self.name, f"{INDEX_FOLDER}/{self.name}", f".{self.name}."  # journals last: see `sweep`
        wanted = (*paths, *(path for file in self.files for path in (file.path, file.name)))
        others = [
            path for path in wanted if not path.startswith(stems) or dirname(path) not in ("", INDEX_FOLDER)
        ]
        self.entries = list_by_prefixes(self.store, self.url, [*stems, *others])

    def has_intact(self, file: File) -> bool:
        """Whether a file is at its path, with the right size and checksum."""
        entry = self.entries.get(file.path)
        if entry is None or entry.size != file.bytes:
            return False
        if (key := (entry.url, entry.version)) not in self._checksums:
            self._checksums[key] = self.store.checksum(entry)
        return self._checksums[key] == file.crc32c

    def lacking(self, files: Collection[File]) -> list[File]:
        """Return the files that are missing or damaged."""
        return [
            file
            for file, is_intact in zip(files, self.map_requests(self.has_intact, files), strict=True)
            if not is_intact
        ]

    def map_requests(self, function: Callable[[T], R], items: Collection[T]) -> list[R]:
        """Like `map`, but in threads for a remote store, where each call waits for the network."""
        return in_threads(function, list(items)) if is_remote(self.url) else list(map(function, items))

    def whole(self, fingerprint: str) -> Manifest | None:
        """Return the manifest, if the dataset has this fingerprint and all its files are intact."""
        found = self.manifest
        return found if found and found.fingerprint == fingerprint and not self.lacking(found.files) else None

    def remember(self, file: File, entry: Entry) -> None:
        """Cache the entry and checksum of a file that this run has stored, so that it is not read again."""
        self.entries[file.path], self._checksums[entry.url, entry.version] = entry, file.crc32c

    def is_current(self) -> bool:
        """Whether the manifest is unchanged since this run last read or wrote it."""
        entry = self.store.stat(self.manifest_url)
        return (entry.version if entry else ABSENT) == self.version

    def overtaken_error(self) -> OvertakenError:
        return OvertakenError(f"Another run has changed the dataset at {self.url} meanwhile. Run again.")

    def check_replaceable(self, paths: Iterable[str]) -> None:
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
        paths = (path for path in self.entries if is_journal_of(self.name, path))
        self._journals = {
            p: self._journals.get(p) or read_journal(self.store, self.entries[p].url) for p in paths
        }
        return self._journals

    def write_journal(self, journal: Journal, version: str | None = None) -> None:
        """Record paths for `sweep` to delete once the manifest has changed, unless it then lists them."""
        path, content = new_journal(self.name, version or self.version, journal)
        if journal.paths and path not in self.entries:
            self._journals[path] = journal
            with suppress(ConflictError):  # an identical run has just written it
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
            # Our write may have succeeded with a lost reply, and another run may already have built on it.
            if not (self.manifest and extends(self.manifest, manifest)):
                raise self.overtaken_error() from None
        else:
            self.manifest, self.version, self.entries[self.name + SUFFIX] = manifest, entry.version, entry

    def finish(self) -> None:
        """Copy the staged files to their final names, and commit a manifest that lists the final names."""
        staged = [file for file in self.files if file.final]
        if not (self.manifest and staged and self.is_current()):
            return
        try:
            self.fence()
            self.map_requests(self._copy, staged)
            if self.entries[self.name + SUFFIX].locked:
                warn(
                    f"{self.manifest_url} is under a retention period or a hold, so it still lists "
                    "hidden copies of the files. The files and the copies are both complete. Run again once "
                    "the retention or the hold has ended, to remove the copies."
                )
            else:
                self.commit(self.manifest.finished)
        except StorageError:
            if self.is_current():
                raise
        self.relist()

    def fence(self) -> None:
        """Delete the hidden files of ended transactions, so that a stalled run can't copy them.

        Call it after listing final names in a journal or a manifest. Only S3 needs this.
        """
        if not self.store.repeats_versions:
            return
        hidden = list_by_prefixes(self.store, self.url, [staged_stem(self.name)])
        unlisted = hidden.keys() - {file.path for file in self.files}
        ended = [hidden[path] for path in unlisted if has_ended(self.name, path, self.version)]
        if ended and self.is_current():
            self.map_requests(self._delete, ended)

    def sweep(self, paths: Collection[str] = (), tombstone: Entry | None = None) -> None:
        """Delete `paths` and the leftovers of ended transactions, except files that the manifest lists."""
        ended = {path for path in self.entries if has_ended(self.name, path, self.version)}
        if not (ended or paths):
            return
        journals = {path: journal.paths for path, journal in self.journals().items()}
        garbage = ended.difference(journals).union(
            paths, *(journals[path] for path in ended & journals.keys())
        )
        garbage -= {path for file in self.files for path in (file.path, file.name)}
        # Keep the files of active runs. A run writes its journal before its files, and `relist` lists
        # journals last, so we see the journal of every file that we see.
        garbage = garbage.difference(*(journals[path] for path in journals.keys() - ended))
        entries = self.entries | list_by_prefixes(self.store, self.url, garbage - self.entries.keys())
        if garbage := garbage & entries.keys():
            garbage -= other_owners(self.store, self.url, self.name).keys()
        visible = [path for path in garbage if self.store.repeats_versions and not is_hidden(path)]
        if visible and not tombstone:
            self.store.check_writable(self.url, deleting=True)  # or the tombstones would stay
            # Either the next listing shows a run that wants these names, or that run's `fence` will delete
            # this tombstone.
            url = join(self.url, tombstone_path(self.name))
            tombstone = self.store.write(url, os.urandom(16), if_version=ABSENT)
            self.relist()
            self.sweep(paths, tombstone)
            return
        delete = partial(self._delete_by_tombstone, tombstone)
        if not (self.is_current() and all(self.map_requests(delete, [entries[path] for path in visible]))):
            self.look()
            self.sweep(paths)
            return
        garbage -= {path for path in ended if entries[path].locked}
        self.map_requests(self._delete, [entries[path] for path in garbage.difference(visible)])
        self.entries = {path: entry for path, entry in self.entries.items() if path not in garbage}
        for path in ended & journals.keys():
            with suppress(StorageError):  # a journal that can't be deleted does no harm
                self._delete(entries[path])
                del self.entries[path]

    def tidy(self, paths: Collection[str] = ()) -> None:
        """Like `sweep`, but only warn on failure: the run doesn't need it, and may lack the permission."""
        try:
            self.sweep(paths)
        except StorageError as error:
            warn(f"Files that are not part of the dataset remain in {self.url}. {error}")

    def remove(self, adopted: Iterable[File] = ()) -> None:
        """Delete the dataset, or the `adopted` shards if it has no manifest."""
        self.write_journal(Journal({file.name for file in self.files or adopted}), version="removed")
        self.store.delete(self.manifest_url, if_version=self.version)
        self.look()
        self.sweep()

    def _copy(self, file: File) -> None:
        """Copy a staged file to its final name.

        Copy even if the bytes there are equal, since a stalled run may be about to replace that version.
        """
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

    def _delete_by_tombstone(self, tombstone: Entry | None, entry: Entry) -> bool:
        """Copy the tombstone over a file, and delete it. Return False if the tombstone is gone."""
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
    """Return the manifest and its version, or (None, ABSENT) if there is no manifest."""
    while entry := store.stat(url):
        with suppress(ChangedError), store.open(entry) as stream:  # retry if a run has just published
            content = stream.read()
            if entry.crc32c and (len(content), crc_of(content)) != (entry.size, entry.crc32c):
                raise damaged_download(url)
            return parse_manifest(content, url), entry.version
    return None, ABSENT
