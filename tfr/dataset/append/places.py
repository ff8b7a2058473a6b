"""Find the dataset that an append adds to, and choose the route of the new shards."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tfr.dataset.append.folder import GrowingFolder
from tfr.dataset.append.manifests import extends
from tfr.dataset.foreign_names import gaps
from tfr.dataset.manifest import SUFFIX, Manifest
from tfr.dataset.names import append_tag, appended, is_shard_of
from tfr.dataset.ownership import other_owners
from tfr.dataset.routes import Route, ToFolder, route_to
from tfr.errors import StorageError
from tfr.events import Listener, Note
from tfr.metadata.model import Metadata, Run
from tfr.storage import Access, Entry, join, store_for
from tfr.words import some

if TYPE_CHECKING:
    from tfr.dataset.append.destination import GrowingDestination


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
            from tfr.dataset.append import destination  # Google's client is slow to import

            self._destination = destination.GrowingDestination.connected(metadata, access, not run.dry_run)
        self.url = self._destination.url if self._destination else folder.path
        self.described = f"{metadata.name!r} at {self.url}"  # after "the dataset" in a message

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
            there = self._destination.manifest
            manifest = self._destination.take_growth(local, self._run.dry_run) if local else there
            self._check_copy(local, manifest)
            self._is_local = self._catch_up(local, manifest)
            if local and not self._is_local:
                self._tell(
                    Note(f"The copy in {self._folder.path} stays as it is, and only {self.url} grows.")
                )
        if manifest:
            for url, entries in self._listings().items():
                self._warn_of_lost(url, manifest, entries)
        return manifest

    def check_writable(self) -> None:
        if self._destination:
            self._destination.check_writable("")

    def check_empty(self, tags: Collection[str]) -> None:
        """Before a first append, raise for shards that may have lost their manifest. `tags` are its own."""
        for url, entries in self._listings().items():
            others = [path.removesuffix(SUFFIX) for path in entries if path.endswith(SUFFIX)]
            shards = {path for path in entries if is_shard_of(self._name, path)}
            shards = {path for path in shards if not any(is_shard_of(name, path) for name in others)}
            shards -= self._unfinished(shards, tags)
            if shards:
                shards -= other_owners(store_for(url, self._access), url, self._name).keys()
            if shards:
                raise StorageError(
                    f"{join(url, min(shards))} has no manifest, so tfr can't tell what there is to add to. "
                    "If a run is writing it, wait, and if that stopped, run it again. Else restore the "
                    "manifest, or move the shards away."
                )

    def tidy(self, manifest: Manifest) -> None:
        """Remove what stopped appends left, in a run that has nothing to add."""
        if self._destination:
            self._destination.sweep()
        if self._is_local:
            self._folder.sweep(manifest)
        self._folder.stage(manifest)

    def _listings(self) -> dict[str, Mapping[str, Entry]]:
        """The files in each place that grows, by its URL."""
        local = {self._folder.path: self._folder.entries()} if self._is_local else {}
        return {**local, self.url: self._destination.entries()} if self._destination else {**local}

    def _check_copy(self, local: Manifest | None, there: Manifest | None) -> None:
        if local and not (there and extends(there, local)):
            remedy = "Send it with --only-upload first" if extends(local, there) else "Remove it"
            raise StorageError(
                f"{self._folder.path} holds a dataset {self._name!r} with shards that {self.url} lacks, so "
                f"tfr can't add to both. {remedy}, or give another --to-path."
            )

    def _catch_up(self, local: Manifest | None, there: Manifest | None) -> bool:
        """Make the folder equal to the bucket, if it is wanted and has the files. Return whether it is."""
        if self._run.ray or self._run.delete_after_upload:
            return False
        if not there or there == local:
            return True
        if (can := self._folder.can_commit(there)) and not self._run.dry_run:
            self._folder.commit(there)
        return can

    def _warn_of_lost(self, url: str, manifest: Manifest, entries: Mapping[str, Entry]) -> None:
        sizes = {path: entry.size for path, entry in entries.items()}
        if lost := [file.path for file in manifest.files if sizes.get(file.path) != file.bytes]:
            problem = f"Files of the dataset at {url} are missing, or have another size: {some(lost, 3)}"
            self._tell(Note(f"{problem}. An append doesn't write them again, so restore them.", "warning"))

    def _unfinished(self, shards: set[str], tags: Collection[str]) -> set[str]:
        """The shards of this first append, and of other ones that evidently never published."""
        by_tag = defaultdict(list)
        for path in shards:
            if (name := appended(path)) and name.number == 1:
                by_tag[name.tag].append(path)
        logged = append_tag(1, self._folder.work.read("journal")[:32].decode(errors="replace"))
        known = (*tags, logged)
        return {path for own, paths in by_tag.items() if own in known or any(gaps(paths)) for path in paths}
