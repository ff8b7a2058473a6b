"""The interfaces of every input: `Table` for the planner, and `Block` for the conversion.

A `Table` describes any range of its rows as a *row range*, which a worker's reader turns into records. For
input files, a row range is a list of spans. For a shuffle's spill files, it is a range of keys.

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
RowRange_co = TypeVar("RowRange_co", covariant=True)


class Table(Protocol[RowRange_co]):
    """Rows numbered from 0, including bad rows. Their order depends only on the input."""

    rows: int
    profile: tuple[Numbers, Numbers]  # ascending row numbers, from 0 to `rows`, and the bytes before each
    least_task_bytes: int  # a smaller task would waste work; 0 if there is no such limit

    def locate(self, start: int, stop: int) -> RowRange_co:
        """Describe one or more rows as a row range, which is pickled into a task. Reads nothing."""

    def seek_point_before(self, row: int) -> int:
        """The nearest row, at or before `row`, at which reading can start cheaply."""


class Block(Protocol):
    """Consecutive rows of one file, cut into cells."""

    url: str
    lines: Numbers  # the line on which each row starts, counted from 1
    size: int  # approximate, in bytes
    typed: bool  # whether its cells have types, or are all text as in CSV
    warnings: dict[str, str]  # as in `Tally`
    decimal: str | None  # the file's decimal mark, if it is known
    problems: dict[int, str]  # the reason for each row that is bad as a whole; its cells are empty

    def __getitem__(self, rows: slice) -> "Block":
        """A block of the rows from `rows.start` to `rows.stop`. The slice is never empty."""

    def fields(self, fields: Numbers) -> pa.Array:
        """The cells of some of `ColumnSet.fields`, row by row: large_binary, or if `typed`, any array."""

    def text(self, row: int, /) -> bytes:
        """A row as it is written in the file, for the list of rejects."""


class TextBlock(Block, Protocol):
    """Any block that is not `typed`."""

    def in_text(self, fields: Numbers) -> CellsInText:
        """The same cells that `fields` returns, without a copy."""


class TypedBlock(Block, Protocol):
    """Any block that is `typed`."""

    def parsed(self, fields: Numbers, column: Column, style: Style, decode: bool) -> Parsed:
        """The cells of `fields`, cast to a column's type. `decode` turns class numbers into names."""


class Evidence(Protocol):
    """What the rows seen so far show about their columns' types. The order of the rows doesn't matter."""

    @property
    def sources(self) -> Sequence[str]:
        """The names of the input columns that the evidence has to see."""

    def after(self, block: Block, fields: Numbers) -> Self:
        """Add a block in which `fields` are the `sources`. Return `self` if it shows nothing new."""

    def merged(self, other: Self) -> Self:
        """Add the evidence of other rows. Return `self` if it shows nothing new."""

    def guess(self, notes: list[Note] | None = None) -> tuple[list[Keys], Keys]:
        """The narrowest columns that fit all rows seen, and the keys of `convert` that they need."""


def problems_in(problems: dict[int, str], rows: slice | range) -> dict[int, str]:
    """The problems of some consecutive rows of a block, numbered from the first of these rows."""
    return {row - rows.start: why for row, why in problems.items() if rows.start <= row < rows.stop}
