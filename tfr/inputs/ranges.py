"""Cut a table into ranges of rows by their size in bytes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from tfr.arrays import Numbers
from tfr.inputs.base import Table

# A task that starts between two seek points has to decode and skip the rows before its start.
_MOST_SKIP_RATIO = 32  # the most rows that a task may skip for each row that it converts
_CHEAP_SKIP_RATIO = 8  # skipping is cheap if a task converts this many rows for each that it skips
_HEAD_START = 1.12  # the last worker skips the most rows, so the others take more


def bytes_before(table: Table[object], rows: Any) -> Any:
    """About how many bytes come before a row, or before each of an array of rows."""
    return np.interp(rows, *table.profile)


def size_of(table: Table[object]) -> int:
    return int(table.profile[1][-1])


def cuts_by_size(rows: Numbers, sizes: Numbers, size: float) -> Numbers:
    """Row numbers about `size` bytes apart, from 0 to the end. `sizes` are the bytes before `rows`."""
    cuts = np.interp(np.arange(0, sizes[-1], size), sizes, rows).round().astype(np.int64)
    return np.unique(np.concatenate([[0], cuts, [int(rows[-1])]]))


def even_ranges(table: Table[object], size: int, workers: int) -> Iterator[tuple[int, int]]:
    """Ranges of about `size` bytes, or longer where reading can't start cheaply."""
    start = 0
    for cut in cuts_by_size(*table.profile, max(min(size, size_of(table) / workers), 1))[1:].tolist():
        if cut == table.rows or may_cut(table, start, cut, workers):
            yield start, cut
            start = cut


def may_cut(table: Table[object], start: int, row: int, workers: int) -> bool:
    """Whether a task that began at `start` should end before `row`."""
    skipped = row - table.seek_point_before(row)
    # Skipping rows is better than an idle worker, but a thousand workers must not each read half a file.
    if row - start >= max(_HEAD_START * table.rows / workers, skipped / _MOST_SKIP_RATIO):
        return True
    least = min(table.least_task_bytes, size_of(table) / (4 * workers))
    if least and bytes_before(table, row) - bytes_before(table, start) < least:
        return False
    return row - start >= skipped * _CHEAP_SKIP_RATIO


def bundles_by_task(
    table: Table[object], bundle_bytes: int, task_bytes: int, workers: int
) -> Iterator[list[int]]:
    """Cut a table into bundles, and group the bundles into tasks of about the size of `even_ranges`.

    The bundles depend only on the input. For each task, yield the first row of each of its bundles, followed
    by the row at which the task ends.
    """
    count = min(max(round(size_of(table) / bundle_bytes), 1), table.rows)
    bounds = np.arange(count + 1) * table.rows // max(count, 1)
    stops = [stop for _, stop in even_ranges(table, task_bytes, workers)]
    nearest = np.interp(stops, bounds, np.arange(len(bounds))).round().astype(np.int64)
    return (bounds[first : last + 1].tolist() for first, last in pairwise(sorted({0, *nearest.tolist()})))
