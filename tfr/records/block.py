"""A block of records to decode, with the shard and number of each record for error messages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.records.frame import Frames, unframed


@dataclass(frozen=True)
class RecordBlock:
    """Records from any shards, in any order. Their checksums have been verified."""

    frames: pa.Array  # large_binary
    urls: Numbers  # the URL of each record's shard
    numbers: Numbers  # the number of each record in its shard, counted from 1

    @classmethod
    def of(cls, frames: Frames, url: str) -> "RecordBlock":
        urls = np.empty(len(frames), object)
        urls.fill(url)
        numbers = np.arange(frames.first, frames.first + len(frames))
        return cls(arrays.from_buffers((frames.offsets, frames.data)), urls, numbers)

    @classmethod
    def joined(cls, blocks: Sequence["RecordBlock"], order: Numbers | None = None) -> "RecordBlock":
        """Copy blocks into one block. `order` reorders all their rows, which saves a copy by `take`."""
        if not blocks:
            return cls(arrays.binary_from([]), np.empty(0, object), np.empty(0, np.int64))
        frames = [block.frames for block in blocks]
        urls = np.concatenate([block.urls for block in blocks])
        numbers = np.concatenate([block.numbers for block in blocks])
        if order is None:
            return cls(pa.concat_arrays(frames), urls, numbers)
        return cls(arrays.take_joined(frames, order), urls.take(order), numbers.take(order))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice) -> "RecordBlock":
        return RecordBlock(self.frames[rows], self.urls[rows], self.numbers[rows])

    @property
    def offsets(self) -> Numbers:
        return arrays.offsets_of(self.frames)

    @property
    def size(self) -> int:
        """The bytes that the block takes in an uncompressed shard."""
        offsets = self.offsets
        return int(offsets[-1] - offsets[0])

    def take(self, rows: Numbers) -> "RecordBlock":
        return RecordBlock(arrays.take(self.frames, rows), self.urls[rows], self.numbers[rows])

    def rows_to_fill(self, size: int) -> int:
        """Return how many rows it takes to reach `size` bytes, or `len(self) + 1` if there are too few."""
        offsets = self.offsets
        return int(offsets.searchsorted(offsets[0] + size))

    def record(self, row: int) -> bytes:
        return unframed(self.frames[row].as_py())

    def origin(self, row: int) -> tuple[str, int]:
        return self.urls[row], int(self.numbers[row])
