"""The columns that `tfr init` chooses for Parquet, Arrow and JSON Lines."""

import json
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

import tfr
from tests.support.tables import write_table


def infer(pattern, **options):
    """Each column's type and any length, once it has converted with no editing; and the notes."""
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
    }
    assert "'grid' is left out: it has lists in lists" in notes
    assert "'map' is left out: it is a map" in notes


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
        ([[[1]]], {}),
        ([[1, None]], {}),
        ([{str(n): n} for n in range(1001)], {}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_types_follow_the_values_of_json(values, types):
    Path("in.jsonl").write_text("".join(json.dumps({"n": n, "v": v}) + "\n" for n, v in enumerate(values)))
    found, notes = infer("in.jsonl")
    assert found == {"n": "int"} | types
    assert ("'v' is left out" in notes) == (not types)


def test_a_key_that_only_some_objects_of_a_list_have_is_left_out_with_a_warning():
    Path("in.jsonl").write_text('{"turns": [{"role": "user"}, {"role": "tool", "name": "clock"}]}')
    found, notes = infer("in.jsonl")
    assert found == {"turns.role": "str_list"}
    assert "'turns.name' is left out: it has lists with missing items" in notes
