"""Findings of the kind `range` for numbers, times and lengths."""

import math
from collections.abc import Iterator

import numpy as np

from tfr.reports.diff.chance import chance_of_distance, chance_of_rise
from tfr.reports.diff.findings import Finding, Thresholds
from tfr.reports.diff.profile import Profile
from tfr.reports.inspect.captions import number_text
from tfr.reports.inspect.distribution import Sketch, shortest
from tfr.reports.share import Share, gain

_TAIL = 0.001  # this share at each end is left out of the old range, so that one outlier can't widen it
_FAR_FUTURE = 10 * 365 * 86_400e6  # microseconds; times that moved forward by less are not outliers
_DIGIT = 1.5  # the least change in mean length; ids that count up gain a digit now and then
_UNIQUE = 0.9  # the least share of distinct values in a counter
_PACE = 2  # the factor by which the steps of a counter may change
_PAUSE = 20  # the most steps between a counter's old and new values
_PER_LIST = {
    "means": "the means of its lists shifted",
    "items": "its lists changed length",
    "padding": "its lists have more or less padding, judging by how often the value changes in a list",
}


def range_findings(old: Profile, new: Profile, has_labels: bool, thresholds: Thresholds) -> Iterator[Finding]:
    checks = _Checks(old, new, thresholds)
    if (was := old.numbers) and (now := new.numbers) and old.measure == new.measure:
        if new.measure not in ("value", "time"):
            if not has_labels:  # the lengths of labels add nothing to their shares
                yield from checks.lengths(was, now)
        elif not (old.is_integer and new.is_integer and _counts_up(was, now)):
            yield from list(checks.shift(was, now)) or checks.per_list("means", old.means, new.means)
            yield from checks.outliers(was, now)
    if old.feature.shape == new.feature.shape:
        items = list(checks.per_list("items", old.items, new.items)) if new.feature.shape is None else []
        yield from items or checks.per_list("padding", old.changes, new.changes)


class _Checks:
    """The checks of one feature. Each takes the old and the new numbers that it is about."""

    def __init__(self, old: Profile, new: Profile, thresholds: Thresholds) -> None:
        self._old, self._new, self._thresholds = old, new, thresholds
        self._longest = max(old.longest, new.longest)
        self._is_time = new.measure == "time"

    def shift(self, was: Sketch, now: Sketch) -> Iterator[Finding]:
        what = "its times moved back" if self._is_time else "its values shifted"
        distance, check = self._distance(was, now, self._longest, only_down=self._is_time), "shift"
        old, new = self._old.nonzero, self._new.nonzero
        if not (distance or self._is_time) and old and new and old.count + new.count < was.count + now.count:
            # Zeros stay where they are when a sparse feature changes its scale.
            was, now = old, new
            distance, check = self._distance(was, now, self._longest), "nonzero"
            what = "its values other than 0 shifted"
        if distance:
            yield self._moved(check, what, distance, was, now)

    def per_list(self, check: str, was: Sketch | None, now: Sketch | None) -> Iterator[Finding]:
        """One of the checks in `_PER_LIST`, which have a number for each list."""
        if was and now and (distance := self._distance(was, now, longest=1)):
            yield self._moved(check, _PER_LIST[check], distance, was, now)

    def lengths(self, was: Sketch, now: Sketch) -> Iterator[Finding]:
        if abs(now.mean - was.mean) >= _DIGIT and (distance := self._distance(was, now, self._longest)):
            what = f"its length in {self._new.measure} changed"
            yield self._moved("length", what, distance, was, now)

    def outliers(self, was: Sketch, now: Sketch) -> Iterator[Finding]:
        low, high = was.quantile(_TAIL), was.quantile(1 - _TAIL)
        gap = self._thresholds.outlier_gap * (high - low)
        floor = max(low - gap, 0 if was.min >= 0 else -math.inf)  # so that -1 among counts is found
        ceiling = high + (max(gap, _FAR_FUTURE) if self._is_time else gap)
        if floor <= now.min and now.max <= ceiling:
            return
        before, after = was.share_outside(floor, ceiling), now.share_outside(floor, ceiling)
        # Test the smallest rise that the error of the sketches allows.
        margin = 0 if floor <= was.min and was.max <= ceiling else 2 * was.error
        most = Share(min(before.part + margin, was.count), was.count)
        least = Share(max(after.part - 2 * now.error, 0), now.count)
        chance = chance_of_rise(most.in_rows(self._longest), least.in_rows(self._longest))
        rise = gain(before, after)
        if rise > 0 and rise >= self._thresholds.outlier_share and chance <= self._thresholds.chance:
            extreme = _text(now.min if now.below(floor) else now.max, self._new)
            message = (
                f"{after} of its values are far outside the old range of {_text(low, self._old)} to "
                f"{_text(high, self._old)}, as far as {extreme}"
            )
            yield Finding("range", "outliers", self._new.feature.name, message, rise, "outlier_share")

    def _distance(self, was: Sketch, now: Sketch, longest: int, only_down: bool = False) -> float:
        """The Kolmogorov-Smirnov distance if it makes a finding, or else 0."""
        down, up = distances(was, now)
        distance = down if only_down else max(down, up)
        certain = distance - was.error / was.count - now.error / now.count
        # The values of one row may move together, so they count as one.
        chance = chance_of_distance(certain, was.count / longest, now.count / longest)
        return distance if distance >= self._thresholds.distance and chance <= self._thresholds.chance else 0

    def _moved(self, check: str, what: str, distance: float, was: Sketch, now: Sketch) -> Finding:
        are_plain = check == "length" or check in _PER_LIST
        before = _quartiles(was, None if are_plain else self._old)
        after = _quartiles(now, None if are_plain else self._new)
        message = f"{what}: the quartiles were {before}, and are {after}"
        if before == after and not self._is_time:
            message = f"{what}: the mean was {was.mean:,.4g}, and is {now.mean:,.4g}"
        return Finding("range", check, self._new.feature.name, message, distance, "distance")


def distances(old: Sketch, new: Sketch) -> tuple[float, float]:
    """How far the numbers moved down, and up. The greater is the Kolmogorov-Smirnov distance."""
    bounds = np.concatenate([old.values, new.values])
    gaps = new.up_to(bounds) / new.count - old.up_to(bounds) / old.count
    return round(gaps.item(gaps.argmax()), 12), round(-gaps.item(gaps.argmin()), 12)


def _counts_up(was: Sketch, now: Sketch) -> bool:
    """Whether integers are like row numbers, which hardly repeat and go on at their old pace."""
    if any(
        1 + np.count_nonzero(sketch.values[1:] != sketch.values[:-1]) < _UNIQUE * len(sketch.values)
        for sketch in (was, now)
    ):
        return False
    steps = [(sketch.max - sketch.min + 1) / sketch.count for sketch in (was, now)]
    if all(_UNIQUE <= step <= 1 / _UNIQUE for step in steps):
        return True  # nearly consecutive numbers, wherever they start
    # With gaps they must continue from the old values, or a new scale would look like counting.
    return 0 <= now.min - was.max <= _PAUSE * max(steps) and max(steps) < _PACE * min(steps)


def _quartiles(sketch: Sketch, profile: Profile | None) -> str:
    return " / ".join(_text(sketch.quantile(share), profile) for share in (0.25, 0.5, 0.75))


def _text(number: float, profile: Profile | None) -> str:
    """Format a number as a value of the feature, such as a time, or without `profile` as a plain number."""
    return number_text(shortest(number), profile.stats if profile else None)
