"""Compress framed records into a shard."""

from collections.abc import Callable
from typing import Any

import numpy as np
from isal import isal_zlib

from tfr.arrays import Numbers
from tfr.manifest import Compression

# A compressor's output depends on how its input is cut, so it always gets pieces of this size.
_PIECE = 1 << 20
# When ISA-L's main loop starts a stream, it hashes its own address in place of data, which now and then
# changes the output. So this many bytes are flushed first, by another loop. One byte is too few.
_LEAD = 8
# Levels 1 and 2 are ISA-L's. zlib-ng's are shifted, so that 6 packs as well as zlib's 6, which
# TensorFlow uses. Its own 9 packs text worse than its 8.
_ZLIB_NG_LEVELS = {3: 3, 4: 5, 5: 6, 6: 7, 7: 7, 8: 8, 9: 8}
# At level 6 libdeflate is about twice as fast, but it can't stream, and a shard has to be one gzip member.
# So it gets the shards whose records have fewer bytes than this.
_AT_ONCE = 16 << 20


class Compressor:
    """Writes one gzip member (with no time stamp), one zlib stream, or the bytes as they are."""

    def __init__(
        self, write: Callable[[Any], object], compression: Compression, level: int, is_sample: bool = False
    ) -> None:
        """A sample is compressed as a large shard would be."""
        self._write, self._compression = write, compression
        wbits = 31 if compression == "GZIP" else 15
        self._stream = None if compression == "NONE" else _stream(level, wbits)
        self._held: list[memoryview] = []
        self._is_whole = level == 6 and not is_sample
        self._room = _AT_ONCE if self._is_whole else _PIECE
        self._lead_is_due = level not in _ZLIB_NG_LEVELS

    def add(self, block: memoryview) -> None:
        if self._stream is None:
            self._write(block)
            return
        while len(block) >= self._room:
            self._held.append(block[: self._room])
            block = block[self._room :]
            self._compress_held(self._stream)
        self._held.append(block)
        self._room -= len(block)

    def finish(self) -> None:
        if self._stream is None:
            return
        if self._is_whole:
            import deflate

            compress = deflate.gzip_compress if self._compression == "GZIP" else deflate.zlib_compress
            self._write(compress(b"".join(self._held), 6))
        else:
            self._compress_held(self._stream)
            self._write(self._stream.flush())

    def _compress_held(self, stream: Any) -> None:
        held, self._held, self._room, self._is_whole = self._held, [], _PIECE, False
        piece = held[0] if len(held) == 1 else memoryview(b"".join(held))
        if self._lead_is_due:
            self._write(stream.compress(piece[:_LEAD]) + stream.flush(isal_zlib.Z_SYNC_FLUSH))
            piece, self._lead_is_due = piece[_LEAD:], False
        self._write(stream.compress(piece))


def dali_index(lengths: Numbers, start: int) -> bytes:
    """A line `offset length` for each framed record. The first is at the offset `start`."""
    offsets = start + np.cumsum(lengths) - lengths
    return "".join(map("{} {}\n".format, offsets.tolist(), lengths.tolist())).encode()


def _stream(level: int, wbits: int) -> Any:
    if level not in _ZLIB_NG_LEVELS:
        return isal_zlib.compressobj(level, wbits=wbits)
    from zlib_ng import zlib_ng

    return zlib_ng.compressobj(_ZLIB_NG_LEVELS[level], wbits=wbits)
