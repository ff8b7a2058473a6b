import json
import os
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import xxhash
from tokenizers import Padding, Tokenizer, Truncation

import tfr
from tests.support.run import ROOT, bad_lines, cli, convert, manifest, metadata, read_rows
from tfr.arrays import binary_from
from tfr.columns.tokens.documents import tokenize
from tfr.columns.tokens.fetch import fetch_tokenizer
from tfr.columns.types.tokens import Tokens
from tfr.features import FIRST_RULES, RULES, TokenizerFacts
from tfr.storage import Access

pytestmark = pytest.mark.slow

NAME = "google-bert/bert-base-multilingual-cased"
PAIRS = ROOT / "metadata_examples/data/korean_pairs.tsv"
# It has no post-processor, and so no special tokens.
SMALL = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "WhitespaceSplit"},
    "model": {
        "type": "WordLevel",
        "unk_token": "?",
        "vocab": {"?": 0, "a": 1, "b": 2, "<pad>": 3, "<end>": 4},
    },
}
LEFT = {
    "strategy": {"Fixed": 50},
    "direction": "Left",
    "pad_to_multiple_of": None,
    "pad_id": 2,
    "pad_type_id": 1,
    "pad_token": "b",
}
CUTTING = {"direction": "Left", "max_length": 2, "strategy": "LongestFirst", "stride": 0}


@pytest.fixture(scope="module")
def tokenizer_file(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("tokenizer") / "tokenizer.json")
    Tokenizer.from_pretrained(NAME).save(path)
    return path


@pytest.mark.parametrize(("pair", "length"), [("hypothesis", 26), (None, 15), (None, None)])
def test_ids_match_the_library(tokenizer_file, pair, length):
    column = {"name": "x", "source": "premise", "feature_type": "tokens", "tokenizer": tokenizer_file}
    found = convert(
        PAIRS.read_bytes(), [column | {"pair": pair, "length": length}], file="a.tsv", skip_header=True
    )

    cells = [line.split("\t") for line in PAIRS.read_text().splitlines()[1:]]
    texts = [(row[0], row[1]) if pair else row[0] for row in cells]
    tokenizer = Tokenizer.from_file(tokenizer_file).compile()
    fitting = {"padding": Padding(length=length), "truncation": Truncation(length)} if length else {}
    assert found == [
        {"x/input_ids": e.ids, "x/attention_mask": e.attention_mask, "x/token_type_ids": e.type_ids}
        for e in tokenizer.encode_batch(texts, **fitting)
    ]
    truncated = sum(len(e) > length for e in tokenizer.encode_batch(texts)) if length else 0
    assert manifest()["truncated"] == {"x": truncated}
    assert not length or 0 < truncated < len(texts)


def test_the_fingerprint_covers_the_tokenizer(tokenizer_file):
    tokenizer, found = Tokenizer.from_file(tokenizer_file), []
    for _ in range(2):
        tokenizer.save("mine.json")
        found += convert("tfrecord\n", [{"name": "x", "feature_type": "tokens", "tokenizer": "mine.json"}])
        tokenizer.add_tokens(["tfrecord"])
    assert len(found[0]["x/input_ids"]) > len(found[1]["x/input_ids"]) == 3


def tokens(name="x", tokenizer="small", **keys):
    return {"name": name, "source": "t", "feature_type": "tokens", "tokenizer": tokenizer, **keys}


def save_small(folder="small", config=None, **keys):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "tokenizer.json").write_text(json.dumps(SMALL | keys))
    if config is not None:
        Path(folder, "tokenizer_config.json").write_text(json.dumps(config))


def spec(folder="small", rules=RULES, **keys):
    return fetch_tokenizer(Tokens(name="x", tokenizer=folder, **keys), folder, rules, Access())


def test_the_hash_covers_each_token_its_id_and_how_text_is_cut():
    model = SMALL["model"]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    save_small()
    save_small("same", padding=LEFT, model=model | {"vocab": dict(reversed(model["vocab"].items()))})
    save_small("swapped", model=model | {"vocab": model["vocab"] | {"a": 2, "b": 1}})
    save_small("added", added_tokens=[{"id": 5, "content": "c", **flags}])
    save_small("gap", model=model | {"vocab": model["vocab"] | {"b": 8}})
    save_small("wider", model=model | {"vocab": model["vocab"] | {"b": 9}})
    save_small("lower", normalizer={"type": "Lowercase"})
    folders = ("small", "same", "swapped", "added", "gap", "wider", "lower")
    small, same, *others = (spec(folder).facts.hash for folder in folders)
    assert small == same
    assert len({small, *others}) == 6
    assert spec(rules=FIRST_RULES).facts.hash is None


def test_both_versions_of_tokenizers_give_the_same_records(old_tokenizers):
    chance, words = random.Random(0), ["a", "b", "[SEP]", "Héllo,", "토큰을", "日本語", "😀", "unbelievably"]
    texts = [" ".join(chance.choices(words, k=chance.randrange(9))) for _ in range(600)]
    content = "t\tu\n" + "".join(f"{t}\t{u}.\n" for t, u in zip(texts[::2], texts[1::2], strict=True))
    save_small(config={"pad_token": "<end>", "padding_side": "left", "mask_token": "<new>"})
    save_small("left", padding=LEFT, truncation=CUTTING)
    columns = [
        tokens(f"{n}-{pair}-{length}", tokenizer, pair=pair, length=length, special_tokens=special)
        for n, tokenizer in enumerate([NAME, "small", "left"])
        for pair, length, special in [
            (None, None, "text"),
            (None, 6, "parse"),
            ("u", None, "parse"),
            ("u", 9, "text"),
            ("u", 12, "parse"),
        ]
    ]
    columns.append(tokens("strict", "small"))
    content += "a <end>\tb\n"
    expected = convert(content, columns, file="a.tsv", skip_header=True)
    first = manifest()
    cli("m.json", "--only-convert", env=old_tokenizers)
    assert manifest()["fingerprint"] != first["fingerprint"]  # so the old version did write them
    assert (read_rows(), manifest()["truncated"]) == (expected, first["truncated"])
    assert bad_lines() == [302]
    assert manifest()["tokenizers"] == first["tokenizers"]


def test_the_old_version_says_what_to_do_with_a_file_of_the_new(old_tokenizers):
    Tokenizer.from_str(json.dumps(SMALL)).save("new.json")
    done = cli(metadata("a\n", [tokens(tokenizer="new.json")]), "--only-convert", code=2, env=old_tokenizers)
    assert "that 1.x saved. Give the original" in " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("config", "keys", "ids"),
    [
        (None, {}, [1, 3]),
        ({"pad_token": None}, {}, [1, 3]),
        ({"pad_token": "new"}, {}, [1, 5]),
        ({"pad_token": "<end>"}, {}, [1, 4]),
        ({"pad_token": {"content": "?"}}, {}, [1, 0]),
        (None, {"padding": LEFT}, [2, 1]),
        ({"pad_token": "<end>"}, {"padding": LEFT}, [4, 1]),
    ],
)
def test_the_pad_token(config, keys, ids):
    save_small(config=config, **keys)
    for tokenizer in ("small", "small/tokenizer.json"):
        [row] = convert("a\n", [tokens(tokenizer=tokenizer, length=2)], options={"force": True})
        assert row["x/input_ids"] == ids


@pytest.mark.parametrize(
    ("pad_token", "length", "status"),
    [("<end>", 2, "written"), ("<pad>", 2, "unchanged"), ("<end>", None, "unchanged")],
)
def test_a_config_changes_the_fingerprint_only_if_it_changes_the_padding(pad_token, length, status):
    save_small()
    released = xxhash.xxh3_128_hexdigest(Tokenizer.from_file("small/tokenizer.json").to_str().encode())
    assert spec(length=length).digest == released
    convert("a\n", [tokens(length=length)])
    save_small(config={"pad_token": pad_token})
    assert tfr.convert("m.json", only_convert=True).status == status


SIDES = {"padding_side": "left", "truncation_side": "left"}


@pytest.mark.parametrize(
    ("config", "keys", "is_same"),
    [
        ({"padding_side": "right", "truncation_side": "right", "add_bos_token": True}, {"length": 2}, True),
        ({"add_prefix_space": True, "do_lower_case": True, "eos_token": "<end>"}, {}, True),
        (SIDES, {}, True),
        (SIDES, {"length": 2, "pack": "concat"}, True),
        (SIDES, {"length": 2, "pad_side": "right", "truncate": "end"}, True),
        ({"truncation_side": "left"}, {"length": 2, "completion": "u"}, True),
        ({"truncation_side": "left"}, {"length": 2, "pack": "whole"}, False),
        ({"padding_side": "left"}, {"length": 2}, False),
        ({"split_special_tokens": True}, {}, False),
        ({"added_tokens_decoder": {"5": {"content": "c"}}}, {}, False),
        ({"mask_token": "<new>"}, {"special_tokens": "parse"}, False),
    ],
)
def test_the_digest_is_the_released_one_unless_the_config_changes_records(config, keys, is_same):
    save_small(config=config)
    released = xxhash.xxh3_128_hexdigest(Tokenizer.from_file("small/tokenizer.json").to_str().encode())
    assert (spec(**keys).digest == released) == is_same
    assert spec(rules=FIRST_RULES, **keys).digest == released


def test_the_first_rules_take_only_pad_bos_and_eos_from_the_config():
    config = SIDES | {"pad_token": "<end>", "eos_token": "<new>", "split_special_tokens": True}
    save_small(config=config, truncation=CUTTING)
    Path("small/special_tokens_map.json").write_text('{"pad_token": "b"}')
    first = spec(rules=FIRST_RULES, length=2)
    column = Tokens(name="x", length=2)
    documents = tokenize([binary_from([b"a", b"a <end> b", b"<new>"])], first._replace(column=column))
    assert (documents.parts["input_ids"].to_pylist(), documents.bad) == ([[1, 4], [1, 4], [0, 4]], {})
    assert first.facts == TokenizerFacts("small/tokenizer.json", 5, None, None, 4)


@pytest.mark.parametrize(
    ("keys", "ids"),
    [
        ({}, [[3, 3, 1], [1, 2, 2]]),
        ({"pad_side": "right", "truncate": "end"}, [[1, 3, 3], [1, 1, 2]]),
        ({"pack": "whole"}, [[1, 3, 3], [1, 2, 2]]),
        ({"pack": "concat"}, [[1, 1, 1], [2, 2, 3]]),
        ({"completion": "x"}, [[3, 1, 1], [1, 1, 2]]),
    ],
)
def test_the_sides_of_a_config_yield_to_the_column(keys, ids):
    save_small(config=SIDES)
    assert [
        row["x/input_ids"] for row in convert("a\na a b b\n", [tokens(length=3, source="x", **keys)])
    ] == ids


def test_a_config_does_not_cut_the_end_of_a_prompt():
    save_small(config={"truncation_side": "right"})
    [row] = convert("t,u\na a b,a\n", [tokens(length=2, completion="u")], skip_header=True)
    assert row["x/input_ids"] == [2, 1]


@pytest.mark.parametrize("config", [[], {"pad_token": 3}, {"pad_token": {}}, {"padding_side": "up"}])
def test_a_broken_config_is_refused(config):
    save_small(config=config)
    with pytest.raises(tfr.UsageError, match=r"tokenizer_config\.json.*Fix or remove it"):
        convert("a\n", [tokens(length=2)])


class Hub(BaseHTTPRequestHandler):
    """Serves the folder hub/ as any model. While hub/down exists, it serves only the tokenizer."""

    def do_HEAD(self):
        file = Path("hub", self.path.rpartition("/")[2])
        down = Path("hub/down").exists() and file.name != "tokenizer.json"
        content = file.read_bytes() if file.is_file() and not down else b""
        self.send_response(403 if down else 200 if content else 404)
        if not content and not down:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", xxhash.xxh3_64_hexdigest(content))
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    do_GET = do_HEAD


@pytest.fixture
def hub():
    """The environment of a process that downloads from `Hub`, into an empty cache."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": os.path.abspath("home"),
        }
        yield {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | variables
        server.shutdown()


@pytest.mark.parametrize(("config", "pad"), [({"pad_token": "<end>"}, 4), (None, 3)])
def test_an_outage_of_the_hub_does_not_change_the_pad_token(hub, config, pad):
    def padded(**variables):
        cli("m.json", "--only-convert", env=hub | variables)
        return read_rows()[0]["x/input_ids"]

    metadata("a\n", [tokens(tokenizer="some/model", length=2)])
    save_small("hub", config)
    Path("hub/down").touch()
    assert "HF_HUB_OFFLINE=1" in cli("m.json", "--only-convert", code=2, env=hub).stderr
    assert padded(HF_HUB_OFFLINE="1") == [1, 3]
    Path("hub/down").unlink()
    assert padded() == [1, pad]
    Path("hub/down").touch()
    assert padded() == [1, pad]
