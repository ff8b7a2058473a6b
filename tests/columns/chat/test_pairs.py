"""Preference pairs."""

import random

import pytest

from tests.support.chats import SMOL, letters, said, shown, tokenised, varied
from tests.support.run import manifest, rejects
from tests.support.words import EOS, spelled, words

KEYS = {"source": "prompt", "completion": "chosen", "rejected": "rejected"}
SIDES = ("chosen", "rejected")
BOTH = [
    f"<user>a</s>\n<assistant>b</s>\n<user>c</s>\n<assistant>«{answer}</s>»\n" for answer in ("yes", "no")
]


def prompts(record, name):
    """The tokens of each side that come before the first learnt token."""
    found = []
    for side in SIDES:
        ids, is_real, mask = (
            record[f"{name}/{side}/{part}"] for part in ("input_ids", "attention_mask", "loss_mask")
        )
        found.append(
            [token_id for token_id, real in zip(ids[: mask.index(1)], is_real, strict=False) if real]
        )
    return found


def test_the_usual_layouts_give_the_same_pair():
    prompt = said("a", "b", "c")
    chats = [said("a", "b", "c", answer) for answer in ("yes", "no")]
    rows = [
        {"prompt": prompt, "chosen": chosen, "rejected": rejected}
        for chosen, rejected in [("yes", "no"), [chat[3:] for chat in chats], chats]
    ]
    records = tokenised(rows, letters(**KEYS))
    records += tokenised(rows[2:], letters(source="chosen", rejected="rejected"))
    assert [[shown(record, f"messages/{side}") for side in SIDES] for record in records] == [BOTH] * 4


def test_a_prompt_may_be_plain_text():
    row = {"prompt": "[1] {role}", "chosen": said("[1] {role}", "yes"), "rejected": "no"}
    [record] = tokenised([row], letters(**KEYS))
    assert shown(record, "messages/chosen") == "<user>[1] {role}</s>\n<assistant>«yes</s>»\n"


def test_chats_with_different_prompts_are_a_bad_row():
    rows = [{"chosen": said("a", "yes"), "rejected": said(prompt, "no")} for prompt in ("a", "b")]
    rows.append({"chosen": said("a", "yes"), "rejected": None})
    assert len(tokenised(rows, letters(source="chosen", rejected="rejected"), max_error=2)) == 1
    assert "the assistant has to answer" in rejects()[0]["reason"]
    assert "in its rejected, there is no message" in rejects()[1]["reason"]


@pytest.mark.slow
def test_chats_have_one_prompt_at_any_length():
    answers = [row["messages"][-1:] for row in varied(400)]
    rows = [
        {"prompt": row["messages"][:-1], "chosen": answers[n], "rejected": answers[-n]}
        for n, row in enumerate(varied(200))
    ]
    whole = tokenised(rows, letters(name="t", tokenizer=SMOL, **KEYS))
    assert len(whole) == 200
    for length in (16, 33, 64, 150, 2000):
        column = letters(name="t", tokenizer=SMOL, length=length, pad_side="left", **KEYS)
        found = [prompts(record, "t") for record in tokenised(rows, column, max_error=200)]
        expected = [
            sides[0] for sides in (prompts(record, "t") for record in whole) if len(sides[0]) < length
        ]
        assert found == [[prompt, prompt] for prompt in expected]
        assert len(rejects()) == 200 - len(expected)


@pytest.mark.parametrize("truncate", ["start", "end"])
def test_plain_texts_have_one_prompt_at_any_length(truncate):
    chance = random.Random(0)
    ids = [
        {key: [chance.randrange(5, 999) for _ in range(chance.randint(1, 12))] for key in ("prompt", *SIDES)}
        for _ in range(100)
    ]
    rows = [{key: spelled(token_ids) for key, token_ids in row.items()} for row in ids]
    lengths = range(2, 27)
    columns = [
        words(name=str(length), length=length, eos=True, truncate=truncate, **KEYS) for length in lengths
    ]
    for row, record in zip(ids, tokenised(rows, *columns), strict=True):
        for length in lengths:
            room = max(length - 1 - max(len(row[side]) for side in SIDES), 0)
            kept = row["prompt"][:room] if truncate == "end" else row["prompt"][::-1][:room][::-1]
            assert prompts(record, str(length)) == [kept, kept]
            for side in SIDES:
                text = [*kept, *row[side][: length - 1], EOS]
                assert record[f"{length}/{side}/input_ids"][: len(text)] == text


def test_outputs_name_the_sides():
    outputs = {"chosen/input_ids": "good", "rejected/input_ids": "bad"}
    row = {"prompt": "5 6", "chosen": "7", "rejected": "8 9"}
    assert tokenised([row], words(outputs=outputs, **KEYS)) == [{"good": [5, 6, 7], "bad": [5, 6, 8, 9]}]
    assert manifest()["tokens"]["t"]["real"] == 7


def test_shared_turns_belong_to_the_prompt():
    chats = [said("a", "b", "c", answer) for answer in ("yes", "no")]
    system = {"role": "system", "content": "s"}
    rows = [
        {"prompt": "a", "chosen": [*start, *chats[0]], "rejected": [*start, *chats[1]]}
        for start in ([], [system])
    ]
    found = [
        [shown(record, f"messages/{side}") for side in SIDES] for record in tokenised(rows, letters(**KEYS))
    ]
    assert found == [BOTH, [f"<system>s</s>\n{text}" for text in BOTH]]
