"""Spill files: records sorted by a 64-bit key, to be merged by ranges of keys.

A key's top bits give its bucket. A file holds, one after another: an index with the rows and bytes
before each of its buckets, each record's key and length, and the records. So any run of buckets is
three ranged reads, and the number of files grows only with the size of the data.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.batch import Cutter, Encoded, Tally
from tfr.execution.threads import in_threads
from tfr.inputs.streams import read_stored
from tfr.storage import Access, Entry, is_gcs, store_for

_PAIR = 16  # bytes in a row of the index or of the keys
_BLOCK_BYTES = 2 << 20


class SpillFile(NamedTuple):
    entry: Entry
    split: str | None
    buckets: range
    rows: int


def write_spill(
    url: str, access: Access, split: str | None, keys: Numbers, records: pa.Array, buckets: int
) -> tuple[SpillFile, Numbers]:
    """Write records to one spill file, sorted by key. Return the rows and bytes in each bucket."""
    order = keys.argsort()
    keys, lengths = keys.take(order), np.diff(arrays.offsets_of(records)).take(order)
    numbers = ((keys >> 32) * np.uint64(buckets) >> 32).astype(np.int64)
    own = range(int(numbers[0]), int(numbers[-1]) + 1)
    rows = numbers.searchsorted(np.arange(own.start, own.stop + 1))
    index = np.stack([rows, arrays.offsets_from(lengths)[rows]], axis=1)
    pairs = np.stack([keys.view(np.int64), lengths], axis=1)
    pieces = chain(
        [index.data.cast("B"), pairs.data.cast("B")], map(arrays.bytes_of, _in_order(records, order))
    )
    entry = store_for(url, access).write(url, pieces)
    return SpillFile(entry, split, own, len(keys)), np.diff(index, axis=0)


def _in_order(records: pa.Array, order: Numbers) -> Iterator[pa.Array]:
    """Yield the records in `order`, in blocks small enough to stay in the processor's cache."""
    blocks = np.array_split(order, len(arrays.bytes_of(records)) // _BLOCK_BYTES + 1)
    return (arrays.take(records, block) for block in blocks if len(block))


class SpillPlace(NamedTuple):
    split: str | None
    runs: list[range]  # of buckets; each fits in memory
    skip: int  # rows of the first bucket


class SpillTable:
    """One split's records, numbered in the order of their keys."""

    def __init__(self, split: str | None, counts: Numbers, run_bytes: int) -> None:
        self._split = split
        self._rows, self._bytes = arrays.offsets_from(counts[:, 0]), arrays.offsets_from(counts[:, 1])
        self.rows = int(self._rows[-1])
        self.least_task_bytes = run_bytes
        rows, first = np.unique(self._rows, return_index=True)
        self.profile = rows.astype(float), self._bytes[first].astype(float)

    def locate(self, start: int, stop: int) -> SpillPlace:
        low, high = int(self._rows.searchsorted(start, "right")) - 1, int(self._rows.searchsorted(stop))
        count = round((self._bytes[high] - self._bytes[low]) / self.least_task_bytes) or 1
        inner = self._bytes.searchsorted(np.linspace(self._bytes[low], self._bytes[high], count + 1)[1:-1])
        cuts = np.unique([low, *inner, high]).tolist()
        return SpillPlace(self._split, list(map(range, cuts, cuts[1:])), start - int(self._rows[low]))

    def entrance(self, row: int) -> int:
        return row


class SpillReader(NamedTuple):
    files: list[SpillFile]
    access: Access

    def read(self, place: SpillPlace, counts: Sequence[int]) -> Iterator[Iterator[Encoded]]:
        records = Cutter(block for run in place.runs for block in self._merge(place.split, run))
        for _ in records.take(place.skip):
            pass
        return ((Encoded(block, Tally(), []) for block in records.take(count)) for count in counts)

    def _merge(self, split: str | None, run: range) -> Iterator[pa.Array]:
        files = [file for file in self.files if file.split == split]
        keys, records = read_spills(files, run, self.access)
        return _in_order(records, keys.argsort())


def read_spills(files: Sequence[SpillFile], run: range, access: Access) -> tuple[Numbers, pa.Array]:
    """The keys and records that these files have in a run of buckets, file after file."""
    files = [file for file in files if file.buckets.start < run.stop and run.start < file.buckets.stop]
    if files and is_gcs(files[0].entry.url):
        parts = in_threads(lambda file: _read_run(file, run, access), files)  # small reads, so latency counts
    else:
        parts = [_read_run(file, run, access) for file in files]
    pairs = np.concatenate([np.empty((0, 2), np.int64), *(pairs for pairs, _ in parts)])
    records = arrays.binary(arrays.offsets_from(pairs[:, 1]), b"".join(data for _, data in parts))
    return pairs[:, 0].view(np.uint64), records


def _read_run(file: SpillFile, run: range, access: Access) -> tuple[Numbers, bytes]:
    def read(start: int, end: int) -> bytes:
        return b"".join(read_stored(file.entry, access, start, end, size=end - start))

    low = max(run.start - file.buckets.start, 0)
    high = min(run.stop, file.buckets.stop) - file.buckets.start
    index = np.frombuffer(read(low * _PAIR, (high + 1) * _PAIR), np.int64).reshape(-1, 2)
    (first_row, first_byte), (last_row, last_byte) = index[[0, -1]].tolist()
    keys_at = (len(file.buckets) + 1) * _PAIR
    records_at = keys_at + file.rows * _PAIR
    pairs = np.frombuffer(read(keys_at + first_row * _PAIR, keys_at + last_row * _PAIR), np.int64)
    return pairs.reshape(-1, 2), read(records_at + first_byte, records_at + last_byte)
