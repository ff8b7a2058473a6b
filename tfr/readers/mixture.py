"""Mix datasets by weight. Each row of the mixture is a "turn", and each turn belongs to one dataset."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate
from numbers import Real
from typing import Any

import numpy as np

from tfr.arrays import Numbers
from tfr.dataset.find import DatasetPaths
from tfr.dataset.shards import Dataset
from tfr.errors import UsageError
from tfr.readers.spec import find_split

Weighted = DatasetPaths | Mapping[Any, float]

ENDLESS = 1 << 48  # a row count that stands for no limit
_ONE = 1 << 32  # ratios are integers, so that every machine gets the same turns


class Mixture:
    """Assigns turns to datasets.

    Each dataset, from the heaviest down, takes evenly spaced turns among the turns that are still free. With
    weights 3 and 1 the order is A A B A, A A B A, and so on. So any range of turns is within a few rows of
    the weights, and a formula gives the counts up to any turn.
    """

    def __init__(self, weights: Sequence[float]) -> None:
        self.weights = [weight / math.fsum(weights) for weight in weights]
        order = sorted((n for n, weight in enumerate(weights) if weight), key=lambda n: -weights[n])
        self._ratios = {
            n: min(round(_ONE * weights[n] / math.fsum(weights[m] for m in order[rank:])), _ONE - 1)
            for rank, n in enumerate(order[:-1])
        } | {order[-1]: _ONE}
        self.is_mixed = len(order) > 1

    def counts(self, start: int, stop: int) -> list[int]:
        """Return how many of the turns from `start` up to `stop` each dataset has."""
        counts = [0] * len(self.weights)
        for n, ratio in self._ratios.items():
            before, after = ((turn * ratio + _ONE // 2) // _ONE for turn in (start, stop))
            counts[n], start, stop = after - before, start - before, stop - after
        return counts

    def order(self, start: int, stop: int) -> Numbers:
        """Return the indices that put rows in turn order, given the first dataset's rows, then the next's."""
        order, free = np.empty(stop - start, np.int64), np.arange(stop - start)
        firsts = list(accumulate(self.counts(start, stop), initial=0))
        *others, (last, _) = self._ratios.items()
        for n, ratio in others:
            before, remainder = divmod(start * ratio + _ONE // 2, _ONE)
            remainders = np.arange(len(free), dtype=np.uint32) * np.uint32(ratio)  # uint32 wraps at _ONE
            is_taken = remainders + np.uint32(remainder) >= _ONE - ratio
            order[free[is_taken]] = np.arange(firsts[n], firsts[n + 1])
            free, start = free[~is_taken], start - before
        order[free] = np.arange(firsts[last], firsts[last + 1])
        return order

    def runs_out(self, start: int, rows: Sequence[int]) -> tuple[int, int]:
        """Return the first turn from `start` whose dataset has no row left, and the index of that dataset.

        `rows` says how many rows each dataset has left at `start`.
        """

        def lacking(stop: int) -> list[int]:
            return [n for n, count in enumerate(self.counts(start, stop)) if count > rows[n]]

        stops = range(start, start + sum(rows[n] for n in self._ratios) + 2)
        stop = stops[bisect_left(stops, True, key=lambda stop: bool(lacking(stop)))]
        return stop - 1, lacking(stop)[0]


def find_mixture(path: Weighted, split: str | None) -> tuple[list[Dataset], Mixture]:
    """Find the datasets in a dict of weights. Any other `path` is a mixture of one dataset."""
    if not isinstance(path, Mapping):
        return [find_split(path, split)], Mixture([1])
    for location, weight in path.items():
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            raise UsageError(f"The weight of {location} must be a number of 0 or more, not {weight!r:.80}.")
    if not (largest := max(map(float, path.values()), default=0)):
        raise UsageError('A mixture needs a weight above 0, as in {"web": 0.7, "code": 0.3}.')
    return [find_split(location, split) for location in path], Mixture(
        [float(w) / largest for w in path.values()]
    )
