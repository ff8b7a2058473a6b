"""Find a repeated preamble (title rows and header) further down, as in files that `cat` has joined."""

import codecs
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from tfr import arrays
from tfr.arrays import Mask, Numbers
from tfr.errors import InputError
from tfr.inputs.csv.detect.peek import PeekedRow, peek_block, peek_rows
from tfr.inputs.csv.rows import Rows, split_rows
from tfr.inputs.csv.source import CsvSource
from tfr.words import fold_name

# A row's weight is the sum of the weights of its ASCII letters and digits. It is the same in any letter
# case, with any quotes, and in any order of columns, and few other rows share it.
_WEIGHTS = np.array([pow(7, b | 32, 2**31 - 1) * bytes([b]).isalnum() for b in range(256)], np.int64)


def table_rows(source: CsvSource, chunks: Iterator[bytes]) -> Iterator[Rows]:
    """The `data_rows` of a file, given its text from `source.start` on. No block is empty."""
    return filter(len, map(data_rows, split_rows(chunks, source, source.start, source.line)))


def data_rows(rows: Rows) -> Rows:
    """Drop the lines that are not data: blank lines, and repeats of the preamble."""
    return without_repeats(rows.without(rows.blank()))


def without_repeats(rows: Rows) -> Rows:
    """Drop the rows that repeat a row of the preamble. Raise if a header has another column order."""
    source = rows.source
    for text in source.preamble:
        found = np.zeros(len(rows), bool)
        names = _preamble_names(text, source)
        candidates = _candidates(rows, text, names)
        for row, peeked in zip(candidates.tolist(), peek_block(rows[candidates]), strict=True):
            found[row] = (row_names := _names(peeked, source)) == names
            if row_names != names and sorted(row_names) == sorted(names):
                raise InputError(
                    f"{source.url}, line {rows.lines[row]}: the header comes again, with its columns in "
                    "another order. Cut the file in two here. If this is a row, skip the header with "
                    "--skip-rows and --no-header."
                )
        rows = rows.without(found)
    return rows


@lru_cache(maxsize=64)
def _preamble_names(text: bytes, source: CsvSource) -> tuple[str, ...]:
    return _names(next(peek_rows([text], source.file, source.dialect)), source)


def _names(row: PeekedRow, source: CsvSource) -> tuple[str, ...]:
    """A row's cells, ready to compare.

    Case is ignored, unless the file has one column: there, the same word in another case is likely data.
    """
    return tuple(row.names if source.width == 1 else map(fold_name, row.names))


def _candidates(rows: Rows, text: bytes, names: tuple[str, ...]) -> Numbers:
    """The few rows that may hold these names. Vectorised, so that other rows cost no step in Python."""
    lengths = rows.ends - rows.starts
    least = len("".join(names).encode()) + len(names) - 1
    candidates = np.flatnonzero(
        (lengths >= min(least, len(text.rstrip()))) & (lengths <= len(text) + 3 * len(names) + 8)
    )
    data = np.frombuffer(rows.data, np.uint8)
    firsts = rows.starts[candidates]
    firsts = firsts + (data.take(firsts) == ord(rows.source.dialect.quote))
    candidates = candidates[_initials(text, names).take(data.take(firsts, mode="clip"))]
    if not len(candidates):
        return np.empty(0, np.int64)
    bounds = np.stack([rows.starts[candidates], rows.ends[candidates]], axis=1).ravel()
    texts = arrays.take(arrays.binary(bounds, rows.data), np.arange(0, len(bounds), 2))
    weights = _WEIGHTS.take(np.frombuffer(arrays.bytes_of(texts), np.uint8))
    wanted = _WEIGHTS.take(np.frombuffer("".join(names).encode(), np.uint8)).sum()
    chosen: Numbers = candidates[np.add.reduceat(weights, arrays.offsets_of(texts)[:-1]) == wanted]
    return chosen


@lru_cache(maxsize=64)
def _initials(text: bytes, names: tuple[str, ...]) -> Mask:
    """The bytes that a repeat may start with, after any quote."""
    table = np.zeros(256, bool)
    starts = {case(name).encode()[:1] for name in names for case in (str.lower, str.upper)}
    table[list(b"".join([*starts, text[:1], codecs.BOM_UTF8[:1], b' "']))] = True
    return table
