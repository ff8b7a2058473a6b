import datetime

import duckdb
import pyarrow as pa
import pytest

import tfr
from tests.support.shards import flip, ids, publish, write

NOON = datetime.datetime(2024, 1, 2, 12, 0, 0, 1, datetime.UTC)


def test_a_table_comes_back_with_its_types_and_nulls():
    table = pa.table(
        {
            "n": [-(2**63), None, 2**63 - 1],
            "x": pa.array([None, 0.1, -0.0], pa.float32()),
            "yes": [True, False, None],
            "text": ["한글", "", None],
            "raw": [b"\xff\0", None, b""],
            "at": pa.array([NOON, None, NOON], pa.timestamp("us", "UTC")),
            "kind": pa.array(["cat", None, "dog"]).dictionary_encode(),
            "list": [[1, 2], [], None],
            "words": [None, ["a", ""], ["é"]],
        }
    )
    tfr.write(table, "out", batch_size=2, columns={"kind": "category"})
    reader = tfr.read_arrow("out")
    assert isinstance(reader, pa.RecordBatchReader)
    found = reader.read_all()
    found.validate(full=True)
    assert (found.schema, found.to_pylist()) == (table.schema, table.to_pylist())
    assert tfr.read_arrow("out", columns=["list", "n"]).read_all() == table.select(["list", "n"])


def test_duckdb_reads_a_split():
    publish({"train": [ids(3), ids(3, 5)], "test": [ids(5, 9)]})
    rows = duckdb.from_arrow(tfr.read_arrow("out", split="train"))
    assert rows.sum("id").fetchall() == [(10,)]


def test_another_tools_file():
    rows = [{"b": b"\xff", "list": [1, 2], "s": None}, {"b": None, "list": [3], "s": "é"}]
    write("a.tfrec", [{name: v for name, v in row.items() if v is not None} for row in rows], "ZLIB")
    assert tfr.read_arrow("a.tfrec").read_all().to_pylist() == rows


def test_bytes_where_the_sample_had_text_are_named(monkeypatch):
    monkeypatch.setattr("tfr.readers.sample.READ_BYTES", 1000)
    write("a.tfrec", [{"s": "a"}] * 300 + [{"s": b"\xff"}])
    with pytest.warns(UserWarning, match="sample"), pytest.raises(tfr.InputError, match="'s' at record 301"):
        tfr.read_arrow("a.tfrec").read_all()


def test_a_damaged_shard_fails_again_rather_than_end():
    flip(publish([ids(9), ids(9)], compression="NONE")[1], -10)
    reader = tfr.read_arrow("out")
    for _ in range(2):
        with pytest.raises(tfr.InputError, match="00001-of-00002 is damaged at record 9"):
            reader.read_all()
