"""Find the rows that equal an earlier row, so that all later passes skip them.

Two rows count as equal if the 128-bit hashes of their values are equal.

1. `_hash` spills each row's hash and number. The first half of the hash is the spill key, so equal rows
   land in the same bin. The *entry* is the second half and the row number.
2. `_compare` reads the bins, and flags every row of each hash except the one with the lowest number.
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
from tfr.stages.shuffle.keys import ScatterTask, ordered_keys
from tfr.stages.shuffle.row_flags import RowFlags
from tfr.stages.shuffle.scatter import scatter_tasks
from tfr.stages.shuffle.spill import BinReader, SpillFile
from tfr.stages.shuffle.spiller import BinTask, KeyedBatch, Spiller
from tfr.storage import Access

_HASHES, _DUPLICATES = "/hashes", "/duplicates"


def find_duplicates(opened: Opened, spiller: Spiller, on_rows: Callable[[int], None]) -> RowFlags | None:
    """Flag the duplicates, or return None if there are none. `opened` must be reading for `dedup`.

    Bad rows are ignored: they are not duplicates, and don't make a later row a duplicate.
    """
    workers, bins = spiller.executor.workers, opened.rows // 1024
    tasks = scatter_tasks(opened, spiller.spill_bytes, workers)
    spill_sets = spiller.run(_hash, (opened.reader, opened.rows), tasks, bins, lambda _, n, size: on_rows(n))
    found = [spill_sets[_DUPLICATES]] if _DUPLICATES in spill_sets else []
    if _HASHES in spill_sets:
        hashes = spiller.regrouped(spill_sets[_HASHES])
        sizes = hashes.counts[:, 1]
        bin_tasks = hashes.tasks(sizes, min(spiller.spill_bytes / 8, sizes.sum() / workers + sizes.max()))
        context = hashes.files, spiller.access, opened.rows
        found += spiller.run(_compare, context, bin_tasks, bins, lambda *_: None).values()
        spiller.discard(hashes.files)
    if not found:
        return None
    return RowFlags.of(
        found[0]._replace(files=[file for flagged in found for file in flagged.files]), opened, spiller
    )


def _hash(context: tuple[BatchReader, int], task: ScatterTask) -> Iterator[KeyedBatch]:
    (reader, rows), first = context, task.position
    for batch in reader.read_all(task.row_range):
        count, compared = len(batch.kept), np.flatnonzero(_are_compared(batch))
        records = batch.records
        if batch.keys or records is None:
            records = encode_unnamed(batch.features, count)
        digests = np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, arrays.each(records))), "<u8")
        keys, second_halves = digests[::2].take(compared), digests[1::2].take(compared)
        entries = np.stack([second_halves, (compared + first).astype(np.uint64)], axis=1)
        # Flag the duplicates within the batch now, so that a very common row can't overfill its bin.
        is_new = np.ones(len(keys), bool)
        is_new[repeats := _repeats(keys, entries)] = False
        hashes = _HASHES, keys[is_new], arrays.fixed_width(entries[is_new])
        yield KeyedBatch(count, [hashes, _flags(entries[repeats, 1], rows)])
        first += count


def _are_compared(batch: Batch) -> Mask:
    """The good rows with a value in a `dedup` column. Otherwise all rows without an id would be equal."""
    if not batch.keys:
        return batch.kept
    mask: Mask = batch.kept & np.any([arrays.filled(key.values) for key in batch.keys], axis=0)
    return mask


def _compare(context: tuple[list[SpillFile], Access, int], task: BinTask) -> Iterator[KeyedBatch]:
    files, access, rows = context
    reader = BinReader(files, task.bins, access)
    records = reader.read(np.arange(len(reader.keys)))[0]
    entries = np.frombuffer(arrays.bytes_of(records), "<u8").reshape(-1, 2)
    yield KeyedBatch(0, [_flags(entries[_repeats(reader.keys, entries), 1], rows)])


def _repeats(keys: Numbers, entries: Numbers) -> Numbers:
    """Return the indices of the rows that have the same hash as a row with a lower number."""
    order = keys.argsort()
    equals_next = np.diff(keys.take(order)) == 0
    tied = order[np.append(equals_next, False) | np.append(False, equals_next)] if len(keys) else order
    tied = tied.take(np.lexsort((entries[tied, 1], entries[tied, 0], keys.take(tied))))
    repeats: Numbers = tied[1:][(np.diff(keys.take(tied)) == 0) & (np.diff(entries[tied, 0]) == 0)]
    return repeats


def _flags(numbers: Numbers, rows: int) -> tuple[str, Numbers, pa.Array]:
    return _DUPLICATES, ordered_keys(numbers, rows), arrays.binary(np.zeros(len(numbers) + 1, np.int64), b"")
