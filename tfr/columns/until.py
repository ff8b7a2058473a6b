"""`splits.until`: name each row's split by where its time or number lies among some bounds."""

import math
import re
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from tfr import arrays
from tfr.arrays import Numbers
from tfr.columns.base import Parsed, Style
from tfr.columns.numbers import parse_doubles
from tfr.columns.parse import parse_cells
from tfr.errors import UsageError
from tfr.metadata.model import Column

Bound = str | int | float


class Until:
    """The bounds of the splits on one column. A column of text is read as the type of the bounds."""

    def __init__(self, until: Mapping[str, Bound | None], column: Column) -> None:
        given = {name: bound for name, bound in until.items() if bound is not None}
        if column.feature_type == "str":
            is_time = any(isinstance(bound, str) and not _is_number(bound) for bound in given.values())
            is_long = any(re.fullmatch("-?[0-9]{16,}", str(bound)) for bound in given.values())  # for a float
            kind = "timestamp" if is_time else "int" if is_long else "float"
            column = replace(column, feature_type=kind, default=None)
        if column.feature_type not in ("int", "float", "timestamp"):
            raise UsageError(
                f"splits.until needs times or numbers, and {column.name!r} is a {column.feature_type}."
            )
        self.column = column
        edges = sorted((self._edge(name, bound), name) for name, bound in given.items())
        endless = [name for name in until if name not in given]
        same = [(one, other) for (low, one), (high, other) in pairwise(edges) if low == high]
        for one, other in [*same, *pairwise(endless)]:
            raise UsageError(f"splits.until gives {one!r} and {other!r} the same bound. Change one.")
        self._edges = np.array(
            [edge for edge, _ in edges], float if column.feature_type == "float" else np.int64
        )
        self._names = arrays.binary_from([name.encode() for name in (*(name for _, name in edges), *endless)])

    def parse(self, cells: pa.Array, style: Style) -> Parsed:
        """Parse cells as the column's type, but keep all digits of floats."""
        if self.column.feature_type == "float":
            return parse_doubles(cells, style)
        return parse_cells(cells, self.column, style)

    def splits(self, values: pa.Array) -> Parsed:
        """The name of the split for each value."""
        numbers = arrays.to_numpy(values, self._edges.dtype)
        places: Numbers = self._edges.searchsorted(numbers, "right")
        beyond = np.flatnonzero(places == len(self._names)).tolist()
        missing = np.flatnonzero(~arrays.valid_of(values) | (numbers != numbers)).tolist()
        bad = dict.fromkeys(beyond, "the value is past all of splits.until (a bound of null would take it)")
        bad |= dict.fromkeys(missing, "the value is missing, and splits.until needs one")
        return Parsed(arrays.take(self._names, np.minimum(places, len(self._names) - 1)), bad)

    def _edge(self, name: str, bound: Bound) -> float:
        kind, cell = self.column.feature_type, arrays.binary_from([str(bound).encode()])
        if kind == "int" and isinstance(bound, float) and abs(bound) < 2**63:
            return math.ceil(bound)
        # A time may be written as the cells are, or in ISO 8601.
        iso = (
            [parse_cells(cell, Column(name=name, feature_type=kind), Style())] if kind == "timestamp" else []
        )
        for parsed in [self.parse(cell, Style(thousands="")), *iso]:
            if not parsed.values.null_count:
                return arrays.to_numpy(parsed.values, float if kind == "float" else np.int64)[0].item()  # type: ignore[no-any-return]
        wanted = 'a time, such as "2024-01-31"' if kind == "timestamp" else "a number"
        raise UsageError(
            f"splits.until.{name} is {bound!r:.80}, and {self.column.name!r} is read as {kind}. "
            f"Give {wanted}."
        )


def _is_number(text: str) -> bool:
    return not parse_doubles(arrays.binary_from([text.encode()]), Style(thousands="")).bad
