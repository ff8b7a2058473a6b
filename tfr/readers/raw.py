"""Decode the numbers of a `raw` feature, which a record stores as one `bytes` value."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tfr import arrays
from tfr.arrays import Numbers
from tfr.errors import InputError
from tfr.features import Dtype, Feature
from tfr.readers.columns import checked_values
from tfr.records.block import RecordBlock
from tfr.records.columnar import DecodedRows, SparseLists

_HUGE = 1e150  # the square of a larger number would overflow


def raw_arrays(
    records: RecordBlock, table: DecodedRows, name: str, dtype: Dtype, shape: tuple[int, ...] | None
) -> tuple[Numbers, Numbers]:
    """Return the rows that have a raw feature, and its array in each. Raise at a value of the wrong size."""
    lists = checked_values(records, table, name, "bytes", ())
    size = math.prod(shape or ()) * np.dtype(dtype).itemsize
    sizes = np.diff(arrays.offsets_of(lists.items))
    for index in np.flatnonzero(sizes != size)[:1].tolist():
        raise wrong_size_error(*records.origin(lists.rows[index]), name, sizes[index], size)
    return lists.rows, from_bytes(arrays.bytes_of(lists.items), dtype).reshape(-1, *shape or ())


def from_bytes(data: bytes | memoryview, dtype: Dtype) -> Numbers:
    """Copy little-endian bytes into an array. A copy is aligned, and writable as PyTorch wants."""
    return np.frombuffer(data, np.dtype(dtype).newbyteorder("<")).astype(dtype)


def wrong_size_error(url: str, number: int, name: str, found: int, size: int) -> InputError:
    return InputError(
        f"{url} has {found:,} bytes for {name!r} at record {number:,}, where the dataset's manifest has "
        f"{size:,}. `tfr verify` compares shards with their manifest."
    )


def as_reals(records: RecordBlock, table: DecodedRows, features: Iterable[Feature]) -> DecodedRows:
    """Turn each raw feature into lists of floats, for statistics. A complex number gives its magnitude."""
    columns = dict(table.columns)
    for feature in (feature for feature in features if feature.raw and feature.name in columns):
        rows, numbers = raw_arrays(records, table, feature.name, feature.dtype, feature.shape)
        numbers = np.abs(numbers) if numbers.dtype.kind == "c" else numbers
        reals = numbers.astype(np.result_type(numbers, np.float32), copy=False).ravel()
        if reals.dtype == np.float64:
            reals[np.abs(reals) > _HUGE] = np.inf
        offsets = np.arange(len(rows) + 1) * math.prod(feature.shape or ())
        lists = SparseLists(
            "float64" if reals.dtype == np.float64 else "float32", rows, offsets, arrays.to_arrow(reals)
        )
        columns[feature.name] = {feature.dtype: lists}
    return replace(table, columns=columns)
