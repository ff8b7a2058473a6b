"""Read a dataset into pandas, with nullable dtypes, so that a missing value changes no other value."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tfr import arrays
from tfr.columns.types import type_of
from tfr.dataset.find import DatasetPaths, find_and_warn, read_consistently
from tfr.dataset.shards import Dataset
from tfr.dataset.vocabularies import with_entries
from tfr.errors import UsageError
from tfr.execution.threads import map_ahead
from tfr.features import Dtype, Feature
from tfr.readers.arrow import with_nulls
from tfr.readers.columns import MIXED, Traits, as_stored, by_row, checked_values, holds_text
from tfr.readers.raw import from_bytes, raw_arrays
from tfr.readers.spec import check_known, declared_schema, listed_columns, schema_of
from tfr.readers.windows import read_in_order
from tfr.records.block import RecordBlock
from tfr.records.columnar import DecodedRows, FeatureValues, SparseLists, concat_lists, decode_columns

_Pieces = dict[
    Dtype, list[SparseLists]
]  # a feature's values in each block, with rows numbered across all blocks


def read_dataframe(
    path: DatasetPaths,
    split: str | None = None,
    columns: Iterable[str] | None = None,
    limit: int | None = None,
) -> pd.DataFrame:
    """Read the rows in order into a pandas DataFrame. Columns get nullable dtypes, such as `Int64`.

    Args:
        path: A folder, a manifest, a shard or a glob, local or in a bucket, or a list of those.
        split: Read only this split. By default, all rows are read.
        columns: Read only these features.
        limit: Read at most this many rows.

    Example:
        >>> _ = tfr.write({"x": [1, None, 3]}, "out")
        >>> tfr.read_dataframe("out", limit=2)["x"].tolist()
        [1, <NA>]
    """
    if limit is not None and limit < 0:
        raise UsageError(f"limit must be 0 or more, not {limit}.")
    read = partial(_as_dataframe, names=(names := listed_columns(columns)), limit=limit)
    return read_consistently(lambda: find_and_warn(path, names).select(split), read, lambda _: True)


def _as_dataframe(dataset: Dataset, names: list[str] | None, limit: int | None) -> pd.DataFrame:
    dataset.check_sizes()
    schema = declared_schema(dataset, names)
    declared = schema.features if schema else {}
    if schema:
        check_known(dataset, names or (), declared)
    elif dataset.members:
        schema_of(dataset, names)  # raises unless the datasets have equal features
    size, pieces = _read(dataset, declared, None if names is None else set(names), limit)
    if not schema and names and set(names) - pieces.keys():  # only the message needs the other names
        others = {name for block in read_in_order(dataset, limit) for name in decode_columns(block).columns}
        check_known(dataset, names, sorted(others))
    series = {}
    for name in dict.fromkeys((declared or sorted(pieces)) if names is None else names):
        column = {dtype: concat_lists(blocks) for dtype, blocks in pieces.pop(name, {}).items()}
        feature = with_entries(dataset, declared[name]) if name in declared else Traits([column]).infer(name)
        series[name] = _to_pandas(feature, column, size)
    return pd.DataFrame(series, index=pd.RangeIndex(size), copy=False)


def _read(
    dataset: Dataset, declared: dict[str, Feature], keep: set[str] | None, limit: int | None
) -> tuple[int, dict[str, _Pieces]]:
    def decode(records: RecordBlock) -> DecodedRows:
        table = decode_columns(records, keep)
        for feature in filter(None, map(declared.get, table.columns)):
            if feature.raw:
                raw_arrays(records, table, feature.name, feature.dtype, feature.shape)
            else:
                checked_values(
                    records, table, feature.name, feature.dtype, () if feature.shape == () else None
                )
        return table

    size = 0
    pieces: dict[str, _Pieces] = defaultdict(lambda: defaultdict(list))
    for table in map_ahead(decode, read_in_order(dataset, limit)):
        for name, column in table.columns.items():
            for dtype, lists in column.items():
                pieces[name][dtype].append(lists._replace(rows=lists.rows + size))
        size += table.size
    return size, pieces


def _to_pandas(feature: Feature, column: FeatureValues, size: int) -> Any:
    kind = type_of(feature)
    dtype: Dtype = "bytes" if feature.raw else feature.dtype
    lists = column.get(dtype) or SparseLists.of(dtype, {})
    if feature.raw:
        numbers = from_bytes(arrays.bytes_of(lists.items), feature.dtype).reshape(-1, *feature.shape or ())
        if feature.shape or feature.dtype != "float64":
            return pd.Series(by_row(column, size, True, lambda _: list(numbers)), dtype=object)
    elif kind.holds == "text" and not kind.is_list:
        return pd.StringDtype().__from_arrow__(
            with_nulls(lists.items.cast(pa.large_string()), lists.rows, size)
        )
    elif kind.holds in ("names", "times") and kind.is_list:
        return pd.Series(by_row(column, size, False, partial(_as_logical_values, feature)), dtype=object)
    elif feature.shape != () or feature.dtype == "bytes" or feature.type == MIXED:
        convert = _as_text if holds_text(feature) else as_stored
        return pd.Series(by_row(column, size, feature.shape == (), convert), dtype=object)
    values, absent = np.zeros(size, feature.dtype), np.ones(size, bool)
    values[lists.rows], absent[lists.rows] = numbers if feature.raw else lists.to_numpy(), False
    if feature.is_real:
        return pd.arrays.FloatingArray(values, absent | np.isnan(values))
    if kind.arrow_type(feature) == pa.bool_():
        return pd.arrays.BooleanArray(values.astype(bool), absent)
    if kind.holds == "names":
        return pd.Categorical.from_codes(np.where(absent, -1, values), list(feature.values or ()))
    if kind.holds == "times":
        times = np.where(absent, np.datetime64("NaT", "us"), values.view("datetime64[us]"))
        return pd.Series(times).dt.tz_localize("UTC")
    return pd.arrays.IntegerArray(values, absent)


def _as_logical_values(feature: Feature, lists: SparseLists) -> list[Any]:
    """Turn each integer into its boolean, time or category. A `pad` outside the vocabulary gives None."""
    if not pa.types.is_dictionary(wanted := type_of(feature).arrow_type(feature)):
        return list(lists.items.cast(wanted).to_pylist())
    entries = feature.values or ()
    return [entries[index] if 0 <= index < len(entries) else None for index in as_stored(lists)]


def _as_text(lists: SparseLists) -> list[str]:
    return list(map(bytes.decode, as_stored(lists)))
