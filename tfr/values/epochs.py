"""Parse times that are written as numbers: seconds, or smaller units, since 1970."""

from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import pc
from tfr.values.base import Parsed, Style, as_text, matching, null_cells, renumbered
from tfr.values.numbers import parse_ints
from tfr.values.times import parse_timestamps

_DIGITS = {"s": 6, "ms": 3, "us": 0, "ns": -3}  # from the unit's point to the microsecond
_FIRST, _LAST = -62_135_596_800_000_000, 253_402_300_799_999_999  # of the years 1 to 9999
_NUMBER = r"^[-+]?\d{1,30}(\.\d*)?([eE][-+]?\d\d?)?$"


def parse_epochs(cells: pa.Array, style: Style, unit: str) -> Parsed:
    """Give microseconds. A cell that is no number is read as ISO 8601."""
    digits = _DIGITS[unit]
    texts = pc.ascii_trim_whitespace(as_text(cells))
    if style.decimal == ",":
        texts = pc.replace_substring(texts, ",", ".")
    values, valid, finer = (
        np.zeros(len(cells), np.int64),
        np.zeros(len(cells), bool),
        np.zeros(len(cells), bool),
    )
    filled = ~null_cells(texts, style)

    # Those whose digits fit int64 after the point has moved: nearly all.
    places = max(digits, 0)
    plain = filled & matching(
        texts, rf"^-?(\d{{1,{18 - places}}}|{'[1-8]' if not places else '$^'}\d{{18}})(\.\d{{0,{places}}})?$"
    )
    own = np.flatnonzero(plain)
    values[own], valid[own] = _shifted(arrays.take(texts, own), places), True
    if digits < 0:
        finer[own], values[own] = values[own] % 10**-digits != 0, values[own] // 10**-digits

    rest = np.flatnonzero(filled & ~plain)
    is_number = matching(arrays.take(texts, rest), _NUMBER)
    for cell in rest[is_number].tolist():
        exact = Decimal(texts[cell].as_py()).scaleb(digits)
        whole = int(exact.to_integral_value("ROUND_FLOOR"))
        values[cell], valid[cell], finer[cell] = min(max(whole, _FIRST - 1), _LAST + 1), True, whole != exact
    others = rest[~is_number]
    times = parse_timestamps(arrays.take(cells, others), style, None)
    values[others], valid[others] = arrays.to_numpy(times.values, np.int64), arrays.valid_of(times.values)
    finer[others.take(times.inexact)] = True

    shown = partial(_shown, cells)
    bad = {
        cell: f"{shown(cell)} is neither a number nor a time in ISO 8601"
        for cell in renumbered(times.bad, others)
    }
    outside = np.flatnonzero(valid & ((values < _FIRST) | (values > _LAST)))
    bad |= {
        cell: f"{shown(cell)} is not in the years 1 to 9999, if its `unit` is {unit}"
        for cell in outside.tolist()
    }
    valid[outside] = False
    return Parsed(arrays.to_arrow(values, valid), bad, np.flatnonzero(finer & valid))


def _shifted(numbers: pa.Array, places: int) -> arrays.Numbers:
    """Numbers with up to so many decimal places, times ten to that power."""
    points = arrays.to_numpy(pc.find_substring(numbers, "."), np.int64)
    decimals = np.where(points < 0, 0, np.diff(arrays.offsets_of(numbers)) - points - 1)
    digits = pc.replace_substring(numbers, ".", "") if (points >= 0).any() else numbers
    whole = parse_ints(digits.view(pa.large_binary()), Style(nulls=frozenset([""])))
    shifted: arrays.Numbers = arrays.to_numpy(whole.values, np.int64) * 10 ** (places - decimals)
    return shifted


def _shown(cells: pa.Array, cell: int) -> str:
    return f"{cells[cell].as_py().decode(errors='replace')!r:.80}"
