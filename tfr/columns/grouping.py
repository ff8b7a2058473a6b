"""How `record_per` treats each column.

Lists and boxes collect one item from each row of a group. Any other column must have the same value in all
rows of the group.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tfr import arrays
from tfr.arrays import Mask
from tfr.batch import Features
from tfr.columns.column import Column
from tfr.columns.packing import packed_columns
from tfr.columns.types import TYPES, tokenised
from tfr.columns.types.boxes import Boxes
from tfr.columns.types.category import Categorical
from tfr.columns.types.file import FileColumn
from tfr.columns.types.image import Image
from tfr.columns.types.lists import ListColumn
from tfr.columns.vocabulary import Vocabulary
from tfr.errors import UsageError

_SIZES = [("width", "height"), ("image_width", "image_height"), ("img_width", "img_height")]


class Grouping(NamedTuple):
    key: str
    order: str | None
    features: list[str]
    lists: list[ListColumn]
    boxes: list[Boxes]
    files: list[FileColumn]  # read once for each group
    collected: frozenset[str]  # the per-row columns whose values become list items
    agreeing: dict[str, str]  # the other columns, each with the advice to give if its rows differ

    @property
    def vocabularies(self) -> dict[str, Vocabulary]:
        return {c.name: c.vocabulary for c in self.lists if isinstance(c, Categorical) and c.vocabulary}

    def with_vocabularies(self, known: Mapping[str, Vocabulary]) -> "Grouping":
        lists = [
            c.with_vocabulary(known[c.name]) if isinstance(c, Categorical) and c.name in known else c
            for c in self.lists
        ]
        return self._replace(lists=[column for column in lists if isinstance(column, ListColumn)])


def grouping_of(
    key: str, order: str | None, written: Sequence[Column], resolve: Callable[[str], str]
) -> Grouping:
    ready = [column.ready(resolve) for column in written]
    lists, boxes = [c for c in ready if isinstance(c, ListColumn)], [c for c in ready if isinstance(c, Boxes)]
    collected = frozenset(feature.name for column in (*lists, *boxes) for feature in column.features)
    agreeing = {
        row_column.name: _remedy(column)
        for column in written
        for row_column in column.per_row()
        if row_column.name not in collected and row_column.name != key
    }
    features = [feature.name for column in written for feature in column.features]
    files = [column for column in ready if isinstance(column, FileColumn)]
    return Grouping(key, order, features, lists, boxes, files, collected, agreeing)


def _remedy(column: Column) -> str:
    """The advice for a column whose rows differ within a group."""
    kind = f"{column.feature_type}_list"
    return f"To collect the values, give it the type {kind}" if kind in TYPES else "Fix it, or `skip` it"


def rows_with_items(grouping: Grouping, features: Sequence[Features], rows: int) -> Mask:
    """Which rows have a value to collect."""
    found = np.zeros(rows, bool)
    for names, values, _ in features:
        if indices := [index for index, name in enumerate(names) if name in grouping.collected]:
            found |= arrays.filled(values).reshape(rows, -1)[:, indices].any(axis=1)
    return found


def gaps(grouping: Grouping, features: Sequence[Features], order: Mask) -> dict[int, tuple[str, str]]:
    """Find the rows that lack part of their item. Return the column and the reason, by row."""
    if order.all() and not any(group.values.null_count for group in features):
        return {}
    found: dict[int, tuple[str, str]] = {}
    is_item = rows_with_items(grouping, features, len(order))
    lists = {column.name for column in grouping.lists}
    for names, values, _ in features:
        missing = ~arrays.valid_of(values).reshape(len(order), -1)
        for index in (index for index, name in enumerate(names) if name in grouping.collected):
            remedy = (
                "`default` would fill it"
                if names[index] in lists
                else "for no box, leave the class empty too"
            )
            reason = f"the value is missing, so the lists of the record would not line up ({remedy})"
            rows = np.flatnonzero(missing[:, index] & is_item).tolist()
            found = dict.fromkeys(rows, (names[index], reason)) | found
    unordered = grouping.order or "", "the value is missing, and it decides the order"
    return found | dict.fromkeys(np.flatnonzero(is_item & ~order).tolist(), unordered)


def with_box_sizes(columns: Sequence[Column]) -> tuple[list[Column], str | None]:
    """Give boxes a `size` if the table has width and height columns. Also return their image column."""
    headers = {column.header.lower(): column.header for column in columns}

    def sized(boxes: Boxes) -> Boxes:
        found = (tuple(map(headers.__getitem__, pair)) for pair in _SIZES if headers.keys() >= set(pair))
        size = next((names for names in found if not set(names) & set(boxes.headers)), None)
        return boxes if boxes.size is not None else replace(boxes, size=size)

    image = next((column.image for column in columns if isinstance(column, Boxes) and not column.skip), None)
    return [sized(column) if isinstance(column, Boxes) else column for column in columns], image


def check_grouping(
    columns: Sequence[Column], key: str | None, order: str | None, splits: Sequence[str], dedup: Sequence[str]
) -> None:
    """Raise for settings that conflict with `record_per`, `order_by` or boxes.

    `splits` names the columns that decide a row's split, and `dedup` the columns that identify duplicates.
    """
    by_name, written = (
        {column.name: column for column in columns},
        [column for column in columns if not column.skip],
    )
    for boxes in (column for column in written if isinstance(column, Boxes)):
        if not isinstance(image := by_name.get(boxes.image or ""), Image) or image.skip:
            raise UsageError(
                f"Column {boxes.name!r:.80} needs `image`, the name of a written column of the type image."
            )
    if not key:
        if order:
            raise UsageError("--order-by sorts the rows of a record. Add --record-per, or drop it.")
        return
    if not written:
        raise UsageError("--record-per needs columns. Name the features, as in --column NAME=int_list.")
    for column in (*tokenised(written), *packed_columns(written)):
        raise UsageError(
            f"--record-per can't go with the tokens of {column.name!r:.80}. Group the rows first, and then "
            "convert that dataset."
        )
    for files in (
        column for column in written if isinstance(column, FileColumn) and column.default is not None
    ):
        raise UsageError(
            f"With --record-per, the column {files.name!r:.80} can't have a `default`. Remove it."
        )
    collecting = [column for column in written if isinstance(column, ListColumn | Boxes)]

    def header(name: str) -> str:
        return by_name[name].header if name in by_name else name

    lists = {column.header for column in collecting}
    refused = dict.fromkeys(
        (name for name in splits if header(name) in lists - {header(key)}), "decide its split"
    )
    refused |= {column.name: "be --record-per" for column in collecting if column.name == key}
    for name, use in refused.items():
        raise UsageError(
            f"{name!r:.80} collects an item from each row of a record, so it can't {use}. Name a column that "
            "has one value for each record."
        )
    if dedup and set(map(header, dedup)) <= {header(key), *(column.header for column in written)} - lists:
        raise UsageError(
            f"All rows of a record have the same {dedup[0]!r:.80}, so --dedup-by would keep only the first "
            "row of each record. Pass --dedup, or name a column that differs between those rows."
        )
    if order and not (order in by_name and by_name[order].per_row()[0].as_order()):
        raise UsageError(
            f"--order-by needs a declared column of numbers or times, as text would put 10 before 9. Give "
            f"{order!r:.80} the type int_list, float_list or timestamp_list, with `skip` to leave it out."
        )
