"""Store bytes with a CRC32C after each small block, so that any range can be checked by itself.

Spill files in a bucket are stored like this, as they are read in thin slices and GCS has no checksum for
a range.
"""

from collections.abc import Iterable, Iterator

from tfr.checksum import crc32c
from tfr.inputs.streams import read_stored
from tfr.storage import Access, Entry
from tfr.storage.store import damaged_download

_BLOCK_BYTES = 4096
_STORED_BYTES = _BLOCK_BYTES + 4


def with_checksums(pieces: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    """Yield what to store for the bytes of `pieces`."""
    rest, number = b"", 0
    for piece in pieces:
        data = memoryview(rest + piece)
        whole = len(data) - len(data) % _BLOCK_BYTES
        for start in range(0, whole, _BLOCK_BYTES):
            block = data[start : start + _BLOCK_BYTES]
            yield from (block, _checksum(block, number))
            number += 1
        rest = bytes(data[whole:])
    if rest:
        yield from (rest, _checksum(rest, number))


def read_checked(entry: Entry, access: Access, start: int, end: int) -> bytes:
    """Read a range of the bytes that `with_checksums` was given. Raise if they arrive damaged."""
    if start >= end:
        return b""
    first, skip = divmod(start, _BLOCK_BYTES)
    low, high = first * _STORED_BYTES, -(-end // _BLOCK_BYTES) * _STORED_BYTES
    data = memoryview(b"".join(read_stored(entry, access, low, high, size=high - low)))
    blocks = []
    for number, offset in enumerate(range(0, len(data), _STORED_BYTES), first):
        stored = data[offset : offset + _STORED_BYTES]
        if stored[-4:] != _checksum(stored[:-4], number):
            raise damaged_download(entry.url)
        blocks.append(stored[:-4])
    blocks[-1] = blocks[-1][: (end - 1) % _BLOCK_BYTES + 1]
    blocks[0] = blocks[0][skip:]
    return b"".join(blocks)


def _checksum(block: bytes | memoryview, number: int) -> bytes:
    # Seeded with the block's number, so that an intact block from the wrong offset fails too.
    return crc32c(block, number).to_bytes(4, "little")
