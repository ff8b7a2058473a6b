"""Send a dataset's files to its destination as they become ready."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tfr.manifest import File, Manifest, Shard
from tfr.pipeline.result import Advanced, Began, Listener, Note

if TYPE_CHECKING:
    from tfr.storage.destination import Destination


class Shipping:
    """Does nothing if there is no destination, so that the run loop need not ask."""

    def __init__(self, destination: "Destination | None", overwrite: bool, tell: Listener) -> None:
        self.destination, self._overwrite, self._tell = destination, overwrite, tell
        self.uploaded = 0

    @contextmanager
    def sending(self, fingerprint: str, paths: list[str], delete: bool) -> Iterator[None]:
        """Within this, `put` may be called. Leaving it waits for all uploads."""
        if not self.destination:
            yield
            return
        from tfr.storage.uploads import UploadQueue  # asyncio is slow to import

        self.destination.begin(fingerprint, paths, self._overwrite)
        self._tell(Began("upload", len(paths)))
        with UploadQueue(self.destination.send, self._on_bytes, self._on_done, delete) as self._queue:
            yield

    def put(self, folder: str, files: Iterable[File]) -> None:
        for file in files if self.destination else ():
            self._queue.put(os.path.join(folder, file.path), file)

    def sent_by_worker(self, files: list[File], uploaded: int) -> None:
        self.uploaded += uploaded
        self._tell(Advanced("upload", len(files), sum(file.bytes for file in files)))

    def publish(self, manifest: Manifest) -> None:
        if self.destination:
            self.destination.publish(manifest)

    def _on_bytes(self, count: int) -> None:
        self._tell(Advanced("upload", bytes=count))

    def _on_done(self, file: File, uploaded: bool) -> None:
        self.uploaded += uploaded and isinstance(file, Shard)
        self._tell(Advanced("upload", amount=1))
        self._tell(Note(f"{'Uploaded' if uploaded else 'Already there:'} {file.path}", "detail"))
