"""The task that writes shards."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from tfr.batch import Cutter
from tfr.checksum import SummedWriter
from tfr.dataset.delivery import Sink
from tfr.dataset.manifest import File, Shard
from tfr.dataset.names import INDEX_FOLDER, index_path
from tfr.dataset.task_report import PartFile, TaskReport
from tfr.execution.threads import in_threads
from tfr.inputs.encoded import EncodedReader
from tfr.pipeline.plan import PlannedShard, Task
from tfr.records.container import Container, Write, WriteSettings, Written
from tfr.storage.local import disk_errors, replacing


class ShardJob(NamedTuple):
    reader: EncodedReader[Any]
    container: Container
    write_settings: WriteSettings
    folder: str | None  # to write to; with a `sink`, None means each machine's temporary folder
    sink: Sink | None  # uploads each shard; no local copy is kept
    allowed: int  # bad rows, in the whole run


def write_shards(job: ShardJob, task: Task) -> Iterator[TaskReport]:
    """Write a task's shards. Report after each chunk of them, and after each block with bad rows."""
    rejected = 0
    for report in _write_chunks(job, task):
        yield report
        rejected += report.rejected
        if rejected > job.allowed:  # the run has failed; stop, as Ray reports only when the task ends
            return


def write_file(folder: str, path: str, content: Iterable[bytes]) -> File:
    """Write a file in one step, and return its entry for the manifest."""
    with replacing(os.path.join(folder, path)) as stream:
        file = SummedWriter(stream.write)
        for part in content:
            file.write(part)
    return File(path, *file.sum.pair)


def part_file_name(shard: int, part: int) -> str:
    return f".{shard}-{part}.parts"


def shard_entry(planned: PlannedShard, written: Written) -> Shard:
    return Shard(planned.path, *written.stored.pair, planned.split, written.rows)


@contextmanager
def indexing(planned: PlannedShard, job: ShardJob, folder: str, report: TaskReport) -> Iterator[Write | None]:
    """Yield a function that writes the shard's index, or None if it has none. Add the index to `report`."""
    if not (job.write_settings.index and planned.is_whole):
        yield None
        return
    path = index_path(planned.path)
    with replacing(os.path.join(folder, path)) as stream:
        file = SummedWriter(stream.write)
        yield file.write
    report.extras.append(File(path, *file.sum.pair))


def _write_chunks(job: ShardJob, task: Task) -> Iterator[TaskReport]:
    counts = [sum(shard.rows_to_write for shard in chunk) for chunk in task.chunks]
    for chunk, blocks in zip(task.chunks, job.reader.read(task.row_range, counts), strict=False):
        report = TaskReport(chunk[0].number, part=chunk[0].to_write.start)
        records = Cutter(map(partial(report.absorb, split=chunk[0].split), blocks))
        with _scratch_folder(job.folder) if job.sink else nullcontext(job.folder or "") as folder:
            for planned in chunk:
                yield from _write_shard(planned, records, job, folder, report)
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
    planned: PlannedShard, records: Cutter[pa.Array], job: ShardJob, folder: str, report: TaskReport
) -> Iterator[TaskReport]:
    """Write a shard or a part file, and add it to `report`. Yield reports of bad rows as they come."""
    parts = planned.to_write
    name = planned.path if planned.is_whole else part_file_name(planned.number, parts.start)
    with indexing(planned, job, folder, report) as write_index, replacing(os.path.join(folder, name)) as file:
        writer = job.container.writer(file, job.write_settings, write_index, not parts.start)
        for part in parts:
            for block in records.take(planned.first_row(part + 1) - planned.first_row(part)):
                yield from report.send_ahead()
                writer.add(block)
            writer.end_part()
        if planned.is_whole:
            report.shards.append(shard_entry(planned, writer.finish()))
        else:
            report.part_file = PartFile(parts.stop, writer.parts())


def _upload(report: TaskReport, folder: str, sink: Sink) -> int:
    """Send a report's files, and return how many of the shards were new."""
    sent = in_threads(lambda file: sink(os.path.join(folder, file.path), file), report.files)
    return sum(sent[: len(report.shards)])
