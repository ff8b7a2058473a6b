"""Parquet and Arrow files: casts, nested sources, schemas that differ, and what is read."""

import os
import random
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import tfr
from tests.support.run import convert, metadata, read_rows, rejects
from tests.support.small import watch
from tests.support.tables import write_table
from tfr.inputs.arrow.selection import Selection
from tfr.storage.downloads import Download

BAD, MISSING = "bad", "missing"
DAY = 86_400_000_000
# Values, their type in Arrow, the column's keys, and what each value gives.
CASTS = [
    ([2**63 - 1, 2**63], pa.uint64(), "int", [2**63 - 1, BAD]),
    ([3.0, 1.5, 2.0**62, 2.0**63, np.nan, np.inf], pa.float64(), "int", [3, BAD, 2**62, BAD, MISSING, BAD]),
    ([0.5, 1e39, np.nan, -np.inf], pa.float64(), "float", [0.5, BAD, MISSING, -np.inf]),
    ([np.float16(0.5)], pa.float16(), "float", [0.5]),
    ([True, False], pa.bool_(), "int", [1, 0]),
    ([1, 0, 2], pa.int8(), "bool", [1, 0, BAD]),
    ([Decimal("12.00"), Decimal("0.25"), None], pa.decimal128(9, 2), "int", [12, BAD, MISSING]),
    ([Decimal("0.25"), Decimal(0)], pa.decimal128(38, 18), "float", [0.25, 0]),
    ([Decimal(2**62 + 1), Decimal(10**30)], pa.decimal128(38, 0), "int", [2**62 + 1, BAD]),
    ([Decimal("1.10")], pa.decimal128(9, 2), "str", ["1.10"]),
    ([date(1970, 1, 3), date(1969, 12, 31)], pa.date32(), "timestamp", [2 * DAY, -DAY]),
    ([date(1970, 1, 3)], pa.date64(), "timestamp", [2 * DAY]),
    ([1000, 2**62], pa.timestamp("ms", "Asia/Seoul"), "timestamp", [1_000_000, BAD]),
    ([5000], pa.timestamp("ns"), "timestamp", [5]),
    ([0], pa.timestamp("us", "Asia/Seoul"), "str", ["1970-01-01 00:00:00.000000Z"]),
    ([datetime(2020, 1, 1), None], pa.timestamp("us"), "int", [BAD, MISSING]),
    ([1_700_000_000, None], pa.int64(), "timestamp", [BAD, MISSING]),
    ([12345678901.0, 0.5, np.nan], pa.float64(), "str", ["12345678901", "0.5", MISSING]),
    ([Decimal(0)], pa.decimal128(38, 9), "str", ["0.000000000"]),
    ([2, 0], pa.duration("s"), "int", [2_000_000, 0]),
    ([2000, -1000, 1], pa.duration("ns"), "int", [2, -1, BAD]),
    ([time(1, 2, 3)], pa.time64("us"), "str", ["01:02:03.000000"]),
    ([7, -1], pa.int32(), "str", ["7", "-1"]),
    ([7, 8], pa.int32(), {"feature_type": "category", "values": ["0", "7"]}, [1, BAD]),
    (["b", None, "b"], pa.dictionary(pa.int8(), pa.string()), "str", ["b", MISSING, "b"]),
    ([" 1,234 ", "NA", "x", None], pa.large_string(), "int", [1234, MISSING, BAD, MISSING]),
    (["", None], pa.string_view(), "str", ["", MISSING]),
    (["a", "", None], pa.string(), {"feature_type": "str", "required": True}, ["a", BAD, BAD]),
    ([None, 1], pa.int8(), {"feature_type": "int", "default": 9}, [9, 1]),
    ([None], pa.null(), "float_list", [MISSING]),
    ([b"\xff\0", b"ok"], pa.binary(2), "bytes", ["\udcff\0", "ok"]),
    ([b"\xff", "é".encode()], pa.binary(), "str", [BAD, "é"]),
    ([[1, 2], [3, 4]], pa.list_(pa.int8(), 2), "float_list", [[1, 2], [3, 4]]),
    (
        [[1.0, 2.0], [0.5], [None], [], None],
        pa.list_(pa.float32()),
        "int_list",
        [[1, 2], BAD, BAD, [], MISSING],
    ),
    (
        [[1], [1, 2, 3]],
        pa.large_list(pa.int8()),
        {"feature_type": "int_list", "length": 2, "pad": 0},
        [[1, 0], BAD],
    ),
    ([["a b", ""]], pa.list_(pa.string()), "str_list", [["a b", ""]]),
    (["[1, 2]", "3 4"], pa.string(), "int_list", [[1, 2], [3, 4]]),
    ([[1], None], pa.list_(pa.int8()), "int", [BAD, MISSING]),
    ([[[1]], []], pa.list_(pa.list_(pa.int8())), "int_list", [BAD, []]),
    ([{"a": 1}, None], pa.struct({"a": pa.int8()}), "str", [BAD, MISSING]),
]


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
@pytest.mark.parametrize(("values", "type_", "keys", "wanted"), CASTS, ids=lambda value: str(value)[:20])
def test_casts(kind, values, type_, keys, wanted):
    table = pa.table({"n": range(len(values)), "v": pa.array(values, type_)})
    column = {"name": "v"} | (keys if isinstance(keys, dict) else {"feature_type": keys})
    rows = convert(None, [{"name": "n", "feature_type": "int"}, column], file=write_table("in", kind, table))
    found = {row["n"]: row.get("v", MISSING) for row in rows} | {r["line"] - 1: BAD for r in rejects()}
    assert [found[n] for n in range(len(values))] == wanted


def test_null_values_and_rounding_are_as_for_text():
    table = pa.table(
        {"a": [-999, 2**24 + 1], "b": pa.array([-99.9, 1], "f4"), "c": pa.array([0, 1], "timestamp[ns]")}
    )
    path = metadata(
        None,
        "a:float b:float c:timestamp",
        file=write_table("in", "parquet", table),
        null_values=["-999", "-99.9"],
    )
    notes = tfr.convert(path, only_convert=True).notes
    assert read_rows() == [{"c": 0}, {"a": 2**24, "b": 1, "c": 0}]
    assert "in.parquet, line 2, column a: 16777217 is stored as a nearby number" in notes[0]
    assert "column c: 1970-01-01 00:00:00.000000001 has digits past the microsecond" in notes[1]


NESTED = [
    {"meta": {"lang": "en", "size": {"w": 1}}, "meta.lang": "exact", "boxes": [{"x": 1}, {"x": 2}]},
    {"meta": None, "meta.lang": "wins", "boxes": []},
    {"meta": {"lang": "ko", "size": None}, "meta.lang": None, "boxes": None},
]


@pytest.mark.parametrize("kind", ["parquet", "arrow", "jsonl"])
def test_a_source_may_be_a_path(kind):
    sources = {"lang": ("meta.lang", "str"), "w": ("meta.size.w", "int"), "xs": ("boxes.x", "int_list")}
    columns = [{"name": name, "source": source, "feature_type": t} for name, (source, t) in sources.items()]
    found = convert(None, columns, file=write_table("in", kind, pa.Table.from_pylist(NESTED)))
    assert found == [{"lang": "exact", "w": 1, "xs": [1, 2]}, {"lang": "wins", "xs": []}, {}]


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream", "write_parquet"])
def test_what_polars_writes(write):
    rows = [
        {"a": ["x" * 20], "b": None, "c": "k", "s": {"t": "y"}},
        {"a": None, "b": ["z"], "c": None, "s": None},
    ]
    getattr(pl.DataFrame(rows).cast({"c": pl.Categorical}), write)("in")
    tfr.convert("in", to_path="out", name="data", split="all=1", group_by=["*", "s"])
    assert read_rows() == [{"a": "x" * 20, "c": "k", "s.t": "y"}, {"b": "z"}]


def test_a_source_may_be_a_key_of_a_map():
    table = pa.table({"tags": pa.array([[("a", 1), ("b", 2)], [], None], pa.map_(pa.string(), pa.int8()))})
    assert convert(None, "tags.b:int", file=write_table("in", "parquet", table)) == [{"tags.b": 2}, {}, {}]


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_schemas_that_differ_are_matched_by_name(kind):
    write_table("a", kind, pa.table({"t": ["a"], "y": pa.array([1], "i1"), "z": [0.5]}))
    write_table("b", kind, pa.table({"other": [0], "z": [3], "Y": [2.0], "t": ["b"]}))
    write_table("c", kind, pa.table({"y": ["3"], "z": [4.0]}))
    result = tfr.convert(metadata(None, "t:str y:int z:float", from_path=f"*.{kind}"), only_convert=True)
    assert read_rows() == [{"t": "a", "y": 1, "z": 0.5}, {"t": "b", "y": 2, "z": 3}, {"y": 3, "z": 4}]
    assert result.notes == (
        f"c.{kind} has no column 't', so its value is missing there.",
        f"Only some files have the column 'other' (1 of 3, such as b.{kind}). "
        "Only declared columns are written.",
    )
    with pytest.raises(tfr.InputError, match=r"2 other files have no column 'zz'. Did you mean 'z'"):
        convert(None, "y:int zz:int", from_path=f"*.{kind}")


def test_columns_of_one_type_may_come_from_several():
    table = pa.table({"a": pa.array([1, None], "i1"), "b": ["2", "x"], "c": [3.0, 4.0], "d": [None, 5]})
    assert convert(None, "a:int b:int c:int d:int", file=write_table("in", "parquet", table)) == [
        {"a": 1, "b": 2, "c": 3}
    ]
    assert [(r["line"], r["column"], r["text"]) for r in rejects()] == [
        (2, "b", '{"a":"","b":"x","c":"4","d":"5"}')
    ]


def test_a_folder_from_spark():
    for year, y in [("2023", 1), ("2024", 2), ("__HIVE_DEFAULT_PARTITION__", 3), ("2024/_temporary/0", 4)]:
        os.makedirs(f"in/year={year}")
        write_table(f"in/year={year}/part-0.snappy", "parquet", pa.table({"y": [y]}))
    Path("in/_SUCCESS").touch()
    assert tfr.convert("in", to_path="out", name="data").rows == 3
    assert read_rows() == [{"y": 1, "year": 2023}, {"y": 2, "year": 2024}, {"y": 3}]
    os.rename("in/year=2023", "in/year=2022")
    assert tfr.convert("in", to_path="out", name="data").status == "written"
    os.mkdir("in/_delta_log")
    Path("in/_delta_log/0.json").write_text("{}")
    with pytest.raises(tfr.UsageError, match="Delta or Iceberg"):
        tfr.convert("in", to_path="out")


def test_an_arrow_stream_that_is_cut_between_batches_is_truncated():
    path = Path(write_table("in", "arrows", pa.table({"y": range(10)}), 5))
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(tfr.InputError, match=r"in\.arrows is truncated"):
        convert(None, "y:int", file=str(path))


def test_an_arrow_stream_whose_dictionary_changes_is_read_from_any_row():
    batches = [pa.record_batch({"t": pa.array([f"{n}a", f"{n}b"]).dictionary_encode()}) for n in range(4)]
    path = write_table("in", "arrows", pa.Table.from_batches(batches))
    found = convert(None, "t:str", file=path, batch_size=3, options={"chunksize": 1})
    assert [row["t"] for row in found] == [f"{n}{letter}" for n in range(4) for letter in "ab"]


@pytest.mark.parametrize("kind", ["parquet", "arrow", "arrows"])
@pytest.mark.slow
def test_any_damage_gives_rows_or_a_message(kind):
    table = pa.table({"t": [f"text {n}" for n in range(40)], "y": [[n] * (n % 3) for n in range(40)]})
    content, chance, outcomes = Path(write_table("in", kind, table, 16)).read_bytes(), random.Random(0), set()
    for _ in range(150):
        at = chance.randrange(len(content))
        Path(f"in.{kind}").write_bytes(
            content[:at] + bytes([content[at] ^ 1 << chance.randrange(8)]) + content[at + 1 :]
        )
        try:
            outcomes.add(
                tfr.convert(metadata(None, "t:str y:int_list", file=f"in.{kind}"), only_convert=True).status
            )
        except tfr.InputError as error:
            outcomes.add("refused" if f"in.{kind}" in str(error) else str(error))
    assert outcomes - {"unchanged"} == {"written", "refused"}


def test_a_batch_of_parquet_follows_the_bytes_that_a_dictionary_hides(monkeypatch):
    sizes = watch(monkeypatch, Selection, "_block", lambda block, *_: block.size)
    write_table("large", "parquet", pa.table({"t": ["x" * 100_000] * 300}))
    assert tfr.convert(metadata(None, "t:str", file="large.parquet"), only_convert=True).rows == 300
    assert max(sizes) < 6 << 20  # the budget and a row
    sizes.clear()
    write_table("small", "parquet", pa.table({"t": ["x"] * 100_000}))
    tfr.convert(metadata(None, "t:str", file="small.parquet", num_shards=1), only_convert=True)
    assert len(sizes) < 8


def wide_object(cloud, kind):
    noise = [random.Random(n).randbytes(2000) for n in range(3000)]
    table = pa.table({"y": range(3000), "inner": [{"noise": n, "z": 1} for n in noise[::-1]], "noise": noise})
    cloud.put(f"in.{kind}", content := Path(write_table("in", kind, table, 1500)).read_bytes())
    return f"{cloud.url}/in.{kind}", len(content)


@pytest.mark.parametrize(("kind", "columns"), [("parquet", "y:int inner.z:int"), ("arrow", "y:int")])
def test_only_the_needed_columns_are_downloaded(cloud, monkeypatch, kind, columns):
    url, size = wide_object(cloud, kind)
    fetched = watch(monkeypatch, Download, "_fetch_at_least", lambda result, *_: len(result))
    assert len(convert(None, columns, file=url, options={"max_pool_size": 1})) == 3000
    assert 0 < sum(fetched) < size / 5


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_a_damaged_download_of_some_columns_never_changes_a_row(cloud, kind):
    url, _ = wide_object(cloud, kind)
    options = {"force": True, "max_pool_size": 1}  # test_downloads.py has the pool, which is slow to start
    wanted = convert(None, "y:int", file=url, num_shards=1, options=options)
    downloads, failures = len(cloud.proxy.requests("download")), 0
    for nth in range(downloads):
        cloud.proxy.fail(*[None] * nth, "corrupt_reply", kind="download")
        try:
            assert convert(None, "y:int", file=url, num_shards=1, options=options) == wanted
        except tfr.TfrError:
            failures += 1
    assert failures >= downloads / 2


def test_a_path_goes_on_inside_a_map_and_a_key_that_no_row_has_is_a_warning():
    kind = pa.map_(pa.string(), pa.struct({"x": pa.int8()}))
    path = write_table("in", "parquet", pa.table({"m": pa.array([[("k", {"x": 1})]], kind)}))
    result = tfr.convert(metadata(None, "m.k.x:int m.typo.x:int", file=path), only_convert=True)
    assert read_rows() == [{"m.k.x": 1}]
    assert result.notes[0].startswith("No row has a value for m.typo.x")


def test_a_name_in_another_case_is_not_taken_from_its_own_column():
    write_table("a", "parquet", pa.table({"x": [1], "X": [100]}))
    write_table("b", "parquet", pa.table({"x": [2]}))
    assert convert(None, "x:int X:int", from_path="*.parquet") == [{"x": 1, "X": 100}, {"x": 2}]


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_tiny_batches_are_joined(monkeypatch, kind):
    rows = watch(monkeypatch, Selection, "_block", lambda block, *_: len(block))
    found = convert(
        None, "y:int", file=write_table("in", kind, pa.table({"y": range(1500)}), 3), num_shards=1
    )
    assert ([row["y"] for row in found], len(rows) <= 2) == (list(range(1500)), True)
