"""Shuffle, split and run a stage: encode all rows into spill files, which the shard tasks then read."""

from collections.abc import Iterator

from tfr.inputs.ranges import bundles_by_task, even_ranges, size_of
from tfr.inputs.spans import Opened
from tfr.metadata.model import Metadata
from tfr.stages.shuffle.keys import KeyJob, ScatterTask, keyed_records
from tfr.stages.shuffle.spill import SpillReader, SpillTable
from tfr.stages.shuffle.spiller import OnReport, Pile, Spilled, Spiller
from tfr.stages.stage import Stage
from tfr.storage.urls import natural_key


def scatter_tasks(
    opened: Opened, spill_bytes: int, workers: int, bundle_bytes: int = 0
) -> Iterator[ScatterTask]:
    """With the `bundle_bytes` of a stage, each task has whole lots."""
    first = 0
    for split, table in opened.tables.items():
        runs: Iterator[list[int]]
        if bundle_bytes:
            # Small tasks reuse their memory, and large ones make fewer files.
            runs = bundles_by_task(table, bundle_bytes, min(spill_bytes // 3, size_of(table) // 64), workers)
        else:
            runs = map(list, even_ranges(table, spill_bytes * 2 // 3, workers))  # records outgrow their text
        for cuts in runs:
            yield ScatterTask(table.locate(cuts[0], cuts[-1]), split, [first + cut for cut in cuts])
        first += table.rows


def scatter(
    opened: Opened, job: KeyJob, stage: Stage | None, spiller: Spiller, on_report: OnReport
) -> dict[Pile, Spilled]:
    """Spill a record for each row, or those that a stage makes of the rows."""
    bundle_bytes, buckets = (stage.bundle_bytes, opened.size >> 16) if stage else (0, opened.rows // 32)
    tasks = scatter_tasks(opened, spiller.spill_bytes, spiller.executor.workers, bundle_bytes)
    return spiller.run(keyed_records, (job, stage), tasks, buckets, on_report)


def tables_of(
    piles: dict[Pile, Spilled], metadata: Metadata, spiller: Spiller
) -> tuple[dict[str | None, SpillTable], SpillReader]:
    """Each split's records in their final order, and a reader for them."""
    declared: list[Pile] = [*metadata.splits.names] if metadata.splits else []
    names = [name for name in declared if name in piles] or sorted(piles, key=lambda n: natural_key(n or ""))
    is_mixed = metadata.convert.shuffle or metadata.convert.record_per  # then each file has all buckets
    files = [file for n in names for file in (spiller.regrouped(piles[n]) if is_mixed else piles[n]).files]
    tables = {name: SpillTable(name, piles[name].counts, spiller.spill_bytes) for name in names}
    return tables, SpillReader(files, spiller.access, spiller.spill_bytes)
