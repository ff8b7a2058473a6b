"""Dicts from Python as the input of a run. They are spooled as MessagePack, which keeps bytes and NaN."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO, get_args

import msgspec
import numpy as np

from tfr.columns.base import MAX_ROW_BYTES
from tfr.errors import InputError, UsageError
from tfr.events import Listener
from tfr.execution.executor import Executor
from tfr.features import NumberDtype
from tfr.inputs.base import Block
from tfr.inputs.file_input import FileInput
from tfr.inputs.files import FoundFiles
from tfr.inputs.objects.block import Object, ObjectBlock, check_keys, unread_in
from tfr.inputs.spans import IndexedFile, Opened, Span, SpanReader, StoredSource
from tfr.inputs.spool import Spool
from tfr.metadata.model import Metadata
from tfr.storage import Access, LocalStore

_CHUNK_BYTES = 1 << 19


def spool_dicts(rows: Iterable[Any], name: str, spool: Spool) -> IndexedFile[StoredSource]:
    """Spool rows in chunks. A chunk is its size in 8 bytes, followed by a MessagePack array of rows."""
    seek_points = [(0, 0, 1)]

    def fill(file: BinaryIO) -> None:
        for count, chunk in _chunks(rows):
            file.writelines([(len(chunk) + 5).to_bytes(8), _array_head(count), chunk])
            seek_points.append((file.tell(), seek_points[-1][1] + count, seek_points[-1][2] + count))

    return IndexedFile(StoredSource(spool.write(name, fill)), np.array(seek_points))


def read_dicts(source: StoredSource, start: int = 0, line: int = 1) -> Iterator[ObjectBlock]:
    """Yield a block for each chunk, from the offset `start` on."""
    with LocalStore().open(source.entry, start) as stream:
        while size := int.from_bytes(stream.read(8)):
            yield _block(source.url, line, data := stream.read(size))
            line += int.from_bytes(data[1:5])


def blocks_of(rows: Iterable[Any], name: str) -> Iterator[ObjectBlock]:
    """The blocks that `spool_dicts` and `read_dicts` would give, without writing a file."""
    line = 1
    for count, chunk in _chunks(rows):
        yield _block(name, line, _array_head(count) + chunk)
        line += count


def _array_head(count: int) -> bytes:
    return b"\xdd" + count.to_bytes(4)


def _block(url: str, line: int, data: bytes) -> ObjectBlock:
    rows = _DECODER.decode(data)
    return ObjectBlock(
        url, line + np.arange(len(rows)), len(data), rows, {}, lambda n: repr(rows[n]).encode()
    )


def _chunks(rows: Iterable[Any]) -> Iterator[tuple[int, bytearray]]:
    encoder = msgspec.msgpack.Encoder(enc_hook=as_builtin)
    count, chunk = 0, bytearray()
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping) or set(map(type, row)) - {str}:
            raise UsageError(f"Row {number:,} is {row!r:.80}, and a row has to be a dict with text as keys.")
        start = len(chunk)
        try:
            encoder.encode_into(row, chunk, start)  # at once, since a generator may reuse its dict
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise InputError(f"Row {number:,} can't be stored: {error}. Convert that value.") from None
        if len(chunk) - start > MAX_ROW_BYTES:
            raise InputError(f"Row {number:,} is larger than 64 MiB, the limit. Cut it into several.")
        count += 1
        if len(chunk) >= _CHUNK_BYTES:
            yield count, chunk
            count, chunk = 0, bytearray()
    if count:
        yield count, chunk


def as_builtin(value: Any) -> Any:
    """Convert a value of NumPy, pandas or a tensor library, a path or a mapping to a built-in type."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    for kind, convert in [(os.PathLike, os.fspath), (Mapping, dict), (str, str.__str__)]:
        if isinstance(value, kind):
            return convert(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, np.ndarray) and value.dtype == object:  # as pandas gives Arrow's lists of texts
        return value.tolist()
    if hasattr(value, "__array__") and (array := np.asanyarray(value)).dtype.kind not in "OV":
        is_tensor = array.ndim > (array.dtype.kind != "c") and array.size  # a flat array of reals is a list
        if is_tensor and array.dtype.name in get_args(NumberDtype) and not np.ma.is_masked(array):
            return msgspec.msgpack.Ext(
                0, msgspec.msgpack.encode([array.dtype.str, array.shape, array.tobytes()])
            )
        return array.tolist()
    raise TypeError(f"it holds a {type(value).__name__}, which is not a supported type")


def _tensor(code: int, content: memoryview) -> Any:
    dtype, shape, data = msgspec.msgpack.decode(content)
    return np.frombuffer(data, dtype).reshape(shape)


_DECODER = msgspec.msgpack.Decoder(list[Object], ext_hook=_tensor)


@dataclass(frozen=True)
class DictReader(SpanReader[StoredSource, ObjectBlock]):
    known: frozenset[str]  # the keys of the first rows

    def rows_from(self, span: Span[StoredSource]) -> Iterator[ObjectBlock]:
        return read_dicts(span.source, span.start, span.line)

    def block_of(self, rows: ObjectBlock) -> Block:
        return rows.reading(self.columns, self.known)


class DictInput(FileInput):
    has_objects = True

    def __init__(
        self, metadata: Metadata, file: IndexedFile[StoredSource], base: str, tell: Listener
    ) -> None:
        super().__init__(metadata, FoundFiles({None: [file.source.entry]}, base), tell)
        self._file = file

    def survey(self, executor: Executor, access: Access) -> Opened:
        source = self._file.source
        rows = next((block.rows for block in read_dicts(source)), [])
        known = check_keys(source.url, rows, self.columns, self.tell)
        opened = self.indexed([self._file], DictReader(self.columns, access, known))
        return opened._replace(unread={source.url: unread_in(known, self.columns)})
