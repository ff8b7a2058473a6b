"""`splits.until`: choose each row's split by comparing its time or number with the bounds."""

import math
import re
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pyarrow as pa
from msgspec.structs import asdict

from tfr import arrays
from tfr.arrays import Numbers
from tfr.columns.base import Parsed, Style
from tfr.columns.column import Column
from tfr.columns.types.number import Double, Float, Float64, Int
from tfr.columns.types.text import Str
from tfr.columns.types.timestamp import Timestamp
from tfr.errors import UsageError

Bound = str | int | float


class Until:
    """The bounds of the splits on one column. A column of text is read as the type of the bounds."""

    def __init__(self, until: Mapping[str, Bound | None], column: Column) -> None:
        given = {name: bound for name, bound in until.items() if bound is not None}
        if isinstance(column, Str):
            is_time = any(isinstance(bound, str) and not _is_number(bound) for bound in given.values())
            # Such a bound is too long for a float.
            is_long = any(re.fullmatch("-?[0-9]{16,}", str(bound)) for bound in given.values())
            kind = Timestamp if is_time else Int if is_long else Float
            column = kind(name=column.name, source=column.source, required=column.required)
        self._type = column.feature_type
        if isinstance(column, Float | Float64):  # as float32, a number could cross a bound
            column = Double(**asdict(column))
        if not isinstance(column, Int | Double | Timestamp):
            raise UsageError(f"splits.until needs times or numbers, and {column.name!r} is a {self._type}.")
        self.column = column
        edges = sorted((self._edge(name, bound), name) for name, bound in given.items())
        endless = [name for name in until if name not in given]
        same = [(one, other) for (low, one), (high, other) in pairwise(edges) if low == high]
        for one, other in [*same, *pairwise(endless)]:
            raise UsageError(f"splits.until gives {one!r} and {other!r} the same bound. Change one.")
        self._edges = np.array([edge for edge, _ in edges], column.stored)
        self._names = arrays.binary_from([name.encode() for name in (*(name for _, name in edges), *endless)])

    def splits(self, values: pa.Array) -> Parsed:
        """The name of the split for each value."""
        numbers = arrays.to_numpy(values, self._edges.dtype)
        indices: Numbers = self._edges.searchsorted(numbers, "right")
        beyond = np.flatnonzero(indices == len(self._names)).tolist()
        missing = np.flatnonzero(~arrays.valid_of(values) | (numbers != numbers)).tolist()
        bad = dict.fromkeys(beyond, "the value is past all of splits.until (a bound of null would take it)")
        bad |= dict.fromkeys(missing, "the value is missing, and splits.until needs one")
        return Parsed(arrays.take(self._names, np.minimum(indices, len(self._names) - 1)), bad)

    def _edge(self, name: str, bound: Bound) -> float:
        column, cell = self.column, arrays.binary_from([str(bound).encode()])
        if isinstance(column, Int) and isinstance(bound, float) and abs(bound) < 2**63:
            return math.ceil(bound)
        # A time may be written as the cells are, or in ISO 8601.
        iso = [Timestamp(name=name).parse(cell, Style())] if isinstance(column, Timestamp) else []
        for parsed in [column.parse(cell, Style(thousands="")), *iso]:
            if not parsed.values.null_count:
                edge: float = arrays.numbers_of(parsed.values)[0].item()
                return edge
        wanted = 'a time, such as "2024-01-31"' if iso else "a number"
        raise UsageError(
            f"splits.until.{name} is {bound!r:.80}, and {column.name!r} is read as {self._type}. Give "
            f"{wanted}."
        )


def _is_number(text: str) -> bool:
    return not Double(name="x").parse(arrays.binary_from([text.encode()]), Style(thousands="")).bad
