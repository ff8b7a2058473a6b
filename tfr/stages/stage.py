"""The interface of a stage: a step before the shuffle that turns rows into a different number of records.

A stage handles each *bundle* alone. As in Beam, a bundle is a fixed range of input rows. Only the input
decides where bundles begin, so the records don't depend on the number of workers.
"""

from collections.abc import Iterator
from typing import Literal, Protocol

from tfr.batch import Batch, Tally


class Processor(Protocol):
    """Runs a stage on one split of one bundle. Its output must not depend on the size of the batches."""

    def add(self, batch: Batch) -> Iterator[Batch]:
        """Take the good rows of a batch, and yield the records that no later row can change."""

    def finish(self) -> Iterator[Batch]:
        """Yield the remaining records."""


class Stage(Protocol):
    """Turns rows into a different number of records. It is pickled for the workers."""

    @property
    def name(self) -> Literal["pack"]:
        """The stage's name in the event `Began`."""

    @property
    def bundle_bytes(self) -> int:
        """The approximate size of a bundle, in bytes of input."""

    @property
    def empty_error(self) -> str:
        """The error message for an input that gives no records."""

    def start(self) -> Processor:
        """Return a new processor."""

    def forecast(self, tokens: int, records: int) -> int:
        """Predict the number of records, from the tokens and records of samples scaled to the table."""

    def check(self, tally: Tally, records: int) -> None:
        """Raise unless the counts of a whole run show that nothing was lost."""
