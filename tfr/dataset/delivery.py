"""Move a run's finished files from the workers to the folder, the bucket, or both."""

import os
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Self

from tfr.dataset.location import Location
from tfr.dataset.manifest import File, Manifest, Shard
from tfr.dataset.names import is_bad_rows
from tfr.dataset.task_report import TaskReport
from tfr.dataset.transaction import Transaction
from tfr.errors import StorageError
from tfr.events import Advanced, Began, Listener, Note
from tfr.execution.process import signals_deferred
from tfr.storage import Access, LocalStore, is_remote
from tfr.storage.local import SYNCFS_THRESHOLD, sync_files, sync_unless_moved

_SYNC_BYTES = 16 << 20
_CHECK_EVERY = 10.0  # seconds between checks for another run that has published first


Sink = Callable[[str, File], bool]  # uploads a worker's file, and returns False if it was already there


class Delivery(ExitStack):
    """Sends the files in the folder `source` to some locations, with one transaction for each location.

    Uploads and syncs overlap the conversion. With `delete`, a file is removed from `source` once it is
    uploaded. With `from_workers`, the workers upload their files, and use that `Access` to reach the store.
    """

    def __init__(
        self,
        locations: Iterable[Location],
        fingerprint: str,
        paths: Collection[str],
        source: str,
        tell: Listener,
        hide: bool,
        delete: bool = False,
        from_workers: Access | None = None,
    ) -> None:
        """With `hide`, new files get hidden names until published, so the old dataset's globs miss them."""
        super().__init__()
        self._source, self._tell, self._delete, self._paths = source, tell, delete, paths
        self._transactions = [
            Transaction(location, fingerprint, paths, hide and location.manifest is not None)
            for location in locations
        ]
        self._bucket = next(
            (transaction for transaction in self._transactions if is_remote(transaction.location.url)), None
        )
        self._folder = next(
            (transaction for transaction in self._transactions if transaction is not self._bucket), None
        )
        # Where the workers put their shards, unless they leave them in `source`.
        self.sink: Sink | None = (
            self._bucket.for_workers(from_workers).put if self._bucket and from_workers else None
        )
        self._files: list[File] = []
        self._synced = 0  # how many of `_files` were passed to the sync thread
        self._unsynced_bytes = 0  # of unfinished files
        self._syncs: list[Future[None]] = []
        self._syncing = ThreadPoolExecutor(1, "tfr-sync")
        self._checked = time.monotonic()
        self.uploaded = 0  # shards

    def __enter__(self) -> Self:
        self.callback(self._syncing.shutdown, cancel_futures=True)
        if self._bucket:
            from tfr.dataset.uploads import UploadQueue  # asyncio is slow to import

            self._bucket.begin()
            self._tell(Began("upload", sum(not is_bad_rows(path) for path in self._paths)))
            queue = UploadQueue(self._bucket.put, self._on_bytes, self._on_done, self._delete)
            self._queue = self.enter_context(queue)
        return self

    def has_intact(self, file: File) -> bool:
        """Whether a stopped run's file is intact in `source`, or has arrived in every location."""
        entry = LocalStore().stat(self._path(file))
        if entry and (entry.size, LocalStore().checksum(entry)) == file.content:
            return True
        return bool(self._transactions) and all(transaction.find(file) for transaction in self._transactions)

    def accept(self, report: TaskReport) -> None:
        """Deliver the files of a report. This blocks while the upload queue is full, to slow the workers."""
        self.uploaded += report.uploaded or 0
        if report.uploaded is None:
            self.add(report.files)
        elif self._bucket:
            self._tell(Advanced("upload", len(report.files), sum(file.bytes for file in report.files)))
        if self._bucket and time.monotonic() > self._checked + _CHECK_EVERY:
            self._checked = time.monotonic()
            if not self._bucket.location.is_current():
                self._queue.drain()
                self._bucket.check_current()

    def add(self, files: Collection[File]) -> None:
        if self._folder:  # a stopped run may have moved some in already
            self._files += (file for file in files if os.path.exists(self._path(file)))
            waiting = self._files[self._synced :]
            if len(waiting) > 2 * SYNCFS_THRESHOLD or sum(file.bytes for file in waiting) > _SYNC_BYTES:
                self._sync()
        for file in files if self._bucket else ():
            self._queue.put(self._path(file), file)

    def grown(self, path: str, size: int) -> None:
        """Note that an unfinished file has grown, and sync it at times, so that the final sync is short."""
        self._unsynced_bytes += size
        if self._folder and self._unsynced_bytes > _SYNC_BYTES:
            self._unsynced_bytes = 0
            self._syncs.append(self._syncing.submit(sync_unless_moved, path))

    def publish(self, manifest: Manifest, gate: Callable[[Manifest], None] | None = None) -> None:
        """Publish in the bucket, which decides races between machines, and then in the folder.

        `gate` runs only for the first of the two.
        """
        if self._bucket:
            self._queue.drain()
            self._bucket.publish(manifest, gate)
            gate = None
        if self._folder:
            self._sync()
            for future in self._syncs:
                future.result()
            if not gate:  # the rest is quick, so delay Ctrl-C and leave no work for a later run
                self.enter_context(signals_deferred())
            self._folder.begin()
            for file in self._files:
                self._folder.put(self._path(file), file)
            self._folder.publish(manifest, gate)

    def abandon(self) -> None:
        """Delete this run's files from the bucket, ignoring storage errors."""
        if self._bucket:
            with suppress(StorageError):
                self._queue.drain()
                self._bucket.abandon()

    def _path(self, file: File) -> str:
        return os.path.join(self._source, file.path)

    def _sync(self) -> None:
        """Sync the files added since the last call, in a thread."""
        paths, self._synced = list(map(self._path, self._files[self._synced :])), len(self._files)
        self._syncs.append(self._syncing.submit(sync_files, paths))

    def _on_bytes(self, count: int) -> None:
        self._tell(Advanced("upload", bytes=count))

    def _on_done(self, file: File, uploaded: bool) -> None:
        self.uploaded += uploaded and isinstance(file, Shard)
        self._tell(Advanced("upload", amount=int(not is_bad_rows(file.name))))
        self._tell(Note(f"{'Uploaded' if uploaded else 'Already there:'} {file.name}", "detail"))
