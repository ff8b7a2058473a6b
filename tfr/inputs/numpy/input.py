"""`.npy` and `.npz` files as the input of a run. Nothing is ever unpickled."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from tfr.arrays import Numbers
from tfr.errors import InputError
from tfr.inputs.arrow.columnar import ColumnarInput, ColumnarReader, StoredFile, Surveyed, batch_rows, damaged
from tfr.inputs.arrow.selection import ArrowBlock, Selection
from tfr.inputs.numpy.columns import check_lengths, column_of, named_arrays, unique_columns
from tfr.inputs.spans import IndexedFile, Span, StoredSource
from tfr.storage import Access, Entry, is_remote

_KIND = "NumPy's format"
_SEEK_POINT_SPACING = 1 << 16
_UNNAMED = "data"  # the column of a .npy file
_REMEDY = "Leave arrays out with --column NAME=str,skip, or pass a dict of some to tfr.write()."


class _StoredArray:
    """One array in a file."""

    def __init__(self, entry: Entry, name: str, stream: IO[bytes], size: int, is_compressed: bool) -> None:
        """`size` is the offset in `stream` at which the array ends."""
        self.shape, self._is_fortran, self._dtype = _header(stream)
        self._entry, self._stream, self._first = entry, stream, stream.tell()
        self.name = name or ("" if self._dtype.names else _UNNAMED)
        self.row_bytes = math.prod(self.shape[1:]) * self._dtype.itemsize
        self.is_mapped = not (is_compressed or is_remote(entry.url))
        self.seekable = self.is_mapped or not (is_compressed or self._is_fortran)
        self._whole: Numbers | None = None
        if not self._dtype.hasobject and size != self._first + math.prod(self.shape) * self._dtype.itemsize:
            raise ValueError("its size is not the one that its header gives")

    def columns(self, rows: range) -> dict[str, Numbers]:
        shape, order = (len(rows), *self.shape[1:]), "F" if self._is_fortran else "C"
        if not (rows and self.row_bytes) or self._dtype.hasobject:
            found = np.empty(shape, self._dtype)
        elif self.is_mapped:  # mapped again for each batch, to release the pages of earlier batches
            found = np.memmap(self._entry.path, self._dtype, "r", self._first, self.shape, order)  # type: ignore[call-overload]
            found = np.array(found[rows.start : rows.stop], order="C")
        elif self._is_fortran:  # each row is spread over the whole file
            if self._whole is None:
                self._whole = self._read(0, self.shape[0]).reshape(self.shape, order="F")
            found = self._whole[rows.start : rows.stop]
        else:
            found = self._read(rows.start, len(rows)).reshape(shape)
        return unique_columns(named_arrays(self.name, found), self._entry.url)

    def _read(self, first: int, rows: int) -> Numbers:
        self._stream.seek(self._first + first * self.row_bytes)
        return np.frombuffer(self._stream.read(rows * self.row_bytes), self._dtype)


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if (version := npy.read_magic(stream)) == (3, 0):  # 2.0 in UTF-8, for which NumPy has no public reader
        size = min(int.from_bytes(stream.read(4), "little"), 1 << 20)
        text = stream.read(size).decode().encode("ascii", "backslashreplace")
        stream = io.BytesIO(len(text).to_bytes(4, "little") + text)
    return (npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0)(stream)


class _Arrays:
    """The arrays of one file."""

    def __init__(self, entry: Entry, access: Access) -> None:
        file: Any = StoredFile(entry, access, least=1 << 12)
        self.url, self.archive = entry.url, zipfile.ZipFile(file) if file.read(2) == b"PK" else None
        if not self.archive:
            file.seek(0)
            stored = [_StoredArray(entry, "", file, entry.size, is_compressed=False)]
        else:
            stored = [self._member(entry, access, member) for member in self.archive.infolist()]
        self.by_column = unique_columns(
            ((name, array) for array in stored for name in array.columns(range(0))), self.url
        )
        if not self.by_column:
            raise ValueError("it has no array")

    def schema(self) -> pa.Schema:
        """An array of an unsupported dtype gets the type null, and fails only if it is read."""
        fields = []
        for name, stored in self.by_column.items():
            try:
                fields.append((name, column_of(stored.columns(range(0))[name], "").type))
            except InputError:
                fields.append((name, pa.null()))
        return pa.schema(fields)

    def batch(self, names: Sequence[str], rows: range) -> pa.RecordBatch:
        found = {name: array for stored in self.of(names) for name, array in stored.columns(rows).items()}
        return pa.record_batch(
            {name: column_of(found[name], f"{name!r:.80} in {self.url}") for name in names}
        )

    def of(self, names: Sequence[str]) -> list[_StoredArray]:
        return list(dict.fromkeys(self.by_column[name] for name in names))

    def read_by(self, selection: Selection) -> tuple[list[str], int, int]:
        """The columns that are read, their number of rows, and the bytes of one row."""
        names = list(dict.fromkeys(name for name, _ in selection.steps.values())) or list(self.by_column)[:1]
        self.batch(names, range(0))  # raises for a dtype that no column can hold
        rows = check_lengths(self.url, {name: self.by_column[name].shape for name in names}, _REMEDY)
        return names, rows, sum(stored.row_bytes for stored in self.of(names))

    def _member(self, entry: Entry, access: Access, member: zipfile.ZipInfo) -> _StoredArray:
        name, file = member.filename.removesuffix(".npy"), StoredFile(entry, access, least=1 << 16)
        assert self.archive
        if member.compress_type != zipfile.ZIP_STORED:
            return _StoredArray(
                entry, name, zipfile.ZipFile(file).open(member), member.file_size, is_compressed=True
            )
        # A member's data follows a 30-byte header, its name and its extra field.
        file.seek(member.header_offset + 26)
        start = member.header_offset + 30 + sum(np.frombuffer(file.read(4), "<u2").tolist())
        file.seek(start)
        return _StoredArray(entry, name, file, start + member.file_size, is_compressed=False)  # type: ignore[arg-type]


@contextmanager
def _numpy_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, SyntaxError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged(url, _KIND, str(error)) from None


class NumpyReader(ColumnarReader):
    @classmethod
    def blocks(
        cls, span: Span[StoredSource], names: Mapping[int, str], access: Access
    ) -> Iterator[ArrowBlock]:
        with _numpy_errors(url := span.source.url):
            found = _Arrays(span.source.entry, access)
            selection = Selection(url, found.schema(), names)
            read, rows, size = found.read_by(selection)
            step, stop = batch_rows(1, size, len(read)), min(span.range.stop, rows)
            ranges = (range(start, min(start + step, stop)) for start in range(span.row, stop, step))
            yield from selection.blocks((found.batch(read, batch_range) for batch_range in ranges), span.row)


class NumpyInput(ColumnarInput):
    reader = NumpyReader

    def expansion(self, entry: Entry) -> int:
        return 1

    @staticmethod
    def schema_of(entry: Entry, access: Access) -> pa.Schema:
        with _numpy_errors(entry.url):
            return _Arrays(entry, access).schema()

    @staticmethod
    def check_schemas(entries: Sequence[Entry], schemas: Sequence[pa.Schema]) -> None:
        for entry, schema in zip(entries, schemas, strict=True):
            if schema.names == [_UNNAMED] == schemas[0].names and _shape(schema) != _shape(schemas[0]):
                raise InputError(
                    f"The rows of {entries[0].url} and {entry.url} differ in shape, and the files of one run "
                    "are joined end to end. To make a column of each, save them in one file with "
                    "numpy.savez()."
                )

    @staticmethod
    def survey_file(context: tuple[Mapping[int, str], Access], entry: Entry) -> Surveyed:
        names, access = context
        with _numpy_errors(entry.url):
            found = _Arrays(entry, access)
            selection = Selection(entry.url, found.schema(), names)
            read, rows, size = found.read_by(selection)
            if found.archive and (broken := found.archive.testzip()):
                raise ValueError(f"the checksum of {broken} is wrong")
        selection.check(rows)
        firsts = np.array([*range(0, rows, max(_SEEK_POINT_SPACING // max(size, 8), rows >> 20, 1)), rows])
        source = StoredSource(entry, all(stored.seekable for stored in found.of(read)))
        file = IndexedFile(source, np.stack([firsts * max(size, 8), firsts, firsts], 1))
        return Surveyed(file, found.schema(), selection.absent, [] if found.archive else [(0, entry.size)])


def _shape(schema: pa.Schema) -> list[int]:
    return list(getattr(schema[0].type, "shape", ()))
