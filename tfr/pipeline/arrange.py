"""Put the records of each split into their final order: group, pack, split and shuffle as the run asks."""

from collections.abc import Callable, Mapping
from typing import Any

from tfr.dataset.task_report import TaskReport
from tfr.errors import InputError
from tfr.events import Advanced, Began, Listener
from tfr.inputs.base import Table
from tfr.inputs.encoded import EncodedReader, Encoder
from tfr.metadata.model import Metadata
from tfr.pipeline.preparation import Prepared
from tfr.stages.choice import stage_of
from tfr.stages.shuffle.keys import KeyJob
from tfr.stages.shuffle.scatter import scatter, tables_of
from tfr.stages.shuffle.spiller import OnReport


def arrange(
    metadata: Metadata, prepared: Prepared, add: Callable[[TaskReport], None], tell: Listener
) -> tuple[Mapping[str | None, Table[Any]], EncodedReader[Any]]:
    """Return a table for each split, and a reader of their records.

    If the run needs spill files, this writes them, and `add` gets the counts and rejects of that pass.
    """
    opened, spiller, convert = prepared.opened, prepared.spiller, metadata.convert
    if not spiller:
        return {s: table for s, table in opened.tables.items() if table.rows}, Encoder(opened.reader)

    def reporting(began: Began) -> OnReport:
        def on_report(report: TaskReport, rows: int, size: int) -> None:
            add(report)
            tell(Advanced(began.stage, rows, size))

        tell(began)
        return on_report

    seed, stage = convert.seed if convert.shuffle else None, stage_of(opened.reader.columns)
    job = KeyJob(opened.reader, metadata.row_splits, prepared.strata, seed, opened.rows)
    if convert.record_per:
        from tfr.stages.grouping.stage import spill_groups, spill_rows

        rows = spill_rows(opened, spiller, reporting(Began("group", opened.rows)))
        assert rows  # otherwise every row was bad, and the run has already failed
        on_report = reporting(Began("join", int(rows[1].counts[:, 0].sum())))
        spill_sets = spill_groups(opened, job, *rows, spiller, on_report)
    else:
        name = stage.name if stage else "shuffle" if convert.shuffle else "split"
        spill_sets = scatter(opened, job, stage, spiller, reporting(Began(name, opened.rows)))
    if stage and not spill_sets:
        raise InputError(stage.empty_error)
    return tables_of(spill_sets, metadata, spiller)
