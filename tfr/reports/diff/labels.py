"""Findings about labels: values that are new or gone, and a changed mix of the others."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from operator import countOf

from tfr.reports.diff.chance import chance_of_rise, log_chance_of_rise, log_ways
from tfr.reports.diff.findings import Finding, Thresholds
from tfr.reports.diff.profile import Profile
from tfr.reports.share import Share, gain
from tfr.words import count_of

_LONGEST = 100  # characters in a label
_SINGLES = 0.1  # the greatest share of rows whose label no other row has
_FEW_CODES = 20  # so few integers are labels, however large they are
_SHOWN = 3


def are_labels(old: Profile, new: Profile, most: int) -> bool:
    """Whether a feature has few values that repeat. An old side may be too small to show that by itself."""
    if not (old.has_all_counts and new.is_counted):
        return False
    return _look_like_labels(old, old.counts, most) or (
        new.has_all_counts and new.distinct > 1 and _look_like_labels(old, _pooled(old, new), most)
    )


def _pooled(one: Profile, other: Profile) -> dict[str, int]:
    """The rows of each value on both sides together."""
    counts = one.counts
    return counts | {value: rows + counts.get(value, 0) for value, rows in other.counts.items()}


def _look_like_labels(own: Profile, counts: Mapping[str, int], most: int) -> bool:
    if len(counts) > most:
        return False
    if own.is_named:
        return True
    if _singles(counts) > _SINGLES * sum(counts.values()):
        return False
    if own.feature.dtype == "int64" and len(counts) > _FEW_CODES:
        numbers = [int(text) for text in counts if text.removeprefix("-").isdecimal()]
        return bool(numbers) and abs(min(numbers)) <= 1 and max(numbers) <= most  # as classes are numbered
    return max(map(len, counts)) <= _LONGEST


def only_in(own: Profile, other: Profile) -> list[str]:
    """The values that one side has and the other lacks, the commonest first."""
    return [value for value in own.counts if value not in other.counts] if other.has_all_counts else []


def label_findings(old: Profile, new: Profile, has_labels: bool, thresholds: Thresholds) -> Iterator[Finding]:
    findings = []
    if has_labels:
        findings += [*_lone_values("new", new, old, thresholds), *_lone_values("gone", old, new, thresholds)]
    yield from findings
    # Integers have an order, so the checks of numbers cover their mix.
    if old.is_counted and new.is_counted and "value" not in (old.measure, new.measure):
        reported = {value for finding in findings for value in finding.values}
        # A vocabulary knows the rows that it was fitted on better than it will know any others.
        if (unknown := new.feature.unknown) and not has_labels:
            known_before, known_now = (1 - own.share_of(unknown).fraction for own in (old, new))
            reported |= {unknown} if known_now >= known_before / 2 else set()
        yield from _mix(old, new, has_labels, reported, thresholds)


def _lone_values(check: str, own: Profile, other: Profile, thresholds: Thresholds) -> Iterator[Finding]:
    """Values that only `own` has: each that is too common for chance, and the rest if they are together."""
    if not other.has_all_counts:
        return
    lone = only_in(own, other)
    # Of very many values only the commonest are in `counts`, but each of the others has a row too.
    unlisted = max(own.distinct - other.distinct - len(lone), 0)
    if not (lone or unlisted):
        return
    least = _least_rows(own, other, thresholds.chance)
    values = [
        v for v in lone if own.counts[v] >= least and own.share_of(v).fraction >= thresholds.value_share
    ]
    rest = Share(sum(own.counts[value] for value in lone[len(values) :]) + unlisted, own.filled)
    if rest.fraction >= thresholds.value_share and _chance_of_unseen(rest, own, other) <= thresholds.chance:
        values = lone
    else:
        unlisted = 0
    if not (values or unlisted):
        return
    count, rows = len(values) + unlisted, sum(own.counts[value] for value in values) + unlisted
    what = f"has {count_of(count, 'new value')}" if check == "new" else f"lost {count_of(count, 'value')}"
    shown = ", ".join(f"{value!r:.80} ({own.share_of(value)})" for value in values[:_SHOWN])
    message = f"{what}{', such as' if count > _SHOWN else ':'} {shown}" if shown else what
    size = min(rows / own.filled, 1)
    yield Finding("values", check, own.feature.name, message, size, "value_share", tuple(values))


def _chance_of_unseen(rows: Share, own: Profile, other: Profile) -> float:
    """The chance that so many rows have values that the other side lacks."""
    if max(own.longest, other.longest) > 1:
        return 1.0
    # They are about as common as rows of the other side with a unique value, but come in clumps.
    chance = min(1.0, chance_of_rise(Share(_singles(other.counts), other.filled), rows) * other.distinct)
    if other.filled >= own.filled:
        return chance
    # A small side has too few unique values to tell, so also ask what a sample of its size would lack.
    shares = (count / own.filled for count in own.counts.values())
    excess = max(rows.fraction - sum(share * (1 - share) ** other.filled for share in shares), 0)
    return max(chance, math.exp(-other.filled * excess**2))  # McAllester and Ortiz's bound


def _least_rows(own: Profile, other: Profile, chance: float) -> float:
    """The fewest rows of a value for which chance would hardly put all of any such value on this side."""
    totals = Counter(_pooled(own, other).values())
    share, least, so_far = own.filled / (own.filled + other.filled), math.inf, 0.0
    for rows in sorted(totals, reverse=True):
        so_far += totals[rows] * share**rows
        if min(so_far, 1) > chance:
            break
        least = rows
    return least


def _mix(
    old: Profile, new: Profile, has_labels: bool, reported: Collection[str], thresholds: Thresholds
) -> Iterator[Finding]:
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
    if are_single and has_labels and new.has_all_counts:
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
    return countOf(counts.values(), 1)
