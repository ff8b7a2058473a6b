"""All that the pipeline knows of an input format.

A `FileInput` stands for the data of a run, and lives in the parent. Opening it gives a `Table` of numbered
rows for the planner, and a `BatchReader` for the workers. A table describes any range of its rows as a
*place*, of a type of the format's own, and the reader turns a place into batches.

To test a format, add it to `INPUTS` in tests/inputs/test_contract.py, which checks the promises below.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

import pyarrow as pa

from tfr.arrays import CellsInText, Numbers
from tfr.batch import Batch, Tally
from tfr.dataset.manifest import InputFile, Skipped
from tfr.metadata.model import Column

Place = TypeVar("Place")
Made = TypeVar("Made", covariant=True)
Taken = TypeVar("Taken", contravariant=True)


class Table(Protocol[Made]):
    """Rows numbered from 0, bad ones included, in an order that the input alone decides."""

    rows: int
    profile: tuple[Numbers, Numbers]  # rising row numbers, from 0 to `rows`, and the bytes before each
    least_task_bytes: int  # reading less at a time is wasteful; 0 if it never is

    def locate(self, start: int, stop: int) -> Made:
        """Describe any range of one or more rows as a place, which is pickled into a task. Reads nothing."""

    def entrance(self, row: int) -> int:
        """The nearest row, at or before this one, at which reading can start cheaply."""


class Reader(Protocol[Taken, Made]):
    """The workers' side of a table. It is pickled, so it holds no open file or connection."""

    def read(self, place: Taken, counts: Sequence[int]) -> Iterator[Iterator[Made]]:
        """For each count in turn, yield an iterator over exactly the next so many rows of the place.

        The counts add up to the place's rows. The caller drains each inner iterator before it takes the
        next, or stops for good, so all may share one stream. A row gives the same values in any process,
        any number of times, and whatever place or batch it is in. If the input has changed, this raises.
        """


BatchReader = Reader[Place, Batch]


class Block(Protocol):
    """Neighbouring rows of one file, cut into cells."""

    url: str
    lines: Numbers  # where each row starts in the file, counted from 1
    size: int  # about the rows' bytes
    typed: bool  # whether its cells have types, or are all text as in CSV
    warnings: dict[str, str]  # as in `Tally`
    decimal: str | None  # the mark in the file's numbers, if it is known
    problems: dict[int, str]  # the reason for each row that is bad as a whole; its cells are empty

    def __getitem__(self, rows: slice) -> "Block":
        """One or more of its rows, from `rows.start` to `rows.stop`."""

    def fields(self, fields: Numbers) -> pa.Array:
        """The cells of some of `ColumnSet.fields`, row by row: large_binary, or if `typed`, any array."""

    def text(self, row: int) -> bytes:
        """A row as the file has it, for its reject."""


class TextBlock(Block, Protocol):
    """Any block that is not `typed`."""

    def in_text(self, fields: Numbers) -> CellsInText:
        """The same cells as `fields` gives, with no copy."""


class TypedBlock(Block, Protocol):
    """Any block that is `typed`."""

    def decoded(self, fields: Numbers, column: Column) -> pa.Array:
        """The same, with what a number stands for in its place, such as a label's name. For this column."""


class Opened(NamedTuple, Generic[Place]):
    """An input whose rows are counted."""

    tables: Mapping[str | None, Table[Place]]  # by split if files decide the splits, else under None
    reader: BatchReader[Place]
    file_rows: dict[str, int]  # by URL, in the order of the tables
    inputs: tuple[InputFile, ...] = ()
    skipped: Skipped = Skipped()
    known: Tally = Tally()  # counts of all rows that their batches don't give
    ranges: Mapping[str, list[tuple[int, int]]] = {}  # by URL, for files of which only some bytes are read
    unread: Mapping[str, Collection[str]] = {}  # by URL, the columns that a file names, and nothing reads

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables.values())
