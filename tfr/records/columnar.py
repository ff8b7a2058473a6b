"""Decode framed records into columns. The kernel takes the plain ones, and decode.py any others."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays, native
from tfr.arrays import Numbers
from tfr.errors import TfrError
from tfr.manifest import Dtype
from tfr.records.decode import decode
from tfr.records.read import Frames

_DTYPES: dict[int, Dtype] = {1: "bytes", 2: "float32", 3: "int64"}  # by their fields in tf.train.Feature
_BLOCK_BYTES = 4 << 20
_LEAST_ROWS, _MOST_BYTES = 256, 32 << 20  # a block of wide records grows until it reaches either


class SparseLists(NamedTuple):
    """A feature's values in the records that have it. Its size doesn't grow with the other records."""

    rows: Numbers  # rising, and counted from 0 in the block
    lists: pa.Array  # a large_list for each


DecodedColumns = dict[tuple[str, Dtype], SparseLists]  # by name and dtype, since records may disagree


def in_large_blocks(blocks: Iterator[Frames]) -> Iterator[Frames]:
    """Join the blocks of one shard, since each column of a block costs some steps in Python.

    They start small, so that a few records take little reading. The records before a fault are still given.
    """
    held: list[Frames] = []
    rows = size = given = 0
    try:
        for frames in blocks:
            held.append(frames)
            rows, size = rows + len(frames), size + frames.offsets[-1]
            if size > min(given, _BLOCK_BYTES if rows >= _LEAST_ROWS else _MOST_BYTES):
                yield _joined(held)
                held, rows, size, given = [], 0, 0, given + size
    except TfrError:
        yield from [_joined(held)] if held else []
        raise
    yield from [_joined(held)] if held else []


def decode_columns(frames: Frames, shard: str, keep: Container[str] | None = None) -> DecodedColumns:
    """Decode the features to `keep`, or all. Raise `InputError` at a record of `shard` that is no Example."""
    columns, odd = _decode_natively(frames, keep) if native.kernel else ({}, range(len(frames)))
    for key, own in _decode_each(frames, odd, shard, keep).items():
        columns[key] = _merged(columns[key], own) if key in columns else own
    return columns


def _joined(blocks: list[Frames]) -> Frames:
    sizes = np.concatenate([np.diff(arrays.integers(frames.offsets)) for frames in blocks])
    data = b"".join(memoryview(frames.data)[: frames.offsets[-1]] for frames in blocks)
    return Frames(data, arrays.offsets_from(sizes).data, blocks[0].first)


def _decode_natively(frames: Frames, keep: Container[str] | None) -> tuple[DecodedColumns, Iterable[int]]:
    """The columns of the plain records, and the rows of the others."""
    assert native.kernel
    found, odd = native.kernel.decode_records((frames.offsets, frames.data))
    try:
        names = [name.decode() for name, _, _ in found]
    except UnicodeDecodeError:
        return {}, range(len(frames))
    columns: DecodedColumns = {}
    for name, (_, field, (rows, offsets, item_offsets, items)) in zip(names, found, strict=True):
        if (keep is None or name in keep) and len(rows := arrays.integers(rows)):
            if (dtype := _DTYPES[field]) == "bytes":
                items = arrays.from_buffers((item_offsets, items))
            else:
                items = arrays.to_arrow(np.frombuffer(items, dtype))
            columns[name, dtype] = SparseLists(rows, arrays.lists(arrays.integers(offsets), items))
    return columns, arrays.integers(odd).tolist()


def _decode_each(
    frames: Frames, rows: Iterable[int], shard: str, keep: Container[str] | None
) -> DecodedColumns:
    found: dict[tuple[str, Dtype], dict[int, list[Any]]] = defaultdict(dict)
    for row in rows:
        for name, (dtype, values) in decode(frames.record(row), shard, frames.first + row).items():
            if keep is None or name in keep:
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
