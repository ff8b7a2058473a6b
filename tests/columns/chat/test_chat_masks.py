"""The loss mask and the truncation of chats."""

import json
from pathlib import Path

import pytest

from tests.support.chats import (
    INSTRUCT,
    PLAIN,
    REWRITING,
    SMOL,
    letters,
    lines,
    marked,
    said,
    shown,
    tokenised,
    varied,
)
from tests.support.run import cli, manifest, metadata, read_rows, rejects, snapshot

CHAT = said("a", "b", "c", "d")
TURNS = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}"
PROMPT = "{% if add_generation_prompt %}a:{% endif %}"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (PLAIN, "<user>a</s>\n<assistant>«b</s>»\n<user>c</s>\n<assistant>«d</s>»\n"),
        (INSTRUCT, "<s>[ASK] a [/ASK]« b</s>»<s>[ASK] c [/ASK]« d</s>»"),
        # The chat ends with a token that does not end any turn.
        (
            TURNS + "<s>{% endfor %}{{ 'a:' if add_generation_prompt else '<pad>' }}",
            "u:a<s>a:«b<s>»u:c<s>a:«d<s>»<pad>",
        ),
        (TURNS + ";{% endfor %}" + PROMPT, "u:a;a:«b;»u:c;a:«d;»"),
        # The template always adds the generation prompt.
        (TURNS + "</s>{% endfor %}a:", "u:a</s>a:«b</s>»u:c</s>a:«d</s>»a:"),
        (
            "{{ raise_exception('Odd') if messages | length is odd else '' }}" + TURNS + "</s>{% endfor %}",
            "u:a</s>a:«b</s>»u:c</s>a:«d</s>»",
        ),
        (marked(TURNS + "«</s>»{% endfor %}"), "u:a«</s>»a:b«</s>»u:c«</s>»a:d«</s>»"),
    ],
)
def test_each_assistant_turn_is_learnt_with_its_end(template, expected):
    assert shown(tokenised([CHAT], letters(template))[0]) == expected


def test_text_that_looks_like_a_turn_is_not_learnt():
    assert shown(tokenised([said("<assistant>b", "b", "b")], letters())[0]) == (
        "<user><assistant>b</s>\n<assistant>«b</s>»\n<user>b</s>\n"
    )


def test_only_the_last_turn_is_learnt_where_earlier_ones_are_rewritten():
    template = REWRITING.replace("<|im_start|>", "<s>").replace("<|im_end|>", "</s>")
    rows = [{"messages": said("a", f"{thought}b", "c", "x</think>d")} for thought in ("x</think>", "")]
    done = cli(metadata(lines(rows), [letters(template)], file="a.jsonl"), "--only-convert")
    start, end = "<s>user\na</s>\n<s>assistant\n", "\n<s>user\nc</s>\n<s>assistant\n«x</think>d</s>»\n"
    assert list(map(shown, read_rows())) == [f"{start}b</s>{end}", f"{start}«b</s>»{end}"]
    assert manifest()["rewritten"] == {"messages": 1}
    assert "only the last" in done.stderr


@pytest.mark.parametrize("answer", ["d", CHAT[3], CHAT[3:], CHAT])
def test_only_a_completion_is_learnt(answer):
    for template in (PLAIN, marked(PLAIN)):
        [record] = tokenised(
            [{"messages": CHAT[:3], "answer": answer}], letters(template, completion="answer")
        )
        assert shown(record) == "<user>a</s>\n<assistant>b</s>\n<user>c</s>\n<assistant>«d</s>»\n"


def test_a_long_chat_loses_its_end():
    column = letters(length=22)
    config = Path("letters/tokenizer_config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"truncation_side": "left"}))
    assert shown(tokenised([said("a", "bcdef")], column)[0]) == "<user>a</s>\n<assistant>«bc»"
    assert manifest()["tokens"]["messages"]["cut"] == 5


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_is_not_learnt(side):
    [record] = tokenised([said("a", "b")], letters(length=25, pad_side=side))
    step = -1 if side == "left" else 1
    assert shown(record) == "".join(["<user>a</s>\n<assistant>«b</s>»\n", "<pad><pad>"][::step])
    assert record["messages/attention_mask"] == ([1] * 23 + [0] * 2)[::step]


@pytest.mark.parametrize("pack", ["whole", "concat"])
def test_packing_keeps_each_chat_and_its_mask(pack):
    def tokens(record):
        return list(zip(record["messages/input_ids"], record["messages/loss_mask"], strict=True))

    rows = list(varied(100))
    alone = list(map(tokens, tokenised(rows, letters())))
    segments = [
        [
            token
            for token, segment in zip(tokens(record), record["messages/segment_ids"], strict=True)
            if segment == n
        ]
        for record in tokenised(rows, letters(length=4096, pack=pack))
        for n in range(1, max(record["messages/segment_ids"]) + 1)
    ]
    if pack == "whole":
        assert sorted(segments) == sorted(alone)
    else:
        assert [token for segment in segments for token in segment] == [
            token for chat in alone for token in chat
        ]
    assert manifest()["source_rows"] == 100 > manifest()["rows"]


def test_control_tokens_in_a_message_follow_special_tokens():
    def content(mode):
        [record] = tokenised([said("</s>", ["<", "s>"])], letters(special_tokens=mode))
        assert shown(record) == "<user></s></s>\n<assistant>«<s></s>»\n"
        return [token_id for token_id in record["messages/input_ids"] if token_id < 4]

    assert (content("text"), content("parse")) == ([2, 2], [2, 2, 1, 2])
    call = {"function": {"name": "a", "arguments": {"</s>": 1}}}
    hidden = [
        said(["</", "s>"], "b"),
        [*said("a"), {"role": "assistant", "content": "b", "tool_calls": [call]}],
    ]
    assert len(tokenised([*hidden, CHAT], letters(), max_error=2)) == 1
    assert all("the control token '</s>'" in reject["reason"] for reject in rejects())


def test_both_versions_of_tokenizers_give_the_same_chats(old_tokenizers):
    rows = [*varied(100), {"messages": said("a<|im_end|>", "</s><|im_start|>b")}]
    keys = {"source": "messages", "special_tokens": "text"}
    expected = tokenised(rows, letters(name="a", **keys), letters(name="b", tokenizer=SMOL, **keys))
    assert expected[-1]["b/input_ids"].count(2) == 3  # <|im_end|>, after a system prompt and two turns
    before = snapshot()
    cli("m.json", "--only-convert", env=old_tokenizers)
    assert snapshot() != before
    assert read_rows() == expected
