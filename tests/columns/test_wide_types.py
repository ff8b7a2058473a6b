"""The types `float64`, `json` and `array`, from cells and values to readers and reports."""

import json
import struct
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import tfr
from tests.support.run import cli, convert, read_rows, rejects
from tests.support.tables import write_table

GRID = {"name": "v", "feature_type": "array", "dtype": "uint8", "shape": [2, 2]}


def stored(value):
    return value.decode(errors="surrogateescape")


def test_float64_is_eight_little_endian_bytes():
    rows = convert("a,1700000007.25\nb,\nc,1e300\nd,1e400\ne,#DIV/0!\n", "t:str v:float64")
    assert [row.get("v") for row in rows] == [
        stored(struct.pack("<d", 1700000007.25)),
        None,
        stored(struct.pack("<d", 1e300)),
        None,
    ]
    assert rejects()[0]["reason"] == "'1e400' is too large for float64"


def test_bool_takes_floats():
    assert convert("a,1.0\nb,0.0\nc,0.5\n", "t:str v:bool") == [{"t": "a", "v": 1}, {"t": "b", "v": 0}]


def test_spreadsheet_errors_are_bad_where_null_values_are_declared():
    assert convert("a,#REF!\nb,1\n", null_values=["-"]) == [{"t": "b", "y": 1}]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_wrong_shape_or_number_is_a_bad_row(kind):
    values = [
        [[1, 2], [3, 4]],
        [[1, 2], [3]],
        [[1, 2]],
        [[1, 2], [3, 256]],
        [[1, 2], [3, None]],
        [[0.5, 1], [2, 3]],
        None,
    ]
    file = write_table("in", kind, pa.table({"n": range(7), "v": values}))
    rows = convert(None, [{"name": "n", "feature_type": "int"}, GRID], file=file, skip_header=kind == "csv")
    assert rows == [{"n": 0, "v": "\1\2\3\4"}, {"n": 6}]
    wanted = ["`shape` [2, 2]", "`shape` [2, 2]", "can't hold 256", "an item is missing", "can't hold 0.5"]
    assert [words in reject["reason"] for words, reject in zip(wanted, rejects(), strict=True)] == [True] * 5


def test_large_integers_stay_exact_in_an_array():
    rows = [{"v": [2**64 - 1, 1]}, {"v": [2**53 + 1, 2.0]}, {"v": [2**63, -1]}]
    tfr.write(rows, "out", columns={"v": GRID | {"dtype": "uint64", "shape": [2]}}, max_error=1)
    assert [array.tolist() for array in tfr.read_dataframe("out")["v"]] == [[2**64 - 1, 1], [2**53 + 1, 2]]


def test_json_is_compact_text():
    assert convert('a,"{""k"": [1, null, ""é""]}"\nb,{oops\nc,\n', "t:str v:json") == [
        {"t": "a", "v": '{"k":[1,null,"é"]}'},
        {"t": "c"},
    ]
    columns = {
        "map": pa.array([[("a", Decimal("1.10"))]], pa.map_(pa.string(), pa.decimal128(3, 2))),
        "pairs": pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8())),
        "blobs": [[b"\xff"]],
        "times": pa.array([[1, None]], pa.list_(pa.timestamp("ns"))),
    }
    tfr.write(pa.table(columns), "out")
    assert {name: json.loads(text) for name, text in read_rows()[0].items()} == {
        "map": {"a": "1.10"},
        "pairs": [[1, 2]],
        "blobs": [{"base64": "/w=="}],
        "times": ["1970-01-01 00:00:00.000000001", None],
    }


@pytest.fixture
def dataset():
    rows = [{"f": 1700000007.25 + n, "j": [n, None], "a": np.full((2, 2), n, "u1")} for n in range(200)]
    tfr.write([*rows, {"j": {}}], "out", index=True)
    return rows


def test_gaps_are_filled_alike_in_all_readers(dataset):
    with pytest.raises(tfr.UsageError, match=r"defaults={'a': 0}"):
        tfr.batches("out", 1)
    with pytest.raises(tfr.UsageError, match="uint8 holds"):
        tfr.batches("out", 1, defaults={"a": -1})
    defaults = {"a": [7, 8]}
    [batch], [loaded] = (
        tfr.batches("out", 201, defaults=defaults),
        tfr.load("out", batch_size=201, defaults=defaults),
    )
    rows = [{name: np.asarray(tensors[name])[-1] for name in tensors} for tensors in (batch, loaded)]
    for row in (*rows, tfr.source("out", defaults=defaults)[-1]):
        assert (np.isnan(row["f"]), row["f"].dtype, row["j"], row["a"].tolist()) == (
            True,
            np.float64,
            b"{}",
            [[7, 8]] * 2,
        )
    assert tfr.read_arrow("out").read_all().to_pylist()[-2:] == [
        {"f": 1700000206.25, "j": b"[199,null]", "a": [199] * 4},
        {"f": None, "j": b"{}", "a": None},
    ]
    assert str(tfr.read_dataframe("out")["f"].dtype) == "Float64"


def test_reports_show_the_numbers(dataset):
    import tensorflow as tf

    first = {"f": 1700000007.25, "a": [[0, 0], [0, 0]]}
    assert json.loads(cli("cat", "out", "-n", 1).stdout) == first | {"j": "[0,null]"}
    assert json.loads(cli("cat", "out", "-n", 1, "--decode").stdout) == first | {"j": [0, None]}
    for flags in ((), ("--all",)):
        facts = json.loads(cli("inspect", "out", "--json", "--html", "page.html", *flags).stdout)
        ranges = {
            feature["name"]: feature["range"] and (feature["range"]["min"], feature["range"]["max"])
            for feature in facts["features"]
        }
        assert ranges == {"f": (1700000007.25, 1700000206.25), "j": None, "a": (0, 199)}
    assert "array (uint8 [2, 2])" in Path("page.html").read_text()
    exec(facts["feature_spec"], page := {"tf": tf})
    assert page["feature_spec"] == tfr.feature_spec("out")


def test_diff_and_joins_know_the_dtype(dataset):
    tfr.write([row | {"f": row["f"] * 2, "a": row["a"].astype("i2")} for row in dataset], "new")
    findings = json.loads(cli("diff", "out", "new", "--json", "--html", "page.html").stdout)["findings"]
    assert {("a", "retyped"), ("f", "shift")} <= {
        (finding["feature"], finding["check"]) for finding in findings
    }
    with pytest.raises(tfr.UsageError, match=r"uint8 \[2, 2\].*int16 \[2, 2\]"):
        tfr.read_dataframe(["out", "new"])


def test_float64_decides_splits_as_float_does():
    rows = [{"x": n / 4} for n in range(100)]
    for splits in (
        {"fractions": {"a": 0.5, "b": 0.5}, "group_by": "x"},
        {"column": "x", "until": {"a": 7.3, "b": None}},
    ):
        for kind in ("float", "float64"):
            tfr.write(rows, kind, columns={"x": kind}, splits=splits)
        assert (
            tfr.read_dataframe("float", "a")["x"].tolist() == tfr.read_dataframe("float64", "a")["x"].tolist()
        )
