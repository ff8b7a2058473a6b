"""Parse times that are written as numbers: seconds, or smaller units, since 1970."""

from fractions import Fraction

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers, pc
from tfr.columns.base import Parsed, Style, as_text, matching, null_cells
from tfr.columns.numbers import number_pattern, parse_numbers
from tfr.columns.times import parse_timestamps

_DIGITS = {"s": 6, "ms": 3, "us": 0, "ns": -3}  # decimal digits from the unit to a microsecond
_FIRST, _LAST = -62_135_596_800_000_000, 253_402_300_799_999_999  # microseconds; the years 1 to 9999
_LONGEST = 40  # characters in a number


def parse_epochs(cells: pa.Array, style: Style, unit: str) -> Parsed:
    """Parse cells to microseconds. A cell that is not a number is parsed as ISO 8601."""
    texts = pc.ascii_trim_whitespace(as_text(cells))
    filled = ~null_cells(texts, style)
    values, valid, finer = _plain(texts, filled, style.decimal, _DIGITS[unit])

    fallback = np.flatnonzero(filled & ~valid)
    for cell, text in zip(fallback.tolist(), arrays.take(texts, fallback).to_pylist(), strict=True):
        if (number := _exact(text, style)) is not None:
            whole, rest = divmod(number * Fraction(10) ** _DIGITS[unit], 1)
            values[cell], valid[cell], finer[cell] = min(max(whole, _FIRST - 1), _LAST + 1), True, bool(rest)

    others = np.flatnonzero(filled & ~valid)
    times = parse_timestamps(arrays.take(cells, others), style, None)
    values[others], valid[others] = arrays.to_numpy(times.values, np.int64), arrays.valid_of(times.values)
    finer[others.take(times.inexact)] = True

    outside = np.flatnonzero(valid & ((values < _FIRST) | (values > _LAST)))
    valid[outside] = False
    bad = dict.fromkeys(others.take(list(times.bad)).tolist(), "is neither a number nor a time in ISO 8601")
    bad |= dict.fromkeys(outside.tolist(), f"is not in the years 1 to 9999, if its `unit` is {unit}")
    reasons = {cell: f"{texts[cell].as_py()!r:.80} {reason}" for cell, reason in bad.items()}
    return Parsed(arrays.to_arrow(values, valid), reasons, np.flatnonzero(finer & valid))


def _plain(texts: pa.Array, tried: Mask, decimal_mark: str, digits: int) -> tuple[Numbers, Mask, Mask]:
    """Parse the numbers that fit int64 once they are scaled to microseconds, as nearly all do.

    Return the microseconds, a mask of the parsed cells, and a mask of the cells that lost digits.
    """
    max_decimals = max(digits, 0)
    pattern = (
        rf"\d{{1,{18 - max_decimals}}}([{decimal_mark}]\d{{0,{max_decimals}}})?"
        if max_decimals
        else r"[1-8]?\d{1,18}"
    )
    plain = tried & matching(texts, f"^-?{pattern}$")
    numbers = arrays.take(texts, np.flatnonzero(plain))
    points = arrays.to_numpy(pc.find_substring(numbers, decimal_mark), np.int64)
    decimals = np.where(points < 0, 0, np.diff(arrays.offsets_of(numbers)) - points - 1)
    joined = pc.replace_substring(numbers, decimal_mark, "") if (points >= 0).any() else numbers
    whole = arrays.to_numpy(parse_numbers(joined.view(pa.large_binary()), Style(), np.int64).values, np.int64)
    values, finer = np.zeros(len(texts), np.int64), np.zeros(len(texts), bool)
    values[plain], finer[plain] = np.divmod(
        whole * 10 ** (max_decimals - decimals), 10 ** (max_decimals - digits)
    )
    return values, plain, finer


def _exact(text: str, style: Style) -> Fraction | None:
    match = number_pattern(style.decimal, style.thousands).fullmatch(text) if len(text) <= _LONGEST else None
    if not match or abs(power := int(match["power"] or 0)) > _LONGEST:
        return None
    fraction = match["fraction"] or ""
    digits = int("".join(filter(str.isdigit, match["digits"])) + fraction)
    return (digits if match["sign"] in ("", "+") else -digits) * Fraction(10) ** (power - len(fraction))
