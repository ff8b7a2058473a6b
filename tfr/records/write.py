"""Compress framed records into a shard."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from isal import isal_zlib

from tfr.arrays import Numbers
from tfr.manifest import Compression

# A compressor's output depends on how its input is cut, so it always gets pieces of this size.
_PIECE = 1 << 20
# Levels 1 and 2 are ISA-L's. zlib-ng's are shifted, so that 6 packs as well as zlib's 6, which
# TensorFlow uses. Its own 9 packs text worse than its 8.
_ZLIB_NG_LEVELS = {3: 3, 4: 5, 5: 6, 6: 7, 7: 7, 8: 8, 9: 8}


def compress(
    blocks: Iterable[memoryview], compression: Compression, level: int
) -> Iterator[bytes | memoryview]:
    """One gzip member (with no time stamp), one zlib stream, or the bytes as they are."""
    if compression == "NONE":
        yield from blocks
        return
    compressor = _compressor(level, wbits=31 if compression == "GZIP" else 15)
    yield from map(compressor.compress, _even_pieces(blocks))
    yield compressor.flush()


def dali_index(lengths: Numbers) -> bytes:
    """A line `offset length` for each framed record."""
    offsets = np.cumsum(lengths) - lengths
    return "".join(map("{} {}\n".format, offsets.tolist(), lengths.tolist())).encode()


def _compressor(level: int, wbits: int) -> Any:
    if level not in _ZLIB_NG_LEVELS:
        return isal_zlib.compressobj(level, wbits=wbits)
    from zlib_ng import zlib_ng

    return zlib_ng.compressobj(_ZLIB_NG_LEVELS[level], wbits=wbits)


def _even_pieces(blocks: Iterable[memoryview]) -> Iterator[bytes | memoryview]:
    held: list[memoryview] = []
    room = _PIECE
    for block in blocks:
        while len(block) >= room:
            yield b"".join([*held, block[:room]]) if held else block[:room]
            block, held, room = block[room:], [], _PIECE
        held.append(block)
        room -= len(block)
    yield held[0] if len(held) == 1 else b"".join(held)
