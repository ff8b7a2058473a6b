"""The forms that messages and tools can have in an input file."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfr
from tests.support.chats import PLAIN, TOOLS, WEATHER, letters, lines, said, shown, tokenised, varied
from tests.support.run import convert, manifest, read_rows, rejects

HELLO = "<user>Hi</s>\n<assistant>«Yes?</s>»\n"
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Seoul"}}}
ALL = {"max_error": 99}


def test_every_format_gives_the_same_records():
    rows, column = list(varied(60, calls=True)), letters(TOOLS, tools="tools")
    expected = tokenised(rows, column)
    assert len(expected) == 60
    Path("a.json").write_text(json.dumps(rows, indent=1))
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    pd.DataFrame(rows).to_csv("python.csv", index=False)
    pd.DataFrame(rows).map(json.dumps).to_csv("json.csv", index=False)
    pd.DataFrame(rows).map(json.dumps).to_parquet("json.parquet")
    for file in ("a.json", "a.parquet", "json.parquet", "python.csv", "json.csv"):
        assert convert(None, [column], file=file, skip_header=file.endswith("csv")) == expected, file
    for data in (
        rows,
        iter(rows),
        pd.DataFrame(rows),
        pa.Table.from_pylist(rows),
        pd.read_parquet("a.parquet"),
    ):
        tfr.write(data, "written", name="data", columns=[column], overwrite=True)
        assert read_rows("written") == expected, type(data)


@pytest.mark.parametrize(
    "messages",
    [
        [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes?"}],
        [{"role": "User ", "content": "Hi"}, {"role": "ASSISTANT", "content": "Yes?", "name": None}],
        {"role": ["user", "assistant"], "content": ["Hi", "Yes?"]},
        said([{"type": "text", "text": "H"}, {"type": "text", "text": "i"}], ["Yes?"]),
        json.dumps(said("Hi", "Yes?")),
    ],
)
def test_other_spellings(messages):
    assert shown(tokenised([{"messages": messages}], letters())[0]) == HELLO


def test_null_content_is_empty_and_never_the_word_none():
    adding = "{% for m in messages %}{{ m.role + ':' + m.content + eos_token }}{% endfor %}"
    chat = said(None, "a", "b", "")
    assert shown(tokenised([chat], letters())[0]) == (
        "<user></s>\n<assistant>«a</s>»\n<user>b</s>\n<assistant>«</s>»\n"
    )
    assert (
        shown(tokenised([chat], letters(adding))[0]) == "user:</s>«assistant:a</s>»user:b</s>«assistant:</s>»"
    )


def test_each_bad_row_has_its_reason():
    image = {"type": "image_url", "image_url": {"url": "a.png"}}
    bad = {
        "message 1 has the unknown role 'narrator'": [{"role": "narrator", "content": "a"}],
        "message 2 has no `role`": [*said("a"), {"content": "b"}],
        "message 2 has no `content`": [*said("a"), {"role": "assistant", "text": "b"}],
        "message 4 has no `content`": said("a", "b", "c", None),
        "message 1 has a part that is not text: 'image_url'": said([image], "b"),
        "message 2 has the content 4, which is not text": said("2 + 2", 4),
        "message 1 is 'a', not an object": ["a", "b"],
        "message 2 is a tool call": [
            *said("a"),
            {"role": "assistant", "content": None, "tool_calls": [CALL]},
        ],
        "the chat template raised 'Too rude'": said("!", "b"),
        "no assistant turn": said("a"),
        "no message": [],
        "this is plain text, not a list": "Hello",
        "the chat has no prompt": said("a", "b")[1:],
        "there is no message": None,
        "is not JSON": '[{"role": "user", "content": "a"',
        "the answer starts at token 50, and `length` is 40": said("a" * 30, "b"),
        "half a surrogate pair": said("\ud83d", "b"),
        "the limit is 2,000": said(*"a" * 2001),
        "the control token '</s>'": said("a</s>", "b"),
    }
    strict = "{% if messages[0].content == '!' %}{{ raise_exception('Too rude') }}{% endif %}"
    records = tokenised([said("Hi", "Yes?"), *bad.values()], letters(strict + PLAIN, length=40), **ALL)
    assert [shown(record).replace("<pad>", "") for record in records] == [HELLO]
    for line, (reason, reject) in enumerate(zip(bad, rejects(), strict=True), 2):
        assert (reject["line"], reason in reject["reason"]) == (line, True), reject


def test_a_role_that_the_template_leaves_out_is_a_bad_row():
    two = "{% for m in messages if m.role in ['user', 'assistant'] %}{{ m.content }}</s>{% endfor %}"
    chat = [{"role": "system", "content": "Be brief"}, *said("a", "b")]
    assert list(map(shown, tokenised([chat, chat[1:]], letters(two), **ALL))) == ["a</s>«b</s>»"]
    assert "the role 'system', which the chat template leaves out" in rejects()[0]["reason"]


def test_tools_and_calls_reach_the_template():
    call = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    messages = [*said("Rain?"), call, {"role": "tool", "content": "dry"}, said("", "No")[1]]
    rows = [{"messages": messages, "tools": tools} for tools in ([WEATHER], json.dumps([WEATHER]), [7])]
    first, second = tokenised(rows, letters(TOOLS, tools="tools"), **ALL)
    assert first == second
    assert '"description": "In <unk>C, <= 7 days"' in shown(first)
    assert shown(first).partition("Rain?<|im_end|>\n")[2].replace("<|im_", "<") == (
        f"<start|>assistant\n«<call>{json.dumps(CALL['function'])}</call><end|>\n»"
        "<start|>results\ndry<end|>\n<start|>assistant\n«No<end|>\n»"
    )
    assert rejects()[0]["reason"].endswith("in its tools, [7] is not a list of objects")


def test_what_a_template_cannot_honour_is_warned_of(caplog):
    question, answer = said("a", "b")
    rows = [[question, answer | {"weight": 0}], [question, answer | {"tool_calls": [CALL]}]]
    assert len(tokenised(rows, letters())) == manifest()["rows"] == 2
    assert "`weight` is 0" in caplog.text
    assert "a tool call beside a text" in caplog.text


def test_a_chat_may_be_written_as_text_too():
    columns = [letters(), {"name": "raw", "source": "messages", "feature_type": "json"}]
    [record] = convert(lines([{"messages": said("Hi", "Yes?")}]), columns, file="a.jsonl")
    assert (shown(record), json.loads(record["raw"])) == (HELLO, said("Hi", "Yes?"))


def test_a_call_is_kept_by_a_template_that_wants_none_beside_it():
    template = (
        "{% for m in messages %}{% if m.content is none %}{{ m.tool_calls[0].function.name }}"
        "{% else %}{{ '' + m.content }}{% endif %}</s>{% endfor %}"
    )
    rows = [
        [*said("a"), {"role": "assistant", "content": content, "tool_calls": [CALL]}]
        for content in (None, "")
    ]
    [record] = tokenised(rows, letters(template), **ALL)
    assert shown(record) == f"a</s>«{CALL['function']['name']}</s>»"
    assert "message 2 is a tool call, which the chat template leaves out" in rejects()[0]["reason"]


def test_arguments_that_are_quoted_twice_are_warned_of(caplog):
    call = {"function": {"name": "a", "arguments": '{"b": 1}'}}
    tokenised([[*said("a"), {"role": "assistant", "tool_calls": [call]}]], letters(TOOLS))
    assert "`arguments` are text" in caplog.text


def test_a_dataframe_keeps_the_arguments_of_each_call():
    calls = [
        {"function": {"name": "f", "arguments": arguments}}
        for arguments in ({"a": 1, "z": None}, {"b": "x", "a": 2.5})
    ]
    rows = [{"messages": [*said("a"), {"role": "assistant", "tool_calls": [call]}]} for call in calls]
    expected = tokenised(rows, letters(TOOLS))
    for data in (pd.DataFrame(rows), {"messages": [row["messages"] for row in rows]}):
        tfr.write(data, "written", columns={"messages": letters(TOOLS)})
        assert read_rows("written") == expected


def test_a_column_may_hold_the_system_prompt():
    rows = [{"messages": said("Hi", "Yes?"), "s": system} for system in ("Be brief", "", None)]
    found = map(shown, tokenised(rows, letters(system="s")))
    assert list(found) == ["<system>Be brief</s>\n" + HELLO, HELLO, HELLO]


def test_an_answer_may_be_a_number_or_json():
    answers = [4, '{"from": "ann", "value": 5}']
    records = tokenised([{"messages": "a", "c": answer} for answer in answers], letters(completion="c"))
    assert list(map(shown, records)) == [f"<user>a</s>\n<assistant>«{answer}</s>»\n" for answer in answers]
