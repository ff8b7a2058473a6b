"""Compare the ids and masks of chats with transformers, which gets the template with generation blocks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.columns.tokens.test_transformers import FOLDERS, LLAMA, OLD_LLAMA, ROLES, save
from tests.support import chats
from tests.support.chats import SMOL, bare, marked, tokenised, varied
from tests.support.run import manifest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not all(map(Path.is_dir, FOLDERS)), reason="needs what `make test` installs"),
]

# `AutoTokenizer` rebuilds some steps of tokenizer.json, so tfr is given the tokenizer that it saves.
REFERENCE_SCRIPT = """
import json, sys
from transformers import AutoTokenizer, PreTrainedTokenizerFast

for name, saved, template, rows in json.load(sys.stdin):
    tokenizer = (AutoTokenizer if saved else PreTrainedTokenizerFast).from_pretrained(name)
    if saved:
        tokenizer.save_pretrained(saved)
    keys = {"chat_template": template, "return_assistant_tokens_mask": bool(template)}
    found = [tokenizer.apply_chat_template(row["messages"], tools=row.get("tools"), **keys) for row in rows]
    print(json.dumps([[chat["input_ids"], chat.get("assistant_masks")] for chat in found]))
"""
# SmolLM2's turn, without and with a generation block.
_SMOL_TURN = "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
_MARKED_TURN = (
    "{% if message.role == 'assistant' %}{{ '<|im_start|>assistant\n' }}«{{ message.content }}<|im_end|>»"
    "{{ '\n' }}{% else %}" + _SMOL_TURN + "{% endif %}"
)


def reference_output(*cases):
    done = subprocess.run(
        [sys.executable, "-c", REFERENCE_SCRIPT],
        input=json.dumps(cases),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, FOLDERS))},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


def ours(rows, tokenizer, template=None):
    Path("custom.jinja").write_text(template or "")
    column = {"name": "messages", "feature_type": "tokens", "tokenizer": tokenizer}
    column |= {"chat": "custom.jinja" if template else True, "tools": "tools" if "tools" in rows[0] else None}
    return [
        [record["messages/input_ids"], record["messages/loss_mask"]] for record in tokenised(rows, column)
    ]


def last_run(mask):
    end = len(mask) - mask[::-1].index(1)
    start = end - mask[:end][::-1].index(0)
    return [int(start <= index < end) for index in range(len(mask))]


def test_smollm2():
    from huggingface_hub import hf_hub_download

    template = json.loads(Path(hf_hub_download(SMOL, "tokenizer_config.json")).read_text())["chat_template"]
    rows, with_blocks = list(varied(1000)), marked(template.replace(_SMOL_TURN, _MARKED_TURN))
    plain, masked, auto = reference_output(
        [SMOL, None, None, rows], [SMOL, None, with_blocks, rows], [SMOL, "auto", with_blocks, rows]
    )
    found = ours(rows, SMOL)
    assert [ids for ids, _ in found] == [ids for ids, _ in plain]
    assert found == masked
    assert ours(rows, "auto") == auto


def test_templates_in_other_styles():
    styles = [
        (chats.TOOLS, list(varied(1000, calls=True))),
        (chats.INSTRUCT, list(varied(1000, parts=True))),
        (chats.REWRITING, thoughtful := list(varied(1000, thoughts=True))),
    ]
    found = reference_output(*([SMOL, None, marked(template), rows] for template, rows in styles))
    for (template, rows), expected in zip(styles, found, strict=True):
        assert ours(rows, SMOL, marked(template)) == expected
        assert not manifest().get("rewritten")
        if template != chats.REWRITING:
            assert ours(rows, SMOL, bare(template)) == expected

    changed = [
        any("</think>" in message["content"] for message in row["messages"][:-1]) for row in thoughtful
    ]
    assert ours(thoughtful, SMOL, bare(chats.REWRITING)) == [
        [ids, last_run(mask) if is_changed else mask]
        for (ids, mask), is_changed in zip(found[-1], changed, strict=True)
    ]
    assert manifest()["rewritten"] == {"messages": sum(changed)}
    assert 200 < sum(changed) < 800


def test_tokenizers_that_add_or_change_text():
    composing = LLAMA | {"normalizer": {"type": "NFKC"}}
    tokenizers = {"llama": LLAMA, "old-llama": OLD_LLAMA, "composing": composing}
    for name, tokenizer in tokenizers.items():
        save(name, json.dumps(tokenizer), ROLES)
    rows = list(varied(150))
    cases = [(name, template) for name in tokenizers for template in (chats.PLAIN, chats.INSTRUCT)]
    found = reference_output(*([name, None, marked(template), rows] for name, template in cases))
    for (name, template), expected in zip(cases, found, strict=True):
        assert ours(rows, name, bare(template)) == expected, name
