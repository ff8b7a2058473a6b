"""Facts about the cells of CSV columns, found with the same parsers that will convert them.

Each fact says "some cell is ...": "no date" means that some cell is not a date. So a fact can only change
from false to true, and the order of the rows doesn't matter.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import numpy as np
import pyarrow as pa

from tfr import arrays, native
from tfr.arrays import Mask, Numbers
from tfr.columns.base import Style, holding, parse_plain
from tfr.columns.column import Column
from tfr.columns.numbers import CODE, needs_float64, parse_numbers
from tfr.columns.types.boolean import Bool
from tfr.columns.types.lists import FloatList, IntList, StrList
from tfr.inference.cells import ColumnCells
from tfr.inference.dates import ISO, Formats, common_formats, date_formats
from tfr.inputs.base import TextBlock

Fact = Literal[
    "value",
    "gap",  # a missing value
    "code",  # such as 007
    "power",  # such as 12E3, which may be a code too
    "exponent",  # a signed exponent or a decimal mark, as in 1e+05 or 1.2E4; then 12E3 is a number too
    ".",
    ",",
    "no date",
    "no bool",
    "true",  # as a word, not as 1; likewise the next two
    "false",
    "short bool",  # such as y or no
    "no brackets",
    "no digits",  # not just numbers and spaces
    "spaced",  # numbers with spaces between them that can't be thousands separators
    "float-like",
    "no int_list",
    "no float_list",
    "no str_list",
]
# These facts are kept once for each decimal mark.
NumberFact = Literal[
    "number",
    "no number",
    "grouped",  # clearly has a space or an apostrophe as a thousands separator
    "loosely grouped",  # has such a character between digits, but may be a phone number
    "fraction",  # not an int64: has a fraction, or is too large
    "wide",  # needs float64
    "huge",  # an integer that float64 may round
]
Plain = Literal["int", "float", "time"]
DECIMAL_MARKS = ".,"

_KEYS = [*get_args(Fact), *((fact, mark) for fact in get_args(NumberFact) for mark in DECIMAL_MARKS)]
_ROWS = {key: row for row, key in enumerate(_KEYS)}
_THOUSANDS_SEPARATORS = "\xa0\u202f\u2009'\u2019"  # between digits, these can mean nothing else
_SMALL_NUMBER = r"^-?\d{1,6}(\.\d{1,20})?$"  # always a valid list of one item, so not parsed


@dataclass(frozen=True)
class Facts:
    """`facts["gap"]` or `facts["wide", "."]` is a mask of the columns."""

    found: Mask  # [fact, column]
    formats: dict[int, Formats]  # by column index, for the columns whose values are all dates

    @classmethod
    def of_no_rows(cls, ignored: list[bool]) -> "Facts":
        """An `ignored` column counts as text, so its cells are never tested."""
        return cls(np.tile(ignored, (len(_KEYS), 1)), {})

    def __getitem__(self, fact: Fact | tuple[NumberFact, str]) -> Mask:
        row: Mask = self.found[_ROWS[fact]]
        return row

    def merged(self, other: "Facts") -> "Facts":
        """Combine two sets of facts. Return `self` if `other` adds nothing."""
        found = self.found | other.found
        formats = other.formats | {
            c: common_formats(known, other.formats.get(c, known)) for c, known in self.formats.items()
        }
        found[_ROWS["no date"], [column for column, remaining in formats.items() if not remaining]] = True
        formats = {
            column: remaining for column, remaining in formats.items() if not found[_ROWS["no date"], column]
        }
        return self if formats == self.formats and (found == self.found).all() else Facts(found, formats)

    def after(self, block: TextBlock, fields: Numbers) -> "Facts":
        """Add the facts of a block of rows. `fields` has each column's index in the block."""
        new = Facts(self.found.copy(), dict(self.formats))
        rows = np.ones(len(block.lines), bool)
        rows[list(block.problems)] = False
        undecided = self._may_be_bool | self._may_be_list | ~self["no date"]
        undecided |= self.may_be_numbers(".") | self.may_be_numbers(",")
        parts = []  # the cells that need the full tests, with their column indexes
        for kind, mark, chosen in self._plain_kinds() if native.kernel and rows.all() else ():
            if len(columns := np.flatnonzero(chosen)):
                parts.append(new._add_plain(block, fields, columns, kind, mark))
                undecided &= ~chosen
        if len(columns := np.flatnonzero(undecided)):
            cells, kept = block.fields(fields.take(columns)), np.flatnonzero(rows.repeat(len(columns)))
            parts.append(
                (cells if rows.all() else arrays.take(cells, kept), columns.take(kept % len(columns)))
            )
        if parts := [part for part in parts if len(part[1])]:
            texts, cell_columns = zip(*parts, strict=True)
            new._add(ColumnCells(pa.concat_arrays(texts), np.concatenate(cell_columns), len(fields)))
        return self.merged(new)

    def may_be_numbers(self, mark: str) -> Mask:
        return ~(self["no number", mark] | self["code"])

    @property
    def _may_be_bool(self) -> Mask:
        return ~self["no bool"]

    @property
    def _may_be_list(self) -> Mask:
        of_numbers = ~(self["code"] | (self["no int_list"] & self["no float_list"]))
        return (of_numbers & ~(self["no brackets"] & self["no digits"])) | ~self["no str_list"]

    def _set(self, fact: Fact | tuple[NumberFact, str], columns: Numbers) -> None:
        self[fact][columns] = True

    def _plain_kinds(self) -> list[tuple[Plain, str, Mask]]:
        """Find the columns that the kernel can test, since a plain cell can change few of their facts.

        Return (what to parse, decimal mark, mask of columns) for each kind. "0" means no decimal mark.
        """
        known = self["no date"] & self["no brackets"] & self["no str_list"] & ~self["code"]
        unmarked = known & self["number", "."] & self.may_be_numbers(".") & ~self["."] & ~self[","]
        times = np.zeros(len(known), bool)
        times[[column for column, formats in self.formats.items() if formats == (ISO,)]] = True
        times &= ~self._may_be_list
        found: list[tuple[Plain, str, Mask]] = [
            ("time", "0", times),
            ("int", "0", unmarked & ~self["fraction", "."]),
        ]
        for mark, other in ((".", ","), (",", ".")):
            decided = known & self["number", mark] & self.may_be_numbers(mark) & self["no number", other]
            decided &= self[mark] & self["exponent"] & self["no bool"]  # type: ignore[index]
            found += [
                ("int", mark, decided & ~self["fraction", mark]),
                ("float", mark, decided & self["fraction", mark]),
            ]
        return found

    def _add_plain(
        self, block: TextBlock, fields: Numbers, columns: Numbers, kind: Plain, mark: str
    ) -> tuple[pa.Array, Numbers]:
        """Set the facts of the cells that the kernel parses. Return the fallback cells and their columns."""
        cells, width = block.in_text(fields.take(columns)), len(columns)
        values, valid, fallback = parse_plain(cells, kind, Style(mark, is_strict=True), keep=True)
        gaps = ~valid
        gaps[fallback] = False
        self._set("gap", columns.take(np.flatnonzero(gaps) % width))
        matrix = values.reshape(-1, width)
        if len(small := np.flatnonzero(self._may_be_bool.take(columns))):
            self._set("no bool", columns[small[(matrix[:, small].view(np.uint64) > 1).any(axis=0)]])
        # Also return each column's first number that needs float64, and any past 2^53, which may be ids.
        if kind != "time" and (values.max() >= 2**23 or values.min() <= -(2**23)):
            narrow = np.flatnonzero(~self["wide", mark.replace("0", ".")].take(columns))
            wide = needs_float64(matrix[:, narrow]) if len(narrow) else np.zeros((1, 0), bool)
            rows = wide.argmax(axis=0)
            firsts = (rows * width + narrow)[wide[rows, np.arange(len(narrow))]]
            huge = (matrix >= 2**53) | (matrix <= -(2**53))
            huge &= ~self["huge", mark.replace("0", ".")].take(columns)
            fallback = np.unique(np.concatenate([fallback, firsts, np.flatnonzero(huge)]))
        return arrays.take(cells.gather(), fallback) if len(fallback) else None, columns.take(
            fallback % width
        )

    def _add(self, cells: ColumnCells) -> None:
        """Set the facts of any cells. Each test runs only on the columns whose type it could change."""
        self._set("value", filled := cells.values > 0)
        self._set("gap", cells.has_gaps)
        dated = filled & ~self["no date"]
        self.formats.update(formats := date_formats(cells, dated, self.formats))
        dated[list(formats)] = False
        self._set("no date", dated)
        self._add_booleans(cells)
        self._set("no brackets", cells.not_all(r"(?s)^\[.*\]$", ~self["no brackets"]))
        self._set("no digits", cells.not_all(r"^[-+.\deE ]+$", ~self["no digits"]))
        self._set("no str_list", cells.not_all(r"(?s)^\[\s*([\"'].*)?\]$", ~self["no str_list"]))
        for mark in DECIMAL_MARKS:
            self._add_numbers(cells, mark)
        lists = ~(self["no brackets"] & self["no digits"])
        numeric = lists | self.may_be_numbers(".") | self.may_be_numbers(",")
        patterns: dict[Fact, str] = {
            "code": CODE,
            "power": r"\d[eE]\d",
            "exponent": r"\.|\d,\d|[eE][-+]",
            ".": r"\.",
            ",": ",",
            "float-like": "[.eEn]",
        }
        for fact, pattern in patterns.items():
            self._set(fact, cells.any(pattern, numeric & ~self["code"] & ~self[fact]))
        self._add_lists(cells, lists & ~self["code"])

    def _add_booleans(self, cells: ColumnCells) -> None:
        self._set("no bool", cells.any("[.,]", self._may_be_bool))
        self._set("no bool", cells.failing(partial(_bad_cells, Bool(name="x")), self._may_be_bool))
        words: dict[Fact, str] = {"true": "^[ty]", "false": "^[fn]", "short bool": "^([tfyn]|yes|no)$"}
        for fact, pattern in words.items():
            self._set(fact, cells.any(f"(?i){pattern}", self._may_be_bool))

    def _add_numbers(self, cells: ColumnCells, mark: str) -> None:
        style, other = Style(mark), DECIMAL_MARKS.replace(mark, "")
        for texts, columns in cells.batches(lambda: self.may_be_numbers(mark)):
            parsed = parse_numbers(texts, style, np.float64)
            valid, numbers = arrays.valid_of(parsed.values), arrays.to_numpy(parsed.values, np.float64)
            numbers = np.where(valid & np.isfinite(numbers), numbers, 0)
            self._set(("no number", mark), columns.take(list(parsed.bad)))
            self._set(("number", mark), columns[valid])
            self._set(("wide", mark), columns[needs_float64(numbers)])
            if (huge := np.abs(numbers) >= 2**53).any():
                self._set(("huge", mark), columns[huge & ~holding(texts, b"eE")])
        numeric = self.may_be_numbers(mark)
        whole = numeric & ~self["fraction", mark]
        self._set(("fraction", mark), cells.failing(lambda batch: _bad_ints(batch, style), whole))
        self._set(
            ("grouped", mark), cells.any(rf"\d\D\d{{3}}[{mark}]\d|\d[{_THOUSANDS_SEPARATORS}]\d", numeric)
        )
        self._set(("loosely grouped", mark), cells.any(rf"\d[^\d{mark}{other}eE]\d", numeric))

    def _add_lists(self, cells: ColumnCells, of_numbers: Mask) -> None:
        unspaced = r"^(\S+|[-+]?\d{1,3}( \d{3})*(\.\d+)?)$"
        self._set("spaced", cells.not_all(unspaced, of_numbers & ~self["no digits"] & ~self["spaced"]))
        self._set("no int_list", self["."])
        kinds: dict[Fact, Column] = {"no int_list": IntList(name="x"), "no float_list": FloatList(name="x")}
        for fact, column in kinds.items():
            self._set(
                fact, cells.failing(partial(_bad_cells, column), of_numbers & ~self[fact], _SMALL_NUMBER)
            )
        self._set("no str_list", cells.failing(partial(_bad_cells, StrList(name="x")), ~self["no str_list"]))


def _bad_cells(column: Column, cells: pa.Array) -> Numbers:
    """Return the indexes of the cells that a column would reject or round."""
    parsed = column.parse(cells, Style())
    return np.append(np.fromiter(parsed.bad, int), parsed.inexact)


def _bad_ints(cells: pa.Array, style: Style) -> Numbers:
    return np.fromiter(parse_numbers(cells, style, np.int64).bad, int)
