"""Stream a dataset as Arrow record batches, with the types that its columns were declared with."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.columns.types import type_of
from tfr.dataset.find import DatasetPaths
from tfr.dataset.vocabularies import with_entries
from tfr.errors import InputError
from tfr.execution.threads import Prefetcher, map_ahead
from tfr.features import Feature
from tfr.readers.columns import as_stored, checked_values, decode_chosen, holds_text
from tfr.readers.raw import raw_arrays
from tfr.readers.spec import chosen_schema, find_split, refuse_mixed
from tfr.readers.windows import read_in_order, within_cells
from tfr.records.block import RecordBlock
from tfr.records.columnar import DecodedRows, SparseLists
from tfr.signatures import is_utf8


def read_arrow(
    path: DatasetPaths, *, split: str | None = None, columns: Iterable[str] | None = None
) -> pa.RecordBatchReader:
    """Stream the rows in order, as Arrow record batches of a few megabytes. A missing value is null.

    Args:
        path: A folder, a manifest, a shard or a glob, local or in a bucket, or a list of those.
        split: Read only this split. By default, all rows are read.
        columns: Read only these features.

    Example:
        >>> _ = tfr.write({"x": [1, 2, None]}, "out")
        >>> tfr.read_arrow("out").read_all().to_pydict()
        {'x': [1, 2, None]}
    """
    dataset = find_split(path, split)
    schema, _ = chosen_schema(dataset, columns)
    chosen = [_Column(with_entries(dataset, feature)) for feature in schema.features.values()]
    fields = pa.schema([(column.feature.name, column.type) for column in chosen])

    def convert(records: RecordBlock) -> pa.RecordBatch:
        table = decode_chosen(records, schema.features, schema.refuses_others)
        return pa.RecordBatch.from_arrays([column.read(records, table) for column in chosen], schema=fields)

    blocks = (
        block[rows] for block in read_in_order(dataset) for rows in within_cells(len(block), len(chosen))
    )
    # `Prefetcher` raises an error again on each call. After an error, a generator would look finished.
    return pa.RecordBatchReader.from_batches(fields, Prefetcher(map_ahead(convert, blocks)))


class _Column:
    """Makes the Arrow arrays of one feature."""

    def __init__(self, feature: Feature) -> None:
        refuse_mixed(feature)
        self.feature = feature
        self._vocabulary = None
        self._item = type_of(feature).arrow_type(feature)
        if feature.values is not None:
            entries = [value.encode() for value in feature.values]
            self._vocabulary = arrays.binary_from(entries).cast(pa.string())
        if feature.raw and feature.shape:
            self.type = pa.fixed_shape_tensor(self._item, feature.shape)
        else:
            self.type = self._item if feature.shape == () else pa.list_(self._item)

    def read(self, records: RecordBlock, table: DecodedRows) -> pa.Array:
        feature = self.feature
        if feature.raw:
            rows, numbers = raw_arrays(records, table, feature.name, feature.dtype, feature.shape)
            items = arrays.from_numbers(numbers)
            if feature.shape:
                lists = pa.FixedSizeListArray.from_arrays(items, type=self.type.storage_type)
                items = pa.ExtensionArray.from_storage(self.type, lists)
            return with_nulls(items, rows, table.size)
        # Accept lists of any length: in another tool's shards, later records may differ from the sample.
        lists = checked_values(
            records, table, feature.name, feature.dtype, () if feature.shape == () else None
        )
        if holds_text(feature) and not arrays.all_utf8(lists.items):
            raise _not_text_error(records, lists, feature.name)
        values: Any
        if self._vocabulary is None:
            values = lists.items.cast(self._item)
        else:
            indices = lists.to_numpy()
            # Only a list with `length` can have a `pad` that is not an index.
            known = (indices >= 0) & (indices < len(self._vocabulary)) if feature.shape else None
            indices = arrays.to_arrow(indices, known).cast(pa.int32())
            values = pa.DictionaryArray.from_arrays(indices, self._vocabulary)
        if feature.shape != ():
            values = arrays.lists(lists.offsets, values).cast(self.type)
        return with_nulls(values, lists.rows, table.size)


def with_nulls(values: pa.Array, rows: arrays.Numbers, size: int) -> pa.Array:
    """Return an array of `size` rows, with `values` at `rows` and nulls elsewhere."""
    if len(rows) == size:
        return values
    indices, valid = np.zeros(size, np.int64), np.zeros(size, bool)
    indices[rows], valid[rows] = np.arange(len(rows)), True
    return values.take(arrays.to_arrow(indices, valid))


def _not_text_error(records: RecordBlock, lists: SparseLists, name: str) -> InputError:
    item = next(item for item, value in enumerate(as_stored(lists)) if not is_utf8(value))
    url, number = records.origin(lists.rows[lists.offsets.searchsorted(item, "right") - 1])
    return InputError(
        f"{url} has bytes that are not UTF-8 for {name!r} at record {number:,}, where the dataset's manifest "
        "or sample has text. Leave the feature out with columns=[...], or get bytes from tfr.batches()."
    )
