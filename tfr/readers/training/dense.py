"""Decode records to NumPy, in the shapes and with the defaults that `tfr.load` gives them."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.batch import Features
from tfr.errors import InputError
from tfr.features import example_default
from tfr.readers.columns import checked_values, decode_chosen, mismatch_error, unsampled_error
from tfr.readers.raw import from_bytes, raw_arrays, wrong_size_error
from tfr.readers.spec import Rule
from tfr.records.block import RecordBlock
from tfr.records.columnar import DecodedRows, SparseLists
from tfr.records.decode import decode
from tfr.records.encode import encode_framed

Arrays = dict[str, Numbers]
Slicer = Callable[[int, int], Numbers]  # takes a start and an end row, and returns their array

_NUMPY: dict[str, Any] = {"int64": np.int64, "float32": np.float32, "bytes": object}


def decode_block(records: RecordBlock, rules: Mapping[str, Rule], refuse_others: bool) -> dict[str, Slicer]:
    """Decode and check each feature, and return a function for each that slices out rows.

    Python objects are made only when a batch is sliced out. Made for a whole block, they would need fresh
    memory.
    """
    table = decode_chosen(records, rules, refuse_others)
    return {name: _slicer(records, table, name, rule) for name, rule in rules.items()}


def features_to_arrays(features: list[Features], rows: int, rules: Mapping[str, Rule]) -> Arrays:
    """Encode parsed rows as records and decode them again, to get the arrays that a reader would give."""
    records = RecordBlock(encode_framed(features, np.ones(rows, bool)), np.full(rows, ""), np.arange(rows))
    return {name: cut(0, rows) for name, cut in decode_block(records, rules, False).items()}


def joined(pieces: list[Arrays]) -> Arrays:
    if len(pieces) == 1:
        return pieces[0]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def decode_record(
    record: bytes, url: str, number: int, rules: Mapping[str, Rule], refuse_others: bool
) -> dict[str, Any]:
    """Decode one record. The values are as from `decode_block`, which costs much more per feature."""
    stored, row = decode(record, url, number), {}
    if refuse_others and (others := stored.keys() - rules.keys()):
        raise unsampled_error(url, number, min(others))
    for name, wanted in rules.items():
        rule = wanted.stored
        if name in stored:
            dtype, values = stored[name]
            if dtype != rule.dtype or (rule.shape is not None and len(values) != math.prod(rule.shape)):
                raise mismatch_error(url, number, name, (dtype, len(values)), rule.dtype, rule.shape)
        else:
            values = _filler(name, rule, url, number)
        if wanted.raw:
            size = math.prod(wanted.shape or ()) * np.dtype(wanted.dtype).itemsize
            if len(values[0]) != size:
                raise wrong_size_error(url, number, name, len(values[0]), size)
            row[name] = from_bytes(values[0], wanted.dtype).reshape(wanted.shape or ())[()]
        elif rule.shape != ():
            row[name] = np.array(values, _NUMPY[rule.dtype])
        else:
            row[name] = values[0] if rule.dtype == "bytes" else _NUMPY[rule.dtype](values[0])
    return row


def _slicer(records: RecordBlock, table: DecodedRows, name: str, rule: Rule) -> Slicer:
    if rule.raw:
        return _raw_slicer(records, table, name, rule)
    lists = checked_values(records, table, name, rule.dtype, rule.shape)
    if rule.shape is None:
        lengths = np.zeros(table.size, np.int64)
        lengths[lists.rows] = lists.lengths
        return partial(_cut_lists, _item_slicer(lists), arrays.offsets_from(lengths))
    shape, width = rule.shape, math.prod(rule.shape)
    if len(lists.rows) < table.size:
        first_missing = int(np.count_nonzero(lists.rows == np.arange(len(lists.rows))))
        filler = SparseLists.of(rule.dtype, {0: _filler(name, rule, *records.origin(first_missing))})
        sources = np.full(table.size, len(lists.rows))
        sources[lists.rows] = np.arange(len(lists.rows))
        taken = (sources[:, None] * width + np.arange(width)).ravel()
        lists = lists._replace(stored=arrays.take(pa.concat_arrays([lists.items, filler.items]), taken))
    cut = _item_slicer(lists)
    return (lambda start, end: cut(start * width, end * width).reshape(-1, *shape)) if shape else cut


def _raw_slicer(records: RecordBlock, table: DecodedRows, name: str, rule: Rule) -> Slicer:
    rows, numbers = raw_arrays(records, table, name, rule.dtype, rule.shape)
    if len(rows) < table.size:
        first_missing = int(np.count_nonzero(rows == np.arange(len(rows))))
        [filler] = _filler(name, rule.stored, *records.origin(first_missing))
        found, numbers = numbers, from_bytes(filler * table.size, rule.dtype).reshape(-1, *rule.shape or ())
        numbers[rows] = found
    return lambda start, end: numbers[start:end]


def _item_slicer(lists: SparseLists) -> Slicer:
    if lists.dtype == "bytes":
        offsets, data = lists.buffers
        return lambda start, end: arrays.to_objects(offsets[start : end + 1], data)
    # PyTorch wants arrays that it may write to.
    numbers = np.require(lists.buffers, requirements="W")
    return lambda start, end: numbers[start:end]


def _cut_lists(cut_items: Slicer, offsets: Numbers, start: int, end: int) -> Numbers:
    items, bounds = cut_items(offsets[start], offsets[end]), offsets[start : end + 1] - offsets[start]
    return np.fromiter((items[low:high] for low, high in pairwise(bounds.tolist())), object, end - start)


def _filler(name: str, rule: Rule, url: str, number: int) -> list[Any]:
    """Return the values for a record that lacks a feature. Raise if it has no default."""
    if rule.shape is None:
        return []
    if rule.default is None:
        example = {name: example_default(rule.dtype, rule.shape, rule.raw)}
        raise InputError(
            f"{url} lacks {name!r} at record {number:,}. Say what to put there, as in defaults={example}, "
            "or leave the feature out with columns=[...]."
        )
    values = rule.default if rule.shape else [rule.default]
    return [value.encode() if isinstance(value, str) else value for value in values]
