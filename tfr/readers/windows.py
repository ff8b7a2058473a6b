"""Read many shards ahead in threads, and gather their records into windows.

Each open shard is read in blocks of about 1 MiB. A window is the blocks that a reader holds, and may shuffle,
together. Where blocks and windows end depends only on the records, so a reader that starts at a `Bookmark`
gets the same windows as the reader that saved it.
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
READ_BLOCK_BYTES = 1 << 20
MIXED_BYTES = 64 << 20
MIXED_SHARDS = 16

BLOCK_BYTES = 4 << 20
_MIN_ROWS, _MAX_BYTES = 256, 32 << 20  # a block of wide records grows until it reaches either limit
_MAX_CELLS = 2 << 20


class Bookmark(msgspec.Struct, frozen=True):
    """How far a list of ranges has been read."""

    begun: int = 0  # how many ranges have been opened
    cursors: tuple[tuple[int, int], ...] = ()  # the index and the next row of each open range


class _ReadBlock(NamedTuple):
    """Consecutive records of one shard, of about `READ_BLOCK_BYTES` in total."""

    pieces: list[RecordBlock]
    is_last: bool = False
    fault: TfrError | None = None  # raised after these records


class _Cursor:
    """An open range, whose next block is read in the background."""

    def __init__(self, index: int, row: int, blocks: Iterator[_ReadBlock], pool: ThreadPoolExecutor) -> None:
        self.index, self.row = index, row
        self._read, self._pool = with_listeners(blocks.__next__), pool
        self._next = pool.submit(self._read)

    def take(self) -> _ReadBlock:
        block = self._next.result()
        self.row += sum(map(len, block.pieces))
        if not block.is_last:
            self._next = self._pool.submit(self._read)
        return block


def block_bytes(size: int, rows: int) -> int:
    """Return how many bytes to decode at once, for `rows` records of `size` bytes in total.

    Wide records need larger blocks, since each column of a block has a fixed cost in Python.
    """
    return min(max(BLOCK_BYTES, _MIN_ROWS * size // max(rows, 1)), _MAX_BYTES)


def within_cells(rows: int, width: int) -> Iterator[slice]:
    """Split a block's rows into slices to decode. A sparse record is small, but fills `width` cells."""
    step = max(_MAX_CELLS // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def read_in_order(dataset: Dataset, limit: int | None = None) -> Iterator[RecordBlock]:
    """Yield a dataset's first `limit` records, or all. Records before a fault are yielded first."""
    dataset.check_presence()
    ranges = [ShardRange(shard) for shard in dataset.shards]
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
    """Yield each window with the bookmark of its start. With `mix`, open ranges take turns to add a block.

    A dataset in a mixture gets a `fraction` of the memory. Its unshuffled windows are left as several blocks,
    since they are copied later anyway. Any other window is one block.
    """
    expect_large_blocks()
    # For local files, more threads than cores would only wait for the GIL.
    any_remote = any(is_remote(wanted.shard.url) for wanted in ranges)
    threads = THREADS if any_remote else min(THREADS, math.ceil(usable_cores() * fraction))
    pool = ThreadPoolExecutor(threads, "tfr")

    def cursor(index: int, row: int) -> _Cursor:
        return _Cursor(index, row, _read_blocks(read(ranges[index]._replace(start=row))), pool)

    width = (
        shards_mixed_at_once(len(ranges), fraction)
        if mix
        else _at_once(THREADS, fraction)
        if limit is None
        else 1
    )
    begun, queue = start.begun, deque(cursor(*saved) for saved in start.cursors)
    while (queue or begun < len(ranges)) and limit != 0:
        bookmark = Bookmark(begun, tuple((active.index, active.row) for active in queue))
        window: list[RecordBlock] = []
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
            window += blocks
            rows, size = rows + sum(map(len, blocks)), size + sum(block.size for block in blocks)
            if limit is not None and rows >= limit:
                yield bookmark, [RecordBlock.joined(window)[:limit]]
                return
            if size >= fraction * (MIXED_BYTES if mix else block_bytes(size, rows)):
                break
        if rows and not (fault and mix):  # a truncated window would be shuffled differently
            window = [RecordBlock.joined(window)] if mix or fraction == 1 else list(filter(None, window))
            yield bookmark, window
        if fault:
            raise fault
        limit = limit and limit - rows


def shards_mixed_at_once(ranges: int, fraction: float) -> int:
    """Return how many shards to mix at once, up to `MIXED_SHARDS`.

    The groups are even: 17 shards mix as 9 and 8, so that the last shard is not read alone.
    """
    groups = max(1, -(-ranges // _at_once(MIXED_SHARDS, fraction)))
    return -(-ranges // groups)


def _at_once(limit: int, fraction: float) -> int:
    return max(int(limit * fraction), 2)


def _read_blocks(arriving: Iterator[RecordBlock]) -> Iterator[_ReadBlock]:
    pending: list[RecordBlock] = []
    room = READ_BLOCK_BYTES
    try:
        for block in arriving:
            while (rows := block.rows_to_fill(room)) <= len(block):
                yield _ReadBlock([*pending, block[:rows]])
                pending, room, block = [], READ_BLOCK_BYTES, block[rows:]
            pending.append(block)
            room -= block.size
    except TfrError as fault:
        yield _ReadBlock(pending, True, fault)
    else:
        yield _ReadBlock(pending, True)
