"""How often each value occurs, in bounded memory."""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers

_OVERHEAD = 16  # bytes for each value, beside its own


class Count(msgspec.Struct, frozen=True):
    value: str | int
    count: int


class ValueCounts:
    """Takes int64 or large_binary values, a block at a time. Past its budget, it forgets the rarest."""

    def __init__(self) -> None:
        self.is_exact = True  # if not, all counts are lower bounds
        self._pieces: list[tuple[pa.Array, Numbers]] = []  # distinct values and their counts
        self._merged = self._waiting = 0  # bytes in the first piece, and in the others
        self._distinct = 0
        self._doubt = 0  # the most that any count can lack

    def add(self, values: pa.Array, budget: int) -> None:
        if self._waiting > self._merged:  # so that each value is merged only a few times
            self._merge()
        if self._merged > budget:
            self._forget(budget // 2)
        self._pieces.append(_counted(values, np.ones(len(values))))
        self._waiting += _size(self._pieces[-1][0])

    def result(self, most: int) -> tuple[int, list[tuple[Any, int]]]:
        """The number of distinct values, and the commonest with their counts, the earliest first in a tie."""
        values, counts = self._merge()
        top = [place for place in _commonest_first(counts)[:most].tolist() if counts[place] > self._doubt]
        return self._distinct, [(values[place].as_py(), int(counts[place])) for place in top]

    def _merge(self) -> tuple[pa.Array, Numbers]:
        if len(self._pieces) > 1:
            values, counts = zip(*self._pieces, strict=True)
            self._pieces = [_counted(pa.concat_arrays(values), np.concatenate(counts))]
        self._merged, self._waiting = _size(self._pieces[0][0]), 0
        self._distinct = max(self._distinct, len(self._pieces[0][0]))
        return self._pieces[0]

    def _forget(self, room: int) -> None:
        values, counts = self._merge()
        order = _commonest_first(counts)
        sizes = (
            np.diff(arrays.offsets_of(values)) if values.type == pa.large_binary() else np.zeros(len(order))
        )
        kept = int((sizes[order] + _OVERHEAD).cumsum().searchsorted(room, "right"))
        self.is_exact, self._doubt = False, self._doubt + int(counts[order[kept]])
        places = np.sort(order[:kept])
        self._pieces = [(arrays.take(values, places), counts[places])]
        self._merged = _size(self._pieces[0][0])


def _counted(values: pa.Array, weights: Numbers) -> tuple[pa.Array, Numbers]:
    encoded = values.dictionary_encode()
    return encoded.dictionary, np.bincount(arrays.to_numpy(encoded.indices, np.int32), weights)


def _commonest_first(counts: Numbers) -> Numbers:
    return np.argsort(-counts, kind="stable")


def _size(values: pa.Array) -> int:
    return (len(arrays.bytes_of(values)) if values.type == pa.large_binary() else 0) + _OVERHEAD * len(values)
