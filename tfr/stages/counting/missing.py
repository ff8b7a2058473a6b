"""`max_missing`: count the missing values of each file, before anything is written."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tfr.errors import InputError
from tfr.execution.executor import Executor
from tfr.inputs.base import BatchReader, Opened
from tfr.inputs.ranges import even_ranges
from tfr.metadata.model import Column
from tfr.metadata.units import missing_share
from tfr.words import count_of

_TASK_BYTES = 16 << 20
_SHOWN = 5


class _Task(NamedTuple):
    place: Any
    urls: list[str]  # of the files in the place
    counts: list[int]  # and their rows there


def check_missing(
    opened: Opened[Any], columns: list[Column], executor: Executor, on_rows: Callable[[int], None]
) -> None:
    """Raise if a file passes the `max_missing` of one of `columns`. The reader's purpose is `missing`."""
    missing: dict[str, Counter[str]] = defaultdict(Counter)
    for url, rows, counts in executor.run(_count, opened.reader, _tasks(opened, executor.workers)):
        missing[url].update(counts)
        on_rows(rows)
    limits = {column.name: missing_share(column.max_missing or 0) for column in columns}
    found = [
        f"{url}, column {name}: {missing[url][name]:,} of {count_of(rows, 'row')} "
        f"({100 * missing[url][name] / rows:.4g}%) have no value, "
        f"and `max_missing` is {100 * float(limit):g}%."
        for url, rows in opened.file_rows.items()
        for name, limit in limits.items()
        if missing[url][name] > limit * rows
    ]
    if found:
        more = [f"And {len(found) - _SHOWN:,} more."] if len(found) > _SHOWN else []
        remedy = "Nothing was written. Mend the input, or raise the limit."
        raise InputError(("\n  " if found[1:] else " ").join([*found[:_SHOWN], *more, remedy]))


def _tasks(opened: Opened[Any], workers: int) -> Iterator[_Task]:
    urls = [url for url, rows in opened.file_rows.items() if rows]
    ends = np.cumsum([opened.file_rows[url] for url in urls])
    first = 0
    for table in (table for table in opened.tables.values() if table.rows):
        for start, stop in even_ranges(table, _TASK_BYTES, workers):
            low, high = ends.searchsorted([first + start, first + stop - 1], "right").tolist()
            counts = np.diff([first + start, *ends[low:high], first + stop]).tolist()
            yield _Task(table.locate(start, stop), urls[low : high + 1], counts)
        first += table.rows


def _count(reader: BatchReader[Any], task: _Task) -> Iterator[tuple[str, int, Counter[str]]]:
    for url, rows, batches in zip(task.urls, task.counts, reader.read(task.place, task.counts), strict=False):
        missing: Counter[str] = Counter()
        for batch in batches:
            missing.update(batch.tally.missing)
        yield url, rows, missing
