"""Refine and check the columns of a pandas DataFrame, using values that its Arrow schema doesn't show."""

import pyarrow as pa
from pyarrow import types

from tfr.arrays import pc
from tfr.columns.base import Style
from tfr.columns.column import Keys
from tfr.columns.typed.layouts import is_list
from tfr.columns.types import TYPES
from tfr.errors import InputError


def with_frame_types(columns: list[Keys], table: pa.Table, strict: bool) -> list[Keys]:
    """Turn each `Categorical` of texts into a category.

    With `strict`, as in `write_dataframe`, also set the `length` of equally long lists, and reject
    nanoseconds.
    """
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
    return [_with_keys(column, keys.get(column["name"], {})) for column in columns]


def _with_keys(column: Keys, keys: Keys) -> Keys:
    if "feature_type" in keys:
        return {"name": column["name"]} | keys
    return column | keys if TYPES[column["feature_type"]].is_list else column


def check_new_categories(columns: list[Keys], table: pa.Table) -> None:
    """Raise if a new category would silently be stored as a missing value or as a known category."""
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
    """Return the categories of a `Categorical` of texts, in order, or [] for any other column."""
    chunks = values.chunks if types.is_dictionary(values.type) else ()
    entries = (entry for chunk in chunks for entry in chunk.dictionary.to_pylist())
    return list(dict.fromkeys(entry for entry in entries if isinstance(entry, str)))
