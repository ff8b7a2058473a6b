"""Format a comparison, for both the terminal and the HTML page."""

from collections import Counter
from dataclasses import asdict

from tfr.reports.diff.comparison import Comparison, FeatureFacts
from tfr.reports.diff.findings import KINDS, Finding, Thresholds, flag_of
from tfr.reports.inspect.captions import details, type_text
from tfr.reports.share import Share
from tfr.words import count_of, printable, some

_VALUES_SHOWN = 5


def headline(comparison: Comparison) -> str:
    kinds = Counter(finding.kind for finding in comparison.findings)
    if not kinds:
        return "No findings"
    counts = ", ".join(f"{kinds[kind]:,} {kind}" for kind in KINDS if kind in kinds)
    return f"{count_of(kinds.total(), 'finding')}: {counts}"


def reached_text(finding: Finding, thresholds: Thresholds) -> str:
    """A finding's size beside its threshold, if it has one."""
    if finding.threshold is None:
        return ""
    return f"[{finding.size:.3g} >= {flag_of(finding.threshold)} {getattr(thresholds, finding.threshold):g}]"


def thresholds_text(thresholds: Thresholds) -> list[str]:
    return [f"{flag_of(name)} {value:g}" for name, value in asdict(thresholds).items()]


def row_counts(comparison: Comparison) -> list[tuple[str, str, str, str]]:
    """For all rows and each split: a name, the old and the new rows, and the change."""
    old, new = comparison.old, comparison.new
    counts = [("all", old.rows, new.rows)]
    counts += [(name, old.splits.get(name, 0), new.splits.get(name, 0)) for name in old.splits | new.splits]
    return [
        (printable(name), f"{was:,}", f"{now:,}", f"{now / was - 1:+,.1%}" if was else "")
        for name, was, now in counts
    ]


def type_change(facts: FeatureFacts) -> str:
    if not (facts.old and facts.new):
        stats = facts.old or facts.new
        assert stats
        return f"{type_text(stats)}, only {'old' if facts.old else 'new'}"
    return " -> ".join(dict.fromkeys([type_text(facts.old), type_text(facts.new)]))


def side_by_side(facts: FeatureFacts, comparison: Comparison) -> list[tuple[str, str, str]]:
    """For each statistic that either side has: its name, the old text and the new text."""
    sides: list[dict[str, str]] = []
    for stats, side in ((facts.old, comparison.old), (facts.new, comparison.new)):
        lines = dict(details(stats)) if stats else {}
        lines.pop("quantiles", None)  # long, and a finding quotes them
        sides.append({"missing": str(Share(stats.missing, side.rows)), **lines} if stats else {})
    old, new = sides
    lines_of_both = [(name, old.get(name, "-"), new.get(name, "-")) for name in old | new]
    return [line for line in lines_of_both if line != ("missing", "0%", "0%")]


def one_sided_values(facts: FeatureFacts) -> list[tuple[str, str]]:
    """The labels that only one side has, as pairs such as ("only new", "'fox'")."""
    lists = [("only old", facts.gone_values), ("only new", facts.new_values)]
    return [
        (name, some([f"{value!r:.80}" for value in values], _VALUES_SHOWN))
        for name, values in lists
        if values
    ]
