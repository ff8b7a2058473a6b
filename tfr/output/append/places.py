"""Find the dataset that an append adds to, and choose the route of the new shards."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tfr.errors import StorageError
from tfr.manifest import Manifest
from tfr.metadata.model import Metadata, Run
from tfr.output.append.folder import GrowingFolder
from tfr.output.append.manifests import extends
from tfr.output.naming import appended, is_shard_of
from tfr.output.ownership import other_owners
from tfr.output.routes import Route, ToFolder, route_to
from tfr.pipeline.result import Listener, Note
from tfr.storage import Access, Entry, join, store_for
from tfr.words import some

if TYPE_CHECKING:
    from tfr.output.append.destination import GrowingDestination


class Places:
    """A dataset's folder, and its destination if it has one, which then decides what the dataset holds."""

    def __init__(
        self,
        metadata: Metadata,
        run: Run,
        folder: GrowingFolder,
        access: Access,
        worker_access: Access,
        tell: Listener,
    ) -> None:
        self._name, self._run, self._folder = metadata.name, run, folder
        self._access, self._worker_access, self._tell = access, worker_access, tell
        self._destination: GrowingDestination | None = None
        self._is_local = run.only_convert  # whether the folder gets the new shards
        if not run.only_convert:
            from tfr.output.append import destination  # Google's client is slow to import

            self._destination = destination.GrowingDestination.connected(metadata, access, not run.dry_run)
        self.url = self._destination.url if self._destination else folder.path

    def route(self) -> Route:
        if not self._destination:
            return ToFolder(self._folder)
        run = replace(self._run, delete_after_upload=False)  # an append never deletes a local dataset
        return route_to(self._destination, self._is_local, self._folder, run, self._worker_access, self._tell)

    def look(self) -> Manifest | None:
        """Return the manifest of the dataset as it is now. Raise if it can't be added to."""
        if self._folder.is_damaged():
            raise StorageError(
                f"The dataset {self._name!r} in {self._folder.path} is unfinished, or its manifest is "
                "damaged. Restore the manifest, or run the command that stopped again."
            )
        manifest = local = self._folder.manifest()
        if self._destination:
            self._destination.look()
            manifest = self._destination.manifest
            self._check_files(self.url, manifest, self._destination.entries())
            self._is_local = self._keeps_up(local, manifest)
        if self._is_local:
            self._check_files(self._folder.path, self._folder.manifest(), self._folder.entries())
        return manifest

    def check_writable(self) -> None:
        if self._destination:
            self._destination.check_writable("")

    def tidy(self) -> None:
        """End a run that has nothing to add, by removing what stopped appends left."""
        if self._destination:
            self._destination.sweep()
        if self._is_local and (manifest := self._folder.manifest()):
            self._folder.sweep(manifest)
        self._folder.resume_log.end()

    def _keeps_up(self, local: Manifest | None, there: Manifest | None) -> bool:
        """Whether the folder holds all that the bucket does, and so can grow with it."""
        if local and not (there and extends(there, local)):
            remedy = "Send it with --only-upload first" if extends(local, there) else "Remove it"
            raise StorageError(
                f"{self._folder.path} holds a dataset {self._name!r} with shards that {self.url} lacks, so "
                f"tfr can't add to both. {remedy}, or give another --to-path."
            )
        wanted = not (self._run.ray or self._run.delete_after_upload)
        if wanted and there and there != local and self._folder.can_commit(there):
            if not self._run.dry_run:
                self._folder.commit(there)
            return True
        if local and not (wanted and there == local):
            self._tell(Note(f"The copy in {self._folder.path} stays as it is, and only {self.url} grows."))
        return wanted and there == local

    def _check_files(self, url: str, manifest: Manifest | None, entries: Mapping[str, Entry]) -> None:
        """Warn of listed files that are gone. Raise for shards that have lost their manifest."""
        if manifest:
            sizes = {path: entry.size for path, entry in entries.items()}
            if lost := [file.path for file in manifest.files if sizes.get(file.path) != file.bytes]:
                problem = f"Files of the dataset at {url} are missing, or have another size: {some(lost, 3)}"
                self._tell(
                    Note(f"{problem}. An append doesn't write them again, so restore them.", "warning")
                )
            return
        shards = {path for path in entries if is_shard_of(self._name, path)}
        shards -= {path for path in shards if (name := appended(path)) and name.number == 1}
        if shards and (shards := shards - other_owners(store_for(url, self._access), url, self._name).keys()):
            raise StorageError(
                f"{join(url, min(shards))} has no manifest, so tfr can't tell what there is to add to. "
                "Restore the manifest, move the shards away, or give another name."
            )
