"""The table of column types."""

from collections.abc import Iterable
from typing import get_args

from tfr.columns.column import Column, ColumnType
from tfr.columns.types.array import Array
from tfr.columns.types.boolean import Bool
from tfr.columns.types.boxes import Boxes
from tfr.columns.types.category import Category
from tfr.columns.types.file import File
from tfr.columns.types.image import Image
from tfr.columns.types.json import Json
from tfr.columns.types.lists import BoolList, CategoryList, FloatList, IntList, StrList, TimestampList
from tfr.columns.types.number import Float, Float64, Int
from tfr.columns.types.text import Bytes, Str
from tfr.columns.types.timestamp import Timestamp
from tfr.columns.types.tokens import Tokens
from tfr.features import Dtype, Feature

AnyColumn = (
    Str
    | Bytes
    | Int
    | Bool
    | Float
    | Float64
    | Category
    | IntList
    | FloatList
    | StrList
    | BoolList
    | TimestampList
    | CategoryList
    | Array
    | Json
    | Timestamp
    | File
    | Image
    | Boxes
    | Tokens
)
TYPES: dict[str, ColumnType] = {kind.__struct_config__.tag: kind for kind in get_args(AnyColumn)}


def type_of(feature: Feature) -> ColumnType:
    """The type of a feature. One that tfr doesn't know is read as it is stored."""
    return TYPES.get(feature.type, Bytes if feature.dtype == "bytes" else Int)


def type_called(word: object) -> str | None:
    """The name of the type that a word or alias means, or None."""
    word = str(word).strip().lower()
    return next((name for name, kind in TYPES.items() if word in (name, *kind.aliases)), None)


def plain_type(dtype: Dtype, is_list: bool, is_text: bool) -> str:
    """The type of a feature that has no manifest, judged from its records."""
    if dtype == "bytes" and not is_text:
        return "bytes"
    return {"int64": "int", "float32": "float", "bytes": "str"}[dtype] + "_list" * is_list


def text_column(column: Column | str) -> Str:
    """A `str` column that reads the same cells as a column, or as a name in the header."""
    return Str(name=column) if isinstance(column, str) else Str(name=column.name, source=column.header)


def tokenised(columns: Iterable[Column]) -> list[Tokens]:
    return [column for column in columns if isinstance(column, Tokens)]
