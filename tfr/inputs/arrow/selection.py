"""Find the metadata's sources among the columns of a file, and give record batches as blocks."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import unquote

import msgspec
import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.errors import InputError
from tfr.inputs.csv.detect.peek import fold
from tfr.values.base import as_text
from tfr.values.typed.layouts import mixed, plain
from tfr.values.typed.paths import Step, first_step, follow_array
from tfr.values.typed.spell import spell
from tfr.words import nearest

_PARTITION = re.compile(r"(?:^|(?<=/))([^/=]+)=([^/]*)(?=/)")


def partition_of(url: str) -> dict[str, str | None]:
    """The columns that a file's folders stand for, as in `year=2024/part-0.parquet`."""
    found = {unquote(key): unquote(value) for key, value in _PARTITION.findall(url)}
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in found.items()}


class Selection:
    """Where one file has each field. An exact name comes first, then a path, then a name in another case."""

    def __init__(self, url: str, schema: pa.Schema, names: Mapping[int, str]) -> None:
        self.url, self.names = url, names
        self.steps: dict[int, Step] = {}
        self._partition = partition_of(url)
        counts, by_fold = Counter(schema.names), {fold(name): name for name in schema.names}
        for number, name in names.items():
            step = first_step(counts, name) or (by_fold.get(fold(name), name), None)
            if counts[step[0]] > 1:
                raise InputError(f"{url} has {counts[step[0]]} columns named {step[0]!r:.80}. Rename some.")
            if (
                step[0] in counts
                and follow_array(pa.nulls(0, schema.field(step[0]).type), step[1]) is not None
            ):
                self.steps[number] = step
        self.absent = [
            name for n, name in names.items() if n not in self.steps and name not in self._partition
        ]
        if not self.steps and self.absent:
            raise InputError(
                f"{url} has no column {self.absent[0]!r:.80}. {nearest(self.absent[0], schema.names)} "
                "Check each column's `name` or `source`."
            )

    def block(self, batch: pa.RecordBatch, first_row: int) -> "ArrowBlock":
        """Give a batch that has the columns of `steps` as a block."""
        by_name = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns = {}
        for number, name in self.names.items():
            if step := self.steps.get(number):
                columns[number] = follow_array(by_name[step[0]], step[1])
            elif (value := self._partition.get(name)) is not None:
                columns[number] = arrays.take(
                    as_text(arrays.binary_from([value.encode()])), np.zeros(len(batch), int)
                )
            else:
                columns[number] = pa.nulls(len(batch))
        lines = np.arange(first_row, first_row + len(batch)) + 1
        return ArrowBlock(self.url, lines, batch.nbytes, _Columns(columns, self.names), range(len(batch)))


class _Columns:
    """The columns of one batch, which its blocks share. Work for each column is done once for all."""

    def __init__(self, columns: dict[int, pa.Array], names: Mapping[int, str]) -> None:
        self._columns, self._names = columns, names
        self._stacks: dict[bytes, tuple[Numbers, Numbers, list[pa.Array]]] = {}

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
        places = []
        for column in columns:
            code, own = by_type.setdefault(column.type, (len(by_type), []))
            places.append((code, len(own) * len(column)))
            own.append(column)
        codes, starts = np.array(places).T
        return codes, starts, [pa.concat_arrays(own) for _, own in by_type.values()]

    def text(self, row: int) -> bytes:
        cells = {name: texts[row].as_py().decode(errors="backslashreplace") for name, texts in self._spelled}
        return msgspec.json.encode(cells)

    @cached_property
    def _spelled(self) -> list[tuple[str, pa.Array]]:
        return [(self._names[number], spell(column)) for number, column in self._columns.items()]


def _value_size(stack: pa.Array) -> int:
    """The bytes of each value if all have the same, as numbers and hashes do. Otherwise 0."""
    if stack.null_count:
        return 0
    if stack.type in (pa.large_string(), pa.large_binary()):
        lengths = np.diff(arrays.offsets_of(stack))
        return int(lengths[0]) if lengths.min() == lengths.max() else 0
    return stack.type.bit_width // 8 if pa.types.is_primitive(stack.type) else 0


def _transposed(stack: pa.Array, size: int, columns: int, rows: range) -> pa.Array:
    """Some rows of a stack whose values have one size. This is several times as fast as `take`."""
    matrix = np.frombuffer(stack.buffers()[-1], f"V{size}", len(stack)).reshape(columns, -1)
    data = np.ascontiguousarray(matrix[:, rows.start : rows.stop].T)
    buffers = [data] if pa.types.is_primitive(stack.type) else [np.arange(0, data.nbytes + 1, size), data]
    return pa.Array.from_buffers(stack.type, data.size, [None, *map(pa.py_buffer, buffers)])


@dataclass
class ArrowBlock:
    """A `Block` of some rows of a record batch."""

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

    def text(self, row: int) -> bytes:
        """The values that are read, as JSON."""
        return self.columns.text(self.rows[row])
