"""Find the `format` of a column of dates that are not in ISO 8601."""

import re
from datetime import datetime

import pyarrow as pa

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
_MOST_TRIED = 20_000  # distinct cells; Python takes several microseconds for each


def date_formats(texts: pa.Array) -> list[str]:
    """The formats that read all of some distinct cells. There is just one only if it leaves no doubt."""
    first = texts[0].as_py()
    if len(first) > 40 or not re.match(r"\w{1,9}[-/. ]\w{1,9}[-/., ]+\d", first):
        return []
    formats = [date + time for date in _DATES + _SHORT_YEARS for time in _TIMES if _reads(first, date + time)]
    cells = texts.to_pylist()[:: len(texts) // _MOST_TRIED + 1] if formats else []
    formats = [format for format in formats if all(_reads(cell, format) for cell in cells)]
    return formats[:1] if formats and "%b" in formats[0] else formats  # May is both short and long


def _reads(cell: str, format: str) -> bool:
    try:
        datetime.strptime(cell, format)
    except ValueError:
        return False
    return True
