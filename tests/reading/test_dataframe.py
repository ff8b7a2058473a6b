import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import tfr
from tests.reading.shards import cut, flip, ids, publish, write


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
