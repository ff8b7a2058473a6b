"""The `Evidence` of JSON, and of the dicts that `tfr.write` is given."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from tfr import arrays
from tfr.arrays import CellsInText, Numbers
from tfr.columns.column import Keys
from tfr.events import Note
from tfr.inference.dates import Formats, may_be_date
from tfr.inference.typed.columns import columns_of, tensor_summary, too_many_columns
from tfr.inference.typed.summary import EMPTY, MAX_KEYS, MAX_LEVELS, Fact, Summary, formats_of, number_facts
from tfr.inputs.base import Block
from tfr.inputs.objects import flat
from tfr.inputs.objects.block import ObjectBlock
from tfr.inputs.objects.flat import FlatBlock
from tfr.metadata.model import MAX_COLUMNS

_KINDS: dict[type, Fact] = {
    type(None): "null",
    bool: "bool",
    int: "int",
    str: "text",
    bytes: "bytes",
    datetime: "time",
    list: "list",
    dict: "object",
}
_FLAT_KINDS: list[tuple[int, list[Fact]]] = [
    (flat.ABSENT, ["null"]),
    (flat.NULL, ["null"]),
    (flat.BOOL, ["bool", "untyped"]),
    (flat.INT, ["int", "untyped"]),
    (flat.FLOAT, ["untyped"]),
    (flat.TEXT, ["text"]),
]


@dataclass(frozen=True)
class ObjectEvidence:
    files: Mapping[str, int]  # each file's index, by URL
    summary: Summary = EMPTY
    sources: Sequence[str] = ()  # empty, since this evidence looks at whole rows

    def after(self, block: Block, fields: Numbers) -> "ObjectEvidence":
        assert isinstance(block, ObjectBlock | FlatBlock)
        position = self.files[block.url], int(block.lines[0]), block.offset
        if isinstance(block, FlatBlock):
            keys = _flat_keys(block, self.summary, position)
        else:
            keys = _keys(list(filter(None, block.whole)), self.summary, position, 0)
        if not keys:
            return self
        return self.merged(replace(self, summary=Summary(keys=keys)))

    def merged(self, other: "ObjectEvidence") -> "ObjectEvidence":
        summary = self.summary.merged(other.summary)
        if len(summary.keys) > MAX_COLUMNS:
            raise too_many_columns()
        return self if summary is self.summary else replace(self, summary=summary)

    def guess(self, notes: list[Note] | None = None) -> tuple[list[Keys], Keys]:
        return columns_of(self.summary, [] if notes is None else notes), {}


def _keys(
    objects: list[dict[Any, Any]], known: Summary, position: tuple[int, ...], level: int
) -> dict[str, Summary]:
    """Summarise each key's values, skipping tests that `known` decides. `position` is the block's start."""
    keys = {}
    for number, (key, values) in enumerate(_by_key(objects).items()):
        gap = [None] * (len(values) < len(objects))
        keys[key] = _summarise(
            values + gap if gap else values, known.keys.get(key, EMPTY), position, level + 1, number
        )
    return keys


def _flat_keys(block: FlatBlock, known: Summary, position: tuple[int, ...]) -> dict[str, Summary]:
    """Like `_keys`, for a block that the kernel parsed. Keys that add nothing to `known` are left out."""
    kinds = np.delete(block.kinds, list(block.problems), axis=0) if block.problems else block.kinds
    found, keys = np.bitwise_or.reduce(1 << kinds, axis=0).tolist(), {}
    for key, column in block.keys.items():
        kind_bits, old = found[column], known.keys.get(key, EMPTY)
        if kind_bits == 1 << flat.ABSENT:
            continue
        facts, formats = (
            {fact for kind, facts in _FLAT_KINDS if kind_bits >> kind & 1 for fact in facts},
            None,
        )
        for kind, dtype in ((flat.INT, np.int64), (flat.FLOAT, np.float64)):
            if kind_bits >> kind & 1:
                numbers = block.cells[:, column, 0].view(dtype)
                # Null and absent cells are 0, so they need not be filtered out.
                is_pure = not kind_bits & ~(1 << kind | 1 << flat.NULL | 1 << flat.ABSENT)
                facts |= _numbers(
                    numbers if is_pure and kind == flat.INT else numbers[block.kinds[:, column] == kind]
                )
        if kind_bits >> flat.TEXT & 1:
            formats = () if old.formats == () else _flat_formats(block, column, old.formats)
        if not (facts <= old.facts and formats in (None, old.formats) and old.first <= (*position, column)):
            keys[key] = Summary(frozenset(facts), formats=formats, first=(*position, column))
    return keys


def _flat_formats(block: FlatBlock, column: int, known: Formats | None) -> Formats | None:
    texts = CellsInText(block.data, block.cells[block.kinds[:, column] == flat.TEXT, column], 2).gather()
    return formats_of(texts, known) if may_be_date(texts[0].as_py().decode()) else ()


def _numbers(numbers: Numbers) -> set[Fact]:
    if numbers.dtype.kind == "i":
        return (
            number_facts(numbers, is_exact=True)
            if max(-int(numbers.min()), numbers.max()) >= 2**23
            else set()
        )
    gaps = np.isnan(numbers)
    found: dict[Fact, object] = {"nan": gaps.any(), "float": not gaps.all()}
    return {fact for fact, holds in found.items() if holds} | number_facts(numbers, is_exact=False)


def _by_key(objects: list[dict[Any, Any]]) -> dict[Any, list[Any]]:
    if objects and set(map(len, objects)) == {len(objects[0])}:
        try:  # twice as fast if all objects have the same keys
            return {key: list(map(itemgetter(key), objects)) for key in objects[0]}
        except KeyError:
            pass
    values = defaultdict(list)
    for key, value in chain.from_iterable(map(dict.items, objects)):
        values[key].append(value)
    return values


def _summarise(
    values: list[Any], known: Summary, position: tuple[int, ...], level: int, number: int = 0
) -> Summary:
    first, kinds = (*position, number), set(map(type, values))
    if level > MAX_LEVELS or "opaque" in known.facts:
        return Summary(frozenset(["opaque"]), first=first)
    facts = {_KINDS.get(kind, "opaque") for kind in kinds - {float, np.ndarray}}
    found = Summary(first=first)
    parts: dict[str, Any] = {}
    for kind in kinds & {bool, int, float, str, list, dict, np.ndarray}:
        of_kind: list[Any] = values if len(kinds) == 1 else [value for value in values if type(value) is kind]
        if kind is str:
            parts["formats"] = _formats(of_kind, known.formats)
        elif kind is list:
            lengths = set(map(len, of_kind))
            parts["lengths"] = frozenset([min(lengths), max(lengths)])
            parts["items"] = _summarise(
                list(chain.from_iterable(of_kind)), known.items or EMPTY, position, level + 1
            )
            facts.add("varies")
        elif kind is dict:
            keys = set().union(*of_kind)
            if len(keys) > MAX_KEYS or set(map(type, keys)) - {str}:
                facts.add("opaque")
            else:
                parts["keys"] = _keys(of_kind, known, position, level)
            facts.add("varies")
        elif kind is np.ndarray:
            for dtype, shape in {(array.dtype.name, array.shape) for array in of_kind}:
                found = found.merged(tensor_summary(dtype, shape))
        else:
            facts |= {"untyped", *(_floats(of_kind) if kind is float else _integers(of_kind))}
    summary = Summary(frozenset(facts), first=first, **parts)
    return summary.merged(found) if found.facts else summary


def _integers(values: list[int]) -> set[Fact]:
    low, high = min(values), max(values)
    if low > -(2**23) and high < 2**23:
        return set()
    if low < -(2**63) or high >= 2**63:
        return {"long", "huge", "wide"}
    return number_facts(np.array(values), is_exact=True)


def _floats(values: list[float]) -> set[Fact]:
    # The norm is the quickest way to find that all are finite and small.
    if math.hypot(*values) < 2**23 and min(map(abs, filter(None, values)), default=1) > 1e-30:
        return {"float"}
    return _numbers(np.array(values))


def _formats(texts: list[str], known: Formats | None) -> Formats | None:
    if known == () or not may_be_date(texts[0]):
        return ()
    return formats_of(arrays.binary_from([text.encode(errors="replace") for text in set(texts)]), known)
