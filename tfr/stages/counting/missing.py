"""`max_missing`: count the missing values of each file, before anything is written."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from tfr.columns.column import Column
from tfr.errors import InputError
from tfr.execution.executor import Executor
from tfr.inputs.spans import Opened
from tfr.metadata.units import missing_share
from tfr.words import count_of

_TASK_BYTES = 16 << 20
_SHOWN = 5


def check_missing(
    opened: Opened, columns: Sequence[Column], executor: Executor, on_rows: Callable[[int], None]
) -> None:
    """Raise if a file exceeds a column's `max_missing`. `opened` must be reading for `missing`."""
    missing: dict[str, Counter[str]] = defaultdict(Counter)
    for url, rows, tally in opened.tallies(executor, _TASK_BYTES):
        missing[url].update(tally.missing)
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
        remedy = "Nothing was written. Fix the input, or raise the limit."
        raise InputError(("\n  " if found[1:] else " ").join([*found[:_SHOWN], *more, remedy]))
