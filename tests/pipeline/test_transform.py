"""`tfr.transform` gives raw rows the features that the dataset holds for them."""

import csv
import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfr
from tests.support.photos import photo
from tests.support.run import ROOT, cli, metadata, snapshot
from tests.support.words import words
from tfr.columns.types import TYPES

CHAT = "{% for m in messages %}<s> {{ m.content }} </s> {% endfor %}"
# By column: its type and keys, and its value in two rows. A third row has none.
TABLE = {
    "str": ({}, "안녕 ", "NA"),
    "bytes": ({}, "raw", "b"),
    "int": ({}, -(2**63), 7),
    "bool": ({}, True, "no"),
    "float": ({}, 0.1, 3),
    "float64": ({}, 1700000007.25, -1),
    "category": ({"fit": {"max_values": 2}, "unknown": "?"}, "b", "c"),
    "int_list": ({"length": 2, "pad": -1, "truncate": "end"}, [1, 2, 3], [4]),
    "float_list": ({}, [0.5], [1, 2]),
    "str_list": ({}, ["a", "b c"], []),
    "bool_list": ({}, [True], [False, True]),
    "timestamp_list": ({}, ["2024-01-02"], []),
    "category_list": ({"values_from": "#category"}, ["b", "x"], ["c"]),
    "array": ({"dtype": "uint8", "shape": [1, 2]}, [[1, 2]], [[3, 255]]),
    "json": ({}, {"a": [1, None]}, "5"),
    "timestamp": ({"format": "%d/%m/%Y"}, "02/01/2024", "31/12/1999"),
    "file": ({}, "one.txt", "empty.txt"),
    "image": ({"max_side": 16}, "turned.jpg", "plain.png"),
    "tokens": ({"tokenizer": "words", "length": 4, "eos": True}, "5 6 7 8 9", "10"),
    "chat": (
        {"feature_type": "tokens", "tokenizer": "words", "chat": "chat.jinja", "length": 8, "default": None},
        *([{"role": "user", "content": "5"}, {"role": "assistant", "content": n}] for n in ("6", "7 8")),
    ),
    "filled": ({"feature_type": "int", "source": "int", "default": 9},),
}
DEFAULTS = {"str": "", "bytes": "", "json": "null", "file": "", "image": "", "category": "?", "array": 0}
DEFAULTS |= dict.fromkeys(["int", "bool", "timestamp", "int_list"], -1)
DEFAULTS |= {name: [] for name in TABLE if name.endswith("_list") and name != "int_list"}


def converted(form, **options):
    """Convert the table from a form, and return its raw rows. Only the dataset is left on the disk."""
    words(), photo("turned.jpg", orientation=6), photo("plain.png", (8, 4))
    for name, content in {"one.txt": "text", "empty.txt": "", "chat.jinja": CHAT}.items():
        Path(name).write_text(content)
    columns = [{"name": name, "feature_type": name} | entry[0] for name, entry in TABLE.items()]
    rows = [{name: entry[n] for name, entry in TABLE.items() if entry[1:]} for n in (1, 2)]
    rows.append({"chat": rows[0]["chat"]})
    if form == "dicts":
        tfr.write(rows, "out", columns=columns, **options)
    elif form == "jsonl":
        content = "".join(json.dumps(row) + "\n" for row in rows)
        tfr.convert(metadata(content, columns, file="input.jsonl"), only_convert=True)
    else:
        with open("input.csv", "w", newline="") as file:
            table = csv.DictWriter(file, [name.upper() for name in rows[0]])
            table.writeheader()
            table.writerows(
                {
                    k.upper(): value if isinstance(value, str) else json.dumps(value)
                    for k, value in row.items()
                }
                for row in rows
            )
        tfr.convert(metadata(None, columns, skip_header=True), only_convert=True)
        rows = list(csv.DictReader(Path("input.csv").read_text().splitlines()))
    for row in rows:
        row |= {
            k: Path(value).read_bytes()
            for k, value in row.items()
            if k.lower() in ("file", "image") and value
        }
    for path in set(Path().iterdir()) - {Path("out")}:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return rows


def plain(batch):
    return [(name, array.dtype, array.shape, repr(array.tolist())) for name, array in batch.items()]


def test_the_table_has_every_type():
    assert TYPES.keys() - TABLE.keys() == {"boxes"}  # which only grouped records have


@pytest.mark.parametrize("form", ["csv", "jsonl", "dicts"])
def test_every_type_is_as_stored(form):
    rows = converted(form)
    prepare = pickle.loads(pickle.dumps(tfr.transform("out", defaults=DEFAULTS)))
    assert plain(prepare(rows)) == plain(next(tfr.batches("out", 3, defaults=DEFAULTS)))
    singles = list(map(plain, tfr.batches("out", 1, defaults=DEFAULTS)))
    assert [plain(prepare([row])) for row in rows] == singles
    assert [feature[:2] for feature in plain(prepare([]))] == [feature[:2] for feature in singles[0]]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda row: plain(prepare([row])), rows * 40)) == singles * 40


def test_a_bucket_is_enough_and_a_call_opens_no_file(cloud):
    rows = converted("dicts")
    expected = plain(next(tfr.batches("out", 3, defaults=DEFAULTS)))
    for name, content in snapshot().items():
        cloud.put(name, content)
    shutil.rmtree("out")
    script = f"""if True:
        import os, pickle, sys
        os.environ["HF_HUB_OFFLINE"] = "1"
        import tfr
        prepare = tfr.transform({cloud.url!r}, defaults={DEFAULTS})
        def refuse(event, arguments):
            is_import = event == "open" and (".py" in str(arguments[0]))
            assert is_import or not event.startswith(("open", "socket", "tempfile", "os.mk")), arguments
        sys.addaudithook(refuse)
        sys.stdout.buffer.write(pickle.dumps(prepare({rows})))
        assert not sys.modules.keys() & {{"tensorflow", "torch", "huggingface_hub"}}
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert plain(pickle.loads(done.stdout)) == expected


def test_a_large_vocabulary_is_not_fitted_again_and_many_rows_make_one_batch():
    rows = [{"word": f"w{n * n % 3001}", "pad": "x" * 20} for n in range(40_000)]
    tfr.write(rows, "out", columns={"word": {"feature_type": "category", "fit": True, "unknown": "?"}})
    assert list(Path("out").glob("*.vocabulary-*"))
    prepare = tfr.transform("out")
    assert plain(prepare(iter(rows))) == plain(next(tfr.batches("out", len(rows))))
    assert tfr.vocabulary("out", "word")[prepare([{"word": "new", "pad": ""}])["word"][0]] == "?"
    with pytest.raises(tfr.InputError, match="Row 40,001 has no value for 'word'"):
        prepare([*rows, {"pad": ""}])


def test_cells_are_read_as_those_of_the_file_and_values_by_their_type():
    Path("in.csv").write_text("price;day\n1,5;2024-01-02\n1.234,5;2024-01-03\n")
    cli("in.csv", "-o", "out")
    day = datetime(2024, 1, 2, tzinfo=UTC)
    batch = tfr.transform("out")(
        [{"price": "1,500", "day": day}, {"price": np.float32(1.5), "day": day.date()}]
    )
    assert (batch["price"].tolist(), set(batch["day"])) == ([1.5, 1.5], {day.timestamp() * 10**6})


def test_a_request_needs_no_label_and_an_image_comes_under_its_name():
    photo("7.png")
    image = {"name": "photo", "feature_type": "image", "source": "id", "path": "{}.png"}
    label = {"name": "label", "feature_type": "int", "required": True}
    tfr.write([{"id": 7, "label": 1}], "out", columns=[{"name": "id", "feature_type": "int"}, image, label])
    row, expected = {"id": 7, "other": 1}, next(tfr.batches("out", 1, columns=["photo", "id"]))
    prepare, content = tfr.transform("out", columns=["photo", "id"]), Path("7.png").read_bytes()
    for given in (content, {"bytes": content, "path": None}):
        assert plain(prepare([row | {"photo": given}])) == plain(expected)
    with pytest.raises(tfr.InputError, match="column label: the value is missing"):
        tfr.transform("out")([row | {"photo": content}])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"int": "x"}, "Row 2, column int: 'x' is not"),
        ({"int": None}, r"Row 2 has no value for 'int'.* defaults=\{'int': -1\}"),
        ({"str_list": None}, r"Row 2 has no value for 'str_list'.* defaults=\{'str_list': \[\]\}"),
        ({"file": "out/data.manifest.json"}, "Row 2, column file: .* is not bytes"),
        ({"image": b"out/data.manifest.json"}, "Row 2, column image: "),
        ({"str": object()}, "Row 2 can't be stored"),
    ],
)
def test_a_bad_row_raises(change, message):
    row = converted("dicts")[0]
    with pytest.raises(tfr.InputError, match=message):
        tfr.transform("out")([row, row | change])


def test_wrong_arguments_are_refused():
    tfr.write([{"id": 1}], "out")
    for rows in ({"id": 1}, None, [[1]]):
        with pytest.raises(tfr.UsageError, match="dict"):
            tfr.transform("out")(rows)
    with pytest.raises(tfr.UsageError, match="Did you mean 'id'"):
        tfr.transform("out", columns=["idd"])
    with pytest.raises(tfr.UsageError, match="records its columns"):
        tfr.transform(ROOT / "tests/fixtures/v1/dataset")


def test_packed_and_grouped_records_are_refused():
    tfr.write([{"t": "5 6"}], "packed", columns=[words(length=4, pack="concat")])
    tfr.write([{"user": 1, "item": 2}], "grouped", record_per="user")
    for path, key in {"packed": "pack", "grouped": "record_per"}.items():
        with pytest.raises(tfr.UsageError, match=f"made with `{key}`"):
            tfr.transform(path)


def served(rows, path="out", **options):
    """What the rows give, after a check that the dataset starts with the same."""
    batch = tfr.transform(path, **options)(rows)
    assert plain(batch) == plain(next(tfr.batches(path, len(rows), **options)))
    return {name: array.tolist() for name, array in batch.items()}


def test_a_file_with_no_fractions_does_not_hide_the_decimal_comma():
    Path("b.csv").write_text("p;n\n3;1\n")
    path = metadata(
        "p;n\n2,125;1\n1,5;2\n", "p:float n:int", file="a.csv", from_path="?.csv", skip_header=True
    )
    tfr.convert(path, only_convert=True)
    assert served([{"p": "2,125", "n": 1}, {"p": Decimal("1.500"), "n": "2"}])["p"] == [2.125, 1.5]
    with pytest.raises(tfr.InputError, match="column p"):
        tfr.transform("out")([{"p": "2.125", "n": 1}])


def test_cells_as_the_csv_module_and_pandas_give_them():
    Path("in.csv").write_text("\ufeffX, s, j\n0.5, hello, 12\n1.5, , [1]\n")
    cli("in.csv", "-o", "out", "--name", "data", "--trim", "--column", "j=json", "--column", "s=str")
    tfr.write([{"X": 1.0, "s": "", "j": "text"}], "out", append=True)
    assert served(list(csv.DictReader(Path("in.csv").read_text().splitlines())))["s"] == [b"hello", b""]
    served(pd.read_csv("in.csv", skipinitialspace=True).to_dict("records"))


def test_a_key_that_is_misspelt_raises_and_one_that_is_not_read_is_ignored():
    columns = [{"name": "x", "feature_type": "float", "source": "size"}, words()]
    tfr.write([{"size": 1.5, "t": "5"}], "out", columns=columns)
    served([{"size": 1.5, "t": "5", "request": object(), 7: 2**70}])
    for row, message in (
        ({"x": 1.5, "t": "5"}, "no value for 'size'"),
        ({"text": "5"}, "none of the keys 'size', 't'"),
    ):
        with pytest.raises(tfr.InputError, match=message):
            tfr.transform("out")([row])


def test_rows_of_parquet_as_arrow_and_pandas_give_them():
    labels = {"_type": "ClassLabel", "names": ["1", "2", "3"]}
    calls = [
        {"role": "user", "content": "5", "x": {"a": 1}},
        {"role": "assistant", "content": "6", "x": {"b": 2}},
    ]
    rows = [{"Stars": n, "tags": ["a"], "chat": calls, "answer": "7", "q": "5"} for n in (1, 2)]
    noted = {"huggingface": json.dumps({"info": {"features": {"Stars": labels}}})}
    pq.write_table(table := pa.Table.from_pylist(rows, metadata=noted), "in.parquet")
    Path("chat.jinja").write_text(CHAT.replace("<s>", "<s> {{ m.x | tojson }}"))
    columns = [
        {"name": "stars", "feature_type": "category", "values": labels["names"]},
        {"name": "tags", "feature_type": "str_list"},
        words(name="chat", chat="chat.jinja"),
        words(name="q", completion="answer"),
    ]
    tfr.convert(metadata(None, columns, file="in.parquet"), only_convert=True)
    assert served(table.to_pylist())["stars"] == [1, 2]
    served(table.to_pandas().to_dict("records"))
    with pytest.raises(tfr.InputError, match="holds no times"):
        tfr.transform("out")([rows[0] | {"tags": [datetime(2024, 1, 2)]}])
    tfr.convert(
        metadata(None, [{"name": "Stars", "feature_type": "str"}], file="in.parquet"), only_convert=True
    )
    served([{"Stars": "2"}, {"Stars": "3"}])
    with pytest.raises(tfr.InputError, match="Give that label's name"):
        tfr.transform("out")(rows)


def test_a_category_is_the_same_alone_as_among_other_rows():
    texts = ["a", " a", "a\t", "é", "A", "NA", "null", " ", "?", "b c", "\u2003a", "\x1fa", "7", 7, 7.0, True]
    for number, values in enumerate([["a", "é", "7"], ["a", "NA", " "]]):
        columns = {"c": {"feature_type": "category", "values": values, "unknown": "?"}}
        tfr.write(rows := [{"c": text} for text in texts], f"out{number}", columns=columns)
        options = {"path": f"out{number}", "defaults": {"c": -1}}
        prepare = tfr.transform(**options)
        assert [prepare([row])["c"][0] for row in rows] == served(rows, **options)["c"]
