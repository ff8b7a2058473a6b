"""Shards as input: from TensorFlow's writer, and from tfr."""

import json
import os
import random
import re
import shlex
from pathlib import Path

import pytest

import tfr
from tests.support.run import cli, convert, manifest, metadata, read_rows, rejects
from tests.support.tables import example, read_records, write_records


def records_in(folder, name="data", split=None):
    shards = [s["path"] for s in manifest(folder, name)["shards"] if split in (None, s["split"])]
    return read_records(Path(folder, path) for path in shards)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_the_command_that_inspect_advises_mends_sorted_shards(compression):
    records = [example({"label": n // 1000, "id": n, "text": f"row {n}"}) for n in range(6000)]
    os.mkdir("their data")
    for part in range(3):
        write_records(f"their data/part-{part}.tfrec", records[part * 2000 :][:2000], compression)
    [advice] = [
        w for w in json.loads(cli("inspect", "their data", "--json").stdout)["warnings"] if "sorted" in str(w)
    ]
    cli(*shlex.split(re.search("`tfr (.*)`", advice["message"])[1]), "--name", "data")
    found = records_in("shuffled")
    assert sorted(found) == sorted(records)
    assert found != records
    assert "sorted" not in cli("inspect", "shuffled").stdout


def test_records_of_any_kind_pass_byte_for_byte_and_in_order():
    chance = random.Random(0)
    records = [b"", *(chance.randbytes(chance.choice([1, 50, 200_000])) for _ in range(40))]
    write_records("a.bin", records)
    assert tfr.convert("a.bin", to_path="out", name="data", num_shards=7).rows == 41
    assert (records_in("out"), manifest()["features"]) == (records, [])
    assert tfr.verify("out").rows == 41
    assert tfr.convert("out/data.metadata.json", only_convert=True).status == "unchanged"
    tfr.convert("a.bin", to_path="out", name="data", split="a=0.5,b=0.5")
    assert sorted(records_in("out", split="a") + records_in("out", split="b")) == sorted(records)


@pytest.mark.parametrize("at", [3, 20, -1])
def test_a_wrong_checksum_fails_the_run(at):
    write_records("a.tfrec", [b"x" * 30] * 3)
    content = bytearray(Path("a.tfrec").read_bytes())
    content[at] ^= 1
    Path("a.tfrec").write_bytes(content)
    with pytest.raises(tfr.InputError, match=r"a\.tfrec is .*damaged at record [13]"):
        tfr.convert("a.tfrec", to_path="out")


def test_a_missing_shard_fails_the_run():
    write_records("a-00000-of-00002", [b"x"])
    with pytest.raises(tfr.InputError, match="a-00001-of-00002 is missing"):
        tfr.convert("a-*", to_path="out")


def test_a_split_by_a_feature_keeps_the_bytes():
    records = [example({"user": n % 20, "n": n}) for n in range(200)]
    write_records("a.tfrec", records)
    tfr.convert("a.tfrec", to_path="out", name="data", split="a=0.5,b=0.5", group_by="user")
    a, b = ({row["user"] for row in read_rows(split=split)} for split in "ab")
    assert (len(a | b), a & b, sorted(records_in("out"))) == (20, set(), sorted(records))


def test_with_columns_the_features_are_the_table():
    rows = [{"t": "a", "y": 1, "v": [0.5], "other": 0}, {"t": "b", "y": [1, 2]}, {"y": [], "v": [1.0, 2.0]}]
    write_records("in.tfrec", map(example, rows))
    found = convert(None, "t:str y:float v:float_list", file="in.tfrec")
    assert found == [{"t": "a", "y": 1.0, "v": 0.5}, {"v": [1.0, 2.0]}]
    assert [(r["line"], r["column"]) for r in rejects()] == [(2, "y")]


@pytest.fixture
def first():
    columns = [
        {"name": "t", "feature_type": "category", "values": ["a", "b"]},
        {"name": "y", "feature_type": "int"},
    ]
    content = "".join(f"{'ab'[n % 2]},{n if n % 9 else ''}\n" for n in range(200))
    splits = {"splits": {"fractions": {"train": 0.7, "test": 0.3}, "group_by": "*"}}
    tfr.convert(metadata(content, columns, to_path="first", batch_size=30, top=splits), only_convert=True)
    return manifest("first")


@pytest.mark.parametrize("given", ["first", "first/data.manifest.json", "first/*", "expanded"])
def test_a_dataset_keeps_its_splits_and_features(first, given):
    Path("first/report.html").write_text("<p>")
    paths = sorted(map(str, Path("first").iterdir())) if given == "expanded" else given
    tfr.convert(paths, to_path="out", shuffle=True)
    assert [manifest()[key] for key in ("features", "missing", "rows")] == [
        first["features"],
        first["missing"],
        200,
    ]
    for split in ("train", "test"):
        assert sorted(records_in("out", split=split)) == sorted(records_in("first", split=split))


def test_part_of_a_dataset_has_no_counts_of_missing_values_to_keep(first):
    tfr.convert("first/data-train.*", to_path="out", name="data")
    assert (manifest()["features"], records_in("out", split="train")) == (
        [],
        records_in("first", split="train"),
    )


def test_new_splits_replace_the_old_with_a_warning(first):
    result = tfr.convert("first", to_path="out", split="a=0.5,b=0.5")
    assert (set(result.splits), result.rows) == ({"a", "b"}, 200)
    assert any("rows of test and train are mixed" in note for note in result.notes)


def test_the_output_never_replaces_the_input(first, cloud):
    with pytest.raises(tfr.UsageError, match="holds the input's shards"):
        tfr.convert("first", to_path="./first/", shuffle=True)
    tfr.convert("first", to_path="out", destination=f"{cloud.url}/set")
    with pytest.raises(tfr.UsageError, match="holds the input's shards"):
        tfr.convert(f"{cloud.url}/set", to_path="again", destination=f"{cloud.url}/set/", overwrite=True)
    assert (
        tfr.convert(f"{cloud.url}/set", to_path="again").splits
        == tfr.convert("m.json", only_convert=True).splits
    )
    assert manifest("first") == first


@pytest.mark.parametrize(
    ("paths", "rows", "warning"),
    [
        (["a.tfrec", "./a.tfrec", "link.tfrec"], 1, "read once"),
        (["a.tfrec", "_b.tfrec", "README.md"], 2, None),
        (["top"], 1, "Skipped files that are not part of the dataset: top/sub/b.tfrec"),
        (
            ["train/d-00000-of-00002", "test/d-00000-of-00001"],
            2,
            "not among the input: train/d-00001-of-00002",
        ),
        (["mixed"], 2, "rows of train are mixed with the rest"),
    ],
)
def test_no_shard_is_read_twice_or_left_out_in_silence(paths, rows, warning):
    shards = "a.tfrec _b.tfrec top/a.tfrec top/sub/b.tfrec train/d-00000-of-00002 test/d-00000-of-00001"
    for path in map(Path, f"{shards} mixed/train.tfrec mixed/extra.tfrec".split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_records(path, [b"x"])
    os.symlink("a.tfrec", "link.tfrec")
    Path("README.md").write_text("Some shards.")
    events = []
    assert tfr.convert(paths, to_path="out", on_event=events.append).rows == rows
    warnings = [event.text for event in events if getattr(event, "level", "") == "warning"]
    assert [warning in text for text in warnings] == [True] * bool(warning)


def test_a_table_beside_a_dataset_is_never_skipped(first):
    with pytest.raises(tfr.UsageError, match=r"input\.csv and first/.* have different formats"):
        tfr.convert(["input.csv", "first"], to_path="out")
    assert "only the features that it names" in tfr.convert("first", to_path="out", column="y=float").notes[0]
