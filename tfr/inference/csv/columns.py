"""Choose the CSV columns' types and their shared decimal mark, and explain surprising choices."""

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
from tfr.inference.csv.facts import DECIMAL_MARKS, Facts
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
    head: CellSample | None  # the first rows, whatever the sample size; not sent to workers

    def __reduce__(self) -> tuple[Any, ...]:
        return CsvEvidence, (self.sources, self.facts, self.decimal, self.delimiter, None)

    def after(self, block: Block, fields: Numbers) -> "CsvEvidence":
        return self._with(self.facts.after(cast(TextBlock, block), fields))

    def merged(self, other: "CsvEvidence") -> "CsvEvidence":
        return self._with(self.facts.merged(other.facts))

    def guess(self, notes: list[Note] | None = None) -> tuple[list[Keys], Keys]:
        facts, numbers = self.facts, {mark: _number_types(self.facts, mark) for mark in DECIMAL_MARKS}
        with_point, with_comma = (numbers[mark] != "" for mark in DECIMAL_MARKS)
        evident = _evident_mark(with_point, with_comma, facts[","])
        disputed = (
            not self.decimal and evident is not None and not self._is_trusted(evident, numbers[evident] != "")
        )
        decimal = self.decimal or (None if disputed else evident)
        types = np.where(numbers[decimal or "."] == "", _other_types(facts), numbers[decimal or "."])
        comma_rivals = with_comma & disputed
        # In a file with semicolons, 12.000 is as likely to mean twelve thousand as twelve.
        points = facts["."] & (comma_rivals | (self.delimiter == ";"))
        unclear = (with_point | comma_rivals) & (facts[","] | points) & (not decimal)
        remarks = self._remarks(types) if notes is not None else {}
        columns, notes = [], [] if notes is None else notes
        for field, name in enumerate(self.sources):
            keys = {"feature_type": "str" if unclear[field] else types[field]}
            if unclear[field]:
                why = "its . or , may be a decimal mark or a thousands separator"
                remarks[field] = Note(f"is text, as {why}. Pass --decimal", "warning")
            elif keys["feature_type"] == "str" and (with_point[field] or with_comma[field]):
                why = "its numbers have the other decimal mark"
                remarks[field] = Note(f"is text, as {why}. See --decimal", "warning")
            if field in facts.formats and keys["feature_type"] == "str":
                keys = as_dates(name, facts.formats[field], notes) or keys
            elif field in remarks:
                notes.append(Note(f"{name!r} {remarks[field].text}.", remarks[field].level))
            columns.append({"name": name} | keys)
        return columns, {"decimal": decimal} if decimal else {}

    def _with(self, facts: Facts) -> "CsvEvidence":
        return self if facts is self.facts else replace(self, facts=facts)

    def _is_trusted(self, decimal: str, numeric: Mask) -> bool:
        """Whether a conversion would choose this decimal mark too, so that no stray cell decided it."""
        assert self.head
        fields, rows = np.flatnonzero(numeric), np.arange(self.head.rows)
        cells = arrays.take(self.head.cells, rows[:, None] * self.head.width + fields)
        # Which columns are integers depends on the decimal mark, so that can't count as evidence for it.
        marks = evidence_in(cells, rows, np.zeros(len(fields), bool), Style(), self.delimiter)
        if not marks.kinds:  # so trust it only if no number would get a thousands separator
            return not (numeric & self.facts["," if decimal == "." else "."]).any()
        return not marks.doubt() and (marks.mark or ".") == decimal

    def _remarks(self, types: Numbers) -> dict[int, Note]:
        """Explain, by column index, why a type is not what the first values suggest.

        Each text lacks its subject, since the caller puts the column's name before it.
        """
        assert self.head
        head, facts, remarks = self.head, self.facts, {}
        cells = head.by_column
        texts = (types == "str") & (cells.values > 0)
        amounts = texts & (cells.count(_AMOUNT, texts) >= 0.8 * cells.values)
        for field in np.flatnonzero(cells.not_all(_NUMBER, amounts)).tolist():
            trimmed = pc.ascii_trim_whitespace(as_text(head.column(field)))
            word = trimmed[int((matching(trimmed, _NUMBER) | null_cells(trimmed, Style())).argmin())].as_py()
            remarks[field] = Note(f"has mostly numbers, but is text because of {word!r:.60}", "warning")
        whole_floats = (types == "float") & ~(facts["fraction", "."] | facts["fraction", ","])
        for field in np.flatnonzero(whole_floats).tolist():
            remarks[field] = Note("has only whole numbers, but is a float since they have a decimal mark")
        listed = texts & ~facts["no brackets"] & facts["no str_list"]
        for field in np.flatnonzero(listed & ~cells.not_all(r"^\[[-+.,\deE\s]*\]$", listed)).tolist():
            text = "has lists of numbers, but is text, as no list type can store them exactly"
            remarks[field] = Note(text, "warning")
        dated = (types == "int") & [bool(re.search("(?i)date|day|time", name)) for name in self.sources]
        for field in np.flatnonzero(dated & (cells.values > 0)).tolist():
            if matching(head.column(field), r"^([2-5]\d{4})?$").all():
                text = "is an int, but may hold a spreadsheet's dates, which count days from 1900"
                remarks[field] = Note(text, "warning")
        return remarks


def _evident_mark(with_point: Mask, with_comma: Mask, has_commas: Mask) -> str | None:
    """Return the decimal mark, if some column parses as numbers with only one of the two marks."""
    if (with_point & ~with_comma).any():
        return "."
    return "," if (with_comma & ~with_point & has_commas).any() else None


def _number_types(facts: Facts, mark: str) -> Numbers:
    """Return each column's number type with this decimal mark, or "" if the column is not numbers."""
    numeric = facts["number", mark] & facts.may_be_numbers(mark) & ~_has_codes(facts)
    numeric &= facts["grouped", mark] | ~facts["loosely grouped", mark]
    # `1.0` means a float, unless values are missing: then pandas writes integers that way too.
    as_floats = facts["." if mark == "." else ","] & ~facts["gap"] & ~facts["wide", mark]
    types = {
        "": ~numeric,
        "int": ~facts["fraction", mark] & ~as_floats,
        "float": ~facts["wide", mark] & ~facts["huge", mark],
        "float64": ~facts["huge", mark],
    }
    return np.select(list(types.values()), list(types), "").astype(object)


def _other_types(facts: Facts) -> Numbers:
    """Return the type that each column gets if it is neither numbers nor dates."""
    lists = ~_has_codes(facts) & (~facts["no brackets"] | (~facts["no digits"] & facts["spaced"]))
    # A column that has only `no` is more likely text than booleans.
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
