"""Shrink tfr's blocks, so that small inputs cross the boundaries that large ones do, and watch them."""

from contextlib import contextmanager

import pytest

from tfr.inputs import streams


@contextmanager
def small_blocks(chunk=64, stretch=200, spacing=50, run_up=30):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams.read_text, "__defaults__", (0, None, chunk))
        patch.setattr("tfr.inputs.csv.input.READ_BYTES", chunk)
        patch.setattr("tfr.inputs.csv.row_index.survey.SCAN_RANGE_BYTES", stretch)
        patch.setattr("tfr.inputs.csv.row_index.survey.SEEK_POINT_SPACING", spacing)
        patch.setattr("tfr.inputs.csv.row_index.scan._LOOKBACK_BYTES", run_up)
        patch.setattr("tfr.inputs.objects.dicts._CHUNK_BYTES", stretch)
        patch.setattr("tfr.inputs.tfrecord.input._BLOCK_BYTES", stretch)
        yield


def watch(monkeypatch, owner, name, see):
    """Collect `see(result, *arguments)` for each call of a function."""
    seen, original = [], getattr(owner, name)

    def watched(*arguments):
        result = original(*arguments)
        seen.append(see(result, *arguments))
        return result

    monkeypatch.setattr(owner, name, watched)
    return seen
