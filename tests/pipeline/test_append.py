"""Appends give what one conversion gives, and add each file once."""

import bz2
import gzip
import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import tfr
from tests.support.days import GROUPED, append, daily, day, good_ids, ids
from tests.support.job import MANIFEST, remote, sent, stamps, writes
from tests.support.run import ROOT, cli, manifest, read_rows, read_shards, rejects, snapshot
from tests.support.tables import FORMATS, write_table
from tests.support.words import words


def test_thirty_appends_from_empty_folders_equal_one_conversion(cloud, monkeypatch, tmp_path):
    for number in range(30):
        (tmp_path / str(number)).mkdir()
        monkeypatch.chdir(tmp_path / str(number))
        daily(top=GROUPED, batch_size=100)
        cloud.proxy.log.clear()
        result = append(day(number), cloud=cloud, delete_after_upload=number % 2 == 0)
    assert (result.status, result.rows, result.rejected, result.uploaded) == ("written", 270, 30, 2)
    assert ["-add00030-" in name for name in sent(cloud)] == [True] * 3
    assert {request.name for request in cloud.proxy.requests("download")} == {f"set/{MANIFEST}"}
    assert sorted(snapshot()) == ["data.rejects.jsonl"]

    whole = tfr.convert("m.json", from_path=list(map(day, range(30))), to_path="whole", only_convert=True)
    for split in ("train", "test"):
        grown, once = (tfr.read_arrow(path, split=split).read_all() for path in (result.manifest, "whole"))
        assert grown == once
    assert (result.splits, tfr.verify(result.manifest).ok) == (whole.splits, True)


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_is_appended_once(kind):
    daily()
    first = append(day(1, kind))
    before = stamps()
    day(2, kind)
    second = append()
    assert (first.added, second.added) == ((f"day1.{kind}",), (f"day2.{kind}",))
    assert (second.rows, second.added_rows, second.rejected, second.added_rejected) == (18, 9, 2, 1)
    assert {path for path in before if stamps()[path] != before[path]} == {
        f"out/{MANIFEST}",
        "out/data.rejects.jsonl",
    }
    assert [row["y"] for row in read_rows()] == good_ids(1, 2)
    assert [reject["file"] for reject in rejects()] == [f"day1.{kind}", f"day2.{kind}"]
    assert [reject.split(",")[0] for reject in second.first_rejects] == [f"day2.{kind}"]
    before = stamps()
    assert (append().status, append().added, stamps()) == ("unchanged", (), before)


def test_every_reader_takes_a_grown_dataset():
    daily(top=GROUPED, index=True, shuffle=True, num_shards=5, batch_size=None)
    for number in (1, 2):
        append(day(number))
    wanted, train = good_ids(1, 2), ids(split="train")
    assert manifest()["format_version"] == 3
    assert sorted(row["y"] for row in read_shards(Path("out").glob("data-train.tfrecord-*"))) == train
    assert ids("out/data-train.tfrecord-*") == train
    assert sorted(int(row["y"]) for row in tfr.load("out")) == wanted
    assert sorted(tfr.read_dataframe("out")["y"]) == wanted
    assert sorted(n for batch in tfr.batches("out", 4, shuffle=True) for n in batch["y"]) == wanted
    source = tfr.source("out")
    assert sorted(source[row]["y"] for row in range(len(source))) == wanted
    assert tfr.verify("out").ok
    assert tfr.convert("out", to_path="copy").splits == {"train": len(train), "test": 18 - len(train)}


def test_a_file_is_known_by_its_content(cloud):
    daily()
    append(day(1))
    cloud.put("in/day1.csv", Path("day1.csv").read_bytes())
    assert append(f"{cloud.url}/in/").notes == ()
    shutil.copy("day1.csv", "copy.csv")
    result = append("copy.csv", day(2))
    assert result.added == ("day2.csv",)
    assert result.notes == ("Not added, since the dataset holds the same content: copy.csv (as day1.csv).",)
    cloud.put("in/day3.csv", Path(day(3)).read_bytes())
    assert append(f"{cloud.url}/in/").added == (f"{cloud.url}/in/day3.csv",)
    assert (append("day3.csv").status, ids()) == ("unchanged", good_ids(1, 2, 3))


@pytest.mark.parametrize("path", ["in/day1.csv", "in/day1.csv.gz", "day1.csv", "moved/in/day1.csv"])
def test_a_known_path_with_new_content_stops_the_run(path):
    daily()
    append(day(1, folder="in"))
    before, content = snapshot(), Path("in/day1.csv").read_bytes() + b"late,1\n"
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(gzip.compress(content) if path.endswith(".gz") else content)
    with pytest.raises(tfr.InputError, match=f"^{path} has changed since it was added"):
        append(path, day(2))
    assert snapshot() == before


def test_equal_names_and_bytes_in_other_partitions_are_other_files():
    daily("y:int day:int")
    for number in (1, 2):
        Path(f"in/day={number}").mkdir(parents=True)
        write_table(f"in/day={number}/part-0", "parquet", pa.table({"y": [5]}))
        append("in")
    assert read_rows() == [{"y": 5, "day": 1}, {"y": 5, "day": 2}]


def test_a_day_with_no_rows_adds_nothing_and_may_be_filled_later():
    daily()
    Path("day2.csv").write_text("t,y\n")
    with pytest.raises(tfr.InputError, match="no rows"):
        append()
    append(day(1), "day2.csv")
    Path("day3.csv").write_text("y,t\n")
    result = append()
    assert (result.status, result.notes[0][:39]) == ("unchanged", "Nothing was added. day3.csv has no rows")
    assert append(day(2), day(3)).rows == 27


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shuffle": True}, "convert.shuffle was not set, and is now true"),
        ({"top": GROUPED}, "splits.fractions was not set"),
        ({"columns": "t:str y:float"}, '`feature_type` of the column \'y\' was "int", and is now "float"'),
        ({"columns": "t:str y:int z:int"}, "it has no column 'z'"),
        ({"columns": "y:int t:str"}, "its columns have another order"),
        ({"tfds": True}, "can't go with --tfds"),
        (
            {"top": {"splits": {"fractions": {"a": 0.5, "b": 0.5}, "stratify": "y"}}},
            "can't go with `stratify`",
        ),
    ],
)
def test_other_settings_stop_the_run(keys, message):
    daily()
    append(day(1))
    before = snapshot()
    daily(**keys)
    with pytest.raises(tfr.UsageError, match=message):
        append(day(2))
    assert snapshot() == before


def test_a_failed_append_changes_nothing_and_limits_count_its_own_rows():
    daily(max_error=1)
    append(day(1))
    before = snapshot()
    with pytest.raises(tfr.InputError, match="Found 2 bad rows") as raised:
        append(day(2), day(3))
    assert {path: content for path, content in snapshot().items() if path[0] != "."} == before
    assert raised.value.result.rejects == "out/.data.work/rejects.jsonl"
    assert append(day(3)).rejected == 2


def test_a_dry_run_says_what_it_would_add():
    daily()
    append(day(1))
    before, result = stamps(), append(day(1), day(2), dry_run=True)
    assert (result.status, result.added, result.added_rows) == ("planned", ("day2.csv",), 9)
    assert (result.rows, result.shards, stamps()) == (18, 6, before)


@pytest.mark.parametrize("size", [3, 1500])
def test_fitted_vocabularies_stay(size):
    daily([{"name": "t", "feature_type": "category", "fit": True, "unknown": "?"}], batch_size=2000)
    Path("day1.csv").write_text("t\n" + "".join(f"v{n}\n" for n in range(size)))
    append()
    before = tfr.vocabulary("out", "t")
    Path("day2.csv").write_text("t\nnew\nnew\nv1\n")
    append("day2.csv")
    assert (tfr.vocabulary("out", "t"), manifest()["unknown"]) == (before, {"t": 2})
    assert tfr.read_dataframe("out")["t"].tolist()[-3:] == ["?", "?", "v1"]
    assert len(manifest()["extras"]) == (size > 1000)


def test_values_can_only_be_added_at_the_end():
    def add(label, values):
        daily([{"name": "t", "feature_type": "category", "values": values}])
        Path(f"day-{label}.csv").write_text(f"t\n{label}\n")
        append()

    add("b", ["a", "b"])
    with pytest.raises(tfr.UsageError, match="'t' has another vocabulary"):
        add("c", ["c", "a", "b"])
    add("c", ["a", "b", "c"])
    assert tfr.read_dataframe("out")["t"].tolist() == ["b", "c"]


def test_packed_counts_add_up_and_the_tokenizer_has_to_stay():
    daily([words(length=4, pack="concat", eos=True)])
    for number in (1, 2):
        Path(f"day{number}.csv").write_text(f"t\n{number}1 12 13 14\n")
        result = append()
    assert (result.rows, result.source_rows) == (4, 2)
    assert result.tokens == {"t": {"real": 10, "padding": 6, "cut": 0}}
    daily([words(closing="[SEP]", length=4, pack="concat", eos=True)])
    with pytest.raises(tfr.UsageError, match="`tokenizer` of the column 't'"):
        append()


def test_splits_by_file_may_get_files_on_other_days():
    daily(from_path=None, top={"splits": {"files": {"train": "train/*", "test": "test/*"}}})
    day(1, folder="test")
    append()
    shutil.rmtree("test")
    day(2, folder="train")
    assert list(append().splits.items()) == [("train", 9), ("test", 9)]
    day(1, folder="train")
    with pytest.raises(
        tfr.InputError, match="is for the split 'train', and the dataset has its rows in 'test'"
    ):
        append()


def test_a_run_without_append_replaces_a_grown_dataset_only_with_overwrite(cloud):
    daily()
    append(day(1), cloud=cloud)
    options = {"from_path": day(2), "destination": f"{cloud.url}/set"}
    for more in ({}, {"force": True}, {"to_path": "fresh"}):
        with pytest.raises(tfr.StorageError, match="grows by --append, and has 9 rows"):
            tfr.convert("m.json", **options, **more)
    tfr.convert("m.json", overwrite=True, **options)
    assert [path for path in [*snapshot(), *remote(cloud)] if "add0" in path] == []


def test_a_dataset_of_the_released_version_is_checked_once_and_keeps_its_shards(monkeypatch):
    shutil.copytree(ROOT / "tests/fixtures/v1", "copy")
    monkeypatch.chdir("copy")
    before, old = stamps("dataset"), read_rows("dataset", "v1")
    Path("new.csv").write_text("text,n,score,ok,kind,ids,when\nnew,1,2,no,a,3,2025-01-01\n")
    options = {"append": True, "only_convert": True}
    with pytest.raises(tfr.InputError, match=r"check its files \(input.csv\), and this run lacks some"):
        tfr.convert("metadata.json", from_path="new.csv", **options)
    with pytest.raises(tfr.InputError, match="a file or a setting has changed"):
        tfr.convert("metadata.json", batch_size=3, **options)
    assert tfr.convert("metadata.json", **options).status == "unchanged"
    Path("input.csv").unlink()
    assert tfr.convert("metadata.json", from_path="new.csv", **options).rows == 4
    assert all(stamps("dataset")[path] == before[path] for path in before if "tfrecord" in path)
    assert [row["text"] for row in read_rows("dataset", "v1")] == [*(row["text"] for row in old), "new"]
    assert (len(rejects("dataset", "v1")), tfr.verify("dataset").ok) == (1, True)


def test_the_first_append_finds_the_old_files_among_the_new(cloud):
    daily()
    tfr.convert("m.json", from_path=[day(4), day(2)], destination=f"{cloud.url}/set")
    day(1), day(3)
    cloud.proxy.log.clear()
    assert append(cloud=cloud).added == ("day1.csv", "day3.csv")
    assert all("add00001" in name for name in sent(cloud))
    assert ids() == ids(f"{cloud.url}/set") == good_ids(1, 2, 3, 4)


@pytest.mark.parametrize("days", [[1], [1, 2]])
def test_shards_that_lost_their_manifest_are_not_swept_away(days):
    daily()
    for number in days:
        append(day(number))
    Path("out", MANIFEST).unlink()
    with pytest.raises(tfr.StorageError, match="has no manifest"):
        append(day(3))


def test_a_file_that_was_compressed_later_is_still_known_and_a_namesake_gets_a_warning():
    daily()
    append(day(1, folder="a"))
    Path("a/day1.csv.gz").write_bytes(gzip.compress(Path("a/day1.csv").read_bytes()))
    assert append("a/day1.csv.gz").status == "unchanged"
    Path(day(2, folder="b")).rename("b/day1.csv")
    assert (
        append("b")
        .notes[0]
        .startswith("Added, although an earlier file has the same name: b/day1.csv (a/day1.csv).")
    )


@pytest.mark.parametrize("first", [True, False])
def test_a_header_that_is_matched_by_position_has_to_stay(first):
    Path("day1.csv").write_text("x,y\n1,2\n")
    tfr.convert(daily("a:int b:int"), only_convert=True, append=first)
    Path("day2.csv").write_text("y,x\n3,4\n")
    with pytest.raises(tfr.InputError, match=r"The header of day2.csv differs"):
        append()
    Path("day2.csv").write_text("x,y\n3,4\n")
    assert append().rows == 2


def test_records_have_to_be_split_alike():
    daily()
    tfr.convert("m.json", from_path=day(1), to_path="a", only_convert=True, split="train=0.5,test=0.5")
    tfr.convert("m.json", from_path=day(2), to_path="b", only_convert=True)
    assert tfr.convert("a", to_path="out", append=True).splits.keys() == {"train", "test"}
    with pytest.raises(tfr.InputError, match="only one has splits"):
        tfr.convert("b", to_path="out", append=True)


@pytest.mark.parametrize("only_upload", [True, False])
def test_digests_that_only_the_local_copy_has_are_kept_and_reach_the_bucket(cloud, only_upload):
    shutil.copytree(ROOT / "tests/fixtures/v1", ".", dirs_exist_ok=True)
    options = {"append": True, "destination": f"{cloud.url}/set"}
    tfr.convert("metadata.json", only_upload=True, destination=f"{cloud.url}/set")
    tfr.convert("metadata.json", append=True, only_convert=True)
    Path("input.csv").write_text("text,n,score,ok,kind,ids,when\nnew,1,2,no,a,3,2025-01-01\n")
    Path("input.csv").rename("new.csv")
    if only_upload:
        tfr.convert("metadata.json", only_upload=True, **options)
    folder = "fresh" if only_upload else "dataset"
    assert tfr.convert("metadata.json", from_path="new.csv", to_path=folder, **options).rows == 4


def test_only_upload_sends_what_the_bucket_lacks_and_never_withdraws_it(cloud):
    def upload():
        cloud.proxy.log.clear()
        return append(cloud=cloud, only_upload=True)

    daily()
    append(day(1))
    with pytest.raises(tfr.StorageError, match=r"Send it first, with .* --only-upload"):
        append(day(2), cloud=cloud)
    assert upload().uploaded == 3
    append(day(2))
    assert (upload().uploaded, cloud.proxy.requests("delete", name="set/data")) == (3, [])
    append(day(3), cloud=cloud, to_path="other")
    assert (upload().status, writes(cloud)) == ("unchanged", [])
    assert "The copy in out stays as it is" in append(day(4), cloud=cloud).notes[0]
    assert (ids(), ids(f"{cloud.url}/set")) == (good_ids(1, 2), good_ids(1, 2, 3, 4))
    append(day(5))
    with pytest.raises(tfr.StorageError, match="grows by --append, and has 36 rows"):
        upload()


@pytest.mark.parametrize("lock", ["retention", "create only"])
def test_a_manifest_that_cannot_be_replaced_stops_the_run_before_it_sends(cloud, lock):
    daily()
    append(day(1), cloud=cloud)
    cloud.proxy.lock, cloud.proxy.log = lock, []
    with pytest.raises(tfr.StorageError, match=r"retention period|delete or replace"):
        append(day(2), cloud=cloud)
    assert sent(cloud) == []


def test_the_command_takes_name_and_types_from_the_dataset():
    Path("mon.csv").write_text("price,label\n1.5,a\n2,b\n")
    Path("tue.csv").write_text("price,label,extra\n3,b,x\n")
    flags = {"to_path": "out", "column": "label=category"}
    tfr.convert("mon.csv", **flags)
    with pytest.raises(tfr.InputError, match=r"column 'extra' \(in tue.csv\).*--overwrite.*metadata file"):
        tfr.convert(["mon.csv", "tue.csv"], append=True, **flags)
    done = cli("out/mon.metadata.json", "--only-convert", "--append", "--from-path", "tue.csv")
    assert "No earlier file of the dataset has the column 'extra' (in tue.csv)." in done.stderr
    Path("out/mon.metadata.json").unlink()
    Path("wed.csv").write_text("label,price,extra\nb,4,x\n")
    done = cli("wed.csv", "-o", "out", "--append", "--json")
    assert json.loads(done.stdout)["added"] == ["wed.csv"]
    assert read_rows(name="mon")[2:] == [{"price": 3.0, "label": 1}, {"price": 4.0, "label": 1}]


def test_a_run_without_metadata_keeps_limits_partitions_and_shared_vocabularies():
    def add(number, **cells):
        Path(f"in/day={number}").mkdir(parents=True, exist_ok=True)
        return write_table(f"in/day={number}/part", "jsonl", pa.table(cells))

    columns = ["x=float,max_missing=0", "a=category,fit,unknown=?", "b=category,values_from=#a"]
    tfr.convert(add(1, x=[1], a=["p"], b=["p"]), to_path="out", append=True, column=columns)
    with pytest.raises(tfr.InputError, match="`max_missing` is 0%"):
        tfr.convert(add(2, x=[None], a=["q"], b=["p"]), to_path="out", append=True)
    tfr.convert(add(2, x=[2], a=["q"], b=["p"]), to_path="out", append=True)
    assert read_rows()[1] == {"x": 2, "a": 0, "b": 1, "day": 2}
    with pytest.raises(tfr.StorageError, match="grows by --append"):
        tfr.convert("in", to_path="out")


def test_a_run_without_metadata_guesses_no_quoting_from_a_file_without_quotes_and_needs_no_tokenizer():
    Path("1.tsv").write_text("n\ttext\n1\thello\n")
    Path("2.tsv").write_text('n\ttext\n2\t"say ""hi"""\n')
    for path in ("1.tsv", "2.tsv"):
        tfr.convert(path, to_path="out", append=True)
    assert read_rows()[1]["text"] == 'say "hi"'
    tfr.convert("1.tsv", to_path="ids", append=True, column=f"text=tokens,tokenizer={words()['tokenizer']}")
    shutil.rmtree(words()["tokenizer"])
    assert tfr.convert("2.tsv", to_path="ids", append=True).rows == 2


def test_write_appends_python_data_once():
    options = {"columns": {"label": "category"}, "append": True}
    tfr.write([{"x": 0.5, "label": "a"}, {"x": 1.5, "label": "b"}], "out", **options)
    frame = pd.DataFrame({"x": [2], "label": ["b"]})
    assert [tfr.write(frame, "out", **options).status for _ in range(2)] == ["written", "unchanged"]
    assert tfr.write([], "out", **options).status == "unchanged"
    assert read_rows()[2:] == [{"x": 2.0, "label": 1}]


def test_an_answer_about_a_last_row_holds_for_its_own_append():
    for number, last in enumerate(["c,3", "Total,77", "Total,78", "Total,3"]):
        Path(f"{number}.csv").write_text(f"t,y\na,1\nb,2\n{last}\n")
    options = {"to_path": "out", "append": True}
    tfr.convert("0.csv", **options)
    with pytest.raises(tfr.InputError, match="--no-footer"):
        tfr.convert("1.csv", **options)
    assert tfr.convert("1.csv", footer="", **options).added_rows == 3
    assert tfr.convert("2.csv", footer="Total", **options).added_rows == 2
    assert tfr.convert("3.csv", **options).added_rows == 2
    assert "footer" not in manifest()["growth"]["settings"]["convert"]


def test_a_dataset_that_was_made_without_append_needs_only_the_new_file(cloud):
    Path("mon.csv").write_text("price,label\n1.5,a\n2,b\n")
    options = {"to_path": "out", "destination": f"{cloud.url}/set"}
    tfr.convert("mon.csv", category="label", **options)
    shutil.rmtree("out")
    Path("mon.csv").unlink()
    Path("tue.csv").write_text("price,label\n3,b\n")
    assert tfr.convert("tue.csv", append=True, **options).added_rows == 1
    assert tfr.read_dataframe(f"{cloud.url}/set").to_dict("list") == {
        "price": [1.5, 2, 3],
        "label": ["a", "b", "b"],
    }


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize("held", [bytes, gzip.compress])
@pytest.mark.parametrize("copy", [bytes, bz2.compress, lambda content: gzip.compress(content, 1)])
@pytest.mark.parametrize("first", [True, False])
def test_a_copy_in_another_compression_is_not_added_and_is_unpacked_once(cloud, kind, held, copy, first):
    daily(file_type=kind)
    content = Path(day(1, kind)).read_bytes()
    Path("held").write_bytes(held(content))
    tfr.convert("m.json", from_path="held", only_convert=True, append=first)
    cloud.put("in/copy", copy(content))
    assert (
        append(f"{cloud.url}/in/").notes[-1].startswith("Not added, since the dataset holds the same content")
    )
    cloud.proxy.log.clear()
    assert (append(f"{cloud.url}/in/").status, ids()) == ("unchanged", good_ids(1))
    assert cloud.proxy.requests("download") == []


def test_the_checksum_of_a_file_that_is_hashed_in_pieces_is_that_of_its_object(cloud, monkeypatch):
    monkeypatch.setattr("tfr.inputs.files._PIECE_BYTES", 17)
    tfr.convert(daily(), from_path=day(1), only_convert=True)
    cloud.put("day1.csv", Path("day1.csv").read_bytes())
    assert (append(f"{cloud.url}/day1.csv").status, cloud.proxy.requests("download")) == ("unchanged", [])


def test_a_changed_file_that_a_cell_names_is_noticed_and_one_that_is_gone_is_no_change():
    def add(*days, **options):
        return tfr.convert([f"day{n}/t.csv" for n in days], to_path="out", append=True, **options)

    for number in (1, 2, 3):
        Path(f"day{number}/blobs").mkdir(parents=True)
        Path(f"day{number}/t.csv").write_text(f"f,day\na.bin,{number}\nb.bin,{number}\n")
        for name in "ab":
            Path(f"day{number}/blobs/{name}.bin").write_text(f"{name}{number}")
    add(1, column="f=file,root=day1/blobs", header=True)
    add(2)
    assert [row["f"] for row in read_rows()] == ["a1", "b1", "a2", "b2"]
    Path("day2/blobs/b.bin").write_text("fixed")
    with pytest.raises(tfr.InputError, match=r"A file referenced by day2/t.csv has changed.*`tfr drop .* 2`"):
        add(2)
    cli("drop", "out", "2")
    assert add(2).added_rows == 2
    Path("day2/blobs/a.bin").unlink()
    assert add(2).status == "unchanged"
    assert [row["f"] for row in read_rows()] == ["a1", "b1", "a2", "fixed"]


def test_the_plain_copy_of_a_compressed_file_that_version_2_holds_is_not_added():
    daily()
    Path("day1.csv.gz").write_bytes(gzip.compress(Path(day(1)).read_bytes()))
    append("day1.csv.gz")
    old = manifest() | {"format_version": 2}
    del old["growth"]["files"][0]["unpacked"]
    Path("out", MANIFEST).write_text(json.dumps(old))
    assert [append(path).status for path in ("day1.csv.gz", "day1.csv")] == ["unchanged"] * 2


def test_an_append_that_fails_for_its_input_leaves_no_shard_in_the_bucket(cloud):
    daily()
    append(day(1), cloud=cloud)
    before = remote(cloud).keys()
    Path("big.csv").write_text("t,y\n" + "a,1\n" * 100 + "a,bad\n")
    with pytest.raises(tfr.InputError, match="1 bad row"):
        append("big.csv", cloud=cloud, max_error=0, chunksize=1, delete_after_upload=True)
    assert cloud.proxy.requests("upload", name="add00002")
    assert remote(cloud).keys() == before
    assert append("big.csv", cloud=cloud).rows == 109


def pictures(folder, names, first=0):
    Path(folder).mkdir()
    Path(folder, "t.csv").write_text("image,day\n" + "".join(f"{name}.png,{first}\n" for name in names))
    for width, name in enumerate(names, first + 1):
        Image.new("L", (width, 1)).save(f"{folder}/{name}.png")


def test_tables_that_each_have_images_of_the_same_names_are_not_given_those_of_one():
    pictures("day1", "abc"), pictures("day2", "abc", 10)
    for _ in range(2):  # as a guess, and as an append
        with pytest.raises(tfr.UsageError, match=r"both day1 and day2 have [abc].png"):
            tfr.convert("day*/t.csv", to_path="out", append=True)
        tfr.convert("day1/t.csv", to_path="out", append=True)
    tfr.convert("day2/t.csv", to_path="out", append=True)
    assert len(set(tfr.read_dataframe("out")["image"])) == 6


def test_an_image_that_is_gone_is_no_change_where_another_was_damaged():
    pictures("day1", "abcde")
    Path("day1/a.png").write_bytes(b"damaged")
    tfr.convert("day1/t.csv", to_path="out", append=True, max_error=3)
    Path("day1/b.png").unlink()
    assert tfr.convert("day1/t.csv", to_path="out", append=True, max_error=3).status == "unchanged"
