"""Special tokens, completions, and the names of the features."""

import json
import re
from pathlib import Path
from unittest.mock import ANY

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tfr
from tests.support.run import bad_lines, cli, convert, manifest, metadata
from tests.support.small import watch
from tests.support.words import BOS, EOS, PAD, SEP, words
from tfr.columns.tokens import library

pytestmark = pytest.mark.slow

GPT2 = "openai-community/gpt2"


def ids(content, **keys):
    return [row["t/input_ids"] for row in convert(content, [words(**keys)])]


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ({"bos": True, "eos": True}, [BOS, 5, 6, 7, EOS]),
        ({"bos": "[SEP]", "eos": False}, [SEP, 5, 6, 7]),
        ({"eos": "9"}, [5, 6, 7, 9]),
        ({"eos": True, "closing": "[SEP]"}, [5, 6, 7, SEP]),
        ({"eos": "</s>", "closing": "</s>"}, [5, 6, 7, EOS]),
        ({"eos": "</s>", "closing": "[SEP]"}, [5, 6, 7, SEP, EOS]),
        ({"bos": True, "eos": True, "length": 4}, [BOS, 5, 6, EOS]),
        ({"bos": True, "eos": True, "length": 4, "truncate": "start"}, [BOS, 6, 7, EOS]),
        ({"eos": True, "length": 6}, [5, 6, 7, EOS, PAD, PAD]),
    ],
)
def test_special_tokens(keys, wanted):
    assert ids("5 6 7\n", **keys) == [wanted]


def test_the_config_names_the_eos_token_and_is_fingerprinted():
    assert ids("5 6\n", eos=True) == [[5, 6, EOS]]
    Path("words/tokenizer_config.json").write_text(json.dumps({"eos_token": {"content": "[SEP]"}}))
    assert ids("5 6\n", eos=True) == [[5, 6, SEP]]


def test_gpt2_gets_its_usual_bos_without_a_config():
    column = {"name": "t", "feature_type": "tokens", "tokenizer": GPT2, "bos": True, "eos": "\n"}
    tokenizer = Tokenizer.from_file(hf_hub_download(GPT2, "tokenizer.json")).compile()
    assert convert("Héllo there\n", [column])[0]["t/input_ids"] == [
        50256,
        *tokenizer.encode("Héllo there\n").ids,
    ]
    assert manifest()["tokenizers"] == {
        "t": {"name": GPT2, "size": 50257, "bos": 50256, "eos": 198, "pad": None, "hash": ANY}
    }


@pytest.mark.parametrize(
    ("prompt", "answer", "keys", "wanted", "mask"),
    [
        ("5 6", "8 9", {}, [BOS, 5, 6, 8, 9, EOS], "000111"),
        ("5", "8", {}, [BOS, 5, 8, EOS, PAD, PAD], "001100"),
        ("5 6 7", "8 9", {}, [BOS, 6, 7, 8, 9, EOS], "000111"),
        ("5 6 7", "8 9", {"truncate": "end"}, [BOS, 5, 6, 8, 9, EOS], "000111"),
        ("5", "8 9 10 11 12", {}, [BOS, 8, 9, 10, 11, EOS], "011111"),
        ("5", "", {}, [BOS, 5, EOS, PAD, PAD, PAD], "001000"),
        ("5 6", "8", {"closing": "</s>"}, [BOS, 5, 6, 8, EOS, PAD], "000110"),
    ],
)
def test_a_completion_follows_the_prompt_which_is_cut_first(prompt, answer, keys, wanted, mask):
    column = words(completion="a", length=6, bos=True, eos=True, **keys)
    [row] = convert(f"t,a\n{prompt},{answer}\n", [column], skip_header=True, match_header="name")
    assert (row["t/input_ids"], row["t/loss_mask"]) == (wanted, list(map(int, mask)))
    assert row["t/attention_mask"] == [int(token_id != PAD) for token_id in wanted]


def test_required_covers_the_completion():
    convert("t,a\n5,6\n5,\n,6\n", [words(completion="a", required=True)], skip_header=True)
    assert bad_lines() == [3, 4]


def test_the_column_of_completions_keeps_its_keys():
    answers = {"name": "a", "feature_type": "str", "skip": True}
    convert("5,6\n5,\n", [words(completion="a"), answers | {"required": True}])
    assert bad_lines() == [2]
    assert convert(None, [words(completion="a"), answers | {"default": "9"}])[1]["t/input_ids"] == [5, 9]


def test_rows_that_teach_little_are_counted():
    path = metadata("t,a\n5,6\n5,\n7,\n5,6 7 8\n", [words(completion="a", length=3)], skip_header=True)
    *_, no_completion, no_prompt = tfr.convert(path, only_convert=True).notes
    assert re.fullmatch("Column t: rows that have no completion .*: 2.", no_completion)
    assert re.fullmatch("Column t: rows whose whole prompt was cut .*: 1.", no_prompt)


def test_outputs_names_and_chooses_the_features():
    column = words(length=3, outputs={"attention_mask": "mask", "input_ids": "inputs"})
    assert convert("5 6\n", [column]) == [{"inputs": [5, 6, PAD], "mask": [1, 1, 0]}]
    assert next(iter(tfr.load("out", batch_size=1)))["inputs"].shape == (1, 3)


def test_each_text_is_tokenised_once(monkeypatch):
    seen = watch(
        monkeypatch, library.Tokenizer, "_encodings", lambda _, tokenizer, texts, *flags: list(texts)
    )
    columns = [words(pair="a", length=3), {"name": "y", "feature_type": "category", "fit": True}]
    splits = {"fractions": {"train": 1}, "stratify": "y"}
    convert("t,a,y\n5 6 7,8 9 10,x\n", columns, skip_header=True, top={"splits": splits})
    cells = ["5 6 7", "8 9 10"]
    assert [text for texts in seen for text in texts if text in cells] == cells


def test_the_summary_and_inspect_count_tokens():
    metadata("5,1\n5 6 7 8 9,2\n5 6,bad\n", [words(length=4, eos=True), {"name": "y", "feature_type": "int"}])
    counts = "6 real, 2 padding (25.0%), 2 cut (25.0%)"
    assert f"Tokens of t: {counts}" in cli("m.json", "--only-convert").stdout
    assert tfr.convert("m.json", only_convert=True).tokens == {"t": {"real": 6, "padding": 2, "cut": 2}}
    shown = cli("inspect", "out", "--html", "page.html").stdout
    for text in (counts, "words/tokenizer.json, 999 ids, eos 2, pad 0"):
        assert text in shown
        assert text in Path("page.html").read_text()
    assert "truncated   1 row" in shown


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"eos": "<eot>"}, "has no token '<eot>'"),
        ({"bos": True, "eos": True, "length": 2}, "special tokens fill all"),
        ({"pack": "whole"}, "`pack` needs `length`"),
        ({"pad_side": "left"}, "`pad_side` needs `length`"),
        ({"pad_side": "left", "pack": "whole", "length": 4}, "`pad_side` has no effect"),
        ({"pair": "t", "completion": "t"}, "exclude each other"),
        ({"pack": "concat", "length": 4, "truncate": "end"}, "drops no token"),
        ({"outputs": {"positions": "p"}}, "has input_ids, attention_mask, token_type_ids"),
        ({"outputs": {"input_id": "p"}}, "Did you mean 'input_ids'"),
        ({"outputs": {"input_ids": "p", "attention_mask": "p"}}, "'p' twice"),
        ({"completion": "answer"}, "`completion` names 'answer'"),
    ],
)
def test_wrong_keys(keys, problem):
    with pytest.raises(tfr.UsageError, match=problem):
        ids("5\n", **keys)
