"""A job that gets a file a day. Each has ten rows, one of which is bad."""

from pathlib import Path

import pyarrow as pa

import tfr
from tests.support.run import metadata
from tests.support.tables import write_table

GROUPED = {"splits": {"fractions": {"train": 0.7, "test": 0.3}, "group_by": "*"}}


def daily(columns="t:str y:int", **keys):
    return metadata(None, columns, **{"from_path": "day*", "skip_header": True, "batch_size": 4} | keys)


def day(number, kind="csv", folder="."):
    """Write a day's file, and return its path."""
    rows = [{"t": f"row {n}", "y": "bad" if n % 10 == 7 else str(n)} for n in _numbers(number)]
    Path(folder).mkdir(parents=True, exist_ok=True)
    return write_table(str(Path(folder, f"day{number}")), kind, pa.Table.from_pylist(rows))


def good_ids(*days):
    return sorted(n for number in days for n in _numbers(number) if n % 10 != 7)


def append(*paths, cloud=None, **options):
    where = {"destination": f"{cloud.url}/set"} if cloud else {"only_convert": True}
    return tfr.convert("m.json", from_path=paths or None, append=True, **where | options)


def ids(path="out", split=None):
    return sorted(tfr.read_arrow(path, split=split).read_all()["y"].to_pylist())


def _numbers(day):
    return range(10 * day, 10 * day + 10)
