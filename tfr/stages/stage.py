"""A step between the input and the shuffle: batches go in, and other batches come out with its counts."""

from collections.abc import Iterator
from typing import Literal, Protocol

from tfr.batch import Batch, Tally


class Flow(Protocol):
    """A stage at work on one split of one lot. What comes out doesn't depend on the size of the batches."""

    def add(self, batch: Batch) -> Iterator[Batch]:
        """Take the rows that a batch keeps, and yield the records that no later row can change."""

    def finish(self) -> Iterator[Batch]:
        """Yield the other records."""


class Stage(Protocol):
    """Turns rows into another number of records. It is pickled for the workers."""

    @property
    def name(self) -> Literal["pack"]:
        """As in the event `Began`."""

    @property
    def bundle_bytes(self) -> int:
        """About how much of the input one flow sees."""

    @property
    def nothing(self) -> str:
        """The error for an input that gives no record."""

    def start(self) -> Flow:
        """A new flow."""

    def forecast(self, tokens: int, records: int) -> int:
        """The records of a table, given what small samples would come to if they were all of it."""

    def check(self, tally: Tally, records: int) -> None:
        """Raise unless the counts of a whole run show that nothing was lost."""
