"""Settle the types of all columns, which share one decimal mark, and say what was left as text."""

import re
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers, pc
from tfr.columns.base import Style, as_text, matching, null_cells
from tfr.inference.csv.questions import SampledColumns
from tfr.inference.csv.sample import CellSample
from tfr.inference.csv.types import Guess, guess_types
from tfr.inputs.csv.detect.decimal_mark import evidence_in

_NUMERIC = ("int", "float")
_NUMBER = r"^[-+]?[.,\d]+([eE][-+]?\d+)?$"
_AMOUNT = r"^[-+($€£¥₩ ]*\.?\d[\d., ]*([eE][-+]?\d+|[-)]| ?[%$€°]\w?| \pL{1,3})?$"


def guess_columns(
    names: list[str], sample: CellSample, decimal: str | None, delimiter: str, notes: list[str]
) -> tuple[list[dict[str, Any]], str | None]:
    """The metadata's `columns`, and its `decimal` if the sample shows one. Adds to `notes`."""
    sampled = SampledColumns(sample)
    guesses = guess_types(sampled)
    shown = None if decimal else _decimal_of(guesses)
    disputed = shown is not None and not _is_trusted(shown, guesses, sample, delimiter)
    decimal = decimal or (None if disputed else shown)
    remarks = _remarks(names, np.array([guess.with_mark(decimal) for guess in guesses]), sampled, sample)
    columns = []
    for field, (name, guess) in enumerate(zip(names, guesses, strict=True)):
        column: dict[str, Any] = {"name": name, "feature_type": guess.with_mark(decimal)}
        rival = disputed and guess.with_comma in _NUMERIC
        # Between semicolons, 12.000 is as likely to be twelve thousand.
        points = guess.has_points and (delimiter == ";" or rival)
        numeric = guess.with_point in _NUMERIC or rival
        if not decimal and numeric and (guess.has_commas or points):
            column["feature_type"] = "str"
            notes.append(f"{name!r} is text, as its marks may be for thousands or decimals. See --decimal.")
        elif len(guess.formats) == 1 and "%y" not in guess.formats[0]:
            column |= {"feature_type": "timestamp", "format": guess.formats[0]}
        elif guess.formats:
            notes.append(
                f"{name!r} may hold dates, but is text as their order or century is unclear. To store them, "
                f"make it a timestamp with the `format` {' or '.join(guess.formats)}."
            )
        elif field in remarks:
            notes.append(f"{name!r} {remarks[field]}.")
        columns.append(column)
    return columns, decimal


def _remarks(names: list[str], types: Numbers, columns: SampledColumns, sample: CellSample) -> dict[int, str]:
    """Say of some columns why they have another type than their values suggest."""
    remarks = {}
    texts, floats = types == "str", types == "float"
    amounts = texts & (columns.count(_AMOUNT, texts) >= 0.8 * columns.values)
    for field in np.flatnonzero(amounts & ~columns.all(_NUMBER, amounts)).tolist():
        word = _stray_word(sample.column(field))
        remarks[field] = f"has mostly numbers, but is text because of {word!r:.60}"
    for field in np.flatnonzero(floats & ~columns.any(r"[.,]\d*[1-9]|[eEiI]", floats)).tolist():
        remarks[field] = "has only whole numbers, but is a float since they are written with a decimal mark"
    dated = (types == "int") & [bool(re.search("(?i)date|day|time", name)) for name in names]
    for field in np.flatnonzero(columns.all(r"^\d{5}$", dated)).tolist():
        if matching(sample.column(field), r"^([2-5]\d{4})?$").all():
            remarks[field] = "is an int, but may hold a spreadsheet's dates, which count days from 1900"
    return remarks


def _stray_word(cells: pa.Array) -> str:
    """The first cell that is neither a number nor missing."""
    texts = pc.ascii_trim_whitespace(as_text(cells))
    return str(texts[int((matching(texts, _NUMBER) | null_cells(texts, Style())).argmin())].as_py())


def _decimal_of(guesses: list[Guess]) -> Literal[".", ","] | None:
    """The mark that makes numbers of a column which the other mark leaves as text."""
    if any(g.with_point in _NUMERIC and g.with_comma not in _NUMERIC for g in guesses):
        return "."
    commas = any(g.with_comma in _NUMERIC and g.with_point not in _NUMERIC and g.has_commas for g in guesses)
    return "," if commas else None


def _is_trusted(decimal: str, guesses: list[Guess], sample: CellSample, delimiter: str) -> bool:
    """Whether a conversion would come to this mark by itself, and so no stray cell has decided it."""
    types = np.array([guess.with_mark(decimal) for guess in guesses])
    fields, rows = (
        np.flatnonzero(np.isin(types, _NUMERIC)),
        np.arange(min(sample.rows, 2_000_000 // len(types) + 1)),
    )
    cells = arrays.take(sample.cells, rows[:, None] * sample.width + fields)
    # Whether a column is of integers follows from the mark, so it is no evidence for it.
    evidence = evidence_in(cells, rows, np.zeros(len(fields), bool), Style(), delimiter)
    return not evidence.doubt() and ((evidence.mark or ".") == decimal or not evidence.kinds)
