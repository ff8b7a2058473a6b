"""The numbers of one side in order, and the distance between those of two."""

from dataclasses import dataclass

import numpy as np

from tfr.arrays import Numbers, offsets_from
from tfr.reading.diff.chance import Share
from tfr.reading.inspect.distribution import Distribution


@dataclass(frozen=True)
class Sketch:
    """All numbers if they are few, or else some that each stand for several."""

    values: Numbers  # rising
    before: Numbers  # how many numbers come before each value, and last how many there are
    error: int  # the most by which a count of the numbers below any bound is off
    min: float  # exact, and with any zeros that were left out
    max: float

    @classmethod
    def of(cls, distribution: Distribution, zeros: bool = True) -> "Sketch | None":
        """None if there are no numbers."""
        if not distribution.count:
            return None
        values, weights = distribution.kept()
        order = values.argsort()
        if not zeros:
            order = order[values[order] != 0]
        if not len(order):
            return None
        values, before = values[order], offsets_from(weights[order])
        return cls(values, before, distribution.rank_error, distribution.min, distribution.max)

    @property
    def count(self) -> int:
        return int(self.before[-1])

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=np.diff(self.before)))

    def below(self, bounds: Numbers | float) -> Numbers:
        return np.asarray(self.before[self.values.searchsorted(bounds, "left")])

    def up_to(self, bounds: Numbers | float) -> Numbers:
        return np.asarray(self.before[self.values.searchsorted(bounds, "right")])

    def share_at(self, value: float) -> Share:
        return Share(int(self.up_to(value) - self.below(value)), self.count)

    def share_outside(self, low: float, high: float) -> Share:
        return Share(self.count - int(self.up_to(high) - self.below(low)), self.count)

    def quantile(self, share: float) -> float:
        """The least value that so large a share of the numbers is not above."""
        value: float = self.values[self.before[1:].searchsorted(share * self.count)].item()
        return value


def distances(old: Sketch, new: Sketch) -> tuple[float, float]:
    """How far the numbers moved down, and up. The greater is the Kolmogorov-Smirnov distance."""
    bounds = np.concatenate([old.values, new.values])
    gaps = (new.up_to(bounds) / new.count - old.up_to(bounds) / old.count).round(12)
    return float(gaps.max()), float(-gaps.min())
