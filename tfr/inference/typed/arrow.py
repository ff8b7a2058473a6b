"""The `Evidence` of Parquet, Arrow and NumPy: their schemas, and the values where a schema is not enough."""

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
from tfr.inference.typed.columns import columns_of, tensor_summary
from tfr.inference.typed.summary import EMPTY, Fact, Summary, formats_of, number_facts
from tfr.inputs.arrow import annotations
from tfr.inputs.arrow.selection import ArrowBlock
from tfr.inputs.base import Block


class Annotations(NamedTuple):
    """What pandas and Hugging Face's `datasets` have stored about the columns in a schema's metadata."""

    changes: dict[str, Keys]  # by path
    notes: list[Note]


@dataclass(frozen=True)
class ArrowEvidence:
    summary: Summary
    sources: Sequence[str]  # the paths whose type depends on their values
    annotated: Annotations

    def after(self, block: Block, fields: Numbers) -> "ArrowEvidence":
        arrays_by_name = cast(ArrowBlock, block).unseen(fields)
        keys = {
            name: _summarise_values(array, self.summary.keys[name]) for name, array in arrays_by_name.items()
        }
        return self.merged(replace(self, summary=Summary(keys=keys))) if keys else self

    def merged(self, other: "ArrowEvidence") -> "ArrowEvidence":
        summary = self.summary.merged(other.summary)
        return self if summary is self.summary else replace(self, summary=summary)

    def sampled(
        self, head: Callable[[Mapping[int, str]], ArrowBlock | None], named: Collection[str]
    ) -> "ArrowEvidence":
        """Add the first rows of a file. `head` reads those rows for the given fields."""
        block = head(dict(enumerate(self.sources))) if self.sources else None
        return (self.after(block, np.arange(len(self.sources))) if block else self).narrowed(named)

    def narrowed(self, named: Collection[str]) -> "ArrowEvidence":
        """Keep as `sources` only the undecided paths, and not the `named` ones, whose type the user gave."""
        return replace(
            self, sources=[path for path in _undecided_paths(self.summary.keys) if path not in named]
        )

    def guess(self, notes: list[Note] | None = None) -> tuple[list[Keys], Keys]:
        notes = [] if notes is None else notes
        notes += self.annotated.notes
        columns = []
        for column in columns_of(self.summary, notes):
            change = self.annotated.changes.get(column["name"], {})
            if "values" in change and column["feature_type"] in ("int", "int_list"):
                column = column | change | {"feature_type": column["feature_type"].replace("int", "category")}
            elif "feature_type" in change:
                column = {"name": column["name"]} | change
            columns += [] if change.get("skip") else [column]
        return columns, {}


def evidence_of_schemas(
    schemas: Iterable[pa.Schema], named: Collection[str], dates: bool = True
) -> ArrowEvidence:
    """Build evidence from schemas. Columns that the user has `named` are never left out.

    If `dates` is false, text is never taken for dates.
    """
    distinct = list({schema.serialize().to_pybytes(): schema for schema in schemas}.values())
    summary, annotated = EMPTY, Annotations({}, [])
    for number, schema in enumerate(distinct):
        numbering = annotations.row_numbers_of(schema).difference(named)
        fields = [field for field in schema if field.name not in numbering]
        summary = summary.merged(Summary(keys=_SchemaSummariser(schema, number, dates).keys(fields, "")))
        texts = (f"{name} is left out, as it only numbers the rows of a DataFrame." for name in numbering)
        annotated.notes.extend(note for note in map(Note, texts) if note not in annotated.notes)
        if index := annotations.range_index_of(schema):
            index_summary = Summary(frozenset(["int"]), first=(number, len(schema)))
            summary = summary.merged(Summary(keys={str(index.name): index_summary}))
        for path in (path for path in annotations.images_of(schema) if f"{path}.bytes" not in named):
            annotated.changes[f"{path}.bytes"] = {"name": path, "feature_type": "image"}
            annotated.changes[f"{path}.path"] = {"skip": f"{path}.path" not in named}
    codings = list(map(annotations.codings_of, distinct))
    for path in dict.fromkeys(path for by_path in codings for path in by_path):
        found = [
            by_path.get(path)
            for by_path, schema in zip(codings, distinct, strict=True)
            if _has_values(schema, path)
        ]
        annotated.changes.update(_coded_keys(path, found, named))
    return ArrowEvidence(summary, (), annotated).narrowed(named)


def _has_values(schema: pa.Schema, path: str) -> bool:
    """Whether a schema has values at a path."""
    step = first_step(schema.names, path)
    found = step and follow_array(pa.nulls(0, schema[schema.names.index(step[0])].type), step[1])
    return isinstance(found, pa.Array) and not types.is_null(found.type)


def _coded_keys(
    path: str, codings: list[annotations.Coding | None], named: Collection[str]
) -> dict[str, Keys]:
    """Return the keys of a column whose numbers stand for classes or periods, given each schema's coding."""
    if codings and all(isinstance(coding, annotations.Periods) for coding in codings):
        return {path: {"feature_type": "timestamp"}}
    labels = [coding.names for coding in codings if isinstance(coding, annotations.ClassLabels)]
    labels = [names for names in labels if names and len({*names} - {""}) == len(names)]
    if labels and len(labels) < len(codings) and path not in named:
        raise InputError(
            f"{path!r:.80} has class names in some files and plain numbers in others, so one number may "
            f"stand for two classes. To store the numbers as they are, pass --column {shlex.quote(path)}=int."
        )
    return (
        {path: {"values": list(dict.fromkeys(name for names in labels for name in names))}} if labels else {}
    )


class _SchemaSummariser:
    """Summarises the types of one schema."""

    def __init__(self, schema: pa.Schema, number: int, dates: bool) -> None:
        self._tensors, self._number, self._dates = annotations.tensors_of(schema), number, dates

    def keys(self, fields: Iterable[pa.Field], prefix: str) -> dict[str, Summary]:
        return {
            field.name: msgspec.structs.replace(
                self._summarise(field.type, prefix + field.name), first=(self._number, n)
            )
            for n, field in enumerate(fields)
        }

    def _summarise(self, kind: pa.DataType, path: str, depth: int = 0) -> Summary:
        if (tensor := self._tensors.get(path)) and tensor.depth == depth:
            return tensor_summary(tensor.dtype, tensor.shape)
        kind = kind.value_type if types.is_dictionary(kind) or types.is_run_end_encoded(kind) else kind
        kind = getattr(kind, "storage_type", kind)
        if is_list(kind):
            lengths = frozenset([kind.list_size] if getattr(kind, "list_size", 0) else ())
            facts: list[Fact] = ["list"] if lengths else ["list", "varies"]
            return Summary(
                frozenset(facts), lengths=lengths, items=self._summarise(kind.value_type, path, depth + 1)
            )
        if types.is_struct(kind) and len({field.name for field in kind}) == kind.num_fields:
            return Summary(frozenset(["object"]), keys=self.keys(kind, f"{path}."))
        if types.is_union(kind):
            return reduce(Summary.merged, (self._summarise(field.type, path) for field in kind), EMPTY)
        if types.is_nested(kind):
            return Summary(frozenset(["opaque"]))
        if arrays.holds_numbers(kind):
            dtype = arrays.numbers_of(pa.nulls(0, kind)).dtype
            fact: Fact = "bool" if dtype.kind == "b" else "float" if dtype.kind == "f" else "int"
            return Summary(frozenset([fact]), frozenset([dtype.name]))
        plain_type = plain(pa.nulls(0, kind)).type
        checks: dict[Fact, bool] = {
            "null": types.is_null(plain_type),
            "int": types.is_duration(plain_type) or (types.is_decimal(plain_type) and plain_type.scale <= 0),
            "float": types.is_decimal(plain_type),
            "time": types.is_timestamp(plain_type) or types.is_date(plain_type),
            "bytes": types.is_large_binary(plain_type),
            "text": True,
        }
        fact = next(fact for fact, holds in checks.items() if holds)
        if fact in ("int", "float") or (getattr(plain_type, "unit", None) == "ns" and fact == "time"):
            return Summary(frozenset([fact]), frozenset([_NO_DTYPE]))
        may_be_dates = fact != "text" or (self._dates and types.is_large_string(plain_type))
        return Summary(frozenset([fact]) - {"null"}, formats=None if may_be_dates else ())


# The dtype of decimals, durations and nanosecond times. An `array` can't hold them; their values decide.
_NO_DTYPE = "object"


def _undecided_paths(keys: dict[str, Summary], prefix: str = "") -> Iterator[str]:
    for key, summary in keys.items():
        if summary.facts - {"null"} == {"object"} and all(
            inner and "." not in inner for inner in summary.keys
        ):
            yield from _undecided_paths(summary.keys, f"{prefix}{key}.")
        elif _is_undecided(summary):
            yield prefix + key


def _is_undecided(summary: Summary) -> bool:
    """Whether more values could change the type."""
    facts = summary.facts
    if "opaque" in facts or ("tensor" in facts and "varies" not in facts):
        return False
    if facts & {"list", "object"}:
        return True
    if "text" in facts and summary.formats != ():
        return True
    if "float" in facts and not summary.dtypes <= {"float16", "float32"}:
        return summary.dtypes != {"float64"} or "wide" not in facts
    return bool(summary.dtypes & {"uint64", _NO_DTYPE})


def _summarise_values(array: pa.Array, known: Summary) -> Summary:
    """Summarise what the values show beyond their Arrow type."""
    summary, count = EMPTY, 0
    if not _is_undecided(known):
        return Summary(frozenset(["null"] if array.null_count else ()))
    for _, values in members(array):
        summary, count = summary.merged(_summarise_plain(values, known)), count + len(values)
    return summary if count == len(array) else summary.merged(Summary(frozenset(["null"])))


def _summarise_plain(values: pa.Array, known: Summary) -> Summary:
    if types.is_large_list(kind := values.type):
        lengths = np.diff(arrays.offsets_of(values))
        items = _summarise_values(values.flatten(), known.items or EMPTY)
        return Summary(lengths=frozenset([int(lengths.min()), int(lengths.max())]), items=items)
    if types.is_struct(kind):
        fields = zip((field.name for field in kind), values.flatten(), strict=True)
        return Summary(
            keys={
                name: _summarise_values(child, known.keys[name])
                for name, child in fields
                if name in known.keys
            }
        )
    if types.is_large_string(kind):
        first = bytes(arrays.bytes_of(values[:1])[:200]).decode(errors="replace")
        return Summary(
            formats=formats_of(values, known.formats) if known.formats != () and may_be_date(first) else ()
        )
    facts: set[Fact] = set()
    if types.is_timestamp(kind) or types.is_duration(kind):
        ticks = arrays.to_numpy(values, np.int64)
        facts |= {"fine"} if kind.unit == "ns" and (ticks % 1000).any() else set()
    elif types.is_decimal(kind) or types.is_integer(kind) or types.is_floating(kind):
        numbers = arrays.numbers_of(values.cast(pa.float64()) if types.is_decimal(kind) else values)
        facts = number_facts(numbers, is_exact=not types.is_floating(kind))
        if "huge" in facts and (
            numbers.max() >= 2**63
            or numbers.min() < -(2**63)
            or (types.is_decimal(kind) and numbers.min() <= -(2**63))
        ):
            facts.add("long")
    return Summary(frozenset(facts))
