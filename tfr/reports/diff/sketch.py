"""The numbers of one side in order, and the distance between those of two."""

import math
from dataclasses import dataclass

import numpy as np

from tfr.arrays import Numbers, offsets_from
from tfr.reports.diff.chance import Share
from tfr.reports.inspect.distribution import Distribution


@dataclass(slots=True)
class Sketch:
    """All numbers if they are few, or else some that each stand for several."""

    values: Numbers  # rising
    before: Numbers  # how many numbers come before each value, and last how many there are
    count: int
    error: int  # the most by which a count of the numbers below any bound is off
    min: float  # exact, and with any zeros that were left out
    max: float

    @classmethod
    def of(cls, distribution: Distribution, zeros: bool = True) -> "Sketch | None":
        """None if there are no numbers."""
        if not distribution.count:
            return None
        values, before, low, high = distribution.ranked()
        if not zeros and low <= 0 <= high:
            kept = values != 0
            values, before = values[kept], offsets_from(np.diff(before)[kept])
        return (
            cls(values, before, before.item(-1), distribution.rank_error, low, high) if len(values) else None
        )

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
        """The least value that so large a share of the numbers is not above."""
        value: float = self.values.item(self.before[1:].searchsorted(math.ceil(share * self.count)))
        return value


def distances(old: Sketch, new: Sketch) -> tuple[float, float]:
    """How far the numbers moved down, and up. The greater is the Kolmogorov-Smirnov distance."""
    bounds = np.concatenate([old.values, new.values])
    gaps = new.up_to(bounds) / new.count - old.up_to(bounds) / old.count
    return round(gaps.item(gaps.argmax()), 12), round(-gaps.item(gaps.argmin()), 12)
