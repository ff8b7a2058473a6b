"""Work with decoded columns: infer their features, check them against a feature, and list them by row."""

import math
import re
from collections.abc import Callable, Container, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.columns.types import plain_type, type_of
from tfr.errors import InputError
from tfr.features import Dtype, Feature
from tfr.records.block import RecordBlock
from tfr.records.columnar import DecodedRows, FeatureValues, SparseLists, decode_columns
from tfr.signatures import is_utf8
from tfr.words import count_of

MIXED = "mixed"  # the type of a feature whose dtype differs between records
UNSAMPLED_HINT = (
    "that the sample of the dataset lacks. Pass columns=[...] with all the features that you want, with or "
    "without this one. `tfr inspect --all` lists them."
)

_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")  # text has tabs, line ends and escape codes


class Traits:
    """Collects the dtypes and list lengths of one feature's values over many blocks, to infer its type."""

    def __init__(self, columns: Iterable[FeatureValues] = ()) -> None:
        self.dtypes: list[Dtype] = []  # in the order of their first rows
        self.rows = 0  # the number of rows that have the feature
        self._lengths: set[int] = set()  # the minimum and maximum list length of each block
        self._is_text = True
        for column in columns:
            self.add(column)

    def add(self, column: FeatureValues) -> None:
        for lists in sorted(column.values(), key=lambda lists: lists.rows[0]):
            if lists.dtype not in self.dtypes:
                self.dtypes.append(lists.dtype)
            self.rows += len(lists.rows)
            self._lengths |= (
                {1} if lists.known_single else {int(lists.lengths.min()), int(lists.lengths.max())}
            )
            self._is_text = self._is_text and lists.dtype == "bytes" and all_text(lists.items)

    def infer(self, name: str) -> Feature:
        dtype, lengths = self.dtypes[0] if self.dtypes else "bytes", self._lengths
        shape = () if lengths == {1} else (*lengths,) if len(lengths) == 1 and 0 not in lengths else None
        if len(self.dtypes) > 1:
            return Feature(name, MIXED, dtype, shape)
        return Feature(name, plain_type(dtype, shape != (), self._is_text), dtype, shape)


def decode_chosen(records: RecordBlock, names: Container[str], refuse_others: bool) -> DecodedRows:
    """Decode the features in `names`. With `refuse_others`, raise at the first record that has another."""
    table = decode_columns(records, None if refuse_others else names)
    others = (name for name in table.columns if name not in names)
    if firsts := [(lists.rows[0], name) for name in others for lists in table.columns[name].values()]:
        row, name = min(firsts)
        raise unsampled_error(*records.origin(row), name)
    return table


def unsampled_error(url: str, number: int, name: str) -> InputError:
    """The error for a feature that the sample lacks, when the caller asked for all features."""
    return InputError(f"{url} has {name!r} at record {number:,}, a feature {UNSAMPLED_HINT}")


def checked_values(
    records: RecordBlock, table: DecodedRows, name: str, dtype: Dtype, shape: tuple[int, ...] | None
) -> SparseLists:
    """Return a feature's values. Raise at a record whose dtype or number of values is wrong."""
    column = table.columns.get(name, {})
    for lists in column.values():
        if lists.dtype != dtype or not (shape is None or lists.all_have(math.prod(shape))):
            index = int(np.argmax(lists.lengths != math.prod(shape or ()))) if lists.dtype == dtype else 0
            found = lists.dtype, int(lists.lengths[index])
            raise mismatch_error(*records.origin(lists.rows[index]), name, found, dtype, shape)
    return column[dtype] if column else SparseLists.of(dtype, {})


def mismatch_error(
    url: str, number: int, name: str, found: tuple[Dtype, int], dtype: Dtype, shape: tuple[int, ...] | None
) -> InputError:
    """The error for a record that does not match its feature. `found` is its dtype and number of values."""
    wanted = f"{dtype} values" if shape is None else count_of(math.prod(shape), f"{dtype} value")
    return InputError(
        f"{url} has {count_of(found[1], f'{found[0]} value')} for {name!r} at record {number:,}, where the "
        f"dataset's manifest or sample has {wanted}. Leave the feature out with columns=[...]. "
        "`tfr inspect --all` describes every row, and `tfr verify` compares shards with their manifest."
    )


def by_row(
    column: FeatureValues, size: int, single: bool, convert: Callable[[SparseLists], list[Any]]
) -> list[Any]:
    """Return each row's value, as `by_list` gives it, or None where the row lacks the feature."""
    cells: list[Any] = [None] * size
    for lists in column.values():
        values = by_list(lists, convert(lists), single)
        if len(values) == size:
            return values
        for row, value in zip(lists.rows.tolist(), values, strict=True):
            cells[row] = value
    return cells


def by_list(lists: SparseLists, values: list[Any], single: bool) -> list[Any]:
    """Split the flat `values` into one list per row. With `single`, a list of one value is unwrapped."""
    if single and lists.all_have(1):
        return values
    groups = [values[start:end] for start, end in pairwise(lists.offsets.tolist())]
    return [items[0] if len(items) == 1 else items for items in groups] if single else groups


def as_stored(lists: SparseLists) -> list[Any]:
    """The items as Python's ints, floats or bytes."""
    values: list[Any] = lists.to_numpy().tolist()
    return values


def is_text(value: bytes) -> bool:
    return not _CONTROL.search(value) and is_utf8(value)


def all_text(items: pa.Array) -> bool:
    """Whether `is_text` holds for each value of a large_binary array."""
    return arrays.all_utf8(items) and not _CONTROL.search(arrays.bytes_of(items))


def holds_text(feature: Feature) -> bool:
    return type_of(feature).holds == "text"
