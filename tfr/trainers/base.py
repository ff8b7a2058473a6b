"""`Trainer`: a program that reads datasets. Each says what it needs, and how to point it at a dataset."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

import pyarrow as pa

from tfr.arrays import Numbers
from tfr.batch import Features
from tfr.columns.base import ImageFacts
from tfr.columns.column import Column
from tfr.columns.vocabulary import Vocabulary
from tfr.features import Feature

Use = Literal["train", "eval"]


class Contents(NamedTuple):
    """What the records of a dataset hold."""

    features: Sequence[Feature]  # empty if unknown
    columns: Sequence[Column]  # the written columns; empty if records are copied unchanged
    stored: Sequence[Feature] = ()  # the features of the input shards, if a manifest lists them


class Demands(NamedTuple):
    """What each record must hold. A row that doesn't is bad."""

    document: str  # a feature that must not be missing or an empty list
    all_ones: tuple[str, ...] = ()  # masks that the trainer ignores, so they must be all ones


class GroupedRecords(NamedTuple):
    """The records that `record_per` built from some groups."""

    numbers: Numbers  # the input row number of each record's first row
    values: Mapping[str, pa.Array]  # by feature
    images: Mapping[str, Mapping[int, ImageFacts]]  # by column and record
    vocabularies: Mapping[str, Vocabulary]  # of the lists


class Target(NamedTuple):
    """A finished dataset, for which a trainer prints its instructions."""

    folder: str  # an absolute path, or a URL
    splits: Mapping[Use, str | None]  # at least one, and training comes first
    globs: Mapping[str | None, str]  # the shards' glob by split; the key is None without splits
    index_path: Callable[[str], str]  # from a shard's name to the path of its index in `folder`
    contents: Contents
    tokenizers: Mapping[str, str]  # by column: a name on the hub or a folder, where one is known

    @property
    def split(self) -> str | None:
        """The split to show in an example."""
        return next(iter(self.splits.values()))


class Trainer(ABC):
    title: ClassVar[str]
    settings: ClassVar[Mapping[str, str | bool]]  # keys of `convert`
    reads: ClassVar[str]  # the reason for `settings`, worded to follow `title` in a message
    has_demands: ClassVar[bool] = False  # demands reject rows, so the trainer enters the fingerprint
    added_features: ClassVar[tuple[Feature, ...]] = ()

    def renamed(self, columns: Sequence[Column]) -> Mapping[str, Column]:
        """The written columns that the trainer needs under fixed names, by their old names."""
        return {}

    def added(self, records: GroupedRecords) -> list[Features]:
        """The values of `added_features`."""
        return []

    def files(self, vocabularies: Mapping[str, pa.Array]) -> dict[str, bytes]:
        """The content of the extra files that the trainer needs beside the shards, by path."""
        return {}

    def check(self, columns: Sequence[Column]) -> None:
        """Raise `UsageError` if a column has a key that gives records which the trainer would misread."""
        return

    def demands(self, contents: Contents) -> Demands | None:
        """Return what each record must hold. Raise `UsageError` if the trainer would misread them all."""
        return None

    @abstractmethod
    def lines(self, target: Target) -> list[str]:
        """The code or the config that reads a dataset."""
