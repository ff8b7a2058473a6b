"""Findings about labels: values that are new or gone, and a changed mix of the others."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from tfr.reading.diff.chance import Share, chance_of_rise, gain, log_chance_of_rise, log_ways
from tfr.reading.diff.findings import Finding, Thresholds
from tfr.reading.diff.profile import Profile
from tfr.words import count_of, some

_LONGEST = 100  # characters in a label
_SINGLES = 0.1  # the greatest share of rows whose label no other row has
_FEW_CODES = 20  # so few integers are labels, however large they are
_SHOWN = 5


def are_labels(old: Profile, new: Profile, thresholds: Thresholds) -> bool:
    """Whether a feature has few values that repeat. An old side may be too small to show that by itself."""
    if not (old.has_all_counts and new.counts):
        return False
    return _look_like_labels(old, old.counts, thresholds.max_labels) or (
        new.has_all_counts
        and new.distinct > 1
        and _look_like_labels(old, Counter(old.counts) + Counter(new.counts), thresholds.max_labels)
    )


def _look_like_labels(own: Profile, counts: Mapping[str, int], most: int) -> bool:
    if len(counts) > most:
        return False
    if own.is_named:
        return True
    if own.feature.dtype == "int64" and len(counts) > _FEW_CODES:
        are_small = all(text.removeprefix("-").isdecimal() and abs(int(text)) <= most for text in counts)
    else:
        are_small = max(map(len, counts)) <= _LONGEST
    return are_small and _singles(counts) <= _SINGLES * sum(counts.values())


def only_in(own: Profile, other: Profile) -> list[str]:
    """The values that one side has and the other lacks, the commonest first."""
    return [value for value in own.counts if value not in other.counts] if other.has_all_counts else []


def label_findings(old: Profile, new: Profile, thresholds: Thresholds) -> Iterator[Finding]:
    findings = []
    if are_labels(old, new, thresholds):
        findings += [*_lone_values("new", new, old, thresholds), *_lone_values("gone", old, new, thresholds)]
    yield from findings
    # Integers have an order, so the checks of numbers cover their mix.
    if old.counts and new.counts and "value" not in (old.measure, new.measure):
        yield from _mix(old, new, {value for finding in findings for value in finding.values}, thresholds)


def _lone_values(check: str, own: Profile, other: Profile, thresholds: Thresholds) -> Iterator[Finding]:
    """Values that only `own` has: those that are each too common for chance, or else all as a group."""
    if not other.has_all_counts:
        return
    lone, least = only_in(own, other), _least_rows(own, other, thresholds.chance)
    values = [
        value
        for value in lone
        if own.counts[value] >= least and own.share_of(value).fraction >= thresholds.value_share
    ]
    count, rows = len(values), sum(own.counts[value] for value in values)
    if not values and own.longest == other.longest == 1:
        # Of very many values only the commonest are in `counts`, but each of the rest has a row too.
        values, count = lone, max(len(lone), own.distinct - other.distinct)
        rows = sum(own.counts[value] for value in values) + count - len(values)
        # A row is about as likely to have an unseen value as a row of the other side is to have a unique one.
        expected = Share(_singles(other.counts), other.filled)
        if chance_of_rise(expected, Share(rows, own.filled)) > thresholds.chance / other.distinct:
            return
    share = Share(min(rows, own.filled), own.filled)
    if values and share.fraction >= thresholds.value_share:
        shown = some([f"{value!r:.80} ({own.share_of(value)})" for value in values], _SHOWN)
        if count > len(values):
            shown = f"such as {values[0]!r:.80}, in {share} of rows or more"
        what = f"has {count_of(count, 'new value')}" if check == "new" else f"lost {count_of(count, 'value')}"
        message = f"{what}: {shown}"
        yield Finding(
            "values", check, own.feature.name, message, share.fraction, "value_share", tuple(values)
        )


def _least_rows(own: Profile, other: Profile, chance: float) -> float:
    """The fewest rows of a value for which chance would hardly put all of any such value on this side."""
    totals = Counter((Counter(own.counts) + Counter(other.counts)).values())
    share, least, so_far = own.filled / (own.filled + other.filled), math.inf, 0.0
    for rows in sorted(totals, reverse=True):
        so_far += totals[rows] * share**rows
        if min(so_far, 1) > chance:
            break
        least = rows
    return least


def _mix(old: Profile, new: Profile, reported: Collection[str], thresholds: Thresholds) -> Iterator[Finding]:
    """A change in the share of one value, or of all that rose. The latter is the total variation distance."""
    values = [value for value in old.counts | new.counts if value not in reported]
    are_single = old.longest == new.longest == 1
    # Without the rows of values that are new or gone, which would else be found twice.
    totals = [own.filled - are_single * sum(own.counts.get(v, 0) for v in reported) for own in (old, new)]
    if not (values and all(totals)):
        return

    def shares(group: Collection[str]) -> tuple[Share, Share]:
        before, after = (sum(own.counts.get(value, 0) for value in group) for own in (old, new))
        return Share(before, totals[0]), Share(after, totals[1])

    gains = {value: gain(*shares([value])) for value in values}
    largest = max(values, key=lambda value: abs(gains[value]))
    groups = [[largest]]
    if are_single and are_labels(old, new, thresholds) and new.has_all_counts:
        groups.insert(0, [value for value in values if gains[value] > 0])
    for group in groups:
        before, after = shares(group)
        distance = abs(gain(before, after))
        # The group was picked after a look at the data, so any other of its size could have been.
        picks = math.log(4) + log_ways(len(group), max(old.distinct, new.distinct, len(values)))
        log_chance = min(log_chance_of_rise(before, after), log_chance_of_rise(after, before)) + picks
        if distance and distance >= thresholds.distance and math.exp(min(log_chance, 0)) <= thresholds.chance:
            message = (
                f"its mix of values changed: {largest!r:.80} is in {new.share_of(largest)} of rows, "
                f"and in {old.share_of(largest)} before"
            )
            yield Finding("range", "mix", new.feature.name, message, distance, "distance", (largest,))
            return


def _singles(counts: Mapping[str, int]) -> int:
    return sum(rows == 1 for rows in counts.values())
