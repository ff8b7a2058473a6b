"""The index of a shard: where reading can start.

An uncompressed shard has DALI's index, a line `offset length` for each record. A compressed one has a
heading, and then a line `row offset` for each seek point: a full flush, after which the data needs nothing
before it.
"""

from typing import NamedTuple

import numpy as np

from tfr.arrays import Numbers

SPACING = 128 << 10  # bytes of records between seek points; at half this, real tables grew by up to 10%
WIDE_SPACING = 512 << 10  # of an index that nobody asked for; real tables grew by under 1%
HEADING = b"row offset\n"  # a reader that expects DALI's index fails on this, and so can't misread the rest


class SeekPoints(NamedTuple):
    """Rows of a shard, counted from 0, and their offsets in its file. The last point is the shard's end."""

    rows: Numbers
    offsets: Numbers


class PointPicker:
    """Picks the first record in each `spacing` bytes, however the records are divided."""

    def __init__(self, spacing: int = SPACING) -> None:
        self._spacing, self._last = spacing, -1

    def pick(self, starts: Numbers) -> Numbers:
        """The places of the next seek points among the next records' uncompressed offsets."""
        spaces = starts // self._spacing
        picked = np.flatnonzero(np.diff(spaces, prepend=self._last))
        self._last = spaces[-1] if len(spaces) else self._last
        return picked


def dali_lines(starts: Numbers, lengths: Numbers) -> bytes:
    return "".join(map("{} {}\n".format, starts.tolist(), lengths.tolist())).encode()


def point_lines(points: list[tuple[int, int]]) -> bytes:
    return HEADING + b"".join(b"%d %d\n" % point for point in points)


def parse_index(content: bytes, size: int) -> SeekPoints:
    """Read the index of either kind for a shard of `size` bytes."""
    first, second = np.fromstring(content.removeprefix(HEADING), np.int64, sep=" ").reshape(-1, 2).T
    if content.startswith(HEADING):
        return SeekPoints(first.copy(), second.copy())
    rows = PointPicker().pick(first)
    return SeekPoints(np.append(rows, len(first)), np.append(first[rows], size))
