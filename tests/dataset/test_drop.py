"""`tfr drop` takes appends back."""

import json
import shutil
from pathlib import Path

import pytest

import tfr
from tests.support.cloud import each_cloud
from tests.support.days import GROUPED, append, daily, day, good_ids, ids
from tests.support.job import MANIFEST, published, remote, stamps, writes
from tests.support.run import ROOT, cli, manifest, rejects, snapshot
from tests.support.words import words
from tfr.dataset.drop import drop
from tfr.storage import Access

COUNTS = ("rows", "source_rows", "rejected", "missing", "truncated", "unknown", "tokens", "skipped", "inputs")


def dropped(*which, path="out", **options):
    return [facts.number for facts in drop(path, which, Access(), **options).dropped]


def grown(**keys):
    """Append 1 has day 1, append 2 has days 2 and 3, and append 3 has day 4."""
    daily(**keys)
    for days in ([1], [2, 3], [4]):
        append(*map(day, days))


@pytest.mark.parametrize(
    ("which", "left"),
    [
        (["last"], [1, 2, 3]),
        (["2"], [1, 4]),
        (["day1.csv"], [2, 3, 4]),
        (["day2.csv", "./day3.csv"], [1, 4]),
        (["day2.csv", "2", "last"], [1]),
    ],
)
def test_the_other_rows_keep_their_shards_and_splits(which, left):
    grown(top=GROUPED, index=True)
    before, train = stamps(), ids(split="train")
    dropped(*which)
    assert (ids(), ids("out/*.gz"), tfr.verify("out").notes) == (good_ids(*left), good_ids(*left), [])
    assert ids(split="train") == [n for n in train if n // 10 in left]
    assert [reject["file"] for reject in rejects()] == [f"day{n}.csv" for n in left]
    assert {path for path, stamp in stamps().items() if before[path] != stamp} == {
        f"out/{MANIFEST}",
        "out/data.rejects.jsonl",
    }
    listed = {file["path"] for file in manifest()["shards"] + manifest()["extras"]}
    assert snapshot().keys() == listed | {MANIFEST, "data.rejects.jsonl"}
    before = stamps()
    assert (dropped(*which), stamps()[f"out/{MANIFEST}"]) == ([], before[f"out/{MANIFEST}"])


@pytest.mark.parametrize("pack", [None, "concat"])
def test_the_counts_are_those_of_a_dataset_that_never_had_the_rows(pack):
    labels = {"name": "y", "feature_type": "category", "fit": True, "unknown": "?", "skip": bool(pack)}
    daily([words(length=2, pack=pack), labels])
    for number, rows in enumerate(["5 6,a\n7,", "5 6 7 8,b\n\n,\n9,\nx,y,z", "8 9 9,a"], 1):
        Path(f"day{number}.csv").write_text(f"t,y\n{rows}\n")
        append(f"day{number}.csv")
        if number != 2:
            append(f"day{number}.csv", to_path="never")
    dropped("2")
    assert [manifest()[key] for key in COUNTS] == [manifest("never")[key] for key in COUNTS]


@pytest.mark.parametrize("size", [3, 1500])
def test_the_vocabulary_and_the_tokenizer_stay_when_the_first_rows_go(size):
    Path("1.csv").write_text("t,y\n" + "".join(f"5,v{n}\n" for n in range(size)))
    Path("2.csv").write_text("t,y\n6,v2\n")
    tfr.convert(
        "1.csv",
        to_path="out",
        name="data",
        column=["y=category,fit", f"t=tokens,tokenizer={words()['tokenizer']}"],
    )
    vocabulary = tfr.vocabulary("out", "y")
    shutil.rmtree("words")
    tfr.convert("2.csv", to_path="out", append=True)
    assert dropped("0") == [0]
    assert (tfr.vocabulary("out", "y"), tfr.read_dataframe("out")["y"].tolist()) == (vocabulary, ["v2"])
    assert tfr.convert("1.csv", to_path="out", append=True, restore=True).rows == size + 1


@each_cloud
def test_tomorrows_glob_skips_dropped_content_and_takes_a_corrected_file(cloud):
    daily()
    for number in (1, 2):
        append(day(number), cloud=cloud)
    Path("day2.csv").write_text("t,y\nfixed,25\n")
    with pytest.raises(tfr.InputError, match=r"day2.csv has changed.* run `(tfr drop .* 2)`") as raised:
        append(cloud=cloud)
    cli(*str(raised.value).split("`")[1].split()[1:])
    day(2), day(3)
    result = append(cloud=cloud)
    assert result.added == ("day3.csv",)
    assert "`tfr drop` removed the same content: day2.csv" in result.notes[0]
    Path("day2.csv").write_text("t,y\nfixed,25\n")
    assert append(cloud=cloud).added == ("day2.csv",)
    assert ids(f"{cloud.url}/set") == sorted([*good_ids(1, 3), 25])
    assert remote(cloud) == published(snapshot())  # the folder's copy has followed


@each_cloud
def test_a_local_drop_reaches_the_bucket_by_an_upload(cloud):
    daily()
    for number in (1, 2):
        append(day(number), cloud=cloud)
    dropped("1")
    with pytest.raises(tfr.StorageError, match="Send it first"):
        append(day(3), cloud=cloud)
    assert append(cloud=cloud, only_upload=True).uploaded == 0
    assert remote(cloud) == published(snapshot())


@pytest.mark.parametrize(
    ("which", "message"),
    [
        (["day2.csv"], "Append 2 also added day3.csv, whose rows would go too.*: tfr drop out 2"),
        (["4"], "has no append 4"),
        (["0"], "has no append 0"),
        (["day9.csv"], "has no input file day9.csv"),
        (["1", "2", "3"], "would leave the dataset 'data' with no rows"),
    ],
)
def test_a_refusal_changes_nothing(which, message):
    grown()
    before = stamps()
    with pytest.raises(tfr.UsageError, match=message):
        dropped(*which)
    assert stamps() == before


def test_a_name_that_several_files_have_is_refused():
    daily()
    for number, folder in enumerate("abc"):
        append(Path(day(number, folder=folder)).rename(f"{folder}/part.csv"))
    with pytest.raises(tfr.UsageError, match=r"part.csv could be a/part.csv, b/part.csv, c/part.csv"):
        dropped("part.csv")
    assert dropped("b/part.csv") == [2]


def test_a_dataset_with_no_append_has_nothing_to_drop():
    tfr.convert(daily(), from_path=day(1), only_convert=True)
    assert "has had no append" in cli("drop", "out", "last", code=2).stderr


@pytest.mark.parametrize("lock", ["retention", "create only"])
def test_where_nothing_can_be_deleted_it_stops_before_any_change(cloud, lock):
    daily()
    for number in (1, 2):
        append(day(number), cloud=cloud)
    before, cloud.proxy.lock = remote(cloud), lock
    with pytest.raises(tfr.StorageError, match=r"retention period|delete or replace"):
        dropped("last", path=f"{cloud.url}/set")
    assert remote(cloud) == before


def test_the_commands(cloud):
    grown()
    listed = json.loads(cli("inspect", "out", "--json").stdout)["appends"]
    assert listed[1] == {"number": 2, "rows": 18, "rejected": 2, "files": ["day2.csv", "day3.csv"]}
    assert "2           18 rows  day2.csv, day3.csv" in cli("inspect", "out").stdout
    append(cloud=cloud, only_upload=True)
    before, cloud.proxy.log = stamps(), []
    assert cli("drop", "out", "2", "--dry-run").stdout.startswith(
        "Would drop append 2: 18 rows from day2.csv"
    )
    assert dropped("2", path=f"{cloud.url}/set", dry_run=True) == [2]
    assert (stamps(), [request.status for request in writes(cloud)]) == (before, [404])
    result = json.loads(cli("drop", "out", "2", "--json").stdout)
    assert (result["status"], result["rows"], result["dropped"]) == ("written", 18, [listed[1]])
    assert json.loads(cli("drop", "out", "9", "--json", code=2).stdout)["status"] == "failed"


def test_an_append_of_version_2_can_be_dropped(caplog):
    shutil.copytree(ROOT / "tests/fixtures/v2-appended/dataset", "out")
    [append_2] = drop("out", ["last"], Access()).dropped
    assert (append_2.files, tfr.verify("out").ok) == (["day3.csv"], True)
    assert sorted(tfr.read_dataframe("out")["n"]) == [1, 2, 3]
    assert "kept no counts for each append" in caplog.text


def test_a_name_means_one_file_however_often_it_is_dropped():
    daily()
    append(day(1)), append(day(2))
    append("day2.csv", shutil.move(day(3, folder="late"), "late/day2.csv"))
    assert [dropped("late/day2.csv"), dropped("late/day2.csv")] == [[3], []]
    with pytest.raises(tfr.UsageError, match="has no input file typo/day2"):
        dropped("typo/day2.csv")
    assert dropped(str(Path("day2.csv").absolute())) == [2]


def test_the_remedy_for_a_changed_file_names_the_others_that_would_go():
    grown()
    Path("day2.csv").write_text("t,y\nmended,20\n")
    with pytest.raises(tfr.InputError, match=r"drop \S+ 2`.* also drops the rows of day3.csv: .*--restore"):
        append()
    dropped("2")
    append("day2.csv", "day3.csv", restore=True)
    assert ids() == sorted([20, *good_ids(1, 3, 4)])


def test_the_order_of_drops_leaves_no_trace():
    grown()
    shutil.copytree("out", "other")
    dropped("2", "3"), dropped("3", path="other"), dropped("2", path="other")
    assert manifest()["fingerprint"] == manifest("other")["fingerprint"]


def test_a_drop_of_the_first_rows_gives_no_right_to_replace_another_dataset(cloud):
    daily()
    tfr.convert("m.json", from_path=day(1), destination=f"{cloud.url}/set", delete_after_upload=True)
    old = json.loads(remote(cloud)[MANIFEST]) | {"format_version": 1, "growth": None}
    cloud.put(f"set/{MANIFEST}", json.dumps(old).encode())
    tfr.convert("m.json", from_path=day(2), only_convert=True)
    append(day(3))
    dropped("0")
    with pytest.raises(tfr.StorageError, match="holds a different dataset"):
        tfr.convert("m.json", only_upload=True, destination=f"{cloud.url}/set")
