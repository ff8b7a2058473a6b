from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import tfr
from tests.support.run import manifest, read_rows
from tests.support.shards import cut, flip, ids, publish, write
from tests.support.small import watch
from tfr import native
from tfr.readers import dataframe


def every_type():
    times = ["1969-12-31 23:59:59.999999", None, "2024-02-29 12:00:00.000001", "9999-12-31 00:00:00.000000"]
    return pd.DataFrame(
        {
            "int": pd.array([-(2**63), 2**63 - 1, None, 2**53 + 1], "Int64"),
            "float": pd.array([0.1, None, float("inf"), -0.0], "Float32"),
            "bool": pd.array([True, False, None, True], "boolean"),
            "text": pd.array(["", None, "NA", "한글\x00\n"], "string"),
            "category": pd.Categorical(["b", None, "a", "b"], ["b", "unused", "a"]),
            "time": pd.Series(times, dtype="datetime64[us]").dt.tz_localize("UTC"),
            "bytes": [b"\xff", b"", None, b"text"],
            "ints": [[1, 2], [], None, [-(2**63)]],
            "floats": [[0.5], None, [], [1.5, 2.5]],
            "texts": [["a", ""], [], ["b"], None],
            "none": pd.array([None] * 4, "Int64"),
        }
    )


def test_round_trip():
    tfr.write_dataframe(every_type(), "out", name="data", batch_size=3)
    assert_frame_equal(tfr.read_dataframe("out"), every_type(), check_exact=True)
    assert_frame_equal(tfr.read_dataframe("out", limit=0), every_type()[:0])
    chosen = tfr.read_dataframe("out", columns=["time", "int"], limit=3)
    assert_frame_equal(chosen, every_type()[["time", "int"]][:3], check_exact=True)


def test_categories_that_a_cell_would_lose_are_kept():
    categories = ["nan", " ", "NA", "None", "", " a", "a", "a ", "unused"]
    frame = pd.DataFrame({"c": pd.Categorical([*categories[-2::-1], None], categories)})
    tfr.write(frame, "out")
    assert_frame_equal(tfr.read_dataframe("out"), frame)


@pytest.mark.parametrize("columns", [{"c": "str"}, [{"name": "c", "feature_type": "str"}]])
def test_a_categorical_as_text_stays_text_in_an_append(columns):
    tfr.write(pd.DataFrame({"c": pd.Categorical(["a"])}), "out", columns=columns, append=True)
    tfr.write(pd.DataFrame({"c": pd.Categorical(["NA"])}), "out", append=True)
    assert read_rows() == [{"c": "a"}, {"c": "NA"}]


@pytest.mark.parametrize(("new", "stored"), [("NA", {}), ("", {}), (" a", {"c": 1})])
def test_an_append_keeps_the_indices_and_changes_no_new_category(new, stored):
    def append(cells, categories, **options):
        tfr.write(pd.DataFrame({"c": pd.Categorical(cells, categories)}), "out", append=True, **options)

    append(["a"], ["b", "a"])
    append(["b"], [new, "a", "b"])
    with pytest.raises(tfr.InputError, match="'z' is not among"):
        append(["z"], ["z"])
    with pytest.raises(tfr.InputError, match=f"no category '{new}'.* columns={{'c': 'category'}}"):
        append([new], [new])
    append([new], [new], columns={"c": "category"})
    assert read_rows() == [{"c": 1}, {"c": 0}, stored]


@pytest.mark.parametrize(
    ("cells", "shape"),
    [
        ([[1, 2], None, [3, 4]], [2]),
        ([np.ones(3), np.zeros(3)], [3]),
        ([[1, 2], [3]], None),
        ([[], []], None),
    ],
)
def test_lists_of_one_length_have_that_shape_only_from_write_dataframe(cells, shape):
    tfr.write_dataframe(pd.DataFrame({"v": cells}), "out")
    tfr.write(pd.DataFrame({"v": cells}), "any")
    assert [manifest(folder)["features"][0]["shape"] for folder in ("out", "any")] == [shape, None]


def test_write_dataframe_refuses_nanoseconds():
    with pytest.raises(tfr.InputError, match="'at' has nanoseconds"):
        tfr.write_dataframe(pd.DataFrame({"at": pd.to_datetime([1, 2000], unit="ns")}), "out")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_nan_in_a_list_is_kept(dtype):
    cells = [None if n % 7 == 0 else np.array([n % 100, np.nan][: n % 3], dtype) for n in range(40_000)]
    tfr.write_dataframe(pd.DataFrame({"v": cells}), "out")
    found = tfr.read_dataframe("out")["v"]
    assert list(map(str, found)) == [str(None if cell is None else cell.tolist()) for cell in cells]


def test_a_column_with_the_name_of_a_stored_index_is_kept():
    tfr.write_dataframe(pd.DataFrame({"__index_level_0__": [7], "n": [1]}), "out")
    assert read_rows() == [{"__index_level_0__": 7, "n": 1}]


def test_another_tools_file():
    write(
        "a.tfrec", [{"n": 2**63 - 1, "s": "a", "v": [1], "mixed": 1}, {"b": b"\xff", "v": [], "mixed": "a"}]
    )
    expected = {
        "b": [None, b"\xff"],
        "mixed": [1, b"a"],
        "n": pd.array([2**63 - 1, None], "Int64"),
        "s": pd.array(["a", None], "string"),
        "v": [[1], []],
    }
    assert_frame_equal(tfr.read_dataframe("a.tfrec"), pd.DataFrame(expected), check_exact=True)
    with pytest.raises(tfr.UsageError, match="Did you mean 'mixed'"):
        tfr.read_dataframe("a.tfrec", columns=["mix"])


def test_a_split():
    publish({"train": [ids(2)], "test": [ids(2, 3), [], ids(3, 4)]})
    assert tfr.read_dataframe("out", split="test")["id"].tolist() == [2, 3]


@pytest.mark.parametrize(("spoil", "fault"), [(cut, "truncated"), (flip, "damaged")])
def test_a_bad_shard_fails(spoil, fault):
    spoil(publish([ids(9), ids(9)])[1], -6)
    with pytest.raises(tfr.InputError, match=fault):
        tfr.read_dataframe("out")


NOON = datetime(2024, 1, 2, 12)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([date(2024, 1, 1), NOON], "mixes date and datetime"),
        ([NOON, None, 5], "mixes datetime and int"),
        ([date(2024, 1, 1), 5], "mixes date and int"),
        ([NOON, NOON.replace(tzinfo=UTC)], "time zone"),
        ([pd.Timestamp("2024-01-01 00:00:00.000000001")], "nanoseconds"),
    ],
)
def test_times_that_would_change_are_refused(cells, message):
    with pytest.raises(tfr.InputError, match=message):
        tfr.write_dataframe(pd.DataFrame({"t": pd.Series(cells, dtype=object)}), "out")


def test_times_as_objects_are_kept():
    cells = [NOON, None, pd.NaT, pd.Timestamp(NOON)]
    tfr.write_dataframe(pd.DataFrame({"t": pd.Series(cells, dtype=object)}), "out")
    assert tfr.read_dataframe("out")["t"].dropna().tolist() == [NOON.replace(tzinfo=UTC)] * 2


@pytest.mark.parametrize(
    ("value", "warning"),
    [
        (0.1, None),
        (float("inf"), None),
        (2.0**100, None),
        (1e30, "is stored as a nearby number"),
        (1700000001.5, "column x: 1700000001.5 is stored as a nearby number"),
        (2.0**24 + 1, "column x: 16777217 is stored as a nearby number"),
    ],
)
def test_a_loss_is_warned_of(caplog, value, warning):
    tfr.write(pd.DataFrame({"x": [value]}), "out", columns={"x": "float"})
    assert warning in caplog.text if warning else not caplog.text
    tfr.write_dataframe(pd.DataFrame({"x": [value]}), "guessed")
    assert tfr.read_dataframe("guessed")["x"][0] == (value if warning else np.float32(value))


@pytest.mark.parametrize("group_by", [None, "n", "kind", ["x", "n"]])
@pytest.mark.parametrize("number", [None, 0.5])
def test_appending_a_row_moves_no_other(group_by, number):
    rows = [{"id": n, "n": 2**40 + n, "x": n / 2, "kind": f"k{n}", "list": [n]} for n in range(100)]
    added = {"id": 100, "n": number, "x": 0.1, "kind": "a", "list": []}
    splits = {"fractions": {"train": 0.5, "test": 0.5}, "group_by": group_by}
    found = []
    for folder, table in (("before", rows), ("after", [*rows, added])):
        tfr.write_dataframe(pd.DataFrame(table).astype({"kind": "category"}), folder, splits=splits)
        found.append(set(tfr.read_dataframe(folder, split="test")["id"]) - {100})
    assert found[0] == found[1]
    assert 30 < len(found[0]) < 70


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.Series([1]), "to_frame"),
        ({"a": 1}, "a single value, not a column"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "DataFrame has 2 columns named '1'"),
        (pd.DataFrame(index=[0]), "DataFrame has no columns"),
    ],
)
def test_misuse_is_explained(frame, message):
    with pytest.raises(tfr.UsageError, match=message):
        tfr.write_dataframe(frame, "out")


@pytest.mark.parametrize("cell", [[1], b"\xff"])
def test_lists_and_bytes_name_no_split(cell):
    with pytest.raises(tfr.InputError, match="can't name a split"):
        tfr.write_dataframe(pd.DataFrame({"a": [cell]}), "out", splits={"column": "a"})


def test_a_column_names_the_splits():
    frame = pd.DataFrame({"id": [0, 1], "fold": pd.Categorical(["train", "test"])})
    tfr.write_dataframe(frame, "out", splits={"column": "fold"})
    assert tfr.read_dataframe("out", split="test")["id"].tolist() == [1]


@pytest.mark.skipif(not native.kernel, reason="without the kernel, rows are decoded one by one")
def test_wide_records_are_decoded_in_few_blocks_and_a_limit_reads_few_of_them(monkeypatch):
    frame = pd.DataFrame(np.arange(200 * 3000).reshape(200, -1)).add_prefix("feature_")
    tfr.write_dataframe(frame, "out", compression_type="NONE")
    blocks = watch(monkeypatch, dataframe, "decode_columns", lambda _, frames, *__: len(frames))
    assert (tfr.read_dataframe("out", columns="feature_7")["feature_7"] == frame["feature_7"]).all()
    assert (sum(blocks), len(blocks) < 12) == (200, True)
    assert tfr.read_dataframe("out", limit=3).shape == (3, 3000)


def test_a_limit_before_a_damaged_record_still_gives_its_rows():
    tfr.write_dataframe(pd.DataFrame({"n": range(50_000)}), "out", compression_type="NONE", num_shards=1)
    [shard] = Path("out").glob("*.tfrecord*")
    content = bytearray(shard.read_bytes())
    content[-5] ^= 1
    shard.write_bytes(content)
    assert tfr.read_dataframe("out", limit=49_999)["n"].tolist() == list(range(49_999))
    with pytest.raises(tfr.InputError, match="damaged at record 50,000"):
        tfr.read_dataframe("out")
