import math
import os
import subprocess
from pathlib import Path

import numpy as np

from tests.support.run import TFR, cli, snapshot
from tests.support.shards import ID, cat, cut, ids, image, publish, sequence, write
from tfr.features import Feature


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


def test_the_records_before_one_that_is_not_an_example_are_printed():
    write("a.tfrec", [*ids(777), b"no protobuf", *ids(5)])
    assert cat("a.tfrec", code=1) == ids(777)
    assert cat("a.tfrec", "-n", 777) == ids(777)


def test_floats_are_the_shortest_decimals():
    numbers = np.random.default_rng(0).integers(0, 0x7F800000, 50_000, np.uint32).view(np.float32)
    write("a.tfrec", [{"x": numbers.tolist()}])
    assert cat("a.tfrec") == [{"x": [float(str(number)) for number in numbers]}]


def test_decode():
    features = [
        Feature("c", "category", "int64", (), ("cat", "dog")),
        Feature("t", "timestamp", "int64", ()),
        Feature("b", "bool", "int64", ()),
        ID,
    ]
    rows = [{"c": 1, "t": 0, "b": 0, "id": 1}, {"t": -1, "b": 1}]
    publish([rows], features)
    assert cat("out") == rows
    assert cli("cat", "out", "--decode").stdout.splitlines() == [
        '{"c": "dog", "t": "1970-01-01T00:00:00Z", "b": false, "id": 1}',
        '{"t": "1969-12-31T23:59:59.999999Z", "b": true}',
    ]
    assert "--decode changes nothing" in cli("cat", write("a.tfrec", rows), "--decode").stderr


def test_sequence_examples():
    write("a.tfrec", [sequence({"id": 1}, {"x": [[1, 2], [3], None], "s": [["é"]], "none": []}), {"id": 2}])
    lists = {"none": [], "s": [["é"]], "x": [[1, 2], [3], None]}
    assert cat("a.tfrec") == [{"id": 1, "feature_lists": lists}, {"id": 2}]
    write("a.tfrec", [sequence({"feature_lists": 1}, {"x": [[0.1]]})])
    assert cat("a.tfrec") == [{"feature_lists": 1, "feature_lists_": {"x": [[0.1]]}}]


def test_extract_makes_its_own_names():
    png, jpeg = image("PNG", 2, 2), image("JPEG", 2, 2)
    rows = [
        {"../../Image": png, "image": [jpeg, b"\0", "text"], "이름": b"\xff", "path": "../../etc"},
        sequence({"image": [png]}, {"image": [[jpeg], [png]]}),
        {"image": [png]},
    ]
    write("a.tfrec", rows)
    for _ in range(2):
        printed = cat("a.tfrec", "--extract", "a/b/", "-n", 2)
        assert snapshot("a") == {
            "b/000001-image.png": png,
            "b/000001-image_2.jpg": jpeg,
            "b/000001-image_2-2.bin": b"\0",
            "b/000001-value.bin": b"\xff",
            "b/000002-image_2.png": png,
            "b/000002-image_3.jpg": jpeg,
            "b/000002-image_3-2.png": png,
        }
    assert printed[0]["image"] == [
        {"file": "a/b/000001-image_2.jpg"},
        {"file": "a/b/000001-image_2-2.bin"},
        "text",
    ]
    assert sorted(os.listdir()) == ["a", "a.tfrec"]


def test_extract_writes_every_value_of_a_file_column_and_replaces_nothing():
    publish([[{"f": "words"}], [{"f": "more"}]], [Feature("f", "file", "bytes", ())])
    assert cat("out", "--extract", "x") == [{"f": {"file": f"x/00000{n}-f.txt"}} for n in (1, 2)]
    Path("x/000002-f.txt").write_text("mine")
    assert "x/000002-f.txt is there already" in cli("cat", "out", "--extract", "x", code=2).stderr
    assert snapshot("x") == {"000001-f.txt": b"words", "000002-f.txt": b"mine"}


def test_no_command_takes_a_url_for_a_local_path():
    publish([[{"f": b"\0"}]], [Feature("f", "bytes", "bytes", ())])
    assert "can't write to az://" in cli("cat", "out", "--extract", "az://b/x", code=2).stderr
    assert "can't write to az://" in cli("inspect", "out", "--html", "az://b/x.html", code=2).stderr
    assert "-o takes a local file" in cli("init", "in.csv", "-o", "gs://b/m.json", code=2).stderr
    assert [path.name for path in Path().iterdir()] == ["out"]


def test_extract_to_a_folder_whose_name_is_not_utf8():
    publish([[{"f": b"\0"}]], [Feature("f", "bytes", "bytes", ())])
    (row,) = cat("out", "--extract", "x\udcff")
    assert Path(row["f"]["file"]).read_bytes() == b"\0"
