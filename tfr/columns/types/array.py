"""The type `array`."""

import json
import math
import re
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from msgspec import Meta
from pyarrow import types

from tfr import arrays
from tfr.arrays import Mask, Numbers
from tfr.columns.base import MAX_ROW_BYTES, BadValueError, Parsed, Style
from tfr.columns.column import Column, Keys, Length
from tfr.columns.numbers import needs_float64
from tfr.columns.typed.cast import merged
from tfr.errors import UsageError
from tfr.features import Feature, NumberDtype

MAX_DIMENSIONS = 16


class Array(Column, frozen=True, kw_only=True, tag="array"):
    """Numbers of one dtype and shape, stored as little-endian bytes in C order."""

    dtype: NumberDtype
    shape: Annotated[tuple[Length, ...], Meta(max_length=MAX_DIMENSIONS)]

    aliases = ("tensor", "ndarray")
    holds = "numbers"
    casts_objects = True

    @classmethod
    def from_flag(cls, keys: Keys) -> Keys:
        shape = keys.get("shape")
        return keys | {"shape": re.findall(r"[^\s,x()[\]]+", shape)} if isinstance(shape, str) else keys

    @property
    def cost(self) -> int:
        """The bytes of one value."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def features(self) -> list[Feature]:
        return [Feature(self.name, self.feature_type, self.dtype, self.shape, raw=True)]

    def check(self) -> None:
        super().check()
        if self.cost > MAX_ROW_BYTES:
            raise UsageError("`shape` gives more than 64 MiB, the limit for a row. Cut the arrays into rows.")

    def parse(self, cells: pa.Array, style: Style) -> Parsed:
        return self.cast_objects([cell.decode(errors="replace") for cell in arrays.each(cells)], style)

    def cast(self, values: pa.Array, style: Style) -> Parsed:
        if types.is_large_string(values.type):
            return super().cast(values, style)
        if types.is_large_binary(values.type):
            if (np.diff(arrays.offsets_of(values)) == self.cost).all():
                return Parsed(values, {})
            return self.cast_objects(values.to_pylist(), style)
        items = values
        for size in self.shape:
            if not types.is_large_list(items.type):
                return self._reject(values, np.ones(len(values), bool), self._wrong_shape, style)
            if (wrong := ~arrays.valid_of(items) | (np.diff(arrays.offsets_of(items)) != size)).any():
                return self._reject(values, wrong, self._wrong_shape, style)
            items = items.flatten()
        if not arrays.holds_numbers(items.type):
            reason = self._wrong_shape if types.is_large_list(items.type) else _NOT_NUMBERS
            return self._reject(values, np.ones(len(values), bool), reason, style)
        if items.null_count:
            return self._reject(values, ~arrays.valid_of(items), _NOT_NUMBERS, style)
        return self._stored(arrays.numbers_of(items).reshape(len(values), -1), style)

    def cast_objects(self, values: list[Any], style: Style) -> Parsed:
        by_dtype: dict[np.dtype[Any], dict[int, Numbers]] = {}  # or NumPy would round to a common dtype
        bad = {}
        for index, value in enumerate(values):
            try:
                if (numbers := self._numbers(value, style)) is not None:
                    by_dtype.setdefault(numbers.dtype, {})[index] = numbers.ravel()
            except BadValueError as error:
                bad[index] = str(error)
        parts = [
            (np.array(list(rows)), self._stored(np.stack(list(rows.values())), style))
            for rows in by_dtype.values()
        ]
        parsed = merged(len(values), parts or [(np.arange(0), Parsed(arrays.binary_from([]), {}))], self)
        return parsed._replace(bad=parsed.bad | bad)

    def loss(self, cells: pa.Array, style: Style) -> str:
        return f"is rounded to {self.dtype}. The `dtype` float64 keeps more digits"

    @property
    def _wrong_shape(self) -> str:
        return f"the value does not have the `shape` {list(self.shape)}"

    def _reject(self, values: pa.Array, wrong: Mask, reason: str, style: Style) -> Parsed:
        """Reject the rows that have a `wrong` item, and cast the others."""
        wrong = np.asarray(wrong.reshape(len(values), -1).any(axis=1))
        rest = np.flatnonzero(~wrong)
        parts = [(rest, self.cast(arrays.take(values, rest), style))] if len(rest) else []
        parsed = merged(len(values), parts, self)
        return parsed._replace(bad=parsed.bad | dict.fromkeys(np.flatnonzero(wrong).tolist(), reason))

    def _numbers(self, value: Any, style: Style) -> Numbers | None:
        """A value as an array of the right shape, or None if it is missing."""
        what = f"{value!r:.80}" if isinstance(value, str) else "the value"
        if isinstance(value, bytes):
            if len(value) != self.cost:
                raise BadValueError(f"the value has {len(value):,} bytes, but the array needs {self.cost:,}")
            return np.frombuffer(value, np.dtype(self.dtype).newbyteorder("<"))
        if isinstance(value, str):
            try:
                value = None if style.is_null(value) else json.loads(value)
            except (ValueError, RecursionError):
                raise BadValueError(f"{what} is not JSON, such as [[1, 2], [3, 4]]") from None
        if value is None or (self.shape and isinstance(value, float) and math.isnan(value)):
            return None
        try:
            numbers = np.asarray(value)
        except ValueError:
            raise BadValueError(self._wrong_shape) from None
        if numbers.shape != self.shape:
            raise BadValueError(
                f"{what} has the shape {list(numbers.shape)}, not the column's `shape` {list(self.shape)}"
            )
        if numbers.dtype.kind not in "biufc":
            raise BadValueError(_NOT_NUMBERS)
        is_exact = style.is_strict or np.dtype(self.dtype).kind in "iu"
        if is_exact and numbers.dtype == np.float64 and 2**53 <= np.abs(numbers).max() < np.inf:
            return self._exactly(value)
        return numbers

    def _exactly(self, value: Any) -> Numbers:
        """Convert a value without rounding. NumPy would turn large integers in a mixed list into floats."""
        try:
            if ((whole := np.array(value, object).astype(self.dtype)) == np.array(value, object)).all():
                return whole
        except (OverflowError, ValueError):
            pass
        raise BadValueError(f"the `dtype` {self.dtype} can't hold all of the numbers")

    def _stored(self, numbers: Numbers, style: Style) -> Parsed:
        """Store each row of a matrix as one value."""
        dtype = np.dtype(self.dtype).newbyteorder("<")
        if numbers.dtype == dtype:
            return Parsed(arrays.fixed_width(np.ascontiguousarray(numbers)), {})
        with np.errstate(all="ignore"):
            stored = (numbers if dtype.kind == "c" else numbers.real).astype(dtype)
        fits = np.isfinite(stored) | ~np.isfinite(numbers) if dtype.kind in "fc" else stored == numbers
        # A guessed dtype may round only to float32, and only numbers that don't need float64.
        if style.is_strict and dtype.kind in "fc" and not (dtype == np.float32 and numbers.dtype.kind == "f"):
            with np.errstate(all="ignore"):
                back = (stored if numbers.dtype.kind == "c" else stored.real).astype(numbers.dtype)
            fits &= (back == numbers) | (numbers != numbers)
        fits &= dtype.kind == "c" or numbers.imag == 0
        valid = fits.all(axis=1)
        bad = {
            row: f"the `dtype` {self.dtype} can't hold {numbers[row, fits[row].argmin()]}"
            for row in np.flatnonzero(~valid).tolist()
        }
        rounded = valid & needs_float64(numbers.real).any(axis=1) if dtype == np.float32 else valid & False
        return Parsed(arrays.with_valid(arrays.fixed_width(stored), valid), bad, np.flatnonzero(rounded))


_NOT_NUMBERS = "an item is missing, or is not a number that an array can hold"
