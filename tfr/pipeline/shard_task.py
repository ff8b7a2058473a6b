"""The task that writes shards."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from tfr.batch import Cutter
from tfr.checksum import Sum
from tfr.dataset.delivery import Sink
from tfr.dataset.manifest import File, Shard
from tfr.dataset.names import INDEX_FOLDER, index_path
from tfr.dataset.task_report import TaskReport
from tfr.execution.threads import in_threads
from tfr.inputs.encoded import EncodedReader
from tfr.metadata.model import Convert
from tfr.pipeline.plan import Planned, Task
from tfr.records.write import ShardWriter
from tfr.storage.local import disk_errors, replacing


class ShardJob(NamedTuple):
    reader: EncodedReader[Any]
    convert: Convert
    folder: str | None  # to write to; with a `sink`, None stands for each machine's temporary one
    sink: Sink | None  # takes each shard, which then stays nowhere else
    allowed: int  # bad rows, in the whole run


def write_shards(job: ShardJob, task: Task) -> Iterator[TaskReport]:
    """Write a task's shards. Report after each chunk of them, and after each block with bad rows."""
    rejected = 0
    for report in _write_chunks(job, task):
        yield report
        rejected += report.rejected
        if rejected > job.allowed:  # the run has failed, but Ray passes that on only when the task ends
            return


def write_file(folder: str, path: str, content: Iterable[bytes]) -> File:
    """Write a file in one step, and return its entry for the manifest."""
    with replacing(os.path.join(folder, path)) as stream:
        file = _Summed(path, stream)
        for part in content:
            file.write(part)
    return file.entry()


class _Summed(Sum):
    """Writes to a stream, and keeps the size and checksum."""

    def __init__(self, path: str, stream: BinaryIO) -> None:
        super().__init__()
        self._path, self._stream = path, stream

    def write(self, data: bytes | memoryview) -> None:
        self._stream.write(data)
        self.add(data)

    def entry(self) -> File:
        return File(self._path, *self.pair)


def _write_chunks(job: ShardJob, task: Task) -> Iterator[TaskReport]:
    counts = [sum(shard.rows for shard in chunk) for chunk in task.chunks]
    for chunk, blocks in zip(task.chunks, job.reader.read(task.place, counts), strict=False):
        report = TaskReport(chunk[0].number)
        records = Cutter(map(report.absorb, blocks))
        with _scratch_folder(job.folder) if job.sink else nullcontext(job.folder or "") as folder:
            for planned in chunk:
                yield from _write_shard(planned, records.take(planned.rows), job.convert, folder, report)
            if job.sink:
                report.uploaded = _upload(report, folder, job.sink)
        yield report


@contextmanager
def _scratch_folder(parent: str | None) -> Iterator[str]:
    parent = parent or tempfile.gettempdir()
    with disk_errors("write to", parent), tempfile.TemporaryDirectory(prefix="tfr-", dir=parent) as folder:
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


def _upload(report: TaskReport, folder: str, sink: Sink) -> int:
    """Send a report's files, and return how many of the shards were new."""
    sent = in_threads(lambda file: sink(os.path.join(folder, file.path), file), report.files)
    return sum(sent[: len(report.shards)])
