"""The base classes for columnar formats, whose files have a schema and can be read column by column."""

import io
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa

from tfr.columns.typed.layouts import is_list
from tfr.dataset.manifest import InputFile
from tfr.errors import InputError
from tfr.events import Note
from tfr.execution.executor import Executor, apply_all
from tfr.inputs.arrow.annotations import ClassLabels, codings_of, row_numbers_of
from tfr.inputs.arrow.selection import ArrowBlock
from tfr.inputs.file_input import FileInput
from tfr.inputs.objects.block import parents_of
from tfr.inputs.spans import IndexedFile, Opened, Span, SpanReader, StoredSource
from tfr.inputs.streams import read_stored
from tfr.storage import Access, Entry
from tfr.words import count_of, fold_name, nearest

HEAD_ROWS = 1024  # about how many rows a first guess reads
_BATCH_BYTES = 5 << 20
_COLUMN_BYTES = 8 << 10


def batch_rows(rows: int, size: int, columns: int) -> int:
    """How many rows a batch should have, if `rows` rows take `size` bytes.

    A very wide table gets more bytes, since each column has an overhead in Python.
    """
    return rows * max(_BATCH_BYTES, columns * _COLUMN_BYTES) // max(size, 8 * rows, 1) + 1


class Surveyed(NamedTuple):
    file: IndexedFile[StoredSource]
    schema: pa.Schema
    absent: list[str]  # the sources that the file lacks
    ranges: list[tuple[int, int]]  # the byte ranges that converting reads and the survey didn't


class ColumnarReader(SpanReader[StoredSource, ArrowBlock]):
    @classmethod
    @abstractmethod
    def blocks(
        cls, span: Span[StoredSource], names: Mapping[int, str], access: Access
    ) -> Iterator[ArrowBlock]:
        """Read the fields in `names`, from the span's seek point on."""

    def rows_from(self, span: Span[StoredSource]) -> Iterator[ArrowBlock]:
        return self.blocks(span, self.columns.read_fields, self.access)

    def block_of(self, rows: ArrowBlock) -> ArrowBlock:
        return rows


class ColumnarInput(FileInput):
    reader: type[ColumnarReader]

    @staticmethod
    @abstractmethod
    def schema_of(entry: Entry, access: Access) -> pa.Schema:
        """A file's columns."""

    @staticmethod
    def check_schemas(entries: Sequence[Entry], schemas: Sequence[pa.Schema]) -> None:
        """Raise if these files should not be guessed as one table."""

    @classmethod
    def head(cls, entry: Entry, access: Access, names: Mapping[int, str]) -> ArrowBlock | None:
        """Read the fields in `names` from a file's first rows. This needs no survey."""
        span = Span(StoredSource(entry, seekable=False), 0, 0, 0, 0, 0, HEAD_ROWS)
        return next(cls.reader.blocks(span, names, access), None)

    @staticmethod
    @abstractmethod
    def survey_file(context: tuple[Mapping[int, str], Access], entry: Entry) -> Surveyed:
        """Index one file. The context has the fields that are read."""

    def expansion(self, entry: Entry) -> int:
        return 4

    def survey(self, executor: Executor, access: Access) -> Opened:
        context, sizes = (self.columns.read_fields, access), [entry.size for entry in self.entries]
        surveys = apply_all(executor, self.survey_file, context, self.entries, sizes, self.scanned)
        lacking: dict[str, list[Surveyed]] = {}
        for survey in surveys:
            for name in survey.absent:
                lacking.setdefault(name, []).append(survey)
        for name, (first, *others) in lacking.items():
            files = (
                f"{first.file.source.url} and {count_of(len(others), 'other file')} have"
                if others
                else f"{first.file.source.url} has"
            )
            problem = f"{files} no column {name!r:.80}"
            if len(others) + 1 == len(self.entries) and not self.is_addition:
                raise InputError(
                    f"{problem}. {nearest(name, first.schema.names)} Check its `name` or `source`."
                )
            self.tell(Note(f"{problem}, so its value is missing there.", "warning"))
        read = set(map(fold_name, self.columns.fields))
        parents = parents_of(read) - read
        unread = {
            s.file.source.url: list(_unread(s.schema, read | row_numbers_of(s.schema), parents))
            for s in surveys
        }
        schemas = {s.file.source.url: s.schema for s in surveys}
        sources = {fold_name(name): name for name in self.columns.fields}

        def describe(file: IndexedFile[StoredSource], path: str) -> InputFile:
            codings = codings_of(schemas[file.source.url]).items()
            labels = {
                sources.get(fold_name(n)): coding.digest
                for n, coding in codings
                if isinstance(coding, ClassLabels)
            }
            return InputFile(
                path, file.rows, labels={name: digest for name, digest in labels.items() if name}
            )

        opened = self.indexed(
            [survey.file for survey in surveys], self.reader(self.columns, access), describe
        )
        return opened._replace(
            unread=unread,
            ranges={s.file.source.url: s.ranges for s in surveys},
        )


def _unread(fields: Iterable[pa.Field], read: set[str], parents: set[str], prefix: str = "") -> Iterator[str]:
    """The paths of the columns that are not in `read`. It also looks inside the structs in `parents`."""
    for field in fields:
        path, kind = prefix + field.name, field.type
        while is_list(kind):
            kind = kind.value_type
        if fold_name(path) in parents:
            yield from _unread(kind, read, parents, f"{path}.") if pa.types.is_struct(kind) else ()
        elif fold_name(path) not in read and path not in read:
            yield path


class StoredFile(io.RawIOBase):
    """A local or remote file that Arrow can seek in. Each fetch is a range of at least `least` bytes."""

    def __init__(self, entry: Entry, access: Access, least: int = 0) -> None:
        self._entry, self._access, self._least = entry, access, least
        self._position, self._buffer_start, self._buffer = 0, 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._entry.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start, size = self._position, self._entry.size if size < 0 else size
        if not self._buffer_start <= start <= self._buffer_start + len(self._buffer) - size:
            count = max(size, self._least)
            self._buffer_start = start
            self._buffer = b"".join(read_stored(self._entry, self._access, start, start + count, count))
        data = self._buffer[start - self._buffer_start : start - self._buffer_start + size]
        self._position += len(data)
        return data


@contextmanager
def arrow_errors(url: str, kind: str) -> Iterator[None]:
    """Turn Arrow's errors into an `InputError` about the file. `kind` names its format."""
    try:
        yield
    except MemoryError:
        raise
    except pa.ArrowNotImplementedError as error:
        raise InputError(
            f"{url} has a type or an encoding that Arrow lacks ({error!s:.200}). Write it again with such "
            "columns cast, as from Int128 to Int64 or to text."
        ) from None
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise damaged(url, kind, str(error)) from None


def damaged(url: str, kind: str, cause: str) -> InputError:
    cause = " ".join(cause.split())[:200].rstrip(".")
    return InputError(f"{url} is truncated, damaged or not {kind} ({cause}). Copy or write it again.")
