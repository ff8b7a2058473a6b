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
_HELD_BYTES = 64 << 20  # of counts, in a worker


class CountJob(NamedTuple):
    reader: BatchReader
    splits: Splits | None  # None if all rows of a task count
    strata: Strata | None
    columns: list[str]  # those with `fit`


class Counted(NamedTuple):
    rows: int  # that were read
    good: int
    trained: int  # those that count
    counts: list[Counts]  # for each column, of these rows and earlier ones; none if they come later


def count_values(
    opened: Opened,
    metadata: Metadata,
    strata: Strata | None,
    executor: Executor,
    on_rows: Callable[[int], None],
) -> dict[str, Frequencies]:
    """Count with the counting reader in `opened`. Bad rows are passed over, and reported when writing."""
    frequencies = {column.name: Frequencies(column.name) for column in metadata.fitted}
    table = opened.tables.get(None) or opened.tables.get(TRAIN)
    if not (table and table.rows):
        raise _no_train()
    on_rows(opened.rows - table.rows)
    job = CountJob(opened.reader, metadata.row_splits, strata, list(frequencies))
    good = trained = 0
    for done in executor.run(_count, job, table.tasks(_TASK_BYTES, executor.workers)):
        good, trained = good + done.good, trained + done.trained
        for own, counts in zip(frequencies.values(), done.counts, strict=False):
            own.add_total(counts)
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
        for own, feature in zip(frequencies, batch.features, strict=False):
            own.add_texts(feature.values if mask.all() else feature.values.filter(arrays.to_arrow(mask)))
        if not left or sum(own.size for own in frequencies) > _HELD_BYTES:
            counts = [own.total() for own in frequencies]
            frequencies = list(map(Frequencies, job.columns))
        yield Counted(len(batch.kept), int(batch.kept.sum()), int(mask.sum()), counts)
