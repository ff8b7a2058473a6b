"""Tell an extra delimiter inside a row from a harmless one at its end.

With three columns, `2,,41,` may be a good row with a trailing delimiter, or `2,41,` with its cells shifted.
So if the last column is often empty, a row with more cells than usual can't be trusted.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tfr import arrays
from tfr.arrays import pc
from tfr.columns.base import as_text
from tfr.inputs.csv.cells import split_cells
from tfr.inputs.csv.rows import Rows
from tfr.inputs.csv.skeleton import one_of

_ENOUGH = 2000  # rows with an empty last column
_OFTEN = 0.1  # the share of rows with an empty last column from which wider rows are bad
_SPACES = b" \t\r\n"
_RARE = 200  # one row in so many

Widths = dict[tuple[int, bool], int]  # row counts by (number of cells, whether the last column is empty)


def count_widths(rows: Rows, widths: Widths) -> None:
    """Count some rows in `widths`, unless it has enough already."""
    counted = sum(count for (cells, empty), count in widths.items() if empty or cells > rows.source.width)
    if counted >= _ENOUGH:
        return
    if _may_end_empty(rows) <= len(rows) // _RARE:  # too few to matter, so don't split the cells
        widths[rows.source.width, False] = widths.get((rows.source.width, False), 0) + len(rows)
        return
    cuts, cells = rows.delimiters(), split_cells(rows)
    counts = cuts.searchsorted(rows.ends) - cuts.searchsorted(rows.starts) + 1
    lasts = pc.ascii_trim_whitespace(as_text(cells.columns(np.array([rows.source.width - 1]))))
    keys = 2 * counts + (np.diff(arrays.offsets_of(lasts)) == 0)
    for key, count in zip(*np.unique(np.delete(keys, list(cells.problems)), return_counts=True), strict=True):
        kind = int(key) // 2, bool(key % 2)
        widths[kind] = widths.get(kind, 0) + int(count)


def _may_end_empty(rows: Rows) -> int:
    """Count the rows that may end with a blank cell, in quotes or not."""
    text, borders = rows.skeleton.array, rows.skeleton.delimiter + rows.skeleton.gap
    quote = ord(rows.source.dialect.quote)
    lasts = text.take(rows.ends - 1).tobytes()
    if not any(byte in lasts for byte in (*borders, *_SPACES, quote)):
        return 0
    third, second, last = text.take(rows.ends - np.array([[3], [2], [1]]), mode="clip")
    quotes = (last == quote) & (((second == quote) & one_of(third, borders)) | one_of(second, _SPACES))
    found = one_of(last, borders) | quotes | (one_of(last, _SPACES) & one_of(second, borders + _SPACES))
    return int(found.sum())


def most_cells(parts: Sequence[Widths]) -> int | None:
    """Return the most cells that a row may have, or None if extra empty cells at the end are harmless."""
    if not any(empty for part in parts for _, empty in part):
        return None
    widths = Counter[tuple[int, bool]]()
    for part in parts:
        widths.update(part)
    rows = {cells: widths[cells, False] + widths[cells, True] for cells, _ in sorted(widths)}
    usual = max(rows, key=rows.__getitem__)
    return usual if widths[usual, True] >= _OFTEN * rows[usual] else None
