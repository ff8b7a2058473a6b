"""Decode records into columns. The kernel takes the plain ones, and decode.py any others."""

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

_DTYPES: dict[int, Dtype] = {1: "bytes", 2: "float32", 3: "int64"}  # by their fields in tf.train.Feature


class SparseLists(NamedTuple):
    """A feature's values in the records that have it. Its size doesn't grow with the other records."""

    dtype: Dtype
    rows: Numbers  # rising, and counted from 0 in the block
    offsets: Numbers  # of each row's list in `items`
    # The items, perhaps still as the kernel gave them. Arrow lets go of the GIL for each array that it makes,
    # and to get that back from a training loop takes far longer than the rest of a column's work.
    stored: pa.Array | Numbers | tuple[Numbers, Any]
    known_single: bool = False  # the kernel has seen one item in each list

    @classmethod
    def of(cls, dtype: Dtype, lists: dict[int, list[Any]]) -> "SparseLists":
        """Gather the list of each row."""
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
    """One of the feature lists of SequenceExample records."""

    rows: Numbers  # those that have it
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
    """Decode the features to `keep`, or all.

    Raise `InputError` at a record that is no Example, unless it is a SequenceExample and `sequences` is set.
    """
    columns, odd = _decode_natively(records, keep) if native.kernel else ({}, range(len(records)))
    cells: dict[str, dict[int, Values]] = defaultdict(dict)
    steps: dict[str, dict[int, Steps]] = defaultdict(dict)
    for row in odd:
        arguments = records.record(row), *records.origin(row)
        features, feature_lists = decode_sequence(*arguments) if sequences else (decode(*arguments), {})
        for name, values in features.items():
            cells[name][row] = values
        for name, own in feature_lists.items():
            steps[name][row] = own
    for name in cells if keep is None else filter(keep.__contains__, cells):
        column = columns.setdefault(name, {})
        for dtype, lists in _by_dtype(cells[name].items()).items():
            column[dtype] = _merged(column[dtype], lists) if dtype in column else lists
    return DecodedRows(len(records), columns, {name: _feature_list(own) for name, own in steps.items()})


def end_to_end(pieces: Sequence[SparseLists]) -> SparseLists:
    """Join lists of one dtype, and leave their rows' numbers as they are."""
    return SparseLists(
        pieces[0].dtype,
        np.concatenate([piece.rows for piece in pieces]),
        arrays.offsets_from(np.concatenate([piece.lengths for piece in pieces])),
        pa.concat_arrays([piece.items for piece in pieces]),
    )


def _decode_natively(
    records: RecordBlock, keep: Container[str] | None
) -> tuple[dict[str, FeatureValues], Iterable[int]]:
    """The columns of the plain records, and the rows of the others."""
    assert native.kernel
    found, odd = native.kernel.decode_records(arrays.buffers_of(records.frames))
    try:
        names = [name.decode() for name, *_ in found]
    except UnicodeDecodeError:
        return {}, range(len(records))
    columns, counting = {}, np.arange(len(records) + 1)
    for name, (_, number, singles, buffers) in zip(names, found, strict=True):
        rows, ends = arrays.integers(buffers[0]), arrays.integers(buffers[1])
        if (keep is None or name in keep) and (singles or len(rows)):
            dtype = _DTYPES[number]
            items = (
                (arrays.integers(buffers[2]), buffers[3])
                if dtype == "bytes"
                else np.frombuffer(buffers[3], dtype)
            )
            own = SparseLists(dtype, counting[:singles], counting[: singles + 1], items, True)
            if len(rows):
                own = SparseLists(dtype, np.append(own.rows, rows), np.append(own.offsets, ends), items)
            columns[name] = {dtype: own}
    return columns, arrays.integers(odd).tolist()


def _by_dtype(cells: Iterable[tuple[int, Values | None]]) -> FeatureValues:
    lists: dict[Dtype, dict[int, list[Any]]] = defaultdict(dict)
    for row, cell in cells:
        if cell:
            lists[cell[0]][row] = cell[1]
    return {dtype: SparseLists.of(dtype, own) for dtype, own in lists.items()}


def _feature_list(steps: dict[int, Steps]) -> FeatureList:
    offsets = arrays.offsets_from(np.fromiter(map(len, steps.values()), np.int64))
    values = _by_dtype(enumerate(chain.from_iterable(steps.values())))
    return FeatureList(np.fromiter(steps, np.int64), offsets, values)


def _merged(one: SparseLists, other: SparseLists) -> SparseLists:
    both = end_to_end([one, other])
    order = both.rows.argsort()
    lists = arrays.take(arrays.lists(both.offsets, both.items), order)
    return SparseLists(both.dtype, both.rows[order], arrays.offsets_of(lists), lists.values)
