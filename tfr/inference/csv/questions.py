"""Ask a question of many sampled columns at once, so that a wide table costs no more than a long one."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers, pc
from tfr.columns.base import Style, as_text, distinct_cells, matching, null_cells
from tfr.inference.csv.sample import CellSample

_TO_SHAPE = bytes.maketrans(b"23456789", b"11111111")


class SampledColumns:
    """The cells of a sample, without outer spaces. Missing ones count in no answer.

    Each method takes a mask of the columns to look at, and answers with False or 0 for the others.
    A pattern sees every digit but 0 as 1, which leaves few distinct cells to match.
    """

    def __init__(self, sample: CellSample) -> None:
        self._texts = pc.ascii_trim_whitespace(as_text(sample.cells))
        shaped = bytes(self._texts.buffers()[2] or b"").translate(_TO_SHAPE)
        shapes, places = distinct_cells(arrays.binary(arrays.offsets_of(self._texts), shaped))
        self._shapes = as_text(shapes)
        self._places = np.ascontiguousarray(places.reshape(sample.rows, sample.width).T)
        self._is_value = ~null_cells(self._shapes, Style())
        self._present = self._is_value[self._places]  # [column, row]
        self.values: Numbers = self._present.sum(axis=1)  # how many each column has
        self.has_gaps: Mask = self.values < sample.rows

    def count(self, pattern: str, among: Mask) -> Numbers:
        """How many cells hold a match of a regular expression, in RE2's syntax."""
        places, found = self._places[among], np.zeros(len(self._shapes), bool)
        found[places] = True
        found &= self._is_value
        tried = np.flatnonzero(found)
        found[tried] = matching(arrays.take(self._shapes, tried), pattern)
        counts = np.zeros(len(among), np.int64)
        counts[among] = np.count_nonzero(found.take(places), axis=1)
        return counts

    def any(self, pattern: str, among: Mask) -> Mask:
        return self.count(pattern, among) > 0

    def all(self, pattern: str, among: Mask) -> Mask:
        found: Mask = among & (self.count(pattern, among) == self.values)
        return found

    def never(self, find: Callable[[pa.Array], Numbers], among: Mask) -> Mask:
        """The columns in which `find`, which gives the places of some cells, finds none.

        Rows go in growing portions, since a cell that fails a parser is slow.
        """
        left, (width, rows), start = among.copy(), self._present.shape, 0
        while start < rows and len(fields := np.flatnonzero(left)):
            stop = 4 * start + 1
            below, across = np.nonzero(self._present[fields, start:stop].T)
            cells = arrays.take(self._texts, (start + below) * width + fields[across])
            left[fields[across[find(cells.view(pa.large_binary()))]]] = False
            start = stop
        return left
