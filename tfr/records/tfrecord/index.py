"""The index file of a shard, which lists seek points: rows and offsets at which reading can start.

An uncompressed shard has DALI's index, with a line `offset length` for each record. The index of a compressed
shard has a header, and then a line `row offset` for each seek point. The compressor is fully flushed at each
seek point, so the data after it can be inflated without the data before it.
"""

from typing import NamedTuple

import numpy as np

from tfr.arrays import Numbers

SPACING = 128 << 10  # bytes of records between seek points; at half this, real tables grew by up to 10%
WIDE_SPACING = 512 << 10  # for an index that is written by default; real tables grew by under 1%
INDEX_HEADER = (
    b"row offset\n"  # a reader that expects DALI's index fails on this, and so can't misread the rest
)


class SeekPoints(NamedTuple):
    """Rows of a shard, counted from 0, and their offsets in its file. The last point is the shard's end."""

    rows: Numbers
    offsets: Numbers


class PointPicker:
    """Picks the first record in each `spacing` bytes, no matter how the records are split over calls."""

    def __init__(self, spacing: int = SPACING) -> None:
        self._spacing, self._last = spacing, -1

    def pick(self, starts: Numbers) -> Numbers:
        """Return the indices of the seek points in `starts`, the next records' uncompressed offsets."""
        intervals = starts // self._spacing
        picked = np.flatnonzero(np.diff(intervals, prepend=self._last))
        self._last = intervals[-1] if len(intervals) else self._last
        return picked


def dali_lines(starts: Numbers, lengths: Numbers) -> bytes:
    return "".join(map("{} {}\n".format, starts.tolist(), lengths.tolist())).encode()


def point_lines(points: list[tuple[int, int]]) -> bytes:
    return INDEX_HEADER + b"".join(b"%d %d\n" % point for point in points)


def parse_index(content: bytes, size: int) -> SeekPoints:
    """Parse either kind of index, for a shard of `size` bytes."""
    first, second = np.fromstring(content.removeprefix(INDEX_HEADER), np.int64, sep=" ").reshape(-1, 2).T
    if content.startswith(INDEX_HEADER):
        return SeekPoints(first.copy(), second.copy())
    rows = PointPicker().pick(first)
    return SeekPoints(np.append(rows, len(first)), np.append(first[rows], size))
