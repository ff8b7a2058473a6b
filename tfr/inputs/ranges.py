"""Cut a table into ranges of rows by their size in bytes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from tfr.arrays import Numbers
from tfr.inputs.base import Table

_MOST_RUN_UP = 32  # rows that a task may decode and drop, for each row of its own
_CHEAP_RUN_UP = 8  # rows of its own, for each that a task decodes and drops
_HEAD_START = 1.12  # the last worker has the longest run-up, so the others take more rows


def bytes_before(table: Table[object], rows: Any) -> Any:
    """About how many bytes come before a row, or before each of an array of rows."""
    return np.interp(rows, *table.profile)


def size_of(table: Table[object]) -> int:
    return int(table.profile[1][-1])


def cuts_by_size(rows: Numbers, sizes: Numbers, size: float) -> Numbers:
    """Rows that lie about `size` apart, from the first to the end, given the size before some rows."""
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
    run_up = row - table.entrance(row)
    # A costly start beats an idle worker, but a thousand workers must not each read half of a file.
    if row - start >= max(_HEAD_START * table.rows / workers, run_up / _MOST_RUN_UP):
        return True
    least = min(table.least_task_bytes, size_of(table) / (4 * workers))
    if least and bytes_before(table, row) - bytes_before(table, start) < least:
        return False
    return row - start >= run_up * _CHEAP_RUN_UP


def bundles_by_task(
    table: Table[object], bundle_bytes: int, task_bytes: int, workers: int
) -> Iterator[list[int]]:
    """Cut a table into lots, which depend on the input alone, and those into tasks as `even_ranges` would.

    For each task, give the first row of each of its lots, and last its end.
    """
    count = min(max(round(size_of(table) / bundle_bytes), 1), table.rows)
    lots = np.arange(count + 1) * table.rows // max(count, 1)
    stops = [stop for _, stop in even_ranges(table, task_bytes, workers)]
    nearest = np.interp(stops, lots, np.arange(len(lots))).round().astype(np.int64)
    return (lots[first : last + 1].tolist() for first, last in pairwise(sorted({0, *nearest.tolist()})))
