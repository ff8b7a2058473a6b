"""Read many shards ahead in threads, and gather their records into windows of a bounded size.

Each open shard is read a portion at a time. Where portions and windows end depends on the records alone, so
a reader that starts at a `Bookmark` gets the same windows as the one that left it.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import msgspec

from tfr.dataset.shards import Dataset
from tfr.errors import TfrError
from tfr.events import with_listeners
from tfr.execution.local import usable_cores
from tfr.execution.process import expect_large_blocks
from tfr.execution.threads import THREADS
from tfr.readers.ranges import ShardRange, read_range
from tfr.records.block import RecordBlock
from tfr.storage import is_remote

# These three decide the order of a shuffle, on which saved states rely.
PORTION_BYTES = 1 << 20
MIXED_BYTES = 64 << 20
MIXED_SHARDS = 16

BLOCK_BYTES = 4 << 20
_LEAST_ROWS, _MOST_BYTES = 256, 32 << 20  # a block of wide records grows until it reaches either
_MOST_CELLS = 2 << 20


class Bookmark(msgspec.Struct, frozen=True):
    """How far a list of ranges has been read."""

    begun: int = 0  # of the ranges
    cursors: tuple[tuple[int, int], ...] = ()  # for each that is open, its place in the list and its next row


class _Portion(NamedTuple):
    blocks: list[RecordBlock]
    is_last: bool = False
    fault: TfrError | None = None  # that came after these records


class _Cursor:
    """An open range, whose next portion is read in the background."""

    def __init__(self, place: int, row: int, portions: Iterator[_Portion], pool: ThreadPoolExecutor) -> None:
        self.place, self.row = place, row
        self._read, self._pool = with_listeners(portions.__next__), pool
        self._coming = pool.submit(self._read)

    def take(self) -> _Portion:
        portion = self._coming.result()
        self.row += sum(map(len, portion.blocks))
        if not portion.is_last:
            self._coming = self._pool.submit(self._read)
        return portion


def block_bytes(size: int, rows: int) -> int:
    """How much to decode at once, for records like these. Each column of a block costs steps in Python."""
    return min(max(BLOCK_BYTES, _LEAST_ROWS * size // max(rows, 1)), _MOST_BYTES)


def within_cells(rows: int, width: int) -> Iterator[slice]:
    """Cut a block's rows into runs to decode. Sparse records are small, but each fills `width` cells."""
    step = max(_MOST_CELLS // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def read_in_order(dataset: Dataset, limit: int | None = None) -> Iterator[RecordBlock]:
    """A dataset's first `limit` records, or all. Those before a fault are still given."""
    dataset.check_presence()
    ranges = [ShardRange(part) for part in dataset.parts]
    windows = read_windows(partial(read_range, dataset.access), ranges, Bookmark(), limit=limit)
    return (window for _, [window] in windows)


def read_windows(
    read: Callable[[ShardRange], Iterator[RecordBlock]],
    ranges: Sequence[ShardRange],
    start: Bookmark,
    mix: bool = False,
    limit: int | None = None,
    fraction: float = 1,
) -> Iterator[tuple[Bookmark, list[RecordBlock]]]:
    """Each window, with the bookmark of its start. With `mix`, open ranges take turns to give a portion.

    A dataset of a mixture has a `fraction` of the memory. Only its windows may be left in several blocks,
    since they are copied later anyway.
    """
    expect_large_blocks()
    # Threads that have no network to wait for would only wait for the GIL.
    any_remote = any(is_remote(own.part.url) for own in ranges)
    threads = THREADS if any_remote else min(THREADS, math.ceil(usable_cores() * fraction))
    pool = ThreadPoolExecutor(threads, "tfr")

    def cursor(place: int, row: int) -> _Cursor:
        return _Cursor(place, row, _portions(read(ranges[place]._replace(start=row))), pool)

    width = (
        mixed_at_once(len(ranges), fraction) if mix else _at_once(THREADS, fraction) if limit is None else 1
    )
    begun, queue = start.begun, deque(cursor(*saved) for saved in start.cursors)
    while (queue or begun < len(ranges)) and limit != 0:
        bookmark = Bookmark(begun, tuple((own.place, own.row) for own in queue))
        held: list[RecordBlock] = []
        rows, size, fault = 0, 0, None
        while (queue or begun < len(ranges)) and not fault:
            while len(queue) < width and begun < len(ranges):
                queue.append(cursor(begun, ranges[begun].start))
                begun += 1
            blocks, is_last, fault = queue[0].take()
            if is_last:
                queue.popleft()
            elif mix:
                queue.rotate(-1)
            held += blocks
            rows, size = rows + sum(map(len, blocks)), size + sum(block.size for block in blocks)
            if limit is not None and rows >= limit:
                yield bookmark, [RecordBlock.joined(held)[:limit]]
                return
            if size >= fraction * (MIXED_BYTES if mix else block_bytes(size, rows)):
                break
        if rows and not (fault and mix):  # a window that is cut short would be shuffled differently
            held = [RecordBlock.joined(held)] if mix or fraction == 1 else list(filter(None, held))
            yield bookmark, held
        if fault:
            raise fault
        limit = limit and limit - rows


def mixed_at_once(ranges: int, fraction: float) -> int:
    """Up to `MIXED_SHARDS`, in even rounds: 17 shards mix as 9 and 8, so that the last is not read alone."""
    rounds = max(1, -(-ranges // _at_once(MIXED_SHARDS, fraction)))
    return -(-ranges // rounds)


def _at_once(most: int, fraction: float) -> int:
    return max(int(most * fraction), 2)


def _portions(blocks: Iterator[RecordBlock]) -> Iterator[_Portion]:
    held: list[RecordBlock] = []
    room = PORTION_BYTES
    try:
        for block in blocks:
            while (rows := block.rows_to_fill(room)) <= len(block):
                yield _Portion([*held, block[:rows]])
                held, room, block = [], PORTION_BYTES, block[rows:]
            held.append(block)
            room -= block.size
    except TfrError as fault:
        yield _Portion(held, True, fault)
    else:
        yield _Portion(held, True)
