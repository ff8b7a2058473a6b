"""Reduce Arrow's many layouts to a few, and split and join arrays of mixed types."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyarrow import types

from tfr import arrays
from tfr.arrays import Numbers, pc

Member = tuple[Numbers, pa.Array]  # ascending indices into an array, and the values at them

_PLAIN_TYPES = {
    pa.string(): pa.large_string(),
    pa.string_view(): pa.large_string(),
    pa.binary(): pa.large_binary(),
    pa.binary_view(): pa.large_binary(),
    pa.float16(): pa.float32(),
}


def plain(array: pa.Array) -> pa.Array:
    """The same values without an encoding, and with text, bytes and lists in their large layouts."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return plain(array.storage)
    if types.is_dictionary(kind):
        return plain(array.dictionary).take(array.indices)
    if types.is_run_end_encoded(kind):
        return plain(pc.run_end_decode(array))
    if types.is_struct(kind) and kind.num_fields:
        names, nulls = [field.name for field in kind], arrays.to_arrow(~arrays.valid_of(array))
        return pa.StructArray.from_arrays(list(map(plain, array.flatten())), names, mask=nulls)
    if is_list(kind):
        valid = arrays.valid_of(array)
        lengths = arrays.to_numpy(pc.list_value_length(array).cast(pa.int64()), np.int64) * valid
        return arrays.lists(arrays.offsets_from(lengths), plain(pc.list_flatten(array)), valid)
    if types.is_fixed_size_binary(kind):
        return array.cast(pa.large_binary())
    return array.cast(_PLAIN_TYPES[kind]) if kind in _PLAIN_TYPES else array


def bytes_in(batch: pa.RecordBatch) -> int:
    try:
        return int(batch.nbytes)
    except pa.ArrowException:  # before version 24, pyarrow can't measure part of a view, such as polars' text
        return int(batch.get_total_buffer_size())


def is_list(kind: pa.DataType) -> bool:
    return not types.is_map(kind) and isinstance(
        kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    )


def mixed(codes: Numbers, offsets: Numbers, children: Sequence[pa.Array]) -> pa.Array:
    """Build a dense union array. Value `i` is `children[codes[i]][offsets[i]]`."""
    return pa.UnionArray.from_dense(
        arrays.to_arrow(codes.astype(np.int8)), arrays.to_arrow(offsets.astype(np.int32)), list(children)
    )


def members(array: pa.Array) -> Iterator[Member]:
    """Yield the non-null values of an array, as one plain array for each type."""
    if not types.is_union(array.type):
        array = plain(array)
        if array.null_count < len(array):
            indices = np.flatnonzero(arrays.valid_of(array))
            yield indices, arrays.take(array, indices) if array.null_count else array
        return
    window = slice(array.offset, array.offset + len(array))
    buffers = array.buffers()  # `type_codes` and `offsets` ignore slicing
    for number, code in enumerate(array.type.type_codes if len(array) else ()):
        indices = np.flatnonzero(np.frombuffer(buffers[1], np.int8)[window] == code)
        at = (
            np.frombuffer(buffers[2], np.int32)[window].take(indices)
            if array.type.mode == "dense"
            else indices
        )
        for inner, values in members(arrays.take(array.field(number), at)):
            yield indices if len(inner) == len(indices) else indices.take(inner), values


def joined(count: int, parts: Sequence[Member], empty: pa.Array) -> pa.Array:
    """The reverse of `members`, for one type. Other indices are null. `empty` is an array of that type."""
    if len(parts) == 1 and len(parts[0][0]) == count:
        return parts[0][1]
    order, start = np.full(count, -1), 0
    for indices, _ in parts:
        order[indices] = np.arange(start, start := start + len(indices))
    values = pa.concat_arrays([empty, *(values for _, values in parts)])
    return values.take(arrays.to_arrow(order, order >= 0))
