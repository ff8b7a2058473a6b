"""Find out what the destination lacks, and send it files as they become ready."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tfr.manifest import File, Manifest, Shard
from tfr.metadata.model import Metadata, Run
from tfr.pipeline.result import Advanced, Began, Listener, Note
from tfr.storage import Access

if TYPE_CHECKING:
    from tfr.output.remote.destination import Destination


class Shipping:
    """Does nothing if there is nothing to send, so that the run loop need not ask."""

    def __init__(self, run: Run, tell: Listener) -> None:
        self._run, self._tell = run, tell
        self.destination: Destination | None = None
        self.pending: Destination | None = None  # the destination, if it lacks this dataset
        self.found: Manifest | None = None  # else its manifest
        self.uploaded = 0

    def connect(self, metadata: Metadata, access: Access) -> None:
        if not self._run.only_convert:
            from tfr.output.remote.destination import Destination  # Google's client is slow to import

            upload = metadata.upload
            self.destination = Destination(metadata.name, upload.destination, access, upload.location)
            self.destination.connect(create=not self._run.dry_run)

    def look(self, fingerprint: str) -> None:
        if not (destination := self.destination):
            return
        destination.look(fingerprint)
        destination.check(fingerprint, (), self._run.overwrite)
        there = destination.manifest
        if there and there.fingerprint == fingerprint and all(map(destination.holds, there.files)):
            self.found = there
            if not self._run.dry_run:
                destination.tidy()
        else:
            self.pending = destination

    def check(self, fingerprint: str, paths: Sequence[str]) -> None:
        if self.pending:
            self.pending.check(fingerprint, paths, self._run.overwrite)

    @contextmanager
    def sending(self, fingerprint: str, paths: list[str], delete: bool) -> Iterator[None]:
        """Within this, `put` may be called. Leaving it waits for all uploads."""
        if not self.pending:
            yield
            return
        from tfr.output.remote.uploads import UploadQueue  # asyncio is slow to import

        self.pending.begin(fingerprint, paths, self._run.overwrite)
        self._tell(Began("upload", len(paths)))
        with UploadQueue(self.pending.send, self._on_bytes, self._on_done, delete) as self._queue:
            yield

    def put(self, folder: str, files: Iterable[File]) -> None:
        for file in files if self.pending else ():
            self._queue.put(os.path.join(folder, file.path), file)

    def sent_by_worker(self, files: list[File], uploaded: int) -> None:
        self.uploaded += uploaded
        self._tell(Advanced("upload", len(files), sum(file.bytes for file in files)))

    def publish(self, manifest: Manifest) -> None:
        if self.pending:
            self.pending.publish(manifest)

    def _on_bytes(self, count: int) -> None:
        self._tell(Advanced("upload", bytes=count))

    def _on_done(self, file: File, uploaded: bool) -> None:
        self.uploaded += uploaded and isinstance(file, Shard)
        self._tell(Advanced("upload", amount=1))
        self._tell(Note(f"{'Uploaded' if uploaded else 'Already there:'} {file.path}", "detail"))
