"""Rows on their way from an input to a shard, and the counts and rejects that go with them."""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, Literal, NamedTuple, Protocol, Self, TypeVar, get_args

import msgspec
import numpy as np
import pyarrow as pa

from tfr.arrays import Mask, Numbers, valid_of
from tfr.features import TokenCounts

Change = Literal["truncated", "unknown", "reencoded", "rewritten"]  # how a column may alter a value
RejectKind = Literal["row", "missing", "value"]  # a malformed row, a missing `required` value, a bad value


class Features(NamedTuple):
    """Features of one type. Handling them together keeps wide tables fast."""

    names: tuple[str, ...]
    # Row by row, len(names) values each: int64, float32, large_binary, or a large_list of one of
    # these types. A null leaves the feature out of its record.
    values: pa.Array
    ranks: Numbers | None = None  # if set, sort keys that order the features within a record


class Reject(msgspec.Struct, frozen=True, omit_defaults=True):
    file: str
    line: int  # where the row starts, counted from 1
    column: str | None
    reason: str
    text: str
    kind: RejectKind | None = None
    append: str | None = None  # in the rejects file: the tag of the append that found it

    def __str__(self) -> str:
        column = f", column {self.column}" if self.column else ""
        return f"{self.file}, line {self.line}{column}: {self.reason}"


class Tally(msgspec.Struct, omit_defaults=True):
    """Counts and warnings about some rows. The tallies of all tasks add up to the tally of the run."""

    rejected: dict[str, int] = {}  # by input file
    missing: dict[str, int] = {}  # by feature
    missing_by_split: dict[str, int] = {}  # by "SPLIT/FEATURE"
    truncated: dict[str, int] = {}  # the rows with each `Change`, by column
    unknown: dict[str, int] = {}
    reencoded: dict[str, int] = {}
    rewritten: dict[str, int] = {}
    tokens: dict[str, TokenCounts] = {}  # by column
    source_rows: int = 0  # the input rows that went into a stage
    duplicates: int = 0
    doubtful: dict[str, int] = {}  # rows that are written but deserve a warning, by the warning's text
    warnings: dict[str, str] = {}  # the first warning of each column
    referenced: int = 0  # the sum of the hashes of all files that cells refer to
    checked_rows: list[Any] = []  # what the rows showed about the guessed types; see inputs/watch.py

    def add(self, other: "Tally") -> None:
        for field in ("rejected", "missing", "missing_by_split", *get_args(Change), "tokens", "doubtful"):
            counts = getattr(self, field)
            for key, count in getattr(other, field).items():
                counts[key] = counts[key] + count if key in counts else count
        self.source_rows += other.source_rows
        self.duplicates += other.duplicates
        self.checked_rows += other.checked_rows
        self.warnings = other.warnings | self.warnings
        self.referenced = (self.referenced + other.referenced) % 2**63

    def set_missing_of_split(self, split: str | None, missing: dict[str, int]) -> None:
        """Record the counts of missing values for one split."""
        if split is not None:
            self.missing_by_split |= {f"{split}/{name}": count for name, count in missing.items()}


def count_missing(features: list[Features], kept: Mask) -> dict[str, int]:
    """For each feature, count the kept rows that lack it."""
    missing: dict[str, int] = {}
    for names, values, _ in features:
        if values.null_count:
            rows, columns = np.divmod(np.flatnonzero(~valid_of(values)), len(names))
            counts = np.bincount(columns[kept[rows]], minlength=len(names)).tolist()
            missing |= {name: count for name, count in zip(names, counts, strict=True) if count}
    return missing


class Batch(NamedTuple):
    features: list[Features]  # with arbitrary values in bad rows
    kept: Mask  # false for bad rows and duplicates
    tally: Tally
    rejects: list[Reject]
    split_keys: list[Features]  # the values that decide each row's split, or with `splits.column` its name
    records: pa.Array | None = None  # set if the rows are records already, which are kept as they are
    # For `dedup`, the values to compare. For `record_per`, the values to group by and to sort by.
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
