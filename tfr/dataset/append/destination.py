"""The place of a dataset that grows, in a bucket."""

from collections.abc import Sequence
from contextlib import suppress

from tfr.dataset.append.manifests import extends, leftovers, new_files
from tfr.dataset.manifest import SUFFIX, Manifest
from tfr.dataset.names import file_stems
from tfr.dataset.ownership import OvertakenError, entries_like
from tfr.dataset.remote.destination import Destination
from tfr.errors import StorageError
from tfr.storage.gcs.failures import NEW_PREFIX, GcsError
from tfr.storage.store import ChangedError, Entry


class GrowingDestination(Destination):
    """Replaces no object but the manifest, and that only if it is still the one that `look` saw."""

    def published(self) -> Manifest | None:
        self._read_records()
        return self.manifest

    def look(self, fingerprint: str = "") -> None:
        if not self.published() and self._claim:
            raise StorageError(
                f"The dataset {self._name!r} at {self.url} is unfinished: a run without --append stopped "
                "while writing it, or is still at work. Wait for that run, or run its command again."
            )
        self._list()

    def take_growth(self, local: Manifest, dry_run: bool) -> Manifest | None:
        """Return the manifest. If only the local copy of this dataset has `growth`, publish that first."""
        there = self.manifest
        if not (there and local.growth and not there.growth and extends(there, local)):
            return there
        if not dry_run:
            self.publish(local)
        return local

    def entries(self) -> dict[str, Entry]:
        """By path, the objects that are named like the dataset's."""
        return self._objects

    def check(self, fingerprint: str, paths: Sequence[str], overwrite: bool) -> None:
        """No file of another dataset is in danger."""

    def begin(self, fingerprint: str, paths: Sequence[str], overwrite: bool) -> None:
        self._add_checksums(paths)

    def publish(self, manifest: Manifest) -> None:
        """Confirm the new objects, and replace the manifest. Raise `OvertakenError` if that has changed."""
        version, files = self._manifest_version, new_files(manifest, self.manifest)
        if not extends(manifest, self.manifest):
            raise self._overtaken()
        self._list()
        self._add_checksums([file.path for file in files])
        try:
            self._confirm(files)
            entry = self._store.write(self.manifest_url, manifest.to_json(), if_version=version)
        except StorageError as error:
            if isinstance(error, GcsError) and not error.conflict:
                raise
            self._read_records()
            if self._manifest_version == version:
                raise
            # If the reply was lost, a third run may already have built on this manifest.
            if not (self.manifest and self.manifest.growth and extends(self.manifest, manifest)):
                raise self._overtaken() from None
        else:
            self.manifest, self._manifest_version = manifest, entry.version
        self.sweep()

    def sweep(self) -> None:
        """Delete the leftovers of appends that stopped, or were overtaken."""
        if self.manifest and (paths := leftovers(self.manifest, self._objects)):
            with suppress(StorageError):  # the next append tries again
                self._remove(paths)

    def _before_replacing(self, url: str) -> None:
        # As when another version of tfr compressed the same rows.
        raise OvertakenError(f"Another run has written {url}, with other bytes. Run again.")

    def _list(self) -> None:
        self._objects = entries_like(self._store, self.url, file_stems(self._name))

    def _read(self, url: str) -> tuple[bytes | None, str]:
        while True:
            with suppress(ChangedError):  # another run has just published
                return super()._read(url)

    def _check_unlocked(self, fingerprint: str) -> None:
        if (entry := self._objects.get(self._name + SUFFIX)) and entry.locked:
            raise StorageError(
                f"Can't append to the dataset at {self.url}: its manifest is under a retention period or a "
                f"hold. The dataset is as it was. Wait until that ends, or {NEW_PREFIX}"
            )

    def _overtaken(self) -> StorageError:
        return OvertakenError(f"Another run has changed the dataset at {self.url} meanwhile. Run again.")
