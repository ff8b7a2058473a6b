"""Find the metadata's sources among the columns of a file, and turn record batches into blocks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import msgspec
import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.columns.base import Parsed, Style, as_text
from tfr.columns.column import Column
from tfr.columns.typed.cast import cast_values
from tfr.columns.typed.layouts import bytes_in, mixed, plain
from tfr.columns.typed.paths import Step, first_step, follow_array
from tfr.columns.typed.spell import spell
from tfr.errors import InputError
from tfr.inputs.arrow.annotations import Coding, codings_of, file_or_path, range_index_of
from tfr.inputs.discover import partition_of
from tfr.words import fold_name, nearest

_LEAST_ROWS, _LEAST_BYTES = 1024, 1 << 18  # a batch below both is joined with the next


class Selection:
    """Maps fields to a file's columns: by exact name, else as a nested path, else ignoring case."""

    def __init__(self, url: str, schema: pa.Schema, names: Mapping[int, str]) -> None:
        self.url, self.names = url, names
        self.steps: dict[int, Step] = {}
        self._partition = partition_of(url)
        counts, exact = Counter(schema.names), set(names.values())
        by_fold = {fold_name(name): name for name in schema.names if name not in exact}
        empty = cache(lambda name: pa.nulls(0, schema.field(name).type))
        for number, name in names.items():
            column, rest = first_step(counts, name) or (by_fold.get(fold_name(name), name), None)
            if counts[column] > 1:
                raise InputError(f"{url} has {counts[column]} columns named {column!r:.80}. Rename some.")
            if column in counts and follow_array(empty(column), rest) is not None:
                self.steps[number] = column, rest
        codings = codings_of(schema)
        paths = {number: ".".join(filter(None, step)) for number, step in self.steps.items()}
        self._codings = {number: codings[path] for number, path in paths.items() if path in codings}
        others = {name for number, name in names.items() if number not in self.steps}
        index = range_index_of(schema)
        self._index = index if index and str(index.name) in others else None
        others -= {*self._partition, self._index and str(self._index.name)}
        self.absent = [name for name in names.values() if name in others]
        self._schema = schema

    def check(self, rows: int) -> None:
        """Raise if the file has none of the fields, or if its pandas index doesn't have `rows` values."""
        if not (self.steps or self._index) and self.absent:
            raise InputError(
                f"{self.url} has no column {self.absent[0]!r:.80}. "
                f"{nearest(self.absent[0], self._schema.names)} Check each column's `name` or `source`."
            )
        if self._index and not self._index.fits(rows):
            raise InputError(
                f"{self.url} has {rows:,} rows, but its pandas index {self._index.name!r:.80} has a "
                "different length. Write the file again after reset_index(), or give that column the key "
                "`skip`."
            )

    def blocks(self, batches: Iterable[pa.RecordBatch], row: int) -> Iterator["ArrowBlock"]:
        """Turn batches with the columns of `steps` into blocks. `row` is the number of their first row."""
        pending, rows, size = [], 0, 0
        for batch in filter(len, batches):
            pending.append(batch)
            rows, size = rows + len(batch), size + bytes_in(batch)
            if rows >= _LEAST_ROWS or size >= _LEAST_BYTES:
                yield self._block(pending, range(row, row := row + rows), size)
                pending, rows, size = [], 0, 0
        if pending:
            yield self._block(pending, range(row, row + rows), size)

    def _block(self, batches: list[pa.RecordBatch], rows: range, size: int) -> "ArrowBlock":
        parts = zip(
            batches[0].schema.names, zip(*(batch.columns for batch in batches), strict=True), strict=True
        )
        by_name = {
            name: pa.concat_arrays(map(plain, chunks)) if chunks[1:] else chunks[0] for name, chunks in parts
        }
        columns = {}
        for number, name in self.names.items():
            if step := self.steps.get(number):
                columns[number] = file_or_path(follow_array(by_name[step[0]], step[1]))
            elif self._index and name == str(self._index.name):
                columns[number] = self._index.values(rows)
            elif (value := self._partition.get(name)) is not None:
                columns[number] = arrays.take(
                    as_text(arrays.binary_from([value.encode()])), np.zeros(len(rows), int)
                )
            else:
                columns[number] = pa.nulls(len(rows))
        lines = np.arange(rows.start, rows.stop) + 1
        shared = _Columns(columns, self.names, self._codings)
        shared.unseen = {number: (name, by_name[name]) for number, (name, _) in self.steps.items()}
        return ArrowBlock(self.url, lines, size, shared, range(len(rows)))


class _Columns:
    """The columns of one batch. Its blocks share them, so the work for each column is done once."""

    def __init__(
        self, columns: dict[int, pa.Array], names: Mapping[int, str], codings: Mapping[int, Coding]
    ) -> None:
        self._columns, self._names, self._codings = columns, names, codings
        self.unseen: dict[int, tuple[str, pa.Array]] = {}  # by field: the top-level column that holds it
        self._stacks: dict[bytes, tuple[Numbers, Numbers, list[pa.Array]]] = {}

    def decoded(self, fields: Numbers, rows: range, column: Column) -> pa.Array:
        if not self._codings or self._codings.keys().isdisjoint(fields.tolist()):
            return self.row_by_row(fields, rows)
        sliced = {number: self._columns[number].slice(rows.start, len(rows)) for number in fields.tolist()}
        sliced |= {
            n: self._codings[n].decode(plain(sliced[n]), column) for n in sliced.keys() & self._codings.keys()
        }
        return _Columns(sliced, self._names, {}).row_by_row(fields, range(len(rows)))

    def row_by_row(self, fields: Numbers, rows: range) -> pa.Array:
        if len(fields) == 1:
            return self._columns[int(fields[0])].slice(rows.start, len(rows))
        if fields.tobytes() not in self._stacks:
            self._stacks[fields.tobytes()] = self._stack([plain(self._columns[f]) for f in fields.tolist()])
        codes, starts, stacks = self._stacks[fields.tobytes()]
        if len(stacks) == 1 and (size := _value_size(stacks[0])):
            return _transposed(stacks[0], size, len(fields), rows)
        offsets = (np.arange(rows.start, rows.stop)[:, None] + starts).ravel()
        if len(stacks) == 1:
            return arrays.take(stacks[0], offsets)
        return mixed(np.tile(codes, len(rows)), offsets, stacks)

    @staticmethod
    def _stack(columns: list[pa.Array]) -> tuple[Numbers, Numbers, list[pa.Array]]:
        """Join the columns of each type end to end. Return each column's stack and start, and the stacks."""
        by_type: dict[pa.DataType, tuple[int, list[pa.Array]]] = {}
        positions = []
        for column in columns:
            code, same_type = by_type.setdefault(column.type, (len(by_type), []))
            positions.append((code, len(same_type) * len(column)))
            same_type.append(column)
        codes, starts = np.array(positions).T
        return codes, starts, [pa.concat_arrays(same_type) for _, same_type in by_type.values()]

    def text(self, row: int) -> bytes:
        cells = {name: texts[row].as_py().decode(errors="backslashreplace") for name, texts in self._spelled}
        return msgspec.json.encode(cells)

    @cached_property
    def _spelled(self) -> list[tuple[str, pa.Array]]:
        return [(self._names[number], spell(column)) for number, column in self._columns.items()]


def _value_size(stack: pa.Array) -> int:
    """The size in bytes of each value, if all have the same size, as numbers and hashes do. Otherwise 0."""
    if stack.null_count:
        return 0
    if stack.type in (pa.large_string(), pa.large_binary()):
        lengths = np.diff(arrays.offsets_of(stack))
        return int(lengths[0]) if lengths.min() == lengths.max() else 0
    return stack.type.bit_width // 8 if pa.types.is_primitive(stack.type) else 0


def _transposed(stack: pa.Array, size: int, columns: int, rows: range) -> pa.Array:
    """Some rows of a stack of fixed-size values, row by row. This is several times faster than `take`."""
    matrix = np.frombuffer(stack.buffers()[-1], f"V{size}", len(stack)).reshape(columns, -1)
    data = np.ascontiguousarray(matrix[:, rows.start : rows.stop].T)
    buffers = [data] if pa.types.is_primitive(stack.type) else [np.arange(0, data.nbytes + 1, size), data]
    return pa.Array.from_buffers(stack.type, data.size, [None, *map(pa.py_buffer, buffers)])


@dataclass
class ArrowBlock:
    """A `TypedBlock` of some rows of a record batch."""

    url: str
    lines: Numbers
    size: int
    columns: _Columns
    rows: range
    problems: dict[int, str] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)
    typed: bool = True
    decimal: str | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "ArrowBlock":
        return replace(self, lines=self.lines[rows], rows=self.rows[rows])

    def fields(self, fields: Numbers) -> pa.Array:
        return self.columns.row_by_row(fields, self.rows)

    def parsed(self, fields: Numbers, column: Column, style: Style, decode: bool) -> Parsed:
        values = self.columns.decoded(fields, self.rows, column) if decode else self.fields(fields)
        return cast_values(values, column, style)

    def unseen(self, fields: Numbers) -> dict[str, pa.Array]:
        """The top-level columns that hold `fields`, for the whole batch. Empty after the first call."""
        found, self.columns.unseen = self.columns.unseen, {}
        return dict(found[field] for field in fields.tolist() if field in found) if found else {}

    def text(self, row: int) -> bytes:
        """The values that are read, as JSON."""
        return self.columns.text(self.rows[row])
