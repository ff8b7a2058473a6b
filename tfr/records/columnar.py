"""Decode framed records into columns. The kernel takes the plain ones, and decode.py any others."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays, native
from tfr.arrays import Numbers
from tfr.manifest import Dtype
from tfr.records.decode import decode
from tfr.records.read import Frames

_DTYPES: dict[int, Dtype] = {1: "bytes", 2: "float32", 3: "int64"}  # by their fields in tf.train.Feature


class SparseLists(NamedTuple):
    """A feature's values in the records that have it. Its size doesn't grow with the other records."""

    rows: Numbers  # rising, and counted from 0 in the block
    lists: pa.Array  # a large_list for each


DecodedColumns = dict[tuple[str, Dtype], SparseLists]  # by name and dtype, since records may disagree


def decode_columns(frames: Frames, shard: str) -> DecodedColumns:
    """Decode a block of records. Raise `InputError`, which names `shard`, at the first that is no Example."""
    columns, odd = _decode_natively(frames) if native.kernel else ({}, range(len(frames)))
    for key, own in _decode_each(frames, odd, shard).items():
        columns[key] = _merged(columns[key], own) if key in columns else own
    return columns


def _decode_natively(frames: Frames) -> tuple[DecodedColumns, Iterable[int]]:
    """The columns of the plain records, and the rows of the others."""
    assert native.kernel
    found, odd = native.kernel.decode_records((frames.offsets, frames.data))
    try:
        names = [name.decode() for name, _, _ in found]
    except UnicodeDecodeError:
        return {}, range(len(frames))
    columns: DecodedColumns = {}
    for name, (_, field, (rows, offsets, item_offsets, items)) in zip(names, found, strict=True):
        if len(rows := arrays.integers(rows)):
            if (dtype := _DTYPES[field]) == "bytes":
                items = arrays.from_buffers((item_offsets, items))
            else:
                items = arrays.to_arrow(np.frombuffer(items, dtype))
            columns[name, dtype] = SparseLists(rows, arrays.lists(arrays.integers(offsets), items))
    return columns, arrays.integers(odd).tolist()


def _decode_each(frames: Frames, rows: Iterable[int], shard: str) -> DecodedColumns:
    found: dict[tuple[str, Dtype], dict[int, list[Any]]] = defaultdict(dict)
    for row in rows:
        for name, (dtype, values) in decode(frames.record(row), shard, frames.first + row).items():
            found[name, dtype][row] = values
    return {
        key: SparseLists(np.fromiter(own, np.int64), _to_lists(list(own.values()), key[1]))
        for key, own in found.items()
    }


def _to_lists(lists: Sequence[list[Any]], dtype: Dtype) -> pa.Array:
    values = list(chain.from_iterable(lists))
    items = arrays.binary_from(values) if dtype == "bytes" else arrays.to_arrow(np.array(values, dtype))
    return arrays.lists(arrays.offsets_from(np.fromiter(map(len, lists), np.int64)), items)


def _merged(one: SparseLists, other: SparseLists) -> SparseLists:
    rows = np.concatenate([one.rows, other.rows])
    order = rows.argsort()
    return SparseLists(rows[order], arrays.take(pa.concat_arrays([one.lists, other.lists]), order))
