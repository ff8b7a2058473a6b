"""The fast path for JSON rows without nested lists or objects: the kernel cuts them into cells."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tfr import arrays, native
from tfr.arrays import CellsInText, Numbers
from tfr.columns.base import Parsed, Style, as_text, renumbered
from tfr.columns.column import Column
from tfr.columns.typed.cast import cast_values, is_utf8_between
from tfr.columns.typed.layouts import mixed
from tfr.inputs.base import problems_in
from tfr.inputs.csv.rows import Rows
from tfr.inputs.objects.block import Object, ObjectBlock
from tfr.inputs.objects.elements import Elements

ABSENT, NULL, BOOL, INT, FLOAT, TEXT = range(6)  # `ValueKind` in kernel.h
_NUMBERS = {INT: np.int64, FLOAT: np.float64}
_TRIES = 8  # each try adds the new keys that the previous try found
_LONG_ROW = 1 << 14  # bytes; Python is as fast for such rows, and many would be decoded twice

Decode = Callable[[Rows | Elements], ObjectBlock]


@dataclass
class FlatBlock:
    """A `TypedBlock` with the same values as an `ObjectBlock`, unless a column `casts_objects`."""

    url: str
    rows: Rows | Elements
    keys: dict[str, int]  # each key's column, in order of first appearance
    kinds: Numbers  # [row, column]
    cells: Numbers  # [row, column, 2]: a number's bits, or where a text starts and ends in `data`
    data: Any
    problems: dict[int, str]
    names: dict[int, str] = field(default_factory=dict)  # each field's name
    warnings: dict[str, str] = field(default_factory=dict)
    typed: bool = True
    decimal: str | None = None

    def __post_init__(self) -> None:
        self.lines, self.size = self.rows.lines, self.rows.size
        self.offset = self.rows.offset + int(self.rows.starts[0])

    def __getitem__(self, rows: slice) -> "FlatBlock":
        problems = problems_in(self.problems, rows)
        return replace(
            self, rows=self.rows[rows], kinds=self.kinds[rows], cells=self.cells[rows], problems=problems
        )

    def text(self, row: int) -> bytes:
        return self.rows.data[self.rows.starts[row] : self.rows.ends[row]]

    def fields(self, fields: Numbers) -> pa.Array:
        return self.columns(np.array([self.keys[self.names[field]] for field in fields.tolist()]))

    def parsed(self, fields: Numbers, column: Column, style: Style, decode: bool) -> Parsed:
        return cast_values(self.fields(fields), column, style)

    def columns(self, columns: Numbers) -> pa.Array:
        """The values of some columns, row by row."""
        kinds = self.kinds.take(columns, axis=1).ravel()
        valid, most = kinds > NULL, int(kinds.max())
        if most <= NULL:
            return pa.nulls(len(kinds))
        if np.count_nonzero(kinds == most) == (count := np.count_nonzero(valid)):
            return self._of_one_kind(most, self.cells, columns, None if count == len(kinds) else valid)
        found, codes = np.unique(np.maximum(kinds, NULL), return_inverse=True)
        cells = self.cells.take(columns, axis=1).reshape(-1, 1, 2)
        offsets, children = np.empty_like(codes), []
        for code, kind in enumerate(found.tolist()):
            of_kind = np.flatnonzero(codes == code)
            offsets[of_kind] = np.arange(len(of_kind))
            children.append(self._of_one_kind(kind, cells[of_kind], np.zeros(1, np.int64), None))
        return mixed(codes, offsets, children)

    def _of_one_kind(
        self, kind: int, cells: Numbers, columns: Numbers, valid: arrays.Mask | None
    ) -> pa.Array:
        if kind == NULL:
            return pa.nulls(len(cells))
        if kind == TEXT:
            return as_text(CellsInText(self.data, cells, 2 * cells.shape[1], columns).gather(), valid)
        bits = cells.reshape(len(cells), -1).take(2 * columns, axis=1).ravel()
        return arrays.to_arrow(bits != 0 if kind == BOOL else bits.view(_NUMBERS[kind]), valid)


def _is_flat(row: Object) -> bool:
    return {list, dict}.isdisjoint(map(type, row.values()))


def cut_flat(rows: Rows | Elements, decode: Decode, wanted: list[str]) -> FlatBlock | None:
    """Cut rows in the kernel, with a column for each key that they have and each `wanted` key.

    The kernel leaves *fallback* rows to `decode`. If those only have new keys, it tries again with these
    keys. Return None if a valid row still needs Python.
    """
    low, high = int(rows.starts[0]), int(rows.ends[-1])
    text, bounds = memoryview(rows.data)[low:high], (rows.starts - low, rows.ends - low)
    if not native.kernel or len(text) > _LONG_ROW * len(rows) or not is_utf8_between(rows.data, low, high):
        return None
    keys: Object = {}
    fallback = decode(rows[:1])
    for _ in range(_TRIES):
        count, found = len(keys), list(filter(None, fallback.rows))
        keys |= dict.fromkeys(chain.from_iterable(found))
        columns = {name: column for column, name in enumerate(keys | dict.fromkeys(wanted))}
        is_sparse = len(columns) * len(rows) > len(text)  # then dicts take less room
        if len(keys) == count or is_sparse or not all(map(_is_flat, found)):
            return None
        # Hide the wanted keys that no row has had yet, so that their first row falls back and fixes their
        # order. The byte 255 matches no key, since it is never in UTF-8.
        names = [name.encode(errors="surrogatepass") if name in keys else b"\xff" for name in columns]
        cut = native.kernel.cut_objects(text, *bounds, arrays.buffers_of(arrays.binary_from(names)))
        kinds, fallback_rows = (
            np.frombuffer(cut[0], np.uint8).reshape(-1, len(names)),
            arrays.integers(cut[3]),
        )
        fallback = decode(rows[fallback_rows]) if len(fallback_rows) else fallback
        problems = renumbered(fallback.problems, fallback_rows) if len(fallback_rows) else {}
        if len(kinds) == len(rows) and len(problems) == len(fallback_rows):
            cells, data = arrays.integers(cut[1]).reshape(*kinds.shape, 2), memoryview(cut[2]) or text
            return FlatBlock(fallback.url, rows, columns, kinds, cells, data, problems)
    return None
