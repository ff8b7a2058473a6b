"""A pandas DataFrame as an Arrow table."""

from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr.errors import InputError, UsageError
from tfr.inputs.numpy.columns import objects_column


def table_of(df: Any) -> pa.Table:
    """The columns, and then the index, unless it just numbers the rows."""
    if not len(df.columns):
        raise UsageError("The DataFrame has no columns, so there is nothing to write.")
    twice, count = Counter(map(str, df.columns)).most_common(1)[0]
    if count > 1:
        raise UsageError(f"The DataFrame has {count} columns named {twice!r}. Rename or drop all but one.")
    columns = {}
    for name, series in (*df.items(), *_index_levels(df)):
        _check_times(
            series.cat.categories if isinstance(series.dtype, pd.CategoricalDtype) else series, str(name)
        )
        columns[str(name)] = objects_column(name, series)
    return pa.table(columns)


def _index_levels(df: Any) -> Iterator[tuple[object, Any]]:
    """The index levels to keep as columns. An unnamed level is named as in a Parquet file."""
    taken = set(map(str, df.columns))
    for level, name in enumerate(df.index.names):
        values = pd.Series(df.index.get_level_values(level))
        if name is None and pd.api.types.infer_dtype(values) in ("integer", "empty"):
            continue
        if name is not None and name in df.columns and values.equals(df[name].reset_index(drop=True)):
            continue
        column_name = f"__index_level_{level}__" if name is None else str(name)
        while column_name in taken:
            column_name += "_index"
        taken.add(column_name)
        yield column_name, values


def _check_times(values: Any, name: str) -> None:
    """Raise if an object column mixes times with other types. Arrow would cast all to the first type."""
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
