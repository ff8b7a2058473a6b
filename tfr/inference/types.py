"""Guess a column's type from its distinct cells, with the parsers that will convert it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr import arrays
from tfr.inference.dates import date_formats
from tfr.metadata.model import Column, FeatureType
from tfr.values.base import Parsed, Style, as_text, matching, null_cells
from tfr.values.parse import parse_cells
from tfr.values.times import ISO_TIMESTAMP

# As numbers, 007 would lose its zeros and a phone number its plus; an id past int64 would be rounded.
_CODE = r"(^|[\s\[])[-+]?0\d|^\+(\d{7}|\d+ )|^\d{20}"
_GROUPING = "\xa0\u202f\u2009'\u2019"  # these stand between digits only as thousands marks
_AMOUNT = r"^[-+($€£¥₩ ]*\.?\d[\d., ]*([eE][-+]?\d+|[-)]| ?[%$€°]\w?| \pL{1,3})?$"


class Guess(NamedTuple):
    with_point: FeatureType  # if the file has decimal points
    with_comma: FeatureType
    has_commas: bool = False
    has_points: bool = False
    formats: Sequence[str] = ()  # that read a column of text as dates

    def with_mark(self, decimal: str | None) -> FeatureType:
        """The type under a decimal mark, which is a point unless it is known to be a comma."""
        return self.with_comma if decimal == "," else self.with_point


def guess_type(cells: pa.Array) -> Guess:
    texts = pc.ascii_trim_whitespace(as_text(cells.unique()))
    is_null = null_cells(texts, Style())
    has_gaps, texts = bool(is_null.any()), texts.filter(arrays.to_arrow(~is_null))
    if not len(texts):
        return Guess("str", "str")
    numbers = [_number_type(texts, Style(".", ","), has_gaps), _number_type(texts, Style(",", "."), has_gaps)]
    other = "str" if numbers[0] else _other_type(texts)
    formats = date_formats(texts) if other == "str" and not any(numbers) else []
    return Guess(numbers[0] or other, numbers[1] or other, _any(texts, ","), _any(texts, r"\."), formats)


def stray_word(cells: pa.Array) -> str | None:
    """The first cell that is no number, in a column where most are numbers, or amounts such as `$5`."""
    texts = pc.ascii_trim_whitespace(as_text(cells))
    texts = texts.filter(arrays.to_arrow(~null_cells(texts, Style())))
    words = ~matching(texts, r"^[-+]?[.,\d]+([eE][-+]?\d+)?$")
    if not words.any() or matching(texts, _AMOUNT).mean() < 0.8:
        return None
    return str(texts[int(words.argmax())].as_py())


def _number_type(texts: pa.Array, style: Style, has_gaps: bool) -> FeatureType | None:
    if _any(texts, rf"\d\D\d{{3}}[{style.decimal}]\d|\d[{_GROUPING}]\d"):
        style = style._replace(thousands=None)  # plain spaces alone may be a phone number's
    floats = _parsed(texts, "float", style)
    if floats is None or _has_codes(texts):
        return None
    if _parsed(texts, "int", style) is None:
        return None if _all(texts, r"^[-+]?\d+$") else "float"
    # pandas writes an integer column with gaps as 5.0.
    spelled_as_floats = _any(texts, f"[{style.decimal}]")
    return "float" if spelled_as_floats and not has_gaps and not len(floats.inexact) else "int"


def _other_type(texts: pa.Array) -> FeatureType:
    booleans = _parsed(texts, "bool")
    both = booleans is not None and len(np.unique(arrays.to_numpy(booleans.values, np.int64))) == 2
    if booleans is not None and (both or _all(texts, "(?i)^(true|false)$")):
        return "bool"
    if _all(texts, f"^{ISO_TIMESTAMP.pattern}( UTC)?$") and _parsed(texts, "timestamp") is not None:
        return "timestamp"
    bracketed = _all(texts, r"(?s)^\[.*\]$")
    # Spaces between numbers make a list, unless they may mark thousands.
    separated = _all(texts, r"^[-+.\deE ]+$") and not _all(texts, r"^[-+]?\d{1,3}( \d{3})*(\.\d+)?$")
    if (bracketed or (separated and _any(texts, " "))) and not _has_codes(texts):
        if not _any(texts, r"\.") and _parsed(texts, "int_list") is not None:
            return "int_list"
        if _any(texts, "[.eEn]") and _parsed(texts, "float_list") is not None:
            return "float_list"
    if bracketed and _all(texts, r"^\[\s*[\"'\]]") and _parsed(texts, "str_list") is not None:
        return "str_list"
    return "str"


def _has_codes(texts: pa.Array) -> bool:
    """Whether some cells only look like numbers. Programs write 1.2E4 or 1e+05, but not 12E3."""
    return _any(texts, _CODE) or (_any(texts, r"\d[eE]\d") and not _any(texts, r"\.|\d,\d|[eE][-+]"))


def _parsed(texts: pa.Array, kind: FeatureType, style: Style | None = None) -> Parsed | None:
    """Parse cells as a type, or return None if any fails. A few go first, since a bad cell is slow."""
    for cells in (texts.slice(0, 20), texts):
        parsed = parse_cells(
            cells.view(pa.large_binary()), Column(name="x", feature_type=kind), style or Style()
        )
        if parsed.bad:
            return None
    return parsed


def _any(texts: pa.Array, pattern: str) -> bool:
    return bool(matching(texts, pattern).any())


def _all(texts: pa.Array, pattern: str) -> bool:
    return bool(matching(texts, pattern).all())
