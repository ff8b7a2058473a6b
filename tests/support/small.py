"""Shrink tfr's blocks, so that small inputs cross the boundaries that large ones do."""

from contextlib import contextmanager

import pytest

from tfr.tables import streams


@contextmanager
def small_blocks(chunk=64, stretch=200, spacing=50, run_up=30):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams.read_text, "__defaults__", (0, None, chunk))
        patch.setattr("tfr.tables.index.READ_BYTES", chunk)
        patch.setattr("tfr.pipeline.survey.STRETCH_BYTES", stretch)
        patch.setattr("tfr.pipeline.survey.MARK_SPACING", spacing)
        patch.setattr("tfr.tables.scan._RUN_UP", run_up)
        yield
