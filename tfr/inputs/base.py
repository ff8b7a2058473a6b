"""What the planner knows of any rows, and what the conversion knows of any format's cells.

A `Table` describes any range of its rows as a *place*, which a worker's reader turns into records. The places
of input files are spans, and those of a shuffle's spill files are runs of buckets.

To test a format, add it to `INPUTS` in tests/inputs/test_contract.py, which checks the promises below.
"""

from collections.abc import Sequence
from typing import Protocol, Self, TypeVar

import pyarrow as pa

from tfr.arrays import CellsInText, Numbers
from tfr.columns.base import Parsed, Style
from tfr.columns.column import Column, Keys
from tfr.events import Note

RowRange = TypeVar("RowRange")
Made = TypeVar("Made", covariant=True)


class Table(Protocol[Made]):
    """Rows numbered from 0, bad ones included, in an order that the input alone decides."""

    rows: int
    profile: tuple[Numbers, Numbers]  # rising row numbers, from 0 to `rows`, and the bytes before each
    least_task_bytes: int  # reading less at a time is wasteful; 0 if it never is

    def locate(self, start: int, stop: int) -> Made:
        """Describe any range of one or more rows as a place, which is pickled into a task. Reads nothing."""

    def entrance(self, row: int) -> int:
        """The nearest row, at or before this one, at which reading can start cheaply."""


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

    def text(self, row: int, /) -> bytes:
        """A row as the file has it, for its reject."""


class TextBlock(Block, Protocol):
    """Any block that is not `typed`."""

    def in_text(self, fields: Numbers) -> CellsInText:
        """The same cells as `fields` gives, with no copy."""


class TypedBlock(Block, Protocol):
    """Any block that is `typed`."""

    def parsed(self, fields: Numbers, column: Column, style: Style, decode: bool) -> Parsed:
        """The same, cast to a column's type. With `decode`, a class label's number gives way to its name."""


class Evidence(Protocol):
    """What some rows show of the types that their columns need. It is the same in any order of the rows."""

    @property
    def sources(self) -> Sequence[str]:
        """Those whose cells it has to see."""

    def after(self, block: Block, fields: Numbers) -> Self:
        """With some more rows, in which `fields` are its sources. This object, if those add nothing."""

    def merged(self, other: Self) -> Self:
        """With what other rows have shown. This object, if that adds nothing."""

    def guess(self, notes: list[Note] | None = None) -> tuple[list[Keys], Keys]:
        """The narrowest columns that keep all those rows, and the keys of `convert` that they need."""
