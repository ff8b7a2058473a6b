"""JSON Lines as the input of a run. Its lines are found as those of a CSV file with no quoting."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import msgspec

from tfr.columns.base import BadValueError
from tfr.dataset.manifest import InputFile, Skipped
from tfr.errors import InputError
from tfr.execution.executor import Executor, apply_all
from tfr.inputs.base import Block
from tfr.inputs.csv.input import CsvReader
from tfr.inputs.csv.row_index.settle import waypoints_of
from tfr.inputs.csv.row_index.survey import scan_files
from tfr.inputs.csv.rows import Rows, split_rows
from tfr.inputs.csv.source import Dialect, Source
from tfr.inputs.discover import partition_of
from tfr.inputs.file_input import FileInput
from tfr.inputs.objects.block import Object, ObjectBlock, check_keys, unread_keys
from tfr.inputs.spans import IndexedFile, Opened, Span
from tfr.inputs.streams import identify, read_text
from tfr.signatures import is_utf8
from tfr.storage import Access, Entry

_DECODER = msgspec.json.Decoder(Object)
_DIALECT = Dialect("\x1f", quoting=False)  # JSON has no control characters, so a line is never cut
_HEAD_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 19  # Python's objects for more than this fall out of the cache


def parse_line(line: bytes) -> Object:
    """Decode a line as Python's `json` does, which also takes the NaN and Infinity that it writes."""
    try:
        row = json.loads(line.decode("utf-8-sig"), parse_float=_finite)
    except json.JSONDecodeError as error:
        raise BadValueError(f"the line is not JSON: {error.msg.lower()} (column {error.colno})") from None
    except (ValueError, RecursionError):
        problem = "is nested too deeply, or has too long a number" if is_utf8(line) else "is not valid UTF-8"
        raise BadValueError(f"the line {problem}") from None
    if not isinstance(row, dict):
        raise BadValueError("the line is JSON, but not an object")
    return row


def _finite(number: str) -> float | str:
    """Keep a number past the largest float as text, which makes a bad row and not infinity."""
    return number if math.isinf(value := float(number)) else value


def decode_lines(rows: Rows) -> ObjectBlock:
    lines = list(map(rows.data.__getitem__, map(slice, rows.starts.tolist(), rows.ends.tolist())))
    objects: list[Object] = []
    problems = {}
    decoded = map(_DECODER.decode, lines)
    while len(objects) < len(lines):
        try:
            objects.extend(decoded)  # it keeps what came before a failure, and goes on after it
        except (msgspec.DecodeError, ValueError, RecursionError):
            try:
                objects.append(parse_line(lines[len(objects)]))
            except BadValueError as error:
                problems[len(objects)] = str(error)
                objects.append({})
    return ObjectBlock(rows.source.url, rows.lines, rows.size, objects, problems, lines.__getitem__)


def source_of(entry: Entry, access: Access, encoding: str | None) -> Source:
    return Source(identify(entry, access, encoding), _DIALECT, width=2)  # so that a line of spaces is blank


def first_blocks(source: Source, access: Access, size: int) -> tuple[list[ObjectBlock], bool]:
    """The rows in about the first `size` bytes of a file, and whether that is all of it."""
    blocks: list[ObjectBlock] = []
    for rows in split_rows(read_text(source.file, access, size=min(size, _BLOCK_BYTES)), source, 0, 1):
        if blocks and rows.offset > size:
            return blocks, False
        if len(rows := rows.without(rows.blank())):
            blocks.append(decode_lines(rows))
            if 0 in blocks[0].problems:
                _refuse_other_json(source.url, blocks[0].text(0).strip())
    return blocks, True


def _refuse_other_json(url: str, line: bytes) -> None:
    if line.startswith(b"[") or line == b"{":
        what, query = ("a list", ".[]") if line != b"{" else ("an object of several lines", ".")
        raise InputError(
            f"{url} starts with {what}, and JSON Lines has an object on each line. "
            f"Pipe it through `jq -c '{query}'`, and give `-`."
        )


@dataclass(frozen=True)
class JsonlReader(CsvReader):
    known: frozenset[str]  # the keys of the first rows

    def rows_from(self, span: Span[Source]) -> Iterator[Rows]:
        for rows in filter(len, super().rows_from(span)):
            step = len(rows) * _BLOCK_BYTES // rows.size + 1
            yield from (rows[start : start + step] for start in range(0, len(rows), step))

    def block_of(self, rows: Rows) -> Block:
        block = decode_lines(rows)
        if partition := partition_of(block.url):
            block.rows = [partition | row for row in block.rows]
        return block.reading(self.columns.read_fields, self.known)


class JsonlInput(FileInput):
    def survey(self, executor: Executor, access: Access) -> Opened:
        context = access, self.columns.convert.encoding
        sources = apply_all(executor, _source_of, context, self.entries, [0] * len(self.entries))
        unparsed = replace(self.columns, numeric_fields=self.columns.numeric_fields[:0])
        scans = scan_files(sources, unparsed, access, executor, self.scanned)
        files = [
            IndexedFile(s, waypoints_of(s, parts), parts[-1].unpacked)
            for s, parts in zip(sources, scans, strict=True)
        ]
        first = next((file.source for file in files if file.rows), sources[0])
        [rows] = apply_all(executor, _head, access, [first], [0])
        known = check_keys(first.url, rows, self.columns.read_fields.values(), self.tell)
        return self.indexed(files, JsonlReader(self.columns, access, known), _describe)._replace(
            skipped=Skipped(sum(part.blank for parts in scans for part in parts)),
            unread={first.url: unread_keys(known, self.columns.fields)},
        )


def _describe(file: IndexedFile[Source], path: str) -> InputFile:
    return InputFile(path, file.rows, file.source.file.compression, file.source.file.encoding)


def _source_of(context: tuple[Access, str | None], entry: Entry) -> Source:
    return source_of(entry, *context)


def _head(access: Access, source: Source) -> list[Object]:
    blocks, _ = first_blocks(source, access, _HEAD_BYTES)
    partition: Object = partition_of(source.url)
    return [partition | row for block in blocks for row in block.rows if row]
