"""Statistics in words, for the terminal and the page alike."""

import numpy as np

from tfr.reading.inspect.statistics import Count, Spread, Statistics
from tfr.words import printable


def number_text(number: float, stats: Statistics | None = None) -> str:
    if stats and stats.type == "timestamp":
        return f"{np.datetime64(int(number), 'us').astype('datetime64[s]')}Z"
    return f"{number:,}" if isinstance(number, int) else f"{number:,.6g}"


def type_text(stats: Statistics) -> str:
    shape = "[any]" if stats.shape is None else str(list(stats.shape))
    return f"{stats.type} ({stats.dtype} {shape})"


def missing_text(stats: Statistics, rows: int) -> str:
    return f"{stats.missing:,} of {rows:,} missing" if stats.missing else ""


def details(stats: Statistics) -> list[tuple[str, str]]:
    """All but the top values, as a heading and a text each."""
    lines = []
    if stats.range:
        lines.append(("range", _spread_text(stats.range, stats)))
    if stats.not_finite:
        lines.append(("not finite", f"{stats.not_finite:,}"))
    if stats.items:
        lines.append(("items", _spread_text(stats.items)))
    if stats.length:
        lines.append(("characters" if stats.type.startswith("str") else "bytes", _spread_text(stats.length)))
    if images := stats.images:
        other = f", {images.other:,} not images" if images.other else ""
        lines.append(("images", counts_text(images.formats) + other))
        lines.append(("sizes", counts_text(images.sizes[:3])))
        if len(images.sizes) > 3:
            lines += [("width", _spread_text(images.width)), ("height", _spread_text(images.height))]
    if stats.distinct:
        lines.append(("distinct", f"{stats.distinct:,}"))
    return lines


def value_text(value: object) -> str:
    return printable(str(value)) or '""'


def counts_text(counts: list[Count]) -> str:
    return ", ".join(f"{value_text(count.value)} ({count.count:,})" for count in counts)


def _spread_text(spread: Spread, stats: Statistics | None = None) -> str:
    low, high = number_text(spread.min, stats), number_text(spread.max, stats)
    if spread.min == spread.max:
        return f"always {low}"
    if stats and stats.type == "timestamp":
        return f"{low} to {high}"
    mean = f"{spread.mean:,.0f}" if 1000 <= abs(spread.mean) < 1e15 else f"{spread.mean:.4g}"
    return f"{low} to {high}, mean {mean}"
