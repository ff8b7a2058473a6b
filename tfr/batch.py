"""Rows on their way from an input to a shard, and what is reported of them."""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, Literal, NamedTuple, Protocol, Self, TypeVar, get_args

import msgspec
import numpy as np
import pyarrow as pa

from tfr.arrays import Mask, Numbers, valid_of
from tfr.features import TokenCounts

Change = Literal["truncated", "unknown", "reencoded", "rewritten"]  # what a column's keys may do to a value
Fault = Literal["row", "missing", "value"]  # a bad row as a whole, a `required` value, or one that is wrong


class Features(NamedTuple):
    """Features of one type. Handling them together keeps wide tables fast."""

    names: tuple[str, ...]
    # Row by row, len(names) values each: int64, float32, large_binary, or a large_list of one of
    # them. A null leaves the feature out of its record.
    values: pa.Array
    ranks: Numbers | None = None  # all of a record's features are sorted by these, if they have some


class Reject(msgspec.Struct, frozen=True, omit_defaults=True):
    file: str
    line: int  # where the row starts, counted from 1
    column: str | None
    reason: str
    text: str
    kind: Fault | None = None
    append: str | None = None  # in the rejects file: the tag of the append that found it

    def __str__(self) -> str:
        column = f", column {self.column}" if self.column else ""
        return f"{self.file}, line {self.line}{column}: {self.reason}"


class Tally(msgspec.Struct, omit_defaults=True):
    """What is worth knowing of some rows, beyond their records."""

    rejected: dict[str, int] = {}  # by input file
    missing: dict[str, int] = {}  # by feature
    missing_by_split: dict[str, int] = {}  # by "SPLIT/FEATURE"
    truncated: dict[str, int] = {}  # the rows with each `Change`, by column
    unknown: dict[str, int] = {}
    reencoded: dict[str, int] = {}
    rewritten: dict[str, int] = {}
    tokens: dict[str, TokenCounts] = {}  # by column
    source_rows: int = 0  # that went into a stage
    duplicates: int = 0
    doubtful: dict[str, int] = {}  # rows that are written but worth a warning, by its words
    warnings: dict[str, str] = {}  # the first for each column
    referenced: int = 0  # the sum of the hashes of all files that cells name
    sightings: list[Any] = []  # for the check of a guess; see inputs/watch.py

    def add(self, other: "Tally") -> None:
        for field in ("rejected", "missing", "missing_by_split", *get_args(Change), "tokens", "doubtful"):
            counts = getattr(self, field)
            for key, count in getattr(other, field).items():
                counts[key] = counts[key] + count if key in counts else count
        self.source_rows += other.source_rows
        self.duplicates += other.duplicates
        self.sightings += other.sightings
        self.warnings = other.warnings | self.warnings
        self.referenced = (self.referenced + other.referenced) % 2**63

    def note_split(self, split: str | None, missing: dict[str, int]) -> None:
        """Say how many of the `missing` values are in one split."""
        if split is not None:
            self.missing_by_split |= {f"{split}/{name}": count for name, count in missing.items()}


def count_missing(features: list[Features], kept: Mask) -> dict[str, int]:
    """By feature, how many of some rows lack it."""
    missing: dict[str, int] = {}
    for names, values, _ in features:
        if values.null_count:
            rows, places = np.divmod(np.flatnonzero(~valid_of(values)), len(names))
            counts = np.bincount(places[kept[rows]], minlength=len(names)).tolist()
            missing |= {name: count for name, count in zip(names, counts, strict=True) if count}
    return missing


class Batch(NamedTuple):
    features: list[Features]  # with arbitrary values in bad rows
    kept: Mask  # false for bad rows and duplicates
    tally: Tally
    rejects: list[Reject]
    split_keys: list[Features]  # the values that decide each row's split, or with `splits.column` its name
    records: pa.Array | None = None  # set if the rows are records already, which are kept as they are
    # For `dedup`, the values that it names. For `record_per`, the group and the order.
    keys: Sequence[Features] = ()


class Encoded(NamedTuple):
    records: pa.Array  # a framed record for each row; empty for a bad one
    tally: Tally
    rejects: list[Reject]


class Sliceable(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice, /) -> Self: ...


S = TypeVar("S", bound=Sliceable)


class Cutter(Generic[S]):
    """Hands out a stream of blocks by row count, cutting blocks where needed."""

    def __init__(self, blocks: Iterator[S]) -> None:
        self._blocks = blocks
        self._rest: S | None = None

    def take(self, rows: int) -> Iterator[S]:
        while rows:
            block = next(self._blocks) if self._rest is None else self._rest
            self._rest = None
            if len(block) > rows:
                block, self._rest = block[:rows], block[rows:]
            rows -= len(block)
            if len(block):
                yield block
