"""A pandas DataFrame as an Arrow table, and what the table's schema doesn't say about its columns."""

from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

from tfr.arrays import pc
from tfr.columns.base import Style
from tfr.columns.typed.layouts import is_list
from tfr.errors import InputError, UsageError
from tfr.metadata.flags import Keys


def table_of(df: Any) -> pa.Table:
    """The columns, and then the index, unless it just numbers the rows."""
    if not len(df.columns):
        raise UsageError("The DataFrame has no columns, so there is nothing to write.")
    twice, count = Counter(map(str, df.columns)).most_common(1)[0]
    if count > 1:
        raise UsageError(f"The DataFrame has {count} columns named {twice!r}. Rename or drop all but one.")
    columns = {}
    for name, series in (*df.items(), *_index_levels(df)):
        _check_times(series.cat.categories if series.dtype.name == "category" else series, str(name))
        try:
            columns[str(name)] = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise InputError(
                f"Column {name!r} can't be stored as it is: {error}. Convert it with astype()."
            ) from None
    return pa.table(columns)


def refined(columns: list[Keys], table: pa.Table, strict: bool) -> list[Keys]:
    """Make each `Categorical` of texts a category. `strict` is for `write_dataframe`."""
    keys: dict[str, Keys] = {}
    for name, values in zip(table.column_names, table.columns, strict=True):
        if categories := _categories(values):
            keys[name] = {"feature_type": "category", "values": categories}
        elif strict and is_list(values.type):
            lengths = pc.list_value_length(values).drop_null().unique().to_pylist()
            keys[name] = {"length": lengths[0]} if len(lengths) == 1 and lengths[0] else {}
        elif strict and types.is_timestamp(values.type) and pc.max(pc.nanosecond(values)).as_py():
            raise InputError(
                f"Column {name!r} has nanoseconds, and a timestamp holds microseconds. Round it."
            )
    return [column | keys.get(column["name"], {}) for column in columns]


def check_new_categories(columns: list[Keys], table: pa.Table) -> None:
    """Raise for a new category that would not be a bad row, but pass as missing or as a known one."""
    by_name = dict(zip(table.column_names, table.columns, strict=True))
    for column in columns:
        name, known = column["name"], set(column.get("values") or ())
        values = by_name.get(column.get("source") or name)
        for text in sorted(set(_categories(values)) - known) if known and values else ():
            is_known = text.strip() in known
            if (is_known or Style().is_null(text)) and pc.any(pc.equal(values, text)).as_py():
                stored = repr(text.strip()) if is_known else "a missing value"
                raise InputError(
                    f"Column {name!r}: the dataset has no category {text!r:.80}, and would store it as "
                    f"{stored:.80}. To accept that, pass columns={{{name!r}: 'category'}}."
                )


def _categories(values: pa.ChunkedArray) -> list[str]:
    """Those of a `Categorical` of texts, in their order. Any other column has none."""
    chunks = values.chunks if types.is_dictionary(values.type) else ()
    entries = (entry for chunk in chunks for entry in chunk.dictionary.to_pylist())
    return list(dict.fromkeys(entry for entry in entries if isinstance(entry, str)))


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
