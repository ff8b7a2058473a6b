"""Datasets that released versions wrote open, whole. Never rewrite the fixtures."""

import gzip
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import tfr
from tests.support.run import ROOT, bad_lines, cli, convert, manifest

V1 = ROOT / "tests/fixtures/v1"


def test_version_1_opens_whole():
    report, frame = tfr.verify(V1 / "dataset"), tfr.read_dataframe(V1 / "dataset")
    assert (report.ok, report.rows) == (True, 3)
    assert frame["text"].tolist() == ['안녕, "you"', "plain", "last"]
    assert frame["n"].tolist() == [-(2**63), 7, 8]
    assert frame["score"].fillna(-1).tolist() == [1.5, -1, 2]
    assert (frame["ok"].tolist(), frame["kind"].tolist()) == ([True, False, True], ["b", "a", "a"])
    assert list(map(list, frame["ids"])) == [[1, 2], [], [3]]
    assert frame["when"][1] == pd.Timestamp("2024-01-03T04:05:06Z")
    assert [int(row["n"]) for row in tfr.load(V1 / "dataset")] == [-(2**63), 7, 8]


def test_version_1_keeps_its_fingerprint():
    shutil.copytree(V1, "copy")
    assert tfr.convert("copy/metadata.json", only_convert=True).status == "unchanged"


def test_version_1_with_seek_points_opens_whole():
    folder = ROOT / "tests/fixtures/v1-seekable"
    rows = [{"id": n, "text": b"%d" % n * 9000} for n in range(10, 40)]
    source = tfr.source(folder)
    assert [source[row] for row in reversed(range(30))] == rows[::-1]
    assert tfr.verify(folder).ok


def test_version_2_with_a_vocabulary_file_opens_whole_and_keeps_its_fingerprint():
    shutil.copytree(ROOT / "tests/fixtures/v2-vocabulary", "copy")
    assert tfr.verify("copy/dataset").ok
    assert tfr.read_dataframe("copy/dataset", "train")["id"].tolist() == [f"é{n}" for n in range(1001)]
    assert tfr.read_dataframe("copy/dataset", "test")["id"].tolist() == ["é0", "?"]
    assert tfr.convert("copy/metadata.json", only_convert=True).status == "unchanged"


def test_version_2_with_appends_opens_whole_knows_its_files_and_grows():
    shutil.copytree(ROOT / "tests/fixtures/v2-appended", "copy")
    assert tfr.verify("copy/dataset").ok
    frames = [tfr.read_dataframe("copy/dataset", split) for split in ("train", "test")]
    assert [frame["n"].tolist() for frame in frames] == [[1, 3, 5], [2, 6]]
    assert frames[0]["label"].tolist() == ["é", "?", "é"]
    options = {"append": True, "only_convert": True}
    assert tfr.convert("copy/metadata.json", **options).status == "unchanged"
    Path("copy/day4.csv").write_text("n,label,fold\n7,é,train\nx,é,test\n")
    result = tfr.convert("copy/metadata.json", **options)
    assert (result.added, result.rows, bad_lines("copy/dataset")) == (("copy/day4.csv",), 6, [3, 3])


def test_version_3_opens_whole_knows_its_files_grows_and_drops():
    """It has lost day 2 to a drop, and the run that added day 4 was killed before the final names."""
    shutil.copytree(ROOT / "tests/fixtures/v3", ".", dirs_exist_ok=True)
    assert tfr.verify("dataset").ok
    frame = tfr.read_dataframe("dataset").sort_values("n")
    assert (frame["n"].tolist(), frame["label"].tolist()) == ([1, 2, 4, 5, 6], ["é", "?", "?", "?", "é"])
    assert list(map(list, frame["text/input_ids"]))[:3] == [[0, 5, 6], [0, 0, 6], [0, 6, 5]]
    assert (set(frame["blob"]), len(tfr.source("dataset", split="test"))) == ({b"\0\1"}, 4)
    Path("day3.csv").write_bytes(gzip.decompress(Path("day3.csv.gz").read_bytes()))
    assert tfr.convert("day*", to_path="dataset", append=True).status == "unchanged"
    assert not list(Path("dataset").glob(".*"))
    Path("day5.csv").write_text("n,text,label,blob\n7,9,x,one.bin\n")
    assert tfr.convert("day*", to_path="dataset", append=True).added == ("day5.csv",)
    cli("drop", "dataset", "day3.csv.gz")
    frame = tfr.read_dataframe("dataset").sort_values("n")
    assert (frame["n"].tolist(), list(frame["text/input_ids"].iloc[-1])) == ([1, 2, 6, 7], [0, 0, 9])
    assert bad_lines("dataset") == [4]


def test_a_later_version_asks_for_an_upgrade():
    Path("data.manifest.json").write_text('{"format_version": 4}')
    with pytest.raises(tfr.InputError, match="Upgrade tfr"):
        tfr.read_dataframe("data.manifest.json")


@pytest.mark.parametrize("name", ["grown", "plain", "grown-by-flag", "plain-by-flag"])
def test_an_append_keeps_the_split_rule_and_the_tokenising_of_its_dataset(name):
    """appended.json has the rows that commit b951927 gave for the same append."""
    shutil.copytree(ROOT / "tests/fixtures/v2-first-rules", ".", dirs_exist_ok=True)
    options = {"from_path": "day*.csv", "to_path": name, "append": True, "only_convert": True}
    options["split"] = "train=0.6,test=0.4" if "flag" in name else None
    assert tfr.convert("metadata.json", **options).added == ("day2.csv",)
    rows = {split: tfr.read_arrow(name, split=split).read_all().to_pydict() for split in ("train", "test")}
    assert rows == json.loads(Path("appended.json").read_text())[name]
    # To say what was the default changes nothing.
    parsed = "text=tokens,tokenizer=words,length=3,outputs.input_ids=ids,special_tokens=parse"
    assert tfr.convert("metadata.json", column=parsed, **options).status == "unchanged"
    assert manifest(name)["rules"] == 1


@pytest.mark.parametrize("name", ["grown-frame", "plain-frame"])
def test_a_frame_that_an_earlier_release_wrote_is_not_added_again(name):
    shutil.copytree(ROOT / "tests/fixtures/v2-first-rules" / name, "out")
    months = pd.period_range("2024-01", periods=2, freq="M")
    frame = pd.DataFrame({"id": [1, 2], "x": [5, 6], "month": months}).set_index("id")
    assert tfr.write(frame, "out", append=True).status == "unchanged"
    assert "index is not written" in tfr.write(frame.assign(x=7), "out", append=True).notes[0]
    assert tfr.read_arrow("out").read_all().to_pydict() == {"x": [5, 6, 7, 7], "month": [648, 649] * 2}


def test_a_deeply_nested_manifest_is_no_manifest():
    Path("out").mkdir()
    Path("out/data.manifest.json").write_text('{"a": ' + "[" * 100_000)
    with pytest.raises(tfr.InputError, match="is not a tfr manifest"):
        tfr.read_dataframe("out")
    Path("out/data.manifest.json").rename("out/other.manifest.json")
    assert convert("a,1\n") == [{"t": "a", "y": 1}]
