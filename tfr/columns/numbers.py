"""Parse cells as int64, float32 or float64.

`_exact` defines what a number is, but is slow. So the kernel and Arrow parse the plain cells first. Arrow
then parses the cells that a few replacements make plain, and Python sees only the distinct cells that are
left.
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

_SWAP_COMMA_AND_POINT = bytes.maketrans(b",.", b".,")
_FULL_WIDTH_TO_ASCII = {0xFEE0 + code: code for code in b"0123456789+-."}  # from East Asian keyboards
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
    is_int, limit = dtype is np.int64, FLOAT32_LIMIT if dtype is np.float32 else math.inf
    bad, errors = dict[int, str](), np.empty(0, np.int64)
    if native.kernel:
        values, valid, fallback = parse_plain(cells, "int" if is_int else "float", style)
        if len(fallback):
            rest = arrays.take(arrays.gathered(cells), fallback)
            values[fallback], valid[fallback], bad, errors = _parse_fallback(rest, style, is_int, limit)
            bad, errors = renumbered(bad, fallback), fallback.take(errors)
    else:
        values, valid, bad, errors = _parse_fallback(cells, style, is_int, limit)
    if nulls := numeric_nulls(style, is_int):
        valid &= ~np.isin(values, nulls)
    mask = None if valid.all() else valid
    parsed = narrowed(values, mask) if dtype is np.float32 else Parsed(arrays.to_arrow(values, mask), {})
    if (
        style.is_strict
        and not is_int
        and (huge := valid & np.isfinite(values) & (abs(values) >= 2**53)).any()
    ):
        huge &= ~holding(arrays.gathered(cells), b"eE")
        parsed = parsed._replace(inexact=np.union1d(parsed.inexact, np.flatnonzero(huge)))
    return parsed._replace(bad=bad, errors=errors)


def narrowed(values: Numbers, valid: Mask | None) -> Parsed:
    """Round to float32, and report the numbers that need float64 as `inexact`."""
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
    separators = ",.".replace(decimal, "") + "'\u2019" + _SPACES if thousands is None else thousands
    separators = _SPACES if separators == " " else separators
    # Groups of three, or the lakhs and crores of 1,23,45,678.
    groups = r"[1-9]\d{0,2}(?:(?P<a>[M])\d{3})(?:(?P=a)\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}"
    groups = groups if "," in separators else groups.partition("|")[0]
    # Digits before an exponent are never grouped, so the point in 1.234e-05 is a decimal mark.
    digits = rf"\d*|(?:{groups.replace('M', separators)})(?![eE])" if separators else r"\d*"
    return re.compile(
        rf"(?P<sign>[-+\u2212]?)(?=[{decimal}]?\d)(?P<digits>{digits})"
        rf"(?:[{decimal}](?P<fraction>\d*))?(?:[eE](?P<power>[-+]?\d+))?",
        re.ASCII,
    )


def _parse_fallback(
    cells: pa.Array, style: Style, is_int: bool, limit: float
) -> tuple[Numbers, Mask, dict[int, str], Numbers]:
    """Parse without the kernel. Return values, a validity mask, reasons and the spreadsheet errors."""
    values, valid, bad = _parse_with_arrow(cells, style, is_int, limit)
    errors = np.fromiter(sorted(bad) if "#n/a" in style.nulls else (), np.int64)
    if len(errors):
        errors = errors[matching(arrays.take(cells, errors), _SPREADSHEET_ERROR)]
        for cell in errors.tolist():
            del bad[cell]
    code = CODE + (r"|^\d+[eE]\d+$" if is_int else "")
    for cell in np.flatnonzero(valid & matching(cells, code)).tolist() if style.is_strict else ():
        bad[cell], valid[cell] = (
            f"{cells[cell].as_py().decode()!r:.80} is a code, which a number would change",
            False,
        )
    return values, valid, bad, errors


def _parse_with_arrow(
    cells: pa.Array, style: Style, is_int: bool, limit: float
) -> tuple[Numbers, Mask, dict[int, str]]:
    values = np.empty(len(cells), np.int64 if is_int else np.float64)
    plain = _with_point(cells, style)
    valid = _cast(plain, _looks_plain(plain, is_int), values)
    if valid.all():
        return values, valid, {}

    rest = np.flatnonzero(~valid & (np.diff(arrays.offsets_of(cells)) > 0))
    texts, codes = distinct_cells(arrays.take(cells, rest))
    found, done = np.zeros(len(texts), values.dtype), np.zeros(len(texts), bool)
    if len(texts) > 50:
        tidied, castable = _tidy(_with_point(texts, style), style, is_int)
        done = _cast(tidied, castable, found)
    bad = parse_each(
        texts, np.flatnonzero(~done), partial(_exact, style=style, is_int=is_int, limit=limit), found, done
    )
    values[rest], valid[rest] = found.take(codes), done.take(codes)
    return values, valid, spread(bad, codes, rest)


def _cast(cells: pa.Array, tried: Mask, values: Numbers) -> Mask:
    done = cast_in_slices(cells, tried, pa.from_numpy_dtype(values.dtype), values)
    if values.dtype == np.float64:
        done &= np.abs(values) < FLOAT32_LIMIT
    return done


def _with_point(cells: pa.Array, style: Style) -> pa.Array:
    if style.decimal == ".":
        return cells
    return arrays.binary(
        arrays.offsets_of(cells), bytes(cells.buffers()[2] or b"").translate(_SWAP_COMMA_AND_POINT)
    )


def _looks_plain(cells: pa.Array, is_int: bool) -> Mask:
    """Which cells to give Arrow. This cheaply excludes hex, which it would accept, and most bad cells."""
    offsets = arrays.offsets_of(cells)
    if offsets[0] == offsets[-1]:
        return np.zeros(len(cells), bool)
    data = np.frombuffer(cells.buffers()[2], np.uint8)
    first, last = data.take(offsets[:-1], mode="clip"), data.take(offsets[1:] - 1)
    plain: Mask = (offsets[1:] > offsets[:-1]) & (first - ord("-") <= 12) & (last - ord("0") <= 9)
    return plain & ~holding(cells, b",.xX" if is_int else b",")


@cache
def numeric_nulls(style: Style, is_int: bool) -> list[float]:
    """The `null_values` that are numbers. They match by value, so -999 also matches -999.0."""
    numbers = []
    for null in style.nulls:
        with suppress(BadValueError):
            numbers.append(_exact(null, style._replace(nulls=frozenset()), is_int))
    return [number for number in numbers if number is not None and not math.isnan(number)]


def _tidy(cells: pa.Array, style: Style, is_int: bool) -> tuple[pa.Array, Mask]:
    """Drop spaces, `+`, thousands separators and `.0`. Also return which cells are then sure to cast."""
    texts = pc.ascii_trim_whitespace(as_text(cells))
    grouped = style.thousands is None or style.thousands in (",", ".")
    digits = r"(\d+|[1-9]\d{0,2}(,\d{3})+)" if grouped else r"\d+"
    pattern = rf"^[-+]?{digits}(\.0*)?$" if is_int else rf"^[-+]?({digits}(\.\d*)?|\d+(\.\d*)?[eE][-+]?\d+)$"
    castable = matching(texts, pattern)
    texts = pc.ascii_ltrim(pc.replace_substring(texts, ",", ""), "+")
    if is_int:
        texts = pc.list_flatten(pc.list_slice(pc.split_pattern(texts, "."), 0, 1))
        castable &= np.diff(arrays.offsets_of(texts)) <= 18  # longer ones may overflow
    return texts, castable


def _exact(text: str, style: Style, is_int: bool, limit: float = FLOAT32_LIMIT) -> float | None:
    if style.is_null(text):
        return None
    text = text.strip().translate(_FULL_WIDTH_TO_ASCII)
    match = number_pattern(style.decimal, style.thousands).fullmatch(text)
    if not match:
        if not is_int and re.fullmatch(r"[-+]?(inf|infinity|nan)", text.lower()):
            return None if math.isnan(float(text)) and "nan" in style.nulls else float(text)
        other = ",.".replace(style.decimal, "")
        hint = (
            f" with this file's decimal mark, {style.decimal!r} (see convert.decimal)"
            if number_pattern(other, "").fullmatch(text)
            else ""
        )
        raise BadValueError(f"is not {'an integer' if is_int else 'a number'}{hint}")
    sign, digits = match["sign"].replace("\u2212", "-"), re.sub(r"[^0-9]", "", match["digits"])
    plain = f"{sign}{digits or 0}.{match['fraction'] or 0}e{match['power'] or 0}"
    if not is_int:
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
