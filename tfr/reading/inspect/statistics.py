"""Summarise the values of one feature."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from tfr.manifest import Dtype, Feature
from tfr.reading.columns import MIXED, FeatureValues, holds_text, is_text
from tfr.reading.inspect.images import identify
from tfr.reading.jsonl import shortest

_BINS = 24
_TOP = 10
_LONGEST_VALUE = 80
_MOST_IMAGES = 2000


class Spread(msgspec.Struct, frozen=True):
    min: float
    max: float
    mean: float
    histogram: list[int]  # equal bins from min to max


class Count(msgspec.Struct, frozen=True):
    value: str | int
    count: int


class Images(msgspec.Struct, frozen=True):
    formats: list[Count]
    sizes: list[Count]  # as "640x480"
    width: Spread
    height: Spread
    other: int  # values that are no image


class Statistics(msgspec.Struct, kw_only=True):
    name: str
    type: str
    dtype: Dtype
    shape: tuple[int, ...] | None
    missing: int
    not_finite: int = 0  # NaN and infinities, which `range` leaves out
    range: Spread | None = None
    length: Spread | None = None  # characters of text, or bytes
    items: Spread | None = None  # per row, where that varies
    distinct: int | None = None
    top: list[Count] = []
    images: Images | None = None


def summarise(feature: Feature, column: FeatureValues, missing: int) -> Statistics:
    stats = Statistics(
        name=feature.name, type=feature.type, dtype=feature.dtype, shape=feature.shape, missing=missing
    )
    values = column.values
    if feature.shape is None and column.lengths:
        stats.items = spread(column.lengths)
    if not values or feature.type == MIXED:
        return stats
    if feature.dtype == "float32":
        finite = np.asarray(values)[np.isfinite(values)]
        stats.not_finite = len(values) - len(finite)
        stats.range = spread(finite) if len(finite) else None
        return stats
    counts = Counter(values)
    stats.distinct = len(counts)
    if feature.dtype == "int64":
        stats.range = None if feature.type in ("category", "bool") else spread(values)
    elif holds_text(feature):
        stats.length = spread([len(value.decode(errors="replace")) for value in values])
    else:
        stats.length = spread(list(map(len, values)))
        stats.images = _images(values)
    # The commonest of values that hardly repeat would say nothing.
    if not stats.images and feature.type != "timestamp" and len(counts) <= max(_TOP, len(values) // 2):
        stats.top = [Count(display(feature, value), count) for value, count in counts.most_common(_TOP)]
    return stats


def spread(numbers: Any) -> Spread:
    values = np.asarray(numbers)
    low, high = values.min().item(), values.max().item()
    if values.dtype.kind == "f":
        places = (values.astype(float) - low) / ((high - low) or 1)
        low, high, bins = shortest(low), shortest(high), _BINS if high > low else 1
    else:
        # Unsigned, since the distance between two int64s can be more than an int64 holds.
        places = ((values - values.min()).astype(np.uint64) + 0.5) / float(high - low + 1)
        bins = min(_BINS, high - low + 1)
    histogram = np.bincount(np.minimum(places * bins, bins - 1).astype(np.int64), minlength=bins)
    return Spread(low, high, float(values.mean(dtype=float)), histogram.tolist())


def display(feature: Feature, value: Any) -> Any:
    """A stored value as a person knows it, cut to a length that fits a line."""
    if isinstance(value, bytes):
        if not (holds_text(feature) or is_text(value)):
            return f"<{len(value):,} bytes: {value[:6].hex(' ')}{' ...' * (len(value) > 6)}>"
        text = value.decode(errors="replace")
        return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
    if isinstance(value, float):
        return shortest(value)
    if feature.values and 0 <= value < len(feature.values):
        return feature.values[value]
    if feature.type == "bool":
        return "true" if value else "false"
    if feature.type == "timestamp":
        return f"{np.datetime64(value, 'us')}Z".replace(".000000", "")
    return value


def _images(values: Sequence[bytes]) -> Images | None:
    tried = values[:: -(-len(values) // _MOST_IMAGES)]
    found = list(filter(None, map(identify, tried)))
    if not found:
        return None
    formats, widths, heights = zip(*found, strict=True)
    sizes = Counter(f"{width}x{height}" for _, width, height in found)
    return Images(
        [Count(*pair) for pair in Counter(formats).most_common()],
        [Count(*pair) for pair in sizes.most_common(_TOP)],
        spread(widths),
        spread(heights),
        other=len(tried) - len(found),
    )
