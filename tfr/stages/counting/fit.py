"""`fit`: count a category's values, and make a vocabulary of the most common."""

import os
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers, pc
from tfr.columns.types.category import Categorical, Fit
from tfr.columns.vocabulary import MAX_ENTRIES, MAX_ENTRY_BYTES, Vocabulary, first_occurrences
from tfr.errors import InputError
from tfr.inputs.columns import default_entries

_MIN_NEW_BYTES = 1 << 20  # with fewer bytes of new texts, rebuilding the hash table is not worth it


class Counts(NamedTuple):
    texts: pa.Array  # large_binary
    counts: Numbers

    @property
    def size(self) -> int:
        """The approximate bytes in memory, including a hash table."""
        return len(arrays.bytes_of(self.texts)) + 32 * len(self.texts)

    def where(self, mask: Mask) -> "Counts":
        return self if mask.all() else Counts(self.texts.filter(arrays.to_arrow(mask)), self.counts[mask])


class Frequencies:
    """How often each text occurs in one column. Each worker counts, and the parent adds up their totals."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._known = Counts(arrays.binary_from([]), np.zeros(0, np.int64))
        self._table = Vocabulary(self._known.texts)
        self._new: list[Counts] = []  # texts that are not in the table yet; they may repeat
        self.size = 0  # in bytes, of the known and the new texts

    def add_texts(self, values: pa.Array) -> None:
        """Count texts, or the items in lists of texts. Missing and empty texts are skipped."""
        texts = values.flatten() if pa.types.is_large_list(values.type) else values
        self._add(Counts(texts, np.ones(len(texts), np.int64)).where(arrays.filled(texts)))

    def add_total(self, other: Counts) -> None:
        """Add the `total` of another `Frequencies`."""
        # A copy, since Ray's arrays are read-only. A view, since `add.at` is slow for an unpickled dtype.
        copied = other._replace(counts=other.counts.copy().view(np.int64))
        (self._add if self.size else self._set_known)(copied)

    def _add(self, more: Counts) -> None:
        indices = self._table.find(more.texts)
        is_known = indices >= 0
        np.add.at(self._known.counts, indices[is_known], more.counts[is_known])
        self._new.append(more.where(~is_known))
        self.size += self._new[-1].size
        # Rebuild the table only when the texts have doubled in size, so that all rebuilds take linear time.
        if self.size > 2 * self._known.size + _MIN_NEW_BYTES:
            self.total()

    def total(self) -> Counts:
        """Return each distinct text with its count. Raise if there are too many texts."""
        if self._new:
            new, self._new = _joined(self._new), []
            sums = np.bincount(first_occurrences(new.texts), new.counts, len(new.counts)).astype(np.int64)
            self._set_known(_joined([self._known, Counts(new.texts, sums).where(sums > 0)]))
        return self._known

    def _set_known(self, known: Counts) -> None:
        texts = known.texts
        if len(texts) > MAX_ENTRIES or len(arrays.bytes_of(texts)) > MAX_ENTRY_BYTES:
            raise InputError(
                f"Column {self._column!r} has more than {MAX_ENTRIES:,} distinct values, or more than 1 GiB "
                "of them, the limit for `fit`. Leave it as text and hash it in the model, or list the values "
                "that matter in a file for `values_from`."
            )
        self._known, self._table, self.size = known, Vocabulary(texts), known.size


def fitted(column: Categorical, frequencies: Frequencies) -> Vocabulary:
    """Build the vocabulary: first the entries that the column names, then by falling count and by text."""
    fit = column.fit if isinstance(column.fit, Fit) else Fit()
    named = dict.fromkeys([*(entry.encode() for entry in column.added_entries), *default_entries(column)])
    first = arrays.binary_from(list(named))
    texts, counts = frequencies.total()
    wanted = (counts >= fit.min_count) & (Vocabulary(first).find(texts) < 0)
    room = max((fit.max_values or MAX_ENTRIES) - len(first), 0)
    if 0 < room < np.count_nonzero(wanted):  # sorting texts is slow, so drop those that can't get in
        wanted &= counts >= np.partition(counts[wanted], -room)[-room]
    order = np.flatnonzero(wanted)
    order = order.take(_text_order(arrays.take(texts, order)))
    # Small unsigned numbers let NumPy use a radix sort.
    below_max = counts.max(initial=0) - counts.take(order)
    order = order.take(below_max.astype(np.min_scalar_type(below_max.max(initial=0))).argsort(kind="stable"))
    return Vocabulary(pa.concat_arrays([first, arrays.take(texts, order[:room])]), column.unknown)


def _text_order(texts: pa.Array) -> Numbers:
    """Argsort texts by their bytes. NumPy sorts 8 bytes of each as a number, and Arrow breaks the ties."""
    offsets, data = arrays.offsets_of(texts), bytes(arrays.bytes_of(texts)) + bytes(8)
    ends = pc.min_max(texts).as_py()
    prefix = len(os.path.commonprefix([ends["min"] or b"", ends["max"] or b""]))  # noqa: RUF071
    at_each_byte: Numbers = np.ndarray(len(data) - 7, ">u8", data, strides=(1,))
    spare = (8 * np.maximum(prefix + 8 - np.diff(offsets), 0)).astype(np.uint64)
    keys = at_each_byte[offsets[:-1] - offsets[0] + prefix].astype(np.uint64) >> spare << spare
    order: Numbers = keys.argsort()
    equals_next = np.diff(keys.take(order)) == 0
    tied = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
    tied_texts = order.take(tied)
    order[tied] = tied_texts.take(arrays.to_numpy(pc.sort_indices(arrays.take(texts, tied_texts)), np.int64))
    return order


def _joined(parts: list[Counts]) -> Counts:
    texts, counts = zip(*parts, strict=True)
    return Counts(pa.concat_arrays(texts), np.concatenate(counts))
