"""The task that writes shards."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.batch import Cutter, Reject, Tally
from tfr.checksum import crc32c, crc_text
from tfr.execution.threads import in_threads
from tfr.inputs.base import Encoded, RecordReader
from tfr.manifest import File, Shard
from tfr.metadata.model import Convert
from tfr.pipeline.plan import Planned, Task, index_path
from tfr.records.write import compress, dali_index
from tfr.storage import Access, Entry, join
from tfr.storage.local import disk_errors, replacing


class Report(msgspec.Struct, omit_defaults=True):
    """What a worker says of a run of rows. Good rows never pass through the parent."""

    position: int  # orders the reports of one run; for shards, the number of the first
    shards: list[Shard] = []
    extras: list[File] = []
    tally: Tally = msgspec.field(default_factory=Tally)
    rejects: list[Reject] = []
    uploaded: int = 0  # shards that the worker sent itself

    @property
    def files(self) -> list[File]:
        return [*self.shards, *self.extras]

    def absorb(self, encoded: Encoded) -> pa.Array:
        self.tally.add(encoded.tally)
        self.rejects += encoded.rejects
        return encoded.records


class Remote(NamedTuple):
    """Where a cluster's workers upload their shards."""

    url: str
    access: Access
    earlier: dict[str, Entry]  # the objects that already have a planned path


class ShardJob(NamedTuple):
    reader: RecordReader
    convert: Convert
    target: str | Remote  # a folder, or a bucket


def write_shards(job: ShardJob, task: Task) -> Iterator[Report]:
    counts = [sum(shard.rows for shard in chunk) for chunk in task.chunks]
    for chunk, blocks in zip(task.chunks, job.reader.read(task.place, counts), strict=False):
        if isinstance(job.target, str):
            yield _write_chunk(chunk, blocks, job.convert, job.target)
            continue
        with (
            disk_errors("write to", tempfile.gettempdir()),
            tempfile.TemporaryDirectory(prefix="tfr-") as folder,
        ):
            os.mkdir(os.path.join(folder, "index"))
            report = _write_chunk(chunk, blocks, job.convert, folder)
            report.uploaded = _upload(report, folder, job.target)
        yield report


def write_file(folder: str, path: str, pieces: Iterable[bytes | memoryview]) -> File:
    size = crc = 0
    with replacing(os.path.join(folder, path)) as file:
        for piece in pieces:
            file.write(piece)
            size, crc = size + len(piece), crc32c(piece, crc)
    return File(path, size, crc_text(crc))


def _write_chunk(chunk: list[Planned], blocks: Iterator[Encoded], convert: Convert, folder: str) -> Report:
    report = Report(chunk[0].number)
    records = Cutter(map(report.absorb, blocks))
    for planned in chunk:
        _write_shard(planned, records.take(planned.rows), convert, folder, report)
    return report


def _write_shard(
    planned: Planned, blocks: Iterator[pa.Array], convert: Convert, folder: str, report: Report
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


def _upload(report: Report, folder: str, remote: Remote) -> int:
    from tfr.storage.gcs.objects import ABSENT, GcsStore, has_content

    def send(file: File) -> bool:
        earlier = remote.earlier.get(file.path)
        if earlier and has_content(earlier, file.bytes, file.crc32c):
            return False
        path, version = os.path.join(folder, file.path), earlier.version if earlier else ABSENT
        GcsStore(remote.access).upload(path, join(remote.url, file.path), file, if_version=version)
        return isinstance(file, Shard)

    return sum(in_threads(send, report.files))
