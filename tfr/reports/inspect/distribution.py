"""The range, mean, deviation and quantiles of any number of values, in bounded memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np

from tfr.arrays import Numbers, offsets_from
from tfr.columns.numbers import FLOAT32_LIMIT
from tfr.reports.share import Share

_BINS = 24
_PERCENTS = (1, 5, 25, 50, 75, 95, 99)
_KEYS = [str(percent) for percent in _PERCENTS]
_LEVEL = 4096  # values per level of the sketch; each level can move a quantile by 1/4096 of the ranks
_MOST_BLOCKS = 16  # more blocks are concatenated, since a tiny array is mostly overhead


class Spread(msgspec.Struct, frozen=True):
    min: float
    max: float
    mean: float
    histogram: list[int]  # equal bins from min to max
    std: float  # of the population
    quantiles: dict[str, float]  # by percent: the smallest value with that percentage at or below it
    quantiles_exact: bool  # also for the histogram; the other figures are always exact


@dataclass(slots=True)
class Sketch:
    """A sorted summary of numbers: all of them if they are few, or else a weighted sample."""

    values: Numbers  # ascending
    before: Numbers  # how many numbers come before each value, followed by the total
    count: int
    error: int  # the most by which a count of the numbers below any bound is off
    min: float  # exact, and including any zeros that were left out
    max: float

    @property
    def mean(self) -> float:
        return float((self.values.astype(float) * (self.before[1:] - self.before[:-1])).sum()) / self.count

    def below(self, bounds: Numbers | float) -> Numbers:
        return np.asarray(self.before[self.values.searchsorted(bounds, "left")])

    def up_to(self, bounds: Numbers | float) -> Numbers:
        return np.asarray(self.before[self.values.searchsorted(bounds, "right")])

    def share_at(self, value: float) -> Share:
        return Share(int(self.up_to(value) - self.below(value)), self.count)

    def share_outside(self, low: float, high: float) -> Share:
        return Share(self.count - int(self.up_to(high) - self.below(low)), self.count)

    def quantile(self, share: float) -> float:
        """The smallest value with at least `share` of the numbers at or below it."""
        value: float = self.values.item(self.before[1:].searchsorted(math.ceil(share * self.count)))
        return value


class _Moments(NamedTuple):
    size: int = 0
    sum: float = 0  # an int for integers, so that very large values lose no digits
    squares: float = 0  # of the distances from the mean

    def plus(self, values: Numbers, low: float) -> "_Moments":
        """The moments after adding `values`, whose minimum is `low`."""
        size, is_float = len(values), values.dtype.kind == "f"
        shifted = _above(values, 0 if is_float else low)
        above = float(shifted.sum())
        total = above if is_float else int(above) + size * low if above < 2**53 else _sum_of(values)
        shifted -= above / size
        squares = self.squares + float(np.square(shifted, out=shifted).sum())
        if self.size:
            gap = (total * self.size - self.sum * size) / (self.size * size)
            squares += gap**2 * self.size * size / (self.size + size)
        return _Moments(self.size + size, self.sum + total, squares)


class Distribution:
    """Takes finite numbers of one dtype, a block at a time. It keeps the blocks, which must not change."""

    # A wide table has very many of these, and most stay empty or small.
    count = 0
    _error = 0  # of its sketch
    _moments = _Moments()  # with `_min` and `_max`, covers only the values in the levels
    _min, _max = math.inf, -math.inf

    def __init__(self) -> None:
        self._blocks: list[Numbers] = []  # not yet in a level
        self._levels: list[Numbers] = []  # a value of level n stands for 2**n

    def add(self, values: Numbers) -> None:
        if len(values):
            if self.count - self._moments.size > _LEVEL:  # only now, so that a single block stays exact
                self._thin_out()
            elif len(self._blocks) == _MOST_BLOCKS:
                self._blocks = [np.concatenate(self._blocks)]
            self._blocks.append(values)
            self.count += len(values)

    def sketch(self, zeros: bool = True) -> Sketch | None:
        """None if there are no numbers."""
        if not self.count:
            return None
        sketch = self._sketch(self._latest())
        if not zeros and sketch.min <= 0 <= sketch.max:
            kept = sketch.values != 0
            before = offsets_from(np.diff(sketch.before)[kept])
            sketch = replace(sketch, values=sketch.values[kept], before=before, count=before.item(-1))
        return sketch if sketch.count else None

    def spread(self) -> Spread | None:
        if not self.count:
            return None
        latest = self._latest()
        short: Callable[[float], float] = shortest if latest.dtype == np.float32 else lambda value: value
        if not self._levels and latest[0] == latest[-1]:  # as most lengths are
            value = short(latest.item(0))
            return Spread(
                value, value, float(latest[0]), [self.count], 0.0, dict.fromkeys(_KEYS, value), True
            )
        sketch, moments = self._sketch(latest), self._moments.plus(latest, latest.item(0))
        ranks = [-(-self.count * percent // 100) for percent in _PERCENTS]
        quantiles = sketch.values[sketch.before[1:].searchsorted(ranks)].tolist()
        return Spread(
            short(sketch.min),
            short(sketch.max),
            moments.sum / self.count,
            _histogram(sketch),
            math.sqrt(moments.squares / self.count),
            dict(zip(_KEYS, map(short, quantiles), strict=True)),
            quantiles_exact=not self._levels,
        )

    def _latest(self) -> Numbers:
        """The values that are not yet in a level, sorted."""
        values = np.concatenate(self._blocks)
        values.sort()
        return values

    def _sketch(self, latest: Numbers) -> Sketch:
        low, high = min(self._min, latest.item(0)), max(self._max, latest.item(-1))
        if not self._levels:
            return Sketch(latest, np.arange(len(latest) + 1), self.count, self._error, low, high)
        values = np.concatenate([latest, *self._levels])
        weights = np.repeat([1, *1 << np.arange(len(self._levels))], [len(latest), *map(len, self._levels)])
        order = values.argsort()
        return Sketch(values[order], offsets_from(weights[order]), self.count, self._error, low, high)

    def _thin_out(self) -> None:
        """Move the blocks to the first level, and every other value of each full level to the next."""
        latest, self._blocks = self._latest(), []
        self._min, self._max = min(self._min, latest.item(0)), max(self._max, latest.item(-1))
        self._moments = self._moments.plus(latest, latest.item(0))
        self._push(0, latest)
        for level, values in enumerate(self._levels):  # which grows meanwhile
            if len(values) > _LEVEL:
                values.sort(kind="stable")  # which is quick on runs that are in order
                self._error += 1 << level
                even = len(values) // 2 * 2
                self._levels[level] = values[even:].copy()
                self._push(level + 1, values[level % 2 : even : 2])

    def _push(self, level: int, values: Numbers) -> None:
        if level == len(self._levels):
            self._levels.append(values[:0])
        self._levels[level] = np.concatenate([self._levels[level], values])


def shortest(value: float) -> float:
    """The shortest decimal for a float32: 0.1, not 0.10000000149011612. Other numbers are unchanged."""
    is_narrow = isinstance(value, float) and abs(value) < FLOAT32_LIMIT and float(np.float32(value)) == value
    return float(str(np.float32(value))) if is_narrow else value


def _histogram(sketch: Sketch) -> list[int]:
    positions, span = _above(sketch.values, sketch.min), sketch.max - sketch.min
    if sketch.values.dtype.kind == "f":
        positions, bins = positions / (span or 1), _BINS if span else 1
    else:
        positions, bins = (positions + 0.5) / float(span + 1), min(_BINS, int(span) + 1)
    bounds = (positions * bins).searchsorted(np.arange(bins + 1.0))
    bounds[-1] = len(positions)
    before = sketch.before[bounds]
    counts: list[int] = (before[1:] - before[:-1]).tolist()
    return counts


def _sum_of(values: Numbers) -> int:
    """The exact sum of int64s. Their 32-bit halves are summed separately, to avoid overflow."""
    return (int((values >> 32).sum()) << 32) + int((values & 0xFFFF_FFFF).sum())


def _above(values: Numbers, base: float) -> Numbers:
    """The distance of each value from a base, as a new float64 array."""
    # Unsigned, since the distance between two int64s can be more than an int64 holds.
    distances: Numbers = (
        values.astype(float) - base if values.dtype.kind == "f" else (values - base).view("u8")
    )
    return distances.astype(float, copy=False)
