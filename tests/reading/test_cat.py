import math
import os
import subprocess

from tests.reading.shards import cat, cut, ids, publish, write
from tests.support.run import TFR, cli
from tfr.manifest import Feature


def test_values_are_exact_and_valid_json():
    rows = [
        {"f": 0.1, "i": -(2**63), "s": "한글", "b": b"\xff\x00", "list": [1]},
        {"f": math.nan, "list": [1, 2], "odd": [math.inf, -math.inf, 3.4028235e38, 1e-45]},
        {"list": []},
    ]
    write("a.tfrec", rows, "ZLIB")
    assert cat("a.tfrec", env=os.environ | {"PYTHONIOENCODING": "ascii"}) == [
        {"f": 0.1, "i": -(2**63), "s": "한글", "b": {"base64": "/wA="}, "list": [1]},
        {"f": "NaN", "list": [1, 2], "odd": ["Infinity", "-Infinity", 3.4028235e38, 1e-45]},
        {"list": []},
    ]


def test_the_manifest_gives_order_and_shape_and_text_stays_inert():
    text = "\x00\x1b[2J\x9b\u202e\u2028"
    features = [Feature("z", "str", "bytes", ()), Feature("a", "int_list", "int64", None)]
    publish({"train": [[{"z": "", "a": [0]}]], "test": [[{"z": text, "a": [1]}] * 3]}, features)
    line = cli("cat", "out", "--split", "test", "-n", 1).stdout
    assert line == '{"z": "\\u0000\\u001b[2J\\u009b\\u202e\\u2028", "a": [1]}\n'


def test_a_truncated_shard_fails_after_its_sound_records():
    cut(write("a.tfrec", ids(3)), -1)
    assert cat("a.tfrec", code=1) == ids(2)


def test_a_closed_pipe_is_quiet():
    write("a.tfrec", [{"text": "x" * 1000}] * 1000)
    with subprocess.Popen(
        [*TFR, "cat", "a.tfrec"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
