"""Cast typed values to a column's type, where that loses nothing but float32's precision.

Numbers, times and lists go straight to their own kind. Any other single value is written as text and
parsed as a cell, so that all formats share one set of rules and reasons.
"""

from functools import partial

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from pyarrow import types

from tfr import arrays
from tfr.arrays import Mask, Numbers
from tfr.columns.base import Parsed, Style, as_text
from tfr.columns.lists import ITEM_STYLE, gather_lists
from tfr.columns.numbers import FLOAT32_LIMIT, narrowed, numeric_nulls
from tfr.columns.parse import parse_cells
from tfr.columns.typed.layouts import joined, members
from tfr.columns.typed.spell import spell
from tfr.metadata.model import LIST_TYPES, Column, FeatureType
from tfr.signatures import is_utf8

_ITEM_TYPES: dict[str, FeatureType] = {
    "int_list": "int",
    "float_list": "float",
    "str_list": "str",
    "category_list": "category",
}
_DTYPES = {pa.bool_(): bool, pa.float32(): np.float32, pa.float64(): np.float64}
_MICROSECONDS = {pa.date32(): 86_400_000_000, pa.date64(): 1000, "s": 1_000_000, "ms": 1000, "us": 1}


def cast_values(array: pa.Array, column: Column, style: Style) -> Parsed:
    """Like `parse_cells`, for an array of any type. A null is missing."""
    parts = [(places, _cast(values, column, style)) for places, values in members(array)]
    return _merged(len(array), parts, column)


def _cast(values: pa.Array, column: Column, style: Style) -> Parsed:
    """Cast plain values, none of them null."""
    kind, target = values.type, column.feature_type
    if types.is_large_list(kind) and target in LIST_TYPES:
        item = replace(column, feature_type=_ITEM_TYPES[target], default=None, required=False)
        parse, valid = partial(cast_values, column=item, style=ITEM_STYLE), np.ones(len(values), bool)
        gap = "an item is missing, which a record can't hold"
        return gather_lists(arrays.offsets_of(values), values.values, parse, valid, column, {}, gap)
    if types.is_nested(kind):
        what = "a list" if types.is_large_list(kind) else "an object"
        bad = dict.fromkeys(range(len(values)), f"{what} is not of the type `{target}`")
        return _merged(len(values), [], column)._replace(bad=bad)
    if target in ("int", "float") and (types.is_integer(kind) or kind in _DTYPES):
        return _numbers(values, column, style)
    if target == "timestamp" and (types.is_timestamp(kind) or types.is_date(kind)):
        return _times(values)
    if target == "image" and types.is_large_binary(kind) and (are_paths := _are_utf8(values)) is not None:
        from tfr.columns.images import take_images  # Pillow is slow to import

        images, paths = np.flatnonzero(~are_paths), np.flatnonzero(are_paths)
        parts = [(images, take_images(arrays.take(values, images), style, column))]
        parts += [(paths, parse_cells(arrays.take(values, paths), column, style))] if len(paths) else []
        return _merged(len(values), parts, column)
    return _through_text(values, column, style)


def _numbers(values: pa.Array, column: Column, style: Style) -> Parsed:
    numbers = arrays.to_numpy(values, _DTYPES.get(values.type) or str(values.type))
    whole, is_float = column.feature_type == "int", numbers.dtype.kind == "f"
    with np.errstate(invalid="ignore", over="ignore"):
        cast = numbers.astype(np.int64 if whole else np.float64)
        if not whole:
            fits = np.abs(cast) < FLOAT32_LIMIT
        elif is_float:
            fits = (numbers == np.trunc(numbers)) & (numbers >= -(2.0**63)) & (numbers < 2.0**63)
        else:
            fits = cast >= 0 if numbers.dtype == np.uint64 else np.ones(len(cast), bool)
        if nulls := numeric_nulls(style, whole):
            fits &= ~np.isin(
                numbers if is_float else cast, np.array(nulls, numbers.dtype if is_float else None)
            )

    def store(own: Numbers) -> Parsed:
        return Parsed(arrays.to_arrow(own), {}) if whole else narrowed(own, None, {})

    if fits.all():
        return store(cast)
    plain, odd = np.flatnonzero(fits), np.flatnonzero(~fits)  # the odd ones are missing, infinite or bad
    parts = [(plain, store(cast.take(plain))), (odd, _through_text(arrays.take(values, odd), column, style))]
    return _merged(len(values), parts, column)


def _times(values: pa.Array) -> Parsed:
    kind = values.type
    ticks = arrays.to_numpy(values, np.int32 if kind == pa.date32() else np.int64).astype(np.int64)
    if (unit := getattr(kind, "unit", kind)) == "ns":
        return Parsed(arrays.to_arrow(ticks // 1000), {}, np.flatnonzero(ticks % 1000))
    most = (2**63 - 1) // _MICROSECONDS[unit]
    fits = (ticks >= -most) & (ticks <= most)
    bad = dict.fromkeys(np.flatnonzero(~fits).tolist(), "the time does not fit int64, as microseconds")
    return Parsed(arrays.to_arrow(ticks * _MICROSECONDS[unit], fits), bad)


def _through_text(values: pa.Array, column: Column, style: Style) -> Parsed:
    cells = spell(values)
    if not (types.is_large_string(values.type) or types.is_large_binary(values.type)):
        style = style._replace(decimal=".", thousands="")
        if types.is_floating(values.type) and style.is_null("nan"):  # also where "nan" would be text
            numbers = np.flatnonzero(~np.isnan(arrays.to_numpy(values, _DTYPES[values.type])))
            return _parsed_at(numbers, cells, column, style)
        return parse_cells(cells, column, style)
    if column.feature_type == "bytes" or (sound := _are_utf8(cells)) is None:
        return parse_cells(cells, column, style)
    parsed = _parsed_at(np.flatnonzero(sound), cells, column, style)
    reason = "the value is not valid UTF-8 (the type `bytes` takes any)"
    return parsed._replace(bad=parsed.bad | dict.fromkeys(np.flatnonzero(~sound).tolist(), reason))


def _parsed_at(places: Numbers, cells: pa.Array, column: Column, style: Style) -> Parsed:
    parts = [(places, parse_cells(arrays.take(cells, places), column, style))] if len(places) else []
    return _merged(len(cells), parts, column)


def _are_utf8(cells: pa.Array) -> Mask | None:
    """Which cells are text, or None if all are."""
    try:
        if np.frombuffer(arrays.bytes_of(cells), np.uint8).max(initial=0) > 127:  # much the quicker check
            as_text(cells).validate(full=True)
    except pa.ArrowInvalid:
        return np.fromiter(map(is_utf8, cells.to_pylist()), bool, len(cells))
    return None


def _merged(count: int, parts: list[tuple[Numbers, Parsed]], column: Column) -> Parsed:
    """Put together what was parsed at some places. The others are missing."""
    if len(parts) == 1 and len(parts[0][0]) == count:
        return parts[0][1]
    like = parts[0][1] if parts else parse_cells(arrays.binary_from([b""]), column, Style())
    return Parsed(
        joined(count, [(places, part.values) for places, part in parts], like.values[:0]),
        {int(places[cell]): reason for places, part in parts for cell, reason in part.bad.items()},
        np.sort(np.concatenate([like.inexact[:0], *(places.take(part.inexact) for places, part in parts)])),
        sum(part.referenced for _, part in parts),
        {
            change: np.concatenate(
                [at.take(part.changed[change]) for at, part in parts if change in part.changed]
            )
            for change in {change for _, part in parts for change in part.changed}
        },
    )
