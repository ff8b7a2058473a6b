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
    Layout,
    Reader,
    ShardFile,
    Write,
    rows_of,
)
from tfr.records.frame import Frames
from tfr.records.tfrecord.read import Entrance, QuickReader, RecordReader, opened
from tfr.records.tfrecord.seek import PointSeeker, nearest, read_points
from tfr.records.tfrecord.write import PartWriter


class TfRecord(Container):
    title, extension = "TFRecord", "tfrecord"
    suffixes: ClassVar[dict[Compression, str]] = {"GZIP": ".gz", "ZLIB": ".zlib", "NONE": ""}

    def writer(self, file: BinaryIO, layout: Layout, write_index: Write | None, is_first: bool) -> PartWriter:
        return PartWriter(file.write, layout, write_index, is_first)

    def can_share(self, layout: Layout) -> bool:
        """Not with DALI's index, whose line for each record would hold back whoever joins the parts."""
        return not (layout.index and layout.compression == "NONE")

    def stored_size(self, blocks: Iterable[pa.Array], layout: Layout) -> int:
        writer = PartWriter(len, layout)  # `len` takes the output and keeps none
        for block in blocks:
            writer.add(block)
        writer.end_part()
        return writer.parts().stored.size

    def open(
        self, file: ShardFile, read_size: int | None = None, start: Cursor = START
    ) -> AbstractContextManager[Reader]:
        return opened(RecordReader, file, read_size, Entrance(*start, "NONE") if start.row else None)

    def can_enter(self, file: ShardFile) -> bool:
        return self._compression(file) == "NONE"

    def read(self, file: ShardFile, start: int, stop: int | None) -> Iterator[Frames]:
        """Without an index, the records before `start` are read too."""
        entrance, end = None, stop
        if start and file.read_index and file.listed:
            end = file.listed.rows if stop is None else stop
            if start >= end:
                return
            with suppress(InputError):  # an index that is lost or damaged costs only time
                entrance, _ = nearest(file, read_points(file), start)
        with suppress(BadShard):
            for frames in _read(QuickReader, file, start, end, entrance):
                start += len(frames)
                yield frames
            return
        # The slower reader gives the last sound records, and names the very one that is not.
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
    kind: type[RecordReader], file: ShardFile, start: int, stop: int | None, entrance: Entrance | None = None
) -> Iterator[Frames]:
    with opened(kind, file, LARGE_READ, entrance) as reader:
        for frames in rows_of(reader, start, stop):
            start += len(frames)
            yield frames
    if start != stop:
        file.confirm(reader.checked())
