"""Detect columns of chat messages. The tokenizer can't be guessed, so a note suggests the flag."""

import shlex
from collections.abc import Mapping

from tfr.columns.chat.source import SPELLINGS
from tfr.events import Note
from tfr.inference.typed.summary import Summary


class ChatHint(Note):
    """A note that is dropped if the user has already declared a chat column."""


def chat_hints(columns: Mapping[str, Summary]) -> list[Note]:
    chats = [name for name, summary in columns.items() if _has_messages(summary.items or summary)]
    lists = [name for name in chats if columns[name].items]
    if {"chosen", "rejected"} <= columns.keys():
        keys = {"completion": "chosen", "rejected": "rejected"}
    else:
        keys = {"completion": "completion"} if "completion" in columns else {}
    sources = [name for name in lists if name not in keys.values()]
    if "prompt" in columns and keys and {"prompt", *keys.values()}.intersection(chats):
        sources = ["prompt"]
    elif not sources and lists:  # two whole chats, or one
        sources = [keys.pop("completion")]
    keys |= {key: key for key in ("tools", "system") if key in columns}
    more = "".join(f",{key}={name}" for key, name in keys.items())
    return [
        ChatHint(
            f"{name!r:.80} looks like {'the prompt of ' * (name not in chats)}a chat. To tokenise it, pass "
            f"--column {shlex.quote(f'{name}=tokens,tokenizer=MODEL,chat{more}')} with your model's name."
        )
        for name in sources[:3]
    ]


def _has_messages(summary: Summary) -> bool:
    return any(keys <= summary.keys.keys() for keys in SPELLINGS)
