"""Wherever datasets are joined, an index or a token's id means the same in all of them."""

import json
from pathlib import Path

import pytest

import tfr
from tests.support.run import manifest
from tests.support.words import words

JOINS = {
    "convert": lambda: tfr.convert(["a", "b"], to_path="merged"),
    "convert manifests": lambda: tfr.convert(["a/data.manifest.json", "b/data.manifest.json"], to_path="m"),
    "convert a glob": lambda: tfr.convert("[ab]/*.gz", to_path="merged"),
    "convert shards": lambda: tfr.convert(sorted(Path().glob("[ab]/*.gz")), to_path="merged"),
    "convert a column": lambda: tfr.convert(["a", "b"], to_path="merged", column="x=int_list"),
    "append": lambda: [tfr.convert(path, to_path="merged", append=True) for path in "ab"],
    "batches": lambda: tfr.batches(["a", "b"], 2),
    "batches of a glob": lambda: tfr.batches("[ab]/*.gz", 2),
    "load": lambda: tfr.load(["a", "b"]),
    "feature_spec": lambda: tfr.feature_spec(["a", "b"]),
    "source": lambda: tfr.source(["a", "b"]),
    "read_arrow": lambda: tfr.read_arrow(["a", "b"]),
    "read_dataframe": lambda: tfr.read_dataframe(["a", "b"]),
}


def pets(folder, names, **keys):
    columns = {"x": {"feature_type": "category", **(keys or {"fit": True})}}
    tfr.write([{"x": name} for name in names], folder, columns=columns, index=True)


def texts(folder, tokenizer, is_swapped=False):
    column = words(tokenizer, name="x", length=2, outputs={"input_ids": "x"})
    path = Path(tokenizer, "tokenizer.json")
    if is_swapped:  # the same name and size
        content = json.loads(path.read_text())
        content["model"]["vocab"] |= {"5": 6, "6": 5}
        path.write_text(json.dumps(content))
    tfr.write([{"x": f"5 {ord(folder)}"}], folder, columns=[column], index=True)


@pytest.mark.parametrize("join", JOINS)
def test_other_vocabularies_are_refused(join):
    pets("a", ["cat", "cat", "dog"])
    pets("b", ["dog", "dog", "cat"])
    with pytest.raises(tfr.UsageError, match=r"'x' is category of .* vocabularies differ"):
        JOINS[join]()


@pytest.mark.parametrize("join", JOINS)
def test_other_tokenizers_are_refused(join):
    texts("a", "words")
    texts("b", "words", is_swapped=True)
    with pytest.raises(tfr.UsageError, match=r"'x' is tokens of words.* tokenizers differ"):
        JOINS[join]()


def test_one_tokenizer_under_two_names_is_joined():
    texts("a", "words")
    texts("b", "copy")
    tfr.convert(["a", "b"], to_path="out", name="data")
    assert tfr.read_dataframe("out")["x"].tolist() == [[5, 97], [5, 98]]
    assert manifest()["tokenizers"] == manifest("a")["tokenizers"]
    assert next(iter(tfr.batches(["a", "b"], 2)))["x"].tolist() == [[5, 97], [5, 98]]


def test_a_manifest_with_no_hash_goes_by_the_tokenizers_name():
    texts("a", "words")
    texts("b", "words")
    texts("c", "copy")
    old = manifest("a")
    del old["tokenizers"]["x"]["hash"]
    Path("a/data.manifest.json").write_text(json.dumps(old))
    assert len(tfr.read_dataframe(["a", "b"])) == 2
    with pytest.raises(tfr.UsageError, match="tokenizers differ"):
        tfr.read_dataframe(["a", "b", "c"])


@pytest.mark.parametrize("given", [["a", "b"], "[ab]/*.gz"])
def test_the_remedy_keeps_cats_cats(given):
    pets("a", ["cat", "cat", "dog"])
    pets("b", ["dog", "dog", "cat"], values_from="a")
    tfr.convert(given, to_path="out")
    assert tfr.read_dataframe("out")["x"].tolist() == ["cat", "cat", "dog", "dog", "dog", "cat"]


def test_a_vocabulary_may_go_on_past_the_other_unless_that_has_unknown():
    pets("a", ["cat"], values=["cat"])
    pets("b", ["dog", "cat"], values=["cat", "dog"])
    tfr.convert(["a", "b"], to_path="out")
    for path in ("out", ["a", "b"]):
        assert tfr.read_dataframe(path)["x"].tolist() == ["cat", "dog", "cat"]
        assert tfr.vocabulary(path, "x") == ["cat", "dog"]
    pets("a", ["dog"], values=["cat"], unknown="cat")
    with pytest.raises(tfr.UsageError, match="vocabularies differ"):
        tfr.convert(["a", "b"], to_path="out")


def test_a_feature_that_one_lacks_keeps_its_vocabulary_and_counts_as_missing():
    tfr.write([{"n": 1}], "a")
    rows = [{"n": n, "x": f"v{n}"} for n in range(1500)]
    tfr.write(rows, "b", columns={"x": {"feature_type": "category", "fit": True}})
    tfr.convert(["a", "b"], to_path="out", name="data")
    assert tfr.read_dataframe("out")["x"].dropna().tolist() == [row["x"] for row in rows]
    assert manifest()["missing"] == {"x": 1}


def test_other_types_are_refused_unless_the_feature_is_not_read():
    tfr.write([{"n": 1, "x": 1700000000}], "a")
    tfr.write([{"n": 2, "x": "2024-01-01T00:00:00"}], "b")
    with pytest.raises(tfr.UsageError, match=r"'x' is int in a/.* and timestamp in b/"):
        tfr.convert(["a", "b"], to_path="out")
    assert tfr.convert(["a", "b"], to_path="out", column="n=int").rows == 2
