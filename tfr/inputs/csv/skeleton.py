"""Reduce every dialect to one whose delimiter is a single byte, so that one grammar reads them all.

A skeleton is as long as its text, so an offset means the same in both. Structure is read from the
skeleton, and values from the text. For a plain dialect, the skeleton is the text itself.
"""

import codecs
from typing import NamedTuple

import numpy as np

from tfr.arrays import Mask, Numbers
from tfr.inputs.csv.source import Dialect
from tfr.metadata.model import WHITESPACE

# These bytes are never in UTF-8. If the text has one anyway, the skeleton has _OTHER there.
_ESCAPE, _OTHER, _DELIMITER, _GAP = b"\xfc", b"\xfd", b"\xfe", b"\xff"
_UNRESERVED = bytes.maketrans(_ESCAPE + _DELIMITER + _GAP, _OTHER * 3)
_NONE = np.empty(0, np.int64)


class Skeleton(NamedTuple):
    data: bytes
    delimiter: bytes
    gap: bytes = b""  # replaces bytes outside cells: the rest of a long delimiter, padding, byte-order marks
    gaps: Numbers = _NONE  # start, end, start, end, ... of the runs of `gap`
    escapes: Numbers = _NONE  # the offsets of escape characters

    @property
    def array(self) -> Numbers:
        return np.frombuffer(self.data, np.uint8)

    def trim(self, starts: Numbers, ends: Numbers) -> None:
        """Move the bounds of cells out of any gap."""
        if len(self.gaps):
            index = self.gaps.searchsorted(starts, "right")
            np.copyto(starts, self.gaps.take(index, mode="clip"), where=index & 1 == 1)
            index = self.gaps.searchsorted(ends)
            np.copyto(ends, self.gaps.take(index - 1, mode="clip"), where=index & 1 == 1)
            np.maximum(starts, ends, out=ends)


def skeleton_of(data: bytes, dialect: Dialect, breaks: Numbers) -> Skeleton:
    """`data` starts with a row, and `breaks` are the offsets of its line ends."""
    delimiter, boms = dialect.delimiter.encode(), _byte_order_marks(data, breaks)
    if dialect.plain and not len(boms):
        return Skeleton(data, delimiter)
    data = data.translate(_UNRESERVED)
    in_runs = dialect.delimiter == WHITESPACE or (dialect.trim and delimiter == b" ")
    if escape := dialect.escape.encode():
        cutters = (b" ", b"\t") if in_runs else (delimiter[:1],)
        for special in (escape, dialect.quote.encode(), *cutters, b"\r\n", b"\n", b"\r"):
            data = data.replace(escape + special, _ESCAPE + _OTHER * len(special))
    if not in_runs:
        data = data.replace(delimiter, _DELIMITER + _GAP * (len(delimiter) - 1))

    text = np.frombuffer(b"\n" + data + b"\n", np.uint8).copy()  # so that every byte has neighbours
    text[boms[:, None] + np.arange(1, 4)] = ord(_GAP)
    if in_runs or dialect.trim:
        _blank_out_spaces(text, in_runs, b" \t" if dialect.delimiter == WHITESPACE else b" ", dialect)
    gaps = _edges(text == ord(_GAP)) - 1
    escapes = np.flatnonzero(text == ord(_ESCAPE)) - 1 if escape else _NONE
    return Skeleton(text[1:-1].tobytes(), _DELIMITER, _GAP, gaps, escapes)


def _byte_order_marks(data: bytes, breaks: Numbers) -> Numbers:
    """Where lines start with a byte-order mark, as they do in files that `cat` has joined."""
    if codecs.BOM_UTF8[0] not in data:
        return _NONE
    text, starts = np.frombuffer(data, np.uint8), np.append(0, breaks + 1)
    for index, byte in enumerate(codecs.BOM_UTF8):
        starts = starts[text.take(starts + index, mode="clip") == byte]
    return starts


def _blank_out_spaces(text: Numbers, in_runs: bool, spaces: bytes, dialect: Dialect) -> None:
    """Turn spaces before a cell or after its quotes into gaps. With `in_runs`, other spaces delimit."""
    starts, ends = _edges(one_of(text, spaces)).reshape(-1, 2).T
    leading = one_of(text[starts - 1], b"\n" + dialect.line_end + _DELIMITER + _GAP)
    after_quote = (text[starts - 1] == ord(dialect.quote)) & one_of(text[ends], b"\r\n" + _DELIMITER)
    chosen = leading | after_quote | in_runs
    steps = np.zeros(len(text), np.int8)
    steps[starts[chosen]], steps[ends[chosen]] = 1, -1
    text[steps.cumsum(dtype=np.int8).view(bool)] = ord(_GAP)
    if in_runs:
        text[starts[~leading & ~one_of(text[ends], b"\r\n")]] = ord(_DELIMITER)


def one_of(text: Numbers, wanted: bytes) -> Mask:
    """Which bytes are among a few wanted ones."""
    found: Mask = text == wanted[0]
    for byte in wanted[1:]:
        found |= text == byte
    return found


def _edges(mask: Mask) -> Numbers:
    """The start and the end of each run of true values, in a mask that is false at both ends."""
    return np.flatnonzero(mask[1:] != mask[:-1]) + 1
