"""Move data between NumPy and Arrow without copies.

`pyarrow.array()` and `Array.to_numpy()` import pandas, which costs more than a small conversion.
"""

import io
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from tfr import native

Numbers = NDArray[Any]
Mask = NDArray[np.bool_]

_FEW = 1 << 14  # values; above this, Arrow's `take` is worth the time to import pyarrow.compute


class _Compute:
    """`pyarrow.compute`, imported on first use. It takes 40 ms, and many runs with the kernel skip it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("pyarrow.compute"), name)


# Without the kernel every run needs it. Importing it now saves each forked worker the import.
pc: Any = _Compute() if native.kernel else import_module("pyarrow.compute")


class CellsInText(NamedTuple):
    """Cells as offsets into the input text, not yet copied. Matches `Cells` in kernel.h; needs the kernel."""

    text: Any
    bounds: Numbers
    stride: int  # the distance in `bounds` from one row to the next
    columns: Numbers = np.zeros(1, np.int64)
    parsed: dict[Any, Any] | None = None  # numbers that the type check parsed, cached for the conversion

    def gather(self) -> pa.Array:
        """Copy the cells, row by row, into a large_binary array."""
        assert native.kernel
        return from_buffers(native.kernel.gather_cells(self[:4]))


def gathered(cells: pa.Array | CellsInText) -> pa.Array:
    return cells.gather() if isinstance(cells, CellsInText) else cells


def _bitmap(mask: Mask | None) -> pa.Buffer | None:
    return None if mask is None else pa.py_buffer(np.packbits(mask, bitorder="little"))


def _unpack(bitmap: pa.Buffer, array: pa.Array) -> Mask:
    bits = np.unpackbits(np.frombuffer(bitmap, np.uint8), count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(bool)


def to_arrow(values: Numbers, valid: Mask | None = None) -> pa.Array:
    """A flat Arrow array of numbers or booleans, null where `valid` is false."""
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, [_bitmap(valid), data])


def to_numpy(array: pa.Array, dtype: DTypeLike) -> Numbers:
    """The values of an array of numbers or booleans. A null has an arbitrary value."""
    if not len(array):
        return np.empty(0, dtype)
    if dtype is bool:
        return _unpack(array.buffers()[1], array)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def arrow_type(dtype: DTypeLike) -> pa.DataType:
    """The Arrow type of a dtype. Arrow lacks complex numbers, so they are a struct of `real` and `imag`."""
    if (numpy_type := np.dtype(dtype)).kind != "c":
        return pa.from_numpy_dtype(numpy_type)
    return pa.struct(
        [(name, pa.from_numpy_dtype(np.zeros(0, numpy_type).real.dtype)) for name in ("real", "imag")]
    )


def holds_numbers(kind: pa.DataType) -> bool:
    """Whether `kind` is the `arrow_type` of some NumPy dtype."""
    is_real = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return is_real or kind in (arrow_type(np.complex64), arrow_type(np.complex128))


def numbers_of(array: pa.Array) -> Numbers:
    """Like `to_numpy`, but takes the dtype from the array. Its type must pass `holds_numbers`."""
    if pa.types.is_struct(kind := array.type):
        pairs = np.stack(list(map(numbers_of, array.flatten())), axis=-1)
        return pairs.view(f"c{2 * pairs.itemsize}").ravel()
    letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
    return to_numpy(array, bool if kind == pa.bool_() else f"{letter}{kind.bit_width // 8}")


def from_numbers(numbers: Numbers) -> pa.Array:
    """All numbers of an array of any shape and dtype, in C order."""
    flat = numbers.astype(numbers.dtype.newbyteorder("="), copy=False).ravel()
    if flat.dtype.kind == "c":
        return pa.StructArray.from_arrays([to_arrow(flat.real), to_arrow(flat.imag)], ["real", "imag"])
    return to_arrow(flat)


def valid_of(array: pa.Array) -> Mask:
    return _unpack(array.buffers()[0], array) if array.null_count else np.ones(len(array), bool)


def filled(array: pa.Array) -> Mask:
    """Which values are neither null nor empty bytes."""
    valid = valid_of(array)
    return valid & (np.diff(offsets_of(array)) > 0) if array.type == pa.large_binary() else valid


def all_utf8(items: pa.Array) -> bool:
    try:
        items.view(pa.large_string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def offsets_from(lengths: Numbers) -> Numbers:
    offsets = np.zeros(lengths.size + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def slices_within(sizes: Numbers, budget: int) -> Iterator[slice]:
    """Cut items into slices whose sizes add up to at most `budget`. A larger item gets a slice to itself."""
    before, start = offsets_from(sizes), 0
    while start < len(sizes):
        stop = max(int(before.searchsorted(before[start] + budget, "right")) - 1, start + 1)
        yield slice(start, stop)
        start = stop


def binary(offsets: Numbers, data: Any, valid: Mask | None = None) -> pa.Array:
    """A large_binary array over any buffer, with int64 offsets."""
    buffers = [_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def buffers_of(array: pa.Array) -> tuple[Numbers, Any]:
    """The offsets and the data of a large_binary or large_string array, as the kernel takes them."""
    return offsets_of(array), array.buffers()[2] or b""


def from_buffers(buffers: tuple[Any, Any]) -> pa.Array:
    """A large_binary array over offsets and data, as the kernel gives them."""
    return binary(integers(buffers[0]), buffers[1])


def integers(memory: Any) -> Numbers:
    return np.frombuffer(memory, np.int64)


def with_valid(array: pa.Array, valid: Mask | None) -> pa.Array:
    """The same bytes as large_binary values, null where `valid` is false."""
    return binary(*buffers_of(array), valid)


def binary_from(items: Sequence[bytes]) -> pa.Array:
    return binary(offsets_from(np.fromiter(map(len, items), np.int64, len(items))), b"".join(items))


def lists(offsets: Numbers, items: pa.Array, valid: Mask | None = None) -> pa.Array:
    buffers = [_bitmap(valid), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.large_list(items.type), len(offsets) - 1, buffers, children=[items])


def with_items(array: pa.Array, items: pa.Array) -> pa.Array:
    """The same large_list array, with `items` in place of its `values`."""
    return lists(offsets_of(array), items, valid_of(array))


def each(array: pa.Array) -> Iterator[bytes]:
    """Iterate over the values of a large_binary array. The loop runs in C."""
    return map(io.BytesIO(bytes_of(array)).read, np.diff(offsets_of(array)).tolist())


def to_objects(offsets: Numbers, data: Any) -> Numbers:
    """A NumPy array of `bytes`, from the buffers of a large_binary array."""
    if not native.kernel:
        return np.fromiter(each(binary(offsets, data)), object, len(offsets) - 1)
    objects = np.empty(0, object)
    objects.resize(len(offsets) - 1, refcheck=False)  # unlike a larger `empty`, this keeps the GIL
    native.kernel.fill_with_bytes(objects, (offsets, data))
    return objects


def offsets_of(array: pa.Array) -> Numbers:
    """The offsets of a large_binary, large_string or large_list array."""
    return np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, 8 * array.offset)


def bytes_of(array: pa.Array) -> memoryview:
    """All values of a large_binary or large_string array, end to end."""
    offsets = offsets_of(array)
    return memoryview(array.buffers()[2] or b"").cast("B")[offsets[0] : offsets[-1]]


def take(array: pa.Array, indices: Numbers) -> pa.Array:
    if native.kernel and array.type == pa.large_binary() and not array.null_count and indices.size <= _FEW:
        offsets, data = buffers_of(array)
        bounds = np.stack([offsets[:-1].take(indices), offsets[1:].take(indices)], axis=-1)
        return CellsInText(data, bounds, 2).gather()
    return array.take(to_arrow(indices))


def take_joined(parts: Sequence[pa.Array], order: Numbers) -> pa.Array:
    """`take` from several large_binary arrays without nulls, as if they were concatenated."""
    if native.kernel:
        return from_buffers(native.kernel.take_strings(tuple(map(buffers_of, parts)), order))
    return take(pa.concat_arrays(parts), order)


def fixed_width(matrix: Numbers) -> pa.Array:
    """A large_binary array with one value per row of a contiguous array."""
    return binary(np.arange(len(matrix) + 1) * matrix[:1].nbytes, matrix)


def distinct(keys: Numbers) -> tuple[list[int], Numbers]:
    """The sorted distinct values of non-negative integers, and the index of each key in that list."""
    if not keys.size or keys.max() > 4 * keys.size + 65_536:
        values, indices = np.unique(keys, return_inverse=True)
        return values.tolist(), indices
    counts = np.bincount(keys.ravel())  # several times faster than sorting
    values = np.flatnonzero(counts)
    counts[values] = np.arange(len(values))
    return values.tolist(), counts.take(keys)


def range_indices(starts: Numbers, lengths: Numbers) -> Numbers:
    """All indices of the ranges, concatenated: starts [5, 0] and lengths [2, 1] give [5, 6, 0]."""
    offsets = offsets_from(lengths)
    indices: Numbers = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
    return indices


def join_ranges(values: Numbers, starts: Numbers, lengths: Numbers) -> Numbers:
    """Concatenate ranges of a flat array."""
    starts, lengths = starts.ravel(), lengths.ravel()
    if not (native.kernel and len(starts)):
        joined: Numbers = values.take(range_indices(starts, lengths))
        return joined
    bounds = np.stack([starts, starts + lengths], axis=-1) * values.itemsize
    return np.frombuffer(native.kernel.gather_cells(CellsInText(values, bounds, 2)[:4])[1], values.dtype)
