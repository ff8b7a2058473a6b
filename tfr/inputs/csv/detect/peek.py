"""Read the first few rows of a file one by one, for guessing. The rows may have any number of cells."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tfr.columns.base import MAX_ROW_BYTES
from tfr.dataset.manifest import Skipped
from tfr.errors import InputError
from tfr.inputs.csv.rows import Rows, split_rows, too_long
from tfr.inputs.csv.source import CsvSource, Dialect
from tfr.inputs.streams import TextFile, read_text
from tfr.metadata.model import MAX_COLUMNS
from tfr.storage import Access

_HEAD_LINES = 50
_HEAD_BYTES = 1 << 15
_PEEK_BYTES = 1 << 13
# Cells that stay unquoted even if a writer quotes all text: numbers, times, booleans and missing values.
NOT_TEXT = re.compile(
    rb"[-+0-9.,:/ eETZ]*[0-9][.Z]?|true|false|-?inf(?:inity)?|#?n/?a|nan|null|none|\\n|", re.IGNORECASE
)


class PeekedRow(NamedTuple):
    start: int
    text: bytes  # with its line end
    raw: list[bytes]  # the cells, with their quotes and escapes
    dialect: Dialect
    broken: bool = False  # whether it has a misplaced quote

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def cells(self) -> list[bytes]:
        """The values. Well-formed quotes are removed even if the file's quoting is undecided."""
        if not self.dialect.escape and self.dialect.quote.encode() not in self.text:
            return self.raw
        whole, in_quotes, in_bare = _patterns(self.dialect)
        return [
            in_quotes.sub(rb"\1", cell[1:-1]) if whole.fullmatch(cell) else in_bare.sub(rb"\1", cell)
            for cell in self.raw
        ]

    @property
    def names(self) -> list[str]:
        """The cells as header names: trimmed, and without empty cells at the end."""
        return [cell.decode(errors="replace").strip() for cell in self.cells[: self.filled]]

    @property
    def filled(self) -> int:
        """The number of cells, not counting blank cells at the end."""
        count = len(self.raw)
        while count and b"".join(self.raw[count - 1].split()) in (b"", self.dialect.quote.encode() * 2):
            count -= 1
        return count

    def fits(self, width: int) -> bool:
        return len(self.raw) == width or self.filled <= width <= len(self.raw)

    def is_quoted(self, cell: bytes) -> bool:
        return bool(_patterns(self.dialect)[0].fullmatch(cell))


@cache
def _patterns(dialect: Dialect) -> tuple[re.Pattern[bytes], ...]:
    """Return patterns for a quoted cell, an escaped character in quotes, and one outside quotes."""
    quote, escape = re.escape(dialect.quote.encode()), re.escape(dialect.escape.encode())
    special = b"[%s%s%s\r\n]" % (quote, escape, re.escape(dialect.delimiter.encode()[:1]))
    before = b"%s(?=%s)" % (escape, special) if escape else b"(?!)"
    whole = b"%s(?:%s.|%s%s|[^%s%s]++|%s)*+%s" % (
        quote,
        before,
        quote,
        quote,
        quote,
        escape,
        escape or b"(?!)",
        quote,
    )
    return tuple(
        re.compile(p, re.DOTALL) for p in (whole, b"(?:%s|%s)(.)" % (before, quote), before + b"(.)")
    )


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

    def source(self, dialect: Dialect, width: int, header: Sequence[PeekedRow] = ()) -> CsvSource:
        """Describe the file as a `CsvSource` whose data starts after the `header` rows."""
        above = self.data[: header[0].start if header else self.start].split(dialect.line_end)[:-1]
        blank = sum(not line.strip(dialect.delimiter.encode() + b" \r") for line in above)
        start = header[-1].end if header else self.start
        skipped = Skipped(blank=blank, title=len(above) - blank, header=len(header))
        return CsvSource(self.file, dialect, width, start, self.line_at(start), skipped=skipped)

    def rows(self, dialect: Dialect, count: int = 100) -> list[PeekedRow]:
        """The first rows that are not blank."""
        chunks = (self.data[at : at + _PEEK_BYTES] for at in range(self.start, len(self.data), _PEEK_BYTES))
        rows = peek_rows(chunks, self.file, dialect, self.start)
        return list(islice((row for row in rows if row.filled), count))

    def lines_from(self, first: PeekedRow) -> Iterator[PeekedRow]:
        """Yield the rows from `first` on, as `header_rows` counts them: with `,,` but not blank lines."""
        rows = peek_rows([self.data[first.start :]], self.file, first.dialect, first.start)
        return (row for row in rows if row.filled or len(row.raw) > 1)


def read_head(file: TextFile, access: Access, skip_rows: int = 0, least: int = 0) -> bytes:
    """Read a file's first whole lines: enough for a title, a header and some rows, and `least` bytes."""
    chunks: list[bytes] = []
    size = feeds = returns = 0
    for chunk in read_text(file, access, size=_HEAD_BYTES):
        chunks.append(chunk)
        size += len(chunk)
        counted = chunk if feeds or returns else chunk.lstrip(b"\r\n ,;\t|")  # skip leading blank lines
        feeds, returns = feeds + counted.count(b"\n"), returns + (b"\r" in counted and counted.count(b"\r"))
        lines = max(feeds, returns) - skip_rows
        if (lines >= _HEAD_LINES and size >= least) or (size > MAX_ROW_BYTES // 8 and feeds - skip_rows > 1):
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
    """Yield all rows, including blank rows, of text that begins at the offset `start`."""
    for rows in split_rows(filter(None, chunks), CsvSource(file, dialect, 0), start, 1, lenient=True):
        yield from peek_block(rows)


def first_word(row: bytes, source: CsvSource) -> str:
    """Return a row's first non-empty cell."""
    names = (name for peeked in peek_rows([row], source.file, source.dialect) for name in peeked.names)
    return next(filter(None, names), "")


def peek_block(rows: Rows) -> Iterator[PeekedRow]:
    """Yield the rows of a block one by one. If quoting is undecided, quotes count only within a line."""
    if not len(rows):
        return
    data, file, dialect = rows.data, rows.source.file, rows.source.dialect
    cuts, broken = rows.delimiters(), rows.broken()
    for row, (start, end) in enumerate(zip(map(int, rows.starts), map(int, rows.ends), strict=True)):
        text = data[start : data.find(dialect.line_end, end) + 1 or len(data)]
        if dialect.quoting is None and dialect.quote.encode() in text:
            yield from peek_rows([text], file, replace(dialect, quoting=True), rows.offset + start)
            continue
        row_cuts = cuts[cuts.searchsorted(start) : cuts.searchsorted(end)][: MAX_COLUMNS + 1].tolist()
        firsts, lasts = [start, *(cut + 1 for cut in row_cuts)], [*row_cuts, end]
        if rows.skeleton.gap:
            rows.skeleton.trim(*(bounds := np.array([firsts, lasts])))
            firsts, lasts = bounds.tolist()
        raw = [data[first:last] for first, last in zip(firsts, lasts, strict=True)]
        yield PeekedRow(rows.offset + start, text, raw, dialect, row in broken)
