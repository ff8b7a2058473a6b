"""Detect dates in text, and find their `format`. The same rules apply to all input formats."""

import re
from collections import defaultdict
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from tfr.arrays import Mask, Numbers
from tfr.columns.base import Style, distinct_cells
from tfr.columns.column import Keys
from tfr.columns.time_formats import parse_formatted
from tfr.columns.times import ISO_TIMESTAMP, parse_timestamps
from tfr.events import Note
from tfr.inference.cells import ColumnCells

Formats = tuple[str, ...]  # the formats that parse all of a column's values so far

ISO = "ISO 8601"
_DATES = [
    *(
        separator.join(parts)
        for separator in "/.-"
        for parts in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"), ("%m", "%d", "%Y"))
    ),
    *(
        form.replace("M", month)
        for month in ("%b", "%B")
        for form in ("%d M %Y", "%d-M-%Y", "M %d, %Y", "M %d %Y")
    ),
]
_SHORT_YEARS = [
    separator.join(parts)
    for separator in "/.-"
    for parts in (("%d", "%m", "%y"), ("%m", "%d", "%y"), ("%y", "%m", "%d"))
]
_SHORT_YEARS += ["%d-%b-%y", "%d %b %y"]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_ALL = [date + time for date in _DATES + _SHORT_YEARS for time in _TIMES]
_DATE_LIKE = r"^\w{1,9}[-/. ]+\w{1,9}[-/., ]+\d.{0,30}$"


def date_formats(cells: ColumnCells, among: Mask, known: dict[int, Formats]) -> dict[int, Formats]:
    """Return the formats that parse all values, for each column that has any such format.

    For a column in `known`, only the formats listed there are tried.
    """
    among = among & (cells.values > 0)
    likely = among & ~cells.not_all(_DATE_LIKE, among)
    found: dict[int, Formats] = dict.fromkeys(np.flatnonzero(likely).tolist(), ())
    by_formats = defaultdict(list)
    firsts = cells.firsts(likely) if found.keys() - known.keys() else {}
    for column in found:
        by_formats[known.get(column) or _formats_with(re.sub(rb"[\w\s]", b"", firsts[column]))].append(column)
    for formats, columns in by_formats.items():
        tried = np.zeros(len(among), bool)
        tried[columns] = True
        for format in formats:
            fits = tried & ~cells.not_all(f"^{ISO_TIMESTAMP.pattern}$", tried & (format == ISO))
            fits &= ~cells.failing(partial(_bad_dates, format=format), fits)
            found |= {column: (*found[column], format) for column in np.flatnonzero(fits).tolist()}
    return {column: formats for column, formats in found.items() if formats}


def may_be_date(text: str) -> bool:
    """A quick test of one value, so that most columns need no date parser."""
    return len(text) < 200 and (Style().is_null(text) or bool(re.match(_DATE_LIKE, text.strip())))


def common_formats(one: Formats, other: Formats) -> Formats:
    return tuple(format for format in one if format in other)


def as_dates(name: str, formats: Formats, notes: list[Note]) -> Keys | None:
    """Return the keys of a timestamp column if the format is certain. Warn if it is ambiguous."""
    if ISO in formats:
        return {"feature_type": "timestamp"}
    formats = formats[:1] if formats and "%b" in formats[0] else formats  # "May" fits both %b and %B
    if len(formats) == 1 and "%y" not in formats[0]:
        return {"feature_type": "timestamp", "format": formats[0]}
    if formats:
        text = (
            f"{name!r} may hold dates, but is text because the day, month or century is unclear. "
            f"To store dates, make it a timestamp with the `format` {' or '.join(formats)}."
        )
        notes.append(Note(text, "warning"))
    return None


@lru_cache
def _formats_with(punctuation: bytes) -> Formats:
    """Return ISO 8601 and the formats with exactly this punctuation, such as `//:` for `1/2/2024 3:04`."""
    return (ISO, *(format for format in _ALL if re.sub(r"%.|\s", "", format).encode() == punctuation))


def _bad_dates(cells: pa.Array, format: str) -> Numbers:
    if format == ISO:
        return np.fromiter(parse_timestamps(cells, Style(), None).bad, int)
    distinct, indexes = distinct_cells(cells)
    return np.flatnonzero(~parse_formatted(distinct, format)[1].take(indexes))
