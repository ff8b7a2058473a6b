"""An inspection as one self-contained HTML page, without scripts."""

import base64
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfr.features import Feature
from tfr.readers.raw import as_reals
from tfr.records.block import RecordBlock
from tfr.records.columnar import FeatureValues, decode_columns
from tfr.records.decode import decode_sequence
from tfr.reports.inspect.boxes import box_frames, box_prefixes
from tfr.reports.inspect.captions import (
    column_details,
    details,
    missing_text,
    number_text,
    type_text,
    value_text,
)
from tfr.reports.inspect.counts import Count
from tfr.reports.inspect.distribution import Spread
from tfr.reports.inspect.images import thumbnail
from tfr.reports.inspect.inspection import Facts, Inspection
from tfr.reports.inspect.markup import Markup, definitions, page, scrolling_table, tag
from tfr.reports.inspect.sortedness import Labels
from tfr.reports.inspect.statistics import Statistics, display
from tfr.reports.inspect.text import short_paths
from tfr.words import printable, readable_size

_RECORDS = 12
_RECORD_COLUMNS = 50
_LIST_ITEMS = 8
_THUMBNAIL, _BOXED_IMAGE = 96, 260
_MIXES = 3
_MIX_SHARDS = 80
_COLOURS = 10  # as in page.css
_SHARDS = 500


def as_page(inspection: Inspection) -> str:
    facts = inspection.facts
    lists = [_card(stats, facts) for stats in facts.feature_lists]
    columns = [
        tag("section.panel", tag("h3", printable(name)), definitions(lines))
        for name, lines in column_details(facts).items()
    ]
    return page(
        "tfr inspect",
        printable(facts.name or facts.path),
        tag("div.tiles", _tiles(facts)),
        (tag("p.warning", tag("b", "Warning "), _with_code(w.message)) for w in facts.warnings),
        tag("h2", "Features"),
        tag("div.cards", (_card(stats, facts) for stats in facts.features)),
        [tag("h2", "Feature lists"), tag("div.cards", lists)] if lists else [],
        [tag("h2", "Columns, as they were converted"), tag("div.cards", columns)] if columns else [],
        [tag("h2", "Label mix per shard")] if inspection.labels else [],
        (_mix(labels, inspection) for labels in inspection.labels[:_MIXES]),
        _boxes(inspection),
        tag("h2", "Sample records"),
        _records(inspection),
        tag("h2", "Feature spec"),
        tag("pre.panel", facts.feature_spec),
        tag("h2", "Shards"),
        _shards(facts),
        note=facts.basis,
    )


def _with_code(message: str) -> Iterator[str]:
    shards = re.split(r"`(--[\w -]+)`", printable(message))
    return (tag("code", shard) if index % 2 else shard for index, shard in enumerate(shards))


def _tiles(facts: Facts) -> Iterator[Markup]:
    about = "" if facts.rows_exact else "~"
    tiles = [
        ("rows", f"{about}{facts.rows:,}"),
        *((f"in {printable(split)}", f"{about}{rows:,}") for split, rows in facts.splits.items()),
        *(
            [(f"rows {'packed' if facts.tokens else 'grouped'} into them", f"{facts.source_rows:,}")]
            if facts.source_rows
            else []
        ),
        *([("duplicates dropped", f"{facts.duplicates:,}")] if facts.duplicates else []),
        *([("rejected", f"{facts.rejected:,}")] if facts.rejected else []),
        ("features", f"{len(facts.features):,}"),
        (f"{facts.format} shards", f"{len(facts.shards):,}"),
        ("uncompressed" if facts.compression == "NONE" else facts.compression, readable_size(facts.bytes)),
    ]
    return (tag("div.panel", tag("b", value), tag("span", name)) for name, value in tiles)


def _card(stats: Statistics, facts: Facts) -> Markup:
    chart = Markup()
    if stats.top:
        chart = _bars(stats.top)
    elif stats.range:
        chart = _histogram(stats.range, "value", stats)
    elif stats.length:
        chart = _histogram(stats.length, "length", None)
    missing = missing_text(stats, facts)
    return tag(
        "section.panel",
        tag("h3", printable(stats.name)),
        tag("p.type", type_text(stats), [tag("span.missing", missing)] if missing else []),
        chart,
        definitions(details(stats)),
    )


def _histogram(spread: Spread, axis: str, stats: Statistics | None) -> Markup:
    tallest = max(spread.histogram)
    bars = (
        tag("i", style=f"height:{max(n / tallest, 0.02 * bool(n)):.1%}", title=f"{n:,}")
        for n in spread.histogram
    )
    ends = number_text(spread.min, stats), axis, number_text(spread.max, stats)
    return tag("figure", tag("div.histogram", bars), tag("figcaption", (tag("span", end) for end in ends)))


def _bars(top: list[Count]) -> Markup:
    rows = (
        tag(
            "div",
            tag("span", value_text(item.value), title=value_text(item.value)),
            tag("span", f"{item.count:,}"),
            style=f"--share:{item.count / top[0].count:.1%}",
        )
        for item in top[:6]
    )
    return tag("figure.bars", rows)


def _mix(labels: Labels, inspection: Inspection) -> Markup:
    """A stacked column for each shard. With more labels than colours, neighbours share a colour."""
    sample = inspection.sample
    names = [value_text(display(labels.feature, value)) for value in labels.values]
    groups = np.array_split(np.arange(len(names)), min(len(names), _COLOURS))
    legend = [names[g[0]] if len(g) == 1 else f"{names[g[0]]} to {names[g[-1]]}" for g in groups]
    shards = [(start, span) for start, span in zip(sample.starts, sample.spans, strict=True) if span]
    shown = shards[:: -(-len(shards) // _MIX_SHARDS)]
    columns = []
    for start, span in shown:
        codes = labels.codes[span.start : span.stop]
        counts = np.bincount(codes[codes >= 0], minlength=len(names))
        blocks = (
            tag(f"i.c{colour}", style=f"flex:{count}")
            for colour, group in enumerate(groups)
            if (count := counts[group].sum())
        )
        title = f"{printable(start.shard.url)}: {np.count_nonzero(counts)} of {len(names)} values"
        columns.append(tag("div", blocks, title=title))
    which = "each shard" if len(shown) == len(inspection.facts.shards) else f"{len(shown)} of the shards"
    return tag(
        "section.panel",
        tag("h3", printable(labels.feature.name)),
        tag("p.type", f"{len(names):,} values; a column for {which}. In shuffled data, all look alike."),
        tag("div.mix", columns),
        tag("p.legend", (tag("span", tag(f"i.c{colour}"), name) for colour, name in enumerate(legend))),
    )


def _shown_records(inspection: Inspection) -> RecordBlock:
    sample = inspection.sample.records
    count = min(_RECORDS, len(sample))
    return sample.take(np.arange(count) * len(sample) // max(count, 1))


def _boxes(inspection: Inspection) -> list[Markup]:
    """The sample's images with their boxes, if the records have one image."""
    features = inspection.schema.features
    images = [stats.name for stats in inspection.facts.features if stats.images]
    if len(images) != 1 or not (prefixes := box_prefixes(features)):
        return []
    records, figures = _shown_records(inspection), []
    for row in range(len(records)):
        found = decode_sequence(records.record(row), *records.origin(row))[0]
        values = {
            name: found[name][1]
            for name, feature in features.items()
            if name in found and found[name][0] == feature.dtype
        }
        for content in values.get(images[0], [])[:1]:
            frames = (box_frames(prefix, features, values) for prefix in prefixes)
            figures.append(tag("div", _image(content, _BOXED_IMAGE) or "", *frames))
    return [tag("h2", "Boxes"), tag("div.boxes", figures)]


def _image(content: bytes, side: int) -> Markup | None:
    if not (image := thumbnail(content, side)):
        return None
    return tag("img", src=f"data:image/png;base64,{base64.b64encode(image).decode()}", alt="thumbnail")


def _records(inspection: Inspection) -> Markup:
    records, features = (
        _shown_records(inspection),
        list(inspection.schema.features.values())[:_RECORD_COLUMNS],
    )
    count = len(records)
    table = as_reals(records, decode_columns(records, sequences=True), features)
    cells = [list(_cells(feature, table.columns.get(feature.name, {}), range(count))) for feature in features]
    return scrolling_table([printable(feature.name) for feature in features], zip(*cells, strict=True))


def _cells(feature: Feature, column: FeatureValues, rows: range) -> Iterator[Markup]:
    for row in rows:
        lists = next((lists for lists in column.values() if row in lists.rows), None)
        if lists is None:
            yield tag("td.note", "missing")
            continue
        index = lists.rows.searchsorted(row)
        values = lists.items[lists.offsets[index] : lists.offsets[index + 1]]
        items = [_value(feature, value) for value in values[:_LIST_ITEMS].to_pylist()]
        if feature.shape == () and len(values) == 1:
            yield tag("td", items)
        else:
            more = f", ... {len(values):,} in all" if len(values) > len(items) else ""
            yield tag("td", "[", [shard for item in items for shard in (", ", item)][1:], more, "]")


def _value(feature: Feature, value: Any) -> str:
    if isinstance(value, bytes) and (image := _image(value, _THUMBNAIL)):
        return image
    return value_text(display(feature, value))


def _shards(facts: Facts) -> Markup:
    about = "" if facts.rows_exact else "~"
    rows = [
        [
            tag("td", path),
            tag("td", "" if shard.rows is None else f"{about}{shard.rows:,}"),
            tag("td", readable_size(shard.bytes)),
        ]
        for path, shard in zip(short_paths(facts.shards), facts.shards[:_SHARDS], strict=False)
    ]
    if len(facts.shards) > _SHARDS:
        rows.append([tag("td.note", f"and {len(facts.shards) - _SHARDS:,} more, which --json lists")])
    return scrolling_table(["shard", "rows", "size"], rows)
