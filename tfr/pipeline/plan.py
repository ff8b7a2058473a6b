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

_CHUNK_BYTES = 16 << 20  # larger shards are reported, and so uploaded, one by one


class Planned(NamedTuple):
    number: int  # over all splits
    path: str
    split: str | None
    rows: int  # bad ones included


class Task(NamedTuple):
    place: object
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
    ) -> None:
        """`others` are the paths of further files, `tag` is an append's, and `reader` reads the tables."""
        self._tables, self._cuts = tables, cuts
        self.reader, self.tag = reader, tag
        self.shards: list[Planned] = []
        for split, own in cuts.items():
            for n, rows in enumerate(np.diff(own).tolist()):
                path = shard_path(name, split, n, len(own) - 1, convert.compression_type, convert.tfds, tag)
                self.shards.append(Planned(len(self.shards), path, split, rows))
        self.paths = [shard.path for shard in self.shards]  # of all files but the manifest
        if convert.index:
            self.paths += [index_path(path) for path in self.paths]
        if convert.tfds:
            self.paths += TFDS_FILES
        self.paths += others

    @property
    def digest(self) -> str:
        """A hash of the cuts. A resume compares it, since other library versions may estimate other sizes."""
        return xxhash.xxh3_64_hexdigest(np.concatenate(list(self._cuts.values())).tobytes())

    def tasks(self, done: Collection[int], chunksize: int, workers: int) -> Iterator[Task]:
        """Tasks that write all shards whose numbers are not `done`, in order."""
        first = 0
        for split, cuts in self._cuts.items():
            table, shards = self._tables[split], self.shards[first : first + len(cuts) - 1]
            first += len(shards)
            chunks: list[list[Planned]] = []
            start = stop = 0
            for low, high in _chunks(table, cuts, [s.number in done for s in shards], chunksize, workers):
                if chunks and (cuts[low] != stop or may_cut(table, start, stop, workers)):
                    yield Task(table.locate(start, stop), chunks)
                    chunks = []
                start, stop = start if chunks else int(cuts[low]), int(cuts[high])
                chunks.append(shards[low:high])
            if chunks:
                yield Task(table.locate(start, stop), chunks)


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
