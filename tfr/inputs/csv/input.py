"""CSV and TSV files as the input of a run."""

from collections.abc import Iterator

import xxhash
from msgspec.structs import replace

from tfr.dataset.manifest import InputFile, Skipped
from tfr.execution.executor import Executor
from tfr.inputs.base import Block
from tfr.inputs.csv.cells import checked_cells
from tfr.inputs.csv.detect.sniff import default_delimiter
from tfr.inputs.csv.repeats import data_rows
from tfr.inputs.csv.row_index.survey import notes_of, survey
from tfr.inputs.csv.rows import Rows, split_rows
from tfr.inputs.csv.source import CsvSource
from tfr.inputs.file_input import FileInput
from tfr.inputs.spans import IndexedFile, Opened, Span, SpanReader
from tfr.inputs.streams import read_text
from tfr.storage import Access

READ_BYTES = 4 << 20  # most tasks need one read, so no row has to be joined from two chunks


class CsvReader(SpanReader[CsvSource, Rows]):
    def rows_from(self, span: Span[CsvSource]) -> Iterator[Rows]:
        chunks = read_text(span.source.file, self.access, span.start, span.end, READ_BYTES)
        return map(data_rows, split_rows(chunks, span.source, span.start, span.line))

    def block_of(self, rows: Rows) -> Block:
        return checked_cells(rows, self.columns.raw_fields, bool(self.columns.convert.encoding))


class CsvInput(FileInput):
    no_rows = "Check from_path, skip_header and skip_rows."

    def survey(self, executor: Executor, access: Access) -> Opened:
        files = survey(self.entries, self.columns, access, executor, self.scanned)
        headers = {file.source.url: file.source.unread for file in files if file.source.header == "name"}
        names = {header: tuple(filter(None, header.split("\0"))) for header in set(headers.values())}
        if first := next((file.source for file in files if file.source.header), None):
            self.header = xxhash.xxh3_64_hexdigest(ascii((first.header_text, first.subheadings)).encode())
        # Each task is pickled with its files' sources, and doesn't need these names.
        files = [file._replace(source=replace(file.source, unread="")) for file in files]
        opened = self.indexed(files, CsvReader(self.columns, access), _describe)
        sources = [file.source for file in files]
        for note in notes_of(sources):
            self.tell(note)
        totals = (sum(getattr(s.skipped, kind) for s in sources) for kind in Skipped.__struct_fields__)
        unread = {url: names[header] for url, header in headers.items()}
        return opened._replace(skipped=Skipped(*totals), unread=unread)

    def how_read(self) -> dict[str, object]:
        return {"delimiters": [default_delimiter(entry.url, self.columns.convert) for entry in self.entries]}

    def partitions(self) -> list[dict[str, str | None]]:
        return [{} for _ in self.entries]


def _describe(file: IndexedFile[CsvSource], path: str) -> InputFile:
    source, dialect = file.source, file.source.dialect
    return InputFile(
        path,
        file.rows,
        source.file.compression,
        source.file.encoding,
        dialect.delimiter,
        bool(dialect.quoting),
        dialect.newline,
        source.decimal or ".",
        source.header,
    )
