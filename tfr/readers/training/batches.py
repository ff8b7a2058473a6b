"""Stream a dataset as batches of NumPy arrays, from any saved position."""

import math
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from msgspec.structs import replace

from tfr.dataset.find import Locations
from tfr.dataset.shards import Dataset
from tfr.errors import UsageError
from tfr.execution.threads import map_ahead
from tfr.readers.ranges import ShardRange, count_rows, cut_out
from tfr.readers.spec import Rule, check_count, chosen_schema, find_split, rules_for
from tfr.readers.training.dense import Arrays, decode_block
from tfr.readers.training.epochs import read_epochs
from tfr.readers.training.state import (
    BatchSettings,
    Position,
    dataset_digest,
    digest,
    load_state,
    save_state,
)
from tfr.readers.windows import within_cells
from tfr.storage import Access


def batches(
    path: Locations,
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

    Args:
        path: A folder, a manifest, a shard or a glob, local or gs://, or a list of those.
        batch_size: Rows per batch.
        split: Read only this split. By default, all rows are read.
        columns: Read only these features.
        shuffle: Shuffle shards and rows anew each epoch.
        seed: Decides the shuffle.
        shard: `(index, count)`: read only this host's even share of the rows.
        epochs: How often to read the rows, or None for ever. A batch can hold rows of two epochs.
        drop_remainder: Give only full batches, and the same number to every host.
        defaults: Feature name -> what to put where it is missing. A float needs none: it gets NaN.
    """
    _check_options(batch_size, shuffle, seed, shard, epochs)
    dataset = find_split(path, split)
    schema, sample = chosen_schema(dataset, columns, defaults)
    rules = rules_for(dataset, schema, defaults)
    settings = BatchSettings(
        int(batch_size),
        split,
        bool(shuffle),
        int(seed),
        (int(shard[0]), int(shard[1])),
        epochs and int(epochs),
        bool(drop_remainder),
        columns=digest(sorted(rules)),
        defaults=digest(sorted((name, rules[name].default) for name in rules.keys() & (defaults or {}))),
    )
    ranges, most = _share(dataset, settings)
    identity = dataset_digest(dataset, sample)
    plan = _Plan(dataset.path, identity, dataset.access, ranges, rules, schema.refuses_others, settings, most)
    return Batches(plan, Position())


@dataclass(frozen=True)
class _Plan:
    path: str
    digest: str
    access: Access
    ranges: list[ShardRange]
    rules: dict[str, Rule]
    refuse_others: bool
    settings: BatchSettings
    most_batches: int | None


class Batches(Iterator[Arrays]):
    """The iterator that `tfr.batches` returns.

    The same arguments give the same batches on any machine. Threads may share it, and a copy made by a fork
    or by pickling goes on from the same position. After a failure, the next call tries that batch again.
    """

    def __init__(self, plan: _Plan, position: Position) -> None:
        self._plan, self._position = plan, position
        # By process: a fork has none of the threads, so a lock that one of them held would stay held.
        self._locks: dict[int, threading.Lock] = {}
        self._running: dict[int, Iterator[tuple[Arrays, Position]]] = {}

    @property
    def _lock(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def __next__(self) -> Arrays:
        with self._lock:
            running = self._running.pop(os.getpid(), None) or _read(self._plan, self._position)
            batch, position = next(running, (None, self._position))
            self._running[os.getpid()], self._position = running, position
        if batch is None:
            raise StopIteration
        return batch

    def __reduce__(self) -> tuple[Any, ...]:
        return Batches, (self._plan, self._position)

    def get_state(self) -> dict[str, Any]:
        """Where it stands after the last batch that it gave, as a small dict that JSON can hold."""
        return save_state(self._plan.digest, self._plan.settings, self._position)

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Go on from a state. Raise `UsageError` if that is of another dataset, or of other settings."""
        with self._lock:
            self._position = load_state(state, self._plan.digest, self._plan.settings, self._plan.path)
            self._running.clear()


def _check_options(batch_size: int, shuffle: bool, seed: int, shard: Any, epochs: int | None) -> None:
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


def _share(dataset: Dataset, settings: BatchSettings) -> tuple[list[ShardRange], int | None]:
    """This host's rows, and the number of batches that all hosts stop at, if they have to agree on one.

    The rows don't depend on the seed, so hosts stay disjoint even if each has its own.
    """
    index, hosts = settings.shard
    if hosts == 1 and dataset.rows is None:  # no need to count them, and the sample has found some
        return [ShardRange(part) for part in dataset.parts], None
    counts = count_rows(dataset.access, dataset.parts)
    rows = sum(counts)
    if settings.epochs is None and rows < hosts:
        raise UsageError(
            f"{dataset.path} has fewer rows ({rows}) than there are hosts ({hosts}), so with epochs=None "
            "some would wait for ever. Give a number of epochs."
        )
    ranges = cut_out(dataset.parts, counts, rows * index // hosts, rows * (index + 1) // hosts)
    if hosts > 1 and settings.drop_remainder and settings.epochs:
        return ranges, rows // hosts * settings.epochs // settings.batch_size
    return ranges, None


def _read(plan: _Plan, start: Position) -> Iterator[tuple[Arrays, Position]]:
    """Each batch after a position, with the position after it."""
    for number, (batch, before, rows) in enumerate(_cut(plan, start), start.batches + 1):
        # Dropped rows are read too, since a shard's checksum is compared at its end.
        if plan.most_batches is None or number <= plan.most_batches:
            yield batch, replace(before, batches=number, rows=before.rows + rows)


def _cut(plan: _Plan, start: Position) -> Iterator[tuple[Arrays, Position, int]]:
    """Each batch, with the position before the block that it ends in, and that block's rows so far."""
    width = sum(math.prod(rule.shape or ()) for rule in plan.rules.values())
    blocks = (
        (replace(position, rows=position.rows + rows.start), records[rows])
        for position, records in read_epochs(plan.access, plan.ranges, plan.settings, start)
        for rows in within_cells(len(records), width)
    )
    decode = partial(decode_block, rules=plan.rules, refuse_others=plan.refuse_others)
    decoded = map_ahead(lambda own: (own[0], len(own[1]), decode(own[1])), blocks)
    held: list[Arrays] = []
    room = plan.settings.batch_size
    for before, size, block in decoded:
        done = 0
        while done < size:
            end = min(done + room, size)
            held.append({name: cut(done, end) for name, cut in block.items()})
            room, done = room - (end - done), end
            if not room:
                yield _joined(held), before, done
                held, room = [], plan.settings.batch_size
    if held and not plan.settings.drop_remainder:
        yield _joined(held), before, done


def _joined(pieces: list[Arrays]) -> Arrays:
    if len(pieces) == 1:
        return pieces[0]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
