"""A summary of the values at one path, such as `meta.lang`. Summaries can be merged in any order."""

from typing import Literal

import msgspec
import numpy as np
import pyarrow as pa

from tfr import native
from tfr.arrays import Numbers
from tfr.columns.base import Style, parse_plain
from tfr.columns.numbers import needs_float64
from tfr.inference.cells import ColumnCells
from tfr.inference.dates import ISO, Formats, common_formats, date_formats

MAX_KEYS = 1000  # in an inner object; with more, the keys are data and not names
MAX_LEVELS = 20

Fact = Literal[
    # Kinds of values
    "bool", "int", "float", "text", "bytes", "time", "list", "object",
    "opaque",  # such as a map
    "null",  # or a key that some object lacks
    "nan",
    # Facts about numbers and times
    "untyped",  # has no dtype
    "wide",  # needs float64
    "huge",  # an integer or a decimal that float64 may round
    "long",  # an integer past int64
    "fine",  # a time with nanoseconds
    # Facts about lists and objects
    "tensor",  # an array, even if it is flat
    "varies",  # no schema fixes its length or its keys
]  # fmt: skip


class Summary(msgspec.Struct, frozen=True):
    facts: frozenset[Fact] = frozenset()
    dtypes: frozenset[str] = frozenset()  # of the numbers, if the input has dtypes
    formats: Formats | None = None  # the date formats that fit the text; None until there is some text
    lengths: frozenset[int] = frozenset()  # of the shortest and the longest list
    items: "Summary | None" = None  # of the lists' items
    keys: "dict[str, Summary]" = {}  # of the objects' values, by key
    first: tuple[int, ...] = ()  # where this key first occurred, which orders the columns

    def merged(self, other: "Summary") -> "Summary":
        """Combine two summaries. Return `self` if `other` adds nothing."""
        facts, lengths = self.facts | other.facts, self.lengths | other.lengths
        keys = {} if "opaque" in facts else self._merged_keys(other)
        if len(keys) > MAX_KEYS and "varies" in facts:
            facts, keys = facts | {"opaque"}, {}
        formats = [side.formats for side in (self, other) if side.formats is not None]
        merged = Summary(
            facts,
            self.dtypes | other.dtypes,
            common_formats(formats[0], formats[-1]) if formats else None,
            frozenset([min(lengths), max(lengths)] if lengths else ()),
            self.items.merged(other.items) if self.items and other.items else self.items or other.items,
            keys,
            min(self.first or other.first, other.first or self.first),
        )
        return self if merged == self else merged

    def _merged_keys(self, other: "Summary") -> "dict[str, Summary]":
        keys = {}
        for key in self.keys | other.keys if self.keys or other.keys else ():
            one, another = (
                side.keys.get(key, GAP if "object" in side.facts else EMPTY) for side in (self, other)
            )
            keys[key] = one.merged(another)
        return keys


EMPTY, GAP = Summary(), Summary(frozenset(["null"]))


def number_facts(numbers: Numbers, is_exact: bool) -> set[Fact]:
    """Return the facts "wide" and "huge", if they apply. `is_exact` is true for integers and decimals."""
    sizes = np.abs(numbers, dtype=np.float64)
    found: dict[Fact, object] = {
        "wide": needs_float64(sizes).any(),
        "huge": is_exact and (sizes >= 2**53).any(),
    }
    return {fact for fact, holds in found.items() if holds}


def formats_of(texts: pa.Array, known: Formats | None) -> Formats | None:
    """Return the `known` date formats that also parse these texts. If `known` is None, try all formats."""
    if known == (ISO,) and native.kernel and not len(parse_plain(texts, "time", Style())[2]):
        return known
    cells = ColumnCells(texts, np.zeros(len(texts), int), 1)
    return (
        date_formats(cells, np.ones(1, bool), {0: known} if known else {}).get(0, ())
        if cells.values[0]
        else known
    )
