"""The one pass over all rows that `fit` and `stratify` share."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask
from tfr.batch import Batch, Features
from tfr.counting.fit import Counts, Frequencies
from tfr.counting.strata import Dealer, Hand, deal
from tfr.errors import InputError
from tfr.execution.executor import Executor
from tfr.inputs.base import BatchReader, Opened
from tfr.inputs.ranges import lots_by_task, size_of
from tfr.metadata.model import TRAIN, Metadata, Splits
from tfr.shuffle.splits import ChosenSplits, assign

_LOT_BYTES = 16 << 10, 32 << 20  # the least and the most; the rows of a small table may name large files
_LOTS = 32  # between those sizes; each leaves some rows of each class to the parent
_TASK_BYTES = 256 << 20  # the more a worker adds up, the less is left for the parent
_HELD_BYTES = 64 << 20  # of counts, in a worker


class CountJob(NamedTuple):
    reader: BatchReader[Any]
    splits: Splits | None  # None if all rows of a task count
    columns: list[str]  # those with `fit`


class CountTask(NamedTuple):
    place: Any
    cuts: list[int]  # the first row of each lot, and last the end


class LotCounts(NamedTuple):
    rows: int  # that were read
    good: int
    trained: int  # those that count for `fit`
    counts: list[Counts]  # for each column, of this lot and earlier ones; none if they come with a later lot
    hand: Hand | None


class Counted(NamedTuple):
    frequencies: dict[str, Frequencies]  # by column
    chosen: ChosenSplits | None


def count_rows(
    opened: Opened[Any], metadata: Metadata, executor: Executor, on_rows: Callable[[int], None]
) -> Counted:
    """Count with the counting reader in `opened`. Bad rows are passed over, and reported when writing."""
    splits = None if metadata.splits and metadata.splits.files else metadata.splits
    frequencies = {column.name: Frequencies(column.name) for column in metadata.written if column.fit}
    table = opened.tables.get(None) or opened.tables.get(TRAIN)
    if not (table and table.rows):
        raise _no_train()
    on_rows(opened.rows - table.rows)
    lot_bytes = min(max(size_of(table) // _LOTS, _LOT_BYTES[0]), _LOT_BYTES[1])
    runs = lots_by_task(table, lot_bytes, _TASK_BYTES, executor.workers)
    tasks = (CountTask(table.locate(cuts[0], cuts[-1]), cuts) for cuts in runs)
    dealer = Dealer(splits) if splits and splits.stratify else None
    good = trained = 0
    for done in executor.run(_count, CountJob(opened.reader, splits, list(frequencies)), tasks):
        good, trained = good + done.good, trained + done.trained
        for own, counts in zip(frequencies.values(), done.counts, strict=False):
            own.add_total(counts)
        if dealer and done.hand:
            dealer.add(done.hand)
        on_rows(done.rows)
    chosen = None
    if dealer:
        chosen, late, values = dealer.finish()
        trained += late
        for own, texts in zip(frequencies.values(), values, strict=True):
            own.add_texts(texts)
    if frequencies and good and not trained:
        raise _no_train()
    return Counted(frequencies, chosen)


def _no_train() -> InputError:
    return InputError(f"`fit` counts the split named {TRAIN}, which has no rows. Check `splits`.")


def _count(job: CountJob, task: CountTask) -> Iterator[LotCounts]:
    frequencies = list(map(Frequencies, job.columns))
    lots = job.reader.read(task.place, np.diff(task.cuts).tolist())
    for (first, stop), batches in zip(pairwise(task.cuts), lots, strict=False):
        hand, good, trained, counts = None, 0, 0, []
        parts: Iterable[tuple[Batch, Mask]]
        if job.splits and job.splits.stratify:
            lot = _joined([batch._replace(rejects=[]) for batch in batches], job.columns)
            hand, in_train = deal(job.splits, first, lot)
            parts = [(lot, in_train)]
        else:
            parts = ((batch, _in_train(job.splits, batch)) for batch in batches)
        for batch, mask in parts:
            good, trained = good + int(batch.kept.sum()), trained + int(mask.sum())
            for own, feature in zip(frequencies, batch.features, strict=False):
                own.add_texts(feature.values if mask.all() else feature.values.filter(arrays.to_arrow(mask)))
        if stop == task.cuts[-1] or sum(own.size for own in frequencies) > _HELD_BYTES:
            counts, frequencies = [own.total() for own in frequencies], list(map(Frequencies, job.columns))
        yield LotCounts(stop - first, good, trained, counts, hand)


def _in_train(splits: Splits | None, batch: Batch) -> Mask:
    return assign(splits, batch, None).get(TRAIN, batch.kept & False) if splits else batch.kept


def _joined(batches: list[Batch], columns: list[str]) -> Batch:
    """Join batches. Keep their split key, and the features of so many columns."""

    def join(own: list[Features]) -> Features:
        return own[0]._replace(values=pa.concat_arrays([features.values for features in own]))

    return batches[0]._replace(
        features=[join([batch.features[n] for batch in batches]) for n in range(len(columns))],
        kept=np.concatenate([batch.kept for batch in batches]),
        split_keys=[join([batch.split_keys[0] for batch in batches])],
    )
