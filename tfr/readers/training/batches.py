"""Stream a dataset as batches of NumPy arrays, from any saved position."""

import math
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from msgspec.structs import replace

from tfr.dataset.shards import as_one
from tfr.errors import UsageError
from tfr.execution.threads import map_ahead
from tfr.readers.mixture import Mixture, Weighted, find_mixture
from tfr.readers.spec import Rule, check_count, chosen_schema, rules_for, schema_of
from tfr.readers.training.dense import Arrays, Slicer, decode_block, joined
from tfr.readers.training.epochs import read_pieces
from tfr.readers.training.host_slices import Corpus
from tfr.readers.training.interleave import Marks, interleave
from tfr.readers.training.progress import advanced, resumed, rows_left
from tfr.readers.training.state import (
    ALL_MEMORY,
    BEGINNING,
    Layout,
    Position,
    Settings,
    digest,
    first_hashes,
    load_state,
    save_state,
)
from tfr.readers.windows import within_cells
from tfr.records.block import RecordBlock


def batches(
    path: Weighted,
    batch_size: int,
    *,
    split: str | None = None,
    columns: Iterable[str] | None = None,
    shuffle: bool = False,
    seed: int = 0,
    shard: tuple[int, int] = (0, 1),
    epochs: int | None = 1,
    drop_remainder: bool = False,
    defaults: Mapping[str, Any] | None = None,
) -> "Batches":
    """Read a dataset as dicts of NumPy arrays. Bytes, and lists of varying length, are arrays of objects.

    To resume later, save the iterator's `get_state()`, and pass that to `set_state()` of a new iterator.

    Args:
        path: A folder, a manifest, a shard or a glob, local or in a bucket; a list of those;
            or a dict of weights to mix datasets by, as in `{"web": 0.7, "code": 0.3}`.
        batch_size: Rows per batch.
        split: Read only this split. By default, all rows are read.
        columns: Read only these features.
        shuffle: Shuffle shards and rows, differently each epoch.
        seed: Decides the shuffle.
        shard: `(index, count)`: read only this host's slice of the rows. The slices are even.
        epochs: How many times to read the rows, or None for no end. A batch can hold rows of two epochs.
            A mixture ends as soon as one of its datasets has been read that many times.
        drop_remainder: Give only full batches, and the same number to every host.
        defaults: Feature name -> the value for rows that lack it. Floats get NaN by default.

    Example:
        >>> _ = tfr.write({"x": [1, 2, 3]}, "out")
        >>> [batch["x"].tolist() for batch in tfr.batches("out", 2)]
        [[1, 2], [3]]
    """
    plan = make_plan(path, batch_size, split, columns, shuffle, seed, shard, epochs, drop_remainder, defaults)
    return Batches(plan, plan.start())


@dataclass(frozen=True)
class ReadPlan:
    """What one host reads, and how."""

    corpora: list[Corpus]
    mixture: Mixture
    rules: dict[str, Rule]
    refuse_others: bool
    settings: Settings
    batch_size: int
    shard: tuple[int, int]

    def start(self, saved: Position = BEGINNING) -> Position:
        """Return the position at which this host continues. `saved` may be from any number of hosts."""
        hosts, workers, layouts = self.shard[1], self.settings.worker[1], []
        for corpus, weight in zip(self.corpora, self.mixture.weights, strict=True):
            limit = ALL_MEMORY - self.mixture.is_mixed  # less than ALL_MEMORY marks a layout as mixed
            layouts.append(layout := corpus.layout(hosts, min(max(int(weight * ALL_MEMORY), 1), limit)))
            if hosts * workers > 1 or len(self.corpora) > 1:
                corpus.count()
            if weight and corpus.is_counted and (layout.is_mixed or self.settings.epochs is None):
                self._check_rows(corpus, layout)
        return replace(saved, datasets=resumed(self.corpora, layouts, saved.datasets, self.settings))

    def _check_rows(self, corpus: Corpus, layout: Layout) -> None:
        """Raise if a dataset has to be repeated, but some host or worker gets none of its rows."""
        if all(stream.rows for stream in corpus.streams(layout, self.settings.worker)):
            return
        if layout.is_mixed:
            raise UsageError(
                f"{corpus.path} has no rows, or fewer than num_workers. Give it a weight of 0, or add it to "
                "another dataset, in a tuple of paths."
            )
        workers = self.settings.worker[1]
        raise UsageError(
            f"{corpus.path} has fewer rows than there are hosts ({layout.hosts})"
            f"{f' times workers ({workers})' if workers > 1 else ''}, so with epochs=None some would wait "
            "for ever. Give a number of epochs."
        )


def make_plan(
    path: Weighted,
    batch_size: int,
    split: str | None,
    columns: Iterable[str] | None,
    shuffle: bool,
    seed: int,
    shard: Any,
    epochs: int | None,
    drop_remainder: bool,
    defaults: Mapping[str, Any] | None,
) -> ReadPlan:
    """Check the arguments of `batches`, and find the datasets."""
    check_count("batch_size", batch_size)
    if epochs is not None:
        check_count("epochs", epochs)
    if shuffle not in (False, True):
        raise UsageError(f"shuffle must be True or False, not {shuffle!r}.")
    if not isinstance(seed, Integral):
        raise UsageError(f"seed must be a whole number, not {seed!r}.")
    is_pair = isinstance(shard, tuple | list) and [isinstance(n, Integral) for n in shard] == [True, True]
    if not (is_pair and 0 <= shard[0] < shard[1]):
        raise UsageError(f"shard must be (index, count), with an index from 0 to count - 1, not {shard!r}.")
    datasets, mixture = find_mixture(path, split)
    schema, sample = chosen_schema(whole := as_one(datasets), columns, defaults)
    rules = rules_for(whole, schema, defaults)
    samples = (sample if dataset is whole else schema_of(dataset, ())[1] for dataset in datasets)
    corpora = list(map(Corpus, datasets, map(first_hashes, samples)))
    settings = Settings(
        split, bool(shuffle), int(seed), epochs and int(epochs), bool(drop_remainder), digest(sorted(rules))
    )
    host = int(shard[0]), int(shard[1])
    return ReadPlan(corpora, mixture, rules, schema.refuses_others, settings, int(batch_size), host)


class _Schedule:
    """Everything that a host reads from a given position on.

    First it takes the turns of the mixture for which every host has a row. Then it reads its remaining rows
    of the dataset that ran out, so that the hosts together read all of that dataset.
    """

    def __init__(self, plan: ReadPlan, start: Position) -> None:
        self._plan, self._start = plan, start
        left = [rows_left(*pair, plan.settings) for pair in zip(plan.corpora, start.datasets, strict=True)]
        common_rows = [min(sum(map(len, pieces)) for pieces in hosts) for hosts in left]
        stop, self._last = plan.mixture.runs_out(start.rows, common_rows)
        self._turns, self._pieces = range(start.rows, stop), [hosts[plan.shard[0]] for hosts in left]
        self.marks: Marks = tuple(progress.mark for progress in start.datasets)

    def position(self, batches: int, marks: Marks) -> Position:
        """Return the position after `batches`. A short batch counts as full: another host's may be full."""
        start, rows = self._start, batches * self._plan.batch_size
        turns = min(rows, len(self._turns))
        counts = self._plan.mixture.counts(start.rows, start.rows + turns)
        counts[self._last] += rows - turns
        datasets = zip(start.datasets, counts, marks, strict=True)
        progress = tuple(replace(advanced(before, count), mark=mark) for before, count, mark in datasets)
        return Position(start.batches + batches, start.rows + turns, progress)

    def read(self) -> Iterator[tuple[Arrays, int, Marks]]:
        """Yield each batch, with its number and the marks before it."""
        limit = len(self._turns) // self._plan.batch_size if self._plan.settings.drop_remainder else math.inf
        for number, (batch, marks) in enumerate(self._batches(), 1):
            # Dropped rows are read too, since a shard's checksum is compared at its end.
            if number <= limit:
                yield batch, number, marks

    def _batches(self) -> Iterator[tuple[Arrays, Marks]]:
        plan = self._plan
        width = sum(math.prod(rule.shape or ()) for rule in plan.rules.values())
        streams = [
            read_pieces(corpus, pieces, plan.settings, mark)
            for corpus, pieces, mark in zip(plan.corpora, self._pieces, self.marks, strict=True)
        ]
        blocks = (
            (marks, records[rows])
            for marks, records in interleave(plan.mixture, streams, self.marks, self._turns, self._last)
            for rows in within_cells(len(records), width)
        )

        def decode(marked: tuple[Marks, RecordBlock]) -> tuple[Marks, int, dict[str, Slicer]]:
            marks, records = marked
            return marks, len(records), decode_block(records, plan.rules, plan.refuse_others)

        pending: list[Arrays] = []
        room = plan.batch_size
        for marks, size, block in map_ahead(decode, blocks):
            done = 0
            while done < size:
                end = min(done + room, size)
                pending.append({name: cut(done, end) for name, cut in block.items()})
                room, done = room - (end - done), end
                if not room:
                    yield joined(pending), marks
                    pending, room = [], plan.batch_size
        if pending and not plan.settings.drop_remainder:
            yield joined(pending), marks


class Batches(Iterator[Arrays]):
    """The iterator that `tfr.batches` returns.

    The same arguments give the same batches on any machine. Threads may share it, and a copy made by a fork
    or by pickling continues from the same position. After a failure, the next call tries that batch again.
    """

    def __init__(self, plan: ReadPlan, position: Position) -> None:
        self._plan = plan
        # Keyed by process ID: threads don't survive a fork, so a lock that a thread held would stay locked.
        self._locks: dict[int, threading.Lock] = {}
        self._running: dict[int, Iterator[tuple[Arrays, int, Marks]]] = {}
        self._seek(position)

    @property
    def _lock(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())

    @property
    def _position(self) -> Position:
        schedule, batches, marks = self._cursor
        return schedule.position(batches, marks)

    def _seek(self, position: Position) -> _Schedule:
        schedule = _Schedule(self._plan, position)
        self._cursor = schedule, 0, schedule.marks
        return schedule

    def __next__(self) -> Arrays:
        with self._lock:
            if not (running := self._running.pop(os.getpid(), None)):
                schedule, number, _ = self._cursor
                running = (self._seek(self._position) if number else schedule).read()
            batch, number, marks = next(running, (None, *self._cursor[1:]))
            self._running[os.getpid()], self._cursor = running, (self._cursor[0], number, marks)
        if batch is None:
            raise StopIteration
        return batch

    def __reduce__(self) -> tuple[Any, ...]:
        return Batches, (self._plan, self._position)

    def get_state(self) -> dict[str, Any]:
        """Return the position after the last batch, as a small dict that can be stored as JSON."""
        return save_state(self._plan.settings, self._position)

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Continue from any host's state. Raise `UsageError` if it is for other data or other settings."""
        with self._lock:
            self._seek(self._plan.start(load_state(state, self._plan.settings)))
            self._running.clear()
