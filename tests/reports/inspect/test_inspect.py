import json
import math
import random
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
import tensorflow as tf

import tfr
from tests.support.run import cli
from tests.support.shards import cut, ids, image, publish, write
from tfr.dataset.find import find_dataset
from tfr.features import Feature
from tfr.reports.inspect.inspection import inspect

ROWS = [
    {
        "n": -(2**63),
        "x": 0.1,
        "text": "한글",
        "list": [1, 2],
        "pair": [1.0, 2.0],
        "image": image("PNG", 4, 3),
    },
    {"n": 2**63 - 1, "x": math.inf, "text": "", "list": [], "pair": [1.0, 2.0], "image": image("JPEG", 8, 6)},
    {"n": 0, "text": "한글", "list": [3], "pair": [1.0, 2.0], "image": image("JPEG", 8, 6), "rare": 1},
]


def facts(path):
    return inspect(find_dataset(path)).facts


def warned(path):
    return [(advice.kind, advice.feature) for advice in facts(path).warnings]


def test_statistics_of_another_tools_file():
    write("a.tfrec", ROWS, "GZIP")
    result = json.loads(cli("inspect", "a.tfrec", "--json").stdout)
    assert (result["rows"], result["compression"], result["sampled"]) == (3, "GZIP", False)
    features = {feature["name"]: feature for feature in result["features"]}
    assert {name: (f["type"], f["shape"], f["missing"]) for name, f in features.items()} == {
        "image": ("bytes", [], 0),
        "list": ("int_list", None, 0),
        "n": ("int", [], 0),
        "pair": ("float_list", [2], 0),
        "rare": ("int", [], 2),
        "text": ("str", [], 0),
        "x": ("float", [], 1),
    }
    numbers = features["n"]["range"]
    assert (numbers["min"], numbers["max"]) == (-(2**63), 2**63 - 1)
    assert [index for index, count in enumerate(numbers["histogram"]) if count] == [0, 12, 23]
    assert (features["x"]["range"]["max"], features["x"]["not_finite"]) == (0.1, 1)
    assert (features["text"]["length"]["max"], features["text"]["top"][0]) == (
        2,
        {"value": "한글", "count": 2},
    )
    assert features["image"]["images"]["formats"] == [
        {"value": "JPEG", "count": 2},
        {"value": "PNG", "count": 1},
    ]
    assert features["image"]["images"]["sizes"][0] == {"value": "8x6", "count": 2}


def test_the_spec_can_be_pasted():
    write("a.tfrec", ROWS)
    pasted = {"tf": tf}
    exec(facts("a.tfrec").feature_spec, pasted)
    assert repr(pasted["feature_spec"]) == repr(tfr.feature_spec("a.tfrec"))
    records = next(iter(tf.data.TFRecordDataset("a.tfrec").batch(3)))
    assert tf.io.parse_example(records, pasted["feature_spec"])["rare"].to_list() == [[], [], [1]]


def test_the_text_shows_splits_and_declared_types():
    features = [Feature("c", "category", "int64", (), ("cat", "dog")), Feature("t", "timestamp", "int64", ())]
    publish({"train": [[{"c": 1, "t": 0}] * 3], "test": [[{"c": 0}]]}, features)
    text = cli("inspect", "out").stdout
    for part in ("4 rows in 2 shards", "3 rows (75.0%)", "dog (3), cat (1)", "1970-01-01", "1 of 4 missing"):
        assert part in text


@pytest.mark.parametrize("labels", [2, 77])
@pytest.mark.parametrize("spell", [int, "label {}".format], ids=["int", "str"])
@pytest.mark.parametrize("shards", [1, 5])
def test_sorted_rows_are_noticed_and_shuffled_ones_are_not(labels, spell, shards):
    rows = [{"y": spell(n * labels // 3000), "id": n, "round": n % 7} for n in range(3000)]
    for expected in ([("sorted", "y")], []):
        publish([rows[n * 3000 // shards : (n + 1) * 3000 // shards] for n in range(shards)], features=())
        assert warned("out") == expected
        random.Random(0).shuffle(rows)


def test_shards_that_are_only_shuffled_within_are_noticed():
    publish([[{"y": shard * 5 + n % 5} for n in range(200)] for shard in range(8)], features=())
    assert warned("out") == [("sorted", "y")]


def test_splits_may_differ_from_each_other():
    publish({"train": [[{"fold": 0}] * 500], "test": [[{"fold": 1}] * 500]}, features=())
    assert warned("out") == []


def test_other_warnings():
    publish([[{"x": n or "zero"}] for n in range(40)], features=())
    assert warned("out") == [("small_shards", None), ("mixed_dtypes", "x")]


@pytest.mark.parametrize("compression", ["NONE", "GZIP"])
def test_a_sample_spans_all_shards_and_says_so(compression, monkeypatch):
    monkeypatch.setattr("tfr.readers.sample.READ_BYTES", 100_000)
    monkeypatch.setattr("tfr.readers.sample.MOST_CELLS", 300)
    for shard in range(4):
        write(f"d/{shard}.tfrec", [{"shard": shard}] * 2000, compression)
    result = facts("d")
    assert (result.sampled, result.rows_exact, result.features[0].distinct) == (True, False, 4)
    assert result.rows == pytest.approx(8000, rel=0.05)
    assert (
        f"sample of {result.sample_rows} rows, taken at random from the start of all 4 shards" in result.basis
    )


def test_names_and_cells_stay_data():
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

        def handle_data(self, data):
            texts.append(data)

    hostile = '"><script>alert(1)</script>[red]\x1b[2J\n\u202e'
    rows = [{hostile: hostile * (n % 2), "image": image("JPEG", 300, 200)} for n in range(12)]
    write("<blink>/a.tfrec", rows)
    text = cli("inspect", "<blink>", "--html", "page.html").stdout
    assert "<script>alert(1)</script>[red]\\x1b[2J\\n\\u202e" in text
    assert text.replace("\n", "").isprintable()
    tags, texts = [], []
    Page().feed(Path("page.html").read_text(encoding="utf-8"))
    assert not {"script", "blink", "link", "a"} & {tag for tag, _ in tags}
    assert [found["src"][:15] for _, found in tags if "src" in found] == ["data:image/png;"] * 12
    assert "Label mix per shard" in texts
    assert any("<script>alert(1)</script>" in text for text in texts)


def test_what_it_can_not_read_is_named():
    write("a.tfrec", [b"no protobuf"])
    assert "record 1 is not a tf.train.Example" in cli("inspect", "a.tfrec", code=1).stderr
    Path("a.csv").write_text("text,label\nfine,1\n")
    assert "not a TFRecord file: it looks like text" in cli("inspect", "a.csv", code=1).stderr
    cut(write("b.tfrec", ids(9), "GZIP"), -2)
    with pytest.raises(tfr.InputError, match="truncated"):
        facts("b.tfrec")
    with pytest.raises(tfr.InputError, match="no records"):
        facts(write("c.tfrec", []))


def test_only_the_loader_needs_tensorflow():
    publish([ids(3)])
    script = """if True:
        import sys
        sys.modules["tensorflow"] = None
        import tfr, tfr.reports.inspect.html
        assert tfr.verify("out").ok and len(tfr.read_dataframe("out")) == 3
        tfr.load("out")
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "UsageError: tfr.load() needs tensorflow" in done.stderr


def test_the_page_never_replaces_a_file_of_the_dataset():
    publish({"train": [ids(2)], "test": [ids(2)]})
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    for path in before:
        command = ["inspect", "out", "--split", "test", "--html", f"out/../{path}"]
        result = subprocess.run([sys.executable, "-m", "tfr", *command], capture_output=True, text=True)
        assert (result.returncode, "would overwrite" in result.stderr) == (2, True)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
