"""Decoded columns against features: infer one from the other, check one by the other, and list by row."""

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
UNSAMPLED = (
    "that the sample of the dataset lacks. Pass columns=[...] with all the features that you want, with or "
    "without this one. `tfr inspect --all` lists them."
)

_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")  # text has tabs, line ends and escape codes


class Traits:
    """What the values of one name have in common, over any number of blocks."""

    def __init__(self, columns: Iterable[FeatureValues] = ()) -> None:
        self.dtypes: list[Dtype] = []  # in the order of their first rows
        self.rows = 0  # that have the feature
        self._lengths: set[int] = set()  # the least and the greatest of each block
        self._is_text = True
        for column in columns:
            self.add(column)

    def add(self, column: FeatureValues) -> None:
        for own in sorted(column.values(), key=lambda own: own.rows[0]):
            if own.dtype not in self.dtypes:
                self.dtypes.append(own.dtype)
            self.rows += len(own.rows)
            self._lengths |= {1} if own.known_single else {int(own.lengths.min()), int(own.lengths.max())}
            self._is_text = self._is_text and own.dtype == "bytes" and all_text(own.items)

    def infer(self, name: str) -> Feature:
        dtype, lengths = self.dtypes[0] if self.dtypes else "bytes", self._lengths
        shape = () if lengths == {1} else (*lengths,) if len(lengths) == 1 and 0 not in lengths else None
        if len(self.dtypes) > 1:
            return Feature(name, MIXED, dtype, shape)
        return Feature(name, plain_type(dtype, shape != (), self._is_text), dtype, shape)


def decode_chosen(records: RecordBlock, names: Container[str], refuse_others: bool) -> DecodedRows:
    """Decode these features. With `refuse_others`, raise at the first record that has another."""
    table = decode_columns(records, None if refuse_others else names)
    others = (name for name in table.columns if name not in names)
    if firsts := [(own.rows[0], name) for name in others for own in table.columns[name].values()]:
        row, name = min(firsts)
        raise unsampled(*records.origin(row), name)
    return table


def unsampled(url: str, number: int, name: str) -> InputError:
    """The error for a record with a feature that would be left out, though all were asked for."""
    return InputError(f"{url} has {name!r} at record {number:,}, a feature {UNSAMPLED}")


def conforming(
    records: RecordBlock, table: DecodedRows, name: str, dtype: Dtype, shape: tuple[int, ...] | None
) -> SparseLists:
    """A feature's values. Raise at a record that has another dtype, or another number of them."""
    column = table.columns.get(name, {})
    for own in column.values():
        if own.dtype != dtype or not (shape is None or own.all_have(math.prod(shape))):
            place = int(np.argmax(own.lengths != math.prod(shape or ()))) if own.dtype == dtype else 0
            found = own.dtype, int(own.lengths[place])
            raise misfit(*records.origin(own.rows[place]), name, found, dtype, shape)
    return column[dtype] if column else SparseLists.of(dtype, {})


def misfit(
    url: str, number: int, name: str, found: tuple[Dtype, int], dtype: Dtype, shape: tuple[int, ...] | None
) -> InputError:
    """The error for a record whose values, `found` by dtype and count, are unlike their feature."""
    wanted = f"{dtype} values" if shape is None else count_of(math.prod(shape), f"{dtype} value")
    return InputError(
        f"{url} has {count_of(found[1], f'{found[0]} value')} for {name!r} at record {number:,}, where the "
        f"dataset's manifest or sample has {wanted}. Leave the feature out with columns=[...]. "
        "`tfr inspect --all` describes every row, and `tfr verify` compares shards with their manifest."
    )


def by_row(
    column: FeatureValues, size: int, single: bool, convert: Callable[[SparseLists], list[Any]]
) -> list[Any]:
    """What `by_list` gives for each row, or None."""
    cells: list[Any] = [None] * size
    for own in column.values():
        values = by_list(own, convert(own), single)
        if len(values) == size:
            return values
        for row, value in zip(own.rows.tolist(), values, strict=True):
            cells[row] = value
    return cells


def by_list(own: SparseLists, values: list[Any], single: bool) -> list[Any]:
    """Group a value for each item into the lists. With `single`, one value stands for its list."""
    if single and own.all_have(1):
        return values
    lists = [values[start:end] for start, end in pairwise(own.offsets.tolist())]
    return [items[0] if len(items) == 1 else items for items in lists] if single else lists


def as_stored(own: SparseLists) -> list[Any]:
    """The items as Python's ints, floats or bytes."""
    values: list[Any] = own.to_numpy().tolist()
    return values


def is_text(value: bytes) -> bool:
    return not _CONTROL.search(value) and is_utf8(value)


def all_text(items: pa.Array) -> bool:
    """Whether `is_text` holds for each value of a large_binary array."""
    return all_utf8(items) and not _CONTROL.search(arrays.bytes_of(items))


def all_utf8(items: pa.Array) -> bool:
    try:
        items.view(pa.large_string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def holds_text(feature: Feature) -> bool:
    return type_of(feature).holds == "text"
