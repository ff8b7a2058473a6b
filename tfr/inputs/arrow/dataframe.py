"""Choose a feature type for each column of a DataFrame, and bring its values to the stored type."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

from tfr import arrays
from tfr.arrays import pc
from tfr.columns.typed.layouts import plain
from tfr.errors import InputError, UsageError
from tfr.events import Listener, Note
from tfr.inputs.arrow.annotations import Periods, codings_of

Arrays = dict[str, pa.Array]


def arrow_columns(df: Any) -> Iterator[tuple[str, pa.Array]]:
    """Each column's name and values, and then those of the index, unless it just numbers the rows."""
    _check_dataframe(df)
    for name, series in (*df.items(), *_index_levels(df)):
        _check_times(series.cat.categories if series.dtype.name == "category" else series, str(name))
        with _column_errors(name):
            array = pa.array(series, from_pandas=True)
        yield str(name), array


def _index_levels(df: Any) -> Iterator[tuple[object, Any]]:
    """A level with no name gets the one that it would have in a Parquet file."""
    taken = set(map(str, df.columns))
    for level, name in enumerate(df.index.names):
        values = pd.Series(df.index.get_level_values(level))
        if name is None and pd.api.types.infer_dtype(values) in ("integer", "empty"):
            continue
        if name is not None and name in df.columns and values.equals(df[name].reset_index(drop=True)):
            continue
        own = f"__index_level_{level}__" if name is None else str(name)
        while own in taken:
            own += "_index"
        taken.add(own)
        yield own, values


def stored_columns(df: Any, tell: Listener) -> tuple[list[dict[str, Any]], Arrays, Arrays]:
    """The metadata's `columns`, their values by name, and the floats before they were rounded."""
    declared, values, unrounded = [], {}, {}
    for name, array in arrow_columns(df):
        with _column_errors(name):
            array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
            if isinstance(periods := codings_of(pa.schema([(name, array.type)])).get(name), Periods):
                array = periods.starts(plain(array), name)
            keys, values[name] = _stored(array, name, tell)
        declared.append({"name": name, **keys})
        if keys["feature_type"] == "float":
            unrounded[name] = array.cast(pa.float64())
    return declared, values, unrounded


@contextmanager
def _column_errors(name: object) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(
            f"Column {name!r} can't be stored as it is: {error}. Convert it with astype()."
        ) from None


def _check_dataframe(df: Any) -> None:
    if not isinstance(df, pd.DataFrame):
        advice = "Call its to_frame()." if isinstance(df, pd.Series) else "Convert it to one."
        raise UsageError(f"write_dataframe takes a pandas DataFrame, not a {type(df).__name__}. {advice}")
    if not len(df.columns):
        raise UsageError("The DataFrame has no columns, so there is nothing to write.")
    name, count = Counter(map(str, df.columns)).most_common(1)[0]
    if count > 1:
        raise UsageError(f"The DataFrame has {count} columns named {name!r}. Rename or drop all but one.")


def _check_times(values: Any, name: str) -> None:
    """Raise if objects mix times with other things, which Arrow would force into the type of the first."""
    if values.dtype != object:
        return
    cells = values.dropna().tolist()
    if not any(issubclass(kind, date | np.datetime64) for kind in set(map(type, cells))):
        return
    if len(kinds := sorted(set(map(_kind_of, cells)))) > 1:
        raise InputError(
            f"Column {name!r} mixes {' and '.join(kinds)}. Give it one type, as with pandas.to_datetime()."
        )
    for cell in cells:
        if getattr(cell, "nanosecond", 0):
            raise InputError(
                f"Column {name!r}: {cell} has nanoseconds, and a timestamp holds microseconds. Round it."
            )


def _kind_of(cell: object) -> str:
    if isinstance(cell, datetime):
        return "datetime" if cell.tzinfo is None else "datetime with a time zone"
    return "date" if isinstance(cell, date) else type(cell).__name__


def _stored(array: pa.Array, name: str, tell: Listener) -> tuple[dict[str, Any], pa.Array]:
    kind = array.type
    if types.is_dictionary(kind):
        if not len(array.dictionary) or not _is_text(kind.value_type):
            return _stored(array.dictionary_decode(), name, tell)
        return {"feature_type": "category", "values": array.dictionary.to_pylist()}, array.indices.cast(
            pa.int64()
        )
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return _stored_lists(array, name, tell)
    if types.is_boolean(kind) or types.is_integer(kind):
        return {"feature_type": "bool" if types.is_boolean(kind) else "int"}, array.cast(pa.int64())
    if types.is_floating(kind):
        return {"feature_type": "float"}, _narrow(array, name, tell)
    if types.is_timestamp(kind) or types.is_date(kind):
        times = array.cast(pa.timestamp("us", getattr(kind, "tz", None)))
        return {"feature_type": "timestamp"}, times.view(pa.int64())
    if _is_text(kind) or types.is_null(kind):
        return {"feature_type": "str"}, array.cast(pa.large_string()).cast(pa.large_binary())
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind):
        return {"feature_type": "bytes"}, array.cast(pa.large_binary())
    raise UsageError(
        f"Column {name!r} has the type {kind}, which no feature holds. Convert it with astype()."
    )


def _stored_lists(array: pa.Array, name: str, tell: Listener) -> tuple[dict[str, Any], pa.Array]:
    keys, items = _stored(pc.list_flatten(array), name, tell)
    kind = {"bool": "int"}.get(keys["feature_type"], keys["feature_type"])
    if kind not in ("int", "float", "str"):
        raise UsageError(f"Column {name!r} holds lists of {kind}. Lists may hold integers, floats or text.")
    if kind == "float":
        items = items.fill_null(np.nan)
    if items.null_count:
        raise InputError(
            f"Column {name!r} has a list with a missing item, which a record can't hold. Fill it."
        )
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    valid = arrays.valid_of(array)
    distinct = np.unique(lengths[valid]).tolist()
    length = distinct[0] if len(distinct) == 1 and distinct[0] else None
    return {"feature_type": f"{kind}_list", "length": length}, arrays.lists(
        arrays.offsets_from(lengths), items, valid
    )


def _narrow(array: pa.Array, name: str, tell: Listener) -> pa.Array:
    wide = array.cast(pa.float64()).fill_null(0).to_numpy()
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = wide.astype(np.float32)
        errors = np.abs(narrow - wide)
    if len(overflows := wide[np.isinf(narrow) & np.isfinite(wide)]):
        raise InputError(
            f"Column {name!r}: {overflows[0]} is too large for float32. Scale or clip the column."
        )
    if len(lost := wide[(errors >= 1) & (np.abs(wide) < 2.0**64)]):
        shown = np.format_float_positional(lost[0], trim="-")
        whole = (wide == np.trunc(wide)).all() and np.abs(wide).max() < 2.0**63
        remedy = (
            "The dtype Int64 is exact for whole numbers" if whole else "Subtract an offset to keep its digits"
        )
        stored = f"{float(np.float32(lost[0])):.0f}"
        tell(Note(f"Column {name!r}: float32 stores {shown} as {stored}. {remedy}.", "warning"))
    return arrays.to_arrow(narrow, arrays.valid_of(array))


def _is_text(kind: pa.DataType) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))
