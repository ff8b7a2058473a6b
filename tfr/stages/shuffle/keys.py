"""Turn the rows of a scatter task into records, each with its split and its key.

A key depends only on the row's number, or the record's in its lot, and the seed. Sorted by key, the records
are in order or a uniform permutation, the same however the work was divided.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers
from tfr.batch import Batch, count_missing
from tfr.inputs.encoded import encode_batch
from tfr.inputs.spans import BatchReader, Spans
from tfr.metadata.model import Splits
from tfr.stages.shuffle.spiller import Keyed
from tfr.stages.shuffle.splits import Strata, assign, row_hashes
from tfr.stages.stage import Flow, Stage


class KeyJob(NamedTuple):
    reader: BatchReader
    splits: Splits | None  # None if the rows of a task share their split
    strata: Strata | None
    seed: int | None  # None keeps the order
    rows: int


class ScatterTask(NamedTuple):
    row_range: Spans
    split: str | None
    cuts: list[int]  # its first row, that of each further lot, and its end; counted over all tables

    @property
    def position(self) -> int:
        return self.cuts[0]


def keyed_records(context: tuple[KeyJob, Stage | None], task: ScatterTask) -> Iterator[Keyed]:
    job, stage = context
    lots = job.reader.read(task.row_range, np.diff(task.cuts).tolist())

    def masks(batch: Batch, records: pa.Array | None) -> dict[str | None, Mask]:
        return assign(job.splits, job.strata, batch, records) if job.splits else {task.split: batch.kept}

    for first, batches in zip(task.cuts, lots, strict=False):
        lot, row = stage and _Lot(job, first, stage), first
        for batch in batches:
            if lot:
                yield from lot.add(batch, masks(batch, None))
            else:
                records = encode_batch(batch).records
                yield by_split(job, row + np.arange(len(records)), batch, records, masks(batch, records))
            row += len(batch.kept)
        yield from lot.finish() if lot else ()


def by_split(
    job: KeyJob, rows: Numbers, batch: Batch, records: pa.Array, masks: dict[str | None, Mask]
) -> Keyed:
    """`rows` has the number of each record's row."""
    for split, mask in masks.items() if batch.tally.missing and None not in masks else ():
        batch.tally.note_split(split, count_missing(batch.features, mask))
    keys = in_order(rows, job.rows) if job.seed is None else row_hashes(rows.astype(np.uint64), job.seed)
    parts = [
        (split, keys, records) if mask.all() else (split, keys[mask], records.filter(arrays.to_arrow(mask)))
        for split, mask in masks.items()
        if mask.any()
    ]
    return Keyed(len(records), parts, batch.tally, batch.rejects)


def in_order(rows: Numbers, total: int) -> Numbers:
    """Rising keys that span all of uint64. Those between two rows' serve for a stage's records."""
    return rows.astype(np.uint64) * np.uint64((2**64 - 1) // total)


class _Lot:
    """Passes the rows of each split of one lot through a stage."""

    def __init__(self, job: KeyJob, first: int, stage: Stage) -> None:
        self._job = job
        self._first_key = in_order(np.array([first]), job.rows)
        self._flows: dict[str | None, Flow] = defaultdict(stage.start)
        self._made: dict[str | None, int] = defaultdict(int)

    def add(self, batch: Batch, masks: dict[str | None, Mask]) -> Iterator[Keyed]:
        batch.tally.source_rows = int(batch.kept.sum())
        yield Keyed(len(batch.kept), [], batch.tally, batch.rejects)
        for split, mask in masks.items():
            yield from self._keyed(split, self._flows[split].add(batch._replace(kept=mask)))

    def finish(self) -> Iterator[Keyed]:
        for split, flow in self._flows.items():
            yield from self._keyed(split, flow.finish())

    def _keyed(self, split: str | None, batches: Iterable[Batch]) -> Iterator[Keyed]:
        for encoded in map(encode_batch, batches):
            count = len(encoded.records)
            keys = self._first_key + np.arange(self._made[split], self._made[split] + count, dtype=np.uint64)
            self._made[split] += count
            keys = keys if self._job.seed is None else row_hashes(keys, self._job.seed)
            yield Keyed(0, [(split, keys, encoded.records)], encoded.tally)
