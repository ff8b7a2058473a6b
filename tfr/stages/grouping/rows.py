"""The compact form in which parsed rows are spilled for grouping. Examples would be larger and slower.

A row starts with a head of fixed width: its numbers, the lengths of its texts, and a bit for each value that
is present. The bytes of its texts follow. A *layout* has a NumPy type letter for each field: "q" for int64,
"f" for float32, and "i" for the length of a text. So "qif" is an integer, a text and a float.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from tfr import arrays
from tfr.arrays import Mask, Numbers, pc

_LETTERS = {pa.int64(): "q", pa.float32(): "f", pa.large_binary(): "i"}


def serialised(columns: Sequence[pa.Array], rows: int) -> tuple[str, pa.Array]:
    """Return the layout and the serialised rows. An array may have several values per row."""
    layout, heads, texts, valid = "", [], [], []
    for values in columns:
        letter, width = _LETTERS[values.type], len(values) // rows
        layout += letter * width
        valid.append(arrays.valid_of(values).reshape(rows, width))
        if letter == "i":
            offsets, data = arrays.buffers_of(values)
            texts.append(arrays.binary(np.ascontiguousarray(offsets[::width]), data))
            numbers = np.diff(offsets).astype(letter)
        else:
            numbers = arrays.to_numpy(values, letter)
        heads.append(numbers.reshape(rows, width).view(np.uint8))
    head = np.hstack([*heads, np.packbits(np.hstack(valid), axis=1)])
    return layout, pc.binary_join_element_wise(arrays.fixed_width(head), *texts, arrays.binary_from([b""])[0])


class Rows:
    """Reads serialised rows. A `field` is an index into the layout."""

    def __init__(self, layout: str, records: pa.Array) -> None:
        fields = [(str(field), letter) for field, letter in enumerate(layout)]
        dtype = np.dtype([*fields, ("valid", np.uint8, ((len(layout) + 7) // 8,))])
        offsets, data = arrays.buffers_of(records)
        heads = sliding_window_view(np.frombuffer(data, np.uint8), dtype.itemsize)[offsets[:-1]]
        self._heads = heads.view(dtype)[:, 0]
        self._texts = {field: n for n, field in enumerate(i for i, kind in enumerate(layout) if kind == "i")}
        # View the data, without a copy, as an array in which each head is followed by its texts.
        bounds = np.empty((len(records), len(self._texts) + 1), np.int64)
        bounds[:, 0], end = offsets[:-1], offsets[:-1] + dtype.itemsize
        for field, number in self._texts.items():
            bounds[:, number + 1], end = end, end + self.numbers(field)
        self._pieces = arrays.binary(np.append(bounds, offsets[-1]), data)

    def __len__(self) -> int:
        return len(self._heads)

    def numbers(self, field: int) -> Numbers:
        numbers: Numbers = self._heads[str(field)]
        return numbers

    def valid(self, field: int) -> Mask:
        mask: Mask = self._heads["valid"][:, field // 8] & (128 >> field % 8) > 0
        return mask

    def values(self, field: int, rows: Numbers | None = None) -> pa.Array:
        """Return a field's values in the given rows, or in all rows."""
        rows = np.arange(len(self)) if rows is None else rows
        valid = None if (all_valid := self.valid(field)).all() else all_valid.take(rows)
        if field not in self._texts:
            return arrays.to_arrow(np.ascontiguousarray(self.numbers(field)).take(rows), valid)
        texts = arrays.take(self._pieces, rows * (len(self._texts) + 1) + self._texts[field] + 1)
        return arrays.with_valid(texts, valid)

    def is_text(self, field: int) -> bool:
        return field in self._texts
