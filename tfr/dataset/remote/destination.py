"""One dataset's place in a bucket, and the order of writes that keeps it safe to kill.

    connect, look, begin (claim in, manifest out), send ..., publish (manifest in, claim out)

The claim, stored as `.NAME.journal.json`, lists every object that may be ours while no manifest does.
Its generation also says which run may write: the one that began last.

Where nothing can be deleted or replaced, the claim stays beside the manifest, and means nothing there.
A run that resumes then shares the stopped run's claim. That is safe, as both write the same bytes.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Self

import msgspec
from msgspec.structs import replace

from tfr.checksum import crc32c, crc_text
from tfr.dataset.append.manifests import leftovers
from tfr.dataset.manifest import SUFFIX, File, Manifest, parse_manifest
from tfr.dataset.names import CLAIM_SUFFIX, TFDS_FILES, file_stems
from tfr.dataset.ownership import entries_like, has_grown, other_owners, refuse_foreign
from tfr.dataset.remote.claim import Claim, parse_claim
from tfr.errors import StorageError
from tfr.execution.threads import in_threads
from tfr.metadata.model import Metadata
from tfr.storage.gcs.buckets import parse_destination, prepare_bucket
from tfr.storage.gcs.failures import NEW_PREFIX, GcsError
from tfr.storage.gcs.objects import ABSENT, GcsStore, has_content
from tfr.storage.store import Access, Entry, damaged_download, join


class Destination:
    def __init__(self, name: str, url: str | None, access: Access, location: str | None) -> None:
        self._name = name
        self._bucket, self._prefix = parse_destination(name, url)
        self._guessed = url is None
        self._access = access
        self._location = location
        self._store = GcsStore(access)
        self.url = self._folder("{fingerprint}")
        self.manifest: Manifest | None = None
        self._bucket_exists = True
        self._claim: Claim | None = None
        self._manifest_version = self._claim_version = ABSENT
        self._objects: dict[str, Entry] = {}
        self._looked_for: set[str] = set()

    @classmethod
    def connected(cls, metadata: Metadata, access: Access, create: bool) -> Self:
        destination = cls(metadata.name, metadata.upload.destination, access, metadata.upload.location)
        destination.connect(create)
        return destination

    @property
    def manifest_url(self) -> str:
        return join(self.url, self._name + SUFFIX)

    @property
    def _claim_url(self) -> str:
        return join(self.url, f".{self._name}{CLAIM_SUFFIX}")

    def connect(self, create: bool = True) -> None:
        """Check the credentials and the bucket, and create it if it is missing."""
        prefix = join(self._prefix, self._name).partition("{fingerprint}")[0]
        with _before_converting():
            self._bucket_exists = prepare_bucket(
                self._bucket, prefix, self._access, self._location, create=create, guessed=self._guessed
            )

    def look(self, fingerprint: str) -> None:
        """Settle the URL, and read what is there now."""
        self.url = self._folder(fingerprint)
        self._read_records()
        self._objects, self._looked_for = {}, set()
        self._look_for([*file_stems(self._name), *TFDS_FILES, *self._published()])

    def holds(self, file: File) -> bool:
        entry = self._objects.get(file.path)
        return entry is not None and has_content(entry, file.bytes, file.crc32c)

    def check(self, fingerprint: str, paths: Sequence[str], overwrite: bool) -> None:
        """Raise if `begin` would. Writes nothing."""
        if self.manifest and self.manifest.fingerprint != fingerprint and not overwrite:
            if self.manifest.growth:
                raise has_grown(self.manifest, self.url)
            raise StorageError(
                f"{self.url} holds a different dataset called {self._name!r}. Pass --overwrite to replace "
                "it, --append to add files to it, or put {fingerprint} in --destination to keep each version."
            )
        self._look_for(paths)
        ours = self._published()
        if self._claim:
            # A claim lists plans too, and another dataset may have taken such a name since.
            ours |= set(self._claim.paths) - other_owners(self._store, self.url, self._name).keys()
        refuse_foreign(self._store, self.url, self._name, paths, ours)

    def check_writable(self, fingerprint: str) -> None:
        """Raise if the account may not write here, or not replace the dataset in place. Changes nothing."""
        self._check_unlocked(fingerprint)
        with _before_converting():
            if self._bucket_exists:
                self._store.check_writable(self.url)
            if self.manifest:
                self._store.check_deletable(self.url)

    def with_access(self, access: Access) -> "Destination":
        """A copy that can `send` from another machine, under this run's claim."""
        other = copy(self)
        other._access, other._store = access, GcsStore(access)
        return other

    def begin(self, fingerprint: str, paths: Sequence[str], overwrite: bool) -> None:
        """Claim the place for this run, and withdraw the dataset that is there."""
        self._read_records()
        self.check(fingerprint, paths, overwrite)
        self._check_unlocked(fingerprint)
        known = self._published().union(paths, self._claim.paths if self._claim else ())
        if self.manifest:
            known |= leftovers(self.manifest, self._objects, is_replaced=True)
        claim = Claim(fingerprint, os.urandom(8).hex(), tuple(sorted(known)))
        with _before_converting():
            self._take_claim(claim)
            if self.manifest:
                self._store.delete(self.manifest_url, if_version=self._manifest_version)
        # A run that has just published, and could not remove its claim, left no sign of that there.
        if not self.manifest and self._store.stat(self.manifest_url):
            raise self._overtaken()
        self.manifest = None

    def send(
        self,
        path: str,
        file: File,
        sent: Callable[[int], None] | None = None,
        stop: threading.Event | None = None,
    ) -> bool:
        """Upload a local file unless it is there already; True if it was sent. Thread-safe."""
        if self.holds(file):
            return False
        url, version = join(self.url, file.path), ABSENT
        if earlier := self._objects.get(file.path):
            self._before_replacing(url)
            version = earlier.version
        self._store.upload(
            path, url, file, sent, stop, if_version=version, on_conflict=lambda: self._before_replacing(url)
        )
        return True

    def publish(self, manifest: Manifest) -> None:
        """Confirm every object, remove the stale ones, and write the manifest."""
        claim = self._claim
        if claim is None or not self._holds_claim():
            self._remove_strays(manifest)
            raise self._overtaken()
        paths = {file.path for file in manifest.files}
        self._objects = entries_like(self._store, self.url, paths.union(claim.paths))
        self._add_checksums(paths)
        self._confirm(manifest.files)
        if stale := (self._objects.keys() & claim.paths) - paths:
            self._require_claim()
            self._remove(stale)
        version = self._store.write(self.manifest_url, manifest.to_json(), if_version=ABSENT).version
        if not self._remove_claim():
            # The run that began meanwhile saw no manifest to withdraw, and may now replace our objects.
            self._store.delete(self.manifest_url, if_version=version)
            raise self._overtaken()
        self.manifest, self._manifest_version = manifest, version

    def tidy(self) -> None:
        """Remove the claim of a run that was killed just after it published."""
        if self._claim and self.manifest and self._claim.fingerprint == self.manifest.fingerprint:
            self._remove_claim()

    def _before_replacing(self, url: str) -> None:
        """Raise unless this run holds the claim. One that was overtaken would damage the other's dataset."""
        self._require_claim()

    def _confirm(self, files: Iterable[File]) -> None:
        for file in files:
            if not self.holds(file):
                raise StorageError(
                    f"{join(self.url, file.path)} is missing or differs from what was sent, so the dataset "
                    "was not published. Run again to send it again."
                )

    def _folder(self, fingerprint: str) -> str:
        return f"gs://{self._bucket}/{self._prefix}".replace("{fingerprint}", fingerprint).rstrip("/")

    def _published(self) -> set[str]:
        return {file.path for file in self.manifest.files} if self.manifest else set()

    def _look_for(self, paths: Sequence[str]) -> None:
        """Add to the listing whatever it doesn't cover yet."""
        covered = file_stems(self._name) if self._looked_for else ()
        new = {path for path in paths if not _starts_in_folder(path, covered)} - self._looked_for
        self._objects |= entries_like(self._store, self.url, new)
        self._looked_for |= new
        self._add_checksums(paths)

    def _add_checksums(self, paths: Iterable[str]) -> None:
        """Ask for each object that was listed without its checksum, as under a customer-managed key."""
        bare = [path for path in self._objects.keys() & paths if not self._objects[path].crc32c]
        found = in_threads(self._store.stat, [self._objects.pop(path).url for path in bare])
        self._objects |= {path: entry for path, entry in zip(bare, found, strict=True) if entry}

    def _check_unlocked(self, fingerprint: str) -> None:
        """Raise if a locked object would stop this run after it has withdrawn the dataset in place."""
        manifest = self.manifest
        if not manifest or (manifest.fingerprint == fingerprint and not all(map(self.holds, manifest.files))):
            return  # a repair has nothing to lose
        for path in (self._name + SUFFIX, *sorted(self._published())):
            if path in self._objects and self._objects[path].locked:
                raise StorageError(
                    f"Can't replace the dataset at {self.url}: {path} is under a retention period or a "
                    f"hold. The dataset is as it was. Wait until that ends, or {NEW_PREFIX}"
                )

    def _take_claim(self, claim: Claim) -> None:
        """Write a claim, or share an equal one that can't be replaced."""
        try:
            entry = self._store.write(
                self._claim_url, msgspec.json.encode(claim), if_version=self._claim_version
            )
        except GcsError as error:
            is_equal = self._claim is not None and replace(claim, run=self._claim.run) == self._claim
            if not (error.status == 403 and is_equal):
                raise
        else:
            self._claim, self._claim_version = claim, entry.version

    def _read_records(self) -> None:
        # The claim first: a run that publishes after this read changes it, and `begin` notices.
        content, self._claim_version = self._read(self._claim_url)
        self._claim = None if content is None else parse_claim(content)
        if content is not None and self._claim is None:
            raise StorageError(f"{self._claim_url} is not a tfr journal. Remove it and run again.")
        content, self._manifest_version = self._read(self.manifest_url)
        self.manifest = None if content is None else parse_manifest(content, self.manifest_url)

    def _read(self, url: str) -> tuple[bytes | None, str]:
        entry = self._store.stat(url)
        if entry is None:
            return None, ABSENT
        with self._store.open(entry) as stream:
            content = stream.read(entry.size)
        if not has_content(entry, len(content), crc_text(crc32c(content))):
            raise damaged_download(url)
        return content, entry.version

    def _holds_claim(self) -> bool:
        entry = self._store.stat(self._claim_url)
        return entry is not None and entry.version == self._claim_version

    def _require_claim(self) -> None:
        if self._claim is None or not self._holds_claim():
            raise self._overtaken()

    def _overtaken(self) -> StorageError:
        return StorageError(
            f"Another run of {self._name!r} has taken over {self.url}. Let it finish, and run again."
        )

    def _remove_strays(self, manifest: Manifest) -> None:
        """Take back what this run sent after it was overtaken, which nothing would ever list."""
        paths = [file.path for file in manifest.files]
        self._objects = entries_like(self._store, self.url, paths)
        self._add_checksums(paths)
        self._read_records()
        wanted = self._published().union(self._claim.paths if self._claim else ())
        self._claim = None  # it is the other run's
        self._remove({file.path for file in manifest.files if self.holds(file)} - wanted)

    def _remove(self, stale: set[str]) -> None:
        theirs = other_owners(self._store, self.url, self._name)
        entries = [self._objects[path] for path in stale if path not in theirs]
        in_threads(lambda entry: self._store.delete(entry.url, if_version=entry.version), entries)

    def _remove_claim(self) -> bool:
        """Delete our claim, if that is allowed. Return False if another run has replaced it."""
        try:
            self._store.delete(self._claim_url, if_version=self._claim_version)
        except GcsError as error:
            if error.conflict:
                return False
            if error.status == 403:
                return self._holds_claim()
            raise
        self._claim, self._claim_version = None, ABSENT
        return True


def _starts_in_folder(path: str, stems: Sequence[str]) -> bool:
    """Whether a listing of one of `stems`, which doesn't descend, would show the path."""
    return any(path.startswith(stem) and "/" not in path[len(stem) :] for stem in stems)


@contextmanager
def _before_converting() -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise StorageError(
            f"{error} To upload as another account, pass -g FILE; to upload nothing, --only-convert."
        ) from error
