"""A reader asks for `defaults` only if the rows that it reads lack a feature."""

import json
import warnings
from pathlib import Path

import pytest

import tfr
from tests.support.run import cli, manifest

TRAIN, TEST = "id,label\n1,5\n2,6\n", "id,label\n3,\n4,7\n"
WAYS = {
    "files": ["train.csv", "test.csv"],
    "shuffled files": ["train.csv", "test.csv", "--shuffle"],
    "groups": ["train.csv", "test.csv", "--record-per", "id", "--column", "label=int"],
}
READERS = {
    "batches": lambda **options: next(tfr.batches("out", 9, **options))["label"].tolist(),
    "source": lambda **options: [row["label"] for row in tfr.source("out", **options)],
    "load": lambda **options: next(iter(tfr.load("out", batch_size=9, **options)))["label"].numpy().tolist(),
}


def convert(way):
    Path("train.csv").write_text(TRAIN)
    Path("test.csv").write_text(TEST)
    cli(*WAYS[way], "-o", "out", "--name", "data")


@pytest.mark.parametrize("way", WAYS)
def test_missing_values_in_another_split_need_no_defaults(way):
    convert(way)
    assert manifest()["missing_by_split"] == {"test/label": 1}
    for read in READERS.values():
        with warnings.catch_warnings(action="error", category=UserWarning):  # no row is read to find out
            assert sorted(read(split="train")) == [5, 6]
        for split in ("test", None):
            with pytest.raises(tfr.UsageError, match="lack a feature: 'label' in 1"):
                read(split=split)


def test_the_counts_follow_appends_and_drops():
    rows = [{"label": 5, "fold": "train"}, {"label": None, "fold": "test"}]
    tfr.write(rows, "out", splits={"column": "fold"})
    tfr.write([{"label": None, "fold": "train"}], "out", append=True)
    with pytest.raises(tfr.UsageError, match="lack a feature: 'label' in 1"):
        tfr.batches("out", 9, split="train")
    cli("drop", "out", "last")
    assert manifest()["missing_by_split"] == {"test/label": 1}


def test_a_manifest_without_counts_by_split_has_the_rows_read():
    convert("files")
    Path("out/data.manifest.json").write_text(json.dumps(manifest() | {"missing_by_split": {}}))
    with pytest.warns(UserWarning, match="reads the chosen rows first") as caught:
        assert READERS["batches"](split="train") == [5, 6]
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="reads"), pytest.raises(tfr.UsageError, match="'label' in 1"):
        tfr.batches("out", 9, split="test")
