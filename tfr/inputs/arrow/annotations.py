"""Read the metadata that pandas and Hugging Face's `datasets` add to a schema, and decode values by it."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import xxhash
from pyarrow import types

from tfr import arrays
from tfr.arrays import pc
from tfr.columns.column import Column
from tfr.columns.typed.layouts import is_list, plain
from tfr.columns.types.category import Categorical
from tfr.dataset.manifest import BAD_JSON
from tfr.errors import InputError

_PANDAS, _HUGGING_FACE = b"pandas", b"huggingface"
_TENSORS = b"tfr.tensors"  # in a spooled stream, which has no extension types
_EXTENSION, _EXTENSION_KEYS, _PERIOD = b"ARROW:extension:name", b"ARROW:extension:metadata", "pandas.period"


class ClassLabels(NamedTuple):
    """A `ClassLabel` column. A label is stored as its index in `names`, and a missing label as -1."""

    names: tuple[str, ...]

    @property
    def digest(self) -> str:
        return xxhash.xxh3_64_hexdigest(msgspec.json.encode(self.names))

    def decode(self, stored: pa.Array, column: Column) -> pa.Array:
        if types.is_large_list(stored.type):
            return arrays.with_items(stored, self.decode(stored.values, column))
        if not types.is_integer(stored.type) or self._values_are_indices(column):
            return stored
        indices = arrays.to_numpy(stored.cast(pa.int64()), np.int64)
        valid = arrays.valid_of(stored) & (indices != -1)
        distinct, at = np.unique(np.where(valid, indices, 0), return_inverse=True)
        texts = (self.names[n] if 0 <= n < len(self.names) else f"label {n}" for n in distinct.tolist())
        if isinstance(column, Categorical) and column.by_index and (known := column.vocabulary):
            # A name may be a number too.
            texts = (str(n) if (n := known.index(text)) >= 0 else f"label {text}" for text in texts)
        return arrays.binary_from(list(map(str.encode, texts))).take(arrays.to_arrow(at, valid))

    def _values_are_indices(self, column: Column) -> bool:
        """Whether a category's `values` are the stored numbers, and not the names."""
        if not isinstance(column, Categorical):
            return False
        values = set(column.values or ()).difference(column.added_entries)
        return all(re.fullmatch("-?[0-9]+", value) for value in values) and not values <= set(self.names)


class Periods(NamedTuple):
    """A pandas `Period` column. It is stored as a count of periods since 1970, and decodes to the start."""

    frequency: str

    def decode(self, stored: pa.Array, column: Column) -> pa.Array:
        import pandas as pd

        valid = arrays.valid_of(stored)
        ordinals = np.where(valid, arrays.to_numpy(stored, np.int64), 0)
        try:
            starts = pd.PeriodIndex.from_ordinals(ordinals, freq=self.frequency).start_time.to_numpy()
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"Column {column.name!r}: pandas can't read its periods ({error!s:.200}). Write them as text."
            ) from None
        return pa.array(starts, mask=~valid)


class Tensor(NamedTuple):
    """An array for each row, which is stored as a flat list."""

    dtype: str
    stored_shape: tuple[int, ...]
    axes: tuple[int, ...]  # for each axis of the array, its index in `stored_shape`
    depth: int = 0  # how many levels of lists are around the arrays

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored_shape[axis] for axis in self.axes)

    def decode(self, stored: pa.Array, column: Column | None) -> pa.Array:
        """Restore the shape of each array, unless the column's type is a flat list."""
        if (column and column.is_list) or stored.null_count == len(stored):
            return stored
        if self.depth:
            inner = self._replace(depth=self.depth - 1).decode(stored.values, None)
            return arrays.with_items(stored, inner)
        valid, items = arrays.valid_of(stored), stored.flatten()
        if self.axes != tuple(sorted(self.axes)):
            order = np.arange(len(items)).reshape(-1, *self.stored_shape)
            items = arrays.take(items, order.transpose(0, *(axis + 1 for axis in self.axes)).ravel())
        feature = column.features[0] if column else None
        if (
            feature
            and feature.raw
            and self.shape
            and (feature.dtype, feature.shape) == (self.dtype, self.shape)
            and not items.null_count
        ):
            numbers = arrays.numbers_of(items).astype(np.dtype(self.dtype).newbyteorder("<"), copy=False)
            items = arrays.fixed_width(numbers.reshape(np.count_nonzero(valid), -1))  # by far the fastest
        else:
            for length in reversed(self.shape):
                items = arrays.lists(np.arange(0, len(items) + 1, length), items)
        return items if valid.all() else items.take(arrays.to_arrow(np.cumsum(valid) - 1, valid))


Coding = ClassLabels | Periods | Tensor


class _PandasColumn(msgspec.Struct):
    name: Any = None
    field_name: str | None = None


class RangeIndex(msgspec.Struct):
    name: str | int | None
    start: int
    stop: int
    step: int

    def values(self, rows: range) -> pa.Array:
        return arrays.to_arrow(self.start + self.step * np.arange(rows.start, rows.stop))

    def fits(self, rows: int) -> bool:
        """Whether the index has `rows` values. Arrow keeps a stale one when it filters or joins tables."""
        return bool(self.step) and len(range(self.start, self.stop, self.step)) == rows


class _Pandas(msgspec.Struct):
    index_columns: list[str | RangeIndex] = []
    columns: list[_PandasColumn] = []


def codings_of(schema: pa.Schema) -> dict[str, Coding]:
    """The columns whose stored numbers have to be decoded, by path."""
    found: dict[str, Coding] = {**tensors_of(schema)}
    for path, feature in _features(schema, "ClassLabel"):
        with suppress(msgspec.ValidationError):
            found[path] = ClassLabels(msgspec.convert(feature.get("names"), tuple[str, ...]))
    for field in schema:
        if keys := _period_keys(field):
            with suppress(*BAD_JSON, KeyError):
                found[field.name] = Periods(msgspec.json.decode(keys, type=dict[str, str])["freq"])
    return found


def tensors_of(schema: pa.Schema) -> dict[str, Tensor]:
    """The columns that hold an array of numbers for each row, by path."""
    found: dict[str, Tensor] = {}
    with suppress(*BAD_JSON):
        found = msgspec.json.decode((schema.metadata or {}).get(_TENSORS, b"{}"), type=dict[str, Tensor])
    pending = [(field.name, field.type, 0) for field in schema]
    for path, kind, depth in pending:
        if types.is_struct(kind) and not depth:
            pending += [(f"{path}.{field.name}", field.type, 0) for field in kind]
        elif is_list(kind):
            pending.append((path, kind.value_type, depth + 1))
        elif (
            isinstance(kind, pa.FixedShapeTensorType)
            and arrays.holds_numbers(kind.value_type)
            and all(kind.shape)
        ):
            dtype = arrays.numbers_of(pa.nulls(0, kind.value_type)).dtype.name
            found[path] = Tensor(
                dtype, tuple(kind.shape), tuple(kind.permutation or range(len(kind.shape))), depth
            )
    return found


def images_of(schema: pa.Schema) -> list[str]:
    """The paths of the columns of the type `Image`."""
    return [path for path, _ in _features(schema, "Image")]


def file_or_path(array: pa.Array) -> pa.Array:
    """For each `Image`, the bytes of its file, or its path if the table doesn't hold the bytes."""
    if not (types.is_struct(array.type) and [field.name for field in array.type] == ["bytes", "path"]):
        return array
    content, path = plain(array).flatten()
    if not (types.is_large_binary(content.type) and types.is_large_string(path.type)):
        return array
    return pc.coalesce(content, path.view(content.type)) if content.null_count else content


def range_index_of(schema: pa.Schema) -> RangeIndex | None:
    """The named index that pandas stored as a range and not as a column, if there is one."""
    ranges = (index for index in _pandas(schema).index_columns if isinstance(index, RangeIndex))
    return next(
        (index for index in ranges if index.name is not None and str(index.name) not in schema.names), None
    )


def without_stale_index(schema: pa.Schema, count_rows: Callable[[], int]) -> pa.Schema:
    """Drop a range index whose length differs from the number of rows, as pandas does."""
    if (index := range_index_of(schema)) and not index.fits(count_rows()):
        return schema.with_metadata({key: value for key, value in schema.metadata.items() if key != _PANDAS})
    return schema


def row_numbers_of(schema: pa.Schema) -> set[str]:
    """The columns that hold an unnamed integer index of pandas."""
    named = {
        column.field_name
        for column in _pandas(schema).columns
        if column.name not in (None, column.field_name)
    }
    indexes = (field for field in schema if re.fullmatch("__index_level_[0-9]+__", field.name))
    return {field.name for field in indexes if types.is_integer(field.type)} - named


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """The schema of the `plain` columns, with only the metadata that is needed to decode their values."""
    fields = []
    for field in schema:
        keys = _period_keys(field)
        notes = {_EXTENSION: _PERIOD, _EXTENSION_KEYS: keys} if keys else None
        fields.append(pa.field(field.name, plain(pa.nulls(0, field.type)).type, metadata=notes))
    matters = {_PANDAS: range_index_of(schema), _HUGGING_FACE: any(_features(schema, "ClassLabel"))}
    notes = {key: schema.metadata[key] for key in matters if matters[key]}
    notes |= {_TENSORS: msgspec.json.encode(tensors)} if (tensors := tensors_of(schema)) else {}
    return pa.schema(fields, notes or None)


def _pandas(schema: pa.Schema) -> _Pandas:
    with suppress(*BAD_JSON):
        return msgspec.json.decode((schema.metadata or {}).get(_PANDAS, b"{}"), type=_Pandas)
    return _Pandas()


def _period_keys(field: pa.Field) -> bytes | None:
    """The JSON parameters of a `Period` field, or None for any other field.

    Arrow has them in the type if pandas has registered its extension, and otherwise in the field's metadata.
    """
    kind = field.type.value_type if types.is_dictionary(field.type) else field.type
    if getattr(kind, "extension_name", None) == _PERIOD:
        return bytes(kind.__arrow_ext_serialize__())
    notes = field.metadata or {}
    return notes.get(_EXTENSION_KEYS) if notes.get(_EXTENSION) == _PERIOD.encode() else None


def _features(schema: pa.Schema, kind: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each of Hugging Face's features of one `_type`, with its path."""
    pending: list[tuple[str, Any]] = []
    with suppress(*BAD_JSON, LookupError, TypeError, AttributeError):
        pending += msgspec.json.decode(schema.metadata[_HUGGING_FACE])["info"]["features"].items()
    for path, feature in pending:
        if isinstance(feature, list):
            pending += [(path, item) for item in feature]
        elif isinstance(feature, dict) and not isinstance(feature.get("_type"), str):
            pending += [(f"{path}.{key}", inner) for key, inner in feature.items()]
        elif isinstance(feature, dict) and feature["_type"] == kind:
            yield path, feature
        elif isinstance(feature, dict):
            pending.append((path, feature.get("feature")))  # the items of a list
