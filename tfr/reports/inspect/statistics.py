"""Summarise the values of each feature, a block at a time."""

from collections import defaultdict
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.columns.types import TYPES, type_of
from tfr.features import Dtype, Feature
from tfr.readers.columns import MIXED, Traits, all_text, holds_text, is_text
from tfr.records.block import RecordBlock
from tfr.records.columnar import DecodedRows, FeatureList, FeatureValues, SparseLists
from tfr.reports.inspect.counts import Count, ValueCounts
from tfr.reports.inspect.distribution import Distribution, Spread, shortest
from tfr.reports.inspect.images import ImageCounts, Images, Origin

COUNTED_BYTES = 128 << 20  # of distinct values, over all features

_TOP = 10
_LONGEST_VALUE = 80


class Statistics(msgspec.Struct, kw_only=True):
    name: str
    type: str
    dtype: Dtype
    shape: tuple[int, ...] | None
    missing: int
    sampled: bool  # whether the figures below come from a sample
    not_finite: int = 0  # NaN and infinities, which `range` leaves out
    range: Spread | None = None
    length: Spread | None = None  # characters of text, or bytes
    items: Spread | None = None  # per row or step, where that varies
    steps: Spread | None = None  # per row, in a feature list
    distinct: int | None = None
    top: list[Count] = []
    counts_exact: bool = True  # if not, `distinct` and the counts of `top` are lower bounds
    images: Images | None = None
    vocabulary: int | None = None  # the size of a category's vocabulary

    @property
    def holds(self) -> str | None:
        """What its values stand for, as in `Column.holds`."""
        return TYPES[self.type].holds if self.type in TYPES else None


class Summaries:
    """A summary of each feature and feature list, by name."""

    def __init__(self, every_image: bool) -> None:
        self.rows = 0
        self.columns: dict[str, Summary] = defaultdict(lambda: Summary(every_image))
        self.feature_lists: dict[str, Summary] = defaultdict(lambda: Summary(every_image))

    def add(self, records: RecordBlock, table: DecodedRows) -> None:
        self.rows += table.size
        columns: list[tuple[Summary, FeatureValues, Origin]] = [
            (self.columns[name], column, records.origin) for name, column in table.columns.items()
        ]
        for name, lists in table.feature_lists.items():
            self.feature_lists[name].steps.add(np.diff(lists.offsets))
            self.feature_lists[name].all_steps += int(lists.offsets[-1])
            columns.append((self.feature_lists[name], lists.steps, _of_items(records.origin, lists)))
        for summary, column, origin in columns:
            summary.add(column, origin, COUNTED_BYTES // (len(self.columns) + len(self.feature_lists)))

    def close(self) -> None:
        """Free the memory that is only needed to add more blocks."""
        for summary in (*self.columns.values(), *self.feature_lists.values()):
            summary.counts.close(_TOP)


class Summary:
    """What is known so far of one feature. Its type may be inferred only at the end."""

    def __init__(self, every_image: bool) -> None:
        self.traits = Traits()
        self.steps, self.all_steps = Distribution(), 0
        self._values = 0
        self.items, self.range = Distribution(), Distribution()
        self.bytes, self.characters = Distribution(), Distribution()
        self.counts = ValueCounts()
        self._every_image = every_image
        self._images: ImageCounts | None = None

    @property
    def has_images(self) -> bool:
        return bool(self._images and self._images.has_any)

    def add(self, column: FeatureValues, origin: Origin, budget: int) -> None:
        """`origin` tells where each of the column's rows is."""
        self.traits.add(column)
        for lists in column.values():
            self.items.add(lists.lengths)
            if len(self.traits.dtypes) == 1 and len(lists.items):
                self._add_values(lists, origin, budget)

    def statistics(self, feature: Feature, missing: int, sampled: bool) -> Statistics:
        stats = Statistics(
            name=feature.name,
            type=feature.type,
            dtype=feature.dtype,
            shape=feature.shape,
            missing=missing,
            sampled=sampled,
            items=self.items.spread() if feature.shape is None else None,
            steps=self.steps.spread(),
            vocabulary=None if feature.values is None else len(feature.values),
        )
        if (
            not self._values
            or feature.type == MIXED
            or not (feature.raw or self.traits.dtypes == [feature.dtype])
        ):
            return stats
        stats.range = None if stats.holds == "names" else self.range.spread()
        if feature.is_real:
            stats.not_finite = self._values - self.range.count
            return stats
        stats.length = (self.characters if holds_text(feature) else self.bytes).spread()
        stats.images = self._images.result(sampled) if self._images and not holds_text(feature) else None
        stats.distinct, top = self.counts.result(_TOP)
        stats.counts_exact = self.counts.is_exact
        # Top values mean nothing if values hardly repeat.
        if not stats.images and stats.holds != "times" and stats.distinct <= max(_TOP, self._values // 2):
            stats.top = [Count(display(feature, value), count) for value, count in top]
        return stats

    def _add_values(self, lists: SparseLists, origin: Origin, budget: int) -> None:
        self._values += len(lists.items)
        if lists.dtype == "bytes":
            offsets = arrays.offsets_of(lists.items)
            sizes = offsets[1:] - offsets[:-1]
            self.bytes.add(sizes)
            self.characters.add(_characters(lists.items, sizes))
            self._add_images(lists, origin)
        else:
            numbers = lists.to_numpy()
            self._add_numbers(numbers[np.isfinite(numbers)] if numbers.dtype.kind == "f" else numbers)
        if lists.dtype in ("bytes", "int64"):
            self._count(lists, budget)

    def _add_images(self, lists: SparseLists, origin: Origin) -> None:
        items, self._images = lists.items, self._images or ImageCounts(self._every_image)
        self._images.add(len(items), lambda n: items[n].as_py(), _of_items(origin, lists), all_text(items))

    def _add_numbers(self, finite: Numbers) -> None:
        self.range.add(finite)

    def _count(self, lists: SparseLists, budget: int) -> None:
        self.counts.add(lists.items, budget)


def _characters(items: pa.Array, sizes: Numbers) -> Numbers:
    """The number of characters in each UTF-8 value. `sizes` has their sizes in bytes."""
    if np.frombuffer(arrays.bytes_of(items), np.uint8).max(initial=0) < 0x80:
        return sizes
    return arrays.to_numpy(arrays.pc.utf8_length(items.view(pa.large_string())), np.int64)


def _of_items(origin: Origin, lists: SparseLists | FeatureList) -> Origin:
    """Turn the `Origin` of rows into the `Origin` of their items or steps."""
    return lambda item: origin(lists.rows[lists.offsets.searchsorted(item, "right") - 1])


def display(feature: Feature, value: Any) -> Any:
    """A stored value in readable form, cut to fit on a line."""
    if isinstance(value, bytes):
        if not (holds_text(feature) or is_text(value)):
            return f"<{len(value):,} bytes: {value[:6].hex(' ')}{' ...' * (len(value) > 6)}>"
        text = value.decode(errors="replace")
        return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
    if isinstance(value, float):
        return shortest(value)
    shown = type_of(feature).decoded(feature, value)
    return str(shown).lower() if isinstance(shown, bool) else shown
