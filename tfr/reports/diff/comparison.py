"""Compare two datasets: read both sides, and run every check on every feature."""

from collections.abc import Collection
from dataclasses import replace

import msgspec

from tfr.dataset.shards import Dataset, not_found
from tfr.readers.spec import declared_schema
from tfr.reports.diff.charts import Histograms, LabelShares, histograms, label_shares
from tfr.reports.diff.findings import Finding, Thresholds, worst_first
from tfr.reports.diff.labels import are_labels, label_findings, only_in
from tfr.reports.diff.missing import missing_findings
from tfr.reports.diff.profile import Profile, Side, read_side
from tfr.reports.diff.ranges import range_findings
from tfr.reports.diff.schema import (
    one_sided_feature,
    split_findings,
    tokenizer_findings,
    tokenizers_of,
    type_findings,
    with_types_of,
)
from tfr.reports.inspect.statistics import Statistics


class SideFacts(msgspec.Struct, frozen=True):
    path: str
    rows: int
    splits: dict[str, int]


class FeatureFacts(msgspec.Struct, frozen=True):
    name: str
    old: Statistics | None  # None on a side that lacks the feature
    new: Statistics | None
    new_values: list[str]  # labels that only one side has, even if chance explains that
    gone_values: list[str]
    labels: list[LabelShares]
    histograms: Histograms | None


class Comparison(msgspec.Struct, frozen=True, tag_field="status", tag="compared"):
    """The result as `--json` prints it."""

    old: SideFacts
    new: SideFacts
    thresholds: Thresholds
    ignored: list[str]
    findings: list[Finding]  # the worst first
    features: list[FeatureFacts]


def compare(old: Dataset, new: Dataset, thresholds: Thresholds, ignore: Collection[str] = ()) -> Comparison:
    """Read every row of both. `ignore` names features, or columns of tokens with all their features."""
    old.check_sizes()
    new.check_sizes()
    if (declared := declared_schema(old)) and (other := declared_schema(new)):
        _ignored([*declared.features, *other.features], ignore, old, new)  # fails before the long read
    before, after = read_side(old, thresholds.max_labels), read_side(new, thresholds.max_labels)
    before, after = with_types_of(after, before), with_types_of(before, after)
    names = list(before.schema.features | after.schema.features)
    ignored = _ignored(names, ignore, old, new)
    left_out = set(ignored)
    names = [name for name in names if name not in left_out]
    # Divide `chance` among the features (Bonferroni), so that a wide table doesn't get more false alarms.
    strict = replace(
        thresholds, chance=thresholds.chance / max(len(names), 1) if thresholds.chance < 1 else 1
    )
    findings = [*split_findings(before, after)]
    findings += (finding for finding in tokenizer_findings(old, new) if finding.feature not in ignore)
    features = []
    for name in names:
        facts, feature_findings = _compare_feature(name, before, after, strict)
        features.append(facts)
        findings += feature_findings
    findings.sort(key=worst_first)
    was, now = (SideFacts(side.dataset.path, side.rows, side.splits) for side in (before, after))
    return Comparison(was, now, thresholds, ignored, findings, features)


def _ignored(names: list[str], ignore: Collection[str], old: Dataset, new: Dataset) -> list[str]:
    """The features that `ignore` stands for. Raise for a name that neither side has."""
    columns = [*tokenizers_of(old), *tokenizers_of(new)]
    for name in ignore:
        if name not in names and name not in columns:
            raise not_found("feature", name, dict.fromkeys(names + columns), new.path)
    prefixes = tuple(f"{column}/" for column in columns if column in ignore)
    return [name for name in names if name in ignore or name.startswith(prefixes)]


def _compare_feature(
    name: str, before: Side, after: Side, thresholds: Thresholds
) -> tuple[FeatureFacts, list[Finding]]:
    old, new = (
        Profile(name, side, thresholds.max_labels) if name in side.schema.features else None
        for side in (before, after)
    )
    sides = [side for side in (old, new) if side]
    filled = [side for side in sides if side.filled] or sides
    has_labels = are_labels(filled[0], filled[-1], thresholds.max_labels)
    if old and new:
        findings = [
            *type_findings(old, new, before.schema.inferred or after.schema.inferred, thresholds.chance),
            *missing_findings(old, new, thresholds),
            *range_findings(old, new, has_labels, thresholds),
            *label_findings(old, new, has_labels, thresholds),
        ]
    else:
        findings = list(one_sided_feature(sides[0], bool(new), before if new else after, thresholds.chance))
    named = [value for finding in findings for value in finding.values[:2]]
    facts = FeatureFacts(
        name,
        old.stats if old else None,
        new.stats if new else None,
        new_values=only_in(new, old) if old and new and has_labels else [],
        gone_values=only_in(old, new) if old and new and has_labels else [],
        labels=label_shares(old, new, named) if has_labels or filled[0].is_named else [],
        histograms=histograms(old, new),
    )
    return facts, findings
