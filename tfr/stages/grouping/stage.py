"""The passes of `record_per`.

1. `spill_rows` spills the parsed rows by a hash of their key, so all rows of a group land in one bin.
2. `spill_groups` reads the bins, and spills one record for each group, as a shuffle does for each row.
3. If any groups were rejected, their rows are read again from the input, to list them as rejects.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.batch import RejectKind, Tally
from tfr.columns.base import MAX_ROW_BYTES, distinct_cells
from tfr.columns.grouping import rows_with_items
from tfr.inputs.batches import reject_of
from tfr.inputs.encoded import encode_batch
from tfr.inputs.spans import BatchReader, Opened
from tfr.records.frame import checksums
from tfr.stages.grouping.groups import BAD, KEY, NUMBER, Groups, RejectReason
from tfr.stages.grouping.rows import Rows, serialised
from tfr.stages.shuffle.keys import KeyJob, ScatterTask, by_split, ordered_keys
from tfr.stages.shuffle.row_flags import RowFlags
from tfr.stages.shuffle.scatter import scatter_tasks
from tfr.stages.shuffle.spill import BinReader, SpillFile
from tfr.stages.shuffle.spiller import BinTask, KeyedBatch, OnReport, SetName, Spiller, SpillSet
from tfr.stages.shuffle.splits import assign, mix
from tfr.storage import Access

_AT_FAULT, _OTHERS = "/at fault", "/others"
_PARTS = 8  # a task is processed in this many parts, so that its arrays stay small
_ROWS_WITH_FILES = 2000  # the most rows in a task, if cells name files


class _Job(NamedTuple):
    keys: KeyJob
    files: list[SpillFile]
    access: Access
    layout: str
    part_bytes: int
    starts: dict[str | None, int]  # the first row of each of the input's tables


def spill_rows(opened: Opened, spiller: Spiller, on_report: OnReport) -> tuple[str, SpillSet] | None:
    """Return the layout of the rows and their spill set, or None if no row has a key."""
    tasks = scatter_tasks(opened, spiller.spill_bytes // 2, spiller.executor.workers)
    spill_sets = spiller.run(_spill_rows, opened.reader, tasks, opened.rows // 32, on_report)
    # There is at most one spill set, and its name is "/" plus the layout.
    return next((((name or "")[1:], spiller.regrouped(rows)) for name, rows in spill_sets.items()), None)


def spill_groups(
    opened: Opened, keys: KeyJob, layout: str, rows: SpillSet, spiller: Spiller, on_report: OnReport
) -> dict[SetName, SpillSet]:
    """Make a record from each group, and return a spill set for each split."""
    tables, workers = opened.tables, spiller.executor.workers
    starts = arrays.offsets_from(np.array([table.rows for table in tables.values()])).tolist()
    counts, sizes = rows.counts.T
    budget = min(spiller.spill_bytes, MAX_ROW_BYTES)
    job = _Job(
        keys, rows.files, spiller.access, layout, budget // _PARTS, dict(zip(tables, starts, strict=False))
    )
    if opened.reader.columns.file_groups:
        budget = min(budget, _ROWS_WITH_FILES * sizes.sum() // counts.sum())
    bin_tasks = rows.tasks(sizes, min(budget, sizes.sum() / (4 * workers)))
    spill_sets = spiller.run(_spill_groups, job, bin_tasks, opened.rows // 32, on_report)
    spiller.discard(rows.files)
    # List the rows at fault before the rest of their groups, in an error and in the rejects file.
    for number, name in enumerate((_AT_FAULT, _OTHERS), 1):
        if name in spill_sets:
            context = opened.reader, RowFlags.of(spill_sets.pop(name), opened, spiller)
            tasks = scatter_tasks(opened, spiller.spill_bytes, workers)
            later = (task._replace(cuts=[number * opened.rows + task.position]) for task in tasks)
            spiller.run(_rejects, context, later, 0, on_report)
    return spill_sets


def _spill_rows(reader: BatchReader, task: ScatterTask) -> Iterator[KeyedBatch]:
    first, grouping = task.position, reader.columns.grouping
    assert grouping
    for batch in reader.read_all(task.row_range):
        count, (key, order) = len(batch.kept), (feature.values for feature in batch.keys)
        states = np.where(batch.kept, rows_with_items(grouping, batch.features, count), BAD)
        numbers = arrays.to_arrow(np.arange(first, first + count) << 2 | states)
        others = (feature.values for feature in (*batch.split_keys, *batch.features))
        layout, rows = serialised([numbers, key, order, *others], count)
        hashes = mix(checksums(arrays.with_valid(key, None)).astype(np.uint64))
        if key.null_count:  # duplicates, and bad rows whose group is not known
            hashes, rows = hashes[has_key := arrays.valid_of(key)], rows.filter(arrays.to_arrow(has_key))
        yield KeyedBatch(count, [(f"/{layout}", hashes, rows)], batch.tally, batch.rejects)
        first += count


def _spill_groups(job: _Job, task: BinTask) -> Iterator[KeyedBatch]:
    if task.size > MAX_ROW_BYTES:
        yield from _without_huge_groups(job, task)
        return
    reader = BinReader(job.files, task.bins, job.access)
    low, high, count = int(reader.keys.min()), int(reader.keys.max()), task.size // job.part_bytes + 1
    parts = (reader.keys - np.uint64(low)) // np.uint64(min((high - low) // count + 1, 2**64 - 1))
    for number in range(count + 1):
        if len(part := np.flatnonzero(parts == number)):
            yield from _records(job, reader.read(part)[0])


def _without_huge_groups(job: _Job, task: BinTask) -> Iterator[KeyedBatch]:
    """Read an oversized bin twice, file by file: to measure its groups, then to keep those that fit."""

    def pieces() -> Iterator[tuple[pa.Array, Rows, list[bytes], Numbers]]:
        for file in job.files:
            if len((reader := BinReader([file], task.bins, job.access)).keys):
                rows = Rows(job.layout, records := reader.read(np.arange(len(reader.keys)))[0])
                keys, group_of = distinct_cells(rows.values(KEY))
                yield records, rows, keys.to_pylist(), group_of

    sizes, kept = Counter[bytes](), []
    for records, _, keys, group_of in pieces():
        group_bytes = np.bincount(group_of, np.diff(arrays.offsets_of(records))).astype(np.int64)
        sizes.update(dict(zip(keys, group_bytes.tolist(), strict=True)))
    reason = f"the rows with this {_key(job)!r:.80} have more than 64 MiB, the limit for a record"
    for records, rows, keys, group_of in pieces():
        is_huge = np.array([sizes[key] > MAX_ROW_BYTES for key in keys]).take(group_of)
        kept.append(records.filter(arrays.to_arrow(~is_huge)))
        numbers = rows.numbers(NUMBER)[is_huge]
        yield KeyedBatch(
            len(numbers),
            [_flags(job, _AT_FAULT, numbers[numbers & 3 != BAD] >> 2, RejectReason(None, reason))],
        )
    if len(records := pa.concat_arrays(kept)):
        yield from _records(job, records)


def _records(job: _Job, records: pa.Array) -> Iterator[KeyedBatch]:
    keys, starts = job.keys, np.array(list(job.starts.values()))
    groups = Groups(Rows(job.layout, records), keys.reader.columns, starts)
    for batch, numbers in groups.records():
        if keys.splits:
            masks = assign(keys.splits, keys.strata, batch, None)
        else:
            tables = starts.searchsorted(numbers, "right") - 1
            masks = {split: batch.kept & (tables == n) for n, split in enumerate(job.starts)}
        yield by_split(keys, numbers, batch, encode_batch(batch).records, masks)._replace(rows=0)
    others = RejectReason(None, f"another row with this {_key(job)!r:.80} is bad")
    faults = arrays.binary_from(list(map(msgspec.json.encode, groups.reasons.values())))
    at_fault = _AT_FAULT, ordered_keys(groups.numbers[list(groups.reasons)], keys.rows), faults
    yield KeyedBatch(
        len(records), [at_fault, _flags(job, _OTHERS, groups.numbers.take(groups.others()), others)]
    )


def _key(job: _Job) -> str | None:
    return job.keys.reader.columns.convert.record_per


def _flags(job: _Job, name: str, numbers: Numbers, reason: RejectReason) -> tuple[str, Numbers, pa.Array]:
    encoded = arrays.binary_from([msgspec.json.encode(reason)] * len(numbers))
    return name, ordered_keys(numbers, job.keys.rows), encoded


def _rejects(context: tuple[BatchReader, RowFlags], task: ScatterTask) -> Iterator[KeyedBatch]:
    """Read the rejected rows again, to get their line numbers and text."""
    (reader, flags), end = context, 0
    found, decode = flags.contents(task.row_range), msgspec.json.Decoder(RejectReason).decode
    blocks, entry = reader.blocks_in(task.row_range), next(found, None)
    while entry:
        start, end, rejects = end, end + len((block := next(blocks)).lines), []
        while entry and entry[0] < end:
            row, why = entry[0] - start, decode(entry[1])
            kind: RejectKind = "value" if why.column else "row"
            rejects.append(reject_of(block, row, why.column, why.reason, kind))
            entry = next(found, None)
        if rejects:
            yield KeyedBatch(0, [], Tally(rejected={block.url: len(rejects)}), rejects)
