import json
from pathlib import Path

import pytest

import tfr
from tests.support.run import cli
from tests.support.shards import ids, publish, write
from tfr import InputError, UsageError
from tfr.dataset.find import find_dataset
from tfr.reports.cat.lines import json_lines


def found(path, split=None):
    return [json.loads(line)["id"] for line in json_lines(find_dataset(path).select(split))]


def test_every_kind_of_path_finds_the_manifest():
    paths = publish([ids(2), [], ids(2, 4)], compression="NONE", extras={"index/data.tfrecord-0.idx": b"0 1"})
    for path in ("out", "out/", Path("out"), "out/data.manifest.json", "out/*", "o*/*.json", "out/**", "."):
        assert found(path) == [0, 1, 2, 3], path
        assert find_dataset(path).manifest.name == "data"
    assert found(paths[2]) == [2, 3]
    assert find_dataset(paths[2]).rows == 2


def test_only_shards_are_shards():
    write("d/part-r-10", ids(2, 3))
    write("d/part-r-9", ids(2))
    for name in (".part-r-9.crc", ".d.work/d.tfrecord-00000-of-00001", "_temporary/part-r-1", "part-r-9.idx"):
        write(f"d/{name}", ids(100, 101))
    for name in ("_SUCCESS", "d.rejects.jsonl", ".d.journal.json", "LICENSE"):
        Path("d", name).write_text("{}")
    assert found("d") == found("d/*") == [0, 1, 2]


def test_shards_with_unusual_names_are_known_by_content_and_a_broken_one_is_not_skipped():
    write("d[1]/a.bin", ids(1), "ZLIB")
    write("d[1]/b.bin", ids(1, 2))
    assert found("d[1]") == [0, 1]
    Path("d[1]/c.bin").write_bytes(bytes(50))
    with pytest.raises(InputError, match=r"c\.bin"):
        found("d[1]")


def test_several_datasets_are_listed():
    publish([ids(1)], name="a")
    publish([ids(1, 2)], name="b")
    with pytest.raises(UsageError, match=r"(?s)2 datasets.*out/a\.manifest\.json.*out/b\.manifest\.json"):
        find_dataset("out")
    assert found("out/b*") == [1]
    for manifest in Path("out").glob("*.json"):
        manifest.unlink()
    with pytest.raises(UsageError, match=r"(?s)out/a\.tfrecord-\*-of-00001\.gz.*out/b\."):
        find_dataset("out")


def test_shards_left_from_an_earlier_run_are_another_dataset():
    for name in ("00000-of-00001", "00000-of-00002", "00001-of-00002"):
        write(f"d/x-{name}", ids(1))
    with pytest.raises(UsageError, match="2 datasets"):
        find_dataset("d")


@pytest.mark.parametrize("first", [0, 1])
def test_a_gap_in_the_numbering_is_noticed(first):
    paths = [write(f"d/x.tfrecord-{first + n:05}-of-00003.gz", ids(n, n + 1), "GZIP") for n in range(3)]
    assert found("d") == [0, 1, 2]
    paths[1].unlink()
    for path in ("d", "d/x*"):
        with pytest.raises(InputError, match=f"{paths[1]} is missing"):
            found(path)
    assert found(paths[2]) == found(f"d/*{first + 2}-of-*") == [2]


@pytest.mark.parametrize(
    "pattern",
    ["d/x-{}.tfrecord-00000-of-00001", "d/{}00-2071.tfrec", "d/{}/00.tfrec", "d/split={}/part-0.gz"],
)
def test_splits_come_from_names(pattern):
    write(pattern.format("train"), ids(2))
    write(pattern.format("test"), ids(2, 3))
    assert found("d", "train") == [0, 1]
    with pytest.raises(UsageError, match="Did you mean 'test'"):
        found("d", "tests")


@pytest.mark.parametrize("folder", ["Split-", "split="])
@pytest.mark.parametrize("stem", ["data_tfrecord", "train_data"])
def test_a_folder_such_as_tfxs_names_any_split(folder, stem):
    splits = ["train", "eval", "holdout"]
    for number, split in enumerate(splits):
        write(f"d/{folder}{split}/{stem}-00000-of-00001.gz", ids(number, number + 1), "GZIP")
    for path in ("d", "d/*/*"):
        assert [found(path, split) for split in splits] == [[0], [1], [2]]


@pytest.mark.parametrize("discarded", ["text", "nothing", "records"])
def test_splits_are_read_beside_another_series_and_every_reader_says_so(discarded):
    write("d/train-00000-of-00001.tfrecord.gz", ids(2), "GZIP")
    write("d/test-00000-of-00001.tfrecord.gz", ids(2, 3), "GZIP")
    other = write("d/discarded-data-00000-of-00001", ids(9, 10) if discarded == "records" else [])
    if discarded == "text":
        other.write_text("{'split': 'DISCARD', 'image_uri': 'a.jpg'}\n")
    assert (found("d", "train"), found("d", "test"), found("d")) == ([0, 1], [2], [2, 0, 1])
    for read in (tfr.load, tfr.feature_spec, tfr.read_dataframe):
        with pytest.warns(UserWarning, match=f"Left out.*{other}") as caught:
            read("d")
        assert caught[0].filename == __file__
    for command in ("cat", "inspect", "verify"):
        done = cli(command, "d")
        assert other.name in done.stderr + done.stdout


def test_one_split_is_read_beside_text_but_not_beside_other_records():
    write("d/train-00000-of-00001", ids(2))
    write("d/other-00000-of-00001", ids(2, 3))
    with pytest.raises(UsageError, match="2 datasets"):
        found("d")
    Path("d/other-00000-of-00001").write_text("a line of text, and no record\n")
    assert found("d") == [0, 1]


def test_the_splits_of_two_datasets_are_not_mixed():
    for stem in ("a-train", "a-test", "b-train", "discarded-data"):
        write(f"d/{stem}-00000-of-00001", ids(1))
    with pytest.raises(UsageError, match="4 datasets"):
        found("d")


def test_a_word_within_a_word_is_not_a_split():
    write("d/contest.tfrec", ids(1))
    with pytest.raises(UsageError, match="has no splits"):
        found("d", "test")


def test_nothing_to_read():
    with pytest.raises(InputError, match="Nothing is at nowhere"):
        find_dataset("nowhere")
    Path("table.csv").write_text("a,b\n")
    with pytest.raises(InputError, match=r"no TFRecord or ArrayRecord files.*table\.csv"):
        find_dataset(".")
