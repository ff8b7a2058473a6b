"""JSON as the input of a run. JSON Lines is split into lines by the CSV code, with quoting turned off."""

import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tfr.batch import Cutter
from tfr.checksum import Sum
from tfr.columns.base import BadValueError
from tfr.columns.types.json import float_or_text
from tfr.dataset.manifest import InputFile, Skipped
from tfr.execution.executor import Executor, apply_all
from tfr.inputs.base import Block
from tfr.inputs.columns import ColumnSet
from tfr.inputs.csv.input import CsvReader
from tfr.inputs.csv.row_index.settle import seek_points_of
from tfr.inputs.csv.row_index.survey import scan_files
from tfr.inputs.csv.rows import Rows, split_rows
from tfr.inputs.csv.source import CsvSource, Dialect
from tfr.inputs.discover import partition_of
from tfr.inputs.file_input import FileInput
from tfr.inputs.objects.block import Object, ObjectBlock, check_keys, needs_objects, unread_in
from tfr.inputs.objects.elements import Cursor, Elements
from tfr.inputs.objects.flat import cut_flat
from tfr.inputs.objects.layout import is_document, rows_in
from tfr.inputs.spans import FileTable, IndexedFile, Opened, Span, SpanReader, Spans
from tfr.inputs.streams import TextFile, identify, read_text
from tfr.signatures import is_utf8
from tfr.storage import Access, Entry

_DECODER = msgspec.json.Decoder(Object)
_DIALECT = Dialect("\x1f", quoting=False)  # JSON has no control characters, so a line is never cut
_HEAD_BYTES = 1 << 20
_SPACING = 1 << 16  # bytes between the seek points of a document
_BLOCK_BYTES = 1 << 19  # the Python objects of a larger block don't fit in the CPU cache


def parse_line(line: bytes, what: str = "line") -> Object:
    """Decode a line with Python's `json`, which also accepts NaN and Infinity."""
    try:
        row = json.loads(line.decode("utf-8-sig"), parse_float=float_or_text)
    except json.JSONDecodeError as error:
        raise BadValueError(f"the {what} is not JSON: {error.msg.lower()} (column {error.colno})") from None
    except (ValueError, RecursionError):
        problem = "is nested too deeply, or has too long a number" if is_utf8(line) else "is not valid UTF-8"
        raise BadValueError(f"the {what} {problem}") from None
    if not isinstance(row, dict):
        raise BadValueError(f"the {what} is JSON, but not an object")
    return row


def decode_rows(rows: Rows | Elements) -> ObjectBlock:
    url, what = (rows.url, "element") if isinstance(rows, Elements) else (rows.source.url, "line")
    lines = list(map(rows.data.__getitem__, map(slice, rows.starts.tolist(), rows.ends.tolist())))
    objects: list[Object] = []
    problems = {}
    decoded = map(_DECODER.decode, lines)
    while len(objects) < len(lines):
        try:
            objects.extend(decoded)  # on an error, earlier rows are kept and `decoded` can continue
        except (msgspec.DecodeError, ValueError, RecursionError):
            try:
                objects.append(parse_line(lines[len(objects)], what))
            except BadValueError as error:
                problems[len(objects)] = str(error)
                objects.append({})
    offset = rows.offset + int(rows.starts[0])
    return ObjectBlock(url, rows.lines, rows.size, objects, problems, lines.__getitem__, offset=offset)


class JsonFile(NamedTuple):
    """A file that is one JSON value."""

    file: TextFile

    @property
    def url(self) -> str:
        return self.file.url

    @property
    def seekable(self) -> bool:
        return self.file.seekable


def first_blocks(
    entry: Entry,
    encoding: str | None,
    rows_at: str | None,
    access: Access,
    size: int,
    names: Collection[str] = (),
) -> Iterator[ObjectBlock]:
    """The rows of a file from its start, in blocks of at most about `size` bytes. This needs no survey."""
    source, size = _source_of((access, encoding, rows_at), entry), min(size, _BLOCK_BYTES)
    if isinstance(source, JsonFile):
        return map(decode_rows, rows_in(source.file, access, rows_at, names, size))
    blocks = split_rows(read_text(source.file, access, size=size), source, 0, 1)
    return map(decode_rows, filter(len, (rows.without(rows.blank()) for rows in blocks)))


@dataclass(frozen=True)
class JsonReader(SpanReader[CsvSource | JsonFile, Any]):
    known: frozenset[str]  # the keys of the first rows

    def rows_from(self, span: Span[Any]) -> Iterator[Rows | Elements]:
        if not isinstance(span.source, JsonFile):
            return filter(len, CsvReader(self.columns, self.access).rows_from(span))
        chunks = read_text(span.source.file, self.access, span.start, span.end, _BLOCK_BYTES)
        return filter(len, Cursor(span.source.url, chunks, _BLOCK_BYTES, span.start, span.line).elements())

    def blocks_of(self, parts: Iterable[Rows | Elements]) -> Iterator[Block]:
        """Make one `FlatBlock` of each part if possible, or else several smaller `ObjectBlock`s."""
        columns, names = self.columns, self.columns.read_fields
        wanted = [] if columns.purpose == "check" else list(names.values())
        may_cut = not any(group.kind.casts_objects for group in columns.all_groups)
        for rows in parts:
            flat = cut_flat(rows, decode_rows, wanted) if may_cut else None
            if flat and not needs_objects(flat.keys, columns, self.known, partition_of(flat.url)):
                flat.names = names
                yield flat
            else:
                step = len(rows) * _BLOCK_BYTES // max(rows.size, 1) + 1
                yield from (self.block_of(rows[start : start + step]) for start in range(0, len(rows), step))

    def block_of(self, rows: Rows | Elements) -> Block:
        block = decode_rows(rows)
        return block.reading(self.columns, self.known, partition_of(block.url))


class JsonInput(FileInput):
    has_objects = True

    def survey(self, executor: Executor, access: Access) -> Opened:
        convert, columns = self.columns.convert, self.columns
        context = access, convert.encoding, convert.rows_at
        sources = apply_all(executor, _source_of, context, self.entries, [0] * len(self.entries))
        line_files = [source for source in sources if isinstance(source, CsvSource)]
        unparsed = replace(columns, numeric_fields=columns.numeric_fields[:0])
        scans = scan_files(line_files, unparsed, access, executor, self.scanned)
        documents = [source for source in sources if isinstance(source, JsonFile)]
        sizes = [source.file.entry.size for source in documents]
        found: list[IndexedFile[Any]] = [
            *apply_all(executor, _index, (access, columns), documents, sizes, self.scanned),
            *(
                IndexedFile(source, seek_points_of(source, parts), parts[-1].unpacked)
                for source, parts in zip(line_files, scans, strict=True)
            ),
        ]
        by_url = {file.source.url: file for file in found}
        files = [by_url[entry.url] for entry in self.entries]
        first = next((file for file in files if file.rows), files[0])
        reader, table = JsonReader(columns, access, frozenset()), FileTable([first])
        count = min(int(np.interp(_HEAD_BYTES, *table.profile[::-1])) + 1, table.rows)
        [rows] = apply_all(executor, _head, reader, [table.locate(0, count)], [0])
        known = check_keys(first.source.url, rows, columns, self.tell)
        return self.indexed(files, replace(reader, known=known), _describe)._replace(
            skipped=Skipped(sum(part.blank for parts in scans for part in parts)),
            unread={first.source.url: unread_in(known, columns)},
        )


def _describe(file: IndexedFile[CsvSource], path: str) -> InputFile:
    return InputFile(path, file.rows, file.source.file.compression, file.source.file.encoding)


def _source_of(context: tuple[Access, str | None, str | None], entry: Entry) -> CsvSource | JsonFile:
    access, encoding, rows_at = context
    if is_document(file := identify(entry, access, encoding), access, rows_at):
        return JsonFile(file)
    return CsvSource(file, _DIALECT, width=2)  # so that a line of spaces is blank


def _index(context: tuple[Access, ColumnSet], source: JsonFile) -> IndexedFile[JsonFile]:
    """Count the rows of a document, and find its seek points."""
    (access, columns), unpacked = context, Sum()
    names = () if columns.is_guessed else columns.read_fields.values()
    seek_points, count, end = [], 0, (0, 1)
    for rows in rows_in(source.file, access, columns.convert.rows_at, names, unpacked=unpacked):
        picked = np.unique(rows.starts // _SPACING, return_index=True)[1]
        seek_points.append(
            np.stack([rows.offset + rows.starts, count + np.arange(len(rows)), rows.lines], 1)[picked]
        )
        count, end = count + len(rows), (rows.offset + int(rows.ends[-1]), int(rows.lines[-1]))
    found = np.concatenate([*seek_points, [[end[0], count, end[1]]]])
    return IndexedFile(source, found, unpacked.pair if source.file.compression else None)


def _head(reader: JsonReader, spans: Spans) -> list[Object]:
    parts = Cutter(rows for span in spans for rows in reader.rows_from(span))
    blocks = map(decode_rows, parts.take(sum(span.rows for span in spans)))
    partition: Object = partition_of(spans[0].source.url) if spans else {}
    return [partition | row for block in blocks for row in block.rows if row]
