"""Cut rows into cells.

NumPy finds delimiters several times as fast as Arrow's CSV reader makes columns of text, and that
reader breaks our rules on quotes, lone CRs and ragged rows.
"""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from tfr import arrays, native
from tfr.arrays import CellsInText, Numbers
from tfr.columns.base import renumbered
from tfr.columns.typed.cast import is_utf8_between
from tfr.errors import InputError
from tfr.inputs.base import problems_in
from tfr.inputs.csv.hints import dialect_hint
from tfr.inputs.csv.rows import Rows
from tfr.inputs.csv.source import ABSENT
from tfr.inputs.encodings import not_utf8
from tfr.metadata.model import MAX_COLUMNS
from tfr.signatures import is_utf8
from tfr.words import count_of


class Cells:
    """A `TextBlock` of CSV."""

    typed = False

    def __init__(self, rows: Rows, bounds: Numbers, data: bytes | Numbers, problems: dict[int, str]) -> None:
        """`bounds` is indexed [row, cell, start or end], and points into `data`."""
        self.rows, self.bounds, self.data, self.problems = rows, bounds, data, problems
        self.url, self.decimal = rows.source.url, rows.source.decimal
        self.lines, self.size = rows.lines, rows.size
        self.warnings: dict[str, str] = {}
        self._parsed: dict[Any, Any] = {}

    def __getitem__(self, rows: slice) -> "Cells":
        return Cells(self.rows[rows], self.bounds[rows], self.data, problems_in(self.problems, rows))

    def text(self, row: int) -> bytes:
        return self.rows.text(row)

    def fields(self, fields: Numbers) -> pa.Array:
        """The cells of some fields, row by row."""
        return self.columns(self._columns_of(fields))

    def in_text(self, fields: Numbers) -> CellsInText:
        return self._in_text(self._columns_of(fields))

    def columns(self, columns: Numbers) -> pa.Array:
        """The cells of some of the file's columns, row by row."""
        if native.kernel:
            return self._in_text(columns).gather()
        rows, width, _ = self.bounds.shape
        # In this array, which copies nothing, the cells alternate with the gaps between them.
        with_gaps = arrays.binary(self.bounds.ravel(), self.data)
        return arrays.take(with_gaps, np.arange(0, 2 * width * rows, 2 * width)[:, None] + 2 * columns)

    def reject(self, row: int, reason: str) -> None:
        self.problems.setdefault(row, reason)
        self.bounds[row] = self.bounds[row, 0, 0]

    def _columns_of(self, fields: Numbers) -> Numbers:
        positions = self.rows.source.positions
        return fields if positions is None else np.take(positions, fields) % self.bounds.shape[1]

    def _in_text(self, columns: Numbers) -> CellsInText:
        stride = 2 * self.bounds.shape[1]
        return CellsInText(
            self.data, self.bounds, stride, np.ascontiguousarray(columns, np.int64), self._parsed
        )


def split_cells(rows: Rows) -> Cells:
    """Cut rows into as many cells as the file has columns, and note the rows that don't fit."""
    low, high = int(rows.starts[0]), int(rows.ends[-1])
    bounds, problems = _cut(rows)
    rows.skeleton.trim(bounds[..., 0], bounds[..., 1])
    problems = {
        row: why + dialect_hint(rows.text(row), rows.source)
        for row, why in (problems | rows.broken()).items()
    }
    if problems:
        bad = list(problems)
        bounds[bad] = rows.starts[bad, None, None]
    quotes, escapes = rows.quotes.between(low, high), rows.skeleton.escapes
    escapes = escapes[escapes.searchsorted(low) : escapes.searchsorted(high)]
    data = _unquote(rows, bounds, quotes, escapes) if len(quotes) or len(escapes) else rows.data
    if ABSENT in (rows.source.positions or ()):  # absent columns read an empty cell, added after the last one
        bounds = np.concatenate([bounds, bounds[:, -1:, 1:].repeat(2, axis=2)], axis=1)
    return Cells(rows, bounds, data, problems)


def checked_cells(rows: Rows, raw_fields: Collection[int], is_encoding_set: bool) -> Cells:
    """Cut rows into cells, and reject the rows that are not valid text. `raw_fields` may hold any bytes.

    If nothing states the encoding, such a row raises instead.
    """
    cells, source = split_cells(rows), rows.source
    if is_utf8_between(rows.data, rows.starts[0], rows.ends[-1]):
        return cells
    raw = raw_fields if source.file.encoding == "utf-8" else ()
    raw_positions = {source.positions[field] if source.positions else field for field in raw}
    for row in range(len(rows)):
        if is_utf8(rows.text(row)):
            continue
        bounds = enumerate(cells.bounds[row].tolist())
        if raw and all(
            position in raw_positions or is_utf8(bytes(cells.data[a:b])) for position, (a, b) in bounds
        ):
            continue
        if not (is_encoding_set or source.file.bom):
            raise not_utf8(
                source.url, rows.lines[row], rows.data[rows.starts[row] : rows.ends[: row + 200][-1]]
            )
        cells.reject(row, f"the row is not valid {source.file.encoding}")
    return cells


def too_wide(url: str, line: int) -> InputError:
    return InputError(
        f"{url}, line {line}: this row has more than {MAX_COLUMNS:,} columns, the limit. "
        "Check the file's line ends, or put the values into one list column."
    )


def _cut(rows: Rows) -> tuple[Numbers, dict[int, str]]:
    """The bounds of all cells, and the problem of each row that has too few or too many cells."""
    if not native.kernel:
        return _cut_at(rows, rows.delimiters())
    source, (text, delimiter, *_) = rows.source, rows.skeleton
    quotes = rows.quotes.between(rows.starts[0], rows.ends[-1])
    most = source.most_cells or MAX_COLUMNS + 1
    found = native.kernel.cut_cells(text, rows.starts, rows.ends, quotes, ord(delimiter), source.width, most)
    bounds, fallback, cuts = map(arrays.integers, found)  # the kernel leaves the fallback rows to NumPy
    bounds = bounds.reshape(len(rows), source.width, 2)
    if not len(fallback):
        return bounds, {}
    bounds[fallback], problems = _cut_at(rows[fallback], cuts)
    return bounds, renumbered(problems, fallback)


def _cut_at(rows: Rows, cuts: Numbers) -> tuple[Numbers, dict[int, str]]:
    """Do what `_cut` does, given the offsets of the rows' delimiters."""
    width = rows.source.width
    bounds = np.empty((len(rows), width, 2), np.int64)
    bounds[:, 0, 0], bounds[:, -1, 1] = rows.starts, rows.ends
    problems: dict[int, str] = {}
    inner = cuts.reshape(len(rows), width - 1) if len(cuts) == len(rows) * (width - 1) else None
    if inner is None or (rows.starts > inner[:, :1].T).any() or (rows.ends <= inner[:, -1:].T).any():
        inner, bounds[:, -1, 1], problems = _fit_ragged(rows, cuts)
    bounds[:, :-1, 1] = inner
    np.add(inner, 1, out=bounds[:, 1:, 0])
    return bounds, problems


def _fit_ragged(rows: Rows, cuts: Numbers) -> tuple[Numbers, Numbers, dict[int, str]]:
    """Each row's inner delimiters, its end without blank cells after the last column, and problems."""
    source, width = rows.source, rows.source.width
    first = cuts.searchsorted(rows.starts)
    counts = cuts.searchsorted(rows.ends) - first + 1
    if counts.max() > MAX_COLUMNS + 1:
        raise too_wide(source.url, rows.lines[counts.argmax()])
    if not len(cuts):
        cuts = rows.starts
    ends = np.where(counts > width, cuts.take(first + width - 1, mode="clip"), rows.ends)
    data, delimiter, gap, *_ = rows.skeleton
    quote, spaces = re.escape(source.dialect.quote.encode()), rb"[%s\s]*+" % gap
    quoted = quote + spaces + quote if source.dialect.quoting else b""
    empty_cells = re.compile(b"(?:%s%s(?:%s%s)?)*+" % (re.escape(delimiter), spaces, quoted, spaces))
    too_many = counts > (source.most_cells or MAX_COLUMNS + 1)
    problems = {
        row: f"{count_of(int(counts[row]), 'cell')} where {width} are expected"
        for row in np.flatnonzero((rows.ends - ends != counts - width) | too_many).tolist()
        if counts[row] < width or too_many[row] or not empty_cells.fullmatch(data, ends[row], rows.ends[row])
    }
    return cuts.take(first[:, None] + np.arange(width - 1), mode="clip"), ends, problems


def _unquote(rows: Rows, bounds: Numbers, quotes: Numbers, escapes: Numbers) -> Numbers:
    """Move `bounds` inside the outer quotes. Return the text without escapes and doubled quotes."""
    text = np.frombuffer(rows.data, np.uint8)
    if len(quotes) and native.kernel:
        native.kernel.strip_quotes(text, ord(rows.source.dialect.quote), bounds)
    elif len(quotes):
        starts, ends = bounds[..., 0], bounds[..., 1]
        quoted = (text.take(starts, mode="clip") == ord(rows.source.dialect.quote)) & (ends > starts)
        starts += quoted
        ends -= quoted
    closers, openers = quotes[1:-1:2], quotes[2::2]
    dropped = closers[closers + 1 == openers]
    if len(escapes):
        dropped = np.sort(np.append(dropped, escapes))
    if not len(dropped):
        return text
    low, high = int(rows.starts[0]), int(rows.ends[-1])
    if native.kernel:
        return np.frombuffer(*native.kernel.drop_bytes(text[:high], low, dropped, bounds), np.uint8)
    flat = bounds.ravel()
    flat -= np.bincount(flat.searchsorted(dropped, "right"), minlength=len(flat) + 1)[:-1].cumsum() + low
    return np.delete(text[low:high], dropped - low)
