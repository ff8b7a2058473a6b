"""`Column`, the base class of all column types."""

from collections.abc import Callable, Collection
from typing import Annotated, Any, ClassVar, Literal

import msgspec
import pyarrow as pa
from msgspec import Meta

from tfr import arrays
from tfr.arrays import CellsInText
from tfr.columns.base import ITEM_STYLE, Parsed, Style
from tfr.columns.typed.cast import cast_as_text, cast_values
from tfr.columns.typed.objects import from_objects
from tfr.errors import UsageError
from tfr.features import Dtype, Feature

MAX_LENGTH = 1 << 24  # of a list, or of an axis of an array

Text = Annotated[str, Meta(min_length=1)]
Positive = Annotated[int, Meta(ge=1, le=2**62)]
Length = Annotated[int, Meta(ge=1, le=MAX_LENGTH)]
Scalar = str | bool | int | float
Keys = dict[str, Any]

# What the stored values mean. Reports use this: names have no order, and times and ids are not counted.
Content = Literal["numbers", "times", "names", "ids", "text", "bytes"]

NOTHING_IS_CUT = '`truncate` has no effect with "pack": "concat", which drops no token. Remove it.'


class Section(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Column(Section, frozen=True, kw_only=True, tag_field="feature_type"):
    """A column of the input, and the feature that it becomes.

    Each subclass is a `ColumnType`. Its tag is its name, and its fields are its keys.
    """

    name: Text
    source: str | None = None
    default: Scalar | tuple[Scalar, ...] | None = None
    required: bool = False
    skip: bool = False
    max_missing: float | str | None = None

    aliases: ClassVar[tuple[str, ...]] = ()  # other words for the type
    stored: ClassVar[Dtype] = "bytes"
    holds: ClassVar[Content] = "bytes"
    is_list: ClassVar[bool] = False
    is_key: ClassVar[bool] = False  # whether splits use the parsed value, so that 7 and 7.0 are one group
    takes_any_bytes: ClassVar[bool] = False  # whether its cells need not be UTF-8
    takes_codes: ClassVar[bool] = False  # whether it stores the number of a class label, and not its name
    casts_objects: ClassVar[bool] = False  # whether it overrides `cast_objects`
    parses_in_place: ClassVar[bool] = False  # whether `parse` also takes `CellsInText`

    # Keys

    @property
    def feature_type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def header(self) -> str:
        return self.name if self.source is None else self.source

    @property
    def headers(self) -> tuple[str, ...]:
        """The names of all input columns that this column reads."""
        return (self.header,)

    @classmethod
    def from_flag(cls, keys: Keys) -> Keys:
        """Parse the values of `--column` that are more than one word or number, such as lists."""
        return keys

    def check(self) -> None:
        """Raise `UsageError` if the keys conflict."""
        if self.required and self.default is not None:
            raise UsageError("`required` and `default` exclude each other. Keep one.")

    def given(self) -> Keys:
        """The keys that are set. Their order is part of the fingerprint."""
        return {"name": self.name} | dict(msgspec.to_builtins(self))

    def shaping(self) -> Keys:
        """The keys that affect the records. Paths are left out: the fingerprint covers their content."""
        return without(self.given(), ["max_missing"])

    def _check_keys(self, need_length: Collection[str] = (), exclusive: Collection[set[str]] = ()) -> None:
        given = self.given().keys()
        for key in sorted(given & need_length) if "length" not in given else ():
            raise UsageError(f"`{key}` needs `length`.")
        for one, other in (sorted(pair) for pair in exclusive if pair <= given):
            raise UsageError(f"`{one}` and `{other}` exclude each other. Keep one.")

    # Writing

    @property
    def features(self) -> list[Feature]:
        return [Feature(self.name, self.feature_type, self.stored, ())]

    @property
    def cost(self) -> int:
        """Roughly the bytes of memory that a cell needs, besides its text."""
        return len(self.name) + 16

    @property
    def has_unlisted_vocabulary(self) -> bool:
        """Whether the column's vocabulary is known, but not listed in `values`."""
        return False

    @property
    def is_parsed_alone(self) -> bool:
        """Whether the column can't be parsed in one call with other columns that have the same keys."""
        return False

    def ready(self, resolve: Callable[[str], str]) -> "Column":
        """Return the column as workers use it, or raise for a wrong key.

        `resolve` completes a relative path.
        """
        return self

    def as_key(self, rules: int) -> "Column":
        """For a column that `is_key`: the column whose values are hashed to choose a split."""
        return self

    def as_order(self) -> "Column | None":
        """A column that parses the same cells to int64 sort keys, or None if the type has no order."""
        return None

    def per_row(self) -> "list[Column]":
        """With `record_per`: the columns to parse from each input row."""
        return [self]

    def with_text_as_cells(self) -> "Column":
        """A variant that parses a string inside an object like a text cell of a table."""
        return self

    def as_required(self) -> "Column":
        """A variant that finds the same missing values as cheaply as possible."""
        return msgspec.structs.replace(self, required=True, default=None)

    def parse(self, cells: pa.Array | CellsInText, style: Style) -> Parsed:
        """Parse cells of text to the stored values."""
        raise NotImplementedError

    def cast(self, values: pa.Array, style: Style) -> Parsed:
        """Like `parse`, for `plain` values of one Arrow type, without nulls."""
        return cast_as_text(values, self, style)

    def cast_objects(self, values: list[Any], style: Style) -> Parsed:
        """Like `parse`, for Python values as JSON decodes them. None is missing."""
        return cast_values(from_objects(values), self, style)

    def parse_defaults(self, cells: pa.Array) -> Parsed:
        """Like `parse`, for the `default` values of columns of this type."""
        return msgspec.structs.replace(self, default=None).parse(cells, ITEM_STYLE)

    def loss(self, cells: pa.Array, style: Style) -> str:
        """Describe what the `inexact` cells lose, and how to avoid it."""
        raise NotImplementedError

    # Reading

    @classmethod
    def arrow_type(cls, feature: Feature) -> pa.DataType:
        """The type of one item in `tfr.read_arrow`."""
        if feature.dtype == "bytes":
            return pa.string() if cls.holds == "text" else pa.binary()
        return arrays.arrow_type(feature.dtype)

    @classmethod
    def decoded(cls, feature: Feature, value: Any) -> Any:
        """A stored integer or `bytes` as `tfr cat --decode` prints it."""
        return value


ColumnType = type[Column]


def without(keys: Keys, names: Collection[str]) -> Keys:
    return {key: value for key, value in keys.items() if key not in names}
