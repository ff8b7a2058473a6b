"""Guess a table's delimiter and header when nothing is declared."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from tfr.inputs.csv.cells import too_wide
from tfr.inputs.csv.detect.dialect import NOT_TEXT, only_decimal_commas
from tfr.inputs.csv.detect.peek import Head, PeekedRow
from tfr.inputs.csv.detect.sniff import MAX_TITLE_LINES, header_names
from tfr.inputs.csv.source import Dialect
from tfr.metadata.model import MAX_COLUMNS
from tfr.values.base import Style

_NAME = re.compile(r"[^\W\d][\w()\[\]/%#.:-]*( [\w()\[\]/%#.:-]+){0,3}(?<![.])")


class Layout(NamedTuple):
    dialect: Dialect
    width: int
    header: PeekedRow | None
    reason: str  # for or against a header


def guess_layout(head: Head, has_header: bool | None) -> Layout:
    # Whether tabs come with quoting is settled later, so both ways compete.
    quoted = [replace(dialect, quoting=True) for dialect in head.dialects if dialect.quoting is None]
    dialect = max([*head.dialects, *quoted], key=lambda dialect: _merit(head, dialect))
    rows = head.rows(dialect, 200)
    cells = _usual_cells(rows)
    if cells > MAX_COLUMNS:
        raise too_wide(head.file.url, head.line_at(rows[0].start))
    width = max(row.filled for row in rows if len(row.raw) == cells) or 1
    if rows[0].filled > width and len(rows[0].raw) <= cells:  # the last columns are empty so far
        width = rows[0].filled
    # A title is a short row above the first full one.
    titles = next((n for n, row in enumerate(rows[: MAX_TITLE_LINES + 1]) if row.filled == width), 0)
    clear_header = _are_names(rows[titles]) and any(_has_values(row, width) for row in rows[titles + 1 :][:5])
    if not all(_is_title(row, cells, width, clear_header) for row in rows[:titles]):
        titles = 0
    first, *body = rows[titles:]
    if body[1:] and _groups_columns(first, body[0], width) and _has_values(body[1], width):
        first, *body = body
    if has_header is None:
        has_header, reason = _is_header(first, [row for row in body if row.fits(width)], width)
    else:
        reason = "as given"
    return Layout(
        dialect, max(width, first.filled) if has_header else width, first if has_header else None, reason
    )


def _usual_cells(rows: list[PeekedRow]) -> int:
    """The commonest number of cells; of equally common ones, the latest, since titles come first."""
    return Counter(len(row.raw) for row in reversed(rows)).most_common(1)[0][0]


def _has_values(row: PeekedRow, width: int) -> bool:
    return len(row.raw) == width and any(cell and NOT_TEXT.fullmatch(cell) for cell in row.cells)


def _is_title(row: PeekedRow, cells: int, width: int, above_header: bool) -> bool:
    """Whether a short row is a title. One padded to the usual cells may be data with its last ones empty."""
    if len(row.raw) == cells and not (above_header and row.filled <= width // 2):
        return row.filled == 1 and not _has_values(row, width)
    return row.filled <= max(width // 2, 2) and not (row.filled == width - 1 > 1 and _are_names(row))


def _are_names(row: PeekedRow) -> bool:
    return all(_NAME.fullmatch(name) and not _is_value(name.encode()) for name in header_names(row))


def _groups_columns(upper: PeekedRow, lower: PeekedRow, width: int) -> bool:
    """Whether a row holds a spreadsheet's merged headings, above the row that names each column."""
    all_names = lower.filled == width and _are_names(lower)
    return all_names and "" in header_names(upper)[1:] and not _has_values(upper, width)


def _merit(head: Head, dialect: Dialect) -> float:
    """How evenly a delimiter cuts the first rows. The file type's own wins a tie, as it comes first."""
    rows = head.rows(dialect)
    if not rows:
        return 0
    cells = _usual_cells(rows)
    is_default = dialect.delimiter == head.dialects[0].delimiter
    if cells == 1:
        return 0.6 * is_default
    first = next(n for n, row in enumerate(rows) if len(row.raw) == cells)
    share = sum(len(row.raw) == cells for row in rows[first:]) / len(rows[first:])
    penalty = 0.001 * first + 0.05 * only_decimal_commas(head.data, rows[first].start, dialect)
    return share - penalty + 0.0005 * is_default if is_default or share >= 0.8 else 0


def _is_header(first: PeekedRow, body: list[PeekedRow], width: int) -> tuple[bool, str]:
    names = header_names(first)
    columns = list(zip(*(row.cells[:width] for row in body), strict=False))
    typed = []
    for name, cells in zip(names, columns, strict=False):
        values = [cell for cell in cells if not Style().is_null(cell.decode(errors="replace"))]
        if values and sum(map(_is_value, values)) > 0.8 * len(values) and not Style().is_null(name):
            typed.append(name)
    values = [name for name in typed if _is_value(name.encode())]
    if len(values) < len(typed) / 2:
        return True, "the first row has words above columns of values"
    # Small counts are common in data, so 0, 1, 2 counts only above columns that hold other things.
    above_fractions = any(b"." in cell for cells in columns for cell in cells)
    if _is_series(values) and (len(values) < width if values[0] != "0" else above_fractions or not names[0]):
        return True, "the first row has a run of years or of column numbers; if it is data, pass --no-header"
    if typed:
        return False, "the first row has values like the others; if it is a header, pass --header"
    recurs = any(name.encode() in cells for name, cells in zip(names, columns, strict=False))
    if not recurs and any(names) and all(_NAME.fullmatch(name) for name in names if name):
        return (
            True,
            "all columns are text, and the first row looks like names; if it is data, pass --no-header",
        )
    return False, "all columns are text, and the first row looks like the others; if not, pass --header"


def _is_series(names: list[str]) -> bool:
    """Whether names are years at even steps, or 0, 1, 2 and so on, as pandas numbers columns."""
    if len(names) < 2 or not all(re.fullmatch(r"(19|20)\d\d", name) for name in names):
        return len(names) >= 2 and names == list(map(str, range(len(names))))
    steps = {later - earlier for earlier, later in pairwise(map(int, names))}
    return len(steps) == 1 and 0 not in steps


def _is_value(cell: bytes) -> bool:
    cell = cell.strip()
    return bool(NOT_TEXT.fullmatch(cell)) or cell.lower() in (b"yes", b"no") or cell[:1] + cell[-1:] == b"[]"
