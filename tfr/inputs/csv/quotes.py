"""Decide which quotes of a block delimit cells, which are text, and which break their row."""

from typing import NamedTuple

import numpy as np

from tfr import arrays, native
from tfr.arrays import Mask, Numbers
from tfr.columns.base import MAX_ROW_BYTES
from tfr.inputs.csv.skeleton import Skeleton, one_of
from tfr.inputs.csv.source import Dialect

NEVER_CLOSES = "a quote opens a cell and never closes"
CLOSES_EARLY = "text follows a closing quote (a quote inside a quoted cell must be doubled)"


class Quotes(NamedTuple):
    # A byte is inside a quoted cell if an odd number of these come before it. A doubled quote
    # counts as a close and an open.
    positions: Numbers
    broken: dict[int, str]  # where a broken cell starts, and why
    unclear: tuple[int, int] | None = None  # the quotes of the first broken cell that spans lines

    def between(self, start: int, end: int) -> Numbers:
        return self.positions[self.positions.searchsorted(start) : self.positions.searchsorted(end)]


NO_QUOTES = Quotes(np.empty(0, np.int64), {})


def find_quotes(skeleton: Skeleton, end: int, dialect: Dialect, final: bool) -> Quotes:
    """Find the quotes that open and close cells, and the cells whose quotes are broken.

    The text starts with a row. Unless `final`, `end` is the end of a line, which may be inside a cell. In
    well-formed text, quotes alternate between opening and closing. NumPy finds the quotes that break this
    pattern, and only those need a step in Python.
    """
    if not dialect.quoting or skeleton.data.find(ord(dialect.quote), 0, end) < 0:
        return NO_QUOTES
    borders = skeleton.delimiter + skeleton.gap + dialect.line_end
    may_close = not final and end <= MAX_ROW_BYTES
    if native.kernel and end <= MAX_ROW_BYTES:
        syntax = ord(dialect.quote), ord(dialect.line_end), borders, dialect.returns
        at, fallback = map(arrays.integers, native.kernel.find_quotes(skeleton.array[:end], *syntax))
        if (len(at) % 2 == 0 or may_close) and not len(fallback):
            return Quotes(at, {})

    data = skeleton.data[:end]
    # The padding lets the neighbours of any quote be looked up; index -1 is the start of a line.
    text = np.frombuffer(data + dialect.line_end * 3, np.uint8)
    at = np.flatnonzero(text == ord(dialect.quote))
    before = text.take(at - 1)
    starts_cell = one_of(before, borders)
    if dialect.newline == "\r":  # a CRLF among CRs ends a line too
        starts_cell |= (before == ord("\n")) & (text.take(at - 2) == ord("\r"))
    opens, closes = starts_cell | (before == ord(dialect.quote)), _closes(text, at, borders, dialect)
    if (len(at) % 2 == 0 or may_close) and opens[::2].all() and closes[1::2].all():
        return Quotes(at, {})

    # `misfits[0]` has the quotes that are wrong if even quotes open cells, and `misfits[1]` if odd ones do.
    even = np.arange(len(at)) & 1 == 0
    misfits = [_indices_with_end(turn & ~opens | ~turn & ~closes) for turn in (even, ~even)]
    cell_starts, openers = (
        _indices_with_end(starts_cell),
        [_indices_with_end(turn & starts_cell) for turn in (even, ~even)],
    )
    delimits = np.ones(len(at), bool)
    broken, unclear = {}, None
    first = 0  # the next quote that stands outside any cell
    while first < len(at):
        wrong = misfits[first % 2]
        quote = int(wrong[wrong.searchsorted(first)])
        if (quote - first) % 2 == 0:  # in an unquoted cell: quotes are text until one starts a cell
            if quote == len(at):
                break
            first = int(cell_starts[cell_starts.searchsorted(quote)])
            delimits[quote:first] = False
            continue

        candidates = openers[first % 2]
        opener = int(candidates[candidates.searchsorted(quote) - 1])
        start = int(at[opener])
        end_of_line = data.find(dialect.line_end, start) % (len(data) + 1)
        reach = int(at[quote]) if quote < len(at) else len(data)
        if reach - start > MAX_ROW_BYTES or (quote == len(at) and final):
            broken[start] = NEVER_CLOSES
        elif quote == len(at):
            break  # more data may close it
        else:
            broken[start] = CLOSES_EARLY
            unclear = unclear or ((start, reach) if reach > end_of_line else None)
        first = int(at.searchsorted(end_of_line))
        delimits[opener:first] = False
    return Quotes(at[delimits], broken, unclear)


def _closes(text: Numbers, at: Numbers, borders: bytes, dialect: Dialect) -> Mask:
    """Which quotes may close a cell, or be the first of a doubled quote."""
    line_end = ord(dialect.line_end)
    after = text.take(at + 1)
    closes = one_of(after, borders + dialect.quote.encode())
    if (at_return := after == ord("\r")).any():
        for count in range(1, dialect.returns + 1):
            closes |= at_return & (text[at + count] == ord("\r")) & (text[at + count + 1] == line_end)
    if len(text) > MAX_ROW_BYTES:
        closes[1:] &= np.diff(at) <= MAX_ROW_BYTES
    return closes


def _indices_with_end(mask: Mask) -> Numbers:
    """The indices where the mask is true, and then its length, so that a search always finds something."""
    return np.append(np.flatnonzero(mask), len(mask))
