"""Read some of the rows of a shard, from the nearest place at which reading can start."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tfr.dataset.shards import Dataset, Part, confirm, opened, read_extra
from tfr.errors import InputError
from tfr.execution.threads import in_threads
from tfr.records.block import RecordBlock
from tfr.records.index import PointPicker, SeekPoints, parse_index
from tfr.records.read import LARGE_READ, BadShard, Entrance, QuickReader, RecordReader
from tfr.storage import Access


class ShardRange(NamedTuple):
    """The rows of a shard from `start` up to `stop`, counted from 0."""

    part: Part
    start: int = 0
    stop: int | None = None  # None for the shard's end, whose checksum is then checked too


def count_rows(dataset: Dataset) -> list[int]:
    """The rows of each shard. One that no manifest lists has to be read for that."""

    def count(part: Part) -> int:
        return sum(map(len, read_range(dataset.access, ShardRange(part))))

    counted = iter(in_threads(count, [part for part in dataset.parts if not part.listed]))
    return [part.listed.rows if part.listed else next(counted) for part in dataset.parts]


def cut_out(parts: Sequence[Part], counts: Sequence[int], start: int, stop: int) -> list[ShardRange]:
    """The ranges that hold the rows from `start` up to `stop` of a whole dataset."""
    ranges = []
    for part, rows in zip(parts, counts, strict=True):
        if max(start, 0) < min(stop, rows):
            ranges.append(ShardRange(part, max(start, 0), stop if stop < rows else None))
        start, stop = start - rows, stop - rows
    return ranges


def read_range(access: Access, wanted: ShardRange) -> Iterator[RecordBlock]:
    """The records of a range. Without an index, those before it are read too, but never decoded."""
    part, start, stop = wanted
    entrance = None
    if start and part.index and part.listed:
        stop = part.listed.rows if stop is None else stop
        if start < stop:
            with suppress(InputError):  # an index that is lost or damaged costs only time
                entrance, _ = nearest(part, read_index(access, part), start)
    try:
        for block in _read(access, ShardRange(part, start, stop), entrance, QuickReader):
            start += len(block)
            yield block
        return
    except BadShard:
        pass  # the slower reader gives the last sound records, and names the very one that is not
    yield from _read(access, ShardRange(part, start, wanted.stop), None, RecordReader)


def _read(
    access: Access, wanted: ShardRange, entrance: Entrance | None, kind: type[RecordReader]
) -> Iterator[RecordBlock]:
    part, start, stop = wanted
    if stop is not None and start >= stop:
        return
    with opened(access, part, LARGE_READ, entrance, kind=kind) as reader:
        for frames in reader.frames():
            before = frames.first - 1
            if before + len(frames) > start:
                rows = slice(max(start - before, 0), None if stop is None else stop - before)
                yield RecordBlock.of(frames, part.url)[rows]
            if stop is not None and before + len(frames) >= stop:
                return
    confirm(part, reader.checked())


def nearest(part: Part, points: SeekPoints, row: int) -> tuple[Entrance, int]:
    """The last seek point that is not past a row, and the offset of the next."""
    place = int(points.rows.searchsorted(row, "right")) - 1
    entrance = Entrance(int(points.rows[place]), int(points.offsets[place]), part.compression or "NONE")
    return entrance, int(points.offsets[place + 1])


def read_index(access: Access, part: Part) -> SeekPoints:
    assert part.index
    return parse_index(read_extra(access, *part.index), part.size)


def scan_points(access: Access, part: Part) -> SeekPoints:
    """Read an uncompressed shard in full, and note seek points on the way."""
    picker, rows, offsets = PointPicker(), [], []
    row = offset = 0
    for block in read_range(access, ShardRange(part)):
        starts = block.offsets[:-1] + (offset - block.offsets[0])
        picked = picker.pick(starts)
        rows += (row + picked).tolist()
        offsets += starts[picked].tolist()
        row, offset = row + len(block), offset + block.size
    return SeekPoints(np.array([*rows, row]), np.array([*offsets, offset]))
