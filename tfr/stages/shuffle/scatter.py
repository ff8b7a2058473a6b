"""The scatter: the first pass of a shuffle, split or stage. It encodes all rows into spill files."""

from collections.abc import Iterator

from tfr.inputs.ranges import bundles_by_task, even_ranges, size_of
from tfr.inputs.spans import Opened
from tfr.metadata.model import Metadata
from tfr.stages.shuffle.keys import KeyJob, ScatterTask, keyed_records
from tfr.stages.shuffle.spill import SpillReader, SpillTable
from tfr.stages.shuffle.spiller import OnReport, SetName, Spiller, SpillSet
from tfr.stages.stage import Stage
from tfr.storage.urls import natural_key


def scatter_tasks(
    opened: Opened, spill_bytes: int, workers: int, bundle_bytes: int = 0
) -> Iterator[ScatterTask]:
    """Cut the input into tasks. With a stage's `bundle_bytes`, each task has whole bundles."""
    first = 0
    for split, table in opened.tables.items():
        task_cuts: Iterator[list[int]]
        if bundle_bytes:
            # Small tasks reuse their memory, and large ones make fewer files.
            task_cuts = bundles_by_task(
                table, bundle_bytes, min(spill_bytes // 3, size_of(table) // 64), workers
            )
        else:
            # Leave room, since records are larger than their text.
            task_cuts = map(list, even_ranges(table, spill_bytes * 2 // 3, workers))
        for cuts in task_cuts:
            yield ScatterTask(table.locate(cuts[0], cuts[-1]), split, [first + cut for cut in cuts])
        first += table.rows


def scatter(
    opened: Opened, job: KeyJob, stage: Stage | None, spiller: Spiller, on_report: OnReport
) -> dict[SetName, SpillSet]:
    """Spill a record for each row, or the records that `stage` makes from the rows."""
    bundle_bytes, bins = (stage.bundle_bytes, opened.size >> 16) if stage else (0, opened.rows // 32)
    tasks = scatter_tasks(opened, spiller.spill_bytes, spiller.executor.workers, bundle_bytes)
    return spiller.run(keyed_records, (job, stage), tasks, bins, on_report)


def tables_of(
    spill_sets: dict[SetName, SpillSet], metadata: Metadata, spiller: Spiller
) -> tuple[dict[str | None, SpillTable], SpillReader]:
    """Return a table of each split's records in their final order, and a reader for them."""
    declared: list[SetName] = [*metadata.splits.names] if metadata.splits else []
    names = [name for name in declared if name in spill_sets] or sorted(
        spill_sets, key=lambda n: natural_key(n or "")
    )
    is_mixed = metadata.convert.shuffle or metadata.convert.record_per  # then each file spans all bins
    files = [
        file
        for n in names
        for file in (spiller.regrouped(spill_sets[n]) if is_mixed else spill_sets[n]).files
    ]
    tables = {name: SpillTable(name, spill_sets[name].counts, spiller.spill_bytes) for name in names}
    return tables, SpillReader(files, spiller.access, spiller.spill_bytes)
