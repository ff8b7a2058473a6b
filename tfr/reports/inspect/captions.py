"""Format statistics, for both the terminal and the HTML page."""

from collections import defaultdict
from typing import get_args

import numpy as np

from tfr.batch import Change
from tfr.reports.inspect.counts import Count
from tfr.reports.inspect.distribution import Spread
from tfr.reports.inspect.images import Images
from tfr.reports.inspect.inspection import Facts
from tfr.reports.inspect.statistics import Statistics
from tfr.words import count_of, printable

_PERCENTS_SHOWN = ("1", "25", "50", "75", "99")


def number_text(number: float, stats: Statistics | None) -> str:
    if stats and stats.holds == "times":
        return f"{np.datetime64(int(number), 'us').astype('datetime64[s]')}Z"
    return f"{number:,}" if isinstance(number, int) else f"{number:,.6g}"


def type_text(stats: Statistics) -> str:
    shape = "[any]" if stats.shape is None else str(list(stats.shape))
    return f"{stats.type} ({stats.dtype} {shape})"


def missing_text(stats: Statistics, facts: Facts) -> str:
    # A manifest counts the missing values of all rows.
    is_sampled = facts.sampled and facts.missing_of == facts.sample_rows
    return _marked(f"{stats.missing:,} of {facts.missing_of:,} missing", is_sampled) if stats.missing else ""


def details(stats: Statistics) -> list[tuple[str, str]]:
    """A label and a text for each statistic, except the top values."""
    lines = []
    if stats.range:
        lines.append(("range", _spread_text(stats.range, stats)))
        if stats.range.min != stats.range.max:
            lines.append(("quantiles", _quantiles_text(stats.range, stats)))
    if stats.not_finite:
        lines.append(("not finite", f"{stats.not_finite:,}"))
    if stats.steps:
        lines.append(("steps", _spread_text(stats.steps)))
    if stats.items:
        lines.append(("items", _spread_text(stats.items)))
    if stats.length:
        lines.append(("characters" if stats.holds == "text" else "bytes", _spread_text(stats.length)))
    lines = [(name, _marked(text, stats.sampled)) for name, text in lines]
    if images := stats.images:
        lines += [(name, _marked(text, images.sampled)) for name, text in _image_details(images)]
    if stats.vocabulary is not None:
        lines.append(("vocabulary", count_of(stats.vocabulary, "value")))
    if stats.distinct:
        lines.append(("distinct", _marked(f"{_bound(stats)}{stats.distinct:,}", stats.sampled)))
    return lines


def column_details(facts: Facts) -> dict[str, list[tuple[str, str]]]:
    """Like `details`, for each column: its tokenizer, its tokens, and how many values it altered."""
    columns: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for name, tokenizer in facts.tokenizers.items():
        ids = "".join(
            f", {key} {getattr(tokenizer, key)}"
            for key in ("bos", "eos", "pad")
            if getattr(tokenizer, key) is not None
        )
        columns[name].append(
            ("tokenizer", f"{printable(tokenizer.name)}, {count_of(tokenizer.size, 'id')}{ids}")
        )
    for name, counts in facts.tokens.items():
        columns[name].append(("tokens", str(counts)))
    for change in get_args(Change):
        for name, rows in getattr(facts, change).items():
            columns[name].append((change, count_of(rows, "row")))
    return columns


def top_text(stats: Statistics, most: int) -> str:
    return _marked(_bound(stats) + _counts_text(stats.top[:most]), stats.sampled)


def value_text(value: object) -> str:
    return printable(str(value)) or '""'


def _marked(text: str, sampled: bool) -> str:
    return f"{text} (sampled)" if sampled else text


def _bound(stats: Statistics) -> str:
    return "" if stats.counts_exact else "at least "


def _image_details(images: Images) -> list[tuple[str, str]]:
    other = f", {images.other:,} not images" if images.other else ""
    lines = [("images", _counts_text(images.formats) + other), ("sizes", _counts_text(images.sizes[:3]))]
    if images.broken:
        lines.append(("broken", f"{images.broken:,}"))
    if len(images.sizes) > 3:
        lines += [("width", _spread_text(images.width)), ("height", _spread_text(images.height))]
    return lines


def _counts_text(counts: list[Count]) -> str:
    return ", ".join(f"{value_text(count.value)} ({count.count:,})" for count in counts)


def _spread_text(spread: Spread, stats: Statistics | None = None) -> str:
    low, high = number_text(spread.min, stats), number_text(spread.max, stats)
    if spread.min == spread.max:
        return f"always {low}"
    if stats and stats.holds == "times":
        return f"{low} to {high}"
    return f"{low} to {high}, mean {_rounded(spread.mean)}, std {_rounded(spread.std)}"


def _quantiles_text(spread: Spread, stats: Statistics) -> str:
    percents = _PERCENTS_SHOWN[1:-1] if stats.holds == "times" else _PERCENTS_SHOWN  # times are long
    shown = (f"{percent}%: {number_text(spread.quantiles[percent], stats)}" for percent in percents)
    return "; ".join(shown) + ("" if spread.quantiles_exact else " (approximate)")


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"
