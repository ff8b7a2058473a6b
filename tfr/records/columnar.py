"""Decode records into columns. The kernel decodes the usual records, and decode.py is the fallback."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays, native
from tfr.arrays import Numbers
from tfr.features import Dtype
from tfr.records.block import RecordBlock
from tfr.records.decode import Steps, Values, decode, decode_sequence

_DTYPES: dict[int, Dtype] = {1: "bytes", 2: "float32", 3: "int64"}  # by field number in tf.train.Feature


class SparseLists(NamedTuple):
    """A feature's list of values in each record that has the feature. Other records take no space."""

    dtype: Dtype
    rows: Numbers  # ascending, counted from 0 in the block
    offsets: Numbers  # of each row's list in `items`
    # The items, possibly still in the kernel's buffers. Arrow releases the GIL for each array that it makes,
    # and getting the GIL back from a training loop takes far longer than the rest of a column's work.
    stored: pa.Array | Numbers | tuple[Numbers, Any]
    known_single: bool = False  # the kernel found exactly one item in each list

    @classmethod
    def of(cls, dtype: Dtype, lists: dict[int, list[Any]]) -> "SparseLists":
        """Build from a dict of row -> list of values."""
        values = list(chain.from_iterable(lists.values()))
        items = arrays.binary_from(values) if dtype == "bytes" else arrays.to_arrow(np.array(values, dtype))
        lengths = np.fromiter(map(len, lists.values()), np.int64)
        return cls(dtype, np.fromiter(lists, np.int64), arrays.offsets_from(lengths), items)

    @property
    def items(self) -> pa.Array:
        if isinstance(self.stored, tuple):
            return arrays.binary(*self.stored)
        return arrays.to_arrow(self.stored) if isinstance(self.stored, np.ndarray) else self.stored

    @property
    def buffers(self) -> Any:
        """The items as a NumPy array, or for bytes, their offsets and data."""
        if not isinstance(self.stored, pa.Array):
            return self.stored
        return (
            arrays.buffers_of(self.stored)
            if self.dtype == "bytes"
            else arrays.to_numpy(self.stored, self.dtype)
        )

    @property
    def lengths(self) -> Numbers:
        return self.offsets[1:] - self.offsets[:-1]

    def all_have(self, length: int) -> bool:
        """Whether every list has this many items."""
        return (self.known_single and length == 1) or bool((self.lengths == length).all())

    def to_numpy(self) -> Numbers:
        """The items, with bytes as objects."""
        return arrays.to_objects(*self.buffers) if self.dtype == "bytes" else np.asarray(self.buffers)


FeatureValues = dict[Dtype, SparseLists]  # usually one, but records may disagree on the dtype


class FeatureList(NamedTuple):
    """One feature list of a block of SequenceExample records."""

    rows: Numbers  # the rows that have this feature list
    offsets: Numbers  # of each row's steps
    steps: FeatureValues  # with a row for each step


@dataclass(frozen=True)
class DecodedRows:
    size: int
    columns: dict[str, FeatureValues]
    feature_lists: dict[str, FeatureList] = field(default_factory=dict)


def decode_columns(
    records: RecordBlock, keep: Container[str] | None = None, sequences: bool = False
) -> DecodedRows:
    """Decode the features named in `keep`, or all features.

    Raise `InputError` at a record that is not an Example. With `sequences`, a SequenceExample is accepted
    too.
    """
    columns, fallback_rows = _decode_natively(records, keep) if native.kernel else ({}, range(len(records)))
    cells: dict[str, dict[int, Values]] = defaultdict(dict)
    steps: dict[str, dict[int, Steps]] = defaultdict(dict)
    for row in fallback_rows:
        arguments = records.record(row), *records.origin(row)
        features, feature_lists = decode_sequence(*arguments) if sequences else (decode(*arguments), {})
        for name, values in features.items():
            cells[name][row] = values
        for name, row_steps in feature_lists.items():
            steps[name][row] = row_steps
    for name in cells if keep is None else filter(keep.__contains__, cells):
        column = columns.setdefault(name, {})
        for dtype, lists in _by_dtype(cells[name].items()).items():
            column[dtype] = _merged(column[dtype], lists) if dtype in column else lists
    return DecodedRows(len(records), columns, {name: _feature_list(steps[name]) for name in steps})


def concat_lists(pieces: Sequence[SparseLists]) -> SparseLists:
    """Concatenate lists of one dtype. Row numbers are not shifted."""
    return SparseLists(
        pieces[0].dtype,
        np.concatenate([piece.rows for piece in pieces]),
        arrays.offsets_from(np.concatenate([piece.lengths for piece in pieces])),
        pa.concat_arrays([piece.items for piece in pieces]),
    )


def _decode_natively(
    records: RecordBlock, keep: Container[str] | None
) -> tuple[dict[str, FeatureValues], Iterable[int]]:
    """Return the columns that the kernel decoded, and the rows that it left for the fallback."""
    assert native.kernel
    found, fallback_rows = native.kernel.decode_records(arrays.buffers_of(records.frames))
    try:
        names = [name.decode() for name, *_ in found]
    except UnicodeDecodeError:
        return {}, range(len(records))
    columns, row_numbers = {}, np.arange(len(records) + 1)
    for name, (_, field_number, singles, buffers) in zip(names, found, strict=True):
        rows, ends = arrays.integers(buffers[0]), arrays.integers(buffers[1])
        if (keep is None or name in keep) and (singles or len(rows)):
            dtype = _DTYPES[field_number]
            items = (
                (arrays.integers(buffers[2]), buffers[3])
                if dtype == "bytes"
                else np.frombuffer(buffers[3], dtype)
            )
            lists = SparseLists(dtype, row_numbers[:singles], row_numbers[: singles + 1], items, True)
            if len(rows):
                lists = SparseLists(dtype, np.append(lists.rows, rows), np.append(lists.offsets, ends), items)
            columns[name] = {dtype: lists}
    return columns, arrays.integers(fallback_rows).tolist()


def _by_dtype(cells: Iterable[tuple[int, Values | None]]) -> FeatureValues:
    lists: dict[Dtype, dict[int, list[Any]]] = defaultdict(dict)
    for row, cell in cells:
        if cell:
            lists[cell[0]][row] = cell[1]
    return {dtype: SparseLists.of(dtype, by_row) for dtype, by_row in lists.items()}


def _feature_list(steps: dict[int, Steps]) -> FeatureList:
    offsets = arrays.offsets_from(np.fromiter(map(len, steps.values()), np.int64))
    values = _by_dtype(enumerate(chain.from_iterable(steps.values())))
    return FeatureList(np.fromiter(steps, np.int64), offsets, values)


def _merged(one: SparseLists, other: SparseLists) -> SparseLists:
    both = concat_lists([one, other])
    order = both.rows.argsort()
    lists = arrays.take(arrays.lists(both.offsets, both.items), order)
    return SparseLists(both.dtype, both.rows[order], arrays.offsets_of(lists), lists.values)
