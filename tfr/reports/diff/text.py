"""A comparison as plain text. The findings come last, where a terminal or a log shows them."""

from collections.abc import Iterator

from tfr.reports.diff.captions import (
    headline,
    one_sided_values,
    reached_text,
    row_counts,
    side_by_side,
    thresholds_text,
    type_change,
)
from tfr.reports.diff.comparison import Comparison
from tfr.reports.diff.findings import Finding, Thresholds
from tfr.words import printable


def as_text(comparison: Comparison) -> str:
    return "\n".join(_lines(comparison))


def _lines(comparison: Comparison) -> Iterator[str]:
    yield f"old: {printable(comparison.old.path)}"
    yield f"new: {printable(comparison.new.path)}\n"
    rows = [
        ("Rows", "old", "new", "change"),
        *((f"  {name}", *rest) for name, *rest in row_counts(comparison)),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()

    yield "\nFeatures"
    for facts in comparison.features:
        yield f"  {printable(facts.name)}: {type_change(facts)}"
        for name, old, new in side_by_side(facts, comparison):
            yield f"    {name:10}  {old}" if old == new else f"    {name:10}  {old}  ->  {new}"
        yield from (f"    {name:10}  {text}" for name, text in one_sided_values(facts))
    if comparison.ignored:
        yield f"  Ignored: {printable(', '.join(comparison.ignored))}"

    yield f"\nThresholds: {' '.join(thresholds_text(comparison.thresholds))}"
    yield f"\n{headline(comparison)}"
    yield from (finding_text(finding, comparison.thresholds) for finding in comparison.findings)


def finding_text(finding: Finding, thresholds: Thresholds) -> str:
    subject = "" if finding.feature is None else f"{printable(finding.feature)}: "
    reached = reached_text(finding, thresholds)
    return f"  {finding.kind:7}  {subject}{printable(finding.message)} {reached}".rstrip()
