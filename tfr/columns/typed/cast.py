"""Cast typed values to a column's type, where that loses nothing but float32's precision.

Each column type casts values of its own kind directly. Any other scalar is formatted as text and parsed as a
cell, so that all input formats share the same rules and messages.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import pyarrow as pa
from pyarrow import types

from tfr import arrays
from tfr.arrays import Mask, Numbers
from tfr.columns.base import Parsed, Style, as_text
from tfr.columns.typed.layouts import joined, members
from tfr.columns.typed.spell import spell
from tfr.signatures import is_utf8


class Parser(Protocol):
    """What this module needs of a `Column`."""

    @property
    def feature_type(self) -> str: ...
    @property
    def takes_any_bytes(self) -> bool: ...
    def parse(self, cells: pa.Array, style: Style) -> Parsed: ...
    def cast(self, values: pa.Array, style: Style) -> Parsed: ...


def cast_values(array: pa.Array, column: Parser, style: Style) -> Parsed:
    """Like `Column.parse`, for an array of any type. A null is missing."""
    return merged(len(array), [(at, column.cast(values, style)) for at, values in members(array)], column)


def cast_as_text(values: pa.Array, column: Parser, style: Style) -> Parsed:
    """Format scalars as CSV cells, and parse those."""
    if types.is_nested(kind := values.type):
        what = "a list" if types.is_large_list(kind) else "an object"
        bad = dict.fromkeys(range(len(values)), f"{what} is not of the type `{column.feature_type}`")
        return merged(len(values), [], column)._replace(bad=bad)
    cells = spell(values)
    if not (types.is_large_string(kind) or types.is_large_binary(kind)):
        style = style._replace(decimal=".", thousands="")
        if types.is_floating(kind) and style.is_null("nan"):  # also where "nan" would be text
            return _parsed_at(np.flatnonzero(~np.isnan(arrays.numbers_of(values))), cells, column, style)
        return column.parse(cells, style)
    if column.takes_any_bytes or (is_valid := are_utf8(cells)) is None:
        return column.parse(cells, style)
    parsed = _parsed_at(np.flatnonzero(is_valid), cells, column, style)
    reason = "the value is not valid UTF-8 (the type `bytes` takes any)"
    return parsed._replace(bad=parsed.bad | dict.fromkeys(np.flatnonzero(~is_valid).tolist(), reason))


def _parsed_at(indices: Numbers, cells: pa.Array, column: Parser, style: Style) -> Parsed:
    parts = [(indices, column.parse(arrays.take(cells, indices), style))] if len(indices) else []
    return merged(len(cells), parts, column)


def are_utf8(cells: pa.Array) -> Mask | None:
    """Which cells are valid UTF-8, or None if all are."""
    is_ascii = np.frombuffer(arrays.bytes_of(cells), np.uint8).max(initial=0) < 128  # faster than validating
    if is_ascii or arrays.all_utf8(as_text(cells)):
        return None
    return np.fromiter(map(is_utf8, cells.to_pylist()), bool, len(cells))


def is_utf8_between(data: bytes, start: int, end: int) -> bool:
    """Whether `data[start:end]` is valid UTF-8. Valid text is not copied."""
    return are_utf8(arrays.binary(np.array([start, end]), data)) is None


def merged(count: int, parts: list[tuple[Numbers, Parsed]], column: Parser) -> Parsed:
    """Merge results that were parsed for subsets of `count` cells. Cells in no subset are missing."""
    if len(parts) == 1 and len(parts[0][0]) == count:
        return parts[0][1]
    like = parts[0][1] if parts else column.parse(arrays.binary_from([b""]), Style())

    def cells(of: Callable[[Parsed], Numbers]) -> Numbers:
        return np.sort(np.concatenate([like.inexact[:0], *(at.take(of(part)) for at, part in parts)]))

    return Parsed(
        joined(count, [(indices, part.values) for indices, part in parts], like.values[:0]),
        {int(indices[cell]): reason for indices, part in parts for cell, reason in part.bad.items()},
        cells(lambda part: part.inexact),
        sum(part.referenced for _, part in parts),
        {
            change: cells(lambda part: part.changed.get(change, like.inexact[:0]))  # noqa: B023
            for change in {change for _, part in parts for change in part.changed}
        },
        cells(lambda part: part.errors),
        {int(indices[cell]): facts for indices, part in parts for cell, facts in part.images.items()},
    )
