import json
import random
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest

import tfr
from tests.support.run import bad_lines, cli, convert, manifest, metadata, read_rows, snapshot
from tests.support.small import small_blocks
from tests.support.tables import example, write_records, write_table
from tests.support.words import words
from tfr.dataset.find import find_dataset
from tfr.reports.inspect.inspection import inspect


def repeated(count=3000):
    chance = random.Random(0)
    return [(f"text {chance.randrange(count // 6)}", chance.randrange(3)) for _ in range(count)]


def pairs(rows):
    return [(row["t"], row["y"]) for row in rows]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "arrow", "tfrecord"])
def test_the_first_of_equal_rows_stays_across_files(kind, monkeypatch):
    rows = repeated()
    tables = [
        pa.table(dict(zip("ty", zip(*part, strict=True), strict=True))) for part in (rows[:900], rows[900:])
    ]
    files = [write_table(name, kind, table, 200) for name, table in zip("ab", tables, strict=True)]
    monkeypatch.setattr("tfr.stages.shuffle.row_flags._WINDOW", 170)
    with small_blocks(chunk=3000, stretch=9000, spacing=2000, run_up=500):
        result = tfr.convert(files, to_path="out", name="data", dedup=True, batch_size=100)
    wanted = list(dict.fromkeys(rows))
    assert pairs(read_rows()) == wanted
    assert (result.rows, result.duplicates) == (len(wanted), len(rows) - len(wanted))
    assert manifest()["duplicates"] == result.duplicates
    assert tfr.convert(files, to_path="out", name="data", dedup=True, batch_size=100).status == "unchanged"


def test_values_count_and_not_their_spelling_or_skipped_columns():
    columns = [{"name": "t", "feature_type": "str"}, {"name": "y", "feature_type": "float"}]
    columns.append({"name": "id", "feature_type": "int", "skip": True})
    rows = convert('a,5,1\n"a",5.0,2\nA,5,3\na,,4\na,NA,5\na,0,6\n', columns, dedup=True)
    assert rows == [{"t": "a", "y": 5}, {"t": "A", "y": 5}, {"t": "a"}, {"t": "a", "y": 0}]


def test_a_border_between_cells_counts():
    assert len(convert("ab,c\na,bc\n,abc\nabc,\n", "t:str u:str", dedup=True)) == 4
    assert len(convert("ab,c\na,bc\n,abc\nabc,\n", "t:str u:str", dedup=["t", "u"])) == 4


def test_by_columns_that_need_not_be_written():
    keys = {"skip_header": True, "match_header": "name", "dedup": "url"}
    rows = convert("url,t,y\nx,bad,no\nx,a,1\nz,b,2\nx,c,3\n,d,4\n,e,5\n", **keys)
    assert [row["t"] for row in rows] == ["a", "b", "d", "e"]
    assert (bad_lines(), manifest()["duplicates"]) == ([2], 1)
    assert [row["t"] for row in convert("a,7\nb,+7\nc,8\nd,\ne,\n", dedup=["y"])] == ["a", "c", "d", "e"]


def test_each_of_equal_bad_rows_is_rejected():
    convert("a,x\na,x\na,1\na,1\n", dedup=True)
    assert [manifest()[key] for key in ("rows", "rejected", "duplicates")] == [1, 2, 1]


def test_files_count_by_their_content():
    for name, content in {"a": "same", "b": "same", "c": "other"}.items():
        Path(name).write_text(content)
    assert [row["y"] for row in convert("a,1\nb,2\nc,3\n", "t:file y:int", dedup="t")] == [1, 3]


def test_a_row_of_the_first_split_is_in_no_other():
    Path("train.csv").write_text("t,y\na,1\nb,2\n")
    Path("test.csv").write_text("t,y\nb,2\nc,3\n")
    arguments = ["train.csv", "test.csv", "-o", "out", "--name", "data"]
    cli(*arguments)
    facts = json.loads(cli("inspect", "out", "--all", "--json").stdout)
    assert (facts["in_several_splits"], [warning["kind"] for warning in facts["warnings"]]) == (
        1,
        ["split_overlap"],
    )
    assert "Dropped 1 duplicate." in cli(*arguments, "--dedup").stdout
    assert [pairs(read_rows(split=split)) for split in ("train", "test")] == [
        [("a", 1), ("b", 2)],
        [("c", 3)],
    ]
    assert json.loads(cli("inspect", "out", "--all", "--json").stdout)["in_several_splits"] == 0


def test_a_large_overlap_is_estimated(monkeypatch):
    for name, start in (("train", 0), ("test", 12_000)):
        Path(f"{name}.csv").write_text("y\n" + "".join(f"{n}\n" for n in range(start, start + 20_000)))
    tfr.convert(["train.csv", "test.csv"], to_path="out")
    monkeypatch.setattr("tfr.reports.inspect.overlap.MOST_HASHES", 6000)
    facts = inspect(find_dataset("out"), every_row=True).facts
    assert facts.in_several_splits == pytest.approx(8000, rel=0.1)
    assert any("has about " in warning.message for warning in facts.warnings)


def test_counting_and_packing_see_only_the_rows_that_stay():
    fitted = {"name": "t", "feature_type": "category", "fit": {"min_count": 2}, "unknown": "?"}
    convert("a,1\na,1\na,1\nb,1\nb,2\n", [fitted, {"name": "y", "feature_type": "int"}], dedup=True)
    assert tfr.vocabulary("out", "t") == ["?", "b"]

    splits = {"fractions": {"train": 0.5, "test": 0.5}, "stratify": "y"}
    convert("same,1\n" * 500 + "".join(f"{n},1\n" for n in range(99)), dedup=True, top={"splits": splits})
    assert [len(read_rows(split=split)) for split in ("train", "test")] == [50, 50]

    column = words(pack="concat", length=4, outputs={"input_ids": "ids"})
    assert convert("5 6\n5 6\n7 8\n5 6\n", [column], dedup=True) == [{"ids": [5, 6, 7, 8]}]
    assert [manifest()[key] for key in ("source_rows", "duplicates")] == [2, 2]


def test_a_shuffle_has_the_same_rows():
    rows = repeated()
    shuffled = pairs(convert("".join(f"{t},{y}\n" for t, y in rows), dedup=True, shuffle=True))
    assert Counter(shuffled) == Counter(set(rows))
    assert shuffled != list(dict.fromkeys(rows))


def test_records_that_pass_through_keep_their_counts():
    tfr.write([{"t": "a"}, {"t": "a"}, {"t": "b", "y": 1}, {"t": "a"}], "first")
    tfr.convert("first", to_path="out", name="data", dedup=True)
    assert (read_rows(), manifest()["missing"]) == ([{"t": "a"}, {"t": "b", "y": 1}], {"y": 1})
    write_records("a.tfrecord", [example({"t": text, "y": n}) for n, text in enumerate("aba")])
    tfr.convert("a.tfrecord", to_path="out", name="data", dedup_by="t")
    assert pairs(read_rows()) == [("a", 0), ("b", 1)]


def test_a_guess_that_widens_keeps_the_rows_apart(monkeypatch):
    monkeypatch.setattr("tfr.inference.draft.SAMPLE_BYTES", 200)
    Path("data.csv").write_text("y\n" + "".join(f"{n % 90}\n" for n in range(900)) + "007\n7\n")
    tfr.convert("data.csv", to_path="out", dedup=True)
    assert [row["y"] for row in read_rows()] == [*map(str, range(90)), "007"]


@pytest.mark.parametrize("keys", [{"dedup": True}, {"record_per": "t"}])
def test_an_append_is_refused(keys):
    convert("a,1\n", **keys)
    before = snapshot()
    Path("more.csv").write_text("a,1\n")
    for arguments in (["m.json", "--only-convert", "--from-path", "more.csv"], ["more.csv", "-o", "out"]):
        assert f"--append can't go with `{next(iter(keys))}`" in cli(*arguments, "--append", code=2).stderr
    assert snapshot() == before


def test_an_unknown_column_is_named():
    metadata("t,y\na,1\n", skip_header=True)
    assert "'uid'" in cli("m.json", "--only-convert", "--dedup-by", "uid", code=1).stderr
