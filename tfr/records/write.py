"""Compress framed records into a shard."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from isal import isal_zlib

from tfr.arrays import Numbers
from tfr.manifest import Compression

SUFFIXES: dict[Compression, str] = {"GZIP": ".gz", "ZLIB": ".zlib", "NONE": ""}

# A compressor's output depends on how its input is cut, so it always gets pieces of this size.
_PIECE = 1 << 20
_HIGHEST_ISAL_LEVEL = 2  # its level 3 is slower than zlib-ng's and packs no better


def compress(
    blocks: Iterable[memoryview], compression: Compression, level: int
) -> Iterator[bytes | memoryview]:
    """One gzip member (with no time stamp), one zlib stream, or the bytes as they are."""
    if compression == "NONE":
        yield from blocks
        return
    compressor = _library(level).compressobj(level, wbits=31 if compression == "GZIP" else 15)
    yield from map(compressor.compress, _even_pieces(blocks))
    yield compressor.flush()


def dali_index(lengths: Numbers) -> bytes:
    """A line `offset length` for each framed record."""
    offsets = np.cumsum(lengths) - lengths
    return "".join(map("{} {}\n".format, offsets.tolist(), lengths.tolist())).encode()


def _library(level: int) -> Any:
    if level <= _HIGHEST_ISAL_LEVEL:
        return isal_zlib
    from zlib_ng import zlib_ng

    return zlib_ng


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
