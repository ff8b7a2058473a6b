"""Turn the rows of a scatter task into records, each with a split and a 64-bit sort key.

The shards hold each split's records sorted by key. A key depends only on the row's number in the input and
on the seed, so the order is the same however the work was divided. No two rows have the same key.

- With a shuffle, the key is a hash of the row number, so sorting gives a uniform permutation.
- Without one, the key is the row number times a constant, so sorting keeps the order. The constant spreads
  the keys over all of uint64, so that all bins fill evenly.

For example, with four rows and keys as fractions of 2**64:

    row        0     1     2     3
    in order   0.00  0.25  0.50  0.75
    shuffled   0.88  0.43  0.03  0.97   (seed 0; the new order is 2, 1, 0, 3)

A stage's records don't match rows one to one. Record n of a bundle gets the in-order key of the bundle's
first row, plus n. A shuffle then hashes that number.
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
from tfr.stages.shuffle.spiller import KeyedBatch
from tfr.stages.shuffle.splits import Strata, assign, row_hashes
from tfr.stages.stage import Processor, Stage


class KeyJob(NamedTuple):
    reader: BatchReader
    splits: Splits | None  # None if all rows of a task are in `ScatterTask.split`
    strata: Strata | None
    seed: int | None  # None keeps the order
    rows: int  # in the whole input


class ScatterTask(NamedTuple):
    row_range: Spans
    split: str | None
    cuts: list[int]  # each bundle's first row, then the task's end; rows are numbered over all tables

    @property
    def position(self) -> int:
        return self.cuts[0]


def keyed_records(context: tuple[KeyJob, Stage | None], task: ScatterTask) -> Iterator[KeyedBatch]:
    """Read a task's rows, pass them through the stage if there is one, and yield them with their keys."""
    job, stage = context
    bundles = job.reader.read(task.row_range, np.diff(task.cuts).tolist())

    def masks(batch: Batch, records: pa.Array | None) -> dict[str | None, Mask]:
        return assign(job.splits, job.strata, batch, records) if job.splits else {task.split: batch.kept}

    for first, batches in zip(task.cuts, bundles, strict=False):
        bundle, row = stage and _Bundle(job, first, stage), first
        for batch in batches:
            if bundle:
                yield from bundle.add(batch, masks(batch, None))
            else:
                records = encode_batch(batch).records
                yield by_split(job, row + np.arange(len(records)), batch, records, masks(batch, records))
            row += len(batch.kept)
        yield from bundle.finish() if bundle else ()


def by_split(
    job: KeyJob, rows: Numbers, batch: Batch, records: pa.Array, masks: dict[str | None, Mask]
) -> KeyedBatch:
    """Give each record a key from its row number in `rows`, and divide the records by split."""
    for split, mask in masks.items() if batch.tally.missing and None not in masks else ():
        batch.tally.set_missing_of_split(split, count_missing(batch.features, mask))
    keys = ordered_keys(rows, job.rows) if job.seed is None else row_hashes(rows.astype(np.uint64), job.seed)
    parts = [
        (split, keys, records) if mask.all() else (split, keys[mask], records.filter(arrays.to_arrow(mask)))
        for split, mask in masks.items()
        if mask.any()
    ]
    return KeyedBatch(len(records), parts, batch.tally, batch.rejects)


def ordered_keys(rows: Numbers, total: int) -> Numbers:
    """Keys that keep the order of row numbers below `total`. The gaps leave room for a stage's records."""
    return rows.astype(np.uint64) * np.uint64((2**64 - 1) // total)


class _Bundle:
    """Passes one bundle through a stage, with a separate processor for each split."""

    def __init__(self, job: KeyJob, first: int, stage: Stage) -> None:
        self._job = job
        self._first_key = ordered_keys(np.array([first]), job.rows)
        self._processors: dict[str | None, Processor] = defaultdict(stage.start)
        self._record_counts: dict[str | None, int] = defaultdict(int)

    def add(self, batch: Batch, masks: dict[str | None, Mask]) -> Iterator[KeyedBatch]:
        batch.tally.source_rows = int(batch.kept.sum())
        yield KeyedBatch(len(batch.kept), [], batch.tally, batch.rejects)
        for split, mask in masks.items():
            yield from self._keyed(split, self._processors[split].add(batch._replace(kept=mask)))

    def finish(self) -> Iterator[KeyedBatch]:
        for split, processor in self._processors.items():
            yield from self._keyed(split, processor.finish())

    def _keyed(self, split: str | None, batches: Iterable[Batch]) -> Iterator[KeyedBatch]:
        for encoded in map(encode_batch, batches):
            count = len(encoded.records)
            keys = self._first_key + np.arange(
                self._record_counts[split], self._record_counts[split] + count, dtype=np.uint64
            )
            self._record_counts[split] += count
            keys = keys if self._job.seed is None else row_hashes(keys, self._job.seed)
            yield KeyedBatch(0, [(split, keys, encoded.records)], encoded.tally)
