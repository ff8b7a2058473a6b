"""Ask a question of many columns at once, so that a wide table costs no more than a long one."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers, pc
from tfr.columns.base import Style, as_text, distinct_cells, matching, null_cells

_TO_SHAPE = bytes.maketrans(b"23456789", b"11111111")


class ColumnCells:
    """Some cells of some columns, without outer spaces. Missing ones count in no answer.

    Each method takes a mask of the columns to look at, and answers with False or 0 for the others.
    A pattern, in RE2's syntax, sees every digit but 0 as 1, which leaves few distinct cells to match.
    """

    def __init__(self, cells: pa.Array, columns: Numbers, width: int) -> None:
        """`columns` has the number of each cell's column."""
        self._texts = pc.ascii_trim_whitespace(as_text(cells)).view(pa.large_binary())
        shaped = bytes(self._texts.buffers()[2] or b"").translate(_TO_SHAPE)
        shapes, places = distinct_cells(arrays.binary(arrays.offsets_of(self._texts), shaped))
        self._shapes = as_text(shapes)
        self._cells = np.flatnonzero(~null_cells(self._shapes, Style()).take(places))
        self._columns, self._places = columns.take(self._cells), places.take(self._cells)
        self.values: Numbers = np.bincount(self._columns, minlength=width)  # how many each column has
        self.has_gaps: Mask = np.bincount(columns, minlength=width) > self.values

    def count(self, pattern: str, among: Mask) -> Numbers:
        """How many cells hold a match."""
        return np.bincount(self._columns[self._matching(pattern, among)], minlength=len(among))

    def any(self, pattern: str, among: Mask) -> Mask:
        return self.count(pattern, among) > 0

    def not_all(self, pattern: str, among: Mask) -> Mask:
        found: Mask = among & (self.count(pattern, among) < self.values)
        return found

    def firsts(self, among: Mask) -> dict[int, bytes]:
        """The first cell of each column that has one."""
        chosen = np.flatnonzero(among.take(self._columns))
        columns, places = np.unique(self._columns.take(chosen), return_index=True)
        cells = arrays.take(self._texts, self._cells.take(chosen.take(places)))
        return dict(zip(columns.tolist(), arrays.each(cells), strict=True))

    def portions(self, among: Callable[[], Mask], but: str = "") -> Iterator[tuple[pa.Array, Numbers]]:
        """The cells with their columns, less those that match `but`.

        A cell that fails a parser is slow. So the portions start small, and each asks `among` again.
        """
        if not (wanted := among() & (self.values > 0)).any():
            return
        left = np.flatnonzero(wanted.take(self._columns) & ~self._matching(but, wanted & bool(but)))
        size = 16 * int(wanted.sum())
        while len(left):
            yield arrays.take(self._texts, self._cells.take(left[:size])), self._columns.take(left[:size])
            left, size = left[size:], 64 * size
            left = left[among().take(self._columns.take(left))]

    def fail(self, find: Callable[[pa.Array], Numbers], among: Mask, but: str = "") -> Mask:
        """The columns in which `find`, which gives the places of some cells, finds any."""
        found = np.zeros(len(among), bool)
        for cells, columns in self.portions(lambda: among & ~found, but):
            found[columns.take(find(cells))] = True
        return found

    def _matching(self, pattern: str, among: Mask) -> Mask:
        if not (among & (self.values > 0)).any():
            return np.zeros(len(self._cells), bool)
        chosen, found = among.take(self._columns), np.zeros(len(self._shapes), bool)
        found[self._places[chosen]] = True
        tried = np.flatnonzero(found)
        found[tried] = matching(arrays.take(self._shapes, tried), pattern)
        hits: Mask = chosen & found.take(self._places)
        return hits
