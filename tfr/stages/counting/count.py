"""The pass over all rows in which `fit` counts values."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tfr import arrays
from tfr.errors import InputError
from tfr.execution.executor import Executor
from tfr.inputs.spans import BatchReader, Opened, Spans
from tfr.metadata.model import TRAIN, Metadata, Splits
from tfr.stages.counting.fit import Counts, Frequencies
from tfr.stages.shuffle.splits import Strata, assign

_TASK_BYTES = 256 << 20  # the more a worker adds up, the less is left for the parent
_MAX_COUNT_BYTES = 64 << 20  # of counts, in a worker


class CountJob(NamedTuple):
    reader: BatchReader
    splits: Splits | None  # None if all rows of a task count
    strata: Strata | None
    columns: list[str]  # the columns with `fit`


class Counted(NamedTuple):
    rows: int  # that were read
    good: int
    trained: int  # the good rows of the train split; only these are counted
    counts: list[Counts]  # by column, for all rows since the last counts; empty while the worker adds up


def count_values(
    opened: Opened,
    metadata: Metadata,
    strata: Strata | None,
    executor: Executor,
    on_rows: Callable[[int], None],
) -> dict[str, Frequencies]:
    """Count the values of each `fit` column in the training rows. `opened` must be reading for `count`.

    Bad rows are skipped here, and reported by the pass that writes.
    """
    frequencies = {column.name: Frequencies(column.name) for column in metadata.fitted}
    table = opened.tables.get(None) or opened.tables.get(TRAIN)
    if not (table and table.rows):
        raise _no_train()
    on_rows(opened.rows - table.rows)
    job = CountJob(opened.reader, metadata.row_splits, strata, list(frequencies))
    good = trained = 0
    for done in executor.run(_count, job, table.tasks(_TASK_BYTES, executor.workers)):
        good, trained = good + done.good, trained + done.trained
        for total, counts in zip(frequencies.values(), done.counts, strict=False):
            total.add_total(counts)
        on_rows(done.rows)
    if good and not trained:
        raise _no_train()
    return frequencies


def _no_train() -> InputError:
    return InputError(f"`fit` counts the split named {TRAIN}, which has no rows. Check `splits`.")


def _count(job: CountJob, spans: Spans) -> Iterator[Counted]:
    left, frequencies = sum(span.rows for span in spans), list(map(Frequencies, job.columns))
    for batch in job.reader.read_all(spans):
        mask, counts, left = batch.kept, [], left - len(batch.kept)
        if job.splits:
            mask = assign(job.splits, job.strata, batch, None).get(TRAIN, mask & False)
        for column, feature in zip(frequencies, batch.features, strict=False):
            column.add_texts(feature.values if mask.all() else feature.values.filter(arrays.to_arrow(mask)))
        if not left or sum(column.size for column in frequencies) > _MAX_COUNT_BYTES:
            counts = [column.total() for column in frequencies]
            frequencies = list(map(Frequencies, job.columns))
        yield Counted(len(batch.kept), int(batch.kept.sum()), int(mask.sum()), counts)
