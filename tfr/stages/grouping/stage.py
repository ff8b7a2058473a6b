"""The passes: spill the rows by a hash of their key, spill a record for each group, and list the rejects."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.batch import Fault, Tally
from tfr.columns.base import MAX_ROW_BYTES, distinct_cells
from tfr.columns.grouping import are_items
from tfr.inputs.batches import reject_of
from tfr.inputs.encoded import encode_batch
from tfr.inputs.spans import BatchReader, Opened
from tfr.records.frame import checksums
from tfr.stages.grouping.groups import BAD, KEY, NUMBER, Groups, Verdict
from tfr.stages.grouping.rows import Rows, serialised
from tfr.stages.shuffle.keys import KeyJob, ScatterTask, by_split, in_order
from tfr.stages.shuffle.scatter import scatter_tasks
from tfr.stages.shuffle.spill import BucketRun, SpillFile
from tfr.stages.shuffle.spiller import Keyed, OnReport, Pile, Run, Spilled, Spiller
from tfr.stages.shuffle.splits import assign, mix
from tfr.stages.shuffle.verdicts import Verdicts
from tfr.storage import Access

_AT_FAULT, _OTHERS = "/at fault", "/others"
_PARTS = 8  # of a task, so that the arrays of each stay small
_ROWS_WITH_FILES = 2000  # in a task


class _Job(NamedTuple):
    keys: KeyJob
    files: list[SpillFile]
    access: Access
    layout: str
    part_bytes: int
    starts: dict[str | None, int]  # the first row of each of the input's tables


def spill_rows(opened: Opened, spiller: Spiller, on_report: OnReport) -> tuple[str, Spilled] | None:
    """Return the layout of the rows and their pile, unless no row has a key."""
    tasks = scatter_tasks(opened, spiller.spill_bytes // 2, spiller.executor.workers)
    piles = spiller.run(_spill_rows, opened.reader, tasks, opened.rows // 32, on_report)
    return next((((name or "")[1:], spiller.regrouped(own)) for name, own in piles.items()), None)


def spill_groups(
    opened: Opened, keys: KeyJob, layout: str, rows: Spilled, spiller: Spiller, on_report: OnReport
) -> dict[Pile, Spilled]:
    """Return each split's records."""
    tables, workers = opened.tables, spiller.executor.workers
    starts = arrays.offsets_from(np.array([table.rows for table in tables.values()])).tolist()
    counts, sizes = rows.counts.T
    budget = min(spiller.spill_bytes, MAX_ROW_BYTES)
    job = _Job(
        keys, rows.files, spiller.access, layout, budget // _PARTS, dict(zip(tables, starts, strict=False))
    )
    if opened.reader.columns.file_groups:
        budget = min(budget, _ROWS_WITH_FILES * sizes.sum() // counts.sum())
    runs = rows.runs(sizes, min(budget, sizes.sum() / (4 * workers)))
    piles = spiller.run(_spill_groups, job, runs, opened.rows // 32, on_report)
    spiller.discard(rows.files)
    # The causes come first, in a run that fails and in the rejects file.
    for number, name in enumerate((_AT_FAULT, _OTHERS), 1):
        if name in piles:
            context = opened.reader, Verdicts.of(piles.pop(name), opened, spiller)
            tasks = scatter_tasks(opened, spiller.spill_bytes, workers)
            later = (task._replace(cuts=[number * opened.rows + task.position]) for task in tasks)
            spiller.run(_rejects, context, later, 0, on_report)
    return piles


def _spill_rows(reader: BatchReader, task: ScatterTask) -> Iterator[Keyed]:
    first, grouping = task.position, reader.columns.grouping
    assert grouping
    for batch in reader.read_all(task.row_range):
        count, (key, order) = len(batch.kept), (own.values for own in batch.keys)
        states = np.where(batch.kept, are_items(grouping, batch.features, count), BAD)
        numbers = arrays.to_arrow(np.arange(first, first + count) << 2 | states)
        others = (own.values for own in (*batch.split_keys, *batch.features))
        layout, rows = serialised([numbers, key, order, *others], count)
        hashes = mix(checksums(arrays.with_valid(key, None)).astype(np.uint64))
        if key.null_count:  # duplicates, and bad rows of no known group
            hashes, rows = hashes[has_key := arrays.valid_of(key)], rows.filter(arrays.to_arrow(has_key))
        yield Keyed(count, [(f"/{layout}", hashes, rows)], batch.tally, batch.rejects)
        first += count


def _spill_groups(job: _Job, task: Run) -> Iterator[Keyed]:
    if task.size > MAX_ROW_BYTES:
        yield from _without_huge_groups(job, task)
        return
    run = BucketRun(job.files, task.buckets, job.access)
    low, high, count = int(run.keys.min()), int(run.keys.max()), task.size // job.part_bytes + 1
    parts = (run.keys - np.uint64(low)) // np.uint64(min((high - low) // count + 1, 2**64 - 1))
    for number in range(count + 1):
        if len(part := np.flatnonzero(parts == number)):
            yield from _records(job, run.read(part)[0])


def _without_huge_groups(job: _Job, task: Run) -> Iterator[Keyed]:
    """Read a bucket twice, a file at a time, and hold only the groups that are within the limit."""

    def pieces() -> Iterator[tuple[pa.Array, Rows, list[bytes], Numbers]]:
        for file in job.files:
            if len((run := BucketRun([file], task.buckets, job.access)).keys):
                rows = Rows(job.layout, records := run.read(np.arange(len(run.keys)))[0])
                keys, owners = distinct_cells(rows.values(KEY))
                yield records, rows, keys.to_pylist(), owners

    sizes, held = Counter[bytes](), []
    for records, _, keys, owners in pieces():
        own = np.bincount(owners, np.diff(arrays.offsets_of(records))).astype(np.int64)
        sizes.update(dict(zip(keys, own.tolist(), strict=True)))
    reason = f"the rows with this {_key(job)!r:.80} have more than 64 MiB, the limit for a record"
    for records, rows, keys, owners in pieces():
        is_huge = np.array([sizes[key] > MAX_ROW_BYTES for key in keys]).take(owners)
        held.append(records.filter(arrays.to_arrow(~is_huge)))
        numbers = rows.numbers(NUMBER)[is_huge]
        yield Keyed(
            len(numbers), [_judged(job, _AT_FAULT, numbers[numbers & 3 != BAD] >> 2, Verdict(None, reason))]
        )
    if len(records := pa.concat_arrays(held)):
        yield from _records(job, records)


def _records(job: _Job, records: pa.Array) -> Iterator[Keyed]:
    keys, starts = job.keys, np.array(list(job.starts.values()))
    groups = Groups(Rows(job.layout, records), keys.reader.columns, starts)
    for batch, numbers in groups.records():
        if keys.splits:
            masks = assign(keys.splits, keys.strata, batch, None)
        else:
            tables = starts.searchsorted(numbers, "right") - 1
            masks = {split: batch.kept & (tables == n) for n, split in enumerate(job.starts)}
        yield by_split(keys, numbers, batch, encode_batch(batch).records, masks)._replace(rows=0)
    others = Verdict(None, f"another row with this {_key(job)!r:.80} is bad")
    faults = arrays.binary_from(list(map(msgspec.json.encode, groups.verdicts.values())))
    at_fault = _AT_FAULT, in_order(groups.numbers[list(groups.verdicts)], keys.rows), faults
    yield Keyed(len(records), [at_fault, _judged(job, _OTHERS, groups.numbers.take(groups.others()), others)])


def _key(job: _Job) -> str | None:
    return job.keys.reader.columns.convert.record_per


def _judged(job: _Job, pile: str, numbers: Numbers, verdict: Verdict) -> tuple[str, Numbers, pa.Array]:
    verdicts = arrays.binary_from([msgspec.json.encode(verdict)] * len(numbers))
    return pile, in_order(numbers, job.keys.rows), verdicts


def _rejects(context: tuple[BatchReader, Verdicts], task: ScatterTask) -> Iterator[Keyed]:
    """Read the rejected rows once more, for their lines and their text."""
    (reader, verdicts), end = context, 0
    found, decode = verdicts.contents(task.row_range), msgspec.json.Decoder(Verdict).decode
    blocks, entry = reader.blocks_in(task.row_range), next(found, None)
    while entry:
        start, end, rejects = end, end + len((block := next(blocks)).lines), []
        while entry and entry[0] < end:
            row, verdict = entry[0] - start, decode(entry[1])
            kind: Fault = "value" if verdict.column else "row"
            rejects.append(reject_of(block, row, verdict.column, verdict.reason, kind))
            entry = next(found, None)
        if rejects:
            yield Keyed(0, [], Tally(rejected={block.url: len(rejects)}), rejects)
