"""A lenient, row-by-row reader for the few rows that guesses are made from."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tfr.inputs.csv.rows import too_long
from tfr.inputs.csv.source import Dialect
from tfr.inputs.streams import TextFile, read_text
from tfr.metadata.model import MAX_COLUMNS, MAX_ROW_BYTES
from tfr.storage import Access

_QUOTED = rb'"(?:[^"]++|"")*+"'
QUOTED_CELL = re.compile(_QUOTED)
_HEAD_LINES = 50
_HEAD_BYTES = 1 << 15


class Row(NamedTuple):
    start: int
    end: int  # after the line end
    raw: list[bytes]  # the cells, with their quotes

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


def peek_rows(data: bytes, dialect: Dialect, start: int = 0) -> Iterator[Row]:
    """Rows, blank ones too. With quoting undecided, no cell spans lines."""
    while start < len(data):
        row = peek_row(data, dialect, start)
        yield row
        start = row.end


def peek_row(data: bytes, dialect: Dialect, start: int) -> Row:
    end = data.find(dialect.line_end, start) + 1 or len(data)
    line = data[start:end].removesuffix(dialect.line_end)
    if dialect.quoting is not False and b'"' in line:
        cell_pattern = _cell_pattern(dialect)
        cells: list[bytes] = []
        offset, limit = start, len(data) if dialect.quoting else end
        while len(cells) <= MAX_COLUMNS + 1 and (match := cell_pattern.match(data, offset, limit)):
            cells.append(match[1])
            offset = match.end()
            if not match[2]:
                return Row(start, offset, cells)
    for _ in range(dialect.returns):
        line = line.removesuffix(b"\r")
    return Row(start, end, line.split(dialect.delimiter.encode(), MAX_COLUMNS + 1))


@cache
def _cell_pattern(dialect: Dialect) -> re.Pattern[bytes]:
    delimiter, end = re.escape(dialect.delimiter.encode()), dialect.end_pattern
    plain = rb'(?!")(?:[^%s\r\n]++|(?!%s)[\r\n])*+' % (delimiter, end)
    return re.compile(b"(%s|%s)(?:(%s)|%s)" % (_QUOTED, plain, delimiter, end))
