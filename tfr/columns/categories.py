"""Parse cells that hold one of some known words: booleans and categories."""

from functools import cache, partial

import numpy as np
import pyarrow as pa
from msgspec.structs import asdict

from tfr import arrays
from tfr.arrays import Mask, pc
from tfr.columns.base import BadValueError, Parsed, Style, as_text, null_cells, parse_distinct
from tfr.columns.vocabulary import Vocabulary
from tfr.metadata.model import Column
from tfr.metadata.spelling import BOOLEANS


class KnownCategory(Column, frozen=True, kw_only=True):
    """A category whose vocabulary is settled."""

    vocabulary: Vocabulary

    @classmethod
    def of(cls, column: Column, vocabulary: Vocabulary) -> "KnownCategory":
        keys = asdict(column)
        keys.update(vocabulary=vocabulary, unknown=vocabulary.unknown)
        return cls(**keys)


def parse_booleans(cells: pa.Array, style: Style) -> Parsed:
    return parse_distinct(cells, partial(_boolean, style=style))


def parse_categories(cells: pa.Array, style: Style, column: Column) -> Parsed:
    """Give each cell its index in a `KnownCategory`. For any other, give the texts that `fit` counts."""
    if not isinstance(column, KnownCategory):
        return Parsed(_labels(cells, style), {})
    indices = column.vocabulary.find(cells)
    others = np.flatnonzero(indices < 0)
    if not len(others):
        return Parsed(arrays.to_arrow(indices), {})
    texts = _stripped(arrays.take(cells, others))
    indices[others] = column.vocabulary.find(texts)
    others = others[(indices.take(others) < 0) & ~null_cells(as_text(texts), style)]
    if column.unknown is not None:
        indices[others] = column.vocabulary.index(column.unknown)
        return Parsed(arrays.to_arrow(indices, indices >= 0), {}, changed={"unknown": others})
    problem = (
        "is not among the column's `values`"
        if column.values
        else "is not in the vocabulary (`unknown` would take it)"
    )
    shown = (text.decode(errors="replace") for text in arrays.each(arrays.take(cells, others)))
    bad = {cell: f"{text!r:.80} {problem}" for cell, text in zip(others.tolist(), shown, strict=True)}
    return Parsed(arrays.to_arrow(indices, indices >= 0), bad)


def are_entries(cells: pa.Array, style: Style, column: Column) -> Mask:
    """Which cells are entries, or may become some, although they spell a missing value."""
    if isinstance(column, KnownCategory):
        return column.vocabulary.find(cells) >= 0
    return arrays.valid_of(_labels(cells, style))


def _stripped(cells: pa.Array) -> pa.Array:
    """UTF-8 cells without white space at their ends."""
    data = np.frombuffer(arrays.bytes_of(cells), np.int8)
    if data.min(initial=127) > ord(" "):  # as in most ids: all ASCII, and no space
        return cells
    return pc.utf8_trim(as_text(cells), _spaces()).view(pa.large_binary())


@cache
def _spaces() -> str:
    """What `str.strip` drops."""
    return "".join(filter(str.isspace, map(chr, range(0x3001))))


def _labels(cells: pa.Array, style: Style) -> pa.Array:
    """Words such as `None` and `NA` may well be labels, so they are missing only if `null_values` says so."""
    texts = _stripped(cells)
    valid = (
        ~null_cells(as_text(texts), style) if style.declares_nulls else np.diff(arrays.offsets_of(texts)) > 0
    )
    return arrays.with_valid(texts, None if valid.all() else valid)


def _boolean(text: str, style: Style) -> int | None:
    if style.is_null(text):
        return None
    if (value := BOOLEANS.get(text.strip().lower())) is None:
        raise BadValueError("is not true/false, t/f, yes/no, y/n or 1/0")
    return value
