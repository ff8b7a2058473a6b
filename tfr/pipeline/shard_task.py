"""The task that writes shards."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.batch import Cutter, Encoded, TaskReport
from tfr.checksum import crc32c, crc_text
from tfr.execution.threads import in_threads
from tfr.inputs.encoded import EncodedReader
from tfr.manifest import File, Shard
from tfr.metadata.model import Convert
from tfr.output.naming import INDEX_FOLDER, index_path
from tfr.pipeline.plan import Planned, Task
from tfr.records.write import compress, dali_index
from tfr.storage.local import disk_errors, replacing

if TYPE_CHECKING:
    from tfr.output.remote.destination import Destination


class ShardJob(NamedTuple):
    reader: EncodedReader[Any]
    convert: Convert
    target: "str | Destination"  # a folder to write to, or a bucket to upload to


def write_shards(job: ShardJob, task: Task) -> Iterator[TaskReport]:
    """Write a task's shards, and report after each chunk of them."""
    counts = [sum(shard.rows for shard in chunk) for chunk in task.chunks]
    for chunk, blocks in zip(task.chunks, job.reader.read(task.place, counts), strict=False):
        if isinstance(job.target, str):
            yield _write_chunk(chunk, blocks, job.convert, job.target)
            continue
        with (
            disk_errors("write to", tempfile.gettempdir()),
            tempfile.TemporaryDirectory(prefix="tfr-") as folder,
        ):
            os.mkdir(os.path.join(folder, INDEX_FOLDER))
            report = _write_chunk(chunk, blocks, job.convert, folder)
            report.uploaded = _upload(report, folder, job.target)
        yield report


def write_file(folder: str, path: str, pieces: Iterable[bytes | memoryview]) -> File:
    """Write a file in one step, and return its entry for the manifest."""
    size = crc = 0
    with replacing(os.path.join(folder, path)) as file:
        for piece in pieces:
            file.write(piece)
            size, crc = size + len(piece), crc32c(piece, crc)
    return File(path, size, crc_text(crc))


def _write_chunk(
    chunk: list[Planned], blocks: Iterator[Encoded], convert: Convert, folder: str
) -> TaskReport:
    report = TaskReport(chunk[0].number)
    records = Cutter(map(report.absorb, blocks))
    for planned in chunk:
        _write_shard(planned, records.take(planned.rows), convert, folder, report)
    return report


def _write_shard(
    planned: Planned, blocks: Iterator[pa.Array], convert: Convert, folder: str, report: TaskReport
) -> None:
    rows = 0
    lengths: list[Numbers] = []

    def counted(block: pa.Array) -> memoryview:
        nonlocal rows
        own = np.diff(arrays.offsets_of(block))
        rows += int(np.count_nonzero(own))
        if convert.index:
            lengths.append(own[own > 0])
        return arrays.bytes_of(block)

    pieces = compress(map(counted, blocks), convert.compression_type, convert.compression_level)
    file = write_file(folder, planned.path, pieces)
    report.shards.append(Shard(file.path, file.bytes, file.crc32c, planned.split, rows))
    if convert.index:
        report.extras.append(write_file(folder, index_path(file.path), [dali_index(np.concatenate(lengths))]))


def _upload(report: TaskReport, folder: str, destination: "Destination") -> int:
    """Send a report's files, and return how many shards the destination did not have yet."""
    sent = in_threads(lambda file: destination.send(os.path.join(folder, file.path), file), report.files)
    return sum(sent[: len(report.shards)])
