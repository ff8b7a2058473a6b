"""Convert NumPy arrays to Arrow columns. The first axis counts the rows."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, TypeVar, get_args

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.errors import InputError, UsageError
from tfr.features import NumberDtype
from tfr.inputs.arrow.columnar import batch_rows

T = TypeVar("T")


def unique_columns(columns: Iterable[tuple[str, T]], what: str) -> dict[str, T]:
    found: dict[str, T] = {}
    for name, column in columns:
        if name in found:
            raise InputError(f"{what} has two columns named {name!r:.80}. Rename an array or a field.")
        found[name] = column
    return found


def named_arrays(name: str, array: Numbers) -> list[tuple[str, Numbers]]:
    """An array under its name or, if it is structured, each of its fields."""
    if not array.dtype.names:
        return [(name, array)]
    fields = (named_arrays(f"{name}.{field}" if name else field, array[field]) for field in array.dtype.names)
    return list(chain.from_iterable(fields))


def column_of(array: Numbers, what: str) -> pa.Array:
    """Convert an array to a column. Rows that are numeric arrays become tensors, to keep dtype and shape."""
    shape, size = array.shape[1:], math.prod(array.shape[1:])
    if array.dtype.name in get_args(NumberDtype):
        items = arrays.from_numbers(array)
        if size and (shape or array.dtype.kind == "c"):
            kind = pa.fixed_shape_tensor(items.type, shape)
            return pa.ExtensionArray.from_storage(kind, pa.FixedSizeListArray.from_arrays(items, size))
    elif array.dtype.kind in "SU":
        items = pa.array(
            array.ravel().tolist(), pa.large_string() if array.dtype.kind == "U" else pa.large_binary()
        )
    elif array.dtype.kind in "mM":
        unit = np.datetime_data(array.dtype)[0]
        unit = unit if unit in ("ms", "us") else "ns" if unit in ("ns", "ps", "fs", "as") else "s"
        times = array.astype(f"{array.dtype.kind}8[{unit}]")
        if (times.astype(array.dtype).tobytes()) != array.tobytes():
            raise InputError(f"{what} has times that int64 can't hold as {unit}. Round them, with astype().")
        items = pa.array(times.ravel())
    else:
        cause = "Python objects, which tfr never unpickles" if array.dtype.hasobject else str(array.dtype)
        raise InputError(f"{what} holds {cause}. Give it a dtype of numbers or text, with astype().")
    for axis in reversed(range(1, array.ndim)):
        items = arrays.lists(np.arange(math.prod(array.shape[:axis]) + 1) * array.shape[axis], items)
    return items


def check_lengths(what: str, shapes: Mapping[str, tuple[int, ...]], remedy: str) -> int:
    """Return the number of rows, which all arrays have to share."""
    first, shape = next(iter(shapes.items()))
    for name, other in shapes.items():
        if not other:
            raise InputError(f"{what}: {name!r:.80} is a single value, and has no rows. {remedy}")
        if other[0] != shape[0]:
            raise InputError(
                f"{what}: {first!r:.80} has {shape[0]:,} rows, and {name!r:.80} has {other[0]:,}. {remedy}"
            )
    return shape[0]


def stream_of(columns: Mapping[Any, Any]) -> pa.RecordBatchReader:
    """A dict of arrays or lists, as batches of a few megabytes."""
    if not columns or set(map(type, columns)) != {str}:
        raise UsageError("tfr.write takes a dict with text as keys, and an array or a list for each.")
    named: list[tuple[str, Numbers | pa.Array]] = []
    for name, values in columns.items():
        array = _array_of(name, values)
        named += named_arrays(name, array) if isinstance(array, np.ndarray) else [(name, array)]
    found = unique_columns(named, "The dict")
    shapes = {name: getattr(array, "shape", None) or (len(array),) for name, array in found.items()}
    rows = check_lengths("The dict", shapes, "Give all the same length.")
    step = batch_rows(rows, sum(array.nbytes for array in found.values()), len(found))

    def batches() -> Iterator[pa.RecordBatch]:
        for start in range(0, max(rows, 1), step):
            parts = {name: array[start : start + step] for name, array in found.items()}
            yield pa.record_batch(
                {
                    name: column_of(array, f"Column {name!r}") if isinstance(array, np.ndarray) else array
                    for name, array in parts.items()
                }
            )

    return pa.RecordBatchReader.from_batches(next(batches()).schema, batches())


def _array_of(name: str, values: Any) -> Numbers | pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    if (
        isinstance(values, str | bytes | Mapping)
        or not hasattr(values, "__len__")
        or getattr(values, "ndim", 1) == 0
    ):
        raise UsageError(
            f"{name!r:.80} is a single value, not a column. Give an array for each key, or a list of dicts."
        )
    if np.ma.is_masked(values):
        return objects_column(name, values if values.ndim == 1 else values.tolist())
    if hasattr(values, "__array__") and not hasattr(values, "isna"):
        if (array := np.asarray(values)).dtype.kind not in "OT":
            return array
        values = array.tolist()
    return objects_column(name, values)


def objects_column(name: object, values: Any) -> pa.Array:
    """Convert a list or a pandas Series to a column. Arrow alone can't take multidimensional cells."""
    cells = values if str(getattr(values, "dtype", "object")) == "object" else ()
    first = next((cell for cell in cells if cell is not None and not isinstance(cell, float)), None)
    try:
        if isinstance(first, np.ndarray) and first.ndim > 1:
            return _of_tensors(str(name), list(values))
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, ValueError) as error:
        raise InputError(
            f"Column {name!r} can't be stored as it is: {error}. Convert it with astype()."
        ) from None


def _of_tensors(name: str, cells: list[Any]) -> pa.Array:
    valid = np.array([not (cell is None or (isinstance(cell, float) and cell != cell)) for cell in cells])
    tensors = [np.asarray(cell) for cell, is_valid in zip(cells, valid, strict=True) if is_valid]
    if len({(tensor.dtype, tensor.shape) for tensor in tensors}) > 1:
        stacked = pa.array([tensor.tolist() for tensor in tensors])
    else:
        stacked = column_of(np.stack(tensors), f"Column {name!r}")
    return stacked if valid.all() else stacked.take(arrays.to_arrow(np.cumsum(valid) - 1, valid))
