"""An index of the rows in some files, so that any range of rows can be read without the others.

A *seek point* is a row with a known offset, at which reading can start. A *span* is a range of rows in one
file, with the seek points around it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from tfr.arrays import Mask, Numbers
from tfr.batch import Batch, Cutter, S, Tally
from tfr.columns.vocabulary import Vocabulary
from tfr.dataset.manifest import InputFile, Skipped
from tfr.execution.executor import Executor
from tfr.inputs.base import Block
from tfr.inputs.batches import to_batches
from tfr.inputs.columns import ColumnSet, Purpose
from tfr.inputs.ranges import even_ranges, size_of
from tfr.inputs.watch import CheckedRows, Watch
from tfr.storage import Access, Entry
from tfr.storage.store import changed

_CHEAP_SKIP_BYTES = 2 << 20  # decoding and skipping less than this is as good as a seek point


class FileSource(Protocol):
    """What a reader has to know about one file."""

    @property
    def url(self) -> str:
        """The file's name."""

    @property
    def seekable(self) -> bool:
        """Whether reading can start at a seek point without decoding all that comes before it."""


F = TypeVar("F", bound=FileSource)


class StoredSource(NamedTuple):
    """A `FileSource` for self-describing formats, such as Parquet."""

    entry: Entry
    seekable: bool = True

    @property
    def url(self) -> str:
        return self.entry.url


class IndexedFile(NamedTuple, Generic[F]):
    source: F
    # [offset, row, line] of the first row and some later rows, and then of the file's end. Offsets count
    # uncompressed bytes. A format without lines may number its own units there, such as row groups.
    seek_points: Numbers
    unpacked: tuple[int, str] | None = None  # as in `IngestedFile`

    @property
    def rows(self) -> int:
        return int(self.seek_points[-1, 1])


class Span(NamedTuple, Generic[F]):
    """Some rows of one file. Start at the seek point (`start`, `row`, `line`), skip `skip`, take `rows`.

    `end` is the offset of the first seek point after these rows.
    """

    source: F
    start: int
    row: int
    line: int
    end: int
    skip: int
    rows: int

    @property
    def range(self) -> range:
        """The numbers of its rows in the file."""
        return range(self.row + self.skip, self.row + self.skip + self.rows)


Spans = Sequence[Span[Any]]


class FileTable:
    """A `Table` of the rows of several files, in order."""

    least_task_bytes = 0

    def __init__(self, files: Sequence[IndexedFile[Any]]) -> None:
        self._files = [file for file in files if file.rows]
        self._firsts = np.cumsum([0, *(file.rows for file in self._files)])
        self.rows = int(self._firsts[-1])
        rows, sizes = [np.zeros(1)], [np.zeros(1)]
        for first, file in zip(self._firsts, self._files, strict=False):
            rows.append(first + file.seek_points[1:, 1])
            sizes.append(sizes[-1][-1] + file.seek_points[1:, 0] - file.seek_points[0, 0])
        self.profile = np.concatenate(rows), np.concatenate(sizes)

    def locate(self, start: int, stop: int) -> Spans:
        spans = []
        while start < stop:
            file, file_row = self._file_at(start)
            rows, seek_points = min(stop - start, file.rows - file_row), file.seek_points
            offset, row, line = seek_points[seek_points[:, 1].searchsorted(file_row, "right") - 1].tolist()
            end = int(seek_points[seek_points[:, 1].searchsorted(file_row + rows), 0])
            spans.append(Span(file.source, offset, row, line, end, file_row - row, rows))
            start += rows
        return spans

    def tasks(self, size: int, workers: int) -> Iterator[Spans]:
        """Cut all rows into tasks of about `size` bytes."""
        return (self.locate(start, stop) for start, stop in even_ranges(self, size, workers))

    def seek_point_before(self, row: int) -> int:
        (source, seek_points, _), file_row = self._file_at(row)
        if not source.seekable:
            return (
                row
                if seek_points[seek_points[:, 1].searchsorted(file_row), 0] < _CHEAP_SKIP_BYTES
                else row - file_row
            )
        at = seek_points[:, 1].searchsorted(file_row, "right")
        (start, first, _), (end, beyond, _) = seek_points[at - 1 : at + 1].tolist()
        return (
            row
            if (file_row - first) * (end - start) < _CHEAP_SKIP_BYTES * (beyond - first)
            else row - file_row + first
        )

    def _file_at(self, row: int) -> tuple[IndexedFile[Any], int]:
        """The file that holds a row, and the row's number there."""
        number = int(self._firsts.searchsorted(row, "right")) - 1
        return self._files[number], row - int(self._firsts[number])


@dataclass(frozen=True)
class SpanReader(ABC, Generic[F, S]):
    """Reads a `FileTable` in a worker. Each format implements `rows_from` and `block_of`.

    It is pickled, so it holds no open file or connection.
    """

    columns: ColumnSet
    access: Access

    @abstractmethod
    def rows_from(self, span: Span[F]) -> Iterator[S]:
        """The rows from the span's seek point on, a few megabytes at a time."""

    @abstractmethod
    def block_of(self, rows: S) -> Block:
        """Cut one or more rows into cells. Skipped rows never come here, so costly work belongs here."""

    def blocks_of(self, parts: Iterable[S]) -> Iterator[Block]:
        return map(self.block_of, parts)

    def read(self, spans: Sequence[Span[F]], counts: Sequence[int]) -> Iterator[Iterator[Batch]]:
        """For each count, yield an iterator of batches that cover exactly the next `count` rows.

        The counts add up to the spans' rows. The caller must exhaust each inner iterator before it takes the
        next one, or stop reading, since they may share one stream. A row always gives the same values, in any
        process, span or batch. Raises if the input has changed.
        """
        rows = Cutter(part for span in spans for part in self._rows_of(span))
        sections = (self._cut(rows.take(count)) for count in counts)
        dropped = Cutter(self.columns.duplicates(spans)) if self.columns.duplicates else None
        if not (self.columns.watched and self.columns.purpose == "write"):
            return (self.batches(section, dropped) for section in sections)
        watch = self._watch(spans)
        blocks = (map(watch.see, self.blocks_of(section)) for section in sections)
        return (
            map(watch.add_report, to_batches(section_blocks, self.columns, dropped))
            for section_blocks in blocks
        )

    def look(self, spans: Sequence[Span[F]]) -> list[CheckedRows]:
        """Check the guessed types against some rows, without converting them."""
        watch = self._watch(spans)
        for block in self.blocks_in(spans):
            watch.see(block)
        return watch.report(sum(span.rows for span in spans))

    def blocks_in(self, spans: Sequence[Span[F]]) -> Iterator[Block]:
        return self.blocks_of(self._cut(part for span in spans for part in self._rows_of(span)))

    def read_all(self, spans: Sequence[Span[F]]) -> Iterator[Batch]:
        return next(self.read(spans, [sum(span.rows for span in spans)]))

    def batches(self, parts: Iterator[S], dropped: Cutter[Mask] | None) -> Iterator[Batch]:
        return to_batches(self.blocks_of(parts), self.columns, dropped)

    def _watch(self, spans: Sequence[Span[F]]) -> Watch:
        assert self.columns.watched
        return Watch(self.columns.watched, ((span.source.url, span.range) for span in spans))

    def _cut(self, parts: Iterator[S]) -> Iterator[S]:
        step = self.columns.batch_rows
        return (part[start : start + step] for part in parts for start in range(0, len(part), step))

    def _rows_of(self, span: Span[F]) -> Iterator[S]:
        skip, wanted = span.skip, span.rows
        for rows in self.rows_from(span):
            part = rows[skip : skip + wanted]
            skip, wanted = max(skip - len(rows), 0), wanted - len(part)
            yield part
            if not wanted:
                return
        raise changed(span.source.url)


BatchReader = SpanReader[Any, Any]


class Opened(NamedTuple):
    """An input whose rows are counted."""

    tables: Mapping[str | None, FileTable]  # by split if files decide the splits, else under None
    reader: BatchReader
    file_rows: dict[str, int]  # by URL, in the order of the tables
    inputs: tuple[InputFile, ...] = ()
    skipped: Skipped = Skipped()
    known: Tally = Tally()  # counts for the whole input that the batches don't report
    ranges: Mapping[str, list[tuple[int, int]]] = {}  # by URL, for files of which only some bytes are read
    unread: Mapping[str, Collection[str]] = {}  # by URL, the columns that a file has and nothing reads

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables.values())

    @property
    def size(self) -> int:
        return sum(map(size_of, self.tables.values()))

    def without(self, duplicates: Callable[[Spans], Iterator[Mask]]) -> "Opened":
        columns = replace(self.reader.columns, duplicates=duplicates)
        return self._replace(reader=replace(self.reader, columns=columns))

    def reading(self, purpose: Purpose, vocabularies: Mapping[str, Vocabulary]) -> "Opened":
        """A copy that reads for `purpose`, with the vocabularies of some `fit` or `values_from` columns."""
        columns = replace(self.reader.columns.with_vocabularies(vocabularies), purpose=purpose)
        return self._replace(reader=replace(self.reader, columns=columns))

    def tallies(self, executor: Executor, task_bytes: int) -> Iterator[tuple[str, int, Tally]]:
        """Read all rows. For each span, in any order, yield its URL, its row count and its tally."""
        tasks = (task for table in self.tables.values() for task in table.tasks(task_bytes, executor.workers))
        return executor.run(_tally, self.reader, tasks)


def _tally(reader: BatchReader, spans: Spans) -> Iterator[tuple[str, int, Tally]]:
    for span in spans:
        tally = Tally()
        for batch in reader.read_all([span]):
            tally.add(batch.tally)
        yield span.source.url, span.rows, tally
