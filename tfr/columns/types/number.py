"""The types `int`, `float` and `float64`."""

from typing import ClassVar

import numpy as np
import pyarrow as pa
from msgspec.structs import asdict
from pyarrow import types

from tfr import arrays
from tfr.arrays import CellsInText, Numbers
from tfr.columns.base import Parsed, Style
from tfr.columns.column import Column
from tfr.columns.numbers import FLOAT32_LIMIT, narrowed, numeric_nulls, parse_numbers
from tfr.columns.typed.cast import cast_as_text, merged
from tfr.features import FIRST_RULES, Feature

FLOAT32_LOSS = "is stored as a nearby number, since float32 has 24 bits"


class Number(Column, frozen=True, kw_only=True):
    holds = "numbers"
    is_key = takes_codes = parses_in_place = True
    parsed_as: ClassVar[type[np.number]]

    def parse(self, cells: pa.Array | CellsInText, style: Style) -> Parsed:
        return self._store(parse_numbers(cells, style, self.parsed_as))

    def cast(self, values: pa.Array, style: Style) -> Parsed:
        if not (types.is_integer(values.type) or values.type in (pa.bool_(), pa.float32(), pa.float64())):
            return cast_as_text(values, self, style)
        numbers, is_int = arrays.numbers_of(values), self.parsed_as is np.int64
        is_float = numbers.dtype.kind == "f"
        with np.errstate(invalid="ignore", over="ignore"):
            cast = numbers.astype(np.int64 if is_int else np.float64)
            if not is_int:
                fits = np.abs(cast) < (2**53 if style.is_strict and not is_float else FLOAT32_LIMIT)
            elif is_float:
                fits = (numbers == np.trunc(numbers)) & (numbers >= -(2.0**63)) & (numbers < 2.0**63)
            else:
                fits = cast >= 0 if numbers.dtype == np.uint64 else np.ones(len(cast), bool)
            if nulls := numeric_nulls(style, is_int):
                fits &= ~np.isin(
                    numbers if is_float else cast, np.array(nulls, numbers.dtype if is_float else None)
                )
        if fits.all():
            return self._of_numbers(cast)
        plain, fallback = np.flatnonzero(fits), np.flatnonzero(~fits)  # missing, huge or bad
        rest = cast_as_text(arrays.take(values, fallback), self, style)
        return merged(len(values), [(plain, self._of_numbers(cast.take(plain))), (fallback, rest)], self)

    def as_order(self) -> Column:
        return self if self.parsed_as is np.int64 else _FloatOrder(**asdict(self))

    def _of_numbers(self, numbers: Numbers) -> Parsed:
        is_narrow = self.parsed_as is np.float32
        return self._store(narrowed(numbers, None) if is_narrow else Parsed(arrays.to_arrow(numbers), {}))

    def _store(self, parsed: Parsed) -> Parsed:
        return parsed


class Int(Number, frozen=True, kw_only=True, tag="int"):
    """A whole number that fits int64."""

    aliases = ("integer", "int32", "int64", "long")
    stored, parsed_as = "int64", np.int64


class Float(Number, frozen=True, kw_only=True, tag="float"):
    """A number, rounded to float32."""

    aliases = ("float32",)
    stored, parsed_as = "float32", np.float32

    def as_key(self, rules: int) -> Column:
        return self if rules == FIRST_RULES else _FloatKey(**asdict(self))

    def loss(self, cells: pa.Array, style: Style) -> str:
        if not Int(name=self.name).parse(cells, style).bad:
            return f"{FLOAT32_LOSS}. The type `int` is exact for whole numbers"
        if len(Float64(name=self.name).parse(cells, style._replace(is_strict=True)).inexact):
            return f"{FLOAT32_LOSS}. The type `str` keeps all digits"
        return f"{FLOAT32_LOSS}. The type `float64` has 53 bits"


class Float64(Number, frozen=True, kw_only=True, tag="float64"):
    """A number, stored as the 8 little-endian bytes of a float64."""

    aliases = ("double",)
    parsed_as = np.float64

    @property
    def features(self) -> list[Feature]:
        return [Feature(self.name, self.feature_type, "float64", (), raw=True)]

    def as_key(self, rules: int) -> Column:
        return _FloatKey(**asdict(self))

    def _store(self, parsed: Parsed) -> Parsed:
        numbers = arrays.to_numpy(parsed.values, np.float64).astype("<f8", copy=False)
        valid = arrays.valid_of(parsed.values) if parsed.values.null_count else None
        return parsed._replace(values=arrays.with_valid(arrays.fixed_width(numbers), valid))


class Double(Number, frozen=True, kw_only=True, tag="float64"):
    """A float64 that is parsed for comparisons, and never stored."""

    stored, parsed_as = "float64", np.float64

    def cast(self, values: pa.Array, style: Style) -> Parsed:
        if types.is_boolean(values.type):
            return super().cast(values, style)
        return cast_as_text(values, self, style)  # so that the float32 0.1 equals the cell 0.1


class _FloatKey(Double, frozen=True, kw_only=True):
    def _store(self, parsed: Parsed) -> Parsed:
        """Give a whole number the integer's key, since one NaN makes pandas turn integers into floats."""
        numbers = arrays.to_numpy(parsed.values, np.float64)
        whole = (numbers == np.trunc(numbers)) & (np.abs(numbers) < 2.0**63)
        keys = np.where(whole, np.where(whole, numbers, 0).astype(np.int64), numbers.view(np.int64))
        return parsed._replace(values=arrays.to_arrow(keys, arrays.valid_of(parsed.values)))


class _FloatOrder(Double, frozen=True, kw_only=True):
    def _store(self, parsed: Parsed) -> Parsed:
        """Map floats to int64s in the same order, by inverting the bits of negative numbers."""
        bits = (arrays.to_numpy(parsed.values, np.float64) + 0.0).view(np.int64)
        keys = bits ^ (bits >> 63 & 2**63 - 1)
        return parsed._replace(values=arrays.to_arrow(keys, arrays.valid_of(parsed.values)))
