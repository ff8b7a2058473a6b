"""`tfr.write`, with pandas, polars, DuckDB, Arrow and dicts."""

import os
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tfr
from tests.support.run import manifest, read_rows, rejects, snapshot

ROWS = [
    {"t": f"row {n}", "y": n if n % 5 else None, "x": n / 4, "v": [n, 1], "meta": {"ok": n % 2 == 0}}
    for n in range(50)
]
WANTED = [
    {"t": row["t"], "x": row["x"], "v": row["v"], "meta.ok": row["meta"]["ok"]} | ({"y": n} if n % 5 else {})
    for n, row in enumerate(ROWS)
]
TABLE = pa.Table.from_pylist(ROWS)
SOURCES = {
    "list": lambda: ROWS,
    "generator": lambda: iter(ROWS),
    "table": lambda: TABLE,
    "reader": lambda: TABLE.to_reader(7),
    "pandas": lambda: pd.DataFrame(ROWS).astype({"y": "Int64"}),
    "polars": lambda: pl.DataFrame(ROWS).with_columns(pl.col("t").cast(pl.Categorical)),
    "duckdb": lambda: duckdb.from_arrow(TABLE).filter("true"),
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_every_source_gives_the_same_dataset(make):
    result = tfr.write(make(), "out")
    assert (result.status, result.shards, read_rows()) == ("written", 1, WANTED)
    types = {feature["name"]: feature["type"] for feature in manifest()["features"]}
    assert types == {"t": "str", "y": "int", "x": "float", "v": "int_list", "meta.ok": "bool"}
    assert sorted(os.listdir("out")) == ["data.manifest.json", "data.tfrecord-00000-of-00001.gz", "index"]
    assert tfr.write(make(), "out").status == "unchanged"


@pytest.mark.parametrize("make", [SOURCES["generator"], SOURCES["reader"]])
def test_columns_splits_and_a_pool(make, monkeypatch):
    monkeypatch.setattr("tfr.execution.local.BYTES_PER_WORKER", 1)
    columns = {"meta.ok": "category", "y": {"feature_type": "int", "default": -1}}
    splits = {"fractions": {"train": 0.5, "test": 0.5}}
    result = tfr.write(make(), "out", columns=columns, splits=splits, shuffle=True, max_pool_size=2)
    assert (sum(result.splits.values()), result.notes) == (50, ())
    assert sorted(row["y"] for row in read_rows()) == sorted(row.get("y", -1) for row in WANTED)
    assert manifest()["features"][-1]["values"] == ["false", "true"]


def test_a_list_of_columns_is_all_of_them_and_may_have_tokens():
    column = {
        "name": "t",
        "feature_type": "tokens",
        "tokenizer": "google-bert/bert-base-uncased",
        "length": 4,
    }
    tfr.write([{"t": "hello", "y": 1}], "out", columns=[column])
    assert read_rows() == [
        {"t/input_ids": [101, 7592, 102, 0], "t/attention_mask": [1, 1, 1, 0], "t/token_type_ids": [0] * 4}
    ]


def test_values_of_python_and_numpy():
    def rows():
        row = {
            "b": b"\xff",
            "at": datetime(1970, 1, 2, tzinfo=UTC),
            "day": date(1970, 1, 2),
            "d": Decimal("0.5"),
        }
        for n in range(2):
            row |= {
                "n": np.int16(n),
                "v": np.array([n, np.nan], "f4"),
                "s": np.str_("a"),
                "gap": [pd.NA, 7][n],
            }
            yield row  # the same dict each time

    tfr.write(rows(), "out", columns={"d": "float"})
    first, second = read_rows()
    assert np.isnan([first.pop("v")[1], second.pop("v")[1]]).all()
    assert first == {"b": "\udcff", "at": 86_400_000_000, "day": 86_400_000_000, "d": 0.5, "n": 0, "s": "a"}
    assert second == first | {"n": 1, "gap": 7}


def test_a_bad_row_fails_the_run_unless_it_is_allowed():
    rows, columns = [{"y": "1"}, {"y": "x"}], {"y": "int"}
    with pytest.raises(tfr.InputError, match="data, line 2, column y: 'x' is not an integer"):
        tfr.write(rows, "out", columns=columns)
    assert tfr.write(rows, "out", columns=columns, max_error=1).rows == 1
    assert rejects()[0]["text"] == "{'y': 'x'}"


def failing():
    yield {"y": 1}
    raise FileNotFoundError("mine")


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ([], tfr.InputError, "no rows"),
        (TABLE[:0], tfr.InputError, "no rows"),
        ("data.csv", tfr.UsageError, "Files go to tfr.convert"),
        ({"y": 1}, tfr.UsageError, "a single value, not a column"),
        ({"y": [1], "z": [1, 2]}, tfr.InputError, "'y' has 1 rows, and 'z' has 2"),
        (pd.Series([1]), tfr.UsageError, "one column"),
        ([{"y": 1}, (1,)], tfr.UsageError, "Row 2 is"),
        ([{"y": object()}], tfr.InputError, "Row 1 can't be stored"),
        (failing(), FileNotFoundError, "mine"),
    ],
)
def test_what_cannot_be_written_leaves_nothing(data, error, message):
    with pytest.raises(error, match=message):
        tfr.write(data, "out")
    assert snapshot() == {}


def test_wrong_options_fail_before_a_stream_is_read():
    rows = iter(ROWS)
    with pytest.raises(tfr.UsageError, match="shard_size"):
        tfr.write(rows, "out", shard_size="large")
    assert next(rows) == ROWS[0]


def test_it_uploads_only_to_a_destination(cloud):
    tfr.write(ROWS, "out")
    assert cloud.proxy.log == []
    assert tfr.write(ROWS, "out", destination=f"{cloud.url}/set").uploaded == 1


def test_gaps_and_odd_keys_are_not_changed_in_silence():
    rows = [{"t": "a", "scores": {1: 0.5}, "v": np.ma.array([1, 2], mask=[0, 1])}, {"t": np.nan}]
    notes = tfr.write(rows, "out").notes
    assert read_rows() == [{"t": "a", "scores": '{"1":0.5}', "v": "[1,null]"}, {}]
    assert ["stored as JSON" in note for note in notes] == [True, True]


@pytest.mark.parametrize(
    "keys",
    [
        {"columns": ["t"]},
        {"columns": {"t": float}},
        {"columns": [{"feature_type": "str"}]},
        {"splits": "a=1"},
    ],
)
def test_wrong_arguments_are_usage_errors(keys):
    with pytest.raises(tfr.UsageError, match=next(iter(keys))):
        tfr.write(ROWS, "out", **keys)
