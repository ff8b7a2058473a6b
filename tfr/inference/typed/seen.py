"""What the values at one path are. Whatever the order of the rows, adding them up gives the same."""

from typing import Literal

import msgspec
import numpy as np
import pyarrow as pa

from tfr import native
from tfr.arrays import Numbers
from tfr.columns.base import Style, parse_plain
from tfr.columns.numbers import needs_float64
from tfr.inference.cells import ColumnCells
from tfr.inference.dates import ISO, Formats, date_formats, shared

MOST_KEYS = 1000  # in an inner object; with more, the keys are data and not names
MOST_LEVELS = 20

Fact = Literal[
    # Kinds of values
    "bool", "int", "float", "text", "bytes", "time", "list", "object",
    "opaque",  # such as a map
    "null",  # or, of a key, an object that lacks it
    "nan",
    # Of numbers and times
    "untyped",  # has no dtype
    "wide",  # for float32
    "huge",  # an integer or a decimal that float64 may round
    "long",  # an integer past int64
    "fine",  # a time with nanoseconds
    # Of lists and objects
    "tensor",  # an array, even if it is flat
    "varies",  # no schema fixes its length or its keys
]  # fmt: skip


class Seen(msgspec.Struct, frozen=True):
    facts: frozenset[Fact] = frozenset()
    dtypes: frozenset[str] = frozenset()  # of its numbers, where the input has some
    formats: Formats | None = None  # of its text; None until that has a value
    lengths: frozenset[int] = frozenset()  # the least and the greatest of its lists
    items: "Seen | None" = None  # of its lists
    keys: "dict[str, Seen]" = {}  # of its objects
    first: tuple[int, ...] = ()  # orders the keys of an object by where each first came

    def merged(self, other: "Seen") -> "Seen":
        """What both show. That is this object if the other adds nothing."""
        facts, lengths = self.facts | other.facts, self.lengths | other.lengths
        keys = {} if "opaque" in facts else self._merged_keys(other)
        if len(keys) > MOST_KEYS and "varies" in facts:
            facts, keys = facts | {"opaque"}, {}
        formats = [own.formats for own in (self, other) if own.formats is not None]
        merged = Seen(
            facts,
            self.dtypes | other.dtypes,
            shared(formats[0], formats[-1]) if formats else None,
            frozenset([min(lengths), max(lengths)] if lengths else ()),
            self.items.merged(other.items) if self.items and other.items else self.items or other.items,
            keys,
            min(self.first or other.first, other.first or self.first),
        )
        return self if merged == self else merged

    def _merged_keys(self, other: "Seen") -> "dict[str, Seen]":
        keys = {}
        for key in self.keys | other.keys if self.keys or other.keys else ():
            one, another = (
                own.keys.get(key, GAP if "object" in own.facts else NOTHING) for own in (self, other)
            )
            keys[key] = one.merged(another)
        return keys


NOTHING, GAP = Seen(), Seen(frozenset(["null"]))


def of_numbers(numbers: Numbers, is_exact: bool) -> set[Fact]:
    """What the sizes of some numbers tell. Integers and decimals are exact, and floats are not."""
    sizes = np.abs(numbers, dtype=np.float64)
    found: dict[Fact, object] = {
        "wide": needs_float64(sizes).any(),
        "huge": is_exact and (sizes >= 2**53).any(),
    }
    return {fact for fact, holds in found.items() if holds}


def formats_of(texts: pa.Array, known: Formats | None) -> Formats | None:
    """Those of the `known` formats of dates that read some more texts."""
    if known == (ISO,) and native.kernel and not len(parse_plain(texts, "time", Style())[2]):
        return known
    cells = ColumnCells(texts, np.zeros(len(texts), int), 1)
    return (
        date_formats(cells, np.ones(1, bool), {0: known} if known else {}).get(0, ())
        if cells.values[0]
        else known
    )
