"""Row flags: what one pass found out about some rows, kept in spill files for the next pass."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers
from tfr.inputs.spans import Opened, Spans
from tfr.stages.shuffle.keys import ordered_keys
from tfr.stages.shuffle.spill import BinReader, SpillFile, bin_of
from tfr.stages.shuffle.spiller import Spiller, SpillSet
from tfr.storage import Access

_WINDOW = 1 << 19  # the flags of this many rows are read at once


class RowFlags(NamedTuple):
    """A spill set with a record for each flagged row, keyed by the `ordered_keys` of its row number.

    The record is empty for a duplicate, and holds the reason for a rejected row of a group.
    """

    files: list[SpillFile]
    access: Access
    bins: int
    rows: int  # of the input
    firsts: dict[str, int]  # the number of each file's first row, by URL

    @classmethod
    def of(cls, spill_set: SpillSet, opened: Opened, spiller: Spiller) -> "RowFlags":
        firsts = dict(zip(opened.file_rows, accumulate(opened.file_rows.values(), initial=0), strict=False))
        return cls(
            spiller.regrouped(spill_set).files, spiller.access, len(spill_set.counts), opened.rows, firsts
        )

    def masks(self, spans: Spans) -> Iterator[Mask]:
        """Yield masks of the flagged rows in some consecutive spans, one window of rows at a time."""
        for rows, reader, part in self._windows(spans):
            mask = np.zeros(len(rows), bool)
            mask[self._numbers(reader, part) - rows.start] = True
            yield mask

    def contents(self, spans: Spans) -> Iterator[tuple[int, bytes]]:
        """Yield each flagged row's index in the spans and its record, in order."""
        for _, reader, part in self._windows(spans):
            part = part.take(reader.keys.take(part).argsort())
            records: pa.Array = arrays.take(*reader.read(part)) if len(part) else arrays.binary_from([])
            indices = self._numbers(reader, part) - self._first(spans)
            yield from zip(indices.tolist(), arrays.each(records), strict=True)

    def _first(self, spans: Spans) -> int:
        return self.firsts[spans[0].source.url] + spans[0].range.start

    def _numbers(self, reader: BinReader, part: Numbers) -> Numbers:
        numbers: Numbers = reader.keys.take(part) // ordered_keys(np.ones(1, np.int64), self.rows)
        return numbers.astype(np.int64)

    def _windows(self, spans: Spans) -> Iterator[tuple[range, BinReader, Numbers]]:
        end = (first := self._first(spans)) + sum(span.rows for span in spans)
        for start in range(first, end, _WINDOW):
            rows = range(start, min(start + _WINDOW, end))
            keys = ordered_keys(np.array([rows[0], rows[-1]]), self.rows)
            low, high = bin_of(keys, self.bins).tolist()
            reader = BinReader(self.files, range(low, high + 1), self.access)
            yield rows, reader, np.flatnonzero((reader.keys >= keys[0]) & (reader.keys <= keys[1]))
