"""A folder gives the same rows as in the tool that wrote it, in the splits that its names give."""

import json
from pathlib import Path

import pyarrow as pa
import pytest

import tfr
from tests.support.run import cli, metadata
from tests.support.tables import write_table


def table(path, *numbers):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    stem, _, kind = path.rpartition(".")
    Path(write_table(stem, kind, pa.table({"n": numbers}))).rename(path)


def by_split(path="out"):
    [listed] = Path(path).glob("*.manifest.json")
    splits = {shard["split"] for shard in json.loads(listed.read_text())["shards"]}
    return {split: tfr.read_dataframe(path, split)["n"].tolist() for split in splits}


def saved(folder, *numbers):
    """What `Dataset.save_to_disk` leaves, after a `map`."""
    table(f"{folder}/data-00000-of-00001.arrow", *numbers)
    table(f"{folder}/cache-5f6cec8e40c7a9ac.arrow", *numbers)
    state = {"_data_files": [{"filename": "data-00000-of-00001.arrow"}], "_split": None}
    Path(folder, "state.json").write_text(json.dumps(state))
    Path(folder, "dataset_info.json").write_text("{}")


@pytest.mark.parametrize(
    ("paths", "splits"),
    [
        ("train.csv test.csv", "train test"),
        ("Train.csv TEST.csv", "train test"),
        ("trainset.csv testset.csv", "train test"),
        ("train_eval.csv test_eval.csv", "train test"),
        ("train_data/a.csv test_data/a.csv", "train test"),
        ("set=train/a.csv set=test/a.csv", "train test"),
        ("a_train.jsonl a_dev.jsonl", "train dev"),
        ("data/train-00000-of-00001.parquet data/test-00000-of-00001.parquet", "train test"),
        ("train/2024/unit-test.csv val/b.csv", "train val"),
        ("split=fit/part-0.parquet split=holdout/part-0.parquet", "fit holdout"),
        ("train-00000-of-00001.parquet unsupervised-00000-of-00001.parquet", "train unsupervised"),
        (
            "train-00000-of-00001.parquet test_a-00000-of-00001.parquet test_b-00000-of-00001.parquet",
            "train test_a test_b",
        ),
    ],
)
def test_names_state_splits(paths, splits):
    for number, path in enumerate(paths.split()):
        table(f"dev/{path}", number + 5)
    wanted = {split: [number + 5] for number, split in enumerate(splits.split())}
    tfr.convert("dev", to_path="out")
    tfr.convert([f"dev/{path}" for path in paths.split()], to_path="named")
    assert by_split() == by_split("named") == wanted


@pytest.mark.parametrize(
    "paths", ["train.csv", "test-1.csv test-2.csv", "contest.csv train.csv", "a.csv b.csv"]
)
def test_names_that_hold_nothing_out_give_no_splits(paths):
    for path in paths.split():
        table(f"test/{path}", 5)
    tfr.convert("test", to_path="out")
    assert by_split() == {None: [5] * len(paths.split())}


def test_init_keeps_the_splits_and_finds_later_files_and_metadata_does_what_it_says():
    for number, path in enumerate(["train/a.csv", "test/a.csv"]):
        table(f"d/{path}", number)
    cli("init", "d", "-o", "init.json")
    table("d/test/b.csv", 2)
    tfr.convert("init.json", only_convert=True)
    assert by_split() == {"train": [0], "test": [1, 2]}
    tfr.convert(metadata(None, "n:int", file="d", skip_header=True, to_path="all"), only_convert=True)
    assert by_split("all") == {None: [1, 2, 0]}


def test_init_finds_later_files_of_a_folder_or_says_that_it_cannot():
    table("d/train-1.csv", 0)
    table("d/test-1.csv", 1)
    cli("init", "d", "-o", "init.json")
    table("d/train-2.csv", 2)
    tfr.convert("init.json", only_convert=True)
    assert by_split() == {"train": [0, 2], "test": [1]}
    table("d/more_train.csv", 3)
    assert "finds no later ones" in cli("init", "d").stdout


@pytest.mark.parametrize("name", ["__HIVE_DEFAULT_PARTITION__", "_x", "a:b"])
def test_a_name_that_no_split_can_have_loses_no_row(name):
    for number, split in enumerate([name, "test", "train"]):
        table(f"d/split={split}/a.parquet", number)
    with pytest.raises(tfr.UsageError, match="has no split"):
        tfr.convert("d", to_path="out")
    assert tfr.convert("d", to_path="out", split="train=1").rows == 3


def test_datasets_in_folders_that_name_splits_keep_those():
    tfr.write([{"n": 1}], "d/train")
    tfr.write([{"n": 2}], "d/test")
    tfr.convert(["d/train", "d/test"], to_path="out")
    assert by_split() == {"train": [1], "test": [2]}


def test_a_file_of_no_split_beside_test_rows_stops_the_run_and_the_flag_decides():
    for number, name in enumerate(["extra", "test", "train"]):
        table(f"d/{name}.csv", number)
    with pytest.raises(tfr.UsageError, match=r"d/extra.csv has no split.*--split train=1"):
        tfr.convert("d", to_path="out")
    result = tfr.convert("d", to_path="out", split="train=1")
    assert by_split() == {"train": [0, 1, 2]}
    assert any("rows of test and train are mixed" in note for note in result.notes)


def test_appends_go_to_the_splits_that_their_names_state():
    table("d/train/1.csv", 1)
    table("d/test/1.csv", 2)
    tfr.convert("d", to_path="out", append=True)
    table("d/test/2.csv", 3)
    tfr.convert("d/test/2.csv", to_path="out", append=True)
    table("d/train/2.csv", 4)
    tfr.convert("d", to_path="out", append=True)
    assert by_split() == {"train": [1, 4], "test": [2, 3]}
    table("other.csv", 5)
    with pytest.raises(tfr.UsageError, match=r"other\.csv is named after none of train, test"):
        tfr.convert("other.csv", to_path="out", append=True)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("train/a.csv test/a.csv", "test/train_delays.csv"),
        ("train/a.csv test/a.csv", "test/2025/b.csv"),
        ("train.csv test.csv", "test-2.csv"),
    ],
)
def test_an_append_goes_by_folders_or_by_names_as_the_dataset_did(first, later):
    for number, path in enumerate(first.split()):
        table(f"train/d/{path}", number)
    tfr.convert("train/d", to_path="out", append=True)
    table(f"train/d/{later}", 2)
    tfr.convert(f"train/d/{later}", to_path="out", append=True)
    assert by_split() == {"train": [0], "test": [1, 2]}


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize("paths", ["train.csv test.csv", "test.csv train.csv", "train/a.csv test/a.csv"])
def test_test_rows_and_others_do_not_meet_in_a_dataset_with_no_splits(paths, alone):
    first, later = paths.split()
    table(f"d/{first}", 1)
    tfr.convert("d", to_path="out", append=True)
    table(f"d/{later}", 2)
    with pytest.raises(tfr.UsageError, match="the dataset 'data' has none"):
        tfr.convert(f"d/{later}" if alone else "d", to_path="out", append=True)
    assert by_split() == {None: [1]}


@pytest.mark.parametrize("in_bucket", [False, True])
def test_a_saved_dataset_dict(in_bucket, cloud):
    for number, split in enumerate(["train", "held", "dropped"]):
        saved(f"d/{split}", number)
    Path("d/dataset_dict.json").write_text('{"splits": ["train", "held"]}')
    for path in filter(Path.is_file, Path("d").rglob("*")) if in_bucket else ():
        cloud.put(str(path), path.read_bytes())
    result = tfr.convert(f"{cloud.url}/d" if in_bucket else "d", to_path="out")
    assert by_split() == {"train": [0], "held": [1]}
    assert not any("skipped" in note for note in result.notes)


def test_the_list_of_splits_is_not_a_table():
    saved("d/train", 1)
    Path("d/dataset_dict.json").write_text('{"splits": ["train"]}')
    with pytest.raises(tfr.UsageError, match="Give its folder"):
        tfr.convert("d/*", to_path="out")


def test_class_names_are_not_mixed_with_plain_numbers():
    for name, names in {"a": ["neg", "pos"], "b": ["pos", "neg"], "c": None}.items():
        label = {"_type": "ClassLabel", "names": names} if names else {"_type": "Value"}
        notes = {"huggingface": json.dumps({"info": {"features": {"n": label}}})}
        write_table(name, "parquet", pa.table({"n": [0]}, metadata=notes))
    with pytest.raises(tfr.InputError, match=r"one number may stand for two classes.*--column n=int"):
        tfr.convert("*.parquet", to_path="out")
    assert tfr.convert("*.parquet", to_path="out", column="n=int").rows == 3


def test_a_saved_dataset_goes_by_its_state():
    saved("d", 1, 2)
    assert tfr.convert(metadata(None, "n:int", file="d"), only_convert=True).rows == 2
    Path("d/data-00000-of-00001.arrow").unlink()
    with pytest.raises(tfr.InputError, match=r"00001.arrow is missing, though d/state.json lists it"):
        tfr.convert("m.json", only_convert=True)
    Path("d/state.json").write_text("{")
    with pytest.raises(tfr.InputError, match=r"d/state\.json should list"):
        tfr.convert("m.json", only_convert=True)


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl"])
def test_what_spark_hides_is_not_data(kind):
    shown = ["_k=a/part-0", "part-1"]
    for path in (
        *shown,
        "_temporary/0/part-2",
        "_old/part-3",
        ".staging/part-4",
        "k=b/_tmp/part-5",
        "_part-6",
    ):
        table(f"_top/{path}.{kind}", int(path[-1]))
    result = tfr.convert("_top", to_path="out")
    assert by_split() == {None: [0, 1]}
    assert any("skipped 3 of its files" in note for note in result.notes)


def test_a_name_with_a_leading_underscore_is_data_where_spark_wrote_nothing():
    table("d/_extra.csv", 1)
    table("d/a.csv", 2)
    assert tfr.convert("d", to_path="out").rows == 2


def test_a_spark_stream_goes_by_its_log():
    def log(name, *numbers):
        lines = ({"path": f"file:///moved/k=a%20b/part-{n}.parquet", "action": "add"} for n in numbers)
        Path("d/_spark_metadata", name).write_text("\n".join(["v1", *map(json.dumps, lines)]))

    for number in range(6):
        table(f"d/k=a b/part-{number}.parquet", number)
    Path("d/_spark_metadata").mkdir()
    log("8", 0)  # expired: the compaction no longer lists it
    log("9.compact", 1, 2)
    log("10", 4)
    log("11")
    assert tfr.convert("d", to_path="out").notes[0].startswith("Guessed: ")
    assert by_split() == {None: [1, 2, 4]}
    log("12", 7)
    with pytest.raises(tfr.InputError, match=r"part-7.parquet is missing, though d/_spark_metadata lists"):
        tfr.convert("d", to_path="out")


def test_a_folder_of_two_formats_stops_the_run_and_the_flag_decides():
    table("d/a.csv", 1)
    table("d/b.parquet", 2)
    with pytest.raises(tfr.UsageError, match=r"d/a.csv and d/b.parquet have different formats.* -m"):
        tfr.convert("d", to_path="out")
    tfr.convert("d", to_path="out", mode="parquet")
    assert by_split() == {None: [2]}
