"""A `Trainer` is a program that reads datasets: what it needs, what it would misread, and how to point it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from tfr.columns.column import Column
from tfr.features import Feature


class Contents(NamedTuple):
    """What the records of a dataset hold."""

    features: Sequence[Feature]  # none if they are not known
    columns: Sequence[Column]  # those that are written; none if records pass as they are


class Target(NamedTuple):
    """A dataset that is in place."""

    folder: str  # an absolute path, or a URL
    globs: Mapping[str | None, str]  # by split, or under None: the names of its shards
    contents: Contents
    tokenizers: Mapping[str, str]  # by column: a name on the hub or a folder, where one is known

    @property
    def training_split(self) -> str | None:
        return "train" if "train" in self.globs else next(iter(self.globs))


class Trainer(ABC):
    title: ClassVar[str]
    settings: ClassVar[Mapping[str, str | bool]]  # keys of `convert`
    reads: ClassVar[str]  # the reason for those, as it goes on after the title
    needs_a_feature: ClassVar[bool] = False  # then `needed` can make bad rows, and so shapes a dataset

    def check(self, columns: Sequence[Column]) -> None:
        """Raise `UsageError` for a key of a written column that makes records which it would misread."""
        return

    def needed(self, contents: Contents) -> str | None:
        """The feature that no record may lack. Raise `UsageError` for records that it would misread."""
        return None

    @abstractmethod
    def lines(self, target: Target) -> list[str]:
        """The code or the config that reads a dataset."""
