"""Write typed values as text. Splits hash that text, so it is part of the format."""

import numpy as np
import pyarrow as pa
from pyarrow import types

from tfr import arrays
from tfr.arrays import Mask, pc
from tfr.columns.base import holding
from tfr.columns.typed.layouts import joined, members

_NOTHING = arrays.binary_from([])


def spell(array: pa.Array) -> pa.Array:
    """Each value as the cell that a CSV file would have for it. That of a null is empty."""
    cells = joined(len(array), [(places, _spell(values)) for places, values in members(array)], _NOTHING)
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
    if types.is_interval(kind) or types.is_struct(kind):  # Arrow casts these to nothing
        return arrays.binary_from([str(value).encode() for value in values.to_pylist()])
    if types.is_duration(kind):  # in microseconds, as times are
        ticks = values.view(pa.int64())
        if kind.unit == "ns":
            return _spell(ticks.cast(pa.decimal128(19, 0)).view(pa.decimal128(19, 3)))
        return _between(b"", _spell(ticks), {"s": b"000000", "ms": b"000", "us": b""}[kind.unit])
    if types.is_floating(kind):  # an id that pandas made a float has to be spelled as the integer is
        numbers = arrays.to_numpy(values, f"f{kind.bit_width // 8}")
        whole = (numbers == np.trunc(numbers)) & (np.abs(numbers) < 2.0**63)
        return _respelled(values, whole, _cast(arrays.to_arrow(numbers[whole].astype(np.int64))))
    cells = _cast(values)
    if types.is_decimal(kind) and (odd := holding(cells, b"E")).any():
        texts = [f"{value:f}".encode() for value in values.filter(arrays.to_arrow(odd)).to_pylist()]
        return _respelled(values, odd, arrays.binary_from(texts))
    return cells


def _cast(values: pa.Array) -> pa.Array:
    return values.cast(pa.large_string()).view(pa.large_binary())


def _respelled(values: pa.Array, some: Mask, cells: pa.Array) -> pa.Array:
    """Arrow's spelling of the values, but for some of them, which get `cells`."""
    rest = np.flatnonzero(~some)
    return joined(
        len(values), [(np.flatnonzero(some), cells), (rest, _cast(arrays.take(values, rest)))], _NOTHING
    )


def _between(start: bytes, cells: pa.Array, end: bytes) -> pa.Array:
    return pc.binary_join_element_wise(_scalar(start), cells, _scalar(end), _scalar(b""))


def _scalar(text: bytes) -> pa.Scalar:
    return arrays.binary_from([text])[0]
