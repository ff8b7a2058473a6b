"""Look at the few rows that guesses are made from, one by one, however many cells each has."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from tfr.errors import InputError
from tfr.inputs.csv.rows import Rows, split_rows, too_long
from tfr.inputs.csv.source import Dialect, Source
from tfr.inputs.streams import TextFile, read_text
from tfr.manifest import Skipped
from tfr.metadata.model import MAX_COLUMNS, MAX_ROW_BYTES
from tfr.storage import Access

QUOTED_CELL = re.compile(rb'"(?:[^"]++|"")*+"')
_HEAD_LINES = 50
_HEAD_BYTES = 1 << 15
_PEEK_BYTES = 1 << 13


class PeekedRow(NamedTuple):
    start: int
    text: bytes  # with its line end
    raw: list[bytes]  # the cells, with their quotes

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def cells(self) -> list[bytes]:
        return [cell[1:-1].replace(b'""', b'"') if QUOTED_CELL.fullmatch(cell) else cell for cell in self.raw]

    @property
    def filled(self) -> int:
        """How many cells there are, less empty ones at the end."""
        count = len(self.raw)
        while count and self.raw[count - 1].strip() in (b"", b'""'):
            count -= 1
        return count

    def fits(self, width: int) -> bool:
        return len(self.raw) == width or self.filled <= width <= len(self.raw)


class Head(NamedTuple):
    """The start of a file, and the dialects it may have, the likeliest first."""

    file: TextFile
    data: bytes
    start: int  # after `skip_rows` and any `sep=` line
    dialects: list[Dialect]

    def line_at(self, offset: int) -> int:
        return self.data.count(self.dialects[0].line_end, 0, offset) + 1

    def error(self, row: PeekedRow, message: str) -> InputError:
        return InputError(f"{self.file.url}, line {self.line_at(row.start)}: {message}")

    def source(self, dialect: Dialect, width: int, header: PeekedRow | None = None) -> Source:
        """The file, with rows that start after `header`."""
        above = self.data[: header.start if header else self.start].split(dialect.line_end)[:-1]
        blank = sum(not line.strip(dialect.delimiter.encode() + b" \r") for line in above)
        start = header.end if header else self.start
        skipped = Skipped(blank=blank, title=len(above) - blank, header=int(header is not None))
        return Source(self.file, dialect, width, start, self.line_at(start), skipped=skipped)

    def rows(self, dialect: Dialect, count: int = 100) -> list[PeekedRow]:
        """The first rows that are not blank."""
        chunks = (self.data[at : at + _PEEK_BYTES] for at in range(self.start, len(self.data), _PEEK_BYTES))
        rows = peek_rows(chunks, self.file, dialect, self.start)
        return list(islice((row for row in rows if row.filled), count))


def read_head(file: TextFile, access: Access, skip_rows: int = 0) -> bytes:
    """The first whole lines of a file: enough to hold a title, a header and some rows."""
    chunks: list[bytes] = []
    size = feeds = returns = 0
    for chunk in read_text(file, access, size=_HEAD_BYTES):
        chunks.append(chunk)
        size += len(chunk)
        counted = chunk if feeds or returns else chunk.lstrip(b"\r\n ,;\t|")  # blank lines hold no header
        feeds, returns = feeds + counted.count(b"\n"), returns + counted.count(b"\r")
        lines = max(feeds, returns) - skip_rows
        if lines >= _HEAD_LINES or (size > MAX_ROW_BYTES // 8 and feeds - skip_rows > 1):
            break
        if size > MAX_ROW_BYTES + 2:
            if lines > 0:
                break
            raise too_long(file.url, max(feeds, returns) + 1)
    else:
        return b"".join(chunks)
    head = b"".join(chunks)
    return head[: max(head.rfind(b"\n"), head.rfind(b"\r", 0, -2)) + 1]


def peek_rows(
    chunks: Iterable[bytes], file: TextFile, dialect: Dialect, start: int = 0
) -> Iterator[PeekedRow]:
    """The rows, blank ones too, of text that begins at the offset `start`."""
    for rows in split_rows(iter(chunks), Source(file, dialect, 0), start, 1, lenient=True):
        yield from peek_block(rows)


def peek_block(rows: Rows) -> Iterator[PeekedRow]:
    """The same rows, one by one. With quoting undecided, quotes count within a line."""
    data, (file, dialect) = rows.data, (rows.source.file, rows.source.dialect)
    cuts = rows.delimiters()
    for start, end in zip(map(int, rows.starts), map(int, rows.ends), strict=True):
        text = data[start : data.find(dialect.line_end, end) + 1 or len(data)]
        if dialect.quoting is None and b'"' in text:
            yield from peek_rows([text], file, replace(dialect, quoting=True), rows.offset + start)
            continue
        own = cuts[cuts.searchsorted(start) : cuts.searchsorted(end)][: MAX_COLUMNS + 1].tolist()
        raw = [data[before + 1 : after] for before, after in pairwise([start - 1, *own, end])]
        yield PeekedRow(rows.offset + start, text, raw)
