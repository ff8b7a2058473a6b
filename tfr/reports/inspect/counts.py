"""How often each value occurs, in bounded memory."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from tfr import arrays
from tfr.arrays import Numbers

_OVERHEAD = 48  # extra bytes per value: its count, key and offset, and room for sorting
_ARRAY_OVERHEAD = 512  # bytes for the objects of a block or a piece, however few values it has
# Arrow's hash table takes up to 240 bytes for each value, so it gets only this much at a time.
_HASHED_BYTES = 4 << 20
_GATHERED_BYTES = 16 << 10  # smaller blocks are counted together, since each Arrow call has an overhead
_FEW = 256  # up to this many values, Python counts faster than Arrow


class Count(msgspec.Struct, frozen=True):
    value: str | int
    count: int


class _Piece(NamedTuple):
    """Distinct values, in the order in which they first appeared."""

    values: pa.Array
    counts: Numbers
    hashes: Numbers | None = None  # of bytes, once a merge has needed them

    def keys(self) -> Numbers:
        """An integer for each value. Two of 3 million hashes are equal with a chance of 1 in 4 million."""
        if self.values.type != pa.large_binary():
            return arrays.to_numpy(self.values, np.int64)
        if self.hashes is not None:
            return self.hashes
        return np.fromiter(map(xxhash.xxh3_64_intdigest, arrays.each(self.values)), np.uint64)

    def take(self, indices: Numbers) -> "_Piece":
        hashes = None if self.hashes is None else self.hashes[indices]
        return _Piece(arrays.take(self.values, indices), self.counts[indices], hashes)


class ValueCounts:
    """Takes int64 or large_binary values, a block at a time. Over budget, it drops the rarest values.

    Besides the latest blocks, it uses up to 1.25 times the budget, and twice as much while it merges.
    """

    def __init__(self) -> None:
        self.is_exact = True  # if not, all counts are lower bounds
        self._blocks: list[pa.Array] = []  # not yet counted
        self._pieces: list[_Piece] = []
        self._gathered = 0  # bytes in the blocks
        self._merged = self._waiting = 0  # bytes in the first piece, and in the others
        self._few: list[tuple[Any, int]] = []  # the cached result, if there are at most `_FEW` values
        self._distinct = 0
        self._max_error = 0  # the most by which any count can be too low

    def add(self, values: pa.Array, budget: int) -> None:
        if not len(values):
            return
        if self._gathered > min(_GATHERED_BYTES, budget // 4):
            self._count_blocks()
        if self._waiting > min(self._merged, budget // 4):  # so that each value is merged only a few times
            self._merge()
        if self._merged > budget:
            self._forget(budget // 2)
        self._blocks.append(values)
        self._few = []
        self._gathered += values.get_total_buffer_size() + _ARRAY_OVERHEAD

    def result(self, most: int) -> tuple[int, list[tuple[Any, int]]]:
        """The number of distinct values, and the commonest with their counts, the earliest first in a tie."""
        if not self._pieces and sum(map(len, self._blocks)) <= _FEW:
            self._few = self._few or Counter(chain.from_iterable(map(_listed, self._blocks))).most_common()
            return len(self._few), self._few[:most]
        values, counts, _ = self._merge()
        top = _commonest_first(counts)[:most]
        top = top[counts[top] > self._max_error]
        return self._distinct, list(zip(_listed(arrays.take(values, top)), counts[top].tolist(), strict=True))

    def close(self, most: int) -> None:
        """Free all that `result(most)` doesn't need. No value may be added after this."""
        if self._gathered + self._merged + self._waiting > _GATHERED_BYTES:
            piece = self._merge()
            self._pieces = [piece.take(np.sort(_commonest_first(piece.counts)[:most]))]

    def _count_blocks(self) -> None:
        values = self._blocks[0] if len(self._blocks) == 1 else pa.concat_arrays(self._blocks)
        self._blocks, self._gathered = [], 0
        for run in _runs(values):
            encoded = run.dictionary_encode()
            self._pieces.append(
                _Piece(encoded.dictionary, np.bincount(arrays.to_numpy(encoded.indices, np.int32)))
            )
            self._waiting += _size(encoded.dictionary) + _ARRAY_OVERHEAD

    def _merge(self) -> _Piece:
        if self._blocks:
            self._count_blocks()
        if len(self._pieces) > 1:
            self._pieces = [_merged(self._pieces)]
        if self._waiting:
            self._merged, self._waiting = _size(self._pieces[0].values), 0
            self._distinct = max(self._distinct, len(self._pieces[0].counts))
        return self._pieces[0]

    def _forget(self, room: int) -> None:
        piece = self._merge()
        order = _commonest_first(piece.counts)
        kept = int(_sizes(piece.values)[order].cumsum().searchsorted(room, "right"))
        self.is_exact, self._max_error = False, self._max_error + int(piece.counts[order[kept]])
        self._pieces = [piece.take(np.sort(order[:kept]))]
        self._merged = _size(self._pieces[0].values)


def _listed(values: pa.Array) -> list[Any]:
    is_binary = values.type == pa.large_binary()
    listed: list[Any] = (
        arrays.to_objects(*arrays.buffers_of(values)) if is_binary else arrays.to_numpy(values, np.int64)
    ).tolist()
    return listed


def _runs(values: pa.Array) -> Iterator[pa.Array]:
    if _size(values) <= _HASHED_BYTES:
        return iter([values])
    return (values[run] for run in arrays.slices_within(_sizes(values), _HASHED_BYTES))


def _merged(pieces: list[_Piece]) -> _Piece:
    """Join pieces by sorting their keys. Empties the list as it goes, so no value is stored three times."""
    keys = np.concatenate([piece.keys() for piece in pieces])
    counts = _summed(keys, np.concatenate([piece.counts for piece in pieces]))
    values, start = [], 0
    while pieces:
        distinct = pieces.pop(0).values
        firsts = np.flatnonzero(counts[start : start + len(distinct)])
        values.append(distinct if len(firsts) == len(distinct) else arrays.take(distinct, firsts))
        start += len(distinct)
    is_first = counts > 0
    hashes = keys[is_first] if distinct.type == pa.large_binary() else None
    return _Piece(pa.concat_arrays(values), counts[is_first], hashes)


def _summed(keys: Numbers, counts: Numbers) -> Numbers:
    """Add up the counts of equal keys at the first occurrence, and zero the others. Works in place."""
    order = keys.argsort()
    ranked = keys[order]
    is_repeat = np.append(False, ranked[1:] == ranked[:-1])
    is_shared = is_repeat | np.append(is_repeat[1:], False)
    shared, starts = order[is_shared], np.flatnonzero(~is_repeat[is_shared])
    totals = np.add.reduceat(counts[shared], starts)
    counts[shared] = 0
    counts[np.minimum.reduceat(shared, starts)] = totals
    return counts


def _commonest_first(counts: Numbers) -> Numbers:
    return (-counts).argsort(kind="stable")


def _sizes(values: pa.Array) -> Numbers:
    if values.type == pa.large_binary():
        return np.diff(arrays.offsets_of(values)) + _OVERHEAD
    return np.full(len(values), _OVERHEAD)


def _size(values: pa.Array) -> int:
    return (len(arrays.bytes_of(values)) if values.type == pa.large_binary() else 0) + _OVERHEAD * len(values)
