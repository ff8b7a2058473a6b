"""`fit`: count a category's values, and make a vocabulary of the commonest."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers, pc
from tfr.errors import InputError
from tfr.inputs.columns import default_entries
from tfr.metadata.model import Column, Fit
from tfr.values.base import distinct_cells
from tfr.values.vocabulary import MAX_ENTRIES, MAX_ENTRY_BYTES, Vocabulary

_LEAST_MERGE = 32 << 20  # bytes that wait, before it is worth adding up those of equal texts


class Counts(NamedTuple):
    texts: pa.Array  # large_binary
    counts: Numbers


class Frequencies:
    """How often each text comes in one column. A worker and the parent each have one."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._parts = [Counts(arrays.binary_from([]), np.zeros(0, np.int64))]  # the first has no text twice
        self._waiting = 0

    def add_texts(self, values: pa.Array) -> None:
        """Count texts, or the items of lists of them. A missing one counts for nothing."""
        texts = values.flatten() if pa.types.is_large_list(values.type) else values
        filled = arrays.valid_of(texts) & (np.diff(arrays.offsets_of(texts)) > 0)
        texts = texts if filled.all() else texts.filter(arrays.to_arrow(filled))
        self.add(Counts(texts, np.ones(len(texts), np.int64)))

    def add(self, counts: Counts) -> None:
        self._parts.append(counts)
        self._waiting += _size(counts)
        # No sooner than the waiting ones outweigh the rest, so that all merging takes linear time.
        if self._waiting > max(_size(self._parts[0]), _LEAST_MERGE):
            self.total()

    def total(self) -> Counts:
        """Each text once. Raises if they are past a limit."""
        if self._parts[1:]:
            texts, counts = zip(*self._parts, strict=True)
            distinct, places = distinct_cells(pa.concat_arrays(texts))
            sums = np.bincount(places, np.concatenate(counts), len(distinct)).astype(np.int64)
            self._parts, self._waiting = [Counts(distinct, sums)], 0
        total = self._parts[0]
        if len(total.texts) > MAX_ENTRIES or len(arrays.bytes_of(total.texts)) > MAX_ENTRY_BYTES:
            raise InputError(
                f"Column {self._column!r} has more than {MAX_ENTRIES:,} distinct values, or more than 1 GiB "
                "of them, the limit for `fit`. Leave it as text and hash it in the model, or list the values "
                "that matter in a file for `values_from`."
            )
        return total


def fitted(column: Column, frequencies: Frequencies) -> Vocabulary:
    """The entries that the column's keys name, and then the others by falling count and by text."""
    fit = column.fit if isinstance(column.fit, Fit) else Fit()
    named = dict.fromkeys([*(entry.encode() for entry in column.own_entries), *default_entries(column)])
    first = arrays.binary_from(list(named))
    texts, counts = frequencies.total()
    wanted = (counts >= fit.min_count) & ~arrays.to_numpy(pc.is_in(texts, value_set=first), bool)
    room = max((fit.max_values or MAX_ENTRIES) - len(first), 0)
    if 0 < room < np.count_nonzero(wanted):  # sorting texts is slow, so drop those that can't get in
        wanted &= counts >= np.partition(counts[wanted], -room)[-room]
    own = np.flatnonzero(wanted)
    table = pa.record_batch([arrays.to_arrow(-counts.take(own)), arrays.take(texts, own)], ["count", "text"])
    order = pc.sort_indices(table, [("count", "ascending"), ("text", "ascending")])
    return Vocabulary(pa.concat_arrays([first, table["text"].take(order[:room])]), column.unknown)


def _size(counts: Counts) -> int:
    return len(arrays.bytes_of(counts.texts)) + 32 * len(counts.texts)
