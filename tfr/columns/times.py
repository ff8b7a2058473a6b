"""Parse cells as microseconds since 1970, UTC. A time without a zone is taken as UTC."""

import re
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import pyarrow as pa

from tfr import arrays, native
from tfr.arrays import CellsInText, pc
from tfr.columns.base import (
    BadValueError,
    Parsed,
    Style,
    as_text,
    cast_in_slices,
    distinct_cells,
    matching,
    null_cells,
    parse_each,
    parse_plain,
    renumbered,
    spread,
)
from tfr.columns.time_formats import parse_formatted

_DATE = r"[1-9]\d{3}-\d\d-\d\d"
_TIME = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_ZONE = r"(Z|[-+]\d\d:[0-5]\d)"
_COMMON_FORMS = {None: f"^{_DATE}({_TIME})?$", "UTC": f"^{_DATE}{_TIME}{_ZONE}$"}
# What `init` guesses to be a timestamp.
ISO_TIMESTAMP = re.compile(rf"{_DATE}({_TIME}(Z| UTC|[-+]\d\d(:?[0-5]\d)?)?)?")
# Python alone would take a bare Unix time as a date, and 10.5 as half a second past ten.
_ISO_8601 = re.compile(
    r"\d{4}-?(\d\d-?\d\d|W\d\d-?\d)"
    r"([T ]\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)?( ?UTC|Z|[-+]\d\d(:?[0-5]\d)?)?)?",
    re.IGNORECASE,
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_timestamps(cells: pa.Array | CellsInText, style: Style, format: str | None) -> Parsed:
    if not native.kernel or format or _may_be_null(style):
        return _parse_distinct(arrays.gathered(cells), style, format)
    values, valid, fallback = parse_plain(cells, "time", style)
    if not len(fallback):
        return Parsed(arrays.to_arrow(values, valid), {})
    rest = _parse_distinct(arrays.take(arrays.gathered(cells), fallback), style, None)
    values[fallback], valid[fallback] = arrays.to_numpy(rest.values, np.int64), arrays.valid_of(rest.values)
    return Parsed(arrays.to_arrow(values, valid), renumbered(rest.bad, fallback), fallback[rest.inexact])


def _may_be_null(style: Style) -> bool:
    """Whether a valid time could be among the `null_values`."""
    return any(re.search("[0-9]", null) for null in style.nulls)


def _parse_distinct(cells: pa.Array, style: Style, format: str | None) -> Parsed:
    texts, codes = distinct_cells(cells)
    values, done = np.zeros(len(texts), np.int64), np.zeros(len(texts), bool)
    if format:  # Arrow's strptime is no use here: it turns February 30 into March
        trimmed = pc.ascii_trim_whitespace(as_text(texts))
        values, done = parse_formatted(trimmed, format)
        done &= ~null_cells(as_text(trimmed, done), style)
    elif not _may_be_null(style):
        for zone, pattern in _COMMON_FORMS.items():
            found = np.zeros_like(values)
            tried = matching(texts, pattern)
            cast = cast_in_slices(texts, tried, pa.timestamp("us", zone), found)
            values[cast], done[cast] = found[cast], True
    bad = parse_each(texts, np.flatnonzero(~done), partial(_exact, style=style, format=format), values, done)
    finer = matching(texts, r"[.,]\d{6}0*[1-9]") & done
    parsed = arrays.to_arrow(values.take(codes), done.take(codes))
    return Parsed(parsed, spread(bad, codes), np.flatnonzero(finer.take(codes)))


def _exact(text: str, style: Style, format: str | None) -> int | None:
    if style.is_null(text):
        return None
    text = text.strip()
    try:
        if format:
            time = _strptime(text, format)
        elif _ISO_8601.fullmatch(text):
            time = datetime.fromisoformat(re.sub(" ?UTC$", "Z", text.upper()))
        else:
            raise ValueError
    except BadValueError:
        raise
    except (ValueError, re.error):
        form = f"of the form {format}" if format else "in ISO 8601 (set `format` for other forms)"
        raise BadValueError(f"is not a time {form}") from None
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def _strptime(text: str, format: str) -> datetime:
    """Like `strptime`, but with a strict %Z. Python accepts the local zone's names, and then ignores them."""
    pieces = re.split("(%.)", format)
    if "%Z" not in pieces:
        return datetime.strptime(text, format)
    for zone in reversed(re.findall(r"[A-Za-z]+", text)):
        try:
            time = datetime.strptime(text, "".join(zone if piece == "%Z" else piece for piece in pieces))
        except ValueError:
            continue
        if time.tzinfo or zone.upper() in ("UTC", "GMT", "Z"):
            return time
        raise BadValueError(f"names the zone {zone}, and such names are ambiguous. Give an offset, for %z")
    raise ValueError
