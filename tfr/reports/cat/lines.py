"""Records as JSON Lines."""

import base64
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.columns.types import type_of
from tfr.columns.types.file import FileColumn
from tfr.dataset.shards import Dataset
from tfr.errors import InputError
from tfr.features import Feature
from tfr.readers.columns import as_stored, by_list, holds_text, is_text
from tfr.readers.raw import raw_arrays
from tfr.readers.spec import Schema, declared_schema, schema_of_rows, with_vocabularies
from tfr.readers.windows import read_in_order
from tfr.records.block import RecordBlock
from tfr.records.columnar import DecodedRows, FeatureList, SparseLists, decode_columns
from tfr.reports.cat.extract import Extractor
from tfr.reports.cat.texts import texts_of
from tfr.words import escaped_json

_LOOK_AHEAD = 200  # without a manifest, the rows that are read to tell lists from single values
_LISTS = "feature_lists"


def json_lines(
    dataset: Dataset, limit: int | None = None, decode: bool = False, extractor: Extractor | None = None
) -> Iterator[str]:
    """Yield the first `limit` records, or all, in order. Rows before a damaged record are still yielded."""
    schema = declared_schema(dataset) or schema_of_rows(_first_tables(dataset), certain=False)
    printer = _Printer(with_vocabularies(dataset, schema) if decode else schema, decode, extractor)
    texts = texts_of(dataset) if decode else []
    for records, table in _tables(dataset, limit):
        rows = printer.rows(records, table)
        if texts:
            rows = [{text.key: text.of(row) for text in texts} | row for row in rows]
        yield from escaped_json("\n".join(map(_encoded, rows))).split("\n")


def _encoded(row: dict[str, Any]) -> str:
    try:
        return msgspec.json.format(msgspec.json.encode(row), indent=0).decode()
    except ValueError:  # half a surrogate pair, from a file's name or a `json` value
        return json.dumps(row, ensure_ascii=False)


def _tables(dataset: Dataset, limit: int | None) -> Iterator[tuple[RecordBlock, DecodedRows]]:
    for records in read_in_order(dataset, limit):
        yield from _decoded(records)


def _decoded(records: RecordBlock) -> Iterator[tuple[RecordBlock, DecodedRows]]:
    """Decode a block. If that fails, bisect it, to yield the records before the bad record."""
    try:
        table = decode_columns(records, sequences=True)
    except InputError:
        if len(records) == 1:
            raise
        yield from _decoded(records[: len(records) // 2])
        yield from _decoded(records[len(records) // 2 :])
    else:
        yield records, table


def _first_tables(dataset: Dataset) -> Iterator[DecodedRows]:
    with suppress(InputError):  # raised again when the output reaches that record
        yield from (table for _, table in _tables(dataset, _LOOK_AHEAD))


class _Printer:
    """Turns a dataset's blocks, in order, into rows that JSON can hold."""

    def __init__(self, schema: Schema, decode: bool, extractor: Extractor | None) -> None:
        self._features, self._inferred = schema.features, schema.inferred
        self._decode, self._extractor = decode, extractor
        self._rows_done = 0

    def rows(self, records: RecordBlock, table: DecodedRows) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = [{} for _ in range(table.size)]
        names = [name for name in self._features if name in table.columns]
        for name in names + sorted(table.columns.keys() - self._features.keys()):
            feature = self._features.get(name)
            if feature and feature.raw:
                indices, numbers = raw_arrays(records, table, name, feature.dtype, feature.shape)
                for row, cell in zip(indices.tolist(), _nested(numbers), strict=True):
                    rows[row][name] = cell
                continue
            for lists in table.columns[name].values():
                values = self._values((name,), lists, lists.rows, None if self._inferred else feature)
                cells = by_list(lists, values, single=feature is None or feature.shape == ())
                for row, cell in zip(lists.rows.tolist(), cells, strict=True):
                    rows[row][name] = cell
        key = _LISTS
        while key in table.columns or key in self._features:
            key += "_"
        for name, sequences in sorted(table.feature_lists.items()):
            for row, steps in zip(sequences.rows.tolist(), self._steps(name, sequences), strict=True):
                rows[row].setdefault(key, {})[name] = steps
        self._rows_done += table.size
        return rows

    def _steps(self, name: str, sequences: FeatureList) -> list[list[Any]]:
        """For each row, a list of values for each step, or None for a step with no dtype."""
        steps: list[Any] = [None] * int(sequences.offsets[-1])
        rows = np.repeat(sequences.rows, np.diff(sequences.offsets))
        for lists in sequences.steps.values():
            cells = by_list(lists, self._values((name, _LISTS), lists, rows[lists.rows], None), single=False)
            for step, cell in zip(lists.rows.tolist(), cells, strict=True):
                steps[step] = cell
        return [steps[start:end] for start, end in pairwise(sequences.offsets.tolist())]

    def _values(
        self, key: tuple[str, ...], lists: SparseLists, rows: Numbers, declared: Feature | None
    ) -> list[Any]:
        """Each item as it is printed. `rows` has the row of each list."""
        if lists.dtype == "float32":
            return _floats(lists.to_numpy())
        values = as_stored(lists)
        if declared and self._decode and lists.dtype == declared.dtype:
            decoded = list(map(partial(type_of(declared).decoded, declared), values))
            if not any(isinstance(value, bytes) for value in decoded):
                return decoded
        if lists.dtype == "int64":
            return values
        if declared and holds_text(declared) and arrays.all_utf8(lists.items):
            return list(map(bytes.decode, values))
        if not self._extractor:
            return [value.decode() if is_text(value) else _base64(value) for value in values]
        is_file = declared is not None and issubclass(type_of(declared), FileColumn)
        lines = (np.repeat(rows, lists.lengths) + self._rows_done + 1).tolist()
        return [
            {"file": self._extractor.save(value, line, key)}
            if is_file or not is_text(value)
            else value.decode()
            for value, line in zip(values, lines, strict=True)
        ]


def _base64(value: bytes) -> dict[str, str]:
    return {"base64": base64.b64encode(value).decode()}


def _nested(numbers: Numbers) -> list[Any]:
    """An array as nested lists."""
    flat = numbers.ravel()
    if flat.dtype.kind == "c":
        items = [{"real": a, "imag": b} for a, b in zip(_floats(flat.real), _floats(flat.imag), strict=True)]
    else:
        items = _floats(flat) if flat.dtype.kind == "f" else flat.tolist()
    return list(np.fromiter(items, object, len(items)).reshape(numbers.shape).tolist())


def _floats(numbers: Numbers) -> list[Any]:
    # Go through the shortest text for each float32, so that 0.1 is not printed as 0.10000000149011612.
    items = arrays.to_arrow(numbers.astype(np.result_type(numbers, np.float32), copy=False))
    values: list[Any] = arrays.numbers_of(items.cast(pa.string()).cast(pa.float64())).tolist()
    # JSON has no NaN or infinity. These are the strings that protobuf's JSON uses.
    for index in np.flatnonzero(~np.isfinite(numbers)).tolist():
        values[index] = json.dumps(values[index])
    return values
