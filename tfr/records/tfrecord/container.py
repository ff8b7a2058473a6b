"""TFRecord as a `Container`."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import BinaryIO, ClassVar

import pyarrow as pa

from tfr.errors import InputError
from tfr.features import Compression, FoundCompression
from tfr.records.container import (
    LARGE_READ,
    START,
    BadShard,
    Container,
    Cursor,
    Reader,
    ShardFile,
    Write,
    WriteSettings,
    read_rows_between,
)
from tfr.records.frame import Frames
from tfr.records.tfrecord.read import QuickReader, RecordReader, SeekPoint, open_reader
from tfr.records.tfrecord.seek import PointSeeker, nearest_point, read_points
from tfr.records.tfrecord.write import PartWriter


class TfRecord(Container):
    title, extension = "TFRecord", "tfrecord"
    suffixes: ClassVar[dict[Compression, str]] = {"GZIP": ".gz", "ZLIB": ".zlib", "NONE": ""}

    def writer(
        self, file: BinaryIO, settings: WriteSettings, write_index: Write | None, is_first: bool
    ) -> PartWriter:
        return PartWriter(file.write, settings, write_index, is_first)

    def can_share(self, settings: WriteSettings) -> bool:
        """False with DALI's index: it has a line per record, which would make joining the parts slow."""
        return not (settings.index and settings.compression == "NONE")

    def stored_size(self, blocks: Iterable[pa.Array], settings: WriteSettings) -> int:
        writer = PartWriter(len, settings)  # `len` discards the output
        for block in blocks:
            writer.add(block)
        writer.end_part()
        return writer.parts().stored.size

    def open(
        self, file: ShardFile, read_size: int | None = None, start: Cursor = START
    ) -> AbstractContextManager[Reader]:
        return open_reader(RecordReader, file, read_size, SeekPoint(*start, "NONE") if start.row else None)

    def can_seek(self, file: ShardFile) -> bool:
        return self._compression(file) == "NONE"

    def read(self, file: ShardFile, start: int, stop: int | None) -> Iterator[Frames]:
        """Without an index, the records before `start` are read too."""
        point, end = None, stop
        if start and file.read_index and file.listed:
            end = file.listed.rows if stop is None else stop
            if start >= end:
                return
            with suppress(InputError):  # an index that is lost or damaged costs only time
                point, _ = nearest_point(file, read_points(file), start)
        with suppress(BadShard):
            for frames in _read(QuickReader, file, start, end, point):
                start += len(frames)
                yield frames
            return
        # After a fault, the slower reader yields the remaining valid records and names the exact bad one.
        yield from _read(RecordReader, file, start, stop)

    def seeker(self, file: ShardFile) -> PointSeeker:
        return PointSeeker(file, None if file.read_index else self.read(file, 0, None))

    def tensorflow_compression(self, file: ShardFile) -> str:
        return self._compression(file).replace("NONE", "")

    def _compression(self, file: ShardFile) -> FoundCompression:
        if file.listed:
            return file.listed.compression
        with self.open(file) as reader:
            return reader.compression


def _read(
    reader_class: type[RecordReader],
    file: ShardFile,
    start: int,
    stop: int | None,
    point: SeekPoint | None = None,
) -> Iterator[Frames]:
    with open_reader(reader_class, file, LARGE_READ, point) as reader:
        for frames in read_rows_between(reader, start, stop):
            start += len(frames)
            yield frames
    if start != stop:
        file.confirm(reader.checked())
