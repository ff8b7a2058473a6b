import json
import random
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import tfr
from tests.support.run import bad_lines, cli, convert, manifest, metadata, read_rows, rejects
from tests.support.small import small_blocks
from tests.support.tables import write_table
from tests.support.words import words
from tfr.stages.grouping import stage

HISTORY = "user:str time:int_list item:str_list"


def events(count=4000):
    chance = random.Random(0)
    return [
        {
            "user": f"u{int(chance.paretovariate(0.4)) % 300}",
            "time": chance.randrange(-50, 50),
            "item": f"i{n}",
        }
        for n in range(count)
    ]


def histories(rows):
    """Python's sort is stable, and its dicts keep their order."""
    groups = defaultdict(list)
    for row in rows:
        groups[row["user"]].append(row)
    ordered = ((user, sorted(history, key=lambda row: row["time"])) for user, history in groups.items())
    return [
        {"user": user} | {key: [row[key] for row in history] for key in ("time", "item")}
        for user, history in ordered
    ]


def grouped(content, columns=HISTORY, **keys):
    tfr.convert(metadata(content, columns, **{"record_per": "user"} | keys), only_convert=True)
    return records()


def records():
    return tfr.read_arrow("out").read_all().to_pylist()


def reasons():
    return {reject["line"]: reject["reason"] for reject in rejects()}


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "arrow"])
def test_rows_join_wherever_they_stand(kind, monkeypatch):
    rows = events()
    parts = zip("ab", (rows[:1500], rows[1500:]), strict=True)
    files = [write_table(name, kind, pa.Table.from_pylist(part), 300) for name, part in parts]
    monkeypatch.setattr("tfr.stages.shuffle.spiller.SPILL_BYTES", 20_000)
    options = {"to_path": "out", "name": "data", "record_per": "user", "order_by": "time"}
    with small_blocks(chunk=3000, stretch=9000, spacing=2000, run_up=500):
        result = tfr.convert(files, **options)
    wanted = histories(rows)
    assert records() == wanted
    assert read_rows()[0] == wanted[0]
    assert (result.rows, result.source_rows, result.rejected) == (len(wanted), len(rows), 0)
    assert tfr.convert(files, **options).status == "unchanged"


def test_a_dataframe_keeps_its_types():
    times = pd.to_datetime(["2024-03-01", "2024-01-01", "2024-02-01"], utc=True)
    frame = pd.DataFrame({"user": [7, 7, 8], "time": times, "ok": [True, False, True], "x": [0.5, 1.5, 2.5]})
    tfr.write(frame, "out", record_per="user", order_by="time")
    assert records() == [
        {"user": 7, "time": [times[1], times[0]], "ok": [False, True], "x": [1.5, 0.5]},
        {"user": 8, "time": [times[2]], "ok": [True], "x": [2.5]},
    ]
    assert tfr.read_dataframe("out").to_dict("records") == records()
    assert json.loads(cli("cat", "out", "--decode", "-n", 1).stdout)["time"][0] == "2024-01-01T00:00:00Z"
    assert next(iter(tfr.load("out")))["ok"].numpy().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("int", ["-9223372036854775808", "-1", "9", "10", "9223372036854775807"]),
        ("float", ["-inf", "-2.5", "-1", "0.25", "3e9"]),
        ("float64", ["-1e300", "-1", "1700000000.25", "1700000000.5", "1e300"]),
        ("timestamp", ["1969-01-01", "2024-01-01T05:00:00+09:00", "2024-01-01", "2024-01-02", "2025-01-01"]),
    ],
)
def test_the_order_is_by_value_and_its_column_need_not_be_written(kind, cells):
    columns = [{"name": "user", "feature_type": "int"}, {"name": "time", "feature_type": kind, "skip": True}]
    columns.append({"name": "item", "feature_type": "int_list"})
    content = "".join(f"1,{cells[n]},{n}\n" for n in (3, 0, 4, 2, 1))
    assert grouped(content, columns, order_by="time") == [{"user": 1, "item": [0, 1, 2, 3, 4]}]


def test_length_shapes_the_lists():
    item = {"name": "item", "feature_type": "category_list", "fit": True, "length": 2, "pad": -1}
    columns = [{"name": "user", "feature_type": "str"}, item]
    content = "a,x\nb,y\na,y\na,z\n"
    assert grouped(content, columns) == [{"user": "b", "item": ["y", None]}]
    assert "`truncate` would cut it" in reasons()[1]
    item["truncate"] = "start"
    assert grouped(content, columns)[0] == {"user": "a", "item": ["y", "z"]}
    assert manifest()["truncated"] == {"item": 1}


def test_a_bad_row_rejects_its_group_and_comes_first():
    content = "a,1,x\nb,2,y\na,soon,z\n,3,x\nc,,x\nc,4,y\nd,5\ne,,\n"
    assert grouped(content, order_by="time") == [
        {"user": "b", "time": [2], "item": ["y"]},
        {"user": "e", "time": [], "item": []},
    ]
    assert bad_lines() == [3, 4, 5, 7, 1, 6]
    assert "'soon' is not an integer" in reasons()[3]
    assert "the value is missing" in reasons()[5]
    assert reasons()[1] == "another row with this 'user' is bad"
    assert rejects()[-1]["text"] == "c,4,y"
    assert [manifest()[key] for key in ("rows", "source_rows", "rejected")] == [2, 2, 6]


def test_default_fills_an_item():
    columns = [{"name": "user", "feature_type": "str"}, {"name": "item", "feature_type": "str_list"}]
    columns.append({"name": "stars", "feature_type": "int_list", "default": -1})
    assert grouped("a,x y,\na,z,4\n", columns) == [{"user": "a", "item": ["x y", "z"], "stars": [-1, 4]}]


def test_other_columns_have_to_agree():
    content = "a,30,x\nb,40,x\na,30.0,y\nb,41,y\nc,,x\nc,,y\nd,,x\nd,0,y\n"
    assert grouped(content, "user:str age:float item:str_list") == [
        {"user": "a", "age": 30, "item": ["x", "y"]},
        {"user": "c", "age": None, "item": ["x", "y"]},
    ]
    assert [(reject["line"], reject["column"]) for reject in rejects()] == [
        (4, "age"),
        (8, "age"),
        (2, None),
        (7, None),
    ]
    assert reasons()[4].endswith("give it the type float_list")
    assert manifest()["missing"] == {"age": 1}
    Path("data.csv").write_text("user,age,item\n" + content)
    failed = cli("data.csv", "-o", "other", "--record-per", "user", "--column", "age=float", code=1)
    assert "data.csv, line 5" in failed.stderr


def test_keys_with_one_hash_stay_apart():
    assert len(grouped("".join(f"{n},1,x\n" for n in ("plumless", "buckeroo", "1371838", "2000402")))) == 4


def test_a_group_past_the_limit_is_bad_and_is_not_held(monkeypatch):
    held = []
    original = stage._records
    monkeypatch.setattr(stage, "_records", lambda job, rows: held.append(rows.nbytes) or original(job, rows))
    monkeypatch.setattr(stage, "MAX_ROW_BYTES", 20_000)
    monkeypatch.setattr("tfr.stages.shuffle.spiller._MAX_BINS", 8)
    content = "".join(f"{'bot' if n % 10 else n},{n},x\n" for n in range(3000))
    assert len(grouped(content, max_error=-1)) == 300
    assert bad_lines() == [n + 1 for n in range(3000) if n % 10]
    assert "the limit for a record" in reasons()[2]
    assert max(held) < 20_000


def test_a_group_is_never_divided_between_splits():
    content = "".join("{user},{time},{item}\n".format(**row) for row in events())
    top = {"splits": {"fractions": {"train": 0.7, "test": 0.3}}}
    found = grouped(content, order_by="time", shuffle=True, top=top)
    assert sorted(found, key=str) == sorted(histories(events()), key=str)
    before = {row["user"] for row in read_rows(split="test")}
    assert 0.2 < len(before) / len(found) < 0.4
    grouped(content + "u1,5,new\n", top=top)
    assert {row["user"] for row in read_rows(split="test")} == before

    columns = "user:str fold:str item:str_list"
    assert len(grouped("a,train,x\nb,test,x\na,test,y\n", columns, top={"splits": {"column": "fold"}})) == 1
    Path("train.csv").write_text("user,item\na,x\nb,x\n")
    Path("test.csv").write_text("user,item\nc,x\na,y\n")
    failed = cli("train.csv", "test.csv", "-o", "named", "--record-per", "user", code=1)
    assert "test.csv, line 3" in failed.stderr
    assert "a group is never divided" in failed.stderr


def test_stratify_keeps_groups_whole():
    content = "".join(f"u{n % 100},{n % 100 < 20},i{n}\n" for n in range(400))
    top = {"splits": {"fractions": {"train": 0.75, "test": 0.25}, "stratify": "paid"}}
    assert len(grouped(content, "user:str paid:bool item:str_list", top=top)) == 100
    assert sorted(row["paid"] for row in read_rows(split="test")) == [0] * 20 + [1] * 5


def test_duplicates_go_before_rows_are_grouped():
    assert grouped("a,1,x\na,2,x\na,1,x\n", dedup=True) == [{"user": "a", "time": [1, 2], "item": ["x", "x"]}]
    assert [manifest()[key] for key in ("rows", "source_rows", "duplicates")] == [1, 2, 1]


def test_like_groups_as_its_dataset_did():
    Path("a.csv").write_text("user,time,item\na,2,x\na,1,y\n")
    Path("b.csv").write_text("user,time,item\nb,9,x\nb,3,y\n")
    tfr.convert("a.csv", to_path="first", record_per="user", order_by="time", category="item")
    tfr.convert("b.csv", to_path="out", like="first")
    assert records() == [{"user": "b", "time": [3, 9], "item": ["y", "x"]}]
    tfr.write(pd.read_csv("b.csv"), "written", like="first")
    assert tfr.read_arrow("written").read_all().to_pylist() == records()


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        (HISTORY, {"record_per": None, "order_by": "time"}, "Add --record-per"),
        (HISTORY, {"order_by": "item"}, "text would put 10 before 9"),
        (HISTORY, {"record_per": "time"}, "collects an item from each row"),
        (HISTORY, {"record_per": "nobody"}, "'nobody'"),
        (HISTORY, {"top": {"splits": {"column": "time", "until": {"a": 5, "b": None}}}}, "decide its split"),
        (None, {}, "can't go with the tokens"),
    ],
)
def test_settings_that_make_no_sense_are_refused(columns, keys, message):
    with pytest.raises(tfr.UsageError, match=message):
        grouped("a,1,x\n", columns or [{"name": "user", "feature_type": "str"}, words()], **keys)


def test_nothing_but_bad_groups_is_a_failure():
    with pytest.raises(tfr.InputError):
        convert("a,1\na,2\n", record_per="t", max_error=-1)
    with pytest.raises(tfr.InputError):
        convert(",1\n,2\n", record_per="t", max_error=-1)
    assert not Path("out/data.manifest.json").exists()


def test_a_misspelt_flag_gets_the_name():
    Path("a.csv").write_text("User,Time\na,1\n")
    for key, name in (("user", "User"), ("User", "Time")):
        with pytest.raises(tfr.UsageError, match=f"unknown column '{name.lower()}'. Did you mean '{name}'"):
            tfr.convert("a.csv", to_path="out", record_per=key, order_by="time")


def test_only_rows_of_one_group_are_duplicates_and_their_time_counts():
    columns = [{"name": name, "feature_type": "int", "skip": True} for name in ("user", "time")]
    columns.append({"name": "item", "feature_type": "str_list"})
    content = "1,10,x\n1,20,y\n1,30,x\n1,30,x\n2,10,x\n"
    assert grouped(content, columns, order_by="time", dedup=True) == [{"item": [*"xyx"]}, {"item": ["x"]}]
    assert grouped(content, columns, order_by="time", dedup="item") == [{"item": [*"xy"]}, {"item": ["x"]}]
    with pytest.raises(tfr.UsageError, match="would keep only the first row of each"):
        grouped(content, columns, dedup="user")


def test_a_guessed_list_is_not_left_whole_beside_one_that_is_cut():
    Path("a.csv").write_text("user,item,stars\na,1,5\na,2,4\n")
    with pytest.raises(tfr.UsageError, match="would not line up with the whole lists of stars"):
        tfr.convert("a.csv", to_path="out", record_per="user", column="item=int_list,length=1,truncate=start")
