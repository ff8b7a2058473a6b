"""Parse cells that hold one of a few known words: booleans and categories."""

from functools import lru_cache, partial

import pyarrow as pa

from tfr.metadata.spelling import BOOLEANS
from tfr.values.base import BadValueError, Parsed, Style, parse_distinct


def parse_booleans(cells: pa.Array, style: Style) -> Parsed:
    return parse_distinct(cells, partial(_boolean, style=style))


def parse_categories(cells: pa.Array, style: Style, values: tuple[str, ...]) -> Parsed:
    """Give each cell its place among `values`."""
    return parse_distinct(cells, partial(_category, style=style, indices=_indices(values)))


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
