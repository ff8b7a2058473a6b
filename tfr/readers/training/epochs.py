"""The order in which one host reads its rows, epoch after epoch."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from msgspec.structs import replace

from tfr import arrays
from tfr.arrays import Numbers
from tfr.execution.threads import Ahead
from tfr.readers.ranges import ShardRange
from tfr.readers.training.state import BatchSettings, Position, digest
from tfr.readers.windows import Bookmark, block_bytes, read_windows
from tfr.records.block import RecordBlock
from tfr.storage import Access

_Placed = tuple[Position, RecordBlock]  # records, and the position before the first


def read_epochs(
    access: Access, ranges: Sequence[ShardRange], settings: BatchSettings, start: Position
) -> Iterator[_Placed]:
    """The host's records from a position on, in blocks to decode."""
    for position, window in Ahead(_windows(access, ranges, settings, start)):
        if settings.shuffle:
            order = _permutation(len(window), settings, position.epoch, position.window)[position.rows :]
            sizes = np.diff(window.offsets)[order]
            for rows in arrays.slices_within(sizes, block_bytes(window.size, len(window))):
                yield replace(position, rows=position.rows + rows.start), window.take(order[rows])
        elif position.rows < len(window):
            yield position, window[position.rows :]


def _windows(
    access: Access, ranges: Sequence[ShardRange], settings: BatchSettings, start: Position
) -> Iterator[_Placed]:
    """Each window, with the rows that were given from it before. None holds rows of two epochs."""
    first, bookmark, given = start.window, start.bookmark, start.rows
    for epoch in count(start.epoch) if settings.epochs is None else range(start.epoch, settings.epochs):
        own = [ranges[n] for n in _permutation(len(ranges), settings, epoch)] if settings.shuffle else ranges
        windows = read_windows(access, own, bookmark, mix=settings.shuffle)
        for number, (before, window) in enumerate(windows, first):
            yield Position(0, epoch, number, before, given), window
            given = 0
        first, bookmark = 0, Bookmark()


def _permutation(size: int, settings: BatchSettings, *place: int) -> Numbers:
    # Unlike NumPy's newer generators, RandomState is promised to stay as it is.
    key = np.frombuffer(bytes.fromhex(digest([settings.seed, settings.shard, place])), "<u4")
    return np.random.RandomState(key).permutation(size)
