"""What the pipeline needs of any source of rows: text files, a DataFrame, or spill files."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.batch import Batch, Reject, Tally
from tfr.manifest import Input, Skipped
from tfr.records.encode import encode
from tfr.records.frame import frame


class Table(Protocol):
    """Numbered rows, as the planner sees them."""

    rows: int
    profile: tuple[Numbers, Numbers]  # some row numbers, from 0 to `rows`, and the bytes before each
    least_task_bytes: int  # reading less at a time is wasteful

    def locate(self, start: int, stop: int) -> Any:
        """A small description of these rows, for the table's reader."""

    def entrance(self, row: int) -> int:
        """The nearest row, at or before this one, at which reading can start cheaply."""


class BatchReader(Protocol):
    def read(self, place: Any, counts: Sequence[int]) -> Iterator[Iterator[Batch]]:
        """For each count in turn, batches that hold the next so many rows of the place."""


class Encoded(NamedTuple):
    records: pa.Array  # a framed record for each row; empty for a bad one
    tally: Tally
    rejects: list[Reject]


class RecordReader(Protocol):
    def read(self, place: Any, counts: Sequence[int]) -> Iterator[Iterator[Encoded]]: ...


class Encoder(NamedTuple):
    """Makes a `RecordReader` of a `BatchReader`."""

    batches: BatchReader

    def read(self, place: Any, counts: Sequence[int]) -> Iterator[Iterator[Encoded]]:
        return (map(encode_batch, batches) for batches in self.batches.read(place, counts))


class Opened(NamedTuple):
    """An input whose rows are counted."""

    tables: dict[str | None, Table]  # by split, if files decide the splits
    reader: BatchReader
    file_rows: dict[str, int]  # by URL
    inputs: tuple[Input, ...] = ()
    skipped: Skipped = Skipped()

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables.values())


def encode_batch(batch: Batch) -> Encoded:
    records = frame(encode(batch.features, len(batch.kept)))
    if batch.rejects:
        lengths = np.diff(arrays.offsets_of(records)) * batch.kept
        kept = records.filter(arrays.to_arrow(batch.kept))
        records = arrays.binary(arrays.offsets_from(lengths), arrays.bytes_of(kept))
    return Encoded(records, batch.tally, batch.rejects)


def bytes_before(table: Table, rows: Any) -> Any:
    return np.interp(rows, *table.profile)


def size_of(table: Table) -> int:
    return int(table.profile[1][-1])
