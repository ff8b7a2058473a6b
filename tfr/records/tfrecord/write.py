"""Write framed records as a shard, and write its index.

A shard is made of parts: runs of rows that are compressed separately. So several writers can share a shard,
and produce the same bytes as one writer.
"""

import msgspec
import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.checksum import Sum, SummedWriter
from tfr.features import Compression
from tfr.records.container import Write, Writer, WriteSettings
from tfr.records.tfrecord.compress import HEADERS, Deflater, checksum, combine_checksums, trailer
from tfr.records.tfrecord.index import PointPicker, dali_lines, point_lines


class WrittenParts(msgspec.Struct):
    """The `Parts` of a TFRecord file."""

    compression: Compression
    check: int  # the `checksum` of their records
    rows: int = 0
    record_bytes: int = 0
    stored: Sum = msgspec.field(default_factory=Sum)
    points: list[tuple[int, int]] = []  # the row and the offset of each seek point

    def extend(self, later: "WrittenParts") -> None:
        self.points += ((self.rows + row, self.stored.size + offset) for row, offset in later.points)
        self.check = combine_checksums(self.compression, self.check, later.check, later.record_bytes)
        self.rows += later.rows
        self.record_bytes += later.record_bytes
        self.stored.extend(later.stored)

    def finish(self, write: Write, write_index: Write | None) -> None:
        SummedWriter(write, self.stored).write(trailer(self.compression, self.check, self.record_bytes))
        if write_index and self.compression != "NONE":
            inner = (point for point in self.points if point[0])
            write_index(point_lines([(0, 0), *inner, (self.rows, self.stored.size)]))


class PartWriter(Writer):
    """Writes consecutive parts of one shard."""

    def __init__(
        self, write: Write, settings: WriteSettings, write_index: Write | None = None, is_first: bool = True
    ) -> None:
        compression, is_plain = settings.compression, settings.compression == "NONE"
        self._written = WrittenParts(compression, checksum(compression))
        self._write, self._write_index = write, write_index
        self._store = SummedWriter(write, self._written.stored).write
        self._deflater = None if is_plain else Deflater(self._store, settings.level)
        self._spacing = 0 if is_plain else settings.index
        self._write_dali = write_index if is_plain else None
        self._store(HEADERS[compression] if is_first else b"")
        self.end_part()

    def add(self, frames: pa.Array) -> None:
        offsets, data, written = arrays.offsets_of(frames), arrays.bytes_of(frames), self._written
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
        self._part_start, self._picker = self._written.record_bytes, PointPicker(self._spacing)

    def finish(self) -> WrittenParts:
        self._written.finish(self._write, self._write_index)
        return self._written

    def parts(self) -> WrittenParts:
        return self._written
