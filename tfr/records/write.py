"""Write framed records as a shard, and its index.

A shard is made of parts, each compressed on its own. So several writers can share it, with the same result.
"""

import msgspec
import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.checksum import Sum, SummedWriter
from tfr.features import Compression
from tfr.records.compress import HEADERS, Deflater, Write, checksum, combined, trailer
from tfr.records.index import PointPicker, dali_lines, point_lines


class Written(msgspec.Struct):
    """What some neighbouring parts of a shard hold."""

    compression: Compression
    check: int  # the `checksum` of their records
    rows: int = 0
    record_bytes: int = 0
    stored: Sum = msgspec.field(default_factory=Sum)
    points: list[tuple[int, int]] = []  # the row and the offset of each seek point

    def extend(self, later: "Written") -> None:
        self.points += ((self.rows + row, self.stored.size + offset) for row, offset in later.points)
        self.check = combined(self.compression, self.check, later.check, later.record_bytes)
        self.rows += later.rows
        self.record_bytes += later.record_bytes
        self.stored.extend(later.stored)

    def finish(self, write: Write) -> None:
        """End the shard. These have to be all its parts."""
        SummedWriter(write, self.stored).write(trailer(self.compression, self.check, self.record_bytes))

    def index(self) -> bytes:
        """That of a finished, compressed shard."""
        return point_lines([(0, 0), *(own for own in self.points if own[0]), (self.rows, self.stored.size)])


class PartWriter:
    """Writes neighbouring parts of one shard."""

    def __init__(
        self,
        write: Write,
        compression: Compression,
        level: int,
        is_first: bool = True,
        spacing: int = 0,
        write_dali: Write | None = None,
    ) -> None:
        """`spacing` is that of seek points, if there are any. `write_dali` takes DALI's index."""
        self.written = Written(compression, checksum(compression))
        self._store = SummedWriter(write, self.written.stored).write
        self._deflater = None if compression == "NONE" else Deflater(self._store, level)
        self._spacing, self._write_dali = spacing, write_dali
        self._store(HEADERS[compression] if is_first else b"")
        self.end_part()

    def add(self, frames: pa.Array) -> None:
        """Add the next records. An empty value stands for a row that was rejected."""
        offsets, data, written = arrays.offsets_of(frames), arrays.bytes_of(frames), self.written
        lengths = offsets[1:] - offsets[:-1]
        starts = offsets[:-1][lengths > 0] - offsets[0] if self._spacing or self._write_dali else offsets[:0]
        if self._write_dali:
            self._write_dali(dali_lines(written.record_bytes + starts, lengths[lengths > 0]))
        if self._deflater:
            done, before = 0, written.record_bytes - self._part_start
            for row in self._picker.pick(before + starts).tolist() if self._spacing else ():
                self._deflater.add(data[done : starts[row]])
                self._deflater.flush()
                written.points.append((written.rows + row, written.stored.size))
                done = starts[row]
            self._deflater.add(data[done:])
            written.check = checksum(written.compression, data, written.check)
        else:
            self._store(data)
        written.rows += int(np.count_nonzero(lengths))
        written.record_bytes += len(data)

    def end_part(self) -> None:
        if self._deflater:
            self._deflater.flush()
        self._part_start, self._picker = self.written.record_bytes, PointPicker(self._spacing)
