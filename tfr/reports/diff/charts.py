"""The data for charts that show both sides of a feature on one scale."""

from itertools import pairwise

import msgspec
import numpy as np

from tfr.arrays import Numbers
from tfr.reports.diff.profile import Measure, Profile
from tfr.reports.inspect.distribution import Sketch

_BINS = 32
_TAIL = 0.01  # this share at each end goes into the outer bins, so that outliers don't stretch the axis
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
    sides = [side for side in (old, new) if side and side.numbers]
    if not (sides and (measure := sides[0].measure) and measure == sides[-1].measure):
        return None
    nonzero = all(
        side.numbers and side.nonzero and 2 * side.nonzero.count < side.numbers.count for side in sides
    )
    sketches = [side and (side.nonzero if nonzero else side.numbers) for side in (old, new)]
    low = min(sketch.quantile(_TAIL) for sketch in sketches if sketch)
    high = max(sketch.quantile(1 - _TAIL) for sketch in sketches if sketch)
    if all(not side.feature.is_real for side in sides):
        low, high = int(low), int(high)
        width = (high - low) // _BINS + 1  # an integer, so that all bins span the same number of integers
        edges = np.array(range(low + width, high + 1, width))
        high = min(low + width * (len(edges) + 1) - 1, np.iinfo(np.int64).max)
    else:
        low, high = float(low), float(high)
        edges = np.arange(1.0, _BINS if high > low else 1) * ((high - low) / _BINS) + low
    before, after = (_shares(sketch, edges) if sketch else [0.0] * (len(edges) + 1) for sketch in sketches)
    has_lower = any(sketch.values[0] < low for sketch in sketches if sketch)
    has_higher = any(sketch.values[-1] > high for sketch in sketches if sketch)
    return Histograms(measure, nonzero, low, high, has_lower, has_higher, before, after)


def _shares(sketch: Sketch, edges: Numbers) -> list[float]:
    """The share of the numbers in each bin."""
    count = sketch.count
    return [(high - low) / count for low, high in pairwise([0, *sketch.below(edges).tolist(), count])]


def label_shares(old: Profile | None, new: Profile | None, first: list[str]) -> list[LabelShares]:
    """The shares of a few labels: some of `first`, and the commonest of either side."""

    def shares(value: str) -> LabelShares:
        before, after = (side.share_of(value).fraction if side else 0.0 for side in (old, new))
        return LabelShares(value, before, after)

    values = dict.fromkeys(value for side in (old, new) if side for value in list(side.counts)[:_LABELS])
    commonest = sorted(map(shares, values), key=lambda label: -max(label.old, label.new))
    chosen = dict.fromkeys([*first[: _LABELS // 2], *(label.value for label in commonest)])
    return [shares(value) for value in list(chosen)[:_LABELS]]
