"""Parse cells by their column's type."""

from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.metadata.model import LIST_TYPES, Column
from tfr.metadata.spelling import BOOLEANS
from tfr.values.base import BadValueError, Parsed, Style, parse_distinct
from tfr.values.files import read_attachments
from tfr.values.lists import parse_lists
from tfr.values.numbers import parse_floats, parse_ints
from tfr.values.times import parse_timestamps


def parse_cells(cells: pa.Array, column: Column, style: Style) -> Parsed:
    """For `tokens`, this gives the text."""
    match column.feature_type:
        case "int":
            return parse_ints(cells, style)
        case "float":
            return parse_floats(cells, style)
        case "bool":
            return parse_distinct(cells, partial(_boolean, style=style))
        case "category":
            return parse_distinct(cells, partial(_category, style=style, indices=_indices(column.values)))
        case "timestamp":
            return parse_timestamps(cells, style, column.format)
        case "file":
            return read_attachments(cells, style, column.root or ".")
        case kind if kind in LIST_TYPES:
            return parse_lists(cells, style, column)
    if column.required or column.default is not None:  # only then is empty text missing
        offsets = arrays.offsets_of(cells)
        cells = arrays.binary(offsets, cells.buffers()[2] or b"", np.diff(offsets) > 0)
    return Parsed(cells, {})


def _boolean(text: str, style: Style) -> int | None:
    if style.is_null(text):
        return None
    if (value := BOOLEANS.get(text.strip().lower())) is None:
        raise BadValueError("is not true/false, t/f, yes/no, y/n or 1/0")
    return value


def _category(text: str, style: Style, indices: dict[str, int]) -> int | None:
    index = indices.get(text, indices.get(text.strip()))
    if index is None and not style.is_null(text):
        raise BadValueError("is not among the column's `values`")
    return index


@lru_cache(maxsize=256)
def _indices(values: tuple[str, ...]) -> dict[str, int]:
    return {value: index for index, value in enumerate(values)}
