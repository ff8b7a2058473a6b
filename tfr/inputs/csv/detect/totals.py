"""Tell whether a file's last row holds the totals of the others."""

import re
import shlex
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers, pc
from tfr.columns.base import Style, as_text, matching
from tfr.columns.numbers import parse_numbers
from tfr.errors import InputError
from tfr.inputs.csv.cells import split_cells
from tfr.inputs.csv.detect.peek import PeekedRow, first_word, peek_rows
from tfr.inputs.csv.repeats import table_rows
from tfr.inputs.csv.source import CsvSource
from tfr.inputs.streams import read_text
from tfr.storage import Access
from tfr.words import fold_name

_WORD = (
    r"(?:(?:grand|overall) )?totals?|totale|totaal|sum|(?:gesamt)?summe|(?:ins)?gesamt|итого"
    r"|합계|총계|合計|合计|总计"
)
_STARTS = re.compile(rf"\W*(?:{_WORD})\b", re.IGNORECASE)
_ALONE = re.compile(rf"\W*(?:{_WORD})\W*(?:\(.*\)\W*)?", re.IGNORECASE)
_LETTER = re.compile(r"(?!(?<=\d)[eE][-+]?\d)[^\W\d]")  # except the e of an exponent
_SIGNS = "$€£¥₩% \xa0"  # around an amount
_ROUNDING = 1e-3  # the relative error allowed in a sum of fractions


class _Sums(NamedTuple):
    """Sums and counts over all rows of some columns. The arrays are indexed [decimal mark, column]."""

    sums: Numbers
    numbers: Numbers  # how many cells are numbers
    terms: Numbers  # how many of those are not 0
    fractions: Numbers  # how many of the numbers are not whole
    labels: int  # rows with the last row's label
    rows: int
    line: int  # of the last row


def may_be_totals(row: bytes) -> bool:
    """A quick test before `total_label`. It may give false positives, but no false negatives."""
    return bool(_STARTS.match(row.lstrip(b",;|\t ")[:200].decode(errors="replace")))


def total_label(row: bytes, source: CsvSource) -> str:
    """Return a row's first non-empty cell if it starts with a word such as Total, and otherwise ""."""
    label = first_word(row, source) if may_be_totals(row) else ""
    return label if _STARTS.match(label) and len(label) <= 60 else ""


def is_footer(last: bytes, source: CsvSource, footer: str | None, access: Access) -> bool:
    """Whether to skip a file's last row: as `footer` says, or else if it has the sums of the other rows.

    Raises for a row that looks like totals and doesn't add up.
    """
    if footer is not None:
        return bool(footer) and fold_name(first_word(last, source)) == fold_name(footer)
    if not (label := total_label(last, source)):
        return False
    row = next(peek_rows([last], source.file, source.dialect))
    return row.fits(source.width) and _holds_totals(row, label, source, access)


def _holds_totals(row: PeekedRow, label: str, source: CsvSource, access: Access) -> bool:
    first = row.names.index(label)
    others = dict(enumerate(row.names[first + 1 :], first + 1))
    figures = {index: cell for index, cell in others.items() if re.search(r"\d", cell)}
    found = _add_up(source, np.array([first, *figures]), label, access)
    if found.labels > 1:  # it is a value like any other, as in a column of Male, Female and Total
        return False
    cells = [cell.encode() for cell in (label, *figures.values())]
    totals = _numbers(arrays.binary_from(cells), len(cells))[:, 0]
    fits: Mask = np.abs(found.sums - 2 * totals) <= _ROUNDING * np.abs(totals) * (found.fractions > 0)
    all_fit = (fits | np.isnan(totals).all(axis=0)).any(axis=0).all()
    is_sure = all_fit and not any(map(_LETTER.search, others.values()))
    if _ALONE.fullmatch(label):
        is_sure = is_sure and (fits & (totals != 0)).any()
        is_likely = bool(figures) or sum(map(bool, row.names)) < source.width  # else it is all text
    else:
        # A name such as Total Fitness may well have the same number as one other row.
        is_likely = bool((fits & (totals != 0) & (found.terms > 2)).any())
        is_sure = is_sure and is_likely
    is_below_numbers = 0 < found.numbers[:, 0].max() == found.rows - 1
    if is_sure or not (is_likely or is_below_numbers):
        return bool(is_sure)
    raise InputError(
        f"{source.url}, line {found.line}: the last row starts with {label!r}, but is not just the sums of "
        f"the rows above, so it may be a footer or data. To skip it, pass --footer {shlex.quote(label)}; to "
        'keep it, pass --no-footer. In metadata, set convert.footer to that word, or to "".'
    )


def _add_up(source: CsvSource, indexes: Numbers, label: str, access: Access) -> _Sums:
    """Sum some columns over all rows, including the last. The first of `indexes` is the label's column."""
    found = np.zeros((4, 2, len(indexes)))
    labels = count = line = 0
    chunks = read_text(source.file, access, source.start)
    for rows in table_rows(source, chunks):
        cells = split_cells(rows)
        values = _numbers(cells.columns(indexes), len(indexes))
        known = np.nan_to_num(values)
        found += np.sum([known, ~np.isnan(values), known != 0, known % 1 != 0], axis=2)
        firsts = pc.ascii_trim_whitespace(as_text(cells.columns(indexes[:1])))
        labels += int(matching(firsts, f"^{re.escape(label)}$").sum())
        count, line = count + len(rows), int(rows.lines[-1])
    return _Sums(found[0], found[1], found[2], found[3], labels, count, line)


def _numbers(cells: pa.Array, width: int) -> Numbers:
    """Cells as numbers, indexed [decimal mark, row, column]. Any other cell is NaN."""
    texts = pc.ascii_trim(as_text(cells), _SIGNS)
    values = np.full((2, len(cells)), np.nan)
    for with_mark, mark in zip(values, ".,", strict=True):
        # Filter first, since the parser is slow for each cell that is not a number.
        pattern = rf"^[-+]?(\d*|[1-9]\d?\d?(,\d\d)*([^-/:{mark}\d\pL]\d\d\d)+)([{mark}]\d*)?([eE][-+]?\d+)?$"
        likely = np.flatnonzero(matching(texts, pattern))
        cells = arrays.take(texts.view(pa.large_binary()), likely)
        parsed = parse_numbers(cells, Style(mark), np.float64).values
        with_mark[likely] = np.where(arrays.valid_of(parsed), arrays.to_numpy(parsed, np.float64), np.nan)
    return values.reshape(2, -1, width)
