"""Divide the rows of a dataset among hosts, as it is now or as it was before some appends."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice, product
from typing import NamedTuple

import numpy as np

from tfr.arrays import Numbers
from tfr.batch import Cutter, S
from tfr.dataset.names import append_of
from tfr.dataset.shards import Dataset, Part
from tfr.errors import UsageError
from tfr.readers.mixture import ENDLESS
from tfr.readers.ranges import ShardRange, count_rows
from tfr.readers.training.state import Layout, shards_digest
from tfr.words import some

_MOST_TRIES = 1000  # at which appends a state of version 1 had


@dataclass(slots=True)
class ShardRows:
    """Some rows of a shard."""

    part: Part
    rows: range
    total: int | None  # of the shard. If that is not counted, all are meant, and `rows` is empty

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "ShardRows":
        return ShardRows(self.part, self.rows[rows], self.total)

    @property
    def to_read(self) -> ShardRange:
        start, stop = self.rows.start, self.rows.stop
        return ShardRange(self.part, start, stop if stop < (self.total or 0) else None)


class Stream(NamedTuple):
    """The rows that one host reads, numbered over all epochs.

    A host keeps its share, but in a mixture it moves on to the next host's with each epoch. There a small
    dataset repeats very often, and the rows of the shorter shares would otherwise come more often.
    """

    layout: Layout
    host: int
    rows: int  # of its share, or in a mixture of all shares; 0 if they are not counted

    def share_in(self, epoch: int) -> int:
        return (self.host + epoch) % self.layout.hosts if self.layout.is_mixed else self.host

    def start_of(self, epoch: int) -> int:
        """The number of its first row in an epoch."""
        hosts, host = (self.layout.hosts, self.host) if self.layout.is_mixed else (1, 0)
        return min(self.rows * (host + epoch) // hosts, ENDLESS)

    def epoch_of(self, row: int) -> int:
        hosts, host = (self.layout.hosts, self.host) if self.layout.is_mixed else (1, 0)
        return ((row + 1) * hosts - 1) // self.rows - host


class Corpus:
    """The shards of a dataset, or of a list that is read as one."""

    def __init__(self, dataset: Dataset, hashes: list[str]) -> None:
        self.path, self.access, self._hashes = dataset.path, dataset.access, hashes
        self._members = [member.parts for member in dataset.members or [dataset]]
        self.size = sum(part.size for part in dataset.parts)
        self._is_listed = dataset.rows is not None
        self._rows: dict[str, int] = {}  # by URL
        self._appends = {part.url: append_of(part.final_url) for part in dataset.parts}
        self.dropped = {
            f.append for own in dataset.manifests.values() if own.growth for f in own.growth.dropped
        }
        self._shares: dict[tuple[Layout, tuple[int, int]], list[list[ShardRows]]] = {}
        self._last = tuple(max(self._appends[part.url] for part in parts) for parts in self._members)
        self._digest = shards_digest(dataset.parts, hashes)
        if self._is_listed:
            self.count()

    @property
    def is_counted(self) -> bool:
        return bool(self._rows)

    def count(self) -> None:
        """Without a manifest, this reads every shard."""
        if not self._rows:
            parts = list(chain(*self._members))
            self._rows = dict(zip((part.url for part in parts), count_rows(self.access, parts), strict=True))
            self._shares.clear()

    def layout(self, hosts: int, memory: int) -> Layout:
        return Layout(self._digest, self._last, hosts, memory)

    def has(self, layout: Layout) -> bool:
        """Whether it still has the shards that a layout divides."""
        return self._members_in(layout) is not None

    def shares(self, layout: Layout, worker: tuple[int, int]) -> list[list[ShardRows]]:
        """Each host's rows. They don't depend on the seed, so hosts with different seeds stay disjoint."""
        if (layout, worker) not in self._shares:
            if (members := self._members_in(layout)) is None:
                raise self.mismatch(layout)
            self._shares[layout, worker] = self._divided(members, layout, worker)
        return self._shares[layout, worker]

    def streams(self, layout: Layout, worker: tuple[int, int]) -> list[Stream]:
        sizes = [sum(map(len, share)) for share in self.shares(layout, worker)]
        rows = [sum(sizes)] * layout.hosts if layout.is_mixed else sizes
        return [Stream(layout, host, own) for host, own in enumerate(rows)]

    def mismatch(self, layout: Layout) -> UsageError:
        if dropped := sorted(n for n in self.dropped if not layout.appends or n <= max(layout.appends)):
            return UsageError(
                f"The state counts on rows that {self.path} doesn't have: `tfr drop` took back append "
                f"{some(list(map(str, dropped)), 5)}. Restore it on a copy from before the drop, or start "
                "without the state, with a new seed."
            )
        return UsageError(
            f"The state belongs to another dataset than {self.path}, or that was converted again. Read the "
            "dataset that it was saved with, or start without the state."
        )

    def _members_in(self, layout: Layout) -> list[Sequence[Part]] | None:
        if layout.digest == self._digest:
            return list(self._members)
        numbers = (sorted({self._appends[part.url] for part in own}, reverse=True) for own in self._members)
        for appends in [layout.appends] if layout.appends else islice(product(*numbers), _MOST_TRIES):
            members: list[Sequence[Part]] = [
                [part for part in parts if self._appends[part.url] <= last]
                for parts, last in zip(self._members, appends, strict=False)
            ]
            if (
                len(appends) == len(self._members)
                and shards_digest(chain(*members), self._hashes) == layout.digest
            ):
                return members
        return None

    def _divided(
        self, members: list[Sequence[Part]], layout: Layout, worker: tuple[int, int]
    ) -> list[list[ShardRows]]:
        groups = [[self._all_of(part) for part in parts] for parts in members]
        if layout.hosts == worker[1] == 1 and not self._is_listed:  # the same order, counted or not
            return [list(chain(*groups))]
        if worker[1] > 1:
            groups = [self._of_worker(own, *worker) for own in groups]
        return divide([list(chain(*groups))] if layout.version == 1 else groups, layout.hosts)

    def _all_of(self, part: Part) -> ShardRows:
        return ShardRows(part, range(self._rows.get(part.url, 0)), self._rows.get(part.url))

    def _of_worker(self, shards: list[ShardRows], index: int, workers: int) -> list[ShardRows]:
        """A part of each append, so that no append moves rows between workers, whose states are apart."""

        def append(own: ShardRows) -> int:
            return self._appends[own.part.url]

        appends = [list(own) for _, own in groupby(sorted(shards, key=append), append)]
        return divide(appends, workers, np.arange(workers))[index]


def divide(groups: Sequence[Sequence[S]], hosts: int, ranks: Numbers | None = None) -> list[list[S]]:
    """Give each host a run of neighbouring rows from each group. Their totals differ by at most one.

    Rows that don't divide evenly go round the hosts, in the order of their `ranks`.
    """
    totals = np.cumsum([0, *(sum(map(len, group)) for group in groups)])
    if ranks is None:
        even = np.diff([int(totals[-1]) * host // hosts for host in range(hosts + 1)])
        ranks = np.argsort(np.argsort(-even, kind="stable"))
    counts = np.diff((totals[:, None] + hosts - 1 - ranks) // hosts, axis=0).tolist()
    shares: list[list[S]] = [[] for _ in range(hosts)]
    for group, own in zip(groups, counts, strict=True):
        cutter = Cutter(iter(group))
        for share, count in zip(shares, own, strict=True):
            share += cutter.take(count)
    return shares
