"""Chats in `tfr cat --decode` and in a guess."""

import json
import shlex
from pathlib import Path

import pytest

from tests.support.chats import SMOL, TOOLS, WEATHER, letters, lines, said, tokenised
from tests.support.run import cli, read_rows

CHAT = said("a", "b")
TEXT = "<user>a</s>\n<assistant>⟦b</s>⟧\n"


def decoded():
    return [json.loads(line) for line in cli("cat", "out", "--decode").stdout.splitlines()]


def test_cat_marks_what_is_learnt():
    tokenised([CHAT], letters(length=30))
    assert decoded()[0]["messages/text"] == TEXT
    tokenised([CHAT, CHAT], letters(length=60, pack="whole"))
    assert decoded()[0]["messages/text"] == [TEXT, TEXT]
    tokenised([{"messages": "a", "y": "b", "n": "c"}], letters(completion="y", rejected="n"))
    [row] = decoded()
    assert (row["messages/chosen/text"], row["messages/rejected/text"]) == (TEXT, TEXT.replace("b", "c"))


@pytest.mark.slow
def test_a_file_becomes_packed_batches_in_one_command():
    Path("chats.json").write_text(json.dumps([{"messages": said("⟦날씨⟧?", "맑음 😀")}]))
    cli(
        "chats.json", "-o", "out", "--column", f"messages=tokens,tokenizer={SMOL},chat,length=2048,pack=whole"
    )
    [[text]] = [record["messages/text"] for record in decoded()]
    assert text.endswith("user\n\\⟦날씨\\⟧?<|im_end|>\n<|im_start|>assistant\n⟦맑음 😀<|im_end|>⟧\n")


@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHAT, "id": 1},
        {"the talk": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]},
        {"messages": CHAT, "tools": [WEATHER]},
        {"prompt": CHAT[:1], "completion": CHAT[1:]},
        {"prompt": "a", "chosen": CHAT, "rejected": said("a", "c")},
        {"chosen": CHAT, "rejected": said("a", "c")},
    ],
)
def test_a_guess_names_the_flag_that_tokenises_a_chat(row):
    letters(TOOLS, "MODEL")
    Path("data.jsonl").write_text(lines([row]))
    hint = cli("data.jsonl", "-o", "guessed").stderr
    flag = shlex.split(hint.partition("To tokenise it, pass ")[2].partition(" with your model")[0])
    assert "To tokenise" not in cli("data.jsonl", "-o", "out", *flag).stderr
    [record] = read_rows()
    assert sum(name.endswith("loss_mask") for name in record) == 1 + ("rejected" in row)
    assert ("tools=tools" in hint) == ("tools" in row)
