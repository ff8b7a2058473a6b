import pytest


@pytest.fixture
def small_windows(monkeypatch):
    """So that a few rows cross every kind of border. The states in fixtures/v2-positions had these sizes."""
    for name, size in {
        "readers.windows.PORTION_BYTES": 100,
        "readers.windows.MIXED_BYTES": 700,
        "readers.windows.MIXED_SHARDS": 3,
        "readers.windows.BLOCK_BYTES": 250,
        "readers.windows._LEAST_ROWS": 1,
        "readers.windows._MOST_CELLS": 5,
        "readers.training.epochs.ROUND_BYTES": 250,
        "records.tfrecord.index.SPACING": 150,
    }.items():
        monkeypatch.setattr(f"tfr.{name}", size)
