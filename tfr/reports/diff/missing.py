"""Findings of the kind `missing`: rows without a value, also if a default has filled them."""

from collections.abc import Iterator

from tfr.reports.diff.chance import chance_of_change, chance_of_rise
from tfr.reports.diff.findings import Finding, Thresholds
from tfr.reports.diff.profile import Profile
from tfr.reports.inspect.captions import number_text
from tfr.reports.share import Share, gain


def missing_findings(old: Profile, new: Profile, thresholds: Thresholds) -> Iterator[Finding]:
    name, change = new.feature.name, abs(gain(old.missing, new.missing))
    if change and chance_of_change(old.missing, new.missing) <= thresholds.chance:
        message = f"missing in {new.missing} of rows, and in {old.missing} before"
        if not new.filled:
            yield Finding("missing", "emptied", name, f"was emptied: {message}")
        elif change >= thresholds.missing_change:
            yield Finding("missing", "share", name, f"is {message}", change, "missing_change")
    rise, chance = gain(old.with_gaps, new.with_gaps), chance_of_rise(old.with_gaps, new.with_gaps)
    if rise > 0 and rise >= thresholds.missing_change and chance <= thresholds.chance:
        message = f"has items without a value in {new.with_gaps} of its lists, and in {old.with_gaps} before"
        yield Finding("missing", "gaps", name, message, rise, "missing_change")
    if constant := _only_value(old, new):
        value, before, after = constant
        others = max(after.total - 1, 0)  # the first row only says which value it is
        if before.fraction < 1 and chance_of_rise(before, Share(others, others)) <= thresholds.chance:
            message = f"is always {value} (before: {before}), as if emptied and filled with a default"
            yield Finding("missing", "constant", name, message)


def _only_value(old: Profile, new: Profile) -> tuple[str, Share, Share] | None:
    """If the new side has only one value: its text, and its share on each side."""
    if old.stats.range and new.stats.range and (was := old.numbers) and (now := new.numbers):
        # Each file of a daily table has one date. A default, such as 1970, is before all of them.
        is_a_day = new.measure == "time" and now.min >= was.min and 2 * old.distinct <= was.count
        if now.min != now.max or is_a_day:
            return None
        before, after = (
            sketch.share_at(now.min).in_rows(max(old.longest, new.longest)) for sketch in (was, now)
        )
        return number_text(new.stats.range.min, new.stats), before, after
    if new.distinct == 1 and new.counts and old.is_counted:
        [text] = new.counts
        return f"{text!r:.80}", old.share_of(text), new.share_of(text)
    return None
