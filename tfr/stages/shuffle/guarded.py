"""Store bytes with a CRC32C after each small block, so that any range can be checked on its own.

Spill files in a bucket are stored so. They are read in thin slices, and GCS has no checksum for a range.
"""

from collections.abc import Iterable, Iterator

from tfr.checksum import crc32c
from tfr.inputs.streams import read_stored
from tfr.storage import Access, Entry
from tfr.storage.store import damaged_download

_BLOCK = 4096
_STORED = _BLOCK + 4


def with_guards(pieces: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    """Yield what to store for the bytes of `pieces`."""
    rest, number = b"", 0
    for piece in pieces:
        data = memoryview(rest + piece)
        whole = len(data) - len(data) % _BLOCK
        for start in range(0, whole, _BLOCK):
            block = data[start : start + _BLOCK]
            yield from (block, _guard(block, number))
            number += 1
        rest = bytes(data[whole:])
    if rest:
        yield from (rest, _guard(rest, number))


def read_guarded(entry: Entry, access: Access, start: int, end: int) -> bytes:
    """Read a range of the bytes that `with_guards` was given. Raise if they arrive damaged."""
    if start >= end:
        return b""
    first, skip = divmod(start, _BLOCK)
    low, high = first * _STORED, -(-end // _BLOCK) * _STORED
    data = memoryview(b"".join(read_stored(entry, access, low, high, size=high - low)))
    blocks = []
    for number, offset in enumerate(range(0, len(data), _STORED), first):
        stored = data[offset : offset + _STORED]
        if stored[-4:] != _guard(stored[:-4], number):
            raise damaged_download(entry.url)
        blocks.append(stored[:-4])
    blocks[-1] = blocks[-1][: (end - 1) % _BLOCK + 1]
    blocks[0] = blocks[0][skip:]
    return b"".join(blocks)


def _guard(block: bytes | memoryview, number: int) -> bytes:
    # Seeded with the block's number, so that a sound block from another place fails too.
    return crc32c(block, number).to_bytes(4, "little")
