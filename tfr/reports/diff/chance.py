"""P-values: how often two random parts of one table would differ as much as the two sides do."""

import math

from tfr.reports.share import Share


def log_chance_of_rise(old: Share, new: Share) -> float:
    """The logarithm of the chance that the new side has this count or more, by Fisher's exact test."""
    if new.fraction <= old.fraction:
        return 0.0
    # The terms of the tail shrink by this ratio or faster, so a geometric series bounds their sum.
    ratio = old.part * (new.total - new.part) / ((new.part + 1) * (old.total - old.part + 1))
    first = log_ways(*old) + log_ways(*new) - log_ways(old.part + new.part, old.total + new.total)
    return min(0.0, first - math.log1p(-ratio))


def chance_of_rise(old: Share, new: Share) -> float:
    return math.exp(log_chance_of_rise(old, new))


def chance_of_change(old: Share, new: Share) -> float:
    """The chance of so large a rise or fall."""
    return min(1.0, 2 * chance_of_rise(old, new), 2 * chance_of_rise(new, old))


def chance_of_distance(distance: float, old_count: float, new_count: float) -> float:
    """The chance of so large a Kolmogorov-Smirnov distance between samples of these sizes."""
    size = old_count * new_count / (old_count + new_count)
    return min(1.0, 2 * math.exp(-2 * size * max(distance, 0) ** 2))


def log_ways(part: float, total: float) -> float:
    """The logarithm of the number of ways to choose `part` things from `total`."""
    return math.lgamma(total + 1) - math.lgamma(part + 1) - math.lgamma(total - part + 1)
