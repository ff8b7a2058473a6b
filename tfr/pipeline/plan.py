"""Decide which rows go into which shard, and which shards into which task."""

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

PART_BYTES = 2 << 20  # of a table; they decide a shard's bytes, and so must not depend on the workers
_CHUNK_BYTES = 16 << 20  # larger shards are reported, and so uploaded, one by one


class Planned(NamedTuple):
    """A shard, or in a task perhaps only a fragment of it."""

    number: int  # over all splits
    path: str
    split: str | None
    rows: int  # bad ones included
    parts: int
    own: range  # the parts to write

    @property
    def is_whole(self) -> bool:
        return len(self.own) == self.parts

    @property
    def rows_to_write(self) -> int:
        return self.first_row(self.own.stop) - self.first_row(self.own.start)

    def first_row(self, part: int) -> int:
        return self.rows * part // self.parts


class Task(NamedTuple):
    row_range: object
    chunks: list[list[Planned]]  # a worker reports after each


def cuts_by_count(rows: int, convert: Convert, split: str | None, is_append: bool = False) -> Numbers:
    """The first row of each shard, and last the number of rows. A small append gets fewer shards."""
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
        others: Collection[str] = (),
        tag: str = "",
        reader: Any = None,
        slowness: int = 1,
    ) -> None:
        """`others` are the paths of further files, and `tag` is an append's.

        `reader` reads the tables, at `slowness` times the work of plain text.
        """
        self._tables, self._cuts = tables, cuts
        self.reader, self.tag = reader, tag
        self.shards: list[Planned] = []
        container, layout = convert.container, convert.layout
        for split, own in cuts.items():
            counts = np.diff(bytes_before(tables[split], own)) * slowness // PART_BYTES
            parts = np.clip(counts, 1, np.diff(own)).astype(np.int64)
            for n, (rows, count) in enumerate(zip(np.diff(own).tolist(), parts.tolist(), strict=True)):
                path = shard_path(
                    name, split, n, len(own) - 1, container, layout.compression, convert.tfds, tag
                )
                self.shards.append(Planned(len(self.shards), path, split, rows, count, range(count)))
        self.paths = [shard.path for shard in self.shards]  # of all files but the manifest
        if layout.index:
            self.paths += [index_path(path) for path in self.paths]
        if convert.tfds:
            self.paths += TFDS_FILES
        self.paths += others

    @property
    def digest(self) -> str:
        """A hash of the cuts and the number of files, for a resume: a fingerprint fixes neither."""
        return xxhash.xxh3_64_hexdigest(np.concatenate([*self._cuts.values(), [len(self.paths)]]).tobytes())

    def tasks(
        self, done: Collection[int], chunksize: int, workers: int, divide: bool = False
    ) -> Iterator[Task]:
        """Tasks that write all shards whose numbers are not `done`, in order.

        With `divide`, tasks share any shard that would otherwise leave workers idle.
        """
        first = 0
        for split, cuts in self._cuts.items():
            table, shards = self._tables[split], self.shards[first : first + len(cuts) - 1]
            first += len(shards)
            left = sum(shard.parts for shard in shards if shard.number not in done)
            chunks: list[list[Planned]] = []
            start = stop = 0
            for low, high in _chunks(table, cuts, [s.number in done for s in shards], chunksize, workers):
                is_shared = divide and workers > 1 and high - low == 1
                for chunk in _fragments(shards[low], left, workers) if is_shared else [shards[low:high]]:
                    row = int(cuts[low]) + chunk[0].first_row(chunk[0].own.start)
                    if chunks and (row != stop or may_cut(table, start, stop, workers)):
                        yield Task(table.locate(start, stop), chunks)
                        chunks = []
                    start, stop = start if chunks else row, row + sum(own.rows_to_write for own in chunk)
                    if chunks and (last := chunks[-1][0]).number == chunk[0].number:
                        chunks[-1] = [last._replace(own=range(last.own.start, chunk[0].own.stop))]
                    else:
                        chunks.append(chunk)
                left -= sum(shard.parts for shard in shards[low:high])
            if chunks:
                yield Task(table.locate(start, stop), chunks)


def _fragments(shard: Planned, left: int, workers: int) -> Iterator[list[Planned]]:
    """Divide a shard that is a large share of the parts that are `left`. Fragments shrink near the end."""
    most = shard.parts if shard.parts <= left / (2 * workers) else _CHUNK_BYTES // PART_BYTES
    start = 0
    while start < shard.parts:
        stop = min(start + min(most, math.ceil((left - start) / (2 * workers))), shard.parts)
        yield [shard._replace(own=range(start, stop))]
        start = stop


def _chunks(
    table: Table[object], cuts: Numbers, done: list[bool], most: int, workers: int
) -> Iterator[tuple[int, int]]:
    """Runs of shards that are still to do. They shrink near the end, so that workers finish together."""
    sizes = bytes_before(table, cuts).tolist()
    left, low = done.count(False), 0
    while left:
        low = done.index(False, low)
        limit = min(low + min(most, math.ceil(left / workers / (2 if workers > 1 else 1))), len(done))
        high = low + 1
        while high < limit and not done[high] and sizes[high + 1] - sizes[low] <= _CHUNK_BYTES:
            high += 1
        yield low, high
        left, low = left - (high - low), high
