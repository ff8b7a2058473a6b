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
_SINGLES = 0.1  # at most this share of rows may have a label that occurs only once
_FEW_CODES = 20  # up to this many distinct integers are labels, whatever their values
_SHOWN = 3


def are_labels(old: Profile, new: Profile, most: int) -> bool:
    """Whether a feature has few values, which repeat. If the old side is too small to tell, pool both."""
    if not (old.has_all_counts and new.is_counted):
        return False
    return _look_like_labels(old, old.counts, most) or (
        new.has_all_counts and new.distinct > 1 and _look_like_labels(old, _pooled(old, new), most)
    )


def _pooled(one: Profile, other: Profile) -> dict[str, int]:
    """The row count of each value, over both sides."""
    counts = one.counts
    return counts | {value: rows + counts.get(value, 0) for value, rows in other.counts.items()}


def _look_like_labels(side: Profile, counts: Mapping[str, int], most: int) -> bool:
    if len(counts) > most:
        return False
    if side.is_named:
        return True
    if _singles(counts) > _SINGLES * sum(counts.values()):
        return False
    if side.feature.dtype == "int64" and len(counts) > _FEW_CODES:
        numbers = [int(text) for text in counts if text.removeprefix("-").isdecimal()]
        return bool(numbers) and abs(min(numbers)) <= 1 and max(numbers) <= most  # as classes are numbered
    return max(map(len, counts)) <= _LONGEST


def only_in(side: Profile, other: Profile) -> list[str]:
    """The values that `side` has and `other` lacks, the commonest first."""
    return [value for value in side.counts if value not in other.counts] if other.has_all_counts else []


def label_findings(old: Profile, new: Profile, has_labels: bool, thresholds: Thresholds) -> Iterator[Finding]:
    findings = []
    if has_labels:
        findings += [
            *_one_sided_values("new", new, old, thresholds),
            *_one_sided_values("gone", old, new, thresholds),
        ]
    yield from findings
    # Integers have an order, so the checks of numbers cover their mix.
    if old.is_counted and new.is_counted and "value" not in (old.measure, new.measure):
        skipped = {value for finding in findings for value in finding.values}
        # New rows always have more unknown values than the rows that a large vocabulary was fitted on. So
        # skip `unknown` unless the known share fell by more than half, as from 90% to 40%.
        if (unknown := new.feature.unknown) and not has_labels:
            known_before, known_now = (1 - side.share_of(unknown).fraction for side in (old, new))
            skipped |= {unknown} if known_now >= known_before / 2 else set()
        yield from _mix(old, new, has_labels, skipped, thresholds)


def _one_sided_values(check: str, side: Profile, other: Profile, thresholds: Thresholds) -> Iterator[Finding]:
    """Report the values that only `side` has, if they are too common to be chance.

    Each value is tested alone. The values that are too rare for that are then tested as one group.
    """
    if not other.has_all_counts:
        return
    unmatched = only_in(side, other)
    # With very many values, `counts` has only the commonest. Each of the others has at least one row.
    unlisted = max(side.distinct - other.distinct - len(unmatched), 0)
    if not (unmatched or unlisted):
        return
    least = _least_rows(side, other, thresholds.chance)
    values = [
        v
        for v in unmatched
        if side.counts[v] >= least and side.share_of(v).fraction >= thresholds.value_share
    ]
    rest = Share(sum(side.counts[value] for value in unmatched[len(values) :]) + unlisted, side.filled)
    if rest.fraction >= thresholds.value_share and _chance_of_unseen(rest, side, other) <= thresholds.chance:
        values = unmatched
    else:
        unlisted = 0
    if not (values or unlisted):
        return
    count, rows = len(values) + unlisted, sum(side.counts[value] for value in values) + unlisted
    what = f"has {count_of(count, 'new value')}" if check == "new" else f"lost {count_of(count, 'value')}"
    shown = ", ".join(f"{value!r:.80} ({side.share_of(value)})" for value in values[:_SHOWN])
    message = f"{what}{', such as' if count > _SHOWN else ':'} {shown}" if shown else what
    size = min(rows / side.filled, 1)
    yield Finding("values", check, side.feature.name, message, size, "value_share", tuple(values))


def _chance_of_unseen(rows: Share, side: Profile, other: Profile) -> float:
    """The chance that this many rows have values that the other side lacks."""
    if max(side.longest, other.longest) > 1:
        return 1.0
    # Such rows are about as common as the other side's rows with a unique value, but come in clumps.
    chance = min(1.0, chance_of_rise(Share(_singles(other.counts), other.filled), rows) * other.distinct)
    if other.filled >= side.filled:
        return chance
    # A small side has too few unique values to tell, so also estimate what a sample of its size would miss.
    shares = (count / side.filled for count in side.counts.values())
    excess = max(rows.fraction - sum(share * (1 - share) ** other.filled for share in shares), 0)
    return max(chance, math.exp(-other.filled * excess**2))  # McAllester and Ortiz's bound


def _least_rows(side: Profile, other: Profile, chance: float) -> float:
    """The fewest rows that a value needs before it is unlikely that chance put them all on `side`."""
    totals = Counter(_pooled(side, other).values())
    share, least, so_far = side.filled / (side.filled + other.filled), math.inf, 0.0
    for rows in sorted(totals, reverse=True):
        so_far += totals[rows] * share**rows
        if min(so_far, 1) > chance:
            break
        least = rows
    return least


def _mix(
    old: Profile, new: Profile, has_labels: bool, skipped: Collection[str], thresholds: Thresholds
) -> Iterator[Finding]:
    """Report a change in the share of one value, or of all values that rose (total variation distance)."""
    values = [value for value in old.counts | new.counts if value not in skipped]
    are_single = old.longest == new.longest == 1
    # Leave out the rows of new and lost values, so that they are not reported twice.
    totals = [side.filled - are_single * sum(side.counts.get(v, 0) for v in skipped) for side in (old, new)]
    if not (values and all(totals)):
        return

    def shares(group: Collection[str]) -> tuple[Share, Share]:
        before, after = (sum(side.counts.get(value, 0) for value in group) for side in (old, new))
        return Share(before, totals[0]), Share(after, totals[1])

    gains = {value: gain(*shares([value])) for value in values}
    largest = max(values, key=lambda value: abs(gains[value]))
    groups = [[largest]]
    if are_single and has_labels and new.has_all_counts:
        groups.insert(0, [value for value in values if gains[value] > 0])
    for group in groups:
        before, after = shares(group)
        distance = abs(gain(before, after))
        # The group was picked after a look at the data, so correct for all groups of its size.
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
