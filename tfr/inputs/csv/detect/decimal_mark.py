"""Find out from its numbers whether a file uses a decimal point or a decimal comma."""

import re
from typing import NamedTuple

import numpy as np

from tfr import arrays
from tfr.inputs.columns import ColumnSet
from tfr.inputs.csv.cells import split_cells
from tfr.inputs.csv.rows import Rows
from tfr.values.base import matching
from tfr.values.numbers import holding, number_pattern

_EITHER_WAY = r"^\s*[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"


class Evidence(NamedTuple):
    line: int
    cell: str
    decimal: str | None  # None if the cell, like `1,234`, can be read both ways


def find_evidence(rows: Rows, columns: ColumnSet) -> Evidence | None:
    """The first number that settles the mark, else the first that needs it settled."""
    dialect = rows.source.dialect
    may_hold_commas = b"," in rows.data and (dialect.delimiter != "," or len(rows.quotes.positions))
    if not may_hold_commas and b"." not in rows.data:
        return None
    # Most files settle it in their first row.
    return next(filter(_settles, [_search(rows[:1], columns)]), None) or _search(rows, columns)


def _settles(evidence: Evidence | None) -> bool:
    return bool(evidence and evidence.decimal)


def _search(rows: Rows, columns: ColumnSet) -> Evidence | None:
    fields, whole, style = columns.numeric_fields, columns.whole, columns.style(None)
    cells = split_cells(rows).fields(fields)
    marked = np.flatnonzero(holding(cells, b",."))
    if len(marked) > 100:  # leave Python only the cells that may settle it, and the first doubts
        texts = arrays.take(cells, marked)
        unclear = matching(texts, _EITHER_WAY)
        marked = marked[~unclear | holding(texts, b",") | whole[marked % len(fields)].astype(bool)]
    doubt = None
    for index in marked.tolist():
        cell = cells[index].as_py().decode(errors="replace").strip()
        if style.is_null(cell):
            continue
        row, field = divmod(index, len(fields))
        readings = [mark for mark in ".," if _reads(cell, mark, whole[field])]
        # Outside files with semicolons, `1.234` is a fraction unless other cells say otherwise.
        dotted = "," not in cell and re.match(_EITHER_WAY, cell)
        if dotted and not (whole[field] and rows.source.dialect.delimiter == ";"):
            continue
        if len(readings) == 1 and not dotted:
            return Evidence(int(rows.lines[row]), cell, readings[0])
        if readings:
            doubt = doubt or Evidence(int(rows.lines[row]), cell, None)
    return doubt


def _reads(cell: str, decimal: str, whole: bool) -> bool:
    match = number_pattern(decimal, None).fullmatch(cell)
    return match is not None and not (whole and (match["fraction"] or "").strip("0") and not match["power"])
