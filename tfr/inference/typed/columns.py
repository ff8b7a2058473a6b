"""Choose column types that lose none of the values in a summary. The last resort is `json`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import get_args

import numpy as np

from tfr.columns.base import MAX_ROW_BYTES
from tfr.columns.column import MAX_LENGTH, Keys
from tfr.columns.types.array import MAX_DIMENSIONS
from tfr.errors import InputError
from tfr.events import Note
from tfr.features import NumberDtype
from tfr.inference.dates import ISO, as_dates
from tfr.inference.typed.chats import chat_hints
from tfr.inference.typed.summary import EMPTY, Fact, Summary
from tfr.inputs.discover import partition_of
from tfr.metadata.model import MAX_COLUMNS
from tfr.metadata.spelling import FORBIDDEN_CHARACTER

_NUMBERS: frozenset[Fact] = frozenset(["bool", "int", "float"])
_SCALARS: frozenset[Fact] = _NUMBERS | {"text", "bytes", "time"}
_JSON: Keys = {"feature_type": "json", "literal": True}
_UNNAMEABLE = re.compile(FORBIDDEN_CHARACTER)


def columns_of(summary: Summary, notes: list[Note]) -> list[Keys]:
    """Return a column for each key of the rows, or for each path inside that key."""
    columns, clashing = [], _clashing(summary)
    for key, inner in _in_order(summary):
        found = None if key in clashing else _columns(key, inner, notes)
        columns += found or [{"name": key} | _JSON]
    if len(columns) > MAX_COLUMNS:
        raise too_many_columns()
    for column in (column for column in columns if not column["name"]):  # a feature needs a name
        taken = {other["name"] for other in columns}
        column.update(
            name=next(name for n in count() if (name := "unnamed" + "_" * n) not in taken), source=""
        )
    for name in (column["name"] for column in columns if column["feature_type"] == "json"):
        notes.append(
            Note(f"{name!r:.80} is stored as JSON text, since no other type can hold all its values.")
        )
    notes += chat_hints(dict(_in_order(summary)))
    return columns


def too_many_columns() -> InputError:
    return InputError(
        f"The input has more than {MAX_COLUMNS:,} columns, the limit. If its keys are data, put them in an "
        "inner object, or name the columns in a metadata file."
    )


def tensor_summary(dtype: str, shape: tuple[int, ...]) -> Summary:
    summary = Summary(
        frozenset(["float" if np.dtype(dtype).kind in "fc" else "int", "tensor"]), frozenset([dtype])
    )
    for length in reversed(shape):
        summary = Summary(frozenset(["list", "tensor"]), lengths=frozenset([length]), items=summary)
    return summary


def partition_columns(urls: Sequence[str], others: list[Keys], grows: bool) -> list[Keys]:
    """Return a column for each partition folder, such as `year=2024`, whose value varies.

    If the dataset `grows`, every partition gets a column. A column in the files wins over a partition.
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


def _in_order(summary: Summary) -> list[tuple[str, Summary]]:
    return sorted(summary.keys.items(), key=lambda item: item[1].first)


def _clashing(summary: Summary) -> set[str]:
    """Return the keys that make a path ambiguous: `a.b` may mean the key "a.b", or "b" inside "a"."""
    found = set()
    for key in (key for key in summary.keys if "." in key):
        for start, rest in ((key[: dot.start()], key[dot.end() :]) for dot in re.finditer(r"\.", key)):
            outer = summary.keys.get(start, EMPTY)
            is_near = (
                f"{rest}.".startswith(f"{inner}.") or inner.startswith(f"{rest}.") for inner in outer.keys
            )
            if outer.facts & {"list", "opaque"} or any(is_near):
                found |= {key, start}
    return found


def _columns(path: str, summary: Summary, notes: list[Note], in_list: bool = False) -> list[Keys] | None:
    """Return the columns for the values at a path, or None if the values have to stay together as JSON."""
    facts = summary.facts
    if "opaque" in facts or (in_list and facts & {"null", "list"}):
        return None
    if "object" in facts:
        is_mixed = facts & {*_SCALARS, "list", "nan"}
        if (
            is_mixed
            or not path
            or _clashing(summary)
            or not all(summary.keys)
            or any(map(_UNNAMEABLE.search, summary.keys))
        ):
            return None
        return (
            _lists_by_key(path, summary, notes)
            if in_list
            else list(_inner_columns(path, summary, notes)) or None
        )
    if array := None if in_list else _array_keys(summary):
        return [{"name": path} | array]
    if "tensor" in facts:
        return None
    if "list" not in facts and not in_list:
        return [{"name": path} | _scalar_keys(path, summary, notes)]
    items = summary if in_list else summary.items or EMPTY
    if items.facts & {"object", "opaque", "list", "null"}:
        found = None if facts & {*_SCALARS, "nan"} else _columns(path, items, notes, in_list=True)
    else:
        found = _list_column(path, summary, items, notes)
    if found and "varies" not in facts and len(summary.lengths) == 1:
        return [column | {"length": min(summary.lengths)} for column in found]
    return found


def _inner_columns(path: str, summary: Summary, notes: list[Note]) -> Iterator[Keys]:
    for key, inner in _in_order(summary):
        yield from _columns(f"{path}.{key}", inner, notes) or [{"name": f"{path}.{key}"} | _JSON]


def _lists_by_key(path: str, summary: Summary, notes: list[Note]) -> list[Keys] | None:
    """Return a list column for each key of the objects in a list, or None if some key can't be a list."""
    inner_notes: list[Note] = []
    found = [_columns(f"{path}.{key}", inner, inner_notes, in_list=True) for key, inner in _in_order(summary)]
    if not all(found):
        return None
    notes += inner_notes
    return [column for columns in found for column in columns or ()] or None


def _scalar_keys(path: str, summary: Summary, notes: list[Note]) -> Keys:
    kinds = summary.facts & _SCALARS
    if kinds and kinds <= {"text", "time"} and "fine" not in summary.facts:
        formats = (ISO,) if summary.formats is None and "time" in kinds else summary.formats or ()
        if dates := as_dates(path, formats if "time" not in kinds or ISO in formats else (), notes):
            return dates
    # pandas uses NaN for a missing value in any column, so NaN is a float only if nothing else occurs.
    kind = "bool" if kinds == {"bool"} else _common_type(summary.facts if kinds else _with_nan(summary.facts))
    if kind == "str":
        _note_text(path, summary.facts, "str", notes)
    return {"feature_type": kind}


def _note_text(path: str, facts: frozenset[Fact], stored_as: str, notes: list[Note]) -> None:
    """Warn if values that are not text become text."""
    if (kinds := facts & _SCALARS) - {"text"}:
        is_mixed = len(kinds) > 1 and not kinds <= _NUMBERS
        why = "values of several kinds" if is_mixed else "more digits than other types hold"
        notes.append(Note(f"{path!r:.80} has {why}, and is a {stored_as}.", "warning"))


def _list_column(path: str, summary: Summary, items: Summary, notes: list[Note]) -> list[Keys] | None:
    """Return a list column, or None if no list type fits. A single value counts as a list of one."""
    scalar_facts = frozenset() if items is summary else summary.facts - {"nan"}
    kind = _common_type(scalar_facts | _with_nan(items.facts))
    if kind in ("bytes", "float64"):
        return None
    column = {"name": path, "feature_type": f"{kind}_list"}
    if kind == "str":
        _note_text(path, scalar_facts | items.facts, "str_list", notes)
    if scalar_facts & _SCALARS:
        notes.append(Note(f"{path!r:.80} has lists and single values, which count as lists of one."))
    return [column | {"separator": ""} if scalar_facts & _SCALARS and kind == "str" else column]


def _with_nan(facts: frozenset[Fact]) -> frozenset[Fact]:
    """Count NaN as a float, and not as a missing value."""
    return facts.union(["float"]) if "nan" in facts else facts


def _common_type(facts: frozenset[Fact]) -> str:
    """Return the narrowest type that holds all the scalars."""
    kinds = facts & _SCALARS
    if not kinds or not kinds <= _NUMBERS or facts & {"long", "fine"} or {"float", "huge"} <= facts:
        return "bytes" if "bytes" in kinds else "str"
    return "int" if "float" not in kinds else "float64" if "wide" in facts else "float"


def _array_keys(summary: Summary) -> Keys | None:
    """Return the keys of an `array` column, if the numbers have one shape and a flat list can't keep them."""
    shape, leaf = list[int](), summary
    while "list" in leaf.facts:
        gaps = set() if leaf is summary else {"null", "nan"}
        if len(leaf.lengths) != 1 or leaf.facts & {*_SCALARS, "object", "opaque", *gaps} or not leaf.items:
            return None
        shape, leaf = [*shape, *leaf.lengths], leaf.items
    facts = _with_nan(leaf.facts)
    kind = _common_type(facts)
    if not ("tensor" in summary.facts or len(shape) > 1 or (shape and kind == "float64")):
        return None
    if (
        not facts & _NUMBERS
        or facts & {"text", "bytes", "time", "object", "opaque"}
        or (shape and "null" in facts)
    ):
        return None
    dtypes = set(leaf.dtypes)
    if "untyped" in facts:
        plain = {"int": "int64", "float": "float32", "float64": "float64"}.get(kind, "object")
        dtypes.add("bool" if facts & _NUMBERS == {"bool"} else plain)
    dtype = np.result_type(*dtypes)
    # For a tensor, only the dtype is known and not the values.
    may_round = dtype.kind in "fc" and dtypes & {"int64", "uint64"} and facts & {"huge", "tensor"}
    is_sized = len(shape) <= MAX_DIMENSIONS and 0 < math.prod(shape) * dtype.itemsize <= MAX_ROW_BYTES
    if (
        may_round
        or not is_sized
        or max(shape, default=0) > MAX_LENGTH
        or dtype.name not in get_args(NumberDtype)
    ):
        return None
    return {"feature_type": "array", "dtype": dtype.name, "shape": shape}
