"""Shrink tfr's blocks, so that small inputs cross the boundaries that large ones do."""

from contextlib import contextmanager

import pytest

from tfr.inputs import streams


@contextmanager
def small_blocks(chunk=64, stretch=200, spacing=50, run_up=30):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams.read_text, "__defaults__", (0, None, chunk))
        patch.setattr("tfr.inputs.csv.row_index.table.READ_BYTES", chunk)
        patch.setattr("tfr.inputs.csv.row_index.survey.STRETCH_BYTES", stretch)
        patch.setattr("tfr.inputs.csv.row_index.survey.WAYPOINT_SPACING", spacing)
        patch.setattr("tfr.inputs.csv.row_index.scan._RUN_UP", run_up)
        yield
