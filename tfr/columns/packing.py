"""Settings and checks for the key `pack`, on a `tokens` column or on lists of ready-made token ids."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.columns.column import Column
from tfr.columns.documents import Documents
from tfr.columns.types.lists import NumberList
from tfr.columns.types.tokens import Tokens
from tfr.errors import UsageError
from tfr.features import Feature, TokenizerFacts
from tfr.words import some

SEGMENTS, POSITIONS = "segment_ids", "positions"  # the parts that packing makes


class Packing(NamedTuple):
    column: str  # the column whose tokens are counted
    method: Literal["concat", "whole"]
    length: int
    features: dict[str, str]  # the feature name of each part that is written
    pads: dict[str, float]  # the pad value by part; 0 for parts that are not listed
    lists: tuple[NumberList, ...] = ()  # the packed list columns; empty for a `tokens` column


def packing_of(written: Sequence[Column], tokenizers: Mapping[str, TokenizerFacts]) -> Packing | None:
    if not (packed := packed_columns(written)):
        return None
    first, lists = packed[0], tuple(column for column in packed if isinstance(column, NumberList))
    assert first.pack
    assert first.length
    if isinstance(first, Tokens):
        features, pads = first.token_features, dict[str, float](input_ids=tokenizers[first.name].pad or 0)
    else:
        features = {name: name for name in (*(column.name for column in lists), SEGMENTS, POSITIONS)}
        pads = {column.name: column.pad_value for column in lists}
    return Packing(first.name, first.pack, first.length, features, pads, lists)


def added_features(written: Sequence[Column]) -> list[Feature]:
    """The features that packing adds to lists. A `tokens` column already includes them."""
    length = next(
        (column.length for column in packed_columns(written) if isinstance(column, NumberList)), None
    )
    return [Feature(name, "int_list", "int64", (length,)) for name in (SEGMENTS, POSITIONS) if length]


def check_packing(written: Sequence[Column]) -> None:
    """Raise unless all columns can go into packed records."""
    if not (packed := packed_columns(written)):
        return
    first, remedy = packed[0], 'the key "skip": true'
    alike = [first]
    if isinstance(first, NumberList):
        keys = first.pack, first.length, first.truncate
        alike = [c for c in packed if isinstance(c, NumberList) and (c.pack, c.length, c.truncate) == keys]
        remedy = f"the same `pack`, `length` and `truncate` if it is a list of numbers, or else {remedy}"
        for name in sorted({SEGMENTS, POSITIONS}.intersection(column.name for column in written)):
            raise UsageError(f"Packing makes the feature {name!r}. Rename that column, or give it `skip`.")
    names = {column.name for column in alike}
    if others := [repr(column.name) for column in written if column.name not in names]:
        raise UsageError(
            f"Column {first.name!r:.80} has `pack`, which puts several rows in one record, so no other "
            f"column can be written. Give {some(others, 3):.200} {remedy}."
        )


def documents_of(values: Sequence[pa.Array], packing: Packing) -> Documents:
    """Truncate all lists of a row to the same length. A missing list counts as empty."""
    first, length = packing.lists[0], packing.length
    full_lengths, *others = (np.diff(arrays.offsets_of(lists)) * arrays.valid_of(lists) for lists in values)
    bad: dict[int, str] = {}
    for column, lengths in zip(packing.lists[1:], others, strict=True):
        for row in np.flatnonzero(lengths != full_lengths).tolist():
            counts = f"the list has {full_lengths[row]} values, and {column.name!r:.80} has {lengths[row]}"
            bad.setdefault(row, f"{counts}. Lists that are packed together must have the same length")
    kept = full_lengths.copy() if packing.method == "concat" else np.minimum(full_lengths, length)
    for row in () if first.truncate else np.flatnonzero(kept < full_lengths).tolist():
        reason = (
            f"the list has {full_lengths[row]} values, and `length` is {length} (`truncate` would cut it)"
        )
        bad.setdefault(row, reason)
    kept[list(bad)] = 0
    skipped, parts = (full_lengths - kept) * (first.truncate == "start" and kept > 0), {}
    for column, lists in zip(packing.lists, values, strict=True):
        items = arrays.join_ranges(
            arrays.numbers_of(lists.values), arrays.offsets_of(lists)[:-1] + skipped, kept
        )
        parts[column.name] = arrays.lists(arrays.offsets_from(kept), arrays.to_arrow(items))
    doubtful = {"that have no value, and so are in no record": full_lengths == 0}
    return Documents(parts, kept, np.zeros_like(kept), full_lengths - kept, doubtful, bad)


def packed_columns(written: Sequence[Column]) -> list[Tokens | NumberList]:
    return [column for column in written if isinstance(column, Tokens | NumberList) and column.pack]
