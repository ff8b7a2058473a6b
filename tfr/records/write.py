"""Write framed records as a shard, and its index."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from tfr import arrays
from tfr.features import Compression
from tfr.records.index import HEADING, PointPicker, dali_lines

Write = Callable[[Any], object]

# A compressor's output depends on how its input is cut, so it always gets pieces of this size.
_PIECE = 1 << 20
# When ISA-L's main loop starts with no history, it hashes its own address in place of data, which now and
# then changes the output. So this many bytes are flushed first, by another loop. One byte is too few.
_LEAD = 8
# Levels 1 and 2 are ISA-L's. zlib-ng's are shifted, so that 6 packs as well as zlib's 6, which
# TensorFlow uses. Its own 9 packs text worse than its 8.
_ZLIB_NG_LEVELS = {3: 3, 4: 5, 5: 6, 6: 7, 7: 7, 8: 8, 9: 8}
# At level 6 libdeflate is about twice as fast, but it can't stream, and a shard has to be one gzip member.
# So it gets the shards whose records have fewer bytes than this.
_AT_ONCE = 16 << 20


class ShardWriter:
    """Compresses framed records into one shard. With `write_index`, it also indexes them."""

    def __init__(
        self,
        write: Write,
        write_index: Write | None,
        compression: Compression,
        level: int,
        is_sample: bool = False,
    ) -> None:
        """A sample is compressed as a large shard would be."""
        self._write_index = write_index
        self._picker = PointPicker() if write_index and compression != "NONE" else None
        self._compressor = Compressor(write, compression, level, is_sample or bool(self._picker))
        self.rows = self.record_bytes = 0
        if write_index and self._picker:
            write_index(HEADING + b"0 0\n")

    def add(self, frames: pa.Array) -> None:
        """Add the next records. An empty value stands for a row that was rejected."""
        offsets, data = arrays.offsets_of(frames), arrays.bytes_of(frames)
        lengths = offsets[1:] - offsets[:-1]
        done = 0
        if self._write_index:
            starts = offsets[:-1][lengths > 0] - offsets[0]
            if not self._picker:
                self._write_index(dali_lines(self.record_bytes + starts, lengths[lengths > 0]))
            for row in self._picker.pick(self.record_bytes + starts).tolist() if self._picker else ():
                self._compressor.add(data[done : starts[row]])
                self._compressor.flush_fully()
                self._list_point(self.rows + row)
                done = starts[row]
        self._compressor.add(data[done:])
        self.rows += int(np.count_nonzero(lengths))
        self.record_bytes += len(data)

    def finish(self) -> None:
        self._compressor.finish()
        if self._picker:
            self._list_point(self.rows)

    @property
    def stored_bytes(self) -> int:
        return self._compressor.stored_bytes

    def _list_point(self, row: int) -> None:
        assert self._write_index
        self._write_index(b"%d %d\n" % (row, self.stored_bytes))


class Compressor:
    """Writes one gzip member (with no time stamp), one zlib stream, or the bytes as they are."""

    def __init__(self, write: Write, compression: Compression, level: int, must_stream: bool = False) -> None:
        self._write, self._compression = write, compression
        wbits = 31 if compression == "GZIP" else 15
        self._stream = None if compression == "NONE" else _stream(level, wbits)
        self._held: list[memoryview] = []
        self._is_whole = level == 6 and not must_stream
        self._room = _AT_ONCE if self._is_whole else _PIECE
        self._needs_lead = self._lead_is_due = level not in _ZLIB_NG_LEVELS
        self.stored_bytes = 0

    def add(self, block: memoryview) -> None:
        if self._stream is None:
            self._store(block)
            return
        while len(block) >= self._room:
            self._held.append(block[: self._room])
            block = block[self._room :]
            self._compress_held(self._stream)
        self._held.append(block)
        self._room -= len(block)

    def flush_fully(self) -> None:
        """Write all that was added, and let nothing later refer to it. This needs `must_stream`."""
        assert self._stream is not None
        self._compress_held(self._stream)
        self._store(self._stream.flush(isal_zlib.Z_FULL_FLUSH))
        self._lead_is_due = self._needs_lead

    def finish(self) -> None:
        if self._stream is None:
            return
        if self._is_whole:
            import deflate

            compress = deflate.gzip_compress if self._compression == "GZIP" else deflate.zlib_compress
            self._store(compress(b"".join(self._held), 6))
        else:
            self._compress_held(self._stream)
            self._store(self._stream.flush())

    def _store(self, data: bytes | bytearray | memoryview) -> None:
        self._write(data)
        self.stored_bytes += len(data)

    def _compress_held(self, stream: Any) -> None:
        held, self._held, self._room, self._is_whole = self._held, [], _PIECE, False
        piece = held[0] if len(held) == 1 else memoryview(b"".join(held))
        if self._lead_is_due:
            self._store(stream.compress(piece[:_LEAD]) + stream.flush(isal_zlib.Z_SYNC_FLUSH))
            piece, self._lead_is_due = piece[_LEAD:], False
        self._store(stream.compress(piece))


def _stream(level: int, wbits: int) -> Any:
    if level not in _ZLIB_NG_LEVELS:
        return isal_zlib.compressobj(level, wbits=wbits)
    from zlib_ng import zlib_ng

    return zlib_ng.compressobj(_ZLIB_NG_LEVELS[level], wbits=wbits)
