"""Find the `format` of a column of dates that are not in ISO 8601."""

from functools import partial

import numpy as np
import pyarrow as pa

from tfr.arrays import Mask, Numbers
from tfr.columns.time_formats import parse_formatted
from tfr.inference.csv.questions import SampledColumns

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


def date_formats(columns: SampledColumns, among: Mask) -> list[list[str]]:
    """For each column, the formats that read all its cells. There is just one only if it leaves no doubt."""
    among = columns.all(r"^\w{1,9}[-/. ]+\w{1,9}[-/., ]+\d.{0,30}$", among)
    found: list[list[str]] = [[] for _ in among]
    for format in (date + time for date in _DATES + _SHORT_YEARS for time in _TIMES if among.any()):
        for field in np.flatnonzero(columns.never(partial(_misfits, format=format), among)):
            found[field].append(format)
    return [own[:1] if own and "%b" in own[0] else own for own in found]  # May is both short and long


def _misfits(cells: pa.Array, format: str) -> Numbers:
    return np.flatnonzero(~parse_formatted(cells, format)[1])
