"""The flags that stand for a whole section of the metadata: `--column`, and those of `splits`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import to_builtins

from tfr.columns.column import Keys
from tfr.columns.types import TYPES, type_called
from tfr.columns.types.category import Fit
from tfr.errors import UsageError
from tfr.metadata.model import listed
from tfr.metadata.spelling import column_of, is_column_key, unknown

_KEY = re.compile(r"(fit\.|outputs\.(\w+/)?)?(?!\d)\w+")
# In `values=a,b,skip` or `default=a,b`, a word without = continues the value, unless it is in `_SWITCHES`.
_LIST_KEYS, _SWITCHES = ("values", "default"), ("required", "skip")


def parse_columns(flags: str | Sequence[str] | None) -> list[Keys]:
    """Parse flags such as `text=tokens,tokenizer=gpt2,length=128` into the keys of columns."""
    return [_parse_column(flag) for flag in listed(flags)]


def _parse_column(flag: str) -> Keys:
    name, _, rest = flag.partition("=")
    if not (name and rest):
        raise UsageError(
            f"--column is {flag!r:.80}. Give NAME=TYPE and any keys, as in 'tags=str_list,length=4'."
        )
    keys: Keys = {"name": name}
    key = "name"
    for piece in f"feature_type={rest}".split(","):
        word, equals, value = piece.partition("=")
        if equals and (_KEY.fullmatch(word.strip()) or len(keys) == 2):
            keys[key := word.strip()] = value
        elif len(keys) == 2 or (
            piece.strip() in _SWITCHES if key in _LIST_KEYS else is_column_key(piece.strip())
        ):
            keys[key := piece.strip()] = True
        else:  # the comma is part of a value
            keys[key] = f"{keys[key]},{piece}"
    for key in [key for key in keys if "." in key]:
        section, _, inner = key.partition(".")
        keys[section] = (keys[section] if isinstance(keys.get(section), dict) else {}) | {
            inner: keys.pop(key)
        }
    for key in keys.keys() & Fit.__struct_fields__:
        raise UsageError(f"--column {name}: {key} is a key of `fit`. Write fit.{key}={keys[key]}.")
    kind = type_called(keys["feature_type"])
    return checked_keys(TYPES[kind].from_flag(keys) if kind else keys, f"--column {name}")


def checked_keys(keys: Keys, where: str) -> Keys:
    """Validate a column's keys, and return them in their standard spelling."""
    column = column_of(keys, where)
    known = ("feature_type", *column.__struct_fields__)
    return {key: to_builtins(getattr(column, key)) for key in keys if key in known}


def with_columns(columns: Iterable[Keys], changes: Iterable[Keys]) -> list[Keys]:
    """Replace the type and keys of some columns. A change that adds a column needs a `source`.

    A type for an object, such as `meta`, replaces the columns of its paths, such as `meta.lang`.
    """
    by_name = {column["name"]: column for column in columns}
    allows_any = not by_name  # as for TFRecords, whose features are not known
    for change in changes:
        if (name := change["name"]) not in by_name and "source" not in change:
            by_name = {
                name if key.startswith(f"{name}.") and "source" not in column else key: column
                for key, column in by_name.items()
            }
        old = by_name.get(name)
        if old is None and not (allows_any or "source" in change):
            problem = unknown("column", name, list(by_name)[:50])
            raise UsageError(f"A type is given for the {problem} To add one, give its `source`.")
        source = {"source": old["source"]} if old and "source" in old else {}
        by_name[name] = {"name": name} | source | change
    return list(by_name.values())


def with_splits(
    splits: Mapping[str, Any],
    split: str | Mapping[str, float] | None,
    group_by: str | Sequence[str] | None,
    stratify: str | None,
) -> Keys:
    """Apply `--split`, `--group-by` and `--stratify` to the section `splits`."""
    if split is not None:
        kept = {key: splits[key] for key in ("seed", "group_by", "stratify") if key in splits}
        splits = {"fractions": _fractions(split)} | kept
    if stratify and "fractions" not in splits:
        raise UsageError(
            "--stratify gives each class the same shares. Add --split, as in train=0.9,test=0.1."
        )
    if group_by and "fractions" not in splits:
        raise UsageError("--group-by keeps rows together in a split. Add --split, as in train=0.9,test=0.1.")
    if not (group_by or stratify):
        return {**splits}
    chosen = {"group_by": list(listed(group_by)), "stratify": stratify}
    return {key: value for key, value in {**splits, **chosen}.items() if value or key not in chosen}


def _fractions(split: str | Mapping[str, float]) -> Mapping[str, float]:
    if not isinstance(split, str):
        return split
    parts = split.split(",")
    try:
        texts = {name.strip(): share.strip() for name, share in (part.split("=") for part in parts)}
        fractions = {name: float(s[:-1]) / 100 if s[-1:] == "%" else float(s) for name, s in texts.items()}
    except ValueError:
        fractions = {}
    if len(fractions) < len(parts) or not all(0 < share <= 1 for share in fractions.values()):
        raise UsageError(
            f"--split is {split!r:.80}. Give each split once with its share, as in train=0.9,test=0.1."
        )
    return fractions
