"""A proportion that keeps its counts, since tests of significance need them."""

from typing import NamedTuple


class Share(NamedTuple):
    """`part` out of `total` rows or values."""

    part: float
    total: float

    @property
    def fraction(self) -> float:
        return self.part / self.total if self.total else 0.0

    def in_rows(self, longest: int) -> "Share":
        """Scale counts of values down to rows, since the up to `longest` values of a row are correlated."""
        return Share(self.part / longest, self.total / longest)

    def __str__(self) -> str:
        """A percentage. It is never rounded to 0% or 100%."""
        if self.part in (0, self.total):
            return f"{self.fraction:.0%}"
        if 0.001 <= self.fraction <= 0.999:
            return f"{self.fraction:.1%}"
        return "under 0.1%" if self.fraction < 0.5 else "over 99.9%"


def gain(old: Share, new: Share) -> float:
    """By how much a share rose. Rounded, so that 10% to 15% reaches a threshold of 0.05."""
    return round(new.fraction - old.fraction, 12)
