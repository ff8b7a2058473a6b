"""The types whose names end in `_list`."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from msgspec.structs import asdict, replace
from pyarrow import types

from tfr import arrays
from tfr.arrays import Mask, Numbers, pc
from tfr.batch import Change
from tfr.columns.base import ITEM_STYLE, Parsed, Style, as_text, matching, null_cells
from tfr.columns.column import NOTHING_IS_CUT, Column, ColumnType, Keys, Length, Text
from tfr.columns.lists import split_items
from tfr.columns.typed.cast import cast_as_text, cast_values
from tfr.columns.types.boolean import Bool
from tfr.columns.types.category import Categorical, Category
from tfr.columns.types.number import FLOAT32_LOSS, Float, Int
from tfr.columns.types.text import Str
from tfr.columns.types.timestamp import Timestamp
from tfr.columns.vocabulary import Vocabulary
from tfr.errors import UsageError
from tfr.features import Feature


class ListColumn(Column, frozen=True, kw_only=True):
    """The base of all list types. It declares no fields, so that it can be mixed into any `Column`."""

    is_list = True
    item_type: ClassVar[ColumnType]

    if TYPE_CHECKING:
        separator: str | None = None
        length: int | None = None
        pad: str | int | float | None = None
        truncate: Literal["start", "end"] | None = None

    @property
    def item(self) -> Column:
        return self.item_type(name=self.name)

    @property
    def features(self) -> list[Feature]:
        return [replace(super().features[0], shape=(self.length,) if self.length else None)]

    @property
    def cost(self) -> int:
        return super().cost + 8 * (self.length or 0)

    def check(self) -> None:
        self._check_keys(need_length=["pad", "truncate"])
        super().check()

    def ready(self, resolve: Callable[[str], str]) -> Column:
        if self.pad is not None and (pad := self._pad()).values.null_count:
            raise UsageError(f"Column {self.name!r}: its `pad` {pad.bad.get(0, 'is empty')}.")
        return super().ready(resolve)

    def per_row(self) -> list[Column]:
        return [replace(self.item, source=self.source, default=self.default, required=self.required)]

    def shaped(self, offsets: Numbers, items: pa.Array) -> Parsed:
        """Build lists from items that are already parsed."""
        valid = np.ones(len(offsets) - 1, bool)
        return self._gather(offsets, items, lambda values, _: Parsed(values, {}), ITEM_STYLE, valid, {}, "")

    def parse(self, cells: pa.Array, style: Style) -> Parsed:
        texts = as_text(cells)
        trimmed = pc.ascii_trim_whitespace(texts)
        valid = self._present_cells(trimmed, style)
        bad: dict[int, str] = {}
        if self.separator == "":
            offsets, items = arrays.offsets_from(valid), arrays.take(cells, np.flatnonzero(valid))
        else:
            offsets, items, bad = split_items(texts, trimmed, valid, self.separator, not self.takes_codes)
        if style.is_strict and self.holds == "text" and self.separator is None:
            plain = np.flatnonzero(valid & ~matching(trimmed, r"(?s)^\[.*\]$")).tolist()
            bad |= dict.fromkeys(plain, 'the text is not a list, such as ["a", "b"]')
        return self._gather(offsets, items, self.item.parse, style, valid, bad, "an item is empty")

    def cast(self, values: pa.Array, style: Style) -> Parsed:
        is_whole = self.separator == "" or (style.is_strict and self.separator is None)
        if types.is_large_list(values.type):
            offsets, items = arrays.offsets_of(values), values.values
        elif types.is_boolean(values.type) or (is_whole and types.is_large_string(values.type)):
            offsets, items = np.arange(len(values) + 1), values
        else:
            return cast_as_text(values, self, style)
        cast, valid = lambda cells, style: cast_values(cells, self.item, style), np.ones(len(values), bool)
        return self._gather(
            offsets, items, cast, style, valid, {}, "an item is missing, which a record can't hold"
        )

    def _present_cells(self, trimmed: pa.Array, style: Style) -> Mask:
        """Which cells are not missing."""
        return ~null_cells(trimmed, style)

    def _pad(self) -> Parsed:
        return self.item.parse(arrays.binary_from([str(self.pad).encode()]), ITEM_STYLE)

    def _gather(
        self,
        offsets: Numbers,
        items: pa.Array,
        parse: Callable[[pa.Array, Style], Parsed],
        style: Style,
        valid: Mask,
        bad: dict[int, str],
        missing_reason: str,
    ) -> Parsed:
        """Parse items and build the lists. A list is bad if an item is bad, or if it doesn't fit `length`."""
        changed: dict[Change, Numbers] = {}
        if self.truncate and self.length:  # first, so that a dropped item can't make the list bad
            changed["truncated"] = np.flatnonzero(np.diff(offsets) > self.length)
            lengths = np.minimum(np.diff(offsets), self.length)
            starts = offsets[1:] - lengths if self.truncate == "start" else offsets[:-1]
            offsets = arrays.offsets_from(lengths)
            items = arrays.take(items, arrays.range_indices(starts, lengths))
        parsed = parse(items, ITEM_STYLE._replace(is_strict=style.is_strict))
        failed = np.flatnonzero(~arrays.valid_of(parsed.values))
        owners, inexact = (offsets.searchsorted(which, "right") - 1 for which in (failed, parsed.inexact))
        unseen: dict[int, str] = {}  # reported last: `fit` skips a bad list, so its items may be unknown
        for item, owner in zip(failed.tolist(), owners.tolist(), strict=True):
            reason = f"in the list, {parsed.bad.get(item, missing_reason)}"
            (unseen if self.has_unlisted_vocabulary and item in parsed.bad else bad).setdefault(owner, reason)
        changed |= {
            change: offsets.searchsorted(changed_items, "right") - 1
            for change, changed_items in parsed.changed.items()
        }
        values = parsed.values
        if self.length:
            offsets, values = self._fit_length(offsets, values, valid, bad)
        bad = unseen | bad
        valid[list(bad)] = False
        return Parsed(arrays.lists(offsets, values, valid), bad, inexact, changed=changed)

    def _fit_length(
        self, offsets: Numbers, items: pa.Array, valid: Mask, bad: dict[int, str]
    ) -> tuple[Numbers, pa.Array]:
        """Pad short lists. A long one is a bad row, since only `truncate` may lose values."""
        length, lengths = self.length or 0, np.diff(offsets)
        misfits = (lengths != length) if self.pad is None else (lengths > length)
        for cell in np.flatnonzero(valid & misfits).tolist():
            remedy = " (`pad` would fill it)" if lengths[cell] < length else " (`truncate` would cut it)"
            bad.setdefault(cell, f"the list has {lengths[cell]} values, and `length` is {length}{remedy}")
        if self.pad is None:
            return offsets, items
        steps = np.arange(length)
        layout = np.where(steps < lengths[:, None], offsets[:-1, None] + steps, len(items))
        padded = arrays.take(pa.concat_arrays([items, self._pad().values]), layout)
        return np.arange(len(offsets)) * length, padded


class PlainList(ListColumn, frozen=True, kw_only=True):
    separator: str | None = None
    length: Length | None = None
    pad: str | int | float | None = None
    truncate: Literal["start", "end"] | None = None

    @classmethod
    def arrow_type(cls, feature: Feature) -> pa.DataType:
        return cls.item_type.arrow_type(feature)

    @classmethod
    def decoded(cls, feature: Feature, value: Any) -> Any:
        return cls.item_type.decoded(feature, value)


class NumberList(PlainList, frozen=True, kw_only=True):
    pack: Literal["concat", "whole"] | None = None

    @property
    def pad_value(self) -> float:
        value: float = self._pad().values[0].as_py()
        return value

    @property
    def cost(self) -> int:
        return super().cost - (8 * (self.length or 0) if self.pack else 0)

    @property
    def is_parsed_alone(self) -> bool:
        return bool(self.pack)

    def check(self) -> None:
        self._check_keys(need_length=["pack"])
        super().check()
        if self.pack and self.pad is None:
            raise UsageError(
                "`pack` needs `pad`, such as the pad token's id, 0 for a mask or -100 for labels."
            )
        if self.truncate and self.pack == "concat":
            raise UsageError(NOTHING_IS_CUT)

    def ready(self, resolve: Callable[[str], str]) -> Column:
        column = super().ready(resolve)
        # A row's lists are compared before truncation, and only packed records are padded.
        return replace(self, length=None, pad=None, truncate=None, pack=None) if self.pack else column


class IntList(NumberList, frozen=True, kw_only=True, tag="int_list"):
    """A list of whole numbers."""

    aliases = ("integer_list",)
    item_type, stored, holds = Int, "int64", "numbers"
    takes_codes = True


class FloatList(NumberList, frozen=True, kw_only=True, tag="float_list"):
    """A list of numbers, rounded to float32."""

    item_type, stored, holds = Float, "float32", "numbers"
    takes_codes = True

    def loss(self, cells: pa.Array, style: Style) -> str:
        if IntList(name=self.name, separator=self.separator).parse(cells, style).bad:
            return f"{FLOAT32_LOSS}. The types `array` and `json` can keep all digits"
        return f"{FLOAT32_LOSS}. The type `int_list` is exact for whole numbers"


class StrList(PlainList, frozen=True, kw_only=True, tag="str_list"):
    """A list of texts."""

    aliases = ("string_list",)
    item_type, holds = Str, "text"


class BoolList(PlainList, frozen=True, kw_only=True, tag="bool_list"):
    """A list of true and false, stored as 1 and 0."""

    item_type, stored, holds = Bool, "int64", "names"
    takes_codes = True


class TimestampList(PlainList, frozen=True, kw_only=True, tag="timestamp_list"):
    """A list of times, stored as microseconds since 1970 in UTC."""

    format: Text | None = None
    unit: Literal["s", "ms", "us", "ns"] | None = None

    item_type, stored, holds = Timestamp, "int64", "times"

    @property
    def item(self) -> Column:
        return Timestamp(name=self.name, format=self.format, unit=self.unit)

    def check(self) -> None:
        self.item.check()
        super().check()

    def _pad(self) -> Parsed:
        return Parsed(arrays.to_arrow(np.zeros(1, np.int64)), {}) if str(self.pad) == "0" else super()._pad()


class CategoryList(ListColumn, Categorical, frozen=True, kw_only=True, tag="category_list"):
    """A list of texts, each stored as its index in a vocabulary."""

    separator: str | None = None
    length: Length | None = None
    pad: str | int | float | None = None
    truncate: Literal["start", "end"] | None = None

    aliases = ("categories",)

    @property
    def item(self) -> Column:
        item = Category(name=self.name, values=self.values, unknown=self.unknown, by_index=self.by_index)
        return (
            replace(item.with_vocabulary(self.vocabulary), unknown=self.unknown) if self.vocabulary else item
        )

    def per_row(self) -> list[Column]:
        return [Category(**{key: getattr(self, key) for key in Category.__struct_fields__})]

    @property
    def added_entries(self) -> list[str]:
        pad = [] if self.pad is None or isinstance(self.pad, int) else [str(self.pad)]
        return list(dict.fromkeys([*super().added_entries, *pad]))

    @classmethod
    def from_flag(cls, keys: Keys) -> Keys:
        is_index = re.fullmatch("-?[0-9]{1,19}", str(keys.get("pad")))  # as a text it would be an entry
        return super().from_flag(keys | {"pad": int(keys["pad"])} if is_index else keys)

    def given(self) -> Keys:
        keys = super().given()
        last = {key: keys.pop(key) for key in ("fit", "values_from", "unknown", "by_index") if key in keys}
        return keys | last

    def check(self) -> None:
        super().check()
        if not isinstance(self.pad, int):
            return
        if abs(self.pad) >= 2**63:
            raise UsageError("`pad` does not fit int64. Give -1, or a text.")
        if self.fit and self.pad >= (1 if self.unknown else 0):
            raise UsageError(
                f'`pad` {self.pad} would be the index of a fitted value. Give -1, or a text such as "<pad>", '
                "which gets an index of its own."
            )

    def with_vocabulary(self, vocabulary: Vocabulary) -> Categorical:
        return _KnownCategoryList(**asdict(replace(self, unknown=vocabulary.unknown)), known=vocabulary)

    def _present_cells(self, trimmed: pa.Array, style: Style) -> Mask:
        valid = super()._present_cells(trimmed, style)
        if len(nulls := np.flatnonzero(~valid)):
            valid[nulls] = self.which_are_entries(arrays.take(trimmed, nulls).view(pa.large_binary()), style)
        return valid

    def _pad(self) -> Parsed:
        if not self.vocabulary:
            return Parsed(arrays.binary_from([b""]), {})  # `fit` never counts empty text
        index = self.pad if isinstance(self.pad, int) else self.vocabulary.index(str(self.pad))
        return Parsed(arrays.to_arrow(np.array([index])), {})


class _KnownCategoryList(CategoryList, frozen=True, kw_only=True):
    known: Vocabulary

    @property
    def vocabulary(self) -> Vocabulary:
        return self.known
