"""The type `timestamp`."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pyarrow import types

from tfr import arrays
from tfr.columns.base import Parsed, Style
from tfr.columns.column import Column, Text
from tfr.columns.epochs import parse_epochs
from tfr.columns.times import parse_timestamps
from tfr.features import Feature

_MICROSECONDS = {pa.date32(): 86_400_000_000, pa.date64(): 1000, "s": 1_000_000, "ms": 1000, "us": 1}


class Timestamp(Column, frozen=True, kw_only=True, tag="timestamp"):
    """A time, stored as microseconds since 1970 in UTC."""

    format: Text | None = None
    unit: Literal["s", "ms", "us", "ns"] | None = None

    aliases = ("datetime", "date")
    stored, holds = "int64", "times"
    is_key = parses_in_place = True

    def check(self) -> None:
        self._check_keys(exclusive=[{"format", "unit"}])
        super().check()

    def parse(self, cells: pa.Array | arrays.CellsInText, style: Style) -> Parsed:
        if self.unit:
            return parse_epochs(arrays.gathered(cells), style, self.unit)
        return parse_timestamps(cells, style, self.format)

    def cast(self, values: pa.Array, style: Style) -> Parsed:
        if not (types.is_timestamp(kind := values.type) or types.is_date(kind)):
            return super().cast(values, style)
        ticks = arrays.to_numpy(values, np.int32 if kind == pa.date32() else np.int64).astype(np.int64)
        if (unit := getattr(kind, "unit", kind)) == "ns":
            return Parsed(arrays.to_arrow(ticks // 1000), {}, np.flatnonzero(ticks % 1000))
        limit = (2**63 - 1) // _MICROSECONDS[unit]
        fits = (ticks >= -limit) & (ticks <= limit)
        bad = dict.fromkeys(np.flatnonzero(~fits).tolist(), "the time does not fit int64, as microseconds")
        return Parsed(arrays.to_arrow(ticks * _MICROSECONDS[unit], fits), bad)

    def as_order(self) -> Column:
        return self

    def loss(self, cells: pa.Array, style: Style) -> str:
        return "has digits past the microsecond, which are dropped"

    @classmethod
    def arrow_type(cls, feature: Feature) -> pa.DataType:
        return pa.timestamp("us", "UTC")

    @classmethod
    def decoded(cls, feature: Feature, value: Any) -> Any:
        return f"{np.datetime64(value, 'us')}Z".replace(".000000", "")
