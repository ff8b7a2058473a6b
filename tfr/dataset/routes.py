"""The ways that shards can take from a worker to their place. A run chooses one, and then just calls it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from tfr.dataset.local.folder import DatasetFolder
from tfr.dataset.manifest import File, Manifest, Shard
from tfr.dataset.ownership import conflict
from tfr.dataset.task_report import TaskReport
from tfr.errors import StorageError
from tfr.events import Advanced, Began, Listener, Note
from tfr.execution.process import signals_held
from tfr.metadata.model import Metadata, Run
from tfr.storage import Access

if TYPE_CHECKING:
    from tfr.dataset.remote.destination import Destination


class Route(Protocol):
    """A run calls `find`. It then calls `complete` with what was found, or else the rest in this order."""

    uploaded: int  # shards that this run sent

    def manifest_url(self) -> str:
        """Where the dataset's manifest is, or will be."""

    def shared_folder(self) -> str:
        """The folder or prefix that workers write to."""

    def find(self, fingerprint: str, force: bool) -> Manifest | None:
        """Look at what is in place. Return the dataset's manifest, unless it needs converting or `force`."""

    def complete(self, manifest: Manifest) -> bool:
        """Send a converted dataset where it is lacking, unless this is a dry run. Return whether it was."""

    def receiving(self, paths: list[str]) -> AbstractContextManager["str | Destination"]:
        """Make room for these files, and give where workers put them. Leaving waits for all to arrive."""

    def holds(self, file: File) -> bool:
        """Whether a file that a stopped run wrote can still be used."""

    def accept(self, report: TaskReport) -> None:
        """Take some finished files. This may block, which holds the workers back."""

    def publish(self, manifest: Manifest) -> None:
        """Make the files the dataset. If the bucket fails, the earlier local dataset is still whole."""


def choose_route(
    metadata: Metadata, run: Run, folder: DatasetFolder, access: Access, worker_access: Access, tell: Listener
) -> Route:
    """Decide where shards go, and connect to the bucket if there is one."""
    if run.only_convert:
        return ToFolder(folder)
    from tfr.dataset.remote.destination import Destination  # Google's client is slow to import

    destination = Destination.connected(metadata, access, create=not run.dry_run)
    return route_to(destination, not run.delete_after_upload, folder, run, worker_access, tell)


def route_to(
    destination: "Destination",
    keep: bool,
    folder: DatasetFolder,
    run: Run,
    worker_access: Access,
    tell: Listener,
) -> Route:
    """The route to a bucket. With `keep`, shards that pass through this machine stay in the folder too."""
    kind = ToBucketFromWorkers if run.ray else ToFolderAndBucket if keep else ToBucket
    return kind(folder, destination, run, worker_access, tell)


@dataclass
class ToFolder:
    """Shards are staged in the work folder, and then replace the local dataset."""

    _folder: DatasetFolder
    uploaded = 0

    def manifest_url(self) -> str:
        return self._folder.manifest_path

    def shared_folder(self) -> str:
        return os.path.abspath(self._folder.work.path)

    def find(self, fingerprint: str, force: bool) -> Manifest | None:
        return None if force else self._folder.whole(fingerprint)

    def complete(self, manifest: Manifest) -> bool:
        return False

    @contextmanager
    def receiving(self, paths: list[str]) -> Iterator["str | Destination"]:
        self._folder.check(paths)
        yield os.path.abspath(self._folder.work.staging)

    def holds(self, file: File) -> bool:
        return self._folder.has_staged(file)

    def accept(self, report: TaskReport) -> None:
        """The files stay staged until the commit."""

    def publish(self, manifest: Manifest) -> None:
        with signals_held():
            self._commit(manifest)
            self._folder.resume_log.end()

    def _commit(self, manifest: Manifest) -> None:
        self._folder.commit(manifest)


@dataclass
class ToFolderAndBucket(ToFolder):
    """Each staged shard is also uploaded, unless the bucket has the whole dataset already."""

    _destination: "Destination"
    _run: Run
    _worker_access: Access
    _tell: Listener
    _fingerprint: str = ""
    _there: Manifest | None = None  # set if the bucket has the whole dataset

    def manifest_url(self) -> str:
        return self._destination.manifest_url

    def find(self, fingerprint: str, force: bool) -> Manifest | None:
        self._look(fingerprint)
        local = self._folder.manifest()
        if not force and conflict(local, self._destination.manifest):
            # Either may be the corrected one, and only the input can tell.
            self._tell(Note(f"{self._conflict()} Both are converted again.", "warning"))
            if not self._run.dry_run:
                self._folder.resume_log.force()
            force = True
        if force:
            self._there = None
        # A local dataset that is stale, damaged or half made is mended even if the bucket's is whole.
        begun = local or self._folder.is_damaged() or self._folder.resume_log.is_for(fingerprint)
        found = super().find(fingerprint, force) if begun else self._there
        if not (found or self._there):
            self._check_writable()  # or a refusal would wait for the scan and shuffle
        return found

    def complete(self, manifest: Manifest) -> bool:
        self._look(manifest.fingerprint)
        paths = [file.path for file in manifest.files]
        if conflict(manifest, self._destination.manifest):
            if not self._run.overwrite:
                raise StorageError(
                    f"{self._conflict()} Pass --overwrite to send the local one, or run without "
                    "--only-upload to convert both again."
                )
            self._there = None
        if self._there:
            return False
        if self._run.dry_run:
            self._destination.check(manifest.fingerprint, paths, self._run.overwrite)
            self._destination.check_writable(manifest.fingerprint)
            return True
        # The local manifest lists these files, so none is deleted before all have arrived.
        with self._uploading(paths, delete=False):
            self._put(self._folder.path, manifest.files)
        self._destination.publish(manifest)
        return True

    @contextmanager
    def receiving(self, paths: list[str]) -> Iterator["str | Destination"]:
        with super().receiving(paths) as staging, self._uploading(paths, delete=False):
            yield staging

    def holds(self, file: File) -> bool:
        # A stopped run's file that differs from the bucket's may be from before a correction.
        return super().holds(file) and (not self._there or self._destination.holds(file))

    def accept(self, report: TaskReport) -> None:
        self._put(self._folder.work.staging, report.files)

    def publish(self, manifest: Manifest) -> None:
        if conflict(manifest, self._there):  # the local dataset was mended, and came out otherwise
            self._tell(Note(f"{self._conflict()} The new one replaces that in the bucket.", "warning"))
            self._there = None
            with self._uploading([file.path for file in manifest.files], delete=False):
                self._put(self._folder.work.staging, manifest.files)
        if not self._there:
            self._destination.publish(manifest)
        super().publish(manifest)

    def _check_writable(self) -> None:
        try:
            self._destination.check_writable(self._fingerprint)
        except StorageError:
            # Nothing has changed yet. If later runs took this one up, a locked dataset would fail them all.
            if self._run.force and self._destination.manifest and not self._run.dry_run:
                self._folder.resume_log.cancel_force()
            raise

    def _conflict(self) -> str:
        return (
            f"The datasets in {self._folder.path} and at {self._destination.url} have the same fingerprint "
            "but differ, as when two versions of tfr wrote them."
        )

    def _put(self, folder: str, files: Iterable[File]) -> None:
        for file in () if self._there else files:
            self._queue.put(os.path.join(folder, file.path), file)

    def _look(self, fingerprint: str) -> None:
        """Find out, once, whether the bucket has this dataset. Raise if it holds another that must stay."""
        if self._fingerprint:
            return
        self._fingerprint, destination = fingerprint, self._destination
        destination.look(fingerprint)
        destination.check(fingerprint, (), self._run.overwrite)
        there = destination.manifest
        if there and there.fingerprint == fingerprint and all(map(destination.holds, there.files)):
            self._there = there
            if not self._run.dry_run:
                destination.tidy()

    @contextmanager
    def _uploading(self, paths: list[str], delete: bool) -> Iterator[None]:
        """Claim the destination, and upload what `_put` gets."""
        if self._there:
            yield
            return
        from tfr.dataset.remote.uploads import UploadQueue  # asyncio is slow to import

        self._destination.begin(self._fingerprint, paths, self._run.overwrite)
        self._tell(Began("upload", len(paths)))
        with UploadQueue(self._destination.send, self._on_bytes, self._on_done, delete) as self._queue:
            yield

    def _on_bytes(self, count: int) -> None:
        self._tell(Advanced("upload", bytes=count))

    def _on_done(self, file: File, uploaded: bool) -> None:
        self.uploaded += uploaded and isinstance(file, Shard)
        self._tell(Advanced("upload", amount=1))
        self._tell(Note(f"{'Uploaded' if uploaded else 'Already there:'} {file.path}", "detail"))


class ToBucket(ToFolderAndBucket):
    """Each staged shard is deleted once it has arrived, and no local dataset is made."""

    def find(self, fingerprint: str, force: bool) -> Manifest | None:
        # Rejects that a stopped run staged have no checksum, so a resume gathers them again.
        return super().find(fingerprint, force or self._folder.owes_rejects(fingerprint)) or self._there

    def complete(self, manifest: Manifest) -> bool:
        lacked = super().complete(manifest)
        if not self._run.dry_run:
            self._commit(manifest)
        return lacked

    @contextmanager
    def receiving(self, paths: list[str]) -> Iterator["str | Destination"]:
        with ToFolder.receiving(self, []) as staging, self._uploading(paths, delete=True):
            yield staging

    def holds(self, file: File) -> bool:
        return self._destination.holds(file) or super().holds(file)

    def _commit(self, manifest: Manifest) -> None:
        if self._run.delete_after_upload:
            self._folder.remove_dataset(manifest, adopted=manifest.files if self._run.only_upload else ())
        else:
            self._folder.commit_rejects(manifest)


class ToBucketFromWorkers(ToBucket):
    """A cluster's workers upload shards from their own disks, so none passes through this machine."""

    def shared_folder(self) -> str:
        return self._destination.url

    @contextmanager
    def receiving(self, paths: list[str]) -> Iterator["str | Destination"]:
        with super().receiving(paths):
            yield self._destination.with_access(self._worker_access)

    def accept(self, report: TaskReport) -> None:
        if report.uploaded is None:  # a stopped run's files, or those that this machine writes
            super().accept(report)
        else:
            self.uploaded += report.uploaded
            self._tell(Advanced("upload", len(report.files), sum(file.bytes for file in report.files)))
