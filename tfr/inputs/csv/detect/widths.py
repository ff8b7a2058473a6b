"""Tell a delimiter too many inside a row from a harmless one at its end.

Both leave an empty cell past the last column, if that column is empty in the row. So where it is often
empty, a row that is wider than the file's usual ones can't be trusted.
"""

from collections import Counter

import numpy as np
import pyarrow.compute as pc

from tfr import arrays
from tfr.arrays import Mask
from tfr.inputs.csv.cells import split_cells
from tfr.inputs.csv.rows import Rows
from tfr.inputs.csv.skeleton import one_of
from tfr.values.base import as_text

_ENOUGH = 2000  # rows with an empty last column
_OFTEN = 0.1
_RARE = 200  # one row in so many

Widths = Counter[tuple[int, bool]]  # rows by their number of cells, and by whether the last column is empty


def count_widths(rows: Rows, widths: Widths) -> None:
    """Add some rows to `widths`, unless it has enough."""
    if (
        sum(count for (cells, empty), count in widths.items() if empty or cells > rows.source.width)
        >= _ENOUGH
    ):
        return
    if np.count_nonzero(_may_end_empty(rows)) <= len(rows) // _RARE:  # too few to matter, so no cell is cut
        widths[rows.source.width, False] += len(rows)
        return
    cuts, cells = rows.delimiters(), split_cells(rows)
    counts = cuts.searchsorted(rows.ends) - cuts.searchsorted(rows.starts) + 1
    lasts = pc.ascii_trim_whitespace(as_text(cells.columns(np.array([rows.source.width - 1]))))
    keys = 2 * counts + (np.diff(arrays.offsets_of(lasts)) == 0)
    for key, count in zip(*np.unique(np.delete(keys, list(cells.problems)), return_counts=True), strict=True):
        widths[int(key) // 2, bool(key % 2)] += int(count)


def _may_end_empty(rows: Rows) -> Mask:
    """Tell from their last bytes which rows may end with a cell of nothing, of spaces, or of two quotes."""
    text, borders = rows.skeleton.array, rows.skeleton.delimiter + rows.skeleton.gap
    third, second, last = text.take(rows.ends - np.array([[3], [2], [1]]), mode="clip")
    quote = ord(rows.source.dialect.quote)
    quotes = (last == quote) & (second == quote) & one_of(third, borders)
    found: Mask = one_of(last, borders) | quotes | ((last == ord(" ")) & one_of(second, borders + b" "))
    return found


def most_cells(widths: Widths) -> int | None:
    """The most cells that a row may have, or None if empty ones past the last column are harmless."""
    rows = {cells: widths[cells, False] + widths[cells, True] for cells, _ in sorted(widths)}
    if not rows:
        return None
    usual = max(rows, key=rows.__getitem__)
    return usual if widths[usual, True] >= _OFTEN * rows[usual] else None
