"""Find a last row that holds the totals of the others."""

from collections import deque

import numpy as np

from tfr import arrays
from tfr.inputs.csv.detect.peek import PeekedRow, peek_rows
from tfr.inputs.csv.row_index.settle import TOTAL
from tfr.inputs.csv.source import Source
from tfr.inputs.streams import read_text
from tfr.storage import Access
from tfr.values.base import Style
from tfr.values.numbers import parse_floats

_TAIL_BYTES = 1 << 16
_MOST_STREAMED = 4 << 20  # stored bytes of a file whose end can be reached only from its start


def find_footer(source: Source, access: Access) -> str | None:
    """The word, such as Total, that starts a file's last row, if that row is evidently no data."""
    size = source.file.entry.size - source.file.bom
    if not source.file.seekable and size > _MOST_STREAMED:
        return None  # the conversion will warn of a total
    start = max(source.start, size - 2 * _TAIL_BYTES) if source.file.seekable else source.start
    tail = b"".join(deque(read_text(source.file, access, start), 2))
    lines = tail[-_TAIL_BYTES:].splitlines()
    while lines and not lines[-1].strip(b" \t,;|"):
        lines.pop()
    ends = [
        row for line in lines[-1:] for row in peek_rows([line], source.file, source.dialect) if row.filled
    ]
    if not ends or not TOTAL.fullmatch(word := next(filter(None, ends[0].names), "")):
        return None
    whole = len(tail) <= _TAIL_BYTES
    above = peek_rows([source.dialect.line_end.join(lines[not whole : -1])], source.file, source.dialect)
    rows = [row for row in above if len(row.raw) == len(ends[0].raw)]
    if not rows or any(word in row.names for row in rows):
        return None
    return word if _has_totals(ends[0], rows, word, whole) else None


def _has_totals(last: PeekedRow, rows: list[PeekedRow], word: str, whole: bool) -> bool:
    """Whether the word stands below numbers, or a number is the sum of its column.

    Unless the rows are the `whole` table, any number past their sum counts.
    """
    cells = arrays.binary_from([cell for row in [*rows, last] for cell in row.cells])
    for decimal in ".,":
        parsed = parse_floats(cells, Style(decimal)).values
        valid = arrays.valid_of(parsed).reshape(len(rows) + 1, -1)
        values = np.where(valid, arrays.to_numpy(parsed, np.float32).reshape(valid.shape), 0).astype(float)
        sums = values[:-1].sum(axis=0)
        totals = np.isclose(values[-1], sums, rtol=0.005) if whole else values[-1] > sums
        if valid[:-1, last.names.index(word)].all() or (totals & (sums != 0)).any():
            return True
    return False
