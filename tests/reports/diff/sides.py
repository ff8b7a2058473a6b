"""Small seeded tables, and their comparison in this process."""

import numpy as np
import pyarrow as pa
from click.testing import CliRunner

import tfr
from tfr.cli.main import main
from tfr.dataset.find import find_dataset
from tfr.reports.diff.comparison import compare
from tfr.reports.diff.findings import Thresholds

DAY = 86_400_000_000  # microseconds


def day(number, rows=600):
    """A day of a table that doesn't drift. Its ids and times move on, and some of its values are rare."""
    random = np.random.default_rng(number)
    return {
        "id": np.arange(rows) + 100_000 * number,
        "time": (19_700 * DAY + number * DAY + random.integers(0, DAY, rows)).astype("datetime64[us]"),
        "price": random.lognormal(3, 0.5, rows),
        "spend": np.where(random.random(rows) < 0.05, random.lognormal(0, 0.5, rows), 0),
        "label": random.choice(["cat", "dog", "eel"], rows, p=[0.6, 0.398, 0.002]).tolist(),
        "city": [f"c{n}" for n in random.zipf(2, rows)],
        "text": [f"review {number} {n} " + "x" * random.integers(40) for n in range(rows)],
        "tags": [[f"t{n}" for n in random.zipf(3, random.integers(1, 4))] for _ in range(rows)],
    }


def write(folder, table, **options):
    tfr.write(pa.table(table), folder, only_convert=True, **options)
    return find_dataset(folder)


def found(comparison):
    return {(finding.kind, finding.check, finding.feature) for finding in comparison.findings}


def compared(old, new, old_options=None, new_options=None, **thresholds):
    sides = write("old", old, **old_options or {}), write("new", new, **new_options or {})
    return compare(*sides, Thresholds(**thresholds))


def diff(*arguments, code=0):
    """Run the command in this process. Errors are raised, not printed."""
    arguments = ["diff", *map(str, arguments)]
    done = CliRunner().invoke(main, arguments, catch_exceptions=False, standalone_mode=False)
    assert done.return_value == code, done.output
    return done
