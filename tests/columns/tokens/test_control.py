"""Texts that contain a control token."""

import json
from pathlib import Path

import pytest

import tfr
from tests.support.run import bad_lines, convert, manifest, rejects
from tests.support.small import watch
from tfr.arrays import binary_from
from tfr.columns.tokens import library
from tfr.columns.tokens.documents import bad_rows, tokenize
from tfr.columns.tokens.fetch import fetch_tokenizer
from tfr.columns.types.tokens import Tokens
from tfr.features import FIRST_RULES, RULES
from tfr.storage import Access

pytestmark = pytest.mark.slow

GPT2, BERT = "openai-community/gpt2", "google-bert/bert-base-multilingual-cased"
TEXT = "see <|endoftext|> here"


def gpt2(**keys):
    return {"name": "t", "feature_type": "tokens", "tokenizer": GPT2, **keys}


def bad_reasons(texts, tokenizer, rules=RULES, **keys):
    """The reasons of the bad rows. Writing and counting must agree on them."""
    column = Tokens(name="t", tokenizer=tokenizer, **keys)
    given = (
        [binary_from([text.encode() for text in texts])],
        fetch_tokenizer(column, tokenizer, rules, Access()),
    )
    assert bad_rows(*given) == tokenize(*given).bad
    return bad_rows(*given)


@pytest.mark.parametrize("keys", [{}, {"pack": "concat", "length": 2}])
def test_a_row_with_a_control_token_is_bad(keys):
    assert [row["t/input_ids"] for row in convert(f"{TEXT}\nHello world\n", [gpt2(**keys)])] == [[15496, 995]]
    [reject] = rejects()
    assert (reject["line"], reject["column"]) == (1, "t")
    assert all(
        piece in reject["reason"] for piece in ("'<|endoftext|>'", "`special_tokens`", '"text"', '"parse"')
    )
    assert manifest()["tokens"]["t"]["real"] == 2


@pytest.mark.parametrize(
    ("special_tokens", "ids"),
    [("parse", [3826, 220, 50256, 994]), ("text", [3826, 1279, 91, 437, 1659, 5239, 91, 29, 994])],
)
def test_special_tokens_decides_how_it_is_tokenised(special_tokens, ids):
    assert convert(f"{TEXT}\n", [gpt2(special_tokens=special_tokens)])[0]["t/input_ids"] == ids


def test_the_first_rules_parse():
    assert bad_reasons([TEXT], GPT2, FIRST_RULES) == {}


@pytest.mark.parametrize("key", ["pair", "completion"])
def test_counting_finds_the_same_rows_and_tokenises_no_other(monkeypatch, key):
    seen = watch(monkeypatch, library.Tokenizer, "encode", lambda _, tokenizer, texts, split: list(texts))
    columns = [gpt2(**{key: "u"}), {"name": "y", "feature_type": "category", "fit": True}]
    convert(f"t,u,y\n{TEXT},a,first\nb,{TEXT},second\n<sound>,c,third\n", columns, skip_header=True)
    assert (bad_lines(), tfr.vocabulary("out", "y")) == ([2, 3], ["third"])
    assert rejects()[1]["reason"].startswith(f"its {key} has the control token")
    assert sum("<sound>" in texts for texts in seen) == 1


def test_a_word_that_the_model_does_not_know_is_allowed():
    texts = ["\U0001f9ff", "[UNK]", "[sep]", "a[MASK]", ""]
    assert list(bad_reasons(texts, BERT)) == [1, 3]
    assert bad_reasons(texts, BERT, special_tokens="text") == {}


def test_the_model_itself_may_give_the_token():
    """T5's model does, and its normalizer turns other spellings into the token too."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    pieces = ["<unk>", "</s>", *"</s>a"]
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": token_id, "content": pieces[token_id], **flags} for token_id in (0, 1)],
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Lowercase"}]},
        "model": {"type": "Unigram", "unk_id": 0, "vocab": [[piece, -1.0] for piece in pieces]},
    }
    Path("t5.json").write_text(json.dumps(tokenizer))
    texts = ["a</s>", "</S>", "\uff1c/s\uff1e", "</a>", "?"]
    assert list(bad_reasons(texts, "t5.json")) == [0, 1, 2]
    reasons = bad_reasons(texts, "t5.json", special_tokens="text")
    assert list(reasons) == [0, 1, 2]
    assert "'</s>', which this tokenizer can't split" in reasons[0]


def test_a_growing_dataset_takes_the_remedy_once():
    def add(text, **keys):
        return tfr.write([{"t": text}], "out", columns=[gpt2(**keys)], append=True)

    add("Hello world")
    with pytest.raises(tfr.InputError):
        add(TEXT)
    assert add(TEXT, special_tokens="text").rows == 2
    with pytest.raises(tfr.UsageError, match=r'`special_tokens` .* was "text", and is now "parse"'):
        add("Hello", special_tokens="parse")
