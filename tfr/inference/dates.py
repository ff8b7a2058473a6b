"""Tell whether text is dates, and in which `format`. These rules hold for all input formats."""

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

Formats = tuple[str, ...]  # those that read all values so far

ISO = "ISO 8601"
_DATES = [
    *(
        mark.join(parts)
        for mark in "/.-"
        for parts in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"), ("%m", "%d", "%Y"))
    ),
    *(
        form.replace("M", month)
        for month in ("%b", "%B")
        for form in ("%d M %Y", "%d-M-%Y", "M %d, %Y", "M %d %Y")
    ),
]
_SHORT_YEARS = [
    mark.join(parts)
    for mark in "/.-"
    for parts in (("%d", "%m", "%y"), ("%m", "%d", "%y"), ("%y", "%m", "%d"))
]
_SHORT_YEARS += ["%d-%b-%y", "%d %b %y"]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_ALL = [date + time for date in _DATES + _SHORT_YEARS for time in _TIMES]
_DATE_LIKE = r"^\w{1,9}[-/. ]+\w{1,9}[-/., ]+\d.{0,30}$"


def date_formats(cells: ColumnCells, among: Mask, known: dict[int, Formats]) -> dict[int, Formats]:
    """For each column that has values, those of its `known` formats, or of all, that read them."""
    among = among & (cells.values > 0)
    likely = among & ~cells.not_all(_DATE_LIKE, among)
    found: dict[int, Formats] = dict.fromkeys(np.flatnonzero(likely).tolist(), ())
    by_formats = defaultdict(list)
    firsts = cells.firsts(likely) if found.keys() - known.keys() else {}
    for column in found:
        by_formats[known.get(column) or _with_marks(re.sub(rb"[\w\s]", b"", firsts[column]))].append(column)
    for formats, columns in by_formats.items():
        tried = np.zeros(len(among), bool)
        tried[columns] = True
        for format in formats:
            fits = tried & ~cells.not_all(f"^{ISO_TIMESTAMP.pattern}$", tried & (format == ISO))
            fits &= ~cells.fail(partial(_misfits, format=format), fits)
            found |= {column: (*found[column], format) for column in np.flatnonzero(fits).tolist()}
    return {column: formats for column, formats in found.items() if formats}


def may_be_date(text: str) -> bool:
    """A quick look at one value, which spares most columns the parsers."""
    return len(text) < 200 and (Style().is_null(text) or bool(re.match(_DATE_LIKE, text.strip())))


def shared(one: Formats, other: Formats) -> Formats:
    return tuple(format for format in one if format in other)


def as_dates(name: str, formats: Formats, notes: list[Note]) -> Keys | None:
    """The keys of a column whose formats leave no doubt."""
    if ISO in formats:
        return {"feature_type": "timestamp"}
    formats = formats[:1] if formats and "%b" in formats[0] else formats  # May is both short and long
    if len(formats) == 1 and "%y" not in formats[0]:
        return {"feature_type": "timestamp", "format": formats[0]}
    if formats:
        text = (
            f"{name!r} may hold dates, but is text as their order or century is unclear. To store them, "
            f"make it a timestamp with the `format` {' or '.join(formats)}."
        )
        notes.append(Note(text, "warning"))
    return None


@lru_cache
def _with_marks(marks: bytes) -> Formats:
    """ISO 8601, and the formats that have just these marks."""
    return (ISO, *(own for own in _ALL if re.sub(r"%.|\s", "", own).encode() == marks))


def _misfits(cells: pa.Array, format: str) -> Numbers:
    if format == ISO:
        return np.fromiter(parse_timestamps(cells, Style(), None).bad, int)
    distinct, places = distinct_cells(cells)
    return np.flatnonzero(~parse_formatted(distinct, format)[1].take(places))
