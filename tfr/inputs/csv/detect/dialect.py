"""Guess a file's line ends, its delimiter, and whether a TSV file was written with quoting."""

import re
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from tfr.errors import InputError
from tfr.inputs.csv.detect.peek import NOT_TEXT, Head, PeekedRow, peek_block, peek_rows
from tfr.inputs.csv.rows import split_rows
from tfr.inputs.csv.source import CsvSource, Dialect
from tfr.inputs.streams import read_text
from tfr.storage import Access

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SAMPLE = 100
_QUOTED_IN_A_ROW = re.compile(rb'(?<![^,;\t|\r\n])"(?:[^"]++|"")*+(?:"(?![^,;\t|\r\n])|\Z)')


def guess_newline(head: bytes) -> str:
    """Guess a file's line end from its first bytes."""
    if b"\r" not in head:
        return "\n"
    bare = _QUOTED_IN_A_ROW.sub(b"", head)
    if b"\n" not in head or (b"\n" not in bare and b"\r" in bare):
        return "\r"
    if b"\r" in (inner := bare.rstrip(b"\r\n")) and b"\n" not in inner:  # the only LF ends the file
        return "\r"
    first_line = head[: head.find(b"\n") + 1]
    if first_line.endswith(b"\r\r\n") and bare.count(b"\r\r\n") == bare.count(b"\n"):
        return "\r\r\n"  # Python's csv module writes this on Windows, unless told `newline=""`
    return "\r\n" if first_line.endswith(b"\r\n") else "\n"


def fitting_dialect(head: Head, width: int) -> Dialect:
    """Return the default dialect, unless it doesn't give rows of `width` cells and exactly one other does."""
    default, *others = head.dialects
    others = [dialect for dialect in others if dialect.delimiter.encode() in head.data]
    if width == 1 or not others:
        return default
    default_fit = _fit(head, default, width)
    if default_fit == 1 and not only_decimal_commas(head.data, head.start, default):
        return default
    fits = {dialect: _fit(head, dialect, width) for dialect in others}
    better = [dialect for dialect, fit in fits.items() if fit > 0.5 and (fit > default_fit or fit == 1)]
    if not better:
        return default
    if len(better) == 1 and default_fit <= 0.5:
        return better[0]
    rivals = " and ".join(
        DELIMITERS[dialect.delimiter] for dialect in [default] * (default_fit > 0.5) + better
    )
    where = f"{head.file.url}, line {head.line_at(head.start)}"
    raise InputError(f"{where}: {rivals} each give {width} columns. Pass --delimiter.")


def _fit(head: Head, dialect: Dialect, width: int) -> float:
    ways = (False, True) if dialect.quoting is None else (dialect.quoting,)
    return max(evenness(head.rows(replace(dialect, quoting=way), 30), width) for way in ways)


def evenness(rows: list[PeekedRow], width: int) -> float:
    """Return the share of rows that have `width` cells, ignoring blank cells at the end of a row."""
    return sum(row.fits(width) for row in rows) / max(len(rows), 1)


def only_decimal_commas(head: bytes, start: int, dialect: Dialect) -> bool:
    """Whether all commas may be decimal marks, as in `a;1,5`."""
    return dialect.delimiter == "," and b"," not in re.sub(rb"[;\t]-?\d+,\d", b"", head[start:])


def is_padded(rows: list[PeekedRow]) -> bool:
    """Whether spaces come before a quoted cell, or before all other cells that follow a delimiter."""
    bare = (cell for row in rows[len(rows) > 1 :] for cell in row.raw[1:] if cell and not row.is_quoted(cell))
    spaced = [cell.startswith(b" ") for cell in bare]
    before_quotes = (row.is_quoted(cell.lstrip(b" ")) for row in rows for cell in row.raw if cell[:1] == b" ")
    return (len(spaced) > 1 and all(spaced)) or any(before_quotes)


def text_in_single_quotes(rows: list[PeekedRow]) -> bool:
    """Whether all text cells are in single quotes. The first row counts only if no later row has text."""
    for part in (rows[1:], rows[:1]):
        texts = (cell.strip() for row in part for cell in row.raw if not NOT_TEXT.fullmatch(cell.strip()))
        quoted = (len(text) > 1 and text[:1] == text[-1:] == b"'" for text in texts)
        if (first := next(quoted, None)) is not None:
            return first and all(quoted)
    return False


def written_with_quoting(source: CsvSource, access: Access) -> bool:
    """Whether a TSV file's quotes delimit cells, judged by the first cells with quotes in the whole file."""
    quoting, bare = replace(source.dialect, quoting=True), replace(source.dialect, quoting=False)
    escaped_quote = source.dialect.escape.encode() + b'"'
    seen, needed, all_text_quoted = 0, False, True
    for row in _rows_to_judge(replace(source, dialect=quoting), access):
        for cell in row.raw:
            if b'"' not in (cell.replace(escaped_quote, b"") if source.dialect.escape else cell):
                all_text_quoted = all_text_quoted and bool(NOT_TEXT.fullmatch(cell))
            elif row.is_quoted(cell):
                seen += 1
                needed = needed or b'"' in cell[1:-1]
            else:
                return False
        lines = list(peek_rows([row.text], source.file, bare))
        if len(lines) > 1 or len(lines[0].raw) > len(row.raw):  # a cell holds a line break or a tab
            if all(line.fits(source.width) for line in lines) and not row.fits(source.width):
                return False
            if len(lines) > 1 and all(len(line.raw) == source.width for line in lines):
                return False
            needed = needed or row.fits(source.width)
        if seen >= _SAMPLE:
            break
    return seen > 0 and (needed or all_text_quoted)


def _rows_to_judge(source: CsvSource, access: Access) -> Iterator[PeekedRow]:
    """Yield the first rows, and after them each row that contains a quote."""
    chunks = read_text(source.file, access, source.start, size=1 << 18)
    for rows in split_rows(chunks, source, source.start, source.line, lenient=True):
        quotes = np.flatnonzero(np.frombuffer(rows.data, np.uint8) == ord(source.dialect.quote))
        chosen = quotes.searchsorted(rows.starts) < quotes.searchsorted(rows.ends)
        chosen |= rows.lines < source.line + _SAMPLE
        if chosen.any():
            yield from peek_block(rows[chosen])
