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
from tfr.readers.columns import conforming, decode_chosen, misfit, unsampled
from tfr.readers.raw import from_bytes, unpacked, wrong_size
from tfr.readers.spec import Rule, example_default
from tfr.records.block import RecordBlock
from tfr.records.columnar import DecodedRows, SparseLists
from tfr.records.decode import decode
from tfr.records.encode import encode_framed

Arrays = dict[str, Numbers]
Slicer = Callable[[int, int], Numbers]  # gives the array from one row up to another

_NUMPY: dict[str, Any] = {"int64": np.int64, "float32": np.float32, "bytes": object}


def decode_block(records: RecordBlock, rules: Mapping[str, Rule], refuse_others: bool) -> dict[str, Slicer]:
    """Decode and check each feature.

    Python's objects are left until a batch is cut: made a block at a time, they would take fresh memory.
    """
    table = decode_chosen(records, rules, refuse_others)
    return {name: _slicer(records, table, name, rule) for name, rule in rules.items()}


def arrays_of(features: list[Features], rows: int, rules: Mapping[str, Rule]) -> Arrays:
    """What `decode_block` gives for the records of some parsed rows."""
    records = RecordBlock(encode_framed(features, np.ones(rows, bool)), np.full(rows, ""), np.arange(rows))
    return {name: cut(0, rows) for name, cut in decode_block(records, rules, False).items()}


def joined(pieces: list[Arrays]) -> Arrays:
    if len(pieces) == 1:
        return pieces[0]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def decode_record(
    record: bytes, url: str, number: int, rules: Mapping[str, Rule], refuse_others: bool
) -> dict[str, Any]:
    """What `decode_block` gives for one record, at a fraction of its cost for each feature."""
    stored, row = decode(record, url, number), {}
    if refuse_others and (others := stored.keys() - rules.keys()):
        raise unsampled(url, number, min(others))
    for name, wanted in rules.items():
        rule = wanted.stored
        if name in stored:
            dtype, values = stored[name]
            if dtype != rule.dtype or (rule.shape is not None and len(values) != math.prod(rule.shape)):
                raise misfit(url, number, name, (dtype, len(values)), rule.dtype, rule.shape)
        else:
            values = _filler(name, rule, url, number)
        if wanted.raw:
            size = math.prod(wanted.shape or ()) * np.dtype(wanted.dtype).itemsize
            if len(values[0]) != size:
                raise wrong_size(url, number, name, len(values[0]), size)
            row[name] = from_bytes(values[0], wanted.dtype).reshape(wanted.shape or ())[()]
        elif rule.shape != ():
            row[name] = np.array(values, _NUMPY[rule.dtype])
        else:
            row[name] = values[0] if rule.dtype == "bytes" else _NUMPY[rule.dtype](values[0])
    return row


def _slicer(records: RecordBlock, table: DecodedRows, name: str, rule: Rule) -> Slicer:
    if rule.raw:
        return _raw_slicer(records, table, name, rule)
    own = conforming(records, table, name, rule.dtype, rule.shape)
    if rule.shape is None:
        lengths = np.zeros(table.size, np.int64)
        lengths[own.rows] = own.lengths
        return partial(_cut_lists, _item_slicer(own), arrays.offsets_from(lengths))
    shape, width = rule.shape, math.prod(rule.shape)
    if len(own.rows) < table.size:
        first_gap = int(np.count_nonzero(own.rows == np.arange(len(own.rows))))
        filler = SparseLists.of(rule.dtype, {0: _filler(name, rule, *records.origin(first_gap))})
        places = np.full(table.size, len(own.rows))
        places[own.rows] = np.arange(len(own.rows))
        taken = (places[:, None] * width + np.arange(width)).ravel()
        own = own._replace(stored=arrays.take(pa.concat_arrays([own.items, filler.items]), taken))
    cut = _item_slicer(own)
    return (lambda start, end: cut(start * width, end * width).reshape(-1, *shape)) if shape else cut


def _raw_slicer(records: RecordBlock, table: DecodedRows, name: str, rule: Rule) -> Slicer:
    rows, numbers = unpacked(records, table, name, rule.dtype, rule.shape)
    if len(rows) < table.size:
        first_gap = int(np.count_nonzero(rows == np.arange(len(rows))))
        [filler] = _filler(name, rule.stored, *records.origin(first_gap))
        found, numbers = numbers, from_bytes(filler * table.size, rule.dtype).reshape(-1, *rule.shape or ())
        numbers[rows] = found
    return lambda start, end: numbers[start:end]


def _item_slicer(own: SparseLists) -> Slicer:
    if own.dtype == "bytes":
        offsets, data = own.buffers
        return lambda start, end: arrays.to_objects(offsets[start : end + 1], data)
    # PyTorch wants arrays that it may write to.
    numbers = np.require(own.buffers, requirements="W")
    return lambda start, end: numbers[start:end]


def _cut_lists(cut_items: Slicer, offsets: Numbers, start: int, end: int) -> Numbers:
    items, bounds = cut_items(offsets[start], offsets[end]), offsets[start : end + 1] - offsets[start]
    return np.fromiter((items[low:high] for low, high in pairwise(bounds.tolist())), object, end - start)


def _filler(name: str, rule: Rule, url: str, number: int) -> list[Any]:
    """The values for a record that lacks a feature."""
    if rule.shape is None:
        return []
    if rule.default is None:
        example = {name: example_default(rule)}
        raise InputError(
            f"{url} lacks {name!r} at record {number:,}. Say what to put there, as in defaults={example}, "
            "or leave the feature out with columns=[...]."
        )
    values = rule.default if rule.shape else [rule.default]
    return [value.encode() if isinstance(value, str) else value for value in values]
