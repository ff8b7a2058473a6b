"""Collect rows into their groups, and make a record from each group that has no bad row.

An *item* is what one row adds to the lists of its group's record.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from tfr import arrays
from tfr.arrays import Mask, Numbers
from tfr.batch import Batch, Features, Tally, count_missing
from tfr.columns.base import ImageFacts, Parsed
from tfr.columns.positions import check_positions
from tfr.columns.types.boxes import GroupRows
from tfr.columns.vocabulary import first_occurrences
from tfr.inputs.batches import REFERENCED_BYTES
from tfr.inputs.columns import ColumnSet
from tfr.stages.grouping.rows import Rows
from tfr.trainers.base import GroupedRecords

# The first fields of a spilled row. The keys of the splits come next, and then the columns.
NUMBER, KEY, ORDER = range(3)
# The field NUMBER holds the row's number times four, plus one of these states.
NO_ITEM, ITEM, BAD = range(3)


class RejectReason(msgspec.Struct, frozen=True, array_like=True):
    """Why a row is rejected although it parsed well."""

    column: str | None
    reason: str


class Records(NamedTuple):
    batch: Batch  # with an entry for each group
    numbers: Numbers  # the number of each group's first row


class Groups:
    """Some whole groups. If files decide the splits, `starts` has the number of each split's first row."""

    def __init__(self, rows: Rows, columns: ColumnSet, starts: Numbers) -> None:
        assert columns.grouping
        self._rows, self._columns, self._grouping = rows, columns, columns.grouping
        self._splits = range(ORDER + 1, ORDER + 1 + len(columns.split_groups))
        names = (name for group in columns.groups for name in group.names)
        self._fields = {name: field for field, name in enumerate(names, self._splits.stop)}
        self.numbers, self._states = rows.numbers(NUMBER) >> 2, rows.numbers(NUMBER) & 3
        equals = first_occurrences(rows.values(KEY))
        self._group_of = (equals == np.arange(len(rows))).cumsum().take(equals) - 1  # the group of each row
        least = np.full(self._group_of.max() + 1, self.numbers.max())
        np.minimum.at(least, self._group_of, self.numbers)
        firsts = np.flatnonzero(self.numbers == least.take(self._group_of))
        self._firsts = np.empty_like(firsts)  # the first row of each group
        self._firsts[self._group_of.take(firsts)] = firsts
        self._is_bad = np.zeros(len(firsts), bool)
        self._is_bad[self._group_of[self._states == BAD]] = True
        self.reasons: dict[int, RejectReason] = {}  # for the rows at fault
        self._check_agreement(starts)

    def records(self) -> Iterator[Records]:
        good = np.flatnonzero(~self._is_bad)
        items = self._items()
        offsets = arrays.offsets_from(
            np.bincount(self._group_of.take(items), minlength=len(self._firsts))[good]
        )
        sizes, firsts = np.bincount(self._group_of), self._firsts.take(good)
        stored = np.zeros(len(good), np.int64)
        for column in self._grouping.files:
            stored += column.sizes(self._rows.values(self._fields[column.name], firsts)) + column.cost
        stored += sum(column.cost for column in self._grouping.lists)  # padding may outweigh the rows
        for part in arrays.slices_within(stored, REFERENCED_BYTES):
            bounds = offsets[part.start : part.stop + 1]
            batch = self._batch(firsts[part], items[bounds[0] : bounds[-1]], bounds - bounds[0])
            batch.tally.source_rows = int(sizes.take(good[part])[batch.kept].sum())
            yield Records(batch, self.numbers.take(firsts[part]))

    def others(self) -> Numbers:
        """The rows that are rejected only because their group has a bad row. Call it after `records`."""
        mask = self._is_bad.take(self._group_of) & (self._states != BAD)
        mask[list(self.reasons)] = False
        return np.flatnonzero(mask)

    def _reject(self, reasons: dict[int, RejectReason]) -> None:
        """Reject rows, and with them their groups. A row keeps its first reason."""
        self.reasons = reasons | self.reasons
        self._is_bad[self._group_of[list(reasons)]] = True

    def _check_agreement(self, starts: Numbers) -> None:
        """Reject each row whose split or shared values differ from those of its group's first row."""
        rows, key, firsts = self._rows, self._grouping.key, self._firsts.take(self._group_of)
        in_good_group = ~self._is_bad.take(self._group_of)  # a bad row's values are arbitrary

        def differs(field: int) -> Mask:
            valid = rows.valid(field)
            codes = first_occurrences(rows.values(field)) if rows.is_text(field) else rows.numbers(field)
            codes = codes.view(np.int32) if codes.dtype == np.float32 else codes  # NaN equals NaN
            mask: Mask = (valid != valid.take(firsts)) | valid & (codes != codes[firsts])
            return mask

        def reject(mask: Mask, column: str | None, reason: str) -> None:
            self._reject(
                dict.fromkeys(np.flatnonzero(mask & in_good_group).tolist(), RejectReason(column, reason))
            )

        for name, remedy in self._grouping.agreeing.items():
            reason = f"the value differs from that in the first row with this {key!r:.80}. {remedy}"
            reject(differs(self._fields[name]), name, reason)
        reason = f"the first row with this {key!r:.80} is for another split, and a group is never divided"
        for field, group in zip(self._splits, self._columns.split_groups, strict=True):
            if group.names[0] != key:
                reject(differs(field), group.names[0], reason)
        if len(starts) > 1:
            splits = starts.searchsorted(self.numbers, "right")
            reject(splits != splits.take(firsts), None, reason)

    def _items(self) -> Numbers:
        """The rows that have an item, sorted by group, then by `order_by`, then by row number."""
        items = np.flatnonzero((self._states == ITEM) & ~self._is_bad.take(self._group_of))
        order = [np.ascontiguousarray(self._rows.numbers(ORDER))] if self._grouping.order else []
        for values in (self.numbers, *order, self._group_of):
            items = items.take(_stable_order(values.take(items)))
        return items

    def _batch(self, firsts: Numbers, items: Numbers, offsets: Numbers) -> Batch:
        rows, grouping, style = self._rows, self._grouping, self._columns.style(None)
        members = GroupRows(
            lambda name: rows.values(self._fields[name], firsts),
            lambda name: rows.values(self._fields[name], items),
            offsets,
            images := dict[str, dict[int, ImageFacts]](),
        )
        parsed: dict[str, Parsed] = {}
        for column in grouping.files:
            parsed[column.name] = column.of_cells(members.shared(column.name), style)
            images[column.name] = dict(parsed[column.name].images)
        parsed |= {
            column.name: column.shaped(offsets, members.items(column.name)) for column in grouping.lists
        }
        for name, result in parsed.items():
            self._reject({int(firsts[group]): RejectReason(name, why) for group, why in result.bad.items()})
        values = {name: result.values for name, result in parsed.items()}
        for boxes in grouping.boxes:
            corners, bad_groups, bad_items = boxes.normalised(members)
            values |= corners
            for at_fault, bad in ((firsts, bad_groups), (items, bad_items)):
                self._reject({int(at_fault[n]): RejectReason(boxes.name, why) for n, why in bad.items()})
        values |= {name: members.shared(name) for name in grouping.features if name not in values}
        kept = ~self._is_bad.take(self._group_of.take(firsts))
        features = [Features((name,), values[name]) for name in grouping.features]
        check_positions(self._columns.positions, features, images)
        if trainer := self._columns.convert.trainer:
            features += trainer.added(
                GroupedRecords(self.numbers.take(firsts), values, images, grouping.vocabularies)
            )
        tally = Tally(missing=count_missing(features, kept))
        for name, result in parsed.items():
            for change, groups in result.changed.items():
                getattr(tally, change)[name] = int(np.count_nonzero(kept.take(groups)))
        split_keys = [Features(("",), rows.values(field, firsts)) for field in self._splits]
        return Batch(features, kept, tally, [], split_keys)


def _stable_order(values: Numbers) -> Numbers:
    """A stable argsort of int64s. `sort` is much faster, so each value gets its index as low bits."""
    bits = len(values).bit_length()
    values = (values - values.min(initial=2**63 - 1)).view(np.uint64)
    if int(values.max(initial=0)) >> (64 - bits):
        values = np.unique(values, return_inverse=True)[1].astype(np.uint64)
    packed = np.sort(values << np.uint64(bits) | np.arange(len(values), dtype=np.uint64))
    order: Numbers = (packed & np.uint64((1 << bits) - 1)).view(np.int64)
    return order
