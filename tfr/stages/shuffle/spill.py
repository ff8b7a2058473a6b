"""Spill files: temporary files of records sorted by a 64-bit key, to be merged by ranges of keys.

All keys are divided into equal ranges, called *bins*. A file has three sections:

1. An index with the number of rows and bytes before each of its bins.
2. Each record's key and length.
3. The records.

So reading any consecutive bins takes three ranged reads, and the number of files grows only with the size
of the data.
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
from tfr.stages.shuffle.checksummed import read_checked, with_checksums
from tfr.storage import Access, Entry, is_remote, store_for

_PAIR = 16  # bytes in a row of the index or of the keys
_BLOCK_BYTES = 2 << 20


class SpillFile(NamedTuple):
    entry: Entry
    split: str | None
    bins: range
    rows: int


def bin_of(keys: Numbers, bins: int) -> Numbers:
    numbers: Numbers = (keys >> 32) * np.uint64(bins) >> 32
    return numbers.astype(np.int64)


def write_spill(
    url: str, access: Access, split: str | None, keys: Numbers, records: pa.Array, bins: int
) -> tuple[SpillFile, Numbers]:
    """Write records to one spill file, sorted by key. Also return the rows and bytes in each bin."""
    order = keys.argsort()
    keys, lengths = keys.take(order), np.diff(arrays.offsets_of(records)).take(order)
    bin_numbers = bin_of(keys, bins)
    used = range(int(bin_numbers[0]), int(bin_numbers[-1]) + 1)
    rows = bin_numbers.searchsorted(np.arange(used.start, used.stop + 1))
    index = np.stack([rows, arrays.offsets_from(lengths)[rows]], axis=1)
    pairs = np.stack([keys.view(np.int64), lengths], axis=1)
    pieces = chain(
        [index.data.cast("B"), pairs.data.cast("B")], map(arrays.bytes_of, _in_order(records, order))
    )
    entry = store_for(url, access).write(url, with_checksums(pieces) if is_remote(url) else pieces)
    return SpillFile(entry, split, used, len(keys)), np.diff(index, axis=0)


def _in_order(records: pa.Array, order: Numbers) -> Iterator[pa.Array]:
    """Yield the records in `order`, in blocks small enough to stay in the processor's cache."""
    blocks = np.array_split(order, len(arrays.bytes_of(records)) // _BLOCK_BYTES + 1)
    return (arrays.take(records, block) for block in blocks if len(block))


class SpillRange(NamedTuple):
    split: str | None
    bin_ranges: list[range]  # the keys of each range fit in memory
    skip: int  # rows to skip in the first bin


class SpillTable:
    """One split's records, numbered in the order of their keys."""

    def __init__(self, split: str | None, counts: Numbers, read_bytes: int) -> None:
        self._split = split
        self._rows, self._bytes = arrays.offsets_from(counts[:, 0]), arrays.offsets_from(counts[:, 1])
        self.rows = int(self._rows[-1])
        self.least_task_bytes = read_bytes
        rows, first = np.unique(self._rows, return_index=True)
        self.profile = rows.astype(float), self._bytes[first].astype(float)

    def locate(self, start: int, stop: int) -> SpillRange:
        low, high = int(self._rows.searchsorted(start, "right")) - 1, int(self._rows.searchsorted(stop))
        count = round((self._bytes[high] - self._bytes[low]) / self.least_task_bytes) or 1
        inner = self._bytes.searchsorted(np.linspace(self._bytes[low], self._bytes[high], count + 1)[1:-1])
        cuts = np.unique([low, *inner, high]).tolist()
        return SpillRange(self._split, list(map(range, cuts, cuts[1:])), start - int(self._rows[low]))

    def seek_point_before(self, row: int) -> int:
        return row


class SpillReader(NamedTuple):
    files: list[SpillFile]
    access: Access
    read_bytes: int

    def read(self, row_range: SpillRange, counts: Sequence[int]) -> Iterator[Iterator[Encoded]]:
        records = Cutter(self._merge(row_range, sum(counts)))
        return ((Encoded(block, Tally(), []) for block in records.take(count)) for count in counts)

    def _merge(self, row_range: SpillRange, wanted: int) -> Iterator[pa.Array]:
        files, skip = [file for file in self.files if file.split == row_range.split], row_range.skip
        for bins in row_range.bin_ranges:
            reader = BinReader(files, bins, self.access)
            for order in reader.parts(self.read_bytes, slice(skip, skip + wanted)):
                yield from _in_order(*reader.read(order))
                wanted -= len(order)
            skip = 0


class BinReader:
    """Reads the records that some spill files have in a range of bins. They are numbered file after file.

    Only the keys stay in memory, since even one bin of large records may not fit.
    """

    def __init__(self, files: Sequence[SpillFile], bins: range, access: Access) -> None:
        self._access = access
        self._files = [f for f in files if f.bins.start < bins.stop and bins.start < f.bins.stop]
        found = self._each(lambda file: self._read_keys(file, bins), self._files)
        pairs = np.concatenate([np.empty((0, 2), np.int64), *(pairs for pairs, _ in found)])
        self.keys, self._lengths = pairs[:, 0].view(np.uint64), pairs[:, 1]
        self._before = arrays.offsets_from(self._lengths)
        self._firsts = arrays.offsets_from(np.array([len(pairs) for pairs, _ in found], np.int64))
        # Added to `_before`, these give a record's offset in its file.
        self._shifts = np.array([start for _, start in found], np.int64) - self._before[self._firsts[:-1]]

    def parts(self, size: int, rows: slice = slice(None)) -> Iterator[Numbers]:
        """Sort the records by key, take the slice `rows`, and cut it into parts of about `size` bytes."""
        order = self.keys.argsort()[rows]
        return (order[part] for part in arrays.slices_within(self._lengths.take(order), size * 3 // 2))

    def read(self, part: Numbers) -> tuple[pa.Array, Numbers]:
        """Return a part's records, file after file, and the order that sorts them."""
        chosen = np.zeros(len(self.keys), bool)
        chosen[part] = True
        numbers = np.flatnonzero(chosen)
        ranges = [  # a file is sorted by key, so its records in a part are consecutive
            (file.entry, shift + int(self._before[in_file[0]]), shift + int(self._before[in_file[-1] + 1]))
            for file, shift, in_file in zip(
                self._files,
                self._shifts.tolist(),
                np.split(numbers, numbers.searchsorted(self._firsts[1:-1])),
                strict=True,
            )
            if len(in_file)
        ]
        bounds = arrays.offsets_from(np.array([end - start for _, start, end in ranges], np.int64))
        data = np.empty(bounds[-1], np.uint8)  # filled piece by piece, as joining would double the memory

        def fill(number: int) -> None:
            data[bounds[number] : bounds[number + 1]] = np.frombuffer(self._read(*ranges[number]), np.uint8)

        self._each(fill, range(len(ranges)))
        records = arrays.binary(arrays.offsets_from(self._lengths.take(numbers)), data)
        return records, chosen.cumsum().take(part) - 1

    def _read_keys(self, file: SpillFile, bins: range) -> tuple[Numbers, int]:
        """Return the key and length of each of a file's records, and the offset of the first record."""
        low = max(bins.start - file.bins.start, 0)
        high = min(bins.stop, file.bins.stop) - file.bins.start
        (first_row, first_byte), (last_row, _) = self._read_pairs(file, low, high + 1)[[0, -1]].tolist()
        keys_at = len(file.bins) + 1
        pairs = self._read_pairs(file, keys_at + first_row, keys_at + last_row)
        return pairs, (keys_at + file.rows) * _PAIR + first_byte

    def _read_pairs(self, file: SpillFile, start: int, stop: int) -> Numbers:
        return np.frombuffer(self._read(file.entry, start * _PAIR, stop * _PAIR), np.int64).reshape(-1, 2)

    def _read(self, entry: Entry, start: int, end: int) -> bytes:
        if is_remote(entry.url):
            return read_checked(entry, self._access, start, end)
        return b"".join(read_stored(entry, self._access, start, end, size=end - start))

    def _each(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        if self._files and is_remote(self._files[0].entry.url):
            return in_threads(function, items)  # small reads, so latency counts
        return list(map(function, items))
