"""The task that writes shards."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import pyarrow as pa

from tfr.batch import Cutter
from tfr.checksum import crc32c, crc_text
from tfr.dataset.manifest import File, Shard
from tfr.dataset.names import INDEX_FOLDER, index_path
from tfr.dataset.task_report import TaskReport
from tfr.execution.threads import in_threads
from tfr.inputs.encoded import EncodedReader
from tfr.metadata.model import Convert
from tfr.pipeline.plan import Planned, Task
from tfr.records.write import ShardWriter
from tfr.storage.local import disk_errors, replacing

if TYPE_CHECKING:
    from tfr.dataset.remote.destination import Destination


class ShardJob(NamedTuple):
    reader: EncodedReader[Any]
    convert: Convert
    target: "str | Destination"  # a folder to write to, or a bucket to upload to
    allowed: int  # bad rows, in the whole run


def write_shards(job: ShardJob, task: Task) -> Iterator[TaskReport]:
    """Write a task's shards. Report after each chunk of them, and after each block with bad rows."""
    rejected = 0
    for report in _write_chunks(job, task):
        yield report
        rejected += report.rejected
        if rejected > job.allowed:  # the run has failed, but Ray passes that on only when the task ends
            return


def write_file(folder: str, path: str, content: bytes) -> File:
    """Write a file in one step, and return its entry for the manifest."""
    with replacing(os.path.join(folder, path)) as stream:
        file = _Summed(path, stream)
        file.write(content)
    return file.entry()


class _Summed:
    """Writes to a stream, and keeps the size and checksum."""

    def __init__(self, path: str, stream: BinaryIO) -> None:
        self._path, self._stream = path, stream
        self._size = self._crc = 0

    def write(self, data: bytes | memoryview) -> None:
        self._stream.write(data)
        self._size, self._crc = self._size + len(data), crc32c(data, self._crc)

    def entry(self) -> File:
        return File(self._path, self._size, crc_text(self._crc))


def _write_chunks(job: ShardJob, task: Task) -> Iterator[TaskReport]:
    counts = [sum(shard.rows for shard in chunk) for chunk in task.chunks]
    for chunk, blocks in zip(task.chunks, job.reader.read(task.place, counts), strict=False):
        report = TaskReport(chunk[0].number)
        records = Cutter(map(report.absorb, blocks))
        with nullcontext(job.target) if isinstance(job.target, str) else _scratch_folder() as folder:
            for planned in chunk:
                yield from _write_shard(planned, records.take(planned.rows), job.convert, folder, report)
            if not isinstance(job.target, str):
                report.uploaded = _upload(report, folder, job.target)
        yield report


@contextmanager
def _scratch_folder() -> Iterator[str]:
    with disk_errors("write to", tempfile.gettempdir()), tempfile.TemporaryDirectory(prefix="tfr-") as folder:
        os.mkdir(os.path.join(folder, INDEX_FOLDER))
        yield folder


def _write_shard(
    planned: Planned, blocks: Iterator[pa.Array], convert: Convert, folder: str, report: TaskReport
) -> Iterator[TaskReport]:
    """Write a shard and its index, and add them to `report`. Yield the bad rows as they come."""
    with ExitStack() as stack:

        def create(path: str) -> _Summed:
            return _Summed(path, stack.enter_context(replacing(os.path.join(folder, path))))

        index = create(index_path(planned.path)) if convert.index else None
        shard = create(planned.path)
        writer = ShardWriter(
            shard.write, index.write if index else None, convert.compression_type, convert.compression_level
        )
        for block in blocks:
            yield from report.send_ahead()
            writer.add(block)
        writer.finish()
    file = shard.entry()
    report.shards.append(Shard(file.path, file.bytes, file.crc32c, planned.split, writer.rows))
    if index:
        report.extras.append(index.entry())


def _upload(report: TaskReport, folder: str, destination: "Destination") -> int:
    """Send a report's files, and return how many shards the destination did not have yet."""
    sent = in_threads(lambda file: destination.send(os.path.join(folder, file.path), file), report.files)
    return sum(sent[: len(report.shards)])
