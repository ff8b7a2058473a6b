"""Divide the rows of a dataset into host slices: the rows that each host reads in one epoch.

To restore a state, this also works for the dataset as it was before later appends.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice, product
from typing import NamedTuple

import numpy as np

from tfr.arrays import Numbers
from tfr.batch import Cutter, S
from tfr.dataset.names import append_of
from tfr.dataset.shards import Dataset, FoundShard
from tfr.errors import UsageError
from tfr.readers.mixture import ENDLESS
from tfr.readers.ranges import ShardRange, count_rows
from tfr.readers.training.state import Layout, shards_digest
from tfr.words import some

_MAX_TRIES = 1000  # a state of version 1 doesn't list its appends, so combinations are tried


@dataclass(slots=True)
class ShardRows:
    """A row range of a shard."""

    shard: FoundShard
    rows: range
    total: int | None  # the shard's rows; if None (not counted), `rows` is empty and means all rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "ShardRows":
        return ShardRows(self.shard, self.rows[rows], self.total)

    @property
    def to_read(self) -> ShardRange:
        start, stop = self.rows.start, self.rows.stop
        return ShardRange(self.shard, start, stop if stop < (self.total or 0) else None)


class Stream(NamedTuple):
    """The rows that one host reads, numbered across all epochs.

    A host normally keeps its slice. In a mixture it moves to the next host's slice with each epoch: a small
    dataset repeats very often there, and the rows of the shorter slices would otherwise be read more often.
    """

    layout: Layout
    host: int
    rows: int  # in the host's slice, or for a mixture in all slices; 0 if rows are not counted

    def slice_in(self, epoch: int) -> int:
        return (self.host + epoch) % self.layout.hosts if self.layout.is_mixed else self.host

    def start_of(self, epoch: int) -> int:
        """Return the number of the stream's first row in `epoch`."""
        hosts, host = (self.layout.hosts, self.host) if self.layout.is_mixed else (1, 0)
        return min(self.rows * (host + epoch) // hosts, ENDLESS)

    def epoch_of(self, row: int) -> int:
        hosts, host = (self.layout.hosts, self.host) if self.layout.is_mixed else (1, 0)
        return ((row + 1) * hosts - 1) // self.rows - host


class Corpus:
    """The shards of a dataset, or of a list of datasets that is read as one."""

    def __init__(self, dataset: Dataset, hashes: list[str]) -> None:
        self.path, self.access, self._hashes = dataset.path, dataset.access, hashes
        self._members = [member.shards for member in dataset.members_or_self]
        self.size = sum(shard.size for shard in dataset.shards)
        self._is_listed = dataset.rows is not None
        self._rows: dict[str, int] = {}  # by URL
        self._appends = {shard.url: append_of(shard.final_url) for shard in dataset.shards}
        self.dropped = {
            file.append
            for manifest in dataset.manifests.values()
            if manifest.growth
            for file in manifest.growth.dropped
        }
        self._slices: dict[tuple[Layout, tuple[int, int]], list[list[ShardRows]]] = {}
        self._last_appends = tuple(
            max(self._appends[shard.url] for shard in shards) for shards in self._members
        )
        self._digest = shards_digest(dataset.shards, hashes)
        if self._is_listed:
            self.count()

    @property
    def is_counted(self) -> bool:
        return bool(self._rows)

    def count(self) -> None:
        """Count the rows of each shard. Without a manifest, this reads every shard."""
        if not self._rows:
            shards = list(chain(*self._members))
            self._rows = dict(
                zip((shard.url for shard in shards), count_rows(self.access, shards), strict=True)
            )
            self._slices.clear()

    def layout(self, hosts: int, memory: int) -> Layout:
        return Layout(self._digest, self._last_appends, hosts, memory)

    def has(self, layout: Layout) -> bool:
        """Whether the dataset still has the shards that `layout` was made for."""
        return self._members_in(layout) is not None

    def host_slices(self, layout: Layout, worker: tuple[int, int]) -> list[list[ShardRows]]:
        """Each host's rows. They don't depend on the seed, so hosts with different seeds are disjoint."""
        if (layout, worker) not in self._slices:
            if (members := self._members_in(layout)) is None:
                raise self.mismatch(layout)
            self._slices[layout, worker] = self._divided(members, layout, worker)
        return self._slices[layout, worker]

    def streams(self, layout: Layout, worker: tuple[int, int]) -> list[Stream]:
        sizes = [sum(map(len, host_slice)) for host_slice in self.host_slices(layout, worker)]
        rows = [sum(sizes)] * layout.hosts if layout.is_mixed else sizes
        return [Stream(layout, host, count) for host, count in enumerate(rows)]

    def mismatch(self, layout: Layout) -> UsageError:
        if dropped := sorted(n for n in self.dropped if not layout.appends or n <= max(layout.appends)):
            return UsageError(
                f"The state needs rows that {self.path} doesn't have: `tfr drop` removed append "
                f"{some(list(map(str, dropped)), 5)}. Restore the state on a copy of the dataset from before "
                "the drop, or start without the state and with a new seed."
            )
        return UsageError(
            f"The state belongs to another dataset, or {self.path} was converted again. Read the dataset "
            "that the state was saved with, or start without the state."
        )

    def _members_in(self, layout: Layout) -> list[Sequence[FoundShard]] | None:
        """Return each member's shards as they were when `layout` was made, or None if they have changed."""
        if layout.digest == self._digest:
            return list(self._members)
        numbers = (
            sorted({self._appends[shard.url] for shard in shards}, reverse=True) for shards in self._members
        )
        for appends in [layout.appends] if layout.appends else islice(product(*numbers), _MAX_TRIES):
            members: list[Sequence[FoundShard]] = [
                [shard for shard in shards if self._appends[shard.url] <= last]
                for shards, last in zip(self._members, appends, strict=False)
            ]
            if (
                len(appends) == len(self._members)
                and shards_digest(chain(*members), self._hashes) == layout.digest
            ):
                return members
        return None

    def _divided(
        self, members: list[Sequence[FoundShard]], layout: Layout, worker: tuple[int, int]
    ) -> list[list[ShardRows]]:
        groups = [[self._all_of(shard) for shard in shards] for shards in members]
        if layout.hosts == worker[1] == 1 and not self._is_listed:  # the same order, counted or not
            return [list(chain(*groups))]
        if worker[1] > 1:
            groups = [self._of_worker(group, *worker) for group in groups]
        return divide([list(chain(*groups))] if layout.version == 1 else groups, layout.hosts)

    def _all_of(self, shard: FoundShard) -> ShardRows:
        return ShardRows(shard, range(self._rows.get(shard.url, 0)), self._rows.get(shard.url))

    def _of_worker(self, shards: list[ShardRows], index: int, workers: int) -> list[ShardRows]:
        """Return a worker's rows of each append.

        Workers save separate states, so a later append must not move rows between them.
        """

        def append(rows: ShardRows) -> int:
            return self._appends[rows.shard.url]

        appends = [list(group) for _, group in groupby(sorted(shards, key=append), append)]
        return divide(appends, workers, np.arange(workers))[index]


def divide(groups: Sequence[Sequence[S]], hosts: int, ranks: Numbers | None = None) -> list[list[S]]:
    """Give each host a range of consecutive rows from each group. Host totals differ by at most one row.

    Leftover rows are dealt to the hosts round-robin, in the order of their `ranks`.
    """
    totals = np.cumsum([0, *(sum(map(len, group)) for group in groups)])
    if ranks is None:
        even = np.diff([int(totals[-1]) * host // hosts for host in range(hosts + 1)])
        ranks = np.argsort(np.argsort(-even, kind="stable"))
    counts = np.diff((totals[:, None] + hosts - 1 - ranks) // hosts, axis=0).tolist()
    slices: list[list[S]] = [[] for _ in range(hosts)]
    for group, host_counts in zip(groups, counts, strict=True):
        cutter = Cutter(iter(group))
        for host_slice, count in zip(slices, host_counts, strict=True):
            host_slice += cutter.take(count)
    return slices
