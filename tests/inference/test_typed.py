"""The columns that `tfr init` chooses for Parquet, Arrow and JSON Lines."""

import json
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

import tfr
from tests.support.run import read_rows
from tests.support.tables import write_table


def infer(pattern, **options):
    """Convert with guessed types. Return each column's type and length, and the notes."""
    result = tfr.convert(pattern, to_path="out", name="data", **options)
    columns = json.loads(Path("out/data.metadata.json").read_text())["columns"]
    return {c["name"]: f"{c['feature_type']}{c.get('length', '')}" for c in columns}, " ".join(result.notes)


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_types_follow_the_schema(kind):
    columns = {
        "int": pa.array([1], pa.uint16()),
        "float": pa.array([Decimal("1.5")]),
        "bool": [True],
        "timestamp": pa.array([0], pa.date32()),
        "bytes": [b"a"],
        "str": pa.array(["007"]).dictionary_encode(),
        "float_list2": pa.array([[1, 2]], pa.list_(pa.float32(), 2)),
        "str_list": [["a"]],
    }
    others = {
        "id": pa.array([Decimal(1)], pa.decimal128(38, 0)),
        "a": [{"b": {"c": 1}, "d": [{"e": True}]}],
        "none": [None],
        "grid": [[[1]]],
        "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
    }
    types, notes = infer(write_table("in", kind, pa.table(columns | others)))
    assert types == {name: name for name in columns} | {
        "id": "int",
        "a.b.c": "int",
        "a.d.e": "int_list",
        "none": "str",
        "grid": "array",
        "map": "json",
    }
    assert "'map' is stored as JSON text" in notes


def test_all_schemas_count():
    write_table("a", "parquet", pa.table({"x": [1], "y": [None], "z": [1]}))
    write_table("b", "parquet", pa.table({"x": [0.5], "y": [1], "z": ["a"], "new": [True]}))
    assert infer("*.parquet")[0] == {"x": "float", "y": "int", "z": "str", "new": "bool"}


@pytest.mark.parametrize(
    ("values", "types"),
    [
        ([1, None], {"v": "int"}),
        ([1, 0.5], {"v": "float"}),
        ([1, 2**64], {"v": "str"}),
        ([1, "a"], {"v": "str"}),
        (["1", "2"], {"v": "str"}),
        ([True], {"v": "bool"}),
        (["2024-01-02", "2024-01-02T03:04:05Z"], {"v": "timestamp"}),
        (["2024-02-30"], {"v": "str"}),
        ([[], [1], None], {"v": "int_list"}),
        ([[1], [0.5]], {"v": "float_list"}),
        ([[]], {"v": "str_list"}),
        ([None, {"a": 1}, {"b": {"c": "x"}}], {"v.a": "int", "v.b.c": "str"}),
        ([[], [{"role": "user"}, {"role": "bot"}]], {"v.role": "str_list"}),
        (
            ["2024-01-02 03:04:05 UTC", "2024-01-02T03:04:05+0100", "2024-01-02 03:04:05+00"],
            {"v": "timestamp"},
        ),
        ([[[1]]], {"v": "array"}),
        ([[[1]], [[1, 2]]], {"v": "json"}),
        ([[1, None]], {"v": "json"}),
        ([{str(n): n} for n in range(1001)], {"v": "json"}),
        ([{}], {"v": "json"}),
        ([{"a": 1}, "x"], {"v": "json"}),
        ([{"a": [[1], 2], "b": 1}], {"v.a": "json", "v.b": "int"}),
        ([1700000007.25], {"v": "float64"}),
        ([2**24 + 1, 0.5], {"v": "float64"}),
        ([1e-50], {"v": "float64"}),
        ([2**53 + 1, 0.5], {"v": "str"}),
        ([[1700000007.25, 1]], {"v": "array"}),
        ([[1700000007.25], []], {"v": "json"}),
        (["a b", ["c"]], {"v": "str_list"}),
        (["14/03/2024", "", "01/04/2024"], {"v": "timestamp"}),
        (["01/04/2024"], {"v": "str"}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_types_follow_the_values_of_json(values, types):
    Path("in.jsonl").write_text("".join(json.dumps({"n": n, "v": v}) + "\n" for n, v in enumerate(values)))
    found, notes = infer("in.jsonl")
    assert found == {"n": "int"} | types
    assert ("is stored as JSON text" in notes) == ("json" in types.values())


def test_objects_of_a_list_that_differ_in_their_keys_stay_together():
    Path("in.jsonl").write_text('{"turns": [{"role": "user"}, {"role": "tool", "name": "clock"}]}')
    assert infer("in.jsonl")[0] == {"turns": "json"}
    assert read_rows() == [{"turns": '[{"role":"user"},{"role":"tool","name":"clock"}]'}]


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
@pytest.mark.parametrize(
    ("last", "type_"),
    [
        (pa.array([0.5, 1700000007.25]), "float64"),
        (pa.array([1, 2**63], pa.uint64()), "str"),
        (pa.array([Decimal("1.5"), Decimal("123456789.25")]), "float64"),
        (pa.array([0, 1], pa.timestamp("ns")), "str"),
        (pa.array(["2024-01-02", "soon"]), "str"),
        (pa.array(["01/02/2024", "13/02/2024"]), "timestamp"),
        (pa.array([[1], [None]]), "json"),
        (pa.array([[[1]], [[1, 2]]]), "json"),
        (pa.array([[{"a": 1}], [{"a": None}]]), "json"),
    ],
    ids=lambda value: str(getattr(value, "type", value)),
)
def test_the_last_row_of_a_table_can_change_the_type(kind, last, type_):
    table = pa.table({"v": last.take([0] * 3000 + [1])})
    types, notes = infer(write_table("in", kind, table, rows_at_once=1100))
    assert (types, "Later rows changed the first guess" in notes) == ({"v": type_}, True)
