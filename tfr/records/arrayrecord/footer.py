"""Find the offsets of the records in an ArrayRecord file, which Google's library does not expose.

The file is a Riegeli file: a series of chunks, interrupted by a small header every 64 KiB. The chunks of
records come first, then the footer, which lists them. The last 64 KiB hold the postscript, which has the
footer's offset.
"""

import re
import struct
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr.arrays import Numbers
from tfr.features import FoundCompression
from tfr.records.frame import FRAME_BYTES

SIGNATURE = bytes.fromhex(
    "83af70d10d884a3f 0000000000000000 4000000000000000 91bac23c9287e1a9"
    "0000000000000000 e19f13c0e9b1c372 7300000000000000 0000000000000000"
)
BLOCK = 64 << 10
RUN_BYTES = 32 << 10  # roughly the smallest fetch for one record

_BLOCK_HEADER = 24
_CHUNK_HEADER = struct.Struct("<8xQ24x")  # with the size of the data
_PADDING_HEADER = 25  # the non-zero bytes of a padding chunk span at most this many bytes
_POSTSCRIPT = re.compile(rb"\x08([\x80-\xff]{0,8}[\0-\x7f])\x10\xde\xc0\xeb\xfe\x84\xce\xc3\xc9\x71")
_COMPRESSIONS: dict[bytes, FoundCompression] = {b"\0": "NONE", b"z": "ZSTD", b"b": "BROTLI", b"s": "SNAPPY"}
_ENTRIES_AT_ONCE = 1 << 14


class Footer(NamedTuple):
    """The index of a shard, divided into runs: consecutive whole chunks that are fetched together.

    Each array has the start of every run, and then the end of the last run.
    """

    compression: FoundCompression
    group: int  # the records in a chunk, which can only be decoded together
    rows: Numbers
    offsets: Numbers  # in the file
    sizes: Numbers  # the total size of the frames before each run

    def run_of(self, row: int) -> int:
        return int(self.rows.searchsorted(row, "right")) - 1


def footer_offset(last_block: bytes) -> int | None:
    """Return the footer's offset from the postscript, or None if there is no postscript."""
    found = _POSTSCRIPT.search(last_block, 0, 256)
    return _varint(found[1])[0] if found else None


def parse_footer(tail: bytes, offset: int) -> Footer:
    """Parse a file's bytes from the footer on, after the library has accepted them. Raises `ValueError`."""
    _chunk_data(tail[-BLOCK:], 0)
    data = _chunk_data(tail[:-BLOCK], offset)
    compression, (length, rest) = _COMPRESSIONS[bytes(data[:1])], _varint(data[1:])
    lengths, protos = _decompress(rest[:length], compression), _decompress(rest[length:], compression)
    # The first proto describes the file. Each other proto has three numbers, so its length takes one byte.
    skipped, lengths = _varint(lengths)
    bounds = np.cumsum(np.append(skipped, np.frombuffer(lengths, np.uint8)))
    runs, group, row, size = [], 1, 0, 0
    for first in range(0, len(lengths), _ENTRIES_AT_ONCE):
        entries = protos[bounds[first] : bounds[min(first + _ENTRIES_AT_ONCE, len(lengths))]]
        offsets, sizes, counts = _varints(entries).reshape(-1, 6)[:, 1::2].T
        group = group if first else int(counts[0])
        rows, sizes = (
            np.cumsum(np.append(row, counts)),
            np.cumsum(np.append(size, sizes + FRAME_BYTES * counts)),
        )
        picked = np.flatnonzero(np.diff((offsets + sizes[:-1]) // (2 * RUN_BYTES), prepend=-1))
        runs.append(np.stack([rows[picked], offsets[picked], sizes[picked]]))
        row, size = rows[-1], sizes[-1]
    footer = Footer(compression, group, *np.hstack([*runs, [[row], [offset], [size]]]))
    footer.offsets[0] = 0  # so that the signature is read, and checked, with the first run
    return footer


def _chunk_data(stored: bytes, offset: int) -> memoryview:
    """Return the data of the chunk at the start of `stored`. Only padding may follow that chunk.

    `offset` is the offset of `stored` in the file, which tells where the block headers are.
    """
    first = -offset % BLOCK
    blocks = (stored[start + _BLOCK_HEADER : start + BLOCK] for start in range(first, len(stored), BLOCK))
    chunks = b"".join([stored[:first], *blocks])
    end = _CHUNK_HEADER.size + _CHUNK_HEADER.unpack_from(chunks)[0]
    if len(chunks[end:].strip(b"\0")) > _PADDING_HEADER:
        raise ValueError("the padding is not empty")
    return memoryview(chunks)[_CHUNK_HEADER.size : end]


def _decompress(data: memoryview, compression: FoundCompression) -> memoryview:
    if compression == "NONE":
        return data
    size, rest = _varint(data)
    return memoryview(pa.decompress(rest, size, compression.lower(), asbytes=True))


def _varint(data: bytes | memoryview) -> tuple[int, memoryview]:
    """Return the first varint, and the bytes after it."""
    length = 1 + next(index for index, byte in enumerate(data) if byte < 128)
    return int(_varints(data[:length])[0]), memoryview(data)[length:]


def _varints(data: bytes | memoryview) -> Numbers:
    digits = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(digits < 128)
    values, lengths = digits[ends].astype(np.int64), np.diff(ends, prepend=-1)
    longer, back = np.flatnonzero(lengths > 1), 1
    while len(longer):
        values[longer] = values[longer] << 7 | digits[ends[longer] - back] & 127
        back += 1
        longer = longer[lengths[longer] > back]
    return values
