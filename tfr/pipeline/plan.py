"""Decide which rows go into which shard, and which shards into which task.

A *part* is a range of a shard's rows that is compressed separately. Only the input decides where parts
begin, so a shard has the same bytes whether one task writes it or several tasks write a part file each.
A *chunk* is the shards that a worker reports together. A task is a list of chunks with consecutive rows.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xxhash

from tfr.arrays import Numbers
from tfr.dataset.names import TFDS_FILES, index_path, shard_path
from tfr.errors import TfrError
from tfr.inputs.base import Table
from tfr.inputs.ranges import bytes_before, may_cut
from tfr.metadata.model import DEFAULT_BATCH_SIZE, Convert
from tfr.words import count_of

PART_BYTES = 2 << 20  # of input; parts decide a shard's bytes, so this must not depend on the workers
_CHUNK_BYTES = 16 << 20  # larger shards are reported, and so uploaded, one by one


class PlannedShard(NamedTuple):
    """A shard to write. In a task, it may stand for only some of the shard's parts."""

    number: int  # over all splits
    path: str
    split: str | None
    rows: int  # bad ones included
    parts: int
    to_write: range  # of parts

    @property
    def is_whole(self) -> bool:
        return len(self.to_write) == self.parts

    @property
    def rows_to_write(self) -> int:
        return self.first_row(self.to_write.stop) - self.first_row(self.to_write.start)

    def first_row(self, part: int) -> int:
        return self.rows * part // self.parts


class Task(NamedTuple):
    row_range: object
    chunks: list[list[PlannedShard]]  # a worker reports after each chunk


def cuts_by_count(rows: int, convert: Convert, split: str | None, is_append: bool = False) -> Numbers:
    """Return the first row of each shard, followed by `rows`. A small append gets fewer shards."""
    if not convert.num_shards:
        return np.append(np.arange(0, rows, convert.batch_size or DEFAULT_BATCH_SIZE), rows)
    if rows < convert.num_shards and not is_append:
        raise TfrError(
            f"{f'The split {split!r}' if split else 'The input'} has {count_of(rows, 'row')}, too few for "
            f"{convert.num_shards:,} shards. Lower --num-shards."
        )
    count = min(convert.num_shards, rows)
    return np.arange(count + 1) * rows // count


class Plan:
    """The shards of a dataset, given where the rows of each split are cut."""

    def __init__(
        self,
        name: str,
        convert: Convert,
        tables: Mapping[str | None, Table[object]],
        cuts: Mapping[str | None, Numbers],
        extra_paths: Collection[str] = (),
        tag: str = "",
        reader: Any = None,
        slowness: int = 1,
    ) -> None:
        """`extra_paths` are the files besides shards and indexes. An append passes its `tag`.

        `reader` reads the tables, and takes `slowness` times as long as for plain text.
        """
        self._tables, self._cuts = tables, cuts
        self.reader, self.tag = reader, tag
        self.shards: list[PlannedShard] = []
        container, write_settings = convert.container, convert.write_settings
        for split, split_cuts in cuts.items():
            counts = np.diff(bytes_before(tables[split], split_cuts)) * slowness // PART_BYTES
            parts = np.clip(counts, 1, np.diff(split_cuts)).astype(np.int64)
            for n, (rows, count) in enumerate(zip(np.diff(split_cuts).tolist(), parts.tolist(), strict=True)):
                path = shard_path(
                    name,
                    split,
                    n,
                    len(split_cuts) - 1,
                    container,
                    write_settings.compression,
                    convert.tfds,
                    tag,
                )
                self.shards.append(PlannedShard(len(self.shards), path, split, rows, count, range(count)))
        self.paths = [shard.path for shard in self.shards]  # of all files but the manifest
        if write_settings.index:
            self.paths += [index_path(path) for path in self.paths]
        if convert.tfds:
            self.paths += TFDS_FILES
        self.paths += extra_paths

    @property
    def digest(self) -> str:
        """A hash of the cuts and the number of files. A resume checks it, as the fingerprint has neither."""
        return xxhash.xxh3_64_hexdigest(np.concatenate([*self._cuts.values(), [len(self.paths)]]).tobytes())

    def tasks(
        self, done: Collection[int], chunksize: int, workers: int, divide: bool = False
    ) -> Iterator[Task]:
        """Yield the tasks that write all shards whose numbers are not in `done`, in order.

        With `divide`, a shard is spread over several tasks if workers would otherwise be idle.
        """
        first = 0
        for split, cuts in self._cuts.items():
            table, shards = self._tables[split], self.shards[first : first + len(cuts) - 1]
            first += len(shards)
            left = sum(shard.parts for shard in shards if shard.number not in done)
            chunks: list[list[PlannedShard]] = []
            start = stop = 0
            for low, high in _chunks(table, cuts, [s.number in done for s in shards], chunksize, workers):
                is_shared = divide and workers > 1 and high - low == 1
                for chunk in _part_files(shards[low], left, workers) if is_shared else [shards[low:high]]:
                    row = int(cuts[low]) + chunk[0].first_row(chunk[0].to_write.start)
                    if chunks and (row != stop or may_cut(table, start, stop, workers)):
                        yield Task(table.locate(start, stop), chunks)
                        chunks = []
                    start, stop = (
                        start if chunks else row,
                        row + sum(planned.rows_to_write for planned in chunk),
                    )
                    if chunks and (last := chunks[-1][0]).number == chunk[0].number:
                        chunks[-1] = [
                            last._replace(to_write=range(last.to_write.start, chunk[0].to_write.stop))
                        ]
                    else:
                        chunks.append(chunk)
                left -= sum(shard.parts for shard in shards[low:high])
            if chunks:
                yield Task(table.locate(start, stop), chunks)


def _part_files(shard: PlannedShard, left: int, workers: int) -> Iterator[list[PlannedShard]]:
    """Cut a shard into part files if it is a large share of the `left` parts. They shrink near the end."""
    max_parts = shard.parts if shard.parts <= left / (2 * workers) else _CHUNK_BYTES // PART_BYTES
    start = 0
    while start < shard.parts:
        stop = min(start + min(max_parts, math.ceil((left - start) / (2 * workers))), shard.parts)
        yield [shard._replace(to_write=range(start, stop))]
        start = stop


def _chunks(
    table: Table[object], cuts: Numbers, done: list[bool], chunksize: int, workers: int
) -> Iterator[tuple[int, int]]:
    """Yield (start, stop) ranges of unfinished shards. They shrink near the end, so workers end together."""
    sizes = bytes_before(table, cuts).tolist()
    left, low = done.count(False), 0
    while left:
        low = done.index(False, low)
        limit = min(low + min(chunksize, math.ceil(left / workers / (2 if workers > 1 else 1))), len(done))
        high = low + 1
        while high < limit and not done[high] and sizes[high + 1] - sizes[low] <= _CHUNK_BYTES:
            high += 1
        yield low, high
        left, low = left - (high - low), high
