"""The range, mean, deviation and quantiles of any number of values, in bounded memory."""

import math
from fractions import Fraction

import msgspec
import numpy as np

from tfr.arrays import Numbers

_BINS = 24
_PERCENTS = (1, 5, 25, 50, 75, 95, 99)
_LEVEL = 4096  # values; each level of the sketch can move a quantile by this part of all ranks


class Spread(msgspec.Struct, frozen=True):
    min: float
    max: float
    mean: float
    histogram: list[int]  # equal bins from min to max
    std: float  # of the population
    quantiles: dict[str, float]  # by percent: the least value that so many are not above
    quantiles_exact: bool  # and the histogram; the other figures always are


class Distribution:
    """Takes finite numbers of one dtype, a block at a time."""

    def __init__(self) -> None:
        self.count = 0
        self.rank_error = 0  # the most by which `kept` can miscount the values below any number
        self._sum = Fraction()  # so that int64s far from 0 keep the differences between them
        self._squares = 0.0  # of the distances from the mean
        self.min: float = math.inf
        self.max: float = -math.inf
        self._levels: list[Numbers] = []  # a value of level n stands for 2**n

    def add(self, values: Numbers) -> None:
        if not len(values):
            return
        low = values.min()
        self.min, self.max = min(self.min, low.item()), max(self.max, values.max().item())
        base = low.item() if values.dtype.kind == "i" else 0
        shifted = _above(values, base)
        total = _sum_of(values)
        shifted -= shifted.mean()
        self._squares += float(np.square(shifted, out=shifted).sum())
        if self.count:
            gap = float(total / len(values) - self._sum / self.count)
            self._squares += gap**2 * self.count * len(values) / (self.count + len(values))
        self.count, self._sum = self.count + len(values), self._sum + total
        self._thin_out()  # only now, so that a single block stays exact
        self._push(0, values)

    def kept(self) -> tuple[Numbers, Numbers]:
        """The values that stand for all, in no order, and how many each stands for. There must be some."""
        weights = np.repeat(1 << np.arange(len(self._levels)), list(map(len, self._levels)))
        return np.concatenate(self._levels), weights

    def spread(self) -> Spread | None:
        if not self.count:
            return None
        values, weights = self.kept()
        order = values.argsort()
        ranks = [-(-self.count * percent // 100) for percent in _PERCENTS]
        quantiles = values[order[weights[order].cumsum().searchsorted(ranks)]].tolist()
        return Spread(
            shortest(self.min),
            shortest(self.max),
            float(self._sum / self.count),
            self._histogram(values, weights),
            math.sqrt(self._squares / self.count),
            dict(zip(map(str, _PERCENTS), map(shortest, quantiles), strict=True)),
            quantiles_exact=len(self._levels) == 1,
        )

    def _push(self, level: int, values: Numbers) -> None:
        if level == len(self._levels):
            self._levels.append(values[:0])
        self._levels[level] = np.concatenate([self._levels[level], values])

    def _thin_out(self) -> None:
        """Sort each full level, and move every other value of it to the next."""
        for level, values in enumerate(self._levels):  # which grows meanwhile
            if len(values) > _LEVEL:
                values.sort()
                self.rank_error += 1 << level
                even = len(values) // 2 * 2
                self._levels[level] = values[even:].copy()
                self._push(level + 1, values[level % 2 : even : 2])

    def _histogram(self, values: Numbers, weights: Numbers) -> list[int]:
        span = self.max - self.min
        if values.dtype.kind == "f":
            places, bins = _above(values, self.min) / (span or 1), _BINS if span else 1
        else:
            places, bins = (_above(values, self.min) + 0.5) / float(span + 1), min(_BINS, int(span) + 1)
        counts = np.bincount(np.minimum(places * bins, bins - 1).astype(np.int64), weights, bins)
        return list(map(int, counts))


def shortest(value: float) -> float:
    """The shortest decimal that is the same float32: 0.1 rather than 0.10000000149011612. An int stays."""
    return float(str(np.float32(value))) if isinstance(value, float) else value


def _sum_of(values: Numbers) -> Fraction:
    """The sum of floats as a float64 holds it, or that of integers exactly, from their halves."""
    if values.dtype.kind == "f":
        return Fraction(values.sum(dtype=float))
    return Fraction((int((values >> 32).sum()) << 32) + int((values & 0xFFFF_FFFF).sum()))


def _above(values: Numbers, base: float) -> Numbers:
    """The distance of each value from a base, as float64."""
    # Unsigned, since the distance between two int64s can be more than an int64 holds.
    distances: Numbers = (
        values.astype(float) - base if values.dtype.kind == "f" else (values - base).view("u8")
    )
    return distances.astype(float, copy=False)
