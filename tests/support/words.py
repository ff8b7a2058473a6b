"""A tokenizer in which the word "7" has the id 7, so that a test can write down the ids it expects."""

import json
from pathlib import Path

PAD, BOS, EOS, SEP = 0, 1, 2, 3
_SPECIAL = {"<pad>": PAD, "<s>": BOS, "</s>": EOS, "[SEP]": SEP, "?": 4}


def words(folder="words", closing=None, **keys):
    """Save the tokenizer, which may close each text with a token. Return a column that uses it."""
    single = [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": closing, "type_id": 0}}]
    template = {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {closing: {"id": closing, "ids": [_SPECIAL.get(closing)], "tokens": [closing]}},
    }
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": template if closing else None,
        "model": {
            "type": "WordLevel",
            "unk_token": "?",
            "vocab": _SPECIAL | {str(n): n for n in range(5, 999)},
        },
    }
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "tokenizer.json").write_text(json.dumps(tokenizer))
    return {"name": "t", "feature_type": "tokens", "tokenizer": folder, **keys}


def spelled(ids):
    return " ".join(map(str, ids))
