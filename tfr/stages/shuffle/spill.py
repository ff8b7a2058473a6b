"""Spill files: records sorted by a 64-bit key, to be merged by ranges of keys.

A key's top bits give its bucket. A file holds, one after another: an index with the rows and bytes
before each of its buckets, each record's key and length, and the records. So any run of buckets is
three ranged reads, and the number of files grows only with the size of the data.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.batch import Cutter, Encoded, Tally
from tfr.execution.threads import R, T, in_threads
from tfr.inputs.streams import read_stored
from tfr.stages.shuffle.guarded import read_guarded, with_guards
from tfr.storage import Access, Entry, is_remote, store_for

_PAIR = 16  # bytes in a row of the index or of the keys
_BLOCK_BYTES = 2 << 20


class SpillFile(NamedTuple):
    entry: Entry
    split: str | None
    buckets: range
    rows: int


def bucket_of(keys: Numbers, buckets: int) -> Numbers:
    numbers: Numbers = (keys >> 32) * np.uint64(buckets) >> 32
    return numbers.astype(np.int64)


def write_spill(
    url: str, access: Access, split: str | None, keys: Numbers, records: pa.Array, buckets: int
) -> tuple[SpillFile, Numbers]:
    """Write records to one spill file, sorted by key. Return the rows and bytes in each bucket."""
    order = keys.argsort()
    keys, lengths = keys.take(order), np.diff(arrays.offsets_of(records)).take(order)
    numbers = bucket_of(keys, buckets)
    own = range(int(numbers[0]), int(numbers[-1]) + 1)
    rows = numbers.searchsorted(np.arange(own.start, own.stop + 1))
    index = np.stack([rows, arrays.offsets_from(lengths)[rows]], axis=1)
    pairs = np.stack([keys.view(np.int64), lengths], axis=1)
    pieces = chain(
        [index.data.cast("B"), pairs.data.cast("B")], map(arrays.bytes_of, _in_order(records, order))
    )
    entry = store_for(url, access).write(url, with_guards(pieces) if is_remote(url) else pieces)
    return SpillFile(entry, split, own, len(keys)), np.diff(index, axis=0)


def _in_order(records: pa.Array, order: Numbers) -> Iterator[pa.Array]:
    """Yield the records in `order`, in blocks small enough to stay in the processor's cache."""
    blocks = np.array_split(order, len(arrays.bytes_of(records)) // _BLOCK_BYTES + 1)
    return (arrays.take(records, block) for block in blocks if len(block))


class SpillRange(NamedTuple):
    split: str | None
    runs: list[range]  # of buckets; the keys of each fit in memory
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

    def locate(self, start: int, stop: int) -> SpillRange:
        low, high = int(self._rows.searchsorted(start, "right")) - 1, int(self._rows.searchsorted(stop))
        count = round((self._bytes[high] - self._bytes[low]) / self.least_task_bytes) or 1
        inner = self._bytes.searchsorted(np.linspace(self._bytes[low], self._bytes[high], count + 1)[1:-1])
        cuts = np.unique([low, *inner, high]).tolist()
        return SpillRange(self._split, list(map(range, cuts, cuts[1:])), start - int(self._rows[low]))

    def entrance(self, row: int) -> int:
        return row


class SpillReader(NamedTuple):
    files: list[SpillFile]
    access: Access
    run_bytes: int

    def read(self, row_range: SpillRange, counts: Sequence[int]) -> Iterator[Iterator[Encoded]]:
        records = Cutter(self._merge(row_range, sum(counts)))
        return ((Encoded(block, Tally(), []) for block in records.take(count)) for count in counts)

    def _merge(self, row_range: SpillRange, wanted: int) -> Iterator[pa.Array]:
        files, skip = [file for file in self.files if file.split == row_range.split], row_range.skip
        for buckets in row_range.runs:
            run = BucketRun(files, buckets, self.access)
            for order in run.parts(self.run_bytes, slice(skip, skip + wanted)):
                yield from _in_order(*run.read(order))
                wanted -= len(order)
            skip = 0


class BucketRun:
    """The records that some spill files have in a run of buckets, numbered file after file.

    Only their keys are held, since even one bucket of large records may not fit in memory.
    """

    def __init__(self, files: Sequence[SpillFile], buckets: range, access: Access) -> None:
        self._access = access
        self._files = [f for f in files if f.buckets.start < buckets.stop and buckets.start < f.buckets.stop]
        found = self._each(lambda file: self._read_keys(file, buckets), self._files)
        pairs = np.concatenate([np.empty((0, 2), np.int64), *(pairs for pairs, _ in found)])
        self.keys, self._lengths = pairs[:, 0].view(np.uint64), pairs[:, 1]
        self._before = arrays.offsets_from(self._lengths)
        self._firsts = arrays.offsets_from(np.array([len(pairs) for pairs, _ in found], np.int64))
        # Added to `_before`, these give a record's offset in its file.
        self._shifts = np.array([start for _, start in found], np.int64) - self._before[self._firsts[:-1]]

    def parts(self, size: int, rows: slice = slice(None)) -> Iterator[Numbers]:
        """Sort the records by key, and cut those at `rows` into parts of about `size` bytes."""
        order = self.keys.argsort()[rows]
        return (order[part] for part in arrays.slices_within(self._lengths.take(order), size * 3 // 2))

    def read(self, part: Numbers) -> tuple[pa.Array, Numbers]:
        """Return a part's records, file after file, and the order that sorts them."""
        chosen = np.zeros(len(self.keys), bool)
        chosen[part] = True
        numbers = np.flatnonzero(chosen)
        ranges = [  # a file is sorted by key, so its share is in one piece
            (file.entry, shift + int(self._before[own[0]]), shift + int(self._before[own[-1] + 1]))
            for file, shift, own in zip(
                self._files,
                self._shifts.tolist(),
                np.split(numbers, numbers.searchsorted(self._firsts[1:-1])),
                strict=True,
            )
            if len(own)
        ]
        bounds = arrays.offsets_from(np.array([end - start for _, start, end in ranges], np.int64))
        data = np.empty(bounds[-1], np.uint8)  # filled piece by piece, since joining would hold all twice

        def fill(number: int) -> None:
            data[bounds[number] : bounds[number + 1]] = np.frombuffer(self._read(*ranges[number]), np.uint8)

        self._each(fill, range(len(ranges)))
        records = arrays.binary(arrays.offsets_from(self._lengths.take(numbers)), data)
        return records, chosen.cumsum().take(part) - 1

    def _read_keys(self, file: SpillFile, buckets: range) -> tuple[Numbers, int]:
        """Return the key and length of each of a file's records, and the offset of the first record."""
        low = max(buckets.start - file.buckets.start, 0)
        high = min(buckets.stop, file.buckets.stop) - file.buckets.start
        (first_row, first_byte), (last_row, _) = self._read_pairs(file, low, high + 1)[[0, -1]].tolist()
        keys_at = len(file.buckets) + 1
        pairs = self._read_pairs(file, keys_at + first_row, keys_at + last_row)
        return pairs, (keys_at + file.rows) * _PAIR + first_byte

    def _read_pairs(self, file: SpillFile, start: int, stop: int) -> Numbers:
        return np.frombuffer(self._read(file.entry, start * _PAIR, stop * _PAIR), np.int64).reshape(-1, 2)

    def _read(self, entry: Entry, start: int, end: int) -> bytes:
        if is_remote(entry.url):
            return read_guarded(entry, self._access, start, end)
        return b"".join(read_stored(entry, self._access, start, end, size=end - start))

    def _each(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        if self._files and is_remote(self._files[0].entry.url):
            return in_threads(function, items)  # small reads, so latency counts
        return list(map(function, items))
