"""Read a dataset into pandas, with nullable dtypes, so that a gap changes no other value."""

from collections.abc import Iterable
from itertools import accumulate, islice
from typing import Any

import numpy as np
import pandas as pd

from tfr import arrays, native
from tfr.errors import InputError, UsageError
from tfr.manifest import Dtype, Feature
from tfr.reading.columns import MIXED, DecodedRows, FeatureValues, holds_text
from tfr.reading.dataset import Dataset, not_found, read_rows, read_shards
from tfr.reading.find import Location, find_and_warn
from tfr.reading.spec import declared_schema
from tfr.records.columnar import SparseLists, decode_columns, in_large_blocks
from tfr.records.frame import each


def read_dataframe(
    path: Location, split: str | None = None, columns: Iterable[str] | None = None, limit: int | None = None
) -> pd.DataFrame:
    """Read rows in order: those of `split`, only the features in `columns`, and at most `limit`."""
    if limit is not None and limit < 0:
        raise UsageError(f"limit must be 0 or more, not {limit}.")
    dataset = find_and_warn(path).select(split)
    dataset.check_sizes()
    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    schema = declared_schema(dataset)
    if schema:
        _check_names(names, schema.features, dataset.path)
    table = _read(dataset, None if names is None else set(names), limit)
    features = schema.features if schema else {feature.name: feature for feature in table.infer()}
    if set(names or ()) - features.keys():  # only the message needs the other names
        _check_names(
            names, sorted({n for row in islice(read_rows(dataset), limit) for n in row}), dataset.path
        )
    chosen = features.values() if names is None else [features[name] for name in names]
    series = {feature.name: _to_pandas(feature, table.column(feature), table.size) for feature in chosen}
    return pd.DataFrame(series, index=pd.RangeIndex(table.size), copy=False)


def _read(dataset: Dataset, keep: set[str] | None, limit: int | None) -> DecodedRows:
    if not native.kernel:  # Python is faster without the step through Arrow
        rows = islice(read_rows(dataset), limit)
        return DecodedRows(rows if keep is None else ({n: row[n] for n in keep & row.keys()} for row in rows))
    table = DecodedRows()
    blocks = ((url, frames) for url, own in read_shards(dataset) for frames in in_large_blocks(own))
    while table.size != limit and (block := next(blocks, None)):
        url, frames = block
        frames = frames if limit is None else frames.head(limit - table.size)
        for (name, dtype), own in decode_columns(frames, url, keep).items():
            _append(table.column_for(name, dtype), dtype, own, table.size)
        table.size += len(frames)
    return table


def _append(column: FeatureValues, dtype: Dtype, own: SparseLists, first_row: int) -> None:
    column.rows.frombytes((own.rows + first_row).tobytes())
    column.lengths.frombytes(np.diff(arrays.offsets_of(own.lists)).tobytes())
    items = own.lists.values
    column.values.extend(each(items) if dtype == "bytes" else arrays.to_numpy(items, dtype).data)


def _check_names(names: list[str] | None, known: Iterable[str], path: str) -> None:
    for name in names or ():
        if name not in known:
            raise not_found("feature", name, known, path)


def _to_pandas(feature: Feature, column: FeatureValues, size: int) -> Any:
    if feature.type != MIXED and (
        column.dtypes != [feature.dtype] or (feature.shape == () and set(column.lengths) - {1})
    ):
        raise InputError(f"The values of {feature.name!r} are not as the manifest says. Run `tfr verify`.")
    if feature.shape != () or feature.dtype == "bytes" or feature.type == MIXED:
        cells = _objects(feature, column, size)
        return pd.Series(cells, dtype="string" if feature.type == "str" else object)
    rows = np.asarray(column.rows)
    values = np.zeros(size, feature.dtype)
    values[rows] = column.values
    absent = np.ones(size, bool)
    absent[rows] = False
    if feature.dtype == "float32":
        return pd.arrays.FloatingArray(values, absent | np.isnan(values))
    if feature.type == "bool":
        return pd.arrays.BooleanArray(values.astype(bool), absent)
    if feature.type == "category":
        return pd.Categorical.from_codes(np.where(absent, -1, values), list(feature.values or ()))
    if feature.type == "timestamp":
        times = np.where(absent, np.datetime64("NaT", "us"), values.view("datetime64[us]"))
        return pd.Series(times).dt.tz_localize("UTC")
    return pd.arrays.IntegerArray(values, absent)


def _objects(feature: Feature, column: FeatureValues, size: int) -> list[Any]:
    """A value or a list for each row, and None where the feature is missing."""
    values = [value.decode() for value in column.values] if holds_text(feature) else list(column.values)
    if feature.shape != ():
        ends = list(accumulate(column.lengths))
        values = [values[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    cells: list[Any] = [None] * size
    for row, value in zip(column.rows, values, strict=True):
        cells[row] = value
    return cells
