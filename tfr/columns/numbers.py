"""Parse cells as int64, float32 or float64.

`_exact` defines what a number is. The kernel and Arrow get the plain cells first, and Arrow then those
that a few replacements make plain, so that Python sees only distinct leftovers.
"""

import math
import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import cache, partial

import numpy as np
import pyarrow as pa

from tfr import arrays, native
from tfr.arrays import CellsInText, Mask, Numbers, pc
from tfr.columns.base import (
    BadValueError,
    Parsed,
    Style,
    as_text,
    cast_in_slices,
    distinct_cells,
    holding,
    matching,
    parse_each,
    parse_plain,
    renumbered,
    spread,
)

_SWAP_MARKS = bytes.maketrans(b",.", b".,")
_NARROW = {0xFEE0 + code: code for code in b"0123456789+-."}  # full-width forms, from East Asian keyboards
_SPACES = " \xa0\u202f\u2009"
FLOAT32_LIMIT = 2.0**128 - 2.0**103  # from here on, a number rounds to infinity
_FLOAT32_LEAST = 2.0**-126  # below this, a number loses its first digits too
# As numbers, 007 would lose its zeros and a phone number its plus; an id past int64 would be rounded.
CODE = r"(^|[\s\[])[-+]?0\d|^\+(\d{7}|\d+ )|^\d{20}"
_SPREADSHEET_ERROR = (
    r"^\s*(#(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|FIELD|ERROR|WERT|BEZUG|ZAHL|VALEUR|NOMBRE)!"
    r"|#(NAME|NOM)\?|#NV|Err:5\d\d)\s*$"
)


def parse_numbers(cells: pa.Array | CellsInText, style: Style, dtype: type[np.number]) -> Parsed:
    """Parse cells as int64, float32 or float64."""
    whole, limit = dtype is np.int64, FLOAT32_LIMIT if dtype is np.float32 else math.inf
    bad, errors = dict[int, str](), np.empty(0, np.int64)
    if native.kernel:
        values, valid, odd = parse_plain(cells, "int" if whole else "float", style)
        if len(odd):
            rest = arrays.take(arrays.gathered(cells), odd)
            values[odd], valid[odd], bad, errors = _parse_odd(rest, style, whole, limit)
            bad, errors = renumbered(bad, odd), odd.take(errors)
    else:
        values, valid, bad, errors = _parse_odd(cells, style, whole, limit)
    if nulls := numeric_nulls(style, whole):
        valid &= ~np.isin(values, nulls)
    mask = None if valid.all() else valid
    parsed = narrowed(values, mask) if dtype is np.float32 else Parsed(arrays.to_arrow(values, mask), {})
    if style.keeps_all and not whole and (huge := valid & np.isfinite(values) & (abs(values) >= 2**53)).any():
        huge &= ~holding(arrays.gathered(cells), b"eE")
        parsed = parsed._replace(inexact=np.union1d(parsed.inexact, np.flatnonzero(huge)))
    return parsed._replace(bad=bad, errors=errors)


def narrowed(values: Numbers, valid: Mask | None) -> Parsed:
    """Round to float32, and note the numbers that need more."""
    values = values if valid is None else np.where(valid, values, 0)
    return Parsed(
        arrays.to_arrow(values.astype(np.float32), valid), {}, np.flatnonzero(needs_float64(values))
    )


def needs_float64(numbers: Numbers) -> Mask:
    """Which numbers float32 would change by 0.5 or more, or round to about 0."""
    sizes = np.abs(numbers, dtype=np.float64)
    found: Mask = (sizes >= 2**23) | ((sizes < _FLOAT32_LEAST) & (sizes > 0))
    if found.any():
        with np.errstate(over="ignore", invalid="ignore"):
            change = np.abs(sizes[found].astype(np.float32) - sizes[found])
        found[found] = (change >= 0.5) | ((sizes[found] < 1) & (change > 0))
    return found


@cache
def number_pattern(decimal: str, thousands: str | None) -> re.Pattern[str]:
    marks = ",.".replace(decimal, "") + "'\u2019" + _SPACES if thousands is None else thousands
    marks = _SPACES if marks == " " else marks
    # Groups of three, or the lakhs and crores of 1,23,45,678.
    groups = r"[1-9]\d{0,2}(?:(?P<a>[M])\d{3})(?:(?P=a)\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}"
    groups = groups if "," in marks else groups.partition("|")[0]
    # Nobody groups the digits before an exponent, so the mark in 1.234e-05 is a decimal one.
    digits = rf"\d*|(?:{groups.replace('M', marks)})(?![eE])" if marks else r"\d*"
    return re.compile(
        rf"(?P<sign>[-+\u2212]?)(?=[{decimal}]?\d)(?P<digits>{digits})"
        rf"(?:[{decimal}](?P<fraction>\d*))?(?:[eE](?P<power>[-+]?\d+))?",
        re.ASCII,
    )


def _parse_odd(
    cells: pa.Array, style: Style, whole: bool, limit: float
) -> tuple[Numbers, Mask, dict[int, str], Numbers]:
    """Parse any cells. Return values, which are valid, why some are bad, and the spreadsheet errors."""
    values, valid, bad = _parse_with_arrow(cells, style, whole, limit)
    errors = np.fromiter(sorted(bad) if "#n/a" in style.nulls else (), np.int64)
    if len(errors):
        errors = errors[matching(arrays.take(cells, errors), _SPREADSHEET_ERROR)]
        for cell in errors.tolist():
            del bad[cell]
    code = CODE + (r"|^\d+[eE]\d+$" if whole else "")
    for cell in np.flatnonzero(valid & matching(cells, code)).tolist() if style.keeps_all else ():
        bad[cell], valid[cell] = (
            f"{cells[cell].as_py().decode()!r:.80} is a code, which a number would change",
            False,
        )
    return values, valid, bad, errors


def _parse_with_arrow(
    cells: pa.Array, style: Style, whole: bool, limit: float
) -> tuple[Numbers, Mask, dict[int, str]]:
    values = np.empty(len(cells), np.int64 if whole else np.float64)
    plain = _with_point(cells, style)
    valid = _cast(plain, _looks_plain(plain, whole), values)
    if valid.all():
        return values, valid, {}

    rest = np.flatnonzero(~valid & (np.diff(arrays.offsets_of(cells)) > 0))
    texts, places = distinct_cells(arrays.take(cells, rest))
    found, done = np.zeros(len(texts), values.dtype), np.zeros(len(texts), bool)
    if len(texts) > 50:
        tidied, sound = _tidy(_with_point(texts, style), style, whole)
        done = _cast(tidied, sound, found)
    bad = parse_each(
        texts, np.flatnonzero(~done), partial(_exact, style=style, whole=whole, limit=limit), found, done
    )
    values[rest], valid[rest] = found.take(places), done.take(places)
    return values, valid, spread(bad, places, rest)


def _cast(cells: pa.Array, tried: Mask, values: Numbers) -> Mask:
    done = cast_in_slices(cells, tried, pa.from_numpy_dtype(values.dtype), values)
    if values.dtype == np.float64:
        done &= np.abs(values) < FLOAT32_LIMIT
    return done


def _with_point(cells: pa.Array, style: Style) -> pa.Array:
    if style.decimal == ".":
        return cells
    return arrays.binary(arrays.offsets_of(cells), bytes(cells.buffers()[2] or b"").translate(_SWAP_MARKS))


def _looks_plain(cells: pa.Array, whole: bool) -> Mask:
    """Rule out cheaply what Arrow would misread (hex), and most of what would fail its cast."""
    offsets = arrays.offsets_of(cells)
    if offsets[0] == offsets[-1]:
        return np.zeros(len(cells), bool)
    data = np.frombuffer(cells.buffers()[2], np.uint8)
    first, last = data.take(offsets[:-1], mode="clip"), data.take(offsets[1:] - 1)
    plain: Mask = (offsets[1:] > offsets[:-1]) & (first - ord("-") <= 12) & (last - ord("0") <= 9)
    return plain & ~holding(cells, b",.xX" if whole else b",")


@cache
def numeric_nulls(style: Style, whole: bool) -> list[float]:
    """The `null_values` that are numbers, such as -999. They count in any spelling."""
    numbers = []
    for null in style.nulls:
        with suppress(BadValueError):
            numbers.append(_exact(null, style._replace(nulls=frozenset()), whole))
    return [number for number in numbers if number is not None and not math.isnan(number)]


def _tidy(cells: pa.Array, style: Style, whole: bool) -> tuple[pa.Array, Mask]:
    """Drop spaces, `+`, thousands marks and `.0`; and say which cells are then sure to cast."""
    texts = pc.ascii_trim_whitespace(as_text(cells))
    grouped = style.thousands is None or style.thousands in (",", ".")
    digits = r"(\d+|[1-9]\d{0,2}(,\d{3})+)" if grouped else r"\d+"
    pattern = rf"^[-+]?{digits}(\.0*)?$" if whole else rf"^[-+]?({digits}(\.\d*)?|\d+(\.\d*)?[eE][-+]?\d+)$"
    sound = matching(texts, pattern)
    texts = pc.ascii_ltrim(pc.replace_substring(texts, ",", ""), "+")
    if whole:
        texts = pc.list_flatten(pc.list_slice(pc.split_pattern(texts, "."), 0, 1))
        sound &= np.diff(arrays.offsets_of(texts)) <= 18  # longer ones may overflow
    return texts, sound


def _exact(text: str, style: Style, whole: bool, limit: float = FLOAT32_LIMIT) -> float | None:
    if style.is_null(text):
        return None
    text = text.strip().translate(_NARROW)
    match = number_pattern(style.decimal, style.thousands).fullmatch(text)
    if not match:
        if not whole and re.fullmatch(r"[-+]?(inf|infinity|nan)", text.lower()):
            return None if math.isnan(float(text)) and "nan" in style.nulls else float(text)
        other = ",.".replace(style.decimal, "")
        hint = (
            f" with this file's decimal mark, {style.decimal!r} (see convert.decimal)"
            if number_pattern(other, "").fullmatch(text)
            else ""
        )
        raise BadValueError(f"is not {'an integer' if whole else 'a number'}{hint}")
    sign, digits = match["sign"].replace("\u2212", "-"), re.sub(r"[^0-9]", "", match["digits"])
    plain = f"{sign}{digits or 0}.{match['fraction'] or 0}e{match['power'] or 0}"
    if not whole:
        if abs(value := float(plain)) >= limit:
            raise BadValueError(f"is too large for float{64 if math.isinf(limit) else 32}")
        return value
    try:
        number = Decimal(plain)
    except InvalidOperation:
        raise BadValueError("does not fit int64") from None
    if not -(2**63) <= number < 2**63:
        raise BadValueError("does not fit int64")
    if number != number.to_integral_value():
        raise BadValueError("is not a whole number")
    return int(number)
