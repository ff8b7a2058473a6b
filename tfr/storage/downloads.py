"""Read an object in ranges, and find out whether the bytes that arrived are the object's.

A bucket has a checksum for a whole object, and none for a range. So a watched object is fetched in whole
blocks, each of which leaves its CRC32C in a `Receipt`. Together, those must give the object's.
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
LONGEST_READ = 8 << 20  # held in memory, and has to travel within one time-out


class Receipt(NamedTuple):
    """What one request brought of an object."""

    url: str
    first: int  # the number of the first block
    crcs: list[int]


# Not by thread, since a reader may have threads of its own.
_watches: dict[object, tuple[Container[Entry], deque[Receipt]]] = {}


@contextmanager
def watching(entries: Container[Entry]) -> Iterator[Callable[[], list[Receipt]]]:
    """Keep receipts for this process's downloads of some objects. Give a function that takes the new ones."""
    key, receipts = object(), deque[Receipt]()
    _watches[key] = entries, receipts
    try:
        yield lambda: [receipts.popleft() for _ in range(len(receipts))]
    finally:
        del _watches[key]


class Download(io.RawIOBase):
    """A stream over ranged requests that grow as the reader goes on. `fetch` takes an offset and a size."""

    def __init__(self, entry: Entry, fetch: Callable[[int, int], bytes], start: int, end: int) -> None:
        self._entry = entry
        self._fetch = fetch
        self._position = start
        self._end = end
        self._step = FIRST_READ
        self._held = memoryview(b"")

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        if not self._held and self._position < self._end:
            count = min(max(self._step, len(buffer)), LONGEST_READ, self._end - self._position)
            self._held = self._at_least(count)[: self._end - self._position]
            self._step = 4 * count
        count = min(len(buffer), len(self._held))
        buffer[:count] = self._held[:count]
        self._held = self._held[count:]
        self._position += count
        return count

    def _at_least(self, count: int) -> memoryview:
        """Fetch the next bytes, and if the object is watched, the rest of their blocks."""
        watchers = [receipts for entries, receipts in list(_watches.values()) if self._entry in entries]
        if not watchers:
            return memoryview(self._fetch(self._position, count))
        first, skip = divmod(self._position, BLOCK)
        end = min(-(-(self._position + count) // BLOCK) * BLOCK, self._entry.size)
        data = memoryview(self._fetch(first * BLOCK, end - first * BLOCK))
        crcs = [crc32c(data[start : start + BLOCK]) for start in range(0, len(data), BLOCK)]
        for receipts in watchers:
            receipts.append(Receipt(self._entry.url, first, crcs))
        return data[skip:]


class BlockSums:
    """The CRC32C of each block of one object, as far as receipts have shown them."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self._unseen = -(-entry.size // BLOCK)
        self._crcs, self._seen = np.zeros(self._unseen, np.uint32), np.zeros(self._unseen, bool)

    def add(self, receipt: Receipt) -> None:
        """Raise if a block differs from an earlier download, or completes a whole that is not the object."""
        blocks = slice(receipt.first, receipt.first + len(receipt.crcs))
        new = ~self._seen[blocks]
        if (self._crcs[blocks] != receipt.crcs)[~new].any():
            raise damaged_download(self.entry.url)
        self._crcs[blocks], self._seen[blocks] = receipt.crcs, True
        self._unseen -= int(new.sum())
        if new.any() and not self._unseen:
            whole = combined_crc(self._crcs.data, BLOCK, self.entry.size)
            if crc_text(whole) != self.entry.crc32c:
                raise damaged_download(self.entry.url)

    def gaps(self, ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        """The start and end, in bytes, of each run of blocks in some ranges that no receipt has shown."""
        wanted = np.zeros(len(self._seen), bool)
        for start, end in ranges:
            wanted[start // BLOCK : -(-end // BLOCK)] = True
        edges = np.flatnonzero(np.diff(wanted & ~self._seen, prepend=False, append=False)) * BLOCK
        return [(start, min(end, self.entry.size)) for start, end in edges.reshape(-1, 2).tolist()]
