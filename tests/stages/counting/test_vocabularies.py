"""`fit`, `values_from`, `unknown` and `category_list`."""

import json
import random
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfr
from tests.support.job import remote, run
from tests.support.run import bad_lines, cli, convert, manifest, metadata, read_rows, rejects, snapshot
from tests.support.tables import FORMATS, write_table
from tfr import arrays
from tfr.columns.types.category import Category, Fit
from tfr.metadata.flags import parse_columns
from tfr.stages.counting.fit import Frequencies, fitted


def category(kind="category", name="v", **keys):
    return {"name": name, "feature_type": kind, **keys}


def indices(cells, column, **keys):
    content = "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells))
    return [row.get("v") for row in convert(content, [{"name": "n", "feature_type": "int"}, column], **keys)]


def many(count=1500):
    """Enough values for a file. Some of them need JSON's escapes."""
    return [f"id\\{n}\né" if n % 500 == 7 else f"id{n}" for n in range(count)]


@settings(max_examples=150)
@given(
    st.lists(
        st.lists(st.text("a\0é", min_size=1, max_size=3).map("prefix/".__add__) | st.text("ab", max_size=12))
    ),
    st.integers(1, 2),
    st.integers(2, 30),
)
def test_the_order_is_by_falling_count_and_then_by_text(parts, least, most):
    total = Frequencies("v")
    for part in parts:
        worker = Frequencies("v")
        worker.add_texts(arrays.binary_from([text.encode() for text in part]))
        total.add_total(worker.total())
    counts = Counter(text.encode() for part in parts for text in part if text not in ("", "a"))
    wanted = sorted(
        (text for text in counts if counts[text] >= least), key=lambda text: (-counts[text], text)
    )
    column = Category(name="v", fit=Fit(min_count=least, max_values=most), unknown="a")
    vocabulary = fitted(column, total)
    assert vocabulary.entries.to_pylist() == [b"a", *wanted][:most]
    assert vocabulary.find(vocabulary.entries).tolist() == list(range(len(vocabulary.entries)))
    assert vocabulary.index("absent") == -1


@pytest.mark.parametrize(
    ("keys", "values", "found"),
    [
        ({"fit": True}, ["b", "NA", "a"], [0, 2, 0, None, 1]),
        ({"fit": {}, "unknown": "?"}, ["?", "b", "NA", "a"], [1, 3, 1, None, 2]),
        ({"fit": {"min_count": 2}, "unknown": "?"}, ["?", "b"], [1, 0, 1, None, None]),
        ({"fit": {"max_values": 2}}, ["b", "NA"], [0, 0, None, 1]),
        ({"fit": True, "default": "none"}, ["none", "b", "NA", "a"], [1, 3, 1, 0, 2]),
        ({"values": ["a", "x"], "unknown": "x"}, ["a", "x"], [1, 0, 1, None, None]),
        ({"values": ["b"], "unknown": "?"}, ["b", "?"], [0, 1, 0, None, None]),
    ],
)
def test_the_keys_of_a_category(keys, values, found):
    assert indices(["b", "a", " b\u3000", "", "NA"], category(**keys)) == found
    assert tfr.vocabulary("out", "v") == manifest()["features"][1]["values"] == values
    assert manifest()["format_version"] == 3


@pytest.mark.parametrize("keys", [{"fit": True}, {"values": ["NA", "0", "7"]}])
def test_items_that_look_like_something_else_are_entries(keys):
    indices(["NA 0", " NA", "7", ""], category("category_list", length=2, pad="0", **keys))
    assert tfr.read_dataframe("out")["v"].tolist() == [["NA", "0"], ["NA", "0"], ["7", "0"], None]


def test_null_values_are_not_fitted_once_they_are_declared():
    assert indices(["NA", "a"], category(fit=True), null_values=["NA"]) == [None, 0]


@pytest.mark.parametrize("how", ["column", "until", "files", "fractions", "stratify"])
def test_only_good_rows_of_train_count(how):
    lines = [
        f"{n},{'test' if n >= 300 else 'train'},only{n},{'bad' if n == 5 else n % 3}\n" for n in range(400)
    ]
    Path("train.csv").write_text("".join(lines[:300]))
    Path("test.csv").write_text("".join(lines[300:]))
    fractions = {"fractions": {"train": 0.75, "test": 0.25}}
    splits = {
        "column": {"column": "fold"},
        "until": {"column": "n", "until": {"train": 300, "test": None}},
        "files": {"files": {"train": "train.csv", "test": "test.csv"}},
        "fractions": fractions,
        "stratify": fractions | {"stratify": "y"},
    }[how]
    columns = [
        category("int", "n"),
        category("str", "fold"),
        category(fit=True, unknown="?"),
        category("int", "y"),
    ]
    convert(
        "".join(lines), columns, top={"splits": splits}, from_path=None if how == "files" else "input.csv"
    )
    train, test, entries = read_rows(split="train"), read_rows(split="test"), tfr.vocabulary("out", "v")
    assert [entries[row["v"]] for row in train] == [f"only{row['n']}" for row in train]
    assert (len(entries), {row["v"] for row in test}, bad_lines()) == (1 + len(train), {0}, [6])
    assert manifest()["unknown"] == {"v": len(test)}


def test_a_bad_row_is_rejected_for_its_own_fault_and_not_for_its_uncounted_value():
    convert("a,1\nb,bad\n", [category(fit=True), category("int", "y")])
    assert [reject["column"] for reject in rejects()] == ["y"]
    assert indices(["a", "b c"], category("category_list", fit=True, length=1)) == [0]
    assert "the list has 2 values" in rejects()[0]["reason"]


def test_a_row_that_another_vocabulary_rejects_is_not_counted():
    Path("values.txt").write_text("x")
    convert("a,x\nb,y\n", [category(fit=True), category(name="w", values_from="values.txt")])
    assert tfr.vocabulary("out", "v") == ["a"]


def test_fit_needs_a_split_named_train():
    columns = [category("str", "fold"), category(fit=True)]
    with pytest.raises(tfr.UsageError, match="split named train"):
        convert("a,b\n", columns, top={"splits": {"fractions": {"training": 1}}})
    with pytest.raises(tfr.InputError, match="split named train"):
        convert("a,b\n", columns, top={"splits": {"column": "fold"}})


@pytest.mark.parametrize(
    ("keys", "values", "found"),
    [
        ({}, ["a", "b", "c"], [[0, 1], [1, 0, 0, 2], [], None]),
        (
            {"length": 3, "pad": "-", "truncate": "end"},
            ["-", "a", "b"],
            [[1, 2, 0], [2, 1, 1], [0, 0, 0], None],
        ),
        ({"length": 2, "pad": -1, "truncate": "start"}, ["a", "b", "c"], [[0, 1], [0, 2], [-1, -1], None]),
        ({"length": 2, "pad": 0, "unknown": "?"}, ["?", "a", "b"], [[1, 2], [0, 0], None]),
        ({"default": ["z", "a"]}, ["z", "a", "b", "c"], [[1, 2], [2, 1, 1, 3], [], [0, 1]]),
    ],
)
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_list_of_categories(kind, keys, values, found):
    table = pa.table({"n": range(4), "v": [["a", "b"], ["b", "a", "a", "c"], [], None]})
    columns = [category("int", "n"), category("category_list", fit=True, **keys)]
    rows = convert(None, columns, file=write_table("input", kind, table), skip_header=True)
    assert ([row.get("v") for row in rows], tfr.vocabulary("out", "v")) == (found, values)
    assert manifest()["truncated"] == ({"v": 1} if "truncate" in keys else {})
    named = [row and [values[n] if n >= 0 else None for n in row] for row in found]
    assert (
        tfr.read_dataframe("out")["v"].tolist() == tfr.read_arrow("out").read_all()["v"].to_pylist() == named
    )


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_vocabulary(kind):
    table = pa.table({"n": range(5), "v": [70, 8, 70, None, 9], "w": [[8, 9], [9], [9], [7], [9]]})
    columns = [category("int", "n"), category(fit=True), category("category_list", "w", fit=True)]
    if kind == "csv":
        table = table.set_column(2, "w", pa.array(["8 9", "9", "9", "7", "9"]))
    rows = convert(None, columns, file=write_table("input", kind, table), skip_header=True)
    assert [(row.get("v"), row["w"]) for row in rows] == [(0, [2, 0]), (1, 0), (0, 0), (None, 1), (2, 0)]
    assert (tfr.vocabulary("out", "v"), tfr.vocabulary("out", "w")) == (["70", "8", "9"], ["9", "7", "8"])


def test_a_large_vocabulary_has_a_file_that_all_readers_use():
    cells = [*many(), ""]
    indices(cells, category(fit=True))
    listed, path = manifest(), Path("out/data.vocabulary-1.json")
    assert (listed["format_version"], "values" in listed["features"][1]) == (3, False)
    assert json.loads(path.read_text()) == tfr.vocabulary("out/*.gz", "v") == sorted(many())
    assert tfr.read_dataframe("out")["v"].tolist()[:-1] == many()
    assert tfr.read_arrow(["out", "out"]).read_all()["v"].to_pylist() == [*many(), None] * 2
    assert next(tfr.batches("out", 2000, defaults={"v": "id0"}))["v"][-1] == 0
    assert json.loads(cli("cat", "out", "-n", 1, "--decode").stdout) == {"n": 0, "v": "id0"}

    tfr.convert("out", to_path="again", name="other", shuffle=True)
    assert sorted(tfr.read_dataframe(["again", "out"])["v"].dropna()) == sorted(many() * 2)
    path.write_text("[]")
    assert not tfr.verify("out").ok
    with pytest.raises(tfr.InputError, match="damaged"):
        tfr.read_dataframe("out")
    assert tfr.convert("m.json", only_convert=True).status == "written"
    indices(["a"], category(fit=True))
    assert not path.exists()


def test_a_vocabulary_goes_to_the_bucket_and_serves_from_there(cloud):
    metadata("".join(f"id{n}\n" for n in range(1500)), [category(fit=True, unknown="?")])
    run(cloud)
    assert remote(cloud) == snapshot()
    assert indices(["id1", "new"], category(values_from=f"{cloud.url}/set")) == [2, 0]


def test_values_from_a_dataset_keeps_its_indices_and_its_unknown():
    convert("a,x\nb,y\nb,y\n", [category(fit=True, unknown="?"), category(name="w", fit=True)], to_path="out")
    Path("out").rename("first")
    assert indices(["a", "b", "c"], category(values_from="first")) == [2, 1, 0]
    assert indices(["x", "c"], category(values_from="first#w", unknown="?")) == [1, 2]
    assert indices(["x", "c"], category(values_from="first/data.manifest.json#w")) == [1]
    assert rejects()[0]["reason"] == "'c' is not in the vocabulary (`unknown` would take it)"
    with pytest.raises(tfr.UsageError, match=r"has no category 'ww'\. Did you mean 'w'"):
        indices(["x"], category(values_from="first#ww"))


@pytest.mark.parametrize("keys", [{"fit": True}, {"values": ["?", "b", "a"]}])
def test_a_column_shares_the_vocabulary_of_another(keys):
    shared = category("category_list", "w", values_from="#v", length=3, pad="-")
    rows = convert("a c,b\nb,b\n[],a\n", [shared, category(unknown="?", **keys)])
    assert [row["w"] for row in rows] == [[2, 0, 3], [1, 3, 3], [3, 3, 3]]
    assert tfr.vocabulary("out", "w") == [*tfr.vocabulary("out", "v"), "-"]


@pytest.mark.parametrize("content", ["b\né", "\ufeffb\r\né\r\n", " b \ré\n\n\n"])
def test_values_from_a_file_as_people_save_it(content):
    Path("values.txt").write_bytes(content.encode())
    assert indices(["é", "b"], category(values_from="values.txt")) == [1, 0]
    Path("values.txt").rename("moved.txt")
    column = [{"name": "n", "feature_type": "int"}, category(values_from="moved.txt")]
    assert tfr.convert(metadata(None, column), only_convert=True).status == "unchanged"
    Path("moved.txt").write_text("é\nb\n")
    assert indices(["é", "b"], category(values_from="moved.txt")) == [0, 1]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"a\nb\na\n", "line 3: 'a' is listed twice"),
        (b"a\n\nb\n", "line 2: it is empty"),
        (b"a\n\xe9\n", "line 2: this is not UTF-8"),
        (None, "values.txt"),
    ],
)
def test_a_wrong_file_of_values(content, problem):
    if content:
        Path("values.txt").write_bytes(content)
    with pytest.raises(tfr.TfrError, match=f"Column 'v', `values_from`: .*{problem}"):
        indices(["a"], category(values_from="values.txt"))


def test_too_many_distinct_values_are_refused(monkeypatch):
    monkeypatch.setattr("tfr.stages.counting.fit.MAX_ENTRIES", 1000)
    with pytest.raises(tfr.InputError, match="'v' has more than 1,000 distinct values"):
        indices(many(), category(fit={"max_values": 5}))


def test_flags_reach_the_keys_and_a_category_too_large_to_list_is_fitted(monkeypatch):
    monkeypatch.setattr("tfr.inference.categories.MAX_CATEGORIES", 10)
    chance = random.Random(0)
    Path("a.csv").write_text("u,v,w\n" + "".join(f"u{n},v{chance.randrange(50)},a b\n" for n in range(99)))
    flags = ["u=category", "v=category,fit.max_values=9,unknown=?", "w=category_list,length=3,pad=-1"]
    tfr.convert("a.csv", to_path="out", column=flags)
    assert [len(tfr.vocabulary("out", name)) for name in "uvw"] == [99, 9, 2]
    assert parse_columns("x=category,values=unfit,fit,skip")[0]["values"] == ("unfit", "fit")
    assert read_rows(name="a")[0]["w"] == [0, 1, -1]
    assert tfr.convert("out/a.metadata.json", only_convert=True).status == "unchanged"


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"fit": True, "values": ["a"]}, "only one of them"),
        ({"values_from": "#v"}, "a vocabulary of its own"),
        ({"fit": {"max_values": 1}, "unknown": "?"}, "leave no room"),
        ({"fit": {"min_cont": 1}}, "Did you mean 'min_count'"),
        ({"values": ["a"], "unknown": "?", "default": "b"}, "its `default` 'b' is not among"),
        ({"kind": "category_list", "fit": True, "length": 2, "pad": 0}, "index of a fitted value"),
    ],
)
def test_wrong_keys(keys, problem):
    with pytest.raises(tfr.UsageError, match=problem):
        indices(["a"], category(**keys))
