"""The type `json`."""

import base64
import json
import math
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import asdict
from pyarrow import types

from tfr import arrays
from tfr.columns.base import BadValueError, Parsed, Style
from tfr.columns.column import Column
from tfr.columns.typed.layouts import members
from tfr.columns.typed.spell import spell
from tfr.features import Feature
from tfr.signatures import is_utf8


class Json(Column, frozen=True, kw_only=True, tag="json"):
    """Any value, stored as compact JSON text."""

    literal: bool = False  # whether text in a table is stored as a string, and not read as JSON

    casts_objects = True

    def with_text_as_cells(self) -> Column:
        return self if self.literal else _JsonCells(**asdict(self))

    def parse(self, cells: pa.Array, style: Style) -> Parsed:
        return _each(list(arrays.each(cells)), lambda cell: _compact(cell, style))

    def cast(self, values: pa.Array, style: Style) -> Parsed:
        if values.type in (pa.large_string(), pa.large_binary()) and not self.literal:
            return super().cast(values, style)
        return self.cast_objects(objects_of(values), style)

    def cast_objects(self, values: list[Any], style: Style) -> Parsed:
        def store(value: Any) -> bytes | None:
            if isinstance(value, bytes) and is_utf8(value) and not self.literal:
                return _compact(value, style)
            is_missing = value is None or (isinstance(value, float) and value != value)
            return None if is_missing else _encoded(value)

        return _each(values, store)

    @classmethod
    def decoded(cls, feature: Feature, value: Any) -> Any:
        with suppress(ValueError, RecursionError):
            return json.loads(value, parse_constant=str, parse_float=float_or_text)  # JSON has no NaN
        return value


class _JsonCells(Json, frozen=True, kw_only=True):
    def cast_objects(self, values: list[Any], style: Style) -> Parsed:
        cells = [
            value.encode(errors="backslashreplace") if isinstance(value, str) else value for value in values
        ]
        return super().cast_objects(cells, style)


def float_or_text(number: str) -> float | str:
    """Parse a JSON number. If it overflows a float, keep its text, so that it never becomes infinity."""
    return number if math.isinf(value := float(number)) else value


def _each(values: list[Any], store: Callable[[Any], bytes | None]) -> Parsed:
    texts, bad = [], {}
    for index, value in enumerate(values):
        try:
            texts.append(store(value) or b"")
        except BadValueError as error:
            bad[index] = str(error)
            texts.append(b"")
    stored = arrays.binary_from(texts)
    return Parsed(arrays.with_valid(stored, np.diff(arrays.offsets_of(stored)) > 0), bad)


def _compact(cell: bytes, style: Style) -> bytes | None:
    if style.is_null(text := cell.decode(errors="replace")):
        return None
    try:
        return _encoded(json.loads(text, parse_float=float_or_text))
    except (ValueError, RecursionError):
        raise BadValueError(f"{text!r:.80} is not JSON") from None


def _encoded(value: Any) -> bytes:
    try:
        return _encode(value).encode(errors="backslashreplace")  # JSON's escape for half a surrogate pair
    except (TypeError, ValueError, RecursionError) as error:
        raise BadValueError(f"the value can't be written as JSON ({error!s:.100})") from None


def _json_default(value: Any) -> Any:
    """The JSON form of a value whose type JSON lacks."""
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    return value.isoformat() if isinstance(value, date) else value.tolist()


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_json_default).encode


def objects_of(array: pa.Array) -> list[Any]:
    """Convert Arrow values to Python values. Times and decimals become text, which keeps all digits."""
    found: list[Any] = [None] * len(array)
    for indices, values in members(array):
        for index, value in zip(indices.tolist(), _plain_objects(values), strict=True):
            found[index] = value
    return found


def _plain_objects(values: pa.Array) -> list[Any]:
    if types.is_struct(kind := values.type):
        names, fields = [field.name for field in kind], map(objects_of, values.flatten())
        rows = list(zip(*fields, strict=True)) or [()] * len(values)
        return [_mapping(list(zip(names, row, strict=True))) for row in rows]
    if types.is_map(kind) or types.is_large_list(kind):
        offsets = arrays.numbers_of(values.offsets).tolist()
        inner = values.values[offsets[0] : offsets[-1]]
        items = (
            list(zip(*map(objects_of, inner.flatten()), strict=True))
            if types.is_map(kind)
            else objects_of(inner)
        )
        lists = [items[a - offsets[0] : b - offsets[0]] for a, b in pairwise(offsets)]
        return list(map(_mapping, lists)) if types.is_map(kind) else lists
    if types.is_large_string(kind) or types.is_temporal(kind) or types.is_decimal(kind):
        return [cell.decode(errors="surrogateescape") for cell in arrays.each(spell(values))]
    return list(values.to_pylist())


def _mapping(pairs: list[tuple[Any, Any]]) -> Any:
    """Return the pairs as a dict, or as they are if a key repeats or is not text."""
    return (
        mapping
        if all(type(key) is str for key, _ in pairs) and len(mapping := dict(pairs)) == len(pairs)
        else pairs
    )
