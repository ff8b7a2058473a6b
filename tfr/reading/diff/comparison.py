"""Compare two datasets: read both sides, and run every check on every feature."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import msgspec

from tfr.reading.dataset import Dataset, not_found
from tfr.reading.diff.charts import Histograms, LabelShares, histograms, label_shares
from tfr.reading.diff.findings import KINDS, Finding, Kind, Thresholds
from tfr.reading.diff.labels import are_labels, label_findings, only_in
from tfr.reading.diff.missing import missing_findings
from tfr.reading.diff.profile import Profile, Side, read_side
from tfr.reading.diff.ranges import range_findings
from tfr.reading.diff.schema import (
    lone_feature,
    schemas,
    split_findings,
    tokenizer_findings,
    tokenizers_of,
    type_findings,
)
from tfr.reading.inspect.statistics import Statistics
from tfr.reading.spec import declared_schema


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


class Comparison(msgspec.Struct, frozen=True):
    """The result as `--json` prints it."""

    old: SideFacts
    new: SideFacts
    thresholds: Thresholds
    ignored: list[str]
    findings: list[Finding]
    features: list[FeatureFacts]

    def has(self, kind: Kind) -> bool:
        return any(finding.kind == kind for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        return {"status": "compared", **msgspec.to_builtins(self)}


def compare(old: Dataset, new: Dataset, thresholds: Thresholds, ignore: Collection[str] = ()) -> Comparison:
    """Read every row of both. `ignore` names features, or columns of tokens with all their features."""
    old.check_sizes()
    new.check_sizes()
    if (declared := declared_schema(old)) and (other := declared_schema(new)):
        _ignored([*declared.features, *other.features], ignore, old, new)  # fails before the long read
    before, after = read_side(old), read_side(new)
    old_schema, new_schema = schemas(before, after)
    names = list(old_schema.features | new_schema.features)
    ignored = _ignored(names, ignore, old, new)
    names = [name for name in names if name not in ignored]
    # Each feature gets its part of the chance, so that a wide table has no more false alarms.
    strict = replace(
        thresholds, chance=thresholds.chance / max(len(names), 1) if thresholds.chance < 1 else 1
    )
    findings = [*split_findings(before, after)]
    findings += (finding for finding in tokenizer_findings(old, new) if finding.feature not in ignore)
    features = []
    for name in names:
        was, now = (
            Profile(schema.features[name], side, thresholds.max_labels) if name in schema.features else None
            for schema, side in ((old_schema, before), (new_schema, after))
        )
        if was and now:
            own = list(_changes(was, now, old_schema.inferred or new_schema.inferred, strict))
        elif now:
            own = list(lone_feature(now, True, before.rows, old_schema.inferred, strict.chance))
        else:
            assert was
            own = list(lone_feature(was, False, after.rows, new_schema.inferred, strict.chance))
        findings += own
        features.append(_feature_facts(name, was, now, own, thresholds))
    findings.sort(key=lambda finding: KINDS.index(finding.kind))
    return Comparison(_side_facts(before), _side_facts(after), thresholds, ignored, findings, features)


def _ignored(names: list[str], ignore: Collection[str], old: Dataset, new: Dataset) -> list[str]:
    """The features that `ignore` stands for. Raise for a name that neither side has."""
    columns = [*tokenizers_of(old), *tokenizers_of(new)]
    for name in ignore:
        if name not in names and name not in columns:
            raise not_found("feature", name, dict.fromkeys(names + columns), f"{new.path}, like {old.path},")
    prefixes = tuple(f"{column}/" for column in columns if column in ignore)
    return [name for name in names if name in ignore or name.startswith(prefixes)]


def _changes(old: Profile, new: Profile, inferred: bool, thresholds: Thresholds) -> Iterator[Finding]:
    yield from type_findings(old, new, inferred, thresholds.chance)
    yield from missing_findings(old, new, thresholds)
    yield from range_findings(old, new, thresholds)
    yield from label_findings(old, new, thresholds)


def _feature_facts(
    name: str, old: Profile | None, new: Profile | None, findings: list[Finding], thresholds: Thresholds
) -> FeatureFacts:
    sides = [own for own in (old, new) if own and own.filled]
    new_values, gone_values, labels = [], [], []
    if sides and (are_labels(sides[0], sides[-1], thresholds) or sides[0].is_named):
        labels = label_shares(old, new, [value for finding in findings for value in finding.values[:2]])
    if old and new and are_labels(old, new, thresholds):
        new_values, gone_values = only_in(new, old), only_in(old, new)
    before, after = (own.stats if own else None for own in (old, new))
    return FeatureFacts(name, before, after, new_values, gone_values, labels, histograms(old, new))


def _side_facts(side: Side) -> SideFacts:
    return SideFacts(side.dataset.path, side.rows, side.splits)
