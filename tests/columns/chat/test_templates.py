"""Where a template comes from, and what it may do."""

import json
import shutil
from pathlib import Path

import pytest

import tfr
from tests.support.chats import PLAIN, WEATHER, bare, letters, lines, said, shown, tokenised
from tests.support.run import cli, manifest, metadata, read_rows, rejects
from tfr.columns.chat import sandbox

CHAT = said("a", "b")
ENDLESS = "{% for a in range(99999) %}{% for b in range(99999) %}{{ 'x' if a < 0 }}{% endfor %}{% endfor %}"


def start(*columns):
    return shown(tokenised([CHAT], *columns)[0]).partition("<user>")[0]


def test_a_custom_template_overrides_the_file_which_overrides_the_config():
    column, fingerprints = letters("config" + PLAIN), set()
    for expected, file in [
        ("config", None),
        ("file", "letters/chat_template.jinja"),
        ("custom", "custom.jinja"),
    ]:
        if file:
            Path(file).write_text(f"\ufeff{expected}{bare(PLAIN)}\r\n")
        assert start(column | {"chat": "custom.jinja" if expected == "custom" else True}) == expected
        fingerprints.add(manifest()["fingerprint"])
    assert len(fingerprints) == 3


def test_a_template_is_found_beside_the_metadata_file():
    column = letters(None, tokenizer="../letters", chat="custom.jinja")
    Path("job").mkdir()
    Path("job/custom.jinja").write_text("custom" + bare(PLAIN))
    Path("job/a.jsonl").write_text(lines([{"messages": CHAT}]))
    shutil.move(metadata(None, [column], file="a.jsonl"), "job")
    tfr.convert("job/m.json", only_convert=True)
    assert shown(read_rows("job/out")[0]).startswith("custom<user>")


def test_rows_with_tools_take_the_template_for_tools():
    column = letters(tools="tools")
    named = {"default": bare(PLAIN), "tool_use": "{{ tools | length }}" + bare(PLAIN)}
    config = {"chat_template": [{"name": name, "template": template} for name, template in named.items()]}
    Path("letters/tokenizer_config.json").write_text(json.dumps(config))
    rows = [{"messages": CHAT, "tools": tools} for tools in ([WEATHER], None)]
    assert [shown(record)[0] for record in tokenised(rows, column)] == ["1", "<"]


def test_a_dataset_keeps_its_template():
    Path("custom.jinja").write_text("custom" + bare(PLAIN))
    tokenised([CHAT], letters(None, chat="custom.jinja"))
    Path("custom.jinja").unlink()
    shutil.rmtree("letters")
    Path("more.jsonl").write_text(lines([{"messages": said("c", "d")}]))
    cli("more.jsonl", "-o", "like", "--name", "data", "--like", "out")
    cli("more.jsonl", "-o", "out", "--name", "data", "--append")
    assert [shown(record)[:13] for record in read_rows() + read_rows("like")] == [
        f"custom<user>{letter}" for letter in "acc"
    ]


def test_an_append_with_another_template_is_refused():
    tokenised([CHAT], letters())
    file = metadata(lines([{"messages": said("c", "d")}]), [letters("new" + PLAIN)], file="more.jsonl")
    assert "messages" in cli(file, "--only-convert", "--append", code=2).stderr
    assert len(read_rows()) == 1


def test_the_date_is_fixed():
    assert start(letters("{{ strftime_now('%d %b %Y %H:%M:%S') }}" + PLAIN)) == "01 Jan 2025 00:00:00"


@pytest.mark.parametrize(
    ("template", "keys", "message"),
    [
        (None, {}, "has no chat template"),
        (PLAIN, {"chat": "absent.jinja"}, "can't read the chat template"),
        ("\n{% for m in messages %}", {}, "line 2 of the chat template is wrong"),
        ("{{ messages | random }}", {}, "No filter named 'random'"),
        ("Hello", {}, "never reads `messages`"),
        (PLAIN, {"tools": "messages"}, "would leave out the `tools`"),
        (PLAIN, {"chat": False, "tools": "messages"}, "`tools` needs `chat`"),
        (PLAIN, {"chat": False, "rejected": "messages"}, "`rejected` needs `completion`"),
        (PLAIN, {"length": 9, "truncate": "start"}, "never the start"),
        (PLAIN, {"eos": True}, "`chat`"),
        (PLAIN, {"rejected": "messages", "length": 9, "pack": "whole"}, "`pack`"),
    ],
)
def test_errors_at_the_start(template, keys, message):
    with pytest.raises(tfr.UsageError, match=message):
        tokenised([CHAT], letters(template, **keys))
    assert not Path("out").exists()


def test_maxtext_would_lose_the_mask():
    with pytest.raises(tfr.UsageError, match="chat"):
        tokenised([CHAT], letters(), **{"for": "maxtext"})


@pytest.mark.parametrize(
    "attempt",
    [
        "{% include 'secret.txt' %}",
        "{% import 'secret.txt' as a %}",
        "{% extends 'secret.txt' %}",
        "{{ messages.__class__.__base__ }}",
        "{{ messages[0].__class__.__base__ }}",
        "{{ (messages[0] | attr('__class__')).__base__ }}",
        "{{ raise_exception.__globals__.sys }}",
        "{{ cycler.__init__.__globals__.os }}",
        "{{ self._TemplateReference__context.environment }}",
        "{% for m in messages %}{{ loop._iterable.a }}{% endfor %}",
        "{{ '{0.__class__.__base__}'.format(messages) }}",
        "{{ messages.append(1) }}",
        "{{ messages[0].update(a=1) }}",
        "{{ dict.update(messages[0], a=1) }}",
        "{{ namespace(__html__=1) }}",
        "{{ 'a' * 10 ** 10 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
    ],
)
def test_a_template_reaches_no_file_and_nothing_of_python(attempt):
    Path("secret.txt").write_text("secret")
    column = letters("{% if messages[0].content == '!' %}" + attempt + "{% endif %}" + PLAIN)
    assert len(tokenised([said("!", "b"), CHAT], column, max_error=1)) == 1
    assert "the chat template raised" in rejects()[0]["reason"]


@pytest.mark.parametrize("condition", ["true", "messages[0].content == 'a'"])
def test_an_endless_template_is_stopped(monkeypatch, condition):
    monkeypatch.setattr(sandbox, "_SECONDS", 0.3)
    with pytest.raises(tfr.UsageError, match="the chat template was stopped"):
        tokenised(
            [CHAT],
            letters(f"{{% if {condition} %}}{ENDLESS}{{% endif %}}{PLAIN}"),
            options={"max_pool_size": 1},
        )
    assert not Path("out/data.manifest.json").exists()


@pytest.mark.slow
def test_a_template_that_fills_the_memory_is_stopped():
    doubling = "{% set n = namespace(s='a') %}{% for _ in range(33) %}{% set n.s = n.s + n.s %}{% endfor %}"
    file = metadata(lines([{"messages": CHAT}]), [letters(doubling + PLAIN)], file="a.jsonl")
    assert "the chat template was stopped" in cli(file, "--only-convert", code=2).stderr
