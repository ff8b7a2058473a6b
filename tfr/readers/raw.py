"""Give back the numbers of a `raw` feature, which a record holds as one `bytes`."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tfr import arrays
from tfr.arrays import Numbers
from tfr.errors import InputError
from tfr.features import Dtype, Feature
from tfr.readers.columns import conforming
from tfr.records.block import RecordBlock
from tfr.records.columnar import DecodedRows, SparseLists

_HUGE = 1e150  # the square of a larger number would overflow


def unpacked(
    records: RecordBlock, table: DecodedRows, name: str, dtype: Dtype, shape: tuple[int, ...] | None
) -> tuple[Numbers, Numbers]:
    """The rows that have a feature, and its array in each. Raise at a record with another size."""
    own, size = (
        conforming(records, table, name, "bytes", ()),
        math.prod(shape or ()) * np.dtype(dtype).itemsize,
    )
    sizes = np.diff(arrays.offsets_of(own.items))
    for place in np.flatnonzero(sizes != size)[:1].tolist():
        raise wrong_size(*records.origin(own.rows[place]), name, sizes[place], size)
    return own.rows, from_bytes(arrays.bytes_of(own.items), dtype).reshape(-1, *shape or ())


def from_bytes(data: bytes | memoryview, dtype: Dtype) -> Numbers:
    """A copy, since that is aligned, and PyTorch wants arrays that it may write to."""
    return np.frombuffer(data, np.dtype(dtype).newbyteorder("<")).astype(dtype)


def wrong_size(url: str, number: int, name: str, found: int, size: int) -> InputError:
    return InputError(
        f"{url} has {found:,} bytes for {name!r} at record {number:,}, where the dataset's manifest has "
        f"{size:,}. `tfr verify` compares shards with their manifest."
    )


def as_reals(records: RecordBlock, table: DecodedRows, features: Iterable[Feature]) -> DecodedRows:
    """For statistics: each raw feature as lists of floats, with a complex number's size in its place."""
    columns = dict(table.columns)
    for feature in (feature for feature in features if feature.raw and feature.name in columns):
        rows, numbers = unpacked(records, table, feature.name, feature.dtype, feature.shape)
        numbers = np.abs(numbers) if numbers.dtype.kind == "c" else numbers
        reals = numbers.astype(np.result_type(numbers, np.float32), copy=False).ravel()
        if reals.dtype == np.float64:
            reals[np.abs(reals) > _HUGE] = np.inf
        offsets = np.arange(len(rows) + 1) * math.prod(feature.shape or ())
        own = SparseLists(
            "float64" if reals.dtype == np.float64 else "float32", rows, offsets, arrays.to_arrow(reals)
        )
        columns[feature.name] = {feature.dtype: own}
    return replace(table, columns=columns)
