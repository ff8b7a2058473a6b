"""Find the rows that equal an earlier one, so that all later passes leave them out.

Rows count as equal if a 128-bit hash of their values is. Half of it is the key in the spill files.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import xxhash

from tfr import arrays
from tfr.arrays import Mask, Numbers
from tfr.batch import Batch
from tfr.inputs.spans import BatchReader, Opened
from tfr.records.encode import encode_unnamed
from tfr.stages.shuffle.keys import ScatterTask, in_order
from tfr.stages.shuffle.scatter import scatter_tasks
from tfr.stages.shuffle.spill import BucketRun, SpillFile
from tfr.stages.shuffle.spiller import Keyed, Run, Spiller
from tfr.stages.shuffle.verdicts import Verdicts
from tfr.storage import Access

_HASHES, _LATER = "/hashes", "/duplicates"


def find_duplicates(opened: Opened, spiller: Spiller, on_rows: Callable[[int], None]) -> Verdicts | None:
    """The reader's purpose is `dedup`. A bad row is no duplicate, and makes none of a later row."""
    workers, buckets = spiller.executor.workers, opened.rows // 1024
    tasks = scatter_tasks(opened, spiller.spill_bytes, workers)
    piles = spiller.run(_hash, (opened.reader, opened.rows), tasks, buckets, lambda _, n, size: on_rows(n))
    found = [piles[_LATER]] if _LATER in piles else []
    if _HASHES in piles:
        hashes = spiller.regrouped(piles[_HASHES])
        sizes = hashes.counts[:, 1]
        runs = hashes.runs(sizes, min(spiller.spill_bytes / 8, sizes.sum() / workers + sizes.max()))
        context = hashes.files, spiller.access, opened.rows
        found += spiller.run(_compare, context, runs, buckets, lambda *_: None).values()
        spiller.discard(hashes.files)
    if not found:
        return None
    return Verdicts.of(
        found[0]._replace(files=[file for own in found for file in own.files]), opened, spiller
    )


def _hash(context: tuple[BatchReader, int], task: ScatterTask) -> Iterator[Keyed]:
    (reader, rows), first = context, task.position
    for batch in reader.read_all(task.row_range):
        count, places = len(batch.kept), np.flatnonzero(_are_compared(batch))
        records = batch.records
        if batch.keys or records is None:
            records = encode_unnamed(batch.features, count)
        digests = np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, arrays.each(records))), "<u8")
        keys, rest = digests[::2].take(places), digests[1::2].take(places)
        entries = np.stack([rest, (places + first).astype(np.uint64)], axis=1)
        # Those within a batch go now, so that no key is in the files more often than there are batches.
        is_new = np.ones(len(keys), bool)
        is_new[later := _later(keys, entries)] = False
        hashes = _HASHES, keys[is_new], arrays.fixed_width(entries[is_new])
        yield Keyed(count, [hashes, _judged(entries[later, 1], rows)])
        first += count


def _are_compared(batch: Batch) -> Mask:
    """Rows that have no value in the columns of `dedup` are not equal, or all without an id would go."""
    if not batch.keys:
        return batch.kept
    mask: Mask = batch.kept & np.any([arrays.filled(own.values) for own in batch.keys], axis=0)
    return mask


def _compare(context: tuple[list[SpillFile], Access, int], task: Run) -> Iterator[Keyed]:
    files, access, rows = context
    run = BucketRun(files, task.buckets, access)
    records = run.read(np.arange(len(run.keys)))[0]
    entries = np.frombuffer(arrays.bytes_of(records), "<u8").reshape(-1, 2)
    yield Keyed(0, [_judged(entries[_later(run.keys, entries), 1], rows)])


def _later(keys: Numbers, entries: Numbers) -> Numbers:
    """The places of the rows that repeat another. An entry is the rest of a row's hash, and its number."""
    order = keys.argsort()
    as_next = np.diff(keys.take(order)) == 0
    tied = order[np.append(as_next, False) | np.append(False, as_next)] if len(keys) else order
    tied = tied.take(np.lexsort((entries[tied, 1], entries[tied, 0], keys.take(tied))))
    later: Numbers = tied[1:][(np.diff(keys.take(tied)) == 0) & (np.diff(entries[tied, 0]) == 0)]
    return later


def _judged(numbers: Numbers, rows: int) -> tuple[str, Numbers, pa.Array]:
    return _LATER, in_order(numbers, rows), arrays.binary(np.zeros(len(numbers) + 1, np.int64), b"")
