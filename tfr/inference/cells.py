"""Test the cells of many columns at once, so that a wide table is no slower than a long one."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers, pc
from tfr.columns.base import Style, as_text, distinct_cells, matching, null_cells

_TO_SHAPE = bytes.maketrans(b"23456789", b"11111111")


class ColumnCells:
    """Cells of several columns, with outer spaces trimmed. All methods ignore missing values.

    Each method takes `among`, a mask of the columns to test, and returns False or 0 for the other columns.
    Patterns are in RE2's syntax, and are matched against a cell's shape, in which every digit except 0 is 1:
    `2.05` becomes `1.01`. That leaves few distinct texts to match.
    """

    def __init__(self, cells: pa.Array, columns: Numbers, width: int) -> None:
        """`columns` has the column index of each cell."""
        self._texts = pc.ascii_trim_whitespace(as_text(cells)).view(pa.large_binary())
        shaped = bytes(self._texts.buffers()[2] or b"").translate(_TO_SHAPE)
        shapes, shape_indexes = distinct_cells(arrays.binary(arrays.offsets_of(self._texts), shaped))
        self._shapes = as_text(shapes)
        self._cells = np.flatnonzero(~null_cells(self._shapes, Style()).take(shape_indexes))
        self._columns, self._shape_indexes = columns.take(self._cells), shape_indexes.take(self._cells)
        self.values: Numbers = np.bincount(self._columns, minlength=width)  # the count in each column
        self.has_gaps: Mask = np.bincount(columns, minlength=width) > self.values

    def count(self, pattern: str, among: Mask) -> Numbers:
        """Count each column's cells that contain a match."""
        return np.bincount(self._columns[self._matching(pattern, among)], minlength=len(among))

    def any(self, pattern: str, among: Mask) -> Mask:
        return self.count(pattern, among) > 0

    def not_all(self, pattern: str, among: Mask) -> Mask:
        found: Mask = among & (self.count(pattern, among) < self.values)
        return found

    def firsts(self, among: Mask) -> dict[int, bytes]:
        """Return the first value of each column that has any."""
        chosen = np.flatnonzero(among.take(self._columns))
        columns, indexes = np.unique(self._columns.take(chosen), return_index=True)
        cells = arrays.take(self._texts, self._cells.take(chosen.take(indexes)))
        return dict(zip(columns.tolist(), arrays.each(cells), strict=True))

    def batches(self, among: Callable[[], Mask], skip: str = "") -> Iterator[tuple[pa.Array, Numbers]]:
        """Yield the cells in batches, with their column indexes. Skip cells that match `skip`.

        A cell that fails to parse is slow. So the batches start small, and `among` is called again after each
        batch, to drop the columns that have already failed.
        """
        if not (wanted := among() & (self.values > 0)).any():
            return
        remaining = np.flatnonzero(wanted.take(self._columns) & ~self._matching(skip, wanted & bool(skip)))
        size = 16 * int(wanted.sum())
        while len(remaining):
            batch = remaining[:size]
            yield arrays.take(self._texts, self._cells.take(batch)), self._columns.take(batch)
            remaining, size = remaining[size:], 64 * size
            remaining = remaining[among().take(self._columns.take(remaining))]

    def failing(self, find_bad: Callable[[pa.Array], Numbers], among: Mask, skip: str = "") -> Mask:
        """Return a mask of the columns with a bad cell. `find_bad` returns the indexes of the bad cells."""
        found = np.zeros(len(among), bool)
        for cells, columns in self.batches(lambda: among & ~found, skip):
            found[columns.take(find_bad(cells))] = True
        return found

    def _matching(self, pattern: str, among: Mask) -> Mask:
        if not (among & (self.values > 0)).any():
            return np.zeros(len(self._cells), bool)
        chosen, found = among.take(self._columns), np.zeros(len(self._shapes), bool)
        found[self._shape_indexes[chosen]] = True
        tried = np.flatnonzero(found)
        found[tried] = matching(arrays.take(self._shapes, tried), pattern)
        hits: Mask = chosen & found.take(self._shape_indexes)
        return hits
