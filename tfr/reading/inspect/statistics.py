"""Summarise the values of each feature, a block at a time."""

from collections import Counter, defaultdict
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.manifest import Dtype, Feature
from tfr.reading.columns import MIXED, Traits, all_text, as_declared, as_stored, holds_text, is_text
from tfr.reading.inspect.counts import ValueCounts
from tfr.reading.inspect.distribution import Distribution, Spread, shortest
from tfr.reading.inspect.images import identify
from tfr.records.columnar import DecodedRows, FeatureValues, SparseLists

COUNTED_BYTES = 128 << 20  # of distinct values, over all features

_TOP = 10
_LONGEST_VALUE = 80
_MOST_IMAGES = 2000  # of a sample


class Count(msgspec.Struct, frozen=True):
    value: str | int
    count: int


class Images(msgspec.Struct, frozen=True):
    formats: list[Count]
    sizes: list[Count]  # as "640x480"
    width: Spread
    height: Spread
    other: int  # values that are no image
    sampled: bool


class Statistics(msgspec.Struct, kw_only=True):
    name: str
    type: str
    dtype: Dtype
    shape: tuple[int, ...] | None
    missing: int
    sampled: bool  # the figures below
    not_finite: int = 0  # NaN and infinities, which `range` leaves out
    range: Spread | None = None
    length: Spread | None = None  # characters of text, or bytes
    items: Spread | None = None  # per row or step, where that varies
    steps: Spread | None = None  # per row, in a feature list
    distinct: int | None = None
    top: list[Count] = []
    counts_exact: bool = True  # if not, `distinct` and the counts of `top` are lower bounds
    images: Images | None = None


class Summaries:
    """A summary of each feature and feature list, by name."""

    def __init__(self, every_image: bool) -> None:
        self.rows = 0
        self.columns: dict[str, Summary] = defaultdict(lambda: Summary(every_image))
        self.feature_lists: dict[str, Summary] = defaultdict(lambda: Summary(every_image))

    def add(self, table: DecodedRows) -> None:
        self.rows += table.size
        columns = [(self.columns[name], column) for name, column in table.columns.items()]
        for name, lists in table.feature_lists.items():
            self.feature_lists[name].steps.add(np.diff(lists.offsets))
            self.feature_lists[name].all_steps += int(lists.offsets[-1])
            columns.append((self.feature_lists[name], lists.steps))
        for summary, column in columns:
            summary.add(column, COUNTED_BYTES // (len(self.columns) + len(self.feature_lists)))


class Summary:
    """What is known so far of one feature. Its type may be inferred only at the end."""

    def __init__(self, every_image: bool) -> None:
        self.traits = Traits()
        self.steps, self.all_steps = Distribution(), 0
        self._values = 0
        self._items, self._range, self._bytes, self._characters = (Distribution() for _ in range(4))
        self._counts = ValueCounts()
        self._images = _ImageCounts(every_image)

    def add(self, column: FeatureValues, budget: int) -> None:
        self.traits.add(column)
        for own in column.values():
            self._items.add(own.lengths)
            if len(self.traits.dtypes) == 1 and len(own.items):
                self._add_values(own, budget)

    def statistics(self, feature: Feature, missing: int, sampled: bool) -> Statistics:
        stats = Statistics(
            name=feature.name,
            type=feature.type,
            dtype=feature.dtype,
            shape=feature.shape,
            missing=missing,
            sampled=sampled,
            items=self._items.spread() if feature.shape is None else None,
            steps=self.steps.spread(),
        )
        if not self._values or feature.type == MIXED or self.traits.dtypes != [feature.dtype]:
            return stats
        stats.range = None if feature.type in ("category", "bool") else self._range.spread()
        if feature.dtype == "float32":
            stats.not_finite = self._values - self._range.count
            return stats
        stats.length = (self._characters if holds_text(feature) else self._bytes).spread()
        stats.images = None if holds_text(feature) else self._images.result(self._values, sampled)
        stats.distinct, top = self._counts.result(_TOP)
        stats.counts_exact = self._counts.is_exact
        # The commonest of values that hardly repeat would say nothing.
        if (
            not stats.images
            and feature.type != "timestamp"
            and stats.distinct <= max(_TOP, self._values // 2)
        ):
            stats.top = [Count(display(feature, value), count) for value, count in top]
        return stats

    def _add_values(self, own: SparseLists, budget: int) -> None:
        self._values += len(own.items)
        if own.dtype == "bytes":
            self._bytes.add(np.diff(arrays.offsets_of(own.items)))
            characters = arrays.pc.utf8_length(own.items.view(pa.large_string()))
            self._characters.add(arrays.to_numpy(characters, np.int64))
            if not all_text(own.items):
                self._images.add(as_stored(own))
        else:
            numbers = own.to_numpy()
            self._range.add(numbers[np.isfinite(numbers)])
        if own.dtype != "float32":
            self._counts.add(own.items, budget)


class _ImageCounts:
    def __init__(self, every_image: bool) -> None:
        self._every_image, self._skipped = every_image, 0
        self._formats: Counter[str] = Counter()
        self._sizes: Counter[str] = Counter()
        self._width, self._height = Distribution(), Distribution()

    def add(self, values: list[bytes]) -> None:
        tried = values if self._every_image else values[:: -(-len(values) // _MOST_IMAGES)]
        self._skipped += len(values) - len(tried)
        if found := list(filter(None, map(identify, tried))):
            formats, widths, heights = zip(*found, strict=True)
            self._formats.update(formats)
            self._sizes.update(map("{}x{}".format, widths, heights))
            self._width.add(np.array(widths))
            self._height.add(np.array(heights))

    def result(self, values: int, sampled: bool) -> Images | None:
        width, height = self._width.spread(), self._height.spread()
        if not (width and height):
            return None
        return Images(
            [Count(*pair) for pair in self._formats.most_common()],
            [Count(*pair) for pair in self._sizes.most_common(_TOP)],
            width,
            height,
            other=values - self._skipped - self._formats.total(),
            sampled=sampled or bool(self._skipped),
        )


def display(feature: Feature, value: Any) -> Any:
    """A stored value as a person knows it, cut to a length that fits a line."""
    if isinstance(value, bytes):
        if not (holds_text(feature) or is_text(value)):
            return f"<{len(value):,} bytes: {value[:6].hex(' ')}{' ...' * (len(value) > 6)}>"
        text = value.decode(errors="replace")
        return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
    if isinstance(value, float):
        return shortest(value)
    shown = as_declared(feature, value)
    return str(shown).lower() if isinstance(shown, bool) else shown
