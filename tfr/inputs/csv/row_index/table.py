"""Where each row of the input is, so that any range of rows can be read on its own."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfr.arrays import Numbers
from tfr.batch import Batch, Cutter
from tfr.inputs.batches import to_batches
from tfr.inputs.columns import ColumnSet
from tfr.inputs.csv.cells import Cells, checked_cells
from tfr.inputs.csv.repeats import data_rows
from tfr.inputs.csv.rows import Rows, split_rows
from tfr.inputs.csv.source import Source
from tfr.inputs.streams import read_text
from tfr.storage import Access
from tfr.storage.store import changed

READ_BYTES = 4 << 20  # most tasks take one read, and so no row is cut and joined again
_SHORT_RUN_UP = 2 << 20


class IndexedFile(NamedTuple):
    source: Source
    waypoints: Numbers  # [offset, row, line] of the first row and some others, and last of the file's end

    @property
    def rows(self) -> int:
        return int(self.waypoints[-1, 1])


class Span(NamedTuple):
    """Some rows of one file: read the text from `start` to `end`, skip some rows, take the next."""

    source: Source
    start: int
    end: int
    line: int
    skip: int
    rows: int


class TextReader(NamedTuple):
    """The workers' side of `TextTable`."""

    columns: ColumnSet
    access: Access

    def read(self, spans: Sequence[Span], counts: Sequence[int]) -> Iterator[Iterator[Batch]]:
        rows = Cutter(block for span in spans for block in self._blocks(span))
        return (to_batches(self._cells(rows.take(count)), self.columns) for count in counts)

    def _cells(self, blocks: Iterator[Rows]) -> Iterator[Cells]:
        step = self.columns.batch_rows
        parts = (block[start : start + step] for block in blocks for start in range(0, len(block), step))
        return (checked_cells(part, self.columns) for part in parts)

    def _blocks(self, span: Span) -> Iterator[Rows]:
        source, start, end, line, skip, wanted = span
        chunks = read_text(source.file, self.access, start, end, READ_BYTES)
        for block in split_rows(chunks, source, start, line):
            block = data_rows(block)
            part = block[skip : skip + wanted]
            skip, wanted = max(skip - len(block), 0), wanted - len(part)
            yield part
            if not wanted:
                return
        raise changed(source.url)


class TextTable:
    """The rows of several files, numbered in order from 0."""

    def __init__(self, files: Sequence[IndexedFile]) -> None:
        self._files = [file for file in files if file.rows]
        self._firsts = np.cumsum([0, *(file.rows for file in self._files)])
        self.rows = int(self._firsts[-1])
        rows, sizes = [np.zeros(1)], [np.zeros(1)]
        for first, file in zip(self._firsts, self._files, strict=False):
            rows.append(first + file.waypoints[1:, 1])
            sizes.append(sizes[-1][-1] + file.waypoints[1:, 0] - file.waypoints[0, 0])
        self.least_task_bytes = 0
        self.profile = np.concatenate(rows), np.concatenate(sizes)

    def locate(self, start: int, stop: int) -> list[Span]:
        spans = []
        while start < stop:
            number = int(self._firsts.searchsorted(start, "right")) - 1
            (source, waypoints), first = self._files[number], int(self._firsts[number])
            rows = min(stop, int(self._firsts[number + 1])) - start
            offset, row, line = waypoints[waypoints[:, 1].searchsorted(start - first, "right") - 1].tolist()
            end = int(waypoints[waypoints[:, 1].searchsorted(start - first + rows), 0])
            spans.append(Span(source, offset, end, line, start - first - row, rows))
            start += rows
        return spans

    def entrance(self, row: int) -> int:
        number = int(self._firsts.searchsorted(row, "right")) - 1
        (source, waypoints), first = self._files[number], int(self._firsts[number])
        if source.file.seekable or waypoints[waypoints[:, 1].searchsorted(row - first), 0] < _SHORT_RUN_UP:
            return row
        return first
