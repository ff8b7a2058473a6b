"""Format typed values as text. Splits hash this text, so it must not change."""

import numpy as np
import pyarrow as pa
from pyarrow import types

from tfr import arrays
from tfr.arrays import Mask, pc
from tfr.columns.base import holding
from tfr.columns.typed.layouts import joined, members

_NOTHING = arrays.binary_from([])


def spell(array: pa.Array) -> pa.Array:
    """Format each value as a CSV cell. A null becomes an empty cell."""
    cells = joined(len(array), [(indices, _spell(values)) for indices, values in members(array)], _NOTHING)
    return arrays.with_valid(cells, None) if cells.null_count else cells


def _spell(values: pa.Array) -> pa.Array:
    kind = values.type
    if types.is_large_binary(kind):
        return values
    if types.is_map(kind):
        return _spell(arrays.lists(arrays.to_numpy(values.offsets, np.int32).astype(np.int64), values.values))
    if types.is_large_list(kind):
        items = arrays.lists(arrays.offsets_of(values), spell(values.values))
        return _between(b"[", pc.binary_join(items, _scalar(b", ")), b"]")
    if types.is_struct(kind) and kind.num_fields:
        fields = [spell(child) for child in values.flatten()]
        return _between(b"{", pc.binary_join_element_wise(*fields, _scalar(b", ")), b"}")
    if types.is_timestamp(kind) and kind.tz:
        return _between(b"", _spell(values.view(pa.timestamp(kind.unit))), b"Z")
    if types.is_interval(kind) or types.is_struct(kind):  # Arrow can't cast these to text
        return arrays.binary_from([str(value).encode() for value in values.to_pylist()])
    if types.is_duration(kind):  # in microseconds, as times are
        ticks = values.view(pa.int64())
        if kind.unit == "ns":
            return _spell(ticks.cast(pa.decimal128(19, 0)).view(pa.decimal128(19, 3)))
        return _between(b"", _spell(ticks), {"s": b"000000", "ms": b"000", "us": b""}[kind.unit])
    if types.is_floating(kind):  # an id that pandas turned into a float must look like the integer
        numbers = arrays.to_numpy(values, f"f{kind.bit_width // 8}")
        whole = (numbers == np.trunc(numbers)) & (np.abs(numbers) < 2.0**63)
        return _cast_except(values, whole, _cast(arrays.to_arrow(numbers[whole].astype(np.int64))))
    cells = _cast(values)
    if types.is_decimal(kind) and (has_exponent := holding(cells, b"E")).any():
        texts = [f"{value:f}".encode() for value in values.filter(arrays.to_arrow(has_exponent)).to_pylist()]
        return _cast_except(values, has_exponent, arrays.binary_from(texts))
    return cells


def _cast(values: pa.Array) -> pa.Array:
    return values.cast(pa.large_string()).view(pa.large_binary())


def _cast_except(values: pa.Array, replaced: Mask, cells: pa.Array) -> pa.Array:
    """Cast values to text with Arrow, but use `cells` for the `replaced` values."""
    rest = np.flatnonzero(~replaced)
    return joined(
        len(values), [(np.flatnonzero(replaced), cells), (rest, _cast(arrays.take(values, rest)))], _NOTHING
    )


def _between(start: bytes, cells: pa.Array, end: bytes) -> pa.Array:
    return pc.binary_join_element_wise(_scalar(start), cells, _scalar(end), _scalar(b""))


def _scalar(text: bytes) -> pa.Scalar:
    return arrays.binary_from([text])[0]
