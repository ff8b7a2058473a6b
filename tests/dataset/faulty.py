"""A version of tfr that gives wrong rows under the right fingerprint."""

from contextlib import contextmanager

import pyarrow as pa
import pytest

from tfr.dataset.task_report import TaskReport


@contextmanager
def faulty_reader():
    """Within this, a run in this process writes the records of each block in reverse."""
    absorb = TaskReport.absorb

    def reverse(report, encoded, split=None):
        if (records := absorb(report, encoded, split)) is None:
            return None
        rows = records.to_pylist()
        good = list(filter(None, rows))
        return pa.array([row and good.pop() for row in rows], records.type)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TaskReport, "absorb", reverse)
        yield
