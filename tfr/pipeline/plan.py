"""Decide which rows go into which shard, and which shards into which task."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xxhash

from tfr.arrays import Numbers
from tfr.errors import TfrError
from tfr.inputs.base import Table, bytes_before, size_of
from tfr.metadata.model import Convert
from tfr.metadata.units import count_of
from tfr.records.write import SUFFIXES

DEFAULT_BATCH_SIZE = 1000  # the original tool's
_CHUNK_BYTES = 16 << 20  # larger shards are reported, and so uploaded, one by one
_MOST_RUN_UP = 32  # rows that a task may decode and drop, for each row of its own


class Planned(NamedTuple):
    number: int  # over all splits
    path: str
    split: str | None
    rows: int  # bad ones included


class Task(NamedTuple):
    place: Any
    chunks: list[list[Planned]]  # a worker reports after each


def index_path(shard_path: str) -> str:
    return f"index/{shard_path}.idx"


def cuts_by_count(rows: int, convert: Convert, split: str | None) -> Numbers:
    """The first row of each shard, and last the number of rows."""
    if not convert.num_shards:
        return np.append(np.arange(0, rows, convert.batch_size or DEFAULT_BATCH_SIZE), rows)
    if rows < convert.num_shards:
        raise TfrError(
            f"{f'The split {split!r}' if split else 'The input'} has {count_of(rows, 'row')}, too few for "
            f"{convert.num_shards:,} shards. Lower --num-shards."
        )
    return np.arange(convert.num_shards + 1) * rows // convert.num_shards


def cuts_by_size(rows: Numbers, sizes: Numbers, size: float) -> Numbers:
    """Cuts about `size` apart, given the size before some rows."""
    cuts = np.interp(np.arange(0, sizes[-1], size), sizes, rows).round().astype(np.int64)
    return np.unique(np.concatenate([[0], cuts, [int(rows[-1])]]))


def even_ranges(table: Table, size: int, workers: int) -> Iterator[tuple[int, int]]:
    """Ranges of about `size` bytes, or longer where reading can't start cheaply."""
    start = 0
    for cut in cuts_by_size(*table.profile, max(min(size, size_of(table) / workers), 1))[1:].tolist():
        if cut == table.rows or _may_cut(table, start, cut, workers):
            yield start, cut
            start = cut


class Plan:
    def __init__(
        self,
        name: str,
        convert: Convert,
        tables: Mapping[str | None, Table],
        cuts: Mapping[str | None, Numbers],
    ) -> None:
        self._tables, self._cuts = tables, cuts
        self.shards: list[Planned] = []
        suffix = SUFFIXES[convert.compression_type]
        for split, own in cuts.items():
            stem, count = name if split is None else f"{name}-{split}", len(own) - 1
            for n, rows in enumerate(np.diff(own).tolist()):
                path = f"{stem}.tfrecord-{n:05}-of-{count:05}{suffix}"
                self.shards.append(Planned(len(self.shards), path, split, rows))

    @property
    def digest(self) -> str:
        """Sizes are estimated, so other library versions may cut the same rows elsewhere."""
        return xxhash.xxh3_64_hexdigest(np.concatenate(list(self._cuts.values())).tobytes())

    def tasks(self, done: Collection[int], chunksize: int, workers: int) -> Iterator[Task]:
        first = 0
        for split, cuts in self._cuts.items():
            table, shards = self._tables[split], self.shards[first : first + len(cuts) - 1]
            first += len(shards)
            chunks: list[list[Planned]] = []
            start = stop = 0
            for low, high in _chunks(table, cuts, [s.number in done for s in shards], chunksize, workers):
                if chunks and (cuts[low] != stop or _may_cut(table, start, stop, workers)):
                    yield Task(table.locate(start, stop), chunks)
                    chunks = []
                start, stop = start if chunks else int(cuts[low]), int(cuts[high])
                chunks.append(shards[low:high])
            if chunks:
                yield Task(table.locate(start, stop), chunks)


def _chunks(
    table: Table, cuts: Numbers, done: list[bool], most: int, workers: int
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


def _may_cut(table: Table, start: int, row: int, workers: int) -> bool:
    """Whether a task that began at `start` should end before `row`."""
    run_up = row - table.entrance(row)
    # A costly start beats an idle worker, but a thousand workers must not each read half of a file.
    if row - start >= max(table.rows / workers, run_up / _MOST_RUN_UP):
        return True
    least = min(table.least_task_bytes, size_of(table) / (4 * workers))
    if least and bytes_before(table, row) - bytes_before(table, start) < least:
        return False
    return not run_up
