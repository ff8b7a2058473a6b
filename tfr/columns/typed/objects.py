"""Convert Python values to an Arrow array in which each value keeps its type.

`pyarrow.array` would choose one type for all, so that a value would depend on its neighbours.
"""

from datetime import datetime
from itertools import chain, compress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.columns.base import as_text
from tfr.columns.typed.layouts import mixed


def from_objects(values: list[Any], in_list: bool = False) -> pa.Array:
    """Convert decoded JSON or MessagePack values. An object, or a list in a list, is kept as opaque JSON."""
    kinds = {kind: code for code, kind in enumerate(set(map(type, values)))}
    if len(kinds) <= 1:
        return _of_one_type(values, next(iter(kinds), type(None)), in_list)
    codes = np.frombuffer(bytes(map(kinds.__getitem__, map(type, values))), np.int8)
    offsets, children = np.empty(len(values), np.int32), []
    for kind, code in kinds.items():
        has_kind = codes == code
        children.append(_of_one_type(list(compress(values, has_kind.tobytes())), kind, in_list))
        offsets[has_kind] = np.arange(len(children[-1]))
    return mixed(codes, offsets, children)


def _of_one_type(values: list[Any], kind: type, in_list: bool) -> pa.Array:
    if kind is type(None):
        return pa.nulls(len(values))
    if kind in (bool, int, float):
        try:
            return arrays.to_arrow(np.fromiter(values, np.int64 if kind is int else kind, len(values)))
        except OverflowError:  # as text, integers of any size stay exact
            return _texts(list(map(str, values)))
    if kind is str:
        return _texts(values)
    if kind is bytes:
        return arrays.binary_from(values)
    if kind is datetime:
        return _texts(list(map(datetime.isoformat, values)))
    if kind is np.ndarray:
        return _of_one_type([value.tolist() for value in values], list, in_list)
    if kind is list and not in_list:
        items = from_objects(list(chain.from_iterable(values)), in_list=True)
        return arrays.lists(_offsets(values), items)
    opaque = arrays.binary_from([_as_json(value) for value in values])
    if kind is list:
        return arrays.lists(np.arange(len(values) + 1), opaque)
    return pa.StructArray.from_arrays([opaque], ["json"])


def _texts(values: list[str]) -> pa.Array:
    joined = "".join(values)
    if joined.isascii():
        return as_text(arrays.binary(_offsets(values), joined.encode()))
    # Half a surrogate pair becomes bytes that are not UTF-8, and so a bad row.
    return as_text(arrays.binary_from([value.encode(errors="surrogatepass") for value in values]))


def _offsets(values: list[Any]) -> arrays.Numbers:
    return arrays.offsets_from(np.fromiter(map(len, values), np.int64, len(values)))


def _as_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value, order="sorted")
    except (TypeError, ValueError):  # keys that are not text, or text that is not Unicode
        return ascii(value).encode()
