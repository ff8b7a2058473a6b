"""A comparison as one self-contained HTML page, without scripts."""

from collections import defaultdict
from collections.abc import Iterable
from importlib.resources import files

from tfr.reports.diff.captions import (
    headline,
    one_sided_values,
    reached_text,
    row_counts,
    side_by_side,
    thresholds_text,
    type_change,
)
from tfr.reports.diff.charts import Histograms, LabelShares
from tfr.reports.diff.comparison import Comparison, FeatureFacts
from tfr.reports.diff.findings import Finding, Kind
from tfr.reports.inspect.captions import number_text, value_text
from tfr.reports.inspect.markup import Markup, definitions, page, scrolling_table, tag
from tfr.reports.inspect.statistics import Statistics
from tfr.reports.share import Share
from tfr.words import printable

_LONGEST_LABEL = 100


def as_page(comparison: Comparison) -> str:
    kinds: dict[str | None, dict[Kind, None]] = defaultdict(dict)
    for finding in comparison.findings:
        kinds[finding.feature][finding.kind] = None
    ranks = {name: rank for rank, name in enumerate(kinds)}  # by each feature's worst finding
    features = sorted(comparison.features, key=lambda facts: ranks.get(facts.name, len(ranks)))
    anchors: dict[str | None, str] = {facts.name: f"feature-{n}" for n, facts in enumerate(features)}
    sides = (("old", comparison.old), ("new", comparison.new))
    findings = [
        _finding(finding, anchors.get(finding.feature), comparison) for finding in comparison.findings
    ]
    rows = ([tag("td", cell) for cell in row] for row in row_counts(comparison))
    ignored = printable(", ".join(comparison.ignored))
    return _page(
        headline(comparison),
        (tag("p.side", tag(f"i.{name}"), tag("b", name), printable(side.path)) for name, side in sides),
        [tag("ul.panel.findings", findings)] if findings else [],
        tag("h2", "Rows"),
        scrolling_table(["split", "old", "new", "change"], rows),
        tag("h2", "Features"),
        tag(
            "div.cards",
            (_card(facts, kinds.get(facts.name, ()), anchors[facts.name], comparison) for facts in features),
        ),
        [tag("p.note", f"Ignored: {ignored}")] if ignored else [],
        tag("h2", "Thresholds"),
        tag("p.note", "A change is a finding if it reaches its threshold and is unlikely to be chance."),
        tag("p.legend", (tag("code", flag) for flag in thresholds_text(comparison.thresholds))),
    )


def empty_page(reason: str) -> str:
    """The page for a run with nothing to compare. It is written so that no stale page remains."""
    return _page("No comparison", tag("p.side", printable(reason)))


def _page(title: str, *content: Markup | Iterable[Markup]) -> str:
    style = files("tfr.reports.diff").joinpath("diff.css").read_text()
    return page("tfr diff", title, *content, more_style=style)


def _finding(finding: Finding, anchor: str | None, comparison: Comparison) -> Markup:
    name = printable(finding.feature or "")
    subject = [tag("a", name, href=f"#{anchor}") if anchor else tag("b", name), ": "] if name else []
    reached = tag("span.reached", reached_text(finding, comparison.thresholds))
    return tag(
        "li", tag("span.kind", finding.kind), tag("p", subject, printable(finding.message), " ", reached)
    )


def _card(facts: FeatureFacts, kinds: Iterable[Kind], anchor: str, comparison: Comparison) -> Markup:
    stats, chart = facts.new or facts.old, Markup()
    assert stats
    # Integers that are labels have an order too, and a histogram shows more of them.
    if facts.histograms and (
        not facts.labels or (stats.range and len(facts.histograms.old) > len(facts.labels))
    ):
        chart = _histograms(facts.histograms, stats)
    elif facts.labels:
        chart = _bars(facts.labels)
    figures = [
        tag("tr", tag("th", name), tag("td", old), tag("td", new))
        for name, old, new in side_by_side(facts, comparison)
    ]
    header = tag("tr", tag("th"), (tag("th", tag(f"i.{side}"), side) for side in ("old", "new")))
    badges = [tag("span.kind", kind) for kind in kinds]
    return tag(
        "section.panel.found" if badges else "section.panel",
        tag("h3", printable(facts.name), badges),
        tag("p.type", type_change(facts)),
        chart,
        [tag("table.figures", header, figures)] if figures else [],
        definitions(one_sided_values(facts)),
        id=anchor,
    )


def _histograms(both: Histograms, stats: Statistics) -> Markup:
    tallest = max(both.old + both.new)
    bins = (
        tag(
            "div",
            (
                tag(f"i.{side}", style=f"height:{max(share / tallest, 0.02):.1%}")
                for side, share in (("old", old), ("new", new))
                if share
            ),
            title=f"old {_percent(old)}, new {_percent(new)}",
        )
        for old, new in zip(both.old, both.new, strict=True)
    )
    low, high = number_text(both.low, stats), number_text(both.high, stats)
    axis = "values other than 0" if both.nonzero else both.measure
    ends = "≤ " * both.has_lower + low, axis, "≥ " * both.has_higher + high
    return tag("figure", tag("div.overlay", bins), tag("figcaption", (tag("span", end) for end in ends)))


def _bars(labels: list[LabelShares]) -> Markup:
    widest = max(max(label.old, label.new) for label in labels)
    rows = (
        tag(
            "div",
            tag("span", text, title=text),
            tag("span", f"{_percent(label.old)} → {_percent(label.new)}"),
            tag("i.old", style=f"width:{label.old / widest:.1%}"),
            tag("i.new", style=f"width:{label.new / widest:.1%}"),
        )
        for label in labels
        for text in [value_text(label.value[:_LONGEST_LABEL])]
    )
    return tag("figure.pairs", rows)


def _percent(fraction: float) -> str:
    return str(Share(fraction, 1))
