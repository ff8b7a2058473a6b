import pytest


@pytest.fixture
def small_windows(monkeypatch):
    """Make a few rows cross every kind of boundary. The states in fixtures/v2-positions had these sizes."""
    for name, size in {
        "readers.windows.READ_BLOCK_BYTES": 100,
        "readers.windows.MIXED_BYTES": 700,
        "readers.windows.MIXED_SHARDS": 3,
        "readers.windows.BLOCK_BYTES": 250,
        "readers.windows._MIN_ROWS": 1,
        "readers.windows._MAX_CELLS": 5,
        "readers.training.epochs.SHARD_GROUP_BYTES": 250,
        "metadata.model.SPACING": 150,
    }.items():
        monkeypatch.setattr(f"tfr.{name}", size)
