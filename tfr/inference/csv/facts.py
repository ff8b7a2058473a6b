"""What the cells of CSV columns show, found with the parsers that will convert them.

Each fact is of the kind "some cell is ...". So facts only ever become true, and the order of rows has no say.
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
from tfr.inference.dates import ISO, Formats, date_formats, shared
from tfr.inputs.base import TextBlock

Fact = Literal[
    "value",
    "gap",
    "code",  # such as 007
    "power",  # such as 12E3, which may be a code too
    "exponent",  # or a mark, as programs write them: 1.2E4, 1e+05
    ".",
    ",",
    "no date",
    "no bool",
    "true",  # in a word, as are the next two
    "false",
    "short bool",  # such as y or no
    "no brackets",
    "no digits",  # and spaces
    "spaced",  # numbers, where the spaces can't mark thousands
    "float-like",
    "no int_list",
    "no float_list",
    "no str_list",
]
# These are known for each decimal mark.
NumberFact = Literal[
    "number",
    "no number",
    "grouped",  # by a space or an apostrophe, beyond doubt
    "loosely grouped",  # in the same way, but it may be a phone number
    "fraction",  # or too large for int64
    "wide",  # for float32
    "huge",  # an integer that float64 may round
]
Plain = Literal["int", "float", "time"]
MARKS = ".,"

_KEYS = [*get_args(Fact), *((fact, mark) for fact in get_args(NumberFact) for mark in MARKS)]
_ROWS = {key: row for row, key in enumerate(_KEYS)}
_GROUPING = "\xa0\u202f\u2009'\u2019"  # these stand between digits only as thousands marks
_SMALL_NUMBER = r"^-?\d{1,6}(\.\d{1,20})?$"  # as a list of one, it needs no parsing


@dataclass(frozen=True)
class Facts:
    """`facts["gap"]` or `facts["wide", "."]` is a mask of the columns."""

    found: Mask  # [fact, column]
    formats: dict[int, Formats]  # of the columns whose values are all dates

    @classmethod
    def of_no_rows(cls, ignored: list[bool]) -> "Facts":
        """A column that is `ignored` counts as text, so that its cells are never looked at."""
        return cls(np.tile(ignored, (len(_KEYS), 1)), {})

    def __getitem__(self, fact: Fact | tuple[NumberFact, str]) -> Mask:
        row: Mask = self.found[_ROWS[fact]]
        return row

    def merged(self, other: "Facts") -> "Facts":
        """The facts of both. That is this object if the other adds nothing."""
        found = self.found | other.found
        formats = other.formats | {
            c: shared(own, other.formats.get(c, own)) for c, own in self.formats.items()
        }
        found[_ROWS["no date"], [column for column, own in formats.items() if not own]] = True
        formats = {column: own for column, own in formats.items() if not found[_ROWS["no date"], column]}
        return self if formats == self.formats and (found == self.found).all() else Facts(found, formats)

    def after(self, block: TextBlock, fields: Numbers) -> "Facts":
        """With the facts of some more rows. `fields` has the block's number for each column."""
        new = Facts(self.found.copy(), dict(self.formats))
        rows = np.ones(len(block.lines), bool)
        rows[list(block.problems)] = False
        left = self._may_be_bool | self._may_be_list | ~self["no date"]
        left |= self.may_be_numbers(".") | self.may_be_numbers(",")
        parts = []  # the cells that need a close look, with their columns
        for kind, mark, chosen in self._plain_kinds() if native.kernel and rows.all() else ():
            if len(columns := np.flatnonzero(chosen)):
                parts.append(new._add_plain(block, fields, columns, kind, mark))
                left &= ~chosen
        if len(columns := np.flatnonzero(left)):
            cells, kept = block.fields(fields.take(columns)), np.flatnonzero(rows.repeat(len(columns)))
            parts.append(
                (cells if rows.all() else arrays.take(cells, kept), columns.take(kept % len(columns)))
            )
        if parts := [part for part in parts if len(part[1])]:
            texts, owners = zip(*parts, strict=True)
            new._add(ColumnCells(pa.concat_arrays(texts), np.concatenate(owners), len(fields)))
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

    def _note(self, fact: Fact | tuple[NumberFact, str], columns: Numbers) -> None:
        self[fact][columns] = True

    def _plain_kinds(self) -> list[tuple[Plain, str, Mask]]:
        """The columns of which so much is known that a plain cell can only add to a few facts.

        Each mask comes with how the kernel is to parse. The mark 0 stands for none.
        """
        known = self["no date"] & self["no brackets"] & self["no str_list"] & ~self["code"]
        unmarked = known & self["number", "."] & self.may_be_numbers(".") & ~self["."] & ~self[","]
        times = np.zeros(len(known), bool)
        times[[column for column, own in self.formats.items() if own == (ISO,)]] = True
        times &= ~self._may_be_list
        found: list[tuple[Plain, str, Mask]] = [
            ("time", "0", times),
            ("int", "0", unmarked & ~self["fraction", "."]),
        ]
        for mark, other in ((".", ","), (",", ".")):
            own = known & self["number", mark] & self.may_be_numbers(mark) & self["no number", other]
            own &= self[mark] & self["exponent"] & self["no bool"]  # type: ignore[index]
            found += [
                ("int", mark, own & ~self["fraction", mark]),
                ("float", mark, own & self["fraction", mark]),
            ]
        return found

    def _add_plain(
        self, block: TextBlock, fields: Numbers, columns: Numbers, kind: Plain, mark: str
    ) -> tuple[pa.Array, Numbers]:
        """Note what the values of plain numbers tell. Return the other cells, with their columns."""
        cells, width = block.in_text(fields.take(columns)), len(columns)
        values, valid, odd = parse_plain(cells, kind, Style(mark, keeps_all=True), keep=True)
        gaps = ~valid
        gaps[odd] = False
        self._note("gap", columns.take(np.flatnonzero(gaps) % width))
        matrix = values.reshape(-1, width)
        if len(small := np.flatnonzero(self._may_be_bool.take(columns))):
            self._note("no bool", columns[small[(matrix[:, small].view(np.uint64) > 1).any(axis=0)]])
        # The first wide number of a column settles that, and one past 2^53 may be an id.
        if kind != "time" and (values.max() >= 2**23 or values.min() <= -(2**23)):
            narrow = np.flatnonzero(~self["wide", mark.replace("0", ".")].take(columns))
            wide = needs_float64(matrix[:, narrow]) if len(narrow) else np.zeros((1, 0), bool)
            rows = wide.argmax(axis=0)
            firsts = (rows * width + narrow)[wide[rows, np.arange(len(narrow))]]
            huge = (matrix >= 2**53) | (matrix <= -(2**53))
            huge &= ~self["huge", mark.replace("0", ".")].take(columns)
            odd = np.unique(np.concatenate([odd, firsts, np.flatnonzero(huge)]))
        return arrays.take(cells.gather(), odd) if len(odd) else None, columns.take(odd % width)

    def _add(self, cells: ColumnCells) -> None:
        """Note what any cells tell. Each question goes only to the columns whose type it may decide."""
        self._note("value", filled := cells.values > 0)
        self._note("gap", cells.has_gaps)
        dated = filled & ~self["no date"]
        self.formats.update(formats := date_formats(cells, dated, self.formats))
        dated[list(formats)] = False
        self._note("no date", dated)
        self._add_booleans(cells)
        self._note("no brackets", cells.not_all(r"(?s)^\[.*\]$", ~self["no brackets"]))
        self._note("no digits", cells.not_all(r"^[-+.\deE ]+$", ~self["no digits"]))
        self._note("no str_list", cells.not_all(r"(?s)^\[\s*([\"'].*)?\]$", ~self["no str_list"]))
        for mark in MARKS:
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
            self._note(fact, cells.any(pattern, numeric & ~self["code"] & ~self[fact]))
        self._add_lists(cells, lists & ~self["code"])

    def _add_booleans(self, cells: ColumnCells) -> None:
        self._note("no bool", cells.any("[.,]", self._may_be_bool))
        self._note("no bool", cells.fail(partial(_bad, Bool(name="x")), self._may_be_bool))
        words: dict[Fact, str] = {"true": "^[ty]", "false": "^[fn]", "short bool": "^([tfyn]|yes|no)$"}
        for fact, pattern in words.items():
            self._note(fact, cells.any(f"(?i){pattern}", self._may_be_bool))

    def _add_numbers(self, cells: ColumnCells, mark: str) -> None:
        style, other = Style(mark), MARKS.replace(mark, "")
        for texts, columns in cells.portions(lambda: self.may_be_numbers(mark)):
            parsed = parse_numbers(texts, style, np.float64)
            valid, numbers = arrays.valid_of(parsed.values), arrays.to_numpy(parsed.values, np.float64)
            numbers = np.where(valid & np.isfinite(numbers), numbers, 0)
            self._note(("no number", mark), columns.take(list(parsed.bad)))
            self._note(("number", mark), columns[valid])
            self._note(("wide", mark), columns[needs_float64(numbers)])
            if (huge := np.abs(numbers) >= 2**53).any():
                self._note(("huge", mark), columns[huge & ~holding(texts, b"eE")])
        numeric = self.may_be_numbers(mark)
        whole = numeric & ~self["fraction", mark]
        self._note(("fraction", mark), cells.fail(lambda own: _bad_ints(own, style), whole))
        self._note(("grouped", mark), cells.any(rf"\d\D\d{{3}}[{mark}]\d|\d[{_GROUPING}]\d", numeric))
        self._note(("loosely grouped", mark), cells.any(rf"\d[^\d{mark}{other}eE]\d", numeric))

    def _add_lists(self, cells: ColumnCells, of_numbers: Mask) -> None:
        unspaced = r"^(\S+|[-+]?\d{1,3}( \d{3})*(\.\d+)?)$"
        self._note("spaced", cells.not_all(unspaced, of_numbers & ~self["no digits"] & ~self["spaced"]))
        self._note("no int_list", self["."])
        kinds: dict[Fact, Column] = {"no int_list": IntList(name="x"), "no float_list": FloatList(name="x")}
        for fact, column in kinds.items():
            self._note(fact, cells.fail(partial(_bad, column), of_numbers & ~self[fact], _SMALL_NUMBER))
        self._note("no str_list", cells.fail(partial(_bad, StrList(name="x")), ~self["no str_list"]))


def _bad(column: Column, cells: pa.Array) -> Numbers:
    """The cells that a column would refuse or round."""
    parsed = column.parse(cells, Style())
    return np.append(np.fromiter(parsed.bad, int), parsed.inexact)


def _bad_ints(cells: pa.Array, style: Style) -> Numbers:
    return np.fromiter(parse_numbers(cells, style, np.int64).bad, int)
