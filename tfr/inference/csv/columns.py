"""Settle the types of all columns, which share one decimal mark, and say what was left as text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from tfr import arrays
from tfr.arrays import Mask, Numbers, pc
from tfr.columns.base import Style, as_text, matching, null_cells
from tfr.columns.column import Keys
from tfr.events import Note
from tfr.inference.csv.facts import MARKS, Facts
from tfr.inference.csv.sample import CellSample
from tfr.inference.dates import as_dates
from tfr.inputs.base import Block, TextBlock
from tfr.inputs.csv.detect.decimal_mark import evidence_in

_NUMBER = r"^[-+]?[.,\d]+([eE][-+]?\d+)?$"
_AMOUNT = r"^[-+($€£¥₩ ]*\.?\d[\d., ]*([eE][-+]?\d+|[-)]| ?[%$€°]\w?| \pL{1,3})?$"


@dataclass(frozen=True)
class CsvEvidence:
    """The `Evidence` of CSV and TSV."""

    sources: Sequence[str]
    facts: Facts
    decimal: str | None  # as the user gave it
    delimiter: str
    head: CellSample | None  # the first rows, as many for any sample; workers have no use for them

    def __reduce__(self) -> tuple[Any, ...]:
        return CsvEvidence, (self.sources, self.facts, self.decimal, self.delimiter, None)

    def after(self, block: Block, fields: Numbers) -> "CsvEvidence":
        return self._with(self.facts.after(cast(TextBlock, block), fields))

    def merged(self, other: "CsvEvidence") -> "CsvEvidence":
        return self._with(self.facts.merged(other.facts))

    def guess(self, notes: list[Note] | None = None) -> tuple[list[Keys], Keys]:
        facts, numbers = self.facts, {mark: _number_types(self.facts, mark) for mark in MARKS}
        with_point, with_comma = (numbers[mark] != "" for mark in MARKS)
        shown = _shown_mark(with_point, with_comma, facts[","])
        disputed = (
            not self.decimal and shown is not None and not self._is_trusted(shown, numbers[shown] != "")
        )
        decimal = self.decimal or (None if disputed else shown)
        types = np.where(numbers[decimal or "."] == "", _other_types(facts), numbers[decimal or "."])
        rival = with_comma & disputed
        # Between semicolons, 12.000 is as likely to be twelve thousand.
        points = facts["."] & (rival | (self.delimiter == ";"))
        unclear = (with_point | rival) & (facts[","] | points) & (not decimal)
        remarks = self._remarks(types) if notes is not None else {}
        columns, notes = [], [] if notes is None else notes
        for field, name in enumerate(self.sources):
            keys = {"feature_type": "str" if unclear[field] else types[field]}
            if unclear[field]:
                remarks[field] = "is text, as its marks may be for thousands or decimals. See --decimal"
            elif keys["feature_type"] == "str" and (with_point[field] or with_comma[field]):
                remarks[field] = "is text, as its numbers have the other decimal mark. See --decimal"
            if field in facts.formats and keys["feature_type"] == "str":
                keys = as_dates(name, facts.formats[field], notes) or keys
            elif field in remarks:
                notes.append(Note(f"{name!r} {remarks[field]}.", "warning"))
            columns.append({"name": name} | keys)
        return columns, {"decimal": decimal} if decimal else {}

    def _with(self, facts: Facts) -> "CsvEvidence":
        return self if facts is self.facts else replace(self, facts=facts)

    def _is_trusted(self, decimal: str, numeric: Mask) -> bool:
        """Whether a conversion would come to this mark by itself, and so no stray cell has decided it."""
        assert self.head
        fields, rows = np.flatnonzero(numeric), np.arange(self.head.rows)
        cells = arrays.take(self.head.cells, rows[:, None] * self.head.width + fields)
        # Whether a column is of integers follows from the mark, so it is no evidence for it.
        marks = evidence_in(cells, rows, np.zeros(len(fields), bool), Style(), self.delimiter)
        if not marks.kinds:  # then the mark must not make thousands of any number
            return not (numeric & self.facts["," if decimal == "." else "."]).any()
        return not marks.doubt() and (marks.mark or ".") == decimal

    def _remarks(self, types: Numbers) -> dict[int, str]:
        """Say of some columns why they have another type than their first values suggest."""
        assert self.head
        head, facts, remarks = self.head, self.facts, {}
        cells = head.by_column
        texts = (types == "str") & (cells.values > 0)
        amounts = texts & (cells.count(_AMOUNT, texts) >= 0.8 * cells.values)
        for field in np.flatnonzero(cells.not_all(_NUMBER, amounts)).tolist():
            own = pc.ascii_trim_whitespace(as_text(head.column(field)))
            word = own[int((matching(own, _NUMBER) | null_cells(own, Style())).argmin())].as_py()
            remarks[field] = f"has mostly numbers, but is text because of {word!r:.60}"
        for field in np.flatnonzero(
            (types == "float") & ~(facts["fraction", "."] | facts["fraction", ","])
        ).tolist():
            remarks[field] = (
                "has only whole numbers, but is a float since they are written with a decimal mark"
            )
        listed = texts & ~facts["no brackets"] & facts["no str_list"]
        for field in np.flatnonzero(listed & ~cells.not_all(r"^\[[-+.,\deE\s]*\]$", listed)).tolist():
            remarks[field] = "has lists of numbers, but is text, as no list type would keep all of them"
        dated = (types == "int") & [bool(re.search("(?i)date|day|time", name)) for name in self.sources]
        for field in np.flatnonzero(dated & (cells.values > 0)).tolist():
            if matching(head.column(field), r"^([2-5]\d{4})?$").all():
                remarks[field] = "is an int, but may hold a spreadsheet's dates, which count days from 1900"
        return remarks


def _shown_mark(with_point: Mask, with_comma: Mask, has_commas: Mask) -> str | None:
    """The mark that makes numbers of a column which the other mark leaves as text."""
    if (with_point & ~with_comma).any():
        return "."
    return "," if (with_comma & ~with_point & has_commas).any() else None


def _number_types(facts: Facts, mark: str) -> Numbers:
    """Each column's type if it holds numbers with this decimal mark, and otherwise ""."""
    numeric = facts["number", mark] & facts.may_be_numbers(mark) & ~_has_codes(facts)
    numeric &= facts["grouped", mark] | ~facts["loosely grouped", mark]
    # pandas writes integers with gaps as floats too.
    as_floats = facts["." if mark == "." else ","] & ~facts["gap"] & ~facts["wide", mark]
    types = {
        "": ~numeric,
        "int": ~facts["fraction", mark] & ~as_floats,
        "float": ~facts["wide", mark] & ~facts["huge", mark],
        "float64": ~facts["huge", mark],
    }
    return np.select(list(types.values()), list(types), "").astype(object)


def _other_types(facts: Facts) -> Numbers:
    """Each column's type, unless it holds numbers or dates."""
    lists = ~_has_codes(facts) & (~facts["no brackets"] | (~facts["no digits"] & facts["spaced"]))
    # A column of only `no` is more likely text.
    words = (facts["true"] & facts["false"]) | ((facts["true"] | facts["false"]) & ~facts["short bool"])
    types = {
        "str": ~facts["value"],
        "bool": ~facts["no bool"] & words,
        "int_list": lists & ~facts["no int_list"],
        "float_list": lists & facts["float-like"] & ~facts["no float_list"],
        "str_list": ~facts["no str_list"],
    }
    return np.select(list(types.values()), list(types), "str").astype(object)


def _has_codes(facts: Facts) -> Mask:
    return facts["code"] | (facts["power"] & ~facts["exponent"])
