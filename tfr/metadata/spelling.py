"""Normalise metadata as people type it, such as "CSV" or "true", and say what is wrong with it."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from tfr.columns.base import BOOLEANS
from tfr.columns.column import Column
from tfr.columns.types import TYPES, AnyColumn, type_called
from tfr.errors import UsageError
from tfr.words import nearest

T = TypeVar("T")

FORBIDDEN_CHARACTER = "[\0\ud800-\udfff]"  # a pattern: NUL, or half a surrogate pair

_ALIASES = {
    **dict.fromkeys(["json", "ndjson", "jsonlines"], "jsonl"),
    **dict.fromkeys(["feather", "ipc"], "arrow"),
    **dict.fromkeys(["npy", "npz"], "numpy"),
    **dict.fromkeys(["tfrecords", "arrayrecord"], "tfrecord"),  # as an input, any shard is `tfrecord`
    **dict.fromkeys(["array_record", "array-record", "arrayrecords"], "arrayrecord"),
    **dict.fromkeys(["zst", "zstandard"], "zstd"),
    "gz": "gzip",
    "": "none",
}
_VERBATIM_KEYS = ("default", "pad")  # these hold a cell's value, which is never normalised
_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)


def validated(value: Any, model: type[T], where: str = "") -> T:
    """Normalise a value and convert it to `model`. `where` names the key or flag in an error."""
    try:
        return msgspec.convert(_normalise(value, _type_info(model), where), model)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).replace("`", "").partition(" - at $")
        key = (where + key).lstrip(".") or "The metadata"
        problem = problem.replace("Object missing required field", "needs the key").replace(" | null", "")
        problem = problem.replace("Expected", "should be").replace(", got", ", not")
        raise UsageError(f"{key} {problem}.") from None


def column_of(keys: Mapping[str, Any], where: str = "") -> Column:
    column: Column = validated(keys, AnyColumn, where)  # type: ignore[arg-type]
    return column


def unknown(kind: str, word: str, known: Iterable[str]) -> str:
    """Return the end of an error message, such as "unknown key 'nmae'. Did you mean 'name'?"."""
    known = list(known)
    choices = f"Use one of: {', '.join(map(repr, known))}."
    return f"unknown {kind} {word!r:.80}. {nearest(word, known, choices)}"


def _normalise(value: Any, expected: inspect.Type, key: str) -> Any:
    options = expected.types if isinstance(expected, inspect.UnionType) else (expected,)
    by_kind: dict[type, Any] = {type(option): option for option in options}
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif type(value).__module__ == "numpy":
        value = value.tolist()
    if isinstance(value, Mapping) and getattr(by_kind.get(inspect.StructType), "tag", None):
        return _normalise_column(value, key)
    if isinstance(value, Mapping) and inspect.StructType in by_kind:
        return _normalise_section(value, by_kind[inspect.StructType], key)
    if isinstance(value, Mapping) and inspect.DictType in by_kind:
        names, item = by_kind[inspect.DictType].key_type, by_kind[inspect.DictType].value_type
        given = {name: inner for name, inner in value.items() if not is_comment(name)}
        for name in given.keys() - getattr(names, "values", given):
            raise UsageError(f"{key} has the {unknown('key', str(name), names.values)}")
        return {name: _normalise(inner, item, f"{key}.{name}") for name, inner in given.items()}
    if inspect.VarTupleType in by_kind:
        if isinstance(value, str) and inspect.StrType not in by_kind and key.endswith("null_values"):
            value = [value]
        if isinstance(value, list | tuple):
            item = by_kind[inspect.VarTupleType].item_type
            return [_normalise(v, item, f"{key}[{i}]") for i, v in enumerate(value)]
    return _normalise_scalar(value, by_kind, key)


def _normalise_column(column: Mapping[Any, Any], key: str) -> dict[str, Any]:
    keys = {name: value for name, value in column.items() if not is_comment(name)}
    word, known = keys.pop("feature_type", None), _types_by_key()
    for name in (name for name in keys if name not in known):
        raise UsageError(f"{key or 'A column'} has the {unknown('key', str(name), ['feature_type', *known])}")
    if word is None:
        raise UsageError(f"{key or 'A column'} needs the key feature_type.")
    if not (kind := type_called(word)):
        raise UsageError(f"{f'{key}.feature_type'.lstrip('.')} has the {unknown('value', str(word), TYPES)}")
    keys = {name: value for name, value in keys.items() if value is not None}
    for name in sorted(name for name in keys if kind not in known[name]):
        raise UsageError(
            f"{key or 'Column'} ({keys.get('name')!r:.80}): `{name}` is for {', '.join(known[name])}, not "
            f"for {kind}. Remove it."
        )
    return {"feature_type": kind} | _normalise_section(keys, _type_info(TYPES[kind]), key)


@cache
def _types_by_key() -> dict[str, list[str]]:
    keys = dict.fromkeys(key for column_type in TYPES.values() for key in column_type.__struct_fields__)
    return {
        key: [name for name, column_type in TYPES.items() if key in column_type.__struct_fields__]
        for key in keys
    }


def is_column_key(word: str) -> bool:
    return word == "feature_type" or word in _types_by_key()


def _normalise_section(section: Mapping[Any, Any], model: Any, key: str) -> dict[str, Any]:
    fields = {field.encode_name: field.type for field in model.fields}
    normalised = {}
    for name, value in section.items():
        if is_comment(name):
            continue
        if name not in fields:
            raise UsageError(f"{key or 'The metadata'} has the {unknown('key', str(name), fields)}")
        if value is not None:
            inner = f"{key}.{name}".lstrip(".")
            normalised[name] = (
                _checked_text(value, inner)
                if name in _VERBATIM_KEYS
                else _normalise(value, fields[name], inner)
            )
    return normalised


def _normalise_scalar(value: Any, by_kind: dict[type, Any], key: str) -> Any:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if isinstance(value, float) and value.is_integer() and inspect.IntType in by_kind:
        return int(value)
    if is_number and inspect.BoolType in by_kind:
        return {0: False, 1: True}.get(value, value)
    if is_number and inspect.StrType in by_kind and inspect.IntType not in by_kind:
        return str(value)
    if not isinstance(value, str):
        return value
    word = _checked_text(value, key).strip().lower()
    names_column = inspect.VarTupleType in by_kind and word not in ("true", "false")  # such as "y"
    if inspect.BoolType in by_kind and word in BOOLEANS and not names_column:
        return BOOLEANS[word]
    if inspect.IntType in by_kind and re.fullmatch(r"[+-]?[0-9]{1,30}", word):
        return int(word)
    if inspect.FloatType in by_kind and re.fullmatch(r"[0-9]*\.?[0-9]+", word):
        return float(word)
    if inspect.LiteralType not in by_kind or value in (choices := by_kind[inspect.LiteralType].values):
        return value
    by_word, word = {choice.lower(): choice for choice in choices if choice}, word.lstrip(".")
    while word not in by_word and word in _ALIASES:
        word = _ALIASES[word]
    if word in by_word:
        return by_word[word]
    choices = (*choices, "true", "false") if inspect.BoolType in by_kind else choices
    raise UsageError(f"{key} has the {unknown('value', value, choices)}")


def _checked_text(value: Any, key: str) -> Any:
    if isinstance(value, str) and re.search(FORBIDDEN_CHARACTER, value):
        raise UsageError(f"{key} holds a NUL or half a surrogate pair. Remove it.")
    return value


def is_comment(key: Any) -> bool:
    return isinstance(key, str) and (key.startswith("_") or key == "$schema")
