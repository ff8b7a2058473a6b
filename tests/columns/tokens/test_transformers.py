"""A tokenizer's config has to give the ids that transformers gives."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from tests.support.run import ROOT, convert

pytestmark = pytest.mark.slow

FOLDERS = [ROOT / ".venv/transformers-5.27", ROOT / ".venv/tokenizers-0.23"]
REFERENCE_SCRIPT = """
import json, sys
from transformers import AutoTokenizer

texts, folders = json.load(sys.stdin)
for folder in folders:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    keys = {"max_length": 9, "padding": "max_length", "truncation": True}
    print(json.dumps([tokenizer(*inputs, **keys)["input_ids"] for inputs in ([texts], [texts, texts[::-1]])]))
"""
TEXTS = ["a", "A é b", "a b a b a b a b b b a", "a</s>b", "b<new>a <other>", "ab 日本"]
_FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
_SPECIAL = ["<unk>", "<s>", "</s>", "<pad>"]
_LETTERS = [*"abAeé<>/snwothr日本▁Ġ", "##本", "▁a", "Ġa"]
_BPE = {"type": "BPE", "merges": ["▁ a", "Ġ a"]}
_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
_BERT = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": False}
_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
ROLES = dict(zip(["unk_token", "bos_token", "eos_token", "pad_token"], _SPECIAL, strict=True))


def small(model, letters=_LETTERS, **sections):
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": token_id, "content": token, **_FLAGS} for token_id, token in enumerate(_SPECIAL)
        ],
        "model": model | {"vocab": {token: token_id for token_id, token in enumerate(_SPECIAL + letters)}},
        **sections,
    }


# All 256 bytes, as a byte-level model spells them.
_ALPHABET = [chr(code) for code in (*range(33, 127), *range(161, 173), *range(174, 324))]
GPT = small(_BPE | {"merges": ["Ġ a"]}, [*_ALPHABET, "Ġa"], pre_tokenizer=_BYTES, decoder=_BYTES)
_FALLBACK = [*_LETTERS, *(f"<0x{byte:02X}>" for byte in range(256))]
LLAMA = small(
    _BPE | {"byte_fallback": True},
    _FALLBACK,
    pre_tokenizer={"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False},
)
OLD_LLAMA = LLAMA | {
    "pre_tokenizer": None,
    "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, _SPACES]},
}
BERT = small(
    {
        "type": "WordPiece",
        "unk_token": "<unk>",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    },
    normalizer={"type": "BertNormalizer", **_BERT},
    pre_tokenizer={"type": "BertPreTokenizer"},
    post_processor={"type": "BertProcessing", "cls": ["<s>", 1], "sep": ["</s>", 2]},
)
OF_BERT = {"cls_token": "<s>", "sep_token": "</s>", "mask_token": "<unk>"}
CUTTING = {"direction": "Left", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
NEW = {"4000": {"content": "<new>", "special": False, "normalized": False}}
CASES = {
    "plain": (GPT, "GPT2Tokenizer", {}),
    "space": (GPT, "GPT2Tokenizer", {"add_prefix_space": True}),
    "no-space": (
        GPT | {"pre_tokenizer": _BYTES | {"add_prefix_space": True}},
        "GPT2Tokenizer",
        {"add_prefix_space": False},
    ),
    "space-ignored": (GPT, "PreTrainedTokenizerFast", {"add_prefix_space": True}),
    "pad-left": (GPT, "GPT2Tokenizer", {"padding_side": "left"}),
    "cut-left": (GPT, "GPT2Tokenizer", {"truncation_side": "left"}),
    "file-cuts-left": (GPT | {"truncation": CUTTING}, "GPT2Tokenizer", {}),
    "config-cuts-right": (GPT | {"truncation": CUTTING}, "GPT2Tokenizer", {"truncation_side": "right"}),
    "bos-eos": (GPT, "GPT2Tokenizer", {"add_bos_token": True, "add_eos_token": True}),
    "split": (GPT, "GPT2Tokenizer", {"split_special_tokens": True}),
    "new-special": (GPT, "GPT2Tokenizer", {"additional_special_tokens": ["<new>"], "pad_token": "<other>"}),
    "new-roles": (GPT, "PreTrainedTokenizerFast", {"image_token": "<new>", "mask_token": "<other>"}),
    "new-word": (GPT, "PreTrainedTokenizerFast", {"added_tokens_decoder": NEW}),
    "old-map": (GPT, "GPT2Tokenizer", {}),
    "llama": (LLAMA, "LlamaTokenizer", {"add_prefix_space": True, "add_bos_token": True}),
    "llama-no-space": (LLAMA, "LlamaTokenizer", {"add_prefix_space": False}),
    "old-llama-no-space": (OLD_LLAMA, "LlamaTokenizer", {"add_prefix_space": False}),
    "lower": (BERT, "BertTokenizer", OF_BERT | {"do_lower_case": True, "tokenize_chinese_chars": False}),
    "accents": (BERT, "BertTokenizer", OF_BERT | {"do_lower_case": False, "strip_accents": True}),
}


def save(folder, tokenizer, config):
    Path(folder).mkdir()
    Path(folder, "tokenizer.json").write_text(tokenizer)
    Path(folder, "tokenizer_config.json").write_text(json.dumps(config))


@pytest.mark.skipif(not all(map(Path.is_dir, FOLDERS)), reason="needs what `make test` installs")
def test_the_ids_are_those_of_transformers():
    columns = []
    for name, (tokenizer, kind, config) in CASES.items():
        save(name, json.dumps(tokenizer), ROLES | {"tokenizer_class": kind, "padding_side": "right"} | config)
        column = {"source": "t", "feature_type": "tokens", "tokenizer": name, "length": 9}
        column["special_tokens"] = None if name == "split" else "parse"
        columns += [column | {"name": name}, column | {"name": f"{name}-pair", "pair": "u"}]
    Path("old-map/special_tokens_map.json").write_text('{"pad_token": "</s>"}')
    content = "t,u\n" + "".join(f"{t},{u}\n" for t, u in zip(TEXTS, TEXTS[::-1], strict=True))
    rows = convert(content, columns, skip_header=True)

    reference = subprocess.run(
        [sys.executable, "-c", REFERENCE_SCRIPT],
        input=json.dumps([TEXTS, list(CASES)]),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, FOLDERS)), "HF_HUB_OFFLINE": "1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    for name, line in zip(CASES, reference.stdout.splitlines(), strict=True):
        found = [[row[f"{column_name}/input_ids"] for row in rows] for column_name in (name, f"{name}-pair")]
        assert found == json.loads(line), name


@pytest.mark.parametrize("resaved", [False, True])
def test_gpt2_with_a_prefix_space(resaved):
    text = Path(hf_hub_download("openai-community/gpt2", "tokenizer.json")).read_text()
    config = {"add_prefix_space": True}
    save("gpt2", Tokenizer.from_str(text).to_str() if resaved else text, config)
    column = {"name": "t", "feature_type": "tokens", "tokenizer": "gpt2", "eos": "\n"}
    assert convert("Hello world\n", [column])[0]["t/input_ids"] == [18435, 995, 198]
