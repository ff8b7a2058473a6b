"""Serialise columns as tf.train.Example messages in NumPy, without protobuf objects or Python per cell.

An Example is a concatenation of byte strings ("pieces"). Each feature has two: a prefix that depends only on
its name and the length of its value, and then the value. So all distinct pieces go into one Arrow array, a
matrix says which pieces make each row, and one `take` concatenates them.
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.batch import Features

# Protobuf tags of length-delimited fields 1, 2 and 3.
_FIRST, _SECOND, _THIRD = b"\x0a", b"\x12", b"\x1a"
_KINDS = {pa.large_binary(): _FIRST, pa.float32(): _SECOND, pa.int64(): _THIRD}
FIELDS = {kind: tag[0] >> 3 for kind, tag in _KINDS.items()}  # field numbers in tf.train.Feature
_SHORT = 64  # bytes; for longer values a template saves nothing
_SMALL = 1 << 14  # integers below this have a varint of one or two bytes, which comes from a table


class _Pieces:
    """Byte strings, numbered in the order they are added. Number 0 is empty; the short varints follow."""

    def __init__(self) -> None:
        self.arrays = [_first_pieces()]
        self.count = len(self.arrays[0])

    def add(self, array: pa.Array) -> int:
        """Add an array's values, and return the number of the first."""
        self.arrays.append(array)
        self.count += len(array)
        return self.count - len(array)

    def add_each(self, array: pa.Array) -> Numbers:
        return np.arange(self.add(array), self.count)

    def add_varints(self, values: Numbers) -> tuple[Numbers, Numbers]:
        """Return the piece number and the length of each integer's varint."""
        numbers, lengths = values + 1, (values >= 0x80) + 1
        if len(large := np.flatnonzero(values.view(np.uint64) >= _SMALL)):
            varints = _encode_varints(values[large])
            numbers[large], lengths[large] = self.add_each(varints), np.diff(arrays.offsets_of(varints))
        return numbers, lengths

    def take(self, numbers: Numbers) -> pa.Array:
        return arrays.take(pa.concat_arrays(self.arrays), numbers)


def encode_from_pieces(groups: Sequence[Features], rows: int) -> pa.Array:
    """One serialised Example per row, as a large_binary array."""
    if not rows:
        return arrays.binary_from([])
    pieces = _Pieces()
    columns: list[Numbers] = []
    ranks: list[Numbers] = []  # of the pieces in `columns`
    sizes = np.zeros(rows, np.int64)
    for group in groups:
        if lengths := _fixed_lengths(group, rows):
            numbers, group_sizes = _fixed_entries(group, rows, pieces, lengths)
        else:
            numbers, group_sizes = _entries(group, rows, pieces)
        columns.append(numbers.reshape(rows, -1))
        sizes += group_sizes
        if group.ranks is not None:
            ranks.append(group.ranks.repeat(columns[-1].shape[1] // len(group.names)))
    distinct_sizes, size_indices = arrays.distinct(sizes)
    heads = pieces.add(arrays.binary_from([_head(_FIRST, size) for size in distinct_sizes])) + size_indices
    layout = np.concatenate([heads[:, None], *columns], axis=1)
    if ranks:
        layout = layout.take(np.concatenate([[-1], *ranks]).argsort(kind="stable"), axis=1)
    return _regroup(pieces.take(layout), slice(None, None, layout.shape[1]))


def _entries(group: Features, rows: int, pieces: _Pieces) -> tuple[Numbers, Numbers]:
    """Return the piece numbers of each cell's prefix and value, and the bytes that they add to each row."""
    names, values, _ = group
    is_list = pa.types.is_large_list(values.type)
    kind = _KINDS[values.type.value_type if is_list else values.type]
    if kind == _THIRD and not is_list:
        numbers, lengths = pieces.add_varints(arrays.to_numpy(values, np.int64))
    else:
        payloads = _pack_lists(values) if is_list else _regroup(values, slice(None))
        numbers, lengths = pieces.add_each(payloads), np.diff(arrays.offsets_of(payloads))

    # A key stands for a name and a length. Keys below `width` are missing values.
    width = len(names)
    keys = (lengths + 1) * width
    if values.null_count:
        valid = arrays.valid_of(values)
        keys *= valid
        numbers *= valid
        lengths = lengths * valid
    distinct_keys, key_indices = arrays.distinct(keys.reshape(rows, width) + np.arange(width))
    prefixes = arrays.binary_from(
        [_prefix(names[key % width], kind, key // width - 1, is_list) for key in distinct_keys]
    )
    sizes = np.diff(arrays.offsets_of(prefixes)).take(key_indices) + lengths.reshape(rows, width)
    return np.stack([key_indices.ravel() + pieces.add(prefixes), numbers], axis=1), np.einsum("ij->i", sizes)


def _fixed_lengths(group: Features, rows: int) -> tuple[int, ...] | None:
    """Return the size of each feature's value if it is the same in all rows, as for floats and hashes."""
    names, values, _ = group
    if values.type == pa.float32():
        return (4,) * len(names)
    if values.type != pa.large_binary():
        return None
    offsets = arrays.offsets_of(values)
    first = np.diff(offsets[: len(names) + 1])
    if offsets[-1] - offsets[0] != first.sum() * rows or not 0 < first.min() <= first.max() <= _SHORT:
        return None
    return tuple(first.tolist()) if (np.diff(offsets).reshape(rows, -1) == first).all() else None


def _fixed_entries(
    group: Features, rows: int, pieces: _Pieces, lengths: tuple[int, ...]
) -> tuple[Numbers, Numbers]:
    """Like `_entries`, for values of fixed lengths: fill them into a template, to get one piece per row."""
    names, values, _ = group
    template, in_template, packed, ends = _template(names, _KINDS[values.type], lengths)
    data = arrays.to_numpy(values, np.float32) if values.type == pa.float32() else arrays.bytes_of(values)
    matrix = np.empty((rows, len(template)), np.uint8)
    matrix[:] = template
    matrix.reshape(-1).view(in_template)[:] = np.frombuffer(data, packed)
    if not values.null_count and group.ranks is None:
        return pieces.add_each(arrays.fixed_width(matrix)), np.full(rows, len(template))
    offsets = np.append(0, np.arange(rows)[:, None] * len(template) + ends)
    valid = arrays.valid_of(values)
    sizes = np.einsum("ij->i", valid.reshape(rows, -1) * np.diff(ends, prepend=0))
    return pieces.add_each(arrays.binary(offsets, matrix)) * valid, sizes


@lru_cache(maxsize=64)
def _template(
    names: tuple[str, ...], kind: bytes, lengths: tuple[int, ...]
) -> tuple[Numbers, np.dtype[np.void], np.dtype[np.void], Numbers]:
    """Build the template of one row.

    Return its bytes with zeros as values, a dtype for the values inside the template, a dtype for the values
    packed together, and the end offset of each entry.
    """
    entries = [_prefix(name, kind, n, False) + bytes(n) for name, n in zip(names, lengths, strict=True)]
    ends = np.cumsum([len(entry) for entry in entries])
    fields, formats = [str(i) for i in range(len(names))], [f"V{length}" for length in lengths]
    in_template = np.dtype({"names": fields, "formats": formats, "offsets": (ends - lengths).tolist()})
    packed = np.dtype({"names": fields, "formats": formats})
    return np.frombuffer(b"".join(entries), np.uint8), in_template, packed, ends


def _pack_lists(lists: pa.Array) -> pa.Array:
    """Serialise the items of each list in protobuf's wire format."""
    offsets, items = arrays.offsets_of(lists), lists.values
    if items.type == pa.float32():
        return arrays.binary(offsets * 4, arrays.to_numpy(items, np.float32))
    if items.type == pa.int64():
        pieces = _Pieces()
        numbers, _ = pieces.add_varints(arrays.to_numpy(items, np.int64))
        return _regroup(pieces.take(numbers), offsets)
    lengths, length_indices = arrays.distinct(np.diff(arrays.offsets_of(items)))
    heads = arrays.binary_from([_head(_FIRST, length) for length in lengths])
    layout = np.stack([length_indices, np.arange(len(items)) + len(heads)], axis=1)
    return _regroup(arrays.take(pa.concat_arrays([heads, items]), layout), offsets * 2)


def _regroup(array: pa.Array, cuts: Numbers | slice) -> pa.Array:
    """Merge consecutive values, starting a new value at each index in `cuts`. Nulls are ignored."""
    return arrays.binary(np.ascontiguousarray(arrays.offsets_of(array)[cuts]), array.buffers()[2] or b"")


@cache
def _first_pieces() -> pa.Array:
    return pa.concat_arrays([arrays.binary_from([b""]), _encode_varints(np.arange(_SMALL))])


def _encode_varints(values: Numbers) -> pa.Array:
    rest = values.astype(np.uint64)
    width = len(_varint(int(rest.max())))
    digits = np.empty((len(rest), width), np.uint8)
    used = np.empty((len(rest), width), bool)
    lengths = np.zeros(len(rest), np.int64)
    more = np.ones(len(rest), bool)
    for position in range(width):
        used[:, position] = more
        lengths += more
        more = rest > 0x7F
        digits[:, position] = rest.astype(np.uint8) | (more.view(np.uint8) << 7)
        rest >>= 7
    return arrays.binary(arrays.offsets_from(lengths), digits[used])


@lru_cache(maxsize=1 << 17)
def _prefix(name: str, kind: bytes, length: int, is_list: bool) -> bytes:
    """Return the bytes of a map entry of `Features` that come before a value of `length` bytes."""
    if length < 0:
        return b""
    # Each item of a bytes list has its tag and length already. Protobuf writes nothing for an empty list.
    prefix = b"" if is_list and (kind == _FIRST or not length) else _head(_FIRST, length)
    prefix = _head(kind, len(prefix) + length) + prefix
    prefix = _head(_SECOND, len(prefix) + length) + prefix
    prefix = _head(_FIRST, len(name.encode())) + name.encode() + prefix
    return _head(_FIRST, len(prefix) + length) + prefix


@lru_cache(maxsize=1 << 14)
def _head(tag: bytes, length: int) -> bytes:
    return tag + _varint(length)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
