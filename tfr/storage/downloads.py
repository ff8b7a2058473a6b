"""Download an object in ranges, and check that the bytes arrived intact.

A bucket has a checksum for a whole object, but not for a range. So an object that is being checked is fetched
in whole blocks, and the CRC32C of each block is recorded. Combined, the block checksums must equal the
object's checksum.
"""

import io
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tfr.checksum import combined_crc, crc32c, crc_text
from tfr.storage.store import Entry, damaged_download

BLOCK = 64 << 10
FIRST_READ = 64 << 10  # many readers want only the head of a file
LONGEST_READ = 8 << 20  # held in memory, and must arrive within one time-out


class BlockChecksums(NamedTuple):
    """The CRC32C of each block that one request fetched from an object."""

    url: str
    first: int  # the number of the first block
    crcs: list[int]


# Shared by all threads, since a reader may download in background threads.
_recorders: dict[object, tuple[Container[Entry], deque[BlockChecksums]]] = {}


@contextmanager
def recording_checksums(entries: Container[Entry]) -> Iterator[Callable[[], list[BlockChecksums]]]:
    """Record block checksums while this process downloads `entries`. Yield a function that pops them."""
    key, queue = object(), deque[BlockChecksums]()
    _recorders[key] = entries, queue
    try:
        yield lambda: [queue.popleft() for _ in range(len(queue))]
    finally:
        del _recorders[key]


class Download(io.RawIOBase):
    """A stream over ranged requests that get larger as reading continues. `fetch` takes offset and size."""

    def __init__(self, entry: Entry, fetch: Callable[[int, int], bytes], start: int, end: int) -> None:
        self._entry = entry
        self._fetch = fetch
        self._position = start
        self._end = end
        self._step = FIRST_READ
        self._buffered = memoryview(b"")

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        if not self._buffered and self._position < self._end:
            count = min(max(self._step, len(buffer)), LONGEST_READ, self._end - self._position)
            self._buffered = self._fetch_at_least(count)[: self._end - self._position]
            self._step = 4 * count
        count = min(len(buffer), len(self._buffered))
        buffer[:count] = self._buffered[:count]
        self._buffered = self._buffered[count:]
        self._position += count
        return count

    def _fetch_at_least(self, count: int) -> memoryview:
        """Fetch `count` bytes. If checksums are being recorded, fetch and hash whole blocks."""
        queues = [queue for entries, queue in list(_recorders.values()) if self._entry in entries]
        if not queues:
            return memoryview(self._fetch(self._position, count))
        first, skip = divmod(self._position, BLOCK)
        end = min(-(-(self._position + count) // BLOCK) * BLOCK, self._entry.size)
        data = memoryview(self._fetch(first * BLOCK, end - first * BLOCK))
        crcs = [crc32c(data[start : start + BLOCK]) for start in range(0, len(data), BLOCK)]
        for queue in queues:
            queue.append(BlockChecksums(self._entry.url, first, crcs))
        return data[skip:]


class DownloadCheck:
    """Collects the block checksums of one object, and compares them with the object's checksum."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self._unseen = -(-entry.size // BLOCK)
        self._crcs, self._seen = np.zeros(self._unseen, np.uint32), np.zeros(self._unseen, bool)

    def add(self, checksums: BlockChecksums) -> None:
        """Raise if a block differs from an earlier download, or all blocks combine to the wrong checksum."""
        blocks = slice(checksums.first, checksums.first + len(checksums.crcs))
        new = ~self._seen[blocks]
        if (self._crcs[blocks] != checksums.crcs)[~new].any():
            raise damaged_download(self.entry.url)
        self._crcs[blocks], self._seen[blocks] = checksums.crcs, True
        self._unseen -= int(new.sum())
        if new.any() and not self._unseen:
            whole = combined_crc(self._crcs.data, BLOCK, self.entry.size)
            if crc_text(whole) != self.entry.crc32c:
                raise damaged_download(self.entry.url)

    def gaps(self, ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        """Return the byte ranges of the blocks in `ranges` that were not downloaded yet."""
        wanted = np.zeros(len(self._seen), bool)
        for start, end in ranges:
            wanted[start // BLOCK : -(-end // BLOCK)] = True
        edges = np.flatnonzero(np.diff(wanted & ~self._seen, prepend=False, append=False)) * BLOCK
        return [(start, min(end, self.entry.size)) for start, end in edges.reshape(-1, 2).tolist()]
