"""Chat templates in several styles, varied chats, and a tokenizer for which a test can read the ids."""

import json
import random
from itertools import groupby
from pathlib import Path

from tests.support.run import convert

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# What is learnt stands between « and ». `bare` and `marked` make templates of these.
PLAIN = """\
{% for m in messages %}<{{ m.role }}>{% if m.role == 'assistant' %}«{{ m.content }}</s>»\
{% else %}{{ m.content }}</s>{% endif %}{{ '\\n' }}{% endfor %}\
{% if add_generation_prompt %}<assistant>{% endif %}"""
TOOLS = """\
{{ bos_token }}Today is {{ strftime_now('%Y')[:2] }}.
{% for tool in tools or [] %}
  {{ tool | tojson(indent=1) }}
{% endfor %}
{% for m in messages %}
  {% if m.role == 'tool' %}
    {% if loop.first or loop.previtem.role != 'tool' %}<|im_start|>results{% endif %}
    {{- '\\n' + m.content }}
    {%- if loop.last or loop.nextitem.role != 'tool' %}{{ '<|im_end|>\\n' }}{% endif %}
    {% continue %}
  {% endif %}
  {{- '<|im_start|>' + m.role + '\\n' }}
  {%- if m.role == 'assistant' %}
    «{{- m.content or '' }}
    {%- for call in m.tool_calls %}<call>{{ call.function | tojson }}</call>{% endfor %}<|im_end|>»
  {% else %}{{ m.content }}<|im_end|>{% endif %}
  {{- '\\n' }}
{%- endfor %}
{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""
# It takes parts, trims, moves the system prompt into the first turn, and has no header for the assistant.
INSTRUCT = """\
{%- macro text(m) %}{% if m.content is string %}{{ m.content | trim }}{% else %}\
{{ m.content | map(attribute='text') | join(' ') | trim }}{% endif %}{% endmacro %}
{%- set skipped = 1 if messages[0].role == 'system' else 0 %}
{%- for m in messages[skipped:] %}
  {%- if (m.role == 'user') != (loop.index0 % 2 == 0) %}
    {{- raise_exception('Roles must alternate') }}
  {%- elif m.role == 'user' %}
    {{- bos_token }}[ASK] {% if loop.first and skipped %}({{ text(messages[0]) }}) {% endif %}\
{{ text(m) }} [/ASK]
  {%- else %}«{{ ' ' + text(m) + eos_token }}»{% endif %}
{%- endfor %}"""
# It drops the reasoning of all turns but the last.
REWRITING = """\
{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' }}\
{% if m.role != 'assistant' %}{{ m.content }}<|im_end|>\
{% else %}«{{ m.content if loop.last else m.content.split('</think>')[-1] }}<|im_end|>»{% endif %}\
{{ '\\n' }}{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""

_WORDS = [
    "the", "a", "Seoul", "weather", "is", "fine,", "isn't", "it?", "12", "2048", "3.5", "café", "날씨",
    "日本語", "😀", "<b>&amp;</b>", "{{x}}", "{%", "\\n", "\n", "\n\n1.", "\t", "  ", '"', "\r\n",
    "assistant", "e\u0301",
]  # fmt: skip
WEATHER = {"type": "function", "function": {"name": "weather", "description": "In °C, <= 7 days"}}


def bare(template):
    return template.replace("«", "{% if true %}").replace("»", "{% endif %}")


def marked(template):
    return template.replace("«", "{% generation %}").replace("»", "{% endgeneration %}")


def said(*contents):
    """A chat in which the user and the assistant take turns."""
    return [{"role": ("user", "assistant")[n % 2], "content": content} for n, content in enumerate(contents)]


def varied(count, calls=False, parts=False, thoughts=False):
    """Rows with `messages`, and `tools` if there may be calls."""
    chance = random.Random(0)

    def text():
        return " ".join(chance.choices(_WORDS, k=chance.choice([0, 1, 3, 8, 40])))

    def content():
        has_parts = parts and chance.random() < 0.3
        return (
            [{"type": "text", "text": text()} for _ in range(chance.randint(1, 3))] if has_parts else text()
        )

    for _ in range(count):
        messages = [{"role": "system", "content": content()}] * (chance.random() < 0.4)
        has_tools = calls and chance.random() < 0.6
        for _ in range(chance.choice([1, 1, 2, 3, 7])):
            messages.append({"role": "user", "content": content()})
            if made := has_tools and chance.randrange(3):
                call = {"type": "function", "function": {"name": "weather", "arguments": {"city": text()}}}
                beside = chance.choice([None, "", text()])
                messages.append({"role": "assistant", "content": beside, "tool_calls": [call] * made})
                messages += [{"role": "tool", "content": text()} for _ in range(made)]
            has_thought = thoughts and chance.random() < 0.3
            answer = f"<think>{text()}</think>{text()}" if has_thought else content()
            messages.append({"role": "assistant", "content": answer})
        yield {"messages": messages} | ({"tools": [WEATHER] if has_tools else None} if calls else {})


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


# The id of an ASCII character is its code.
_TOKENS = {0: "<pad>", 1: "<s>", 2: "</s>", 3: "<unk>"}
_VOCABULARY = {_TOKENS.get(code, chr(code)): code for code in range(128)}


def letters(template=PLAIN, folder="letters", **keys):
    """Save a tokenizer that has a token for each character. Return a column that uses it."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": token_id, "content": token, **flags} for token_id, token in _TOKENS.items()],
        "model": {"type": "BPE", "vocab": _VOCABULARY, "merges": [], "unk_token": "<unk>"},
        "decoder": {"type": "Fuse"},
    }
    config = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template and bare(template)}
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "tokenizer.json").write_text(json.dumps(tokenizer))
    Path(folder, "tokenizer_config.json").write_text(json.dumps(config))
    return {"name": "messages", "feature_type": "tokens", "tokenizer": folder, "chat": True, **keys}


def shown(record, name="messages"):
    """The text of a record from `letters`, with what is learnt between « and »."""
    tokens = zip(record[f"{name}/loss_mask"], record[f"{name}/input_ids"], strict=True)
    runs = (
        (is_learnt, "".join(_TOKENS.get(token_id, chr(token_id)) for _, token_id in run))
        for is_learnt, run in groupby(tokens, lambda token: token[0])
    )
    return "".join(f"«{text}»" if is_learnt else text for is_learnt, text in runs)


def tokenised(rows, *columns, **keys):
    """Convert some rows, or chats, as JSON Lines."""
    rows = [row if isinstance(row, dict) else {"messages": row} for row in rows]
    return convert(lines(rows), list(columns), file="input.jsonl", **keys)
