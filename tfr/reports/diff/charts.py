"""The figures that show both sides of a feature on one scale."""

from itertools import pairwise

import msgspec
import numpy as np

from tfr.arrays import Numbers
from tfr.reports.diff.profile import Measure, Profile
from tfr.reports.inspect.distribution import Sketch

_BINS = 32
_TAIL = 0.01  # of each side at each end, which join the outer bins so that they don't squeeze the rest
_LABELS = 8


class Histograms(msgspec.Struct, frozen=True):
    measure: Measure
    nonzero: bool  # zeros are left out, since they would dwarf the rest
    low: float  # the bins are equal, from here to `high`
    high: float
    has_lower: bool  # the first bin also holds values below `low`
    has_higher: bool
    old: list[float]  # the share of the side's values in each bin
    new: list[float]


class LabelShares(msgspec.Struct, frozen=True):
    value: str
    old: float  # of the rows that have any value
    new: float


def histograms(old: Profile | None, new: Profile | None) -> Histograms | None:
    sides = [own for own in (old, new) if own and own.numbers]
    if not (sides and (measure := sides[0].measure) and measure == sides[-1].measure):
        return None
    nonzero = all(own.numbers and own.nonzero and 2 * own.nonzero.count < own.numbers.count for own in sides)
    sketches = [own and (own.nonzero if nonzero else own.numbers) for own in (old, new)]
    low = min(sketch.quantile(_TAIL) for sketch in sketches if sketch)
    high = max(sketch.quantile(1 - _TAIL) for sketch in sketches if sketch)
    if all(not own.feature.is_real for own in sides):
        low, high = int(low), int(high)
        width = (high - low) // _BINS + 1  # whole, so that each bin spans as many integers
        edges = np.array(range(low + width, high + 1, width))
        high = min(low + width * (len(edges) + 1) - 1, np.iinfo(np.int64).max)
    else:
        low, high = float(low), float(high)
        edges = np.arange(1.0, _BINS if high > low else 1) * ((high - low) / _BINS) + low
    before, after = (_shares(own, edges) if own else [0.0] * (len(edges) + 1) for own in sketches)
    has_lower = any(own.values[0] < low for own in sketches if own)
    has_higher = any(own.values[-1] > high for own in sketches if own)
    return Histograms(measure, nonzero, low, high, has_lower, has_higher, before, after)


def _shares(sketch: Sketch, edges: Numbers) -> list[float]:
    """The share of the numbers in each bin."""
    count = sketch.count
    return [(high - low) / count for low, high in pairwise([0, *sketch.below(edges).tolist(), count])]


def label_shares(old: Profile | None, new: Profile | None, first: list[str]) -> list[LabelShares]:
    """The shares of a few labels: some of `first`, and the commonest of either side."""

    def shares(value: str) -> LabelShares:
        before, after = (own.share_of(value).fraction if own else 0.0 for own in (old, new))
        return LabelShares(value, before, after)

    values = dict.fromkeys(value for own in (old, new) if own for value in list(own.counts)[:_LABELS])
    commonest = sorted(map(shares, values), key=lambda own: -max(own.old, own.new))
    chosen = dict.fromkeys([*first[: _LABELS // 2], *(own.value for own in commonest)])
    return [shares(value) for value in list(chosen)[:_LABELS]]
