"""Choose columns for input whose values have types: from a schema, or from a sample of objects."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types

from tfr import arrays
from tfr.columns.base import Style
from tfr.columns.times import ISO_TIMESTAMP, parse_timestamps
from tfr.columns.typed.layouts import is_list, plain
from tfr.errors import InputError
from tfr.events import Note
from tfr.inputs.discover import partition_of
from tfr.inputs.objects.block import Object
from tfr.metadata.flags import Keys
from tfr.metadata.model import MAX_COLUMNS

_MOST_KEYS = 1000  # in an inner object; with more, the keys are data and not names
_MOST_LEVELS = 20
_PYTHON_TYPES = {bool: "bool", int: "int", float: "float", bytes: "bytes", datetime: "timestamp"}
_NO_FEATURE = "which no feature can hold"


class Found(NamedTuple):
    """What some values at one path are."""

    path: str
    item: str | None = None  # the type of a single value; None if there was none to tell by
    in_list: bool = False
    length: int | None = None
    problem: str | None = None  # why they can't be stored
    values: tuple[str, ...] = ()  # of a category


def columns_of_schemas(schemas: Iterable[pa.Schema], named: Collection[str], notes: list[Note]) -> list[Keys]:
    """A column for each that any schema has. Those that the user has `named` are never left out."""
    distinct = {schema.serialize().to_pybytes(): schema for schema in schemas}.values()
    found = dict.fromkeys(one for schema in distinct for one in _of_schema(schema, named, notes))
    columns = _columns(found, notes)
    numbers = {own["name"] for own in columns if own["feature_type"].startswith(("int", "float"))}
    for path in sorted(numbers.intersection(one.path for one in found if one.values).difference(named)):
        raise InputError(
            f"{path!r:.80} has class names in some files and plain numbers in others, so one number may "
            f"stand for two classes. To store the numbers as they are, pass --column {shlex.quote(path)}=int."
        )
    return columns


def _of_schema(schema: pa.Schema, named: Collection[str], notes: list[Note]) -> Iterator[Found]:
    """What the columns are to pandas or to Hugging Face's `datasets`, if one of those wrote them."""
    from tfr.inputs.arrow import annotations

    codings, numbers = annotations.codings_of(schema), annotations.row_numbers_of(schema).difference(named)
    images = {path for path in annotations.images_of(schema) if f"{path}.bytes" not in named}
    for name in numbers:
        if (note := Note(f"{name} is left out, as it only numbers the rows of a DataFrame.")) not in notes:
            notes.append(note)
    for one in (
        one for field in schema if field.name not in numbers for one in _of_type(field.name, field.type)
    ):
        (parent, _, key), coding = one.path.rpartition("."), codings.get(one.path)
        if parent in images and not one.in_list:
            yield from [Found(parent, "image")] if key == "bytes" else [one] * (one.path in named)
        elif isinstance(coding, annotations.Periods):
            yield one._replace(item="timestamp")
        elif (
            coding and one.item == "int" and coding.names and len({*coding.names} - {""}) == len(coding.names)
        ):
            yield one._replace(item="category", values=coding.names)
        else:
            yield one
    if index := annotations.range_index_of(schema):
        yield Found(str(index.name), "int")


def partition_columns(urls: Sequence[str], others: list[Keys], grows: bool) -> list[Keys]:
    """A column for each folder such as `year=2024` that varies, or may as the dataset `grows`.

    A column that the files have wins.
    """
    values = defaultdict(set)
    for key, value in chain.from_iterable(partition_of(url).items() for url in urls):
        values[key].add(value)

    def type_of(key: str) -> str:
        return (
            "int" if all(re.fullmatch("0|[1-9][0-9]{0,17}", value or "0") for value in values[key]) else "str"
        )

    keys = sorted(values.keys() - {column["name"] for column in others})
    return [{"name": key, "feature_type": type_of(key)} for key in keys if grows or len(values[key]) > 1]


def columns_of_objects(rows: list[Object], notes: list[Note]) -> list[Keys]:
    """A column for each key that any row has."""
    return _columns((one for key, values in _by_key(rows).items() for one in _of_values(key, values)), notes)


def _of_type(path: str, kind: pa.DataType, in_list: bool = False) -> Iterator[Found]:
    kind = kind.value_type if types.is_dictionary(kind) else kind
    kind = getattr(kind, "storage_type", kind)
    if types.is_map(kind):
        yield Found(path, problem=f"is a map (name a key, as in --column 'x=str,source={path}.x')")
    elif is_list(kind) and in_list:
        yield Found(path, problem=f"has lists in lists, {_NO_FEATURE}")
    elif is_list(kind):
        length = getattr(kind, "list_size", None) or None
        yield from (one._replace(length=length) for one in _of_type(path, kind.value_type, True))
    elif types.is_struct(kind) or types.is_union(kind):
        for field in kind:
            yield from _of_type(
                f"{path}.{field.name}" if types.is_struct(kind) else path, field.type, in_list
            )
    else:
        yield Found(path, _item_type(plain(pa.nulls(0, kind)).type), in_list)


def _item_type(kind: pa.DataType) -> str | None:
    checks = {
        "bool": types.is_boolean(kind),
        "int": types.is_integer(kind)
        or types.is_duration(kind)
        or (types.is_decimal(kind) and kind.scale <= 0),
        "float": types.is_floating(kind) or types.is_decimal(kind),
        "timestamp": types.is_timestamp(kind) or types.is_date(kind),
        "bytes": types.is_large_binary(kind),
        "str": not types.is_null(kind),
    }
    return next((name for name, holds in checks.items() if holds), None)


def _by_key(objects: Iterable[Object]) -> dict[str, list[Any]]:
    values = defaultdict(list)
    for key, value in chain.from_iterable(map(dict.items, objects)):
        values[key].append(value)
    return values


def _of_values(path: str, values: list[Any], in_list: bool = False, level: int = 0) -> Iterator[Found]:
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) > 1 and not in_list and all(value != value for value in values if type(value) is float):
        kinds.discard(float)  # pandas has NaN for a gap in any column
    if in_list and any(value is None for value in values):
        yield Found(path, problem=f"has lists with missing items, {_NO_FEATURE}")
        return
    if not kinds:
        yield Found(path, None, in_list)
    for kind in sorted(kinds, key=str):
        own: list[Any] = [value for value in values if type(value) is kind]
        if kind is list and in_list:
            yield Found(path, problem=f"has lists in lists, {_NO_FEATURE}")
        elif kind is list:
            yield from _of_values(path, list(chain.from_iterable(own)), True, level)
        elif kind is not dict:
            yield Found(path, _scalar_type(kind, own), in_list)
        elif len(inner := _by_key(own)) > _MOST_KEYS or level > _MOST_LEVELS:
            yield Found(path, problem=f"has too many keys (name one, as in --column 'x=str,source={path}.x')")
        elif set(map(type, inner)) != {str}:
            yield Found(
                path, problem="has keys that are not text" if inner else "has no keys in any sampled row"
            )
        else:
            for key, found in inner.items():
                gap = [None] * (len(found) < len(own))
                yield from _of_values(f"{path}.{key}", found + gap, in_list, level + 1)


def _scalar_type(kind: type, values: list[Any]) -> str:
    if kind is int and not -(2**63) <= min(values) <= max(values) < 2**63:
        return "str"  # such as an id, which a float would round
    if kind is str and all(map(ISO_TIMESTAMP.fullmatch, values)):
        cells = arrays.binary_from(list(map(str.encode, values)))
        return "str" if parse_timestamps(cells, Style(), None).bad else "timestamp"
    return _PYTHON_TYPES.get(kind, "str")


def _columns(found: Iterable[Found], notes: list[Note]) -> list[Keys]:
    by_path = defaultdict(list)
    for one in found:
        by_path[one.path].append(one)
    parents = {path[:at] for path in by_path for at, character in enumerate(path) if character == "."}
    columns = []
    for path, own in by_path.items():
        items, in_list = {one.item for one in own} - {None}, any(one.in_list for one in own)
        item = _common_type(items, in_list)
        problem = next((one.problem for one in own if one.problem), None if path else "has no name")
        if not problem and in_list and item == "bytes":
            problem = f"has lists of bytes, {_NO_FEATURE}"
        if problem:
            notes.append(Note(f"The column {path!r:.80} is left out: it {problem}.", "warning"))
        elif items or path not in parents:  # else it is an object that is null in places
            column: Keys = {"name": path, "feature_type": f"{item}_list" if in_list else item}
            if item == "category":
                column["values"] = list(dict.fromkeys(value for one in own for value in one.values))
            if own[0].length and all(one.length == own[0].length for one in own):
                column["length"] = own[0].length
            columns.append(column)
            mixes_shapes = len({one.in_list for one in own if one.item}) > 1
            if mixes_shapes or (item == "str" and items - {"str", "timestamp"}):
                text = f"{path!r:.80} has values of several kinds, and is a {column['feature_type']}."
                notes.append(Note(text, "warning"))
    if not 0 < len(columns) <= MAX_COLUMNS:
        causes = "".join(f" {note.text}" for note in notes if note.level == "warning")
        raise InputError(
            f"The input has {len(columns):,} usable columns, and needs 1 to {MAX_COLUMNS:,}.{causes:.400}"
        )
    return columns


def _common_type(items: set[str | None], in_list: bool) -> str:
    """The narrowest type that holds values of all these. A list has no booleans or times."""
    for kind in ("category", "image") if in_list else ("category", "image", "bool", "timestamp"):
        if items == {kind}:
            return kind
    if items and items <= {"bool", "category", "int", "float"}:
        return "float" if "float" in items else "int"
    return "bytes" if "bytes" in items else "str"
