"""The type `bool`."""

import re
from functools import partial
from typing import Any

import pyarrow as pa

from tfr.columns.base import BOOLEANS, BadValueError, Parsed, Style, parse_distinct
from tfr.columns.column import Column
from tfr.features import Feature


class Bool(Column, frozen=True, kw_only=True, tag="bool"):
    """True or false, stored as 1 or 0."""

    aliases = ("boolean",)
    stored, holds = "int64", "names"
    is_key = takes_codes = True

    def parse(self, cells: pa.Array, style: Style) -> Parsed:
        return parse_distinct(cells, partial(_boolean, style=style))

    @classmethod
    def arrow_type(cls, feature: Feature) -> pa.DataType:
        return pa.bool_()

    @classmethod
    def decoded(cls, feature: Feature, value: Any) -> Any:
        return bool(value)


def _boolean(text: str, style: Style) -> int | None:
    if style.is_null(text):
        return None
    # pandas writes 1.0 and 0.0 in a column that has missing values.
    word = re.sub(r"^(?:-(?=0))?([01])([.,]00?)?$", r"\1", text.strip().lower())
    if (value := BOOLEANS.get(word)) is None:
        raise BadValueError("is not true/false, t/f, yes/no, y/n or 1/0")
    return value
