import pytest


@pytest.fixture
def small_bundles(monkeypatch):
    monkeypatch.setattr("tfr.stages.packing._BUNDLE_BYTES_PER_TOKEN", 0)
    monkeypatch.setattr("tfr.stages.packing._BUNDLE_BYTES", 20_000)
    monkeypatch.setattr("tfr.stages.packing._CHOICE_TOKENS", 2000)
    monkeypatch.setattr("tfr.stages.packing._CHOICE_RECORDS", 0)
    monkeypatch.setattr("tfr.stages.packing._BLOCK_TOKENS", 300)
