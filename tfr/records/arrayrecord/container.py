"""ArrayRecord as a `Container`, through Google's `array-record`."""

import errno
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, ClassVar

import pyarrow as pa

from tfr.checksum import Sum, file_sum
from tfr.features import Compression
from tfr.records.arrayrecord.footer import BLOCK, RUN_BYTES, footer_offset
from tfr.records.arrayrecord.read import (
    ChunkReader,
    ChunkSeeker,
    OpenShard,
    import_library,
    scratch_errors,
    start_offset,
)
from tfr.records.container import (
    LARGE_READ,
    START,
    Container,
    Cursor,
    Reader,
    ShardFile,
    Write,
    Writer,
    WriteSettings,
    read_rows_between,
)
from tfr.records.frame import Frames, records_in


class ChunkWriter(Writer):
    """Writes one chunk per record, which Grain needs for random access."""

    def __init__(self, path: str, settings: WriteSettings) -> None:
        compression = "uncompressed" if settings.compression == "NONE" else f"zstd:{settings.level}"
        self._path, self.rows, self.stored = path, 0, Sum()
        with _as_os_error():
            self._writer = import_library().ArrayRecordWriter(path, f"group_size:1,{compression}")

    def add(self, frames: pa.Array) -> None:
        records, write = records_in(frames), self._writer.write
        with _as_os_error():
            for record in records:
                write(record)
        self.rows += len(records)

    def close(self) -> None:
        with _as_os_error():
            self._writer.close()

    def finish(self) -> "ChunkWriter":
        self.close()
        self.stored = file_sum(self._path)
        return self


class ArrayRecord(Container):
    title, extension = "ArrayRecord", "array_record"
    suffixes: ClassVar[dict[Compression, str]] = {"ZSTD": "", "NONE": ""}
    has_builtin_index, padding = True, 3 * BLOCK // 2

    def check_installed(self) -> None:
        import_library()

    def writer(
        self, file: BinaryIO, settings: WriteSettings, write_index: Write | None, is_first: bool
    ) -> Writer:
        return ChunkWriter(file.name, settings)

    def stored_size(self, blocks: Iterable[pa.Array], settings: WriteSettings) -> int:
        with scratch_errors(), tempfile.TemporaryFile() as file:
            writer = ChunkWriter(f"/dev/fd/{file.fileno()}", settings)
            for block in blocks:
                writer.add(block)
            writer.close()
            file.seek(-BLOCK, os.SEEK_END)
            return footer_offset(file.read()) or 0  # the padding after it doesn't grow with the records

    @contextmanager
    def open(self, file: ShardFile, read_size: int | None = None, start: Cursor = START) -> Iterator[Reader]:
        shard = OpenShard(file)
        with file.open(start_offset(shard, start.row), None) as stream:
            yield ChunkReader(shard, stream, start.row, read_size or RUN_BYTES)

    def can_seek(self, file: ShardFile) -> bool:
        return True

    def read(self, file: ShardFile, start: int, stop: int | None) -> Iterator[Frames]:
        with self.open(file, LARGE_READ, Cursor(start, 0)) as reader:
            yield from read_rows_between(reader, start, stop)
        if not start and stop is None:
            file.confirm(reader.checked())

    def seeker(self, file: ShardFile) -> ChunkSeeker:
        return ChunkSeeker(file)

    def count(self, file: ShardFile) -> int:
        return OpenShard(file).rows


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Turn the library's errors into `OSError`. They have the system's message, but not its errno."""
    try:
        yield
    except RuntimeError as error:
        code = next((n for n in errno.errorcode if f": {os.strerror(n)};" in str(error)), None)
        raise OSError(code, os.strerror(code) if code else str(error)) from None
