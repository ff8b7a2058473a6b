"""Compress a shard in independent runs, which still concatenate into one gzip member."""

from typing import Any

from isal import isal_zlib

from tfr.features import Compression
from tfr.records.container import Write

HEADERS: dict[Compression, bytes] = {
    "GZIP": b"\x1f\x8b\x08\0\0\0\0\0\0\xff",
    "ZLIB": b"\x78\x9c",
    "NONE": b"",
}
_LAST_BLOCK = b"\x03\0"  # an empty final deflate block
_ADLER_BASE = 65521

# A compressor's output depends on how its input is cut, so it always gets pieces of this size.
_PIECE = 1 << 20
# When ISA-L's main loop starts with no history, it hashes its own address in place of data, which now and
# then changes the output. So this many bytes are flushed first, by another loop. One byte is too few.
_LEAD = 8
# Levels 1 and 2 are ISA-L's. zlib-ng's 5 is the fastest level that compresses real tables as well as zlib's
# 6, which TensorFlow uses. zlib-ng's 9 compresses text worse than its 8.
_ZLIB_NG_LEVELS = {3: 3, 4: 4, 5: 5, 6: 5, 7: 7, 8: 8, 9: 8}


class Deflater:
    """Writes raw deflate data."""

    def __init__(self, write: Write, level: int) -> None:
        self._write, self._level = write, level
        self._stream: Any = None
        self._pending: list[memoryview] = []
        self._room = _PIECE

    def add(self, block: memoryview) -> None:
        while len(block) >= self._room:
            self._pending.append(block[: self._room])
            block = block[self._room :]
            self._compress_pending()
        if len(block):
            self._pending.append(block)
            self._room -= len(block)

    def flush(self) -> None:
        """Write everything that was added, and reset the compressor so that later data is independent."""
        if self._pending:
            self._compress_pending()
        if self._stream:
            self._write(self._stream.flush(isal_zlib.Z_SYNC_FLUSH))
            self._stream = None

    def _compress_pending(self) -> None:
        pending, self._pending, self._room = self._pending, [], _PIECE
        piece = pending[0] if len(pending) == 1 else memoryview(b"".join(pending))
        if not self._stream and self._level in _ZLIB_NG_LEVELS:
            from zlib_ng import zlib_ng

            self._stream = zlib_ng.compressobj(_ZLIB_NG_LEVELS[self._level], wbits=-15)
        elif not self._stream:
            self._stream = isal_zlib.compressobj(self._level, wbits=-15)
            self._write(self._stream.compress(piece[:_LEAD]) + self._stream.flush(isal_zlib.Z_SYNC_FLUSH))
            piece = piece[_LEAD:]
        self._write(self._stream.compress(piece))


def checksum(compression: Compression, data: Any = b"", so_far: int | None = None) -> int:
    """The checksum that a gzip member or a zlib stream ends with."""
    function = isal_zlib.crc32 if compression == "GZIP" else isal_zlib.adler32
    return function(data) if so_far is None else function(data, so_far)


def combine_checksums(compression: Compression, first: int, second: int, size: int) -> int:
    """Return the `checksum` of two concatenated runs, given their checksums and the size of the second."""
    if compression == "GZIP":
        return isal_zlib.crc32_combine(first, second, size)
    before = (first & 0xFFFF) - 1  # what the first run adds to each sum of the second
    low, high = before + (second & 0xFFFF), (first >> 16) + (second >> 16) + size * before
    return high % _ADLER_BASE << 16 | low % _ADLER_BASE


def trailer(compression: Compression, check: int, size: int) -> bytes:
    """Return the bytes that end the file, given the `checksum` and size of all uncompressed data."""
    if compression == "GZIP":
        return _LAST_BLOCK + check.to_bytes(4, "little") + (size % 2**32).to_bytes(4, "little")
    return _LAST_BLOCK + check.to_bytes(4) if compression == "ZLIB" else b""
