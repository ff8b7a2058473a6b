"""The evidence of Parquet, Arrow and NumPy: their schemas, and what those leave open."""

import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, cast

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import types

from tfr import arrays
from tfr.arrays import Numbers
from tfr.columns.column import Keys
from tfr.columns.typed.layouts import is_list, members, plain
from tfr.columns.typed.paths import first_step, follow_array
from tfr.errors import InputError
from tfr.events import Note
from tfr.inference.dates import may_be_date
from tfr.inference.typed.columns import columns_of, of_tensor
from tfr.inference.typed.seen import NOTHING, Fact, Seen, formats_of, of_numbers
from tfr.inputs.arrow import annotations
from tfr.inputs.arrow.selection import ArrowBlock
from tfr.inputs.base import Block


class Noted(NamedTuple):
    """What pandas and Hugging Face's `datasets` say of the columns."""

    changes: dict[str, Keys]  # by path
    notes: list[Note]


@dataclass(frozen=True)
class ArrowEvidence:
    seen: Seen
    sources: Sequence[str]  # the paths whose type depends on their values
    noted: Noted

    def after(self, block: Block, fields: Numbers) -> "ArrowEvidence":
        arrays_by_name = cast(ArrowBlock, block).unseen(fields)
        keys = {name: _of_values(array, self.seen.keys[name]) for name, array in arrays_by_name.items()}
        return self.merged(replace(self, seen=Seen(keys=keys))) if keys else self

    def merged(self, other: "ArrowEvidence") -> "ArrowEvidence":
        seen = self.seen.merged(other.seen)
        return self if seen is self.seen else replace(self, seen=seen)

    def sampled(
        self, head: Callable[[Mapping[int, str]], ArrowBlock | None], named: Collection[str]
    ) -> "ArrowEvidence":
        """With the first rows of a file. `head` reads those for some fields."""
        block = head(dict(enumerate(self.sources))) if self.sources else None
        return (self.after(block, np.arange(len(self.sources))) if block else self).narrowed(named)

    def narrowed(self, named: Collection[str]) -> "ArrowEvidence":
        """Watch only what is still open, and is not among the columns that the user has typed."""
        return replace(self, sources=[path for path in _open_paths(self.seen.keys) if path not in named])

    def guess(self, notes: list[Note] | None = None) -> tuple[list[Keys], Keys]:
        notes = [] if notes is None else notes
        notes += self.noted.notes
        columns = []
        for column in columns_of(self.seen, notes):
            change = self.noted.changes.get(column["name"], {})
            if "values" in change and column["feature_type"] in ("int", "int_list"):
                column = column | change | {"feature_type": column["feature_type"].replace("int", "category")}
            elif "feature_type" in change:
                column = {"name": column["name"]} | change
            columns += [] if change.get("skip") else [column]
        return columns, {}


def evidence_of(schemas: Iterable[pa.Schema], named: Collection[str], dates: bool = True) -> ArrowEvidence:
    """What some schemas show. The columns that the user has `named` are never left out.

    Unless `dates`, text stays text.
    """
    distinct = list({schema.serialize().to_pybytes(): schema for schema in schemas}.values())
    seen, noted = NOTHING, Noted({}, [])
    for number, schema in enumerate(distinct):
        numbering = annotations.row_numbers_of(schema).difference(named)
        fields = [field for field in schema if field.name not in numbering]
        seen = seen.merged(Seen(keys=_Schema(schema, number, dates).keys(fields, "")))
        texts = (f"{name} is left out, as it only numbers the rows of a DataFrame." for name in numbering)
        noted.notes.extend(note for note in map(Note, texts) if note not in noted.notes)
        if index := annotations.range_index_of(schema):
            own = Seen(frozenset(["int"]), first=(number, len(schema)))
            seen = seen.merged(Seen(keys={str(index.name): own}))
        for path in (path for path in annotations.images_of(schema) if f"{path}.bytes" not in named):
            noted.changes[f"{path}.bytes"] = {"name": path, "feature_type": "image"}
            noted.changes[f"{path}.path"] = {"skip": f"{path}.path" not in named}
    codings = list(map(annotations.codings_of, distinct))
    for path in dict.fromkeys(path for own in codings for path in own):
        found = [own.get(path) for own, schema in zip(codings, distinct, strict=True) if _has(schema, path)]
        noted.changes.update(_coded(path, found, named))
    return ArrowEvidence(seen, (), noted).narrowed(named)


def _has(schema: pa.Schema, path: str) -> bool:
    """Whether a schema has values at a path."""
    step = first_step(schema.names, path)
    found = step and follow_array(pa.nulls(0, schema[schema.names.index(step[0])].type), step[1])
    return isinstance(found, pa.Array) and not types.is_null(found.type)


def _coded(path: str, codings: list[annotations.Coding | None], named: Collection[str]) -> dict[str, Keys]:
    """The keys of a column whose numbers stand for something else, given each schema's coding."""
    if codings and all(isinstance(own, annotations.Periods) for own in codings):
        return {path: {"feature_type": "timestamp"}}
    labels = [own.names for own in codings if isinstance(own, annotations.ClassLabels)]
    labels = [names for names in labels if names and len({*names} - {""}) == len(names)]
    if labels and len(labels) < len(codings) and path not in named:
        raise InputError(
            f"{path!r:.80} has class names in some files and plain numbers in others, so one number may "
            f"stand for two classes. To store the numbers as they are, pass --column {shlex.quote(path)}=int."
        )
    return {path: {"values": list(dict.fromkeys(name for own in labels for name in own))}} if labels else {}


class _Schema:
    """Tells what the types of one schema show."""

    def __init__(self, schema: pa.Schema, number: int, dates: bool) -> None:
        self._tensors, self._number, self._dates = annotations.tensors_of(schema), number, dates

    def keys(self, fields: Iterable[pa.Field], prefix: str) -> dict[str, Seen]:
        return {
            field.name: msgspec.structs.replace(
                self._seen(field.type, prefix + field.name), first=(self._number, n)
            )
            for n, field in enumerate(fields)
        }

    def _seen(self, kind: pa.DataType, path: str, depth: int = 0) -> Seen:
        if (tensor := self._tensors.get(path)) and tensor.depth == depth:
            return of_tensor(tensor.dtype, tensor.shape)
        kind = kind.value_type if types.is_dictionary(kind) or types.is_run_end_encoded(kind) else kind
        kind = getattr(kind, "storage_type", kind)
        if is_list(kind):
            lengths = frozenset([kind.list_size] if getattr(kind, "list_size", 0) else ())
            facts: list[Fact] = ["list"] if lengths else ["list", "varies"]
            return Seen(frozenset(facts), lengths=lengths, items=self._seen(kind.value_type, path, depth + 1))
        if types.is_struct(kind) and len({field.name for field in kind}) == kind.num_fields:
            return Seen(frozenset(["object"]), keys=self.keys(kind, f"{path}."))
        if types.is_union(kind):
            return reduce(Seen.merged, (self._seen(field.type, path) for field in kind), NOTHING)
        if types.is_nested(kind):
            return Seen(frozenset(["opaque"]))
        if arrays.holds_numbers(kind):
            dtype = arrays.numbers_of(pa.nulls(0, kind)).dtype
            fact: Fact = "bool" if dtype.kind == "b" else "float" if dtype.kind == "f" else "int"
            return Seen(frozenset([fact]), frozenset([dtype.name]))
        own = plain(pa.nulls(0, kind)).type
        checks: dict[Fact, bool] = {
            "null": types.is_null(own),
            "int": types.is_duration(own) or (types.is_decimal(own) and own.scale <= 0),
            "float": types.is_decimal(own),
            "time": types.is_timestamp(own) or types.is_date(own),
            "bytes": types.is_large_binary(own),
            "text": True,
        }
        fact = next(fact for fact, holds in checks.items() if holds)
        if fact in ("int", "float") or (getattr(own, "unit", None) == "ns" and fact == "time"):
            return Seen(frozenset([fact]), frozenset([_NO_DTYPE]))
        may_be_dates = fact != "text" or (self._dates and types.is_large_string(own))
        return Seen(frozenset([fact]) - {"null"}, formats=None if may_be_dates else ())


_NO_DTYPE = "object"  # of decimals, durations and nanoseconds: no array holds them, and their values decide


def _open_paths(keys: dict[str, Seen], prefix: str = "") -> Iterator[str]:
    for key, seen in keys.items():
        if seen.facts - {"null"} == {"object"} and all(own and "." not in own for own in seen.keys):
            yield from _open_paths(seen.keys, f"{prefix}{key}.")
        elif _is_open(seen):
            yield prefix + key


def _is_open(seen: Seen) -> bool:
    """Whether more values could change the type."""
    facts = seen.facts
    if "opaque" in facts or ("tensor" in facts and "varies" not in facts):
        return False
    if facts & {"list", "object"}:
        return True
    if "text" in facts and seen.formats != ():
        return True
    if "float" in facts and not seen.dtypes <= {"float16", "float32"}:
        return seen.dtypes != {"float64"} or "wide" not in facts
    return bool(seen.dtypes & {"uint64", _NO_DTYPE})


def _of_values(array: pa.Array, known: Seen) -> Seen:
    """What some values show beyond their type."""
    seen, count = NOTHING, 0
    if not _is_open(known):
        return Seen(frozenset(["null"] if array.null_count else ()))
    for _, values in members(array):
        seen, count = seen.merged(_of_plain(values, known)), count + len(values)
    return seen if count == len(array) else seen.merged(Seen(frozenset(["null"])))


def _of_plain(values: pa.Array, known: Seen) -> Seen:
    if types.is_large_list(kind := values.type):
        lengths = np.diff(arrays.offsets_of(values))
        items = _of_values(values.flatten(), known.items or NOTHING)
        return Seen(lengths=frozenset([int(lengths.min()), int(lengths.max())]), items=items)
    if types.is_struct(kind):
        fields = zip((field.name for field in kind), values.flatten(), strict=True)
        return Seen(
            keys={name: _of_values(own, known.keys[name]) for name, own in fields if name in known.keys}
        )
    if types.is_large_string(kind):
        first = bytes(arrays.bytes_of(values[:1])[:200]).decode(errors="replace")
        return Seen(
            formats=formats_of(values, known.formats) if known.formats != () and may_be_date(first) else ()
        )
    facts: set[Fact] = set()
    if types.is_timestamp(kind) or types.is_duration(kind):
        ticks = arrays.to_numpy(values, np.int64)
        facts |= {"fine"} if kind.unit == "ns" and (ticks % 1000).any() else set()
    elif types.is_decimal(kind) or types.is_integer(kind) or types.is_floating(kind):
        numbers = arrays.numbers_of(values.cast(pa.float64()) if types.is_decimal(kind) else values)
        facts = of_numbers(numbers, is_exact=not types.is_floating(kind))
        if "huge" in facts and (
            numbers.max() >= 2**63
            or numbers.min() < -(2**63)
            or (types.is_decimal(kind) and numbers.min() <= -(2**63))
        ):
            facts.add("long")
    return Seen(frozenset(facts))
