"""Read every row of one side, and keep what the checks need of each feature."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import xxhash

from tfr import arrays
from tfr.arrays import Mask, Numbers
from tfr.columns.types import type_of
from tfr.dataset.shards import Dataset
from tfr.errors import InputError
from tfr.readers.columns import holds_text, is_text
from tfr.readers.spec import Schema, declared_schema, inferred_schema, with_vocabularies
from tfr.records.columnar import FeatureValues, SparseLists
from tfr.reports.inspect.blocks import decoded_blocks, rows_by_split
from tfr.reports.inspect.distribution import Distribution, Sketch
from tfr.reports.inspect.images import Origin
from tfr.reports.inspect.statistics import Summary, display
from tfr.reports.share import Share

_COUNTED_BYTES = 64 << 20  # of distinct values, over all features of a side
_LEAST_COUNTED_BYTES = 256 << 10  # for each 1,000 labels that a feature may have, so that they always fit
_COMMONEST = 100  # how many values are compared if a feature has too many to be labels
_LONGEST_BINARY = 100  # bytes; longer binary values are shown as a hash

Measure = Literal["value", "time", "characters", "bytes"]


class SideSummary(Summary):
    """A `Summary` in which an empty text is missing, and a value counts at most once per row."""

    def __init__(self) -> None:
        super().__init__(every_image=False)
        self.filled = 0  # rows with a value
        self.longest = 1  # the most values in one row
        self.with_gaps = 0  # rows in which some items are missing, but not all
        # Separate, since a sketch of all numbers would keep few of a sparse feature's nonzero values.
        self.nonzero = Distribution()
        # One number per list. Pooled items say little if most are padding, or come from one long list.
        self.means, self.changes = Distribution(), Distribution()

    def add(self, column: FeatureValues, origin: Origin, budget: int) -> None:
        super().add(column, origin, budget)
        for lists in column.values():
            present = _is_present(lists)
            if lists.all_have(1):
                self.filled += int(np.count_nonzero(present))
                continue
            counts = np.diff(arrays.offsets_from(present)[lists.offsets])
            self.filled += int(np.count_nonzero(counts))
            self.with_gaps += int(np.count_nonzero((counts > 0) & (counts < lists.lengths)))
            self.longest = max(self.longest, int(lists.lengths.max()))
            if lists.dtype != "bytes" and len(self.traits.dtypes) == 1 and counts.any():
                self._add_lists(lists.to_numpy()[present], counts[counts > 0])

    def _add_numbers(self, finite: Numbers) -> None:
        super()._add_numbers(finite)
        self.nonzero.add(finite if np.count_nonzero(finite) == len(finite) else finite[finite != 0])

    def _add_lists(self, numbers: Numbers, lengths: Numbers) -> None:
        starts = arrays.offsets_from(lengths)[:-1]
        self.means.add(np.add.reduceat(numbers, starts, dtype=np.float64) / lengths)
        differs = np.append(False, numbers[1:] != numbers[:-1])
        differs[starts] = False
        self.changes.add(np.add.reduceat(differs, starts, dtype=np.int64))

    def _add_images(self, lists: SparseLists, origin: Origin) -> None:
        """Leave images undecoded, since only their sizes in bytes are compared."""

    def _count(self, lists: SparseLists, budget: int) -> None:
        items, wanted = lists.items, _is_present(lists)
        if not lists.all_have(1):
            codes = arrays.to_numpy(items.dictionary_encode().indices, np.int32)
            pairs = np.repeat(np.arange(len(lists.rows)), lists.lengths) * len(items) + codes
            is_first = np.zeros(len(items), bool)
            is_first[np.unique(pairs, return_index=True)[1]] = True
            wanted &= is_first
        if np.count_nonzero(wanted) < len(wanted):
            items = arrays.take(items, np.flatnonzero(wanted))
        self.counts.add(items, budget)


def _is_present(lists: SparseLists) -> Mask:
    """Which items are present: not an empty text, NaN or infinite."""
    if lists.dtype != "bytes":
        return np.isfinite(lists.to_numpy())
    offsets = arrays.offsets_of(lists.items)
    return offsets[1:] > offsets[:-1]


def _text_of(value: bytes) -> str:
    if is_text(value) or len(value) <= _LONGEST_BINARY:
        return value.decode(errors="backslashreplace")
    return f"<{len(value):,} bytes, hash {xxhash.xxh3_64_hexdigest(value)}>"


@dataclass(frozen=True)
class Side:
    dataset: Dataset
    rows: int
    splits: dict[str, int]
    summaries: dict[str, SideSummary]
    schema: Schema  # with its vocabularies


def read_side(dataset: Dataset, max_labels: int) -> Side:
    least = _LEAST_COUNTED_BYTES * max(max_labels, 1000) // 1000
    summaries: dict[str, SideSummary] = defaultdict(SideSummary)
    shard_rows: Counter[str] = Counter()
    for records, table in decoded_blocks(dataset):
        shard_rows.update(records.urls.tolist())
        budget = max(_COUNTED_BYTES // max(len(summaries), len(table.columns), 1), least)
        for name, column in table.columns.items():
            summaries[name].add(column, records.origin, budget)
    for summary in summaries.values():
        summary.counts.close(max(2 * max_labels, _COMMONEST))
    if not shard_rows:
        raise InputError(f"{dataset.path} holds no records.")
    splits = rows_by_split(dataset, (shard_rows[shard.url] for shard in dataset.shards))
    rows, traits = shard_rows.total(), {name: summary.traits for name, summary in summaries.items()}
    schema = declared_schema(dataset) or inferred_schema(traits, rows, certain=True)
    return Side(dataset, rows, splits, dict(summaries), with_vocabularies(dataset, schema))


class Profile:
    """One feature on one side, interpreted by its type."""

    def __init__(self, name: str, side: Side, max_labels: int) -> None:
        self.feature = feature = side.schema.features[name]
        self._summary = summary = side.summaries.get(name) or SideSummary()
        self.filled, self.longest = summary.filled, summary.longest
        self.stored = summary.traits.rows  # unlike `filled`, with the rows whose value is empty
        self.missing = Share(side.rows - self.filled, side.rows)
        self.with_gaps = Share(summary.with_gaps, self.filled)
        self.stats = summary.statistics(feature, side.rows - self.filled, sampled=False)
        self.distinct = self.stats.distinct or 0
        self._most_counted = self.distinct if self.distinct <= 2 * max_labels else _COMMONEST

    @property
    def is_named(self) -> bool:
        """Whether its integers stand for names, so that their order means nothing."""
        return self.stats.holds == "names"

    @property
    def is_integer(self) -> bool:
        """Whether each row has one plain integer, as opposed to a time or a category's index."""
        return (
            self.stats.holds == "numbers" and not self.feature.is_real and not type_of(self.feature).is_list
        )

    @property
    def is_counted(self) -> bool:
        """Whether it has values, and counting their repeats makes sense for its type."""
        return self.distinct > 0 and self.stats.holds not in ("times", "ids")

    @cached_property
    def counts(self) -> dict[str, int]:
        """The row count of each value by its text, the commonest first. With many values, only the top."""
        if not self.is_counted:
            return {}
        top = self._summary.counts.result(self._most_counted)[1]
        if self.feature.dtype == "bytes":
            return {_text_of(value): rows for value, rows in top}
        if self.stats.holds == "numbers":
            return {str(value): rows for value, rows in top}
        return {str(display(self.feature, value)): rows for value, rows in top}

    @property
    def has_all_counts(self) -> bool:
        return self.stats.counts_exact and len(self.counts) == self.distinct > 0

    def share_of(self, value: str) -> Share:
        """The share of the non-missing rows that hold `value`."""
        return Share(self.counts.get(value, 0), self.filled)

    @property
    def measure(self) -> Measure | None:
        """What `numbers` are: the values themselves, or their lengths."""
        if self.stats.range:
            return "time" if self.stats.holds == "times" else "value"
        if self.stats.length:
            return "characters" if holds_text(self.feature) else "bytes"
        return None

    @cached_property
    def numbers(self) -> Sketch | None:
        if self.measure in ("value", "time"):
            return self._summary.range.sketch()
        lengths = self._summary.characters if self.measure == "characters" else self._summary.bytes
        return lengths.sketch(zeros=False) if self.measure else None

    @cached_property
    def nonzero(self) -> Sketch | None:
        if self.measure in ("value", "time") and self._summary.nonzero.count == self._summary.range.count:
            return self.numbers
        return self._summary.nonzero.sketch()

    @cached_property
    def means(self) -> Sketch | None:
        """The mean of each list."""
        return self._of_every_row(self._summary.means)

    @cached_property
    def changes(self) -> Sketch | None:
        """How often the value changes along each list: 3 times in [7, 3, 9, 0, 0, 0].

        This follows the unpadded length, whatever the pad value is and on whichever side it is.
        """
        return self._of_every_row(self._summary.changes)

    @cached_property
    def items(self) -> Sketch | None:
        """The number of values in each row that has some."""
        return self._summary.items.sketch(zeros=False)

    def _of_every_row(self, distribution: Distribution) -> Sketch | None:
        """The sketch, or None if it skipped some rows, as it does in a block with only single values."""
        return distribution.sketch() if distribution.count == self.filled else None
