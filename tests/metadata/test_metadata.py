import json
from pathlib import Path

import pytest

import tfr
from tfr.metadata.load import load
from tfr.metadata.units import allowed_errors, size_in_bytes


def document(convert=None, column=None, **top):
    convert = {"from_path": "input.csv", "to_path": "out"} | (convert or {})
    return {
        "name": "data",
        "convert": convert,
        "columns": [{"name": "t", "feature_type": "str"} | (column or {})],
    } | top


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_metadata_as_people_type_it(encoding):
    typed = document(
        {
            "file_type": "CSV",
            "skip_header": "true",
            "batch_size": "50",
            "compression_type": "",
            "delimiter": "\\t",
        },
        {"feature_type": " String", "_why": 1},
        **{"$schema": "x", "_note": "y", "upload": None},
    )
    Path("m.json").write_text(json.dumps(typed), encoding)
    clean = {
        "file_type": "csv",
        "skip_header": True,
        "batch_size": 50,
        "compression_type": "NONE",
        "delimiter": "\t",
    }
    assert load("m.json", {}) == load(document(clean), {})


WRONG = [
    (
        document({"skip_headers": True}),
        "convert has the unknown key 'skip_headers'. Did you mean 'skip_header'",
    ),
    (document(column={"feature_type": "flaot"}), r"columns\[0\].feature_type.*Did you mean 'float'"),
    (document({"to_path": None}), "convert needs the key to_path"),
    (document({"from_path": None}), "from_path"),
    (document({"from_path": "absent/*.csv"}), "absent.*matches no file"),
    (document({"batch_size": 0}), "convert.batch_size should be int >= 1"),
    (document({"skip_header": "maybe"}), "convert.skip_header should be bool"),
    (document({"batch_size": 5, "num_shards": 2}), "batch_size and num_shards"),
    (document({"shard_size": "big"}), "shard_size"),
    (document({"max_error": "few"}), "max_error"),
    (document({"encoding": "zip"}), "convert.encoding"),
    (document({"delimiter": "colon"}), "convert.delimiter"),
    (document({"delimiter": "','", "quote": "'"}), "convert.delimiter"),
    (document({"quote": "``"}), "convert.quote"),
    (document({"quote": "'", "quoting": False}), "convert.quote"),
    (document({"escape": '"'}), "convert.escape"),
    (document({"match_header": "name"}), "convert.skip_header"),
    (document({"tfds": True, "compression_type": "GZIP"}), "-c NONE"),
    (document({"to_path": "gs://bucket"}), "--destination"),
    (document(name="../up"), "name '../up'"),
    (document(name="a/b"), "name 'a/b'"),
    (document(columns=[]), "columns"),
    (document(columns=[{"name": "t", "feature_type": "str"}] * 2), "'t' twice"),
    (document(columns=[{}] * 100_001), "100,000"),
    (document(column={"feature_type": "category"}), "needs `values`"),
    (document(column={"feature_type": "str_list", "length": 2, "pad": "\ud800"}), "surrogate"),
    (document(column={"length": 3}), "`length` is for"),
    (document(column={"feature_type": "int", "default": "x"}), "`default` 'x' is not an integer"),
    (document(column={"feature_type": "int_list", "length": 2, "pad": 0.5}), "`pad`"),
    (document(column={"feature_type": "tokens", "tokenizer": "absent.json"}), "can't load the tokenizer"),
    (document(splits={"fractions": {"a": 0.5, "b": 0.4}}), "add up to 0.9"),
    (document(splits={"fractions": {"../a": 1}}), "'../a'"),
    (document(splits={"column": "fold"}), "'fold', which is not a column"),
    (document(splits={"files": {"a": "input.csv"}}), "replaces convert.from_path"),
    (document(splits={}), "exactly one"),
]


@pytest.mark.parametrize(("metadata", "message"), WRONG)
def test_wrong_metadata_names_the_key(metadata, message):
    Path("input.csv").write_text("a\n")
    with pytest.raises(tfr.UsageError, match=message):
        tfr.convert(metadata, only_convert=True)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n  "name": "x"\n  "convert": {}}', "line 3, column 3"),
        ('{"name": "a", "name": "b"}', "'name' appears twice"),
        ("[" * 100_000, "not usable JSON"),
        (" " * (2**24 + 1), "16 MiB"),
        ("[]", "should be object"),
    ],
    ids=range(5),
)
def test_unreadable_metadata(content, message):
    Path("m.json").write_text(content)
    with pytest.raises(tfr.UsageError, match=message):
        load("m.json", {})


def test_a_flag_wins_and_replaces_any_sizing_key():
    metadata, _ = load(document({"batch_size": 5, "shuffle": True}), {"num_shards": 2, "shuffle": False})
    assert (metadata.convert.batch_size, metadata.convert.num_shards, metadata.convert.shuffle) == (
        None,
        2,
        False,
    )


def test_an_unknown_option_suggests_the_nearest():
    with pytest.raises(tfr.UsageError, match="Did you mean 'batch_size'"):
        tfr.convert(document(), batchsize=3)


def test_units():
    assert list(map(size_in_bytes, ["100MB", "1.5 gib", "20k", 5000])) == [10**8, 3 << 29, 20_000, 5000]
    assert [allowed_errors(limit, 3000) for limit in (-1, 2, "0.1%", "0.09 %")] == [3000, 2, 3, 2]


@pytest.mark.parametrize("name", ["리뷰 (v2)", "हिन्दी", "Moe\u0308"])
def test_names_in_any_script(name):
    assert load(document(name=name), {})[0].name == name
