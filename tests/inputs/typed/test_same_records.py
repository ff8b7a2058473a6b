"""One table gives the same records, rejects and splits, whatever format it is saved in."""

import json
import math
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tfr
from tests.support.run import convert, metadata, read_rows, rejects, snapshot
from tests.support.small import small_blocks
from tests.support.tables import FORMATS, write_table

INTS = st.integers(-(2**63), 2**63 - 1) | st.sampled_from([0, -1, 2**53 + 1, 2**63 - 1, -(2**63)])
FLOATS = st.floats(-3e38, 3e38) | st.sampled_from([math.inf, -math.inf, math.nan, -0.0, 5e-324, 3.4028235e38])
TEXT = st.text(st.sampled_from("ab \"',\\\n\t{}é😀\u2028"), max_size=8) | st.sampled_from(
    ["null", "NA", "007"]
)
TIMES = st.datetimes(datetime(1, 1, 2), datetime(9999, 12, 30), timezones=st.just(UTC))
# Name -> its type in Arrow, its keys, and its values. CSV can't tell empty text from none, hence the default.
COLUMNS = {
    "id": (pa.int64(), {"feature_type": "int"}, INTS),
    "n": (pa.int64(), {"feature_type": "int"}, st.none() | INTS),
    "small": (pa.uint8(), {"feature_type": "int"}, st.none() | st.integers(0, 255)),
    "x": (pa.float64(), {"feature_type": "float"}, st.none() | FLOATS),
    "ok": (pa.bool_(), {"feature_type": "bool"}, st.none() | st.booleans()),
    "t": (pa.string(), {"feature_type": "str", "default": "?"}, st.none() | TEXT),
    "kind": (
        pa.dictionary(pa.int8(), pa.string()),
        {"feature_type": "category", "values": ["a", "NA"]},
        st.sampled_from([None, "a", "NA"]),
    ),
    "at": (pa.timestamp("us", "UTC"), {"feature_type": "timestamp"}, st.none() | TIMES),
    "ns": (pa.list_(pa.int64()), {"feature_type": "int_list"}, st.none() | st.lists(INTS, max_size=3)),
    "xs": (pa.list_(pa.float64()), {"feature_type": "float_list"}, st.none() | st.lists(FLOATS, max_size=3)),
    "ts": (pa.list_(pa.string()), {"feature_type": "str_list"}, st.none() | st.lists(TEXT, max_size=3)),
}
ROWS = st.lists(
    st.fixed_dictionaries({name: values for name, (*_, values) in COLUMNS.items()}), min_size=1, max_size=9
)


def stored(name, value):
    """What `read_rows` has to give, as text, so that NaN equals itself and 0.0 differs from -0.0."""
    if isinstance(value, list):
        items = [float(np.float32(item)) if name == "xs" else item for item in value]
        return repr(items[0] if len(items) == 1 else items)
    if name == "t":
        return repr(value or "?")
    if value is None or value != value:
        return None
    if name == "at":
        return repr((value - datetime(1970, 1, 1, tzinfo=UTC)) // datetime.resolution)
    return repr(
        {"x": lambda: float(np.float32(value)), "kind": lambda: ["a", "NA"].index(value)}.get(
            name, lambda: int(value)
        )()
    )


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(ROWS, st.integers(1, 5))
def test_tensorflow_reads_the_same_records_from_each_format(rows, rows_at_once):
    table = pa.Table.from_pylist(rows, pa.schema({name: kind for name, (kind, *_) in COLUMNS.items()}))
    columns = [{"name": name, **keys} for name, (_, keys, _) in COLUMNS.items()]
    wanted = [{name: text for name, value in row.items() if (text := stored(name, value))} for row in rows]
    shards = []
    for kind in ("csv", "jsonl", "parquet", "arrow", "arrows"):
        shutil.rmtree("out", ignore_errors=True)
        path = write_table("in", kind, table, rows_at_once)
        with small_blocks():
            found = convert(None, columns, file=path, skip_header=True, batch_size=4, max_error=0)
        assert [{name: repr(value) for name, value in row.items()} for row in found] == wanted, kind
        shards.append([content for path, content in sorted(snapshot().items()) if "tfrecord" in path])
    assert all(shard == shards[0] for shard in shards)


def numbered(rows=500):
    return pa.table(
        {
            "t": [f"user{n % 50}" for n in range(rows)],
            "y": ["x" if n % 100 == 7 else str(n) for n in range(rows)],
        }
    )


@pytest.mark.parametrize("kind", sorted(FORMATS.keys() - {"csv"}))
@pytest.mark.parametrize(
    "keys",
    [
        {"num_shards": 3},
        {"shuffle": True, "shard_size": "1kB"},
        {"top": {"splits": {"fractions": {"a": 0.5, "b": 0.5}, "group_by": "*"}}},
        {"top": {"splits": {"fractions": {"a": 0.5, "b": 0.5}, "group_by": "t"}}},
    ],
    ids=["plain", "shuffle", "split", "grouped"],
)
def test_shuffles_splits_and_rejects_are_as_for_csv(monkeypatch, kind, keys):
    wanted = convert(None, file=write_table("in", "csv", numbered()), skip_header=True, **keys)
    splits = tfr.convert("m.json", only_convert=True).splits
    monkeypatch.setattr("tfr.execution.local.BYTES_PER_WORKER", 1 if "num_shards" in keys else 1 << 30)
    path = write_table("in", kind, numbered(), 64)
    result = tfr.convert(metadata(file=path, **keys), only_convert=True, max_pool_size=2)
    assert (result.status, result.splits, read_rows()) == ("written", splits, wanted)
    assert [(r["file"], r["line"], r["column"]) for r in rejects()] == [
        (path, n + 8, "y") for n in range(0, 500, 100)
    ]
    assert "user7" in rejects()[0]["text"]
    assert tfr.convert("m.json", only_convert=True).status == "unchanged"


@pytest.mark.parametrize("kind", sorted(FORMATS.keys() - {"csv"}))
def test_objects_in_a_bucket_need_no_extension(cloud, kind):
    cloud.put("in/part", Path(write_table("in", kind, numbered(), 64)).read_bytes())
    result = tfr.convert(metadata(file=f"{cloud.url}/in/part"), destination=f"{cloud.url}/out")
    assert [row["y"] for row in read_rows()] == [n for n in range(500) if n % 100 != 7]
    assert json.loads(cloud.objects("out/")["out/data.manifest.json"])["rows"] == result.rows


@pytest.mark.parametrize("kind", sorted(FORMATS.keys() - {"csv", "jsonl"}))
@pytest.mark.parametrize("share", [0.3, 0.999])
def test_a_truncated_file_fails_the_run_by_name(kind, share):
    write_table("a", kind, numbered(), 64)
    path = Path(write_table("b", kind, numbered(), 64))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(tfr.InputError, match=f"{path} is truncated"):
        convert(None, from_path=f"*.{kind}")
    assert not Path("out/data.manifest.json").exists()
