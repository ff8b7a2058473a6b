"""Guess the types of columns from their cells, with the parsers that will convert them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers
from tfr.columns.base import Style
from tfr.columns.times import ISO_TIMESTAMP
from tfr.columns.types import TYPES
from tfr.inference.csv.dates import date_formats
from tfr.inference.csv.questions import SampledColumns

FeatureType = str

# As numbers, 007 would lose its zeros and a phone number its plus; an id past int64 would be rounded.
_CODE = r"(^|[\s\[])[-+]?0\d|^\+(\d{7}|\d+ )|^\d{20}"
_GROUPING = "\xa0\u202f\u2009'\u2019"  # these stand between digits only as thousands marks


class Guess(NamedTuple):
    with_point: FeatureType  # if the file has decimal points
    with_comma: FeatureType
    has_commas: bool
    has_points: bool
    formats: Sequence[str]  # that read a column of text as dates

    def with_mark(self, decimal: str | None) -> FeatureType:
        """The type under a decimal mark, which is a point unless it is known to be a comma."""
        return self.with_comma if decimal == "," else self.with_point


def guess_types(columns: SampledColumns) -> list[Guess]:
    filled = columns.values > 0
    with_point, with_comma = (_number_types(columns, Style(*marks), filled) for marks in (".,", ",."))
    other = _other_types(columns, filled & (with_point == ""))
    is_number = (with_point != "") | (with_comma != "")
    return list(
        map(
            Guess,
            np.where(with_point == "", other, with_point).tolist(),
            np.where(with_comma == "", other, with_comma).tolist(),
            columns.any(",", is_number).tolist(),
            columns.any(r"\.", is_number).tolist(),
            date_formats(columns, filled & ~is_number & (other == "str")),
        )
    )


def _number_types(columns: SampledColumns, style: Style, among: Mask) -> Numbers:
    """Each column's type if it holds numbers in this style, and otherwise ""."""
    # Plain spaces alone may be a phone number's, so other marks count only where a cell leaves no doubt.
    grouped = columns.any(rf"\d\D\d{{3}}[{style.decimal}]\d|\d[{_GROUPING}]\d", among)
    types = np.full(len(among), "", object)
    for part, own in ((grouped, style._replace(thousands=None)), (among & ~grouped, style)):
        floats = _without_codes(columns, _parse_as(columns, "float", part, own))
        ints = _parse_as(columns, "int", floats, own)
        types[floats & ~columns.all(r"^[-+]?\d+$", floats & ~ints)] = "float"
        types[ints & ~_meant_as_floats(columns, own, ints)] = "int"
    return types


def _meant_as_floats(columns: SampledColumns, style: Style, ints: Mask) -> Mask:
    """The columns of integers that are written as floats. pandas writes those with gaps so, too."""
    spelled = columns.any(f"[{style.decimal}]", ints & ~columns.has_gaps)
    return columns.never(lambda cells: TYPES["float"](name="x").parse(cells, style).inexact, spelled)


def _other_types(columns: SampledColumns, among: Mask) -> Numbers:
    """Each column's type, unless it holds numbers."""
    booleans = _parse_as(columns, "bool", among)
    one_value = _never_is(True, columns, booleans) | _never_is(False, columns, booleans)
    bracketed = columns.all(r"(?s)^\[.*\]$", among)
    # Spaces between numbers make a list, unless they may mark thousands.
    separated = columns.any(" ", columns.all(r"^[-+.\deE ]+$", among))
    separated &= ~columns.all(r"^[-+]?\d{1,3}( \d{3})*(\.\d+)?$", separated)
    lists = _without_codes(columns, bracketed | separated)
    candidates: dict[FeatureType, Mask] = {
        "bool": (booleans & ~one_value) | columns.all("(?i)^(true|false)$", one_value),
        "timestamp": columns.all(f"^{ISO_TIMESTAMP.pattern}$", among),
        "int_list": lists & ~columns.any(r"\.", lists),
        "float_list": columns.any("[.eEn]", lists),
        "str_list": columns.all(r"^\[\s*[\"'\]]", bracketed),
    }
    types = np.full(len(among), "str", object)
    for kind, own in candidates.items():
        types[_parse_as(columns, kind, own & (types == "str"))] = kind
    return types


def _without_codes(columns: SampledColumns, among: Mask) -> Mask:
    """Leave out columns with cells that only look like numbers. Programs write 1.2E4 or 1e+05, not 12E3."""
    powers = columns.any(r"\d[eE]\d", among)
    return among & ~columns.any(_CODE, among) & (~powers | columns.any(r"\.|\d,\d|[eE][-+]", powers))


def _parse_as(columns: SampledColumns, kind: FeatureType, among: Mask, style: Style | None = None) -> Mask:
    """The columns whose cells all parse as a type."""
    column = TYPES[kind](name="x")
    return columns.never(lambda cells: np.fromiter(column.parse(cells, style or Style()).bad, int), among)


def _never_is(value: bool, columns: SampledColumns, among: Mask) -> Mask:
    def find(cells: pa.Array) -> Numbers:
        return np.flatnonzero(
            arrays.to_numpy(TYPES["bool"](name="x").parse(cells, Style()).values, np.int64) == value
        )

    return columns.never(find, among)
