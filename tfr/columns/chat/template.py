"""Render a chat, and find the assistant's turns in the text."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from tfr.columns.base import BadValueError
from tfr.columns.chat.messages import (
    CALLS,
    ROLES,
    Message,
    arguments_in,
    has_calls,
    has_extra_keys,
    is_parts,
    joined,
)
from tfr.columns.chat.sandbox import MARKER, Program, watchdog
from tfr.columns.column import without
from tfr.words import common_prefix_length

Span = tuple[int, int]

_PROBE = "\ue000probe\ue001"  # no real text starts or ends like this
_QUESTION, _ANSWER = {"role": "user", "content": "\ue002"}, {"role": "assistant", "content": "\ue003"}


class Rendered(NamedTuple):
    text: str = ""
    spans: tuple[Span, ...] = ()  # the character ranges that are learnt
    is_rewritten: bool = False  # the template rewrote earlier turns, so only the last is learnt
    warnings: frozenset[str] = frozenset()  # keys of `_WARNINGS` in documents.py


class Template:
    """A chat template, and what probe chats reveal about its behaviour. Use it inside `watchdog`."""

    def __init__(self, source: str, variables: dict[str, str], tokens: tuple[str, ...]) -> None:
        """`tokens` are the tokenizer's added tokens."""
        self.program = Program(source, variables)
        rendered = {role: self._render_probe(role, _PROBE) for role in ROLES}
        parts = {role: self._render_probe(role, [{"type": "text", "text": _PROBE}]) or "" for role in ROLES}
        self._takes_parts = {
            role for role, text in parts.items() if _PROBE in text and not _prints_raw_part(text)
        }
        self._drops_text = {
            role for role, text in rendered.items() if text is not None and _PROBE not in text
        }
        # A role that the source names may be printed only in context, such as a tool result after its call.
        self._dropped_roles = (
            self._drops_text - self._takes_parts - set(re.findall(r"""["'](\w+)["']""", source))
        )
        self._tail, self._turn_end = self._find_endings(variables.get("eos_token"), tokens)

    def fitted(self, messages: list[Message]) -> list[Message]:
        """Convert each content to the form that the template takes. Raise for a message that it drops."""
        return [self._fitted(message, number) for number, message in enumerate(messages, 1)]

    def render(self, messages: list[Message], tools: Any, first: int) -> Rendered:
        """Render a chat, and find the spans of the assistant's turns from message `first` on."""
        turns = [n for n in range(first, len(messages)) if messages[n]["role"] == "assistant"]
        if not turns:
            raise BadValueError("the chat has no assistant turn, so there is nothing to learn")
        messages, text = self._render_filling_nulls(messages, tools)
        warnings = (
            self._warnings(messages, tools, text) if any(map(has_extra_keys, messages)) else frozenset()
        )
        chat = _Chat(self.program, messages, tools, text, self._tail, self._turn_end)
        if (blocks := chat.generation_spans()) is not None:
            start = chat.start(turns[0]) if first else 0
            return Rendered(text, tuple(span for span in blocks if span[1] > start), False, warnings)
        ends: list[int] = []
        for turn in turns[:-1]:
            if (end := chat.end(turn)) is None:
                break
            ends.append(end)
        last = chat.start(turns[-1]), chat.end(turns[-1]) or chat.span_by_diff(turns[-1])[1]
        if len(ends) < len(turns) - 1:
            return Rendered(text, (last,), True, warnings)
        return Rendered(text, (*zip(map(chat.start, turns[:-1]), ends, strict=True), last), False, warnings)

    def _render_filling_nulls(self, messages: list[Message], tools: Any) -> tuple[list[Message], str]:
        """Render a chat. If that fails and a content is missing, retry with a filler.

        The first retry uses None in tool calls and "" elsewhere. The second uses "" everywhere.
        """
        for filler in (None, ""):
            try:
                return messages, self.program.render(messages, tools)
            except BadValueError:
                if all(message.get("content") is not None for message in messages):
                    raise
            messages = [
                message
                if message.get("content") is not None
                else message | {"content": filler if has_calls(message) else ""}
                for message in messages
            ]
        return messages, self.program.render(messages, tools)

    def _warnings(self, messages: list[Message], tools: Any, text: str) -> frozenset[str]:
        """Find what the template ignores or garbles. Raise if it drops a message that is only a tool call."""

        def drops_calls(numbers: list[int]) -> bool:
            bare = [
                without(message, CALLS) if n in numbers else message for n, message in enumerate(messages)
            ]
            return bool(numbers) and self._try_render(bare, tools) == text

        calling = [n for n, message in enumerate(messages) if has_calls(message)]
        if drops_calls(silent := [n for n in calling if not messages[n].get("content")]):
            raise BadValueError(
                f"message {silent[0] + 1} is a tool call, which the chat template leaves out. Give `chat` "
                "the path of a template with tools"
            )
        as_text = (
            arguments
            for n in calling
            for arguments in arguments_in(messages[n])
            if isinstance(arguments, str)
        )
        warnings = {
            "calls": drops_calls([n for n in calling if n not in silent]),
            "quoted": any(
                json.dumps(arguments, ensure_ascii=False) in text for arguments in as_text if "{" in arguments
            ),
            "weight": any(
                message.get("weight") == 0 for message in messages if message["role"] == "assistant"
            ),
        }
        return frozenset(filter(warnings.get, warnings))

    def _fitted(self, message: Message, number: int) -> Message:
        role, content = message["role"], message.get("content")
        if role in self._dropped_roles:
            raise BadValueError(f"message {number} has the role {role!r}, which the chat template leaves out")
        if isinstance(content, str) and role in self._drops_text and role in self._takes_parts:
            message = message | {"content": [{"type": "text", "text": content}]}
        elif isinstance(content, list) and role not in self._takes_parts and is_parts(content):
            message = message | {"content": joined(content)}
        return message

    def _try_render(self, messages: list[Any], tools: Any = None) -> str | None:
        with suppress(BadValueError):
            return self.program.render(messages, tools)
        return None

    def _render_probe(self, role: str, content: Any) -> str | None:
        """Render a probe chat with such a message in its usual position. None if the template raises."""
        before = {"system": [], "developer": [], "user": [], "assistant": [_QUESTION]}
        after = {"system": [_QUESTION, _ANSWER], "developer": [_QUESTION, _ANSWER], "assistant": []}
        message = {"role": role, "content": content}
        return self._try_render(
            [*before.get(role, [_QUESTION, _ANSWER]), message, *after.get(role, [_ANSWER])]
        )

    def _find_endings(self, eos: str | None, tokens: tuple[str, ...]) -> tuple[str, str]:
        """Return the text after the last answer of a chat, and the text that ends an earlier answer."""
        short, long = (self._try_render([_QUESTION, _ANSWER] * count) or "" for count in (1, 2))
        if not (_ANSWER["content"] in short and long.count(_ANSWER["content"]) == 2):
            return "", ""
        tail = short.rpartition(_ANSWER["content"])[2]
        middle = long.partition(_ANSWER["content"])[2].partition(_QUESTION["content"])[0]
        found = sorted((middle.index(added), -len(added), added) for added in tokens if added in middle)
        if token := eos if eos and eos in middle else found and found[0][2]:
            return tail, middle[: middle.index(token) + len(token)]
        plain = min((tail.partition(added)[0] for added in tokens), key=len, default=tail)
        return tail, plain[: common_prefix_length(plain, middle)]


class _Chat(NamedTuple):
    """A rendered chat. Its turns are located by rendering prefixes of its messages."""

    program: Program
    messages: list[Message]
    tools: Any
    text: str
    tail: str
    turn_end: str

    def generation_spans(self) -> list[Span] | None:
        """The spans of the `{% generation %}` blocks. None if it has none, or if markers change the text."""
        if not self.program.has_generation_blocks:
            return None
        pieces = self.program.render(self.messages, self.tools, marker=MARKER).split(MARKER)
        if len(pieces) % 2 == 0 or "".join(pieces) != self.text:
            return None
        ends = list(accumulate(map(len, pieces[:-1])))
        return list(zip(ends[::2], ends[1::2], strict=True))

    def start(self, turn: int) -> int:
        prompt = self._render_prefix(turn, prompts=True)
        return len(prompt) if prompt and self.text.startswith(prompt) else self.span_by_diff(turn)[0]

    def end(self, turn: int) -> int | None:
        """Where a turn ends. None if the full chat renders this turn or an earlier one differently."""
        prefix = self.text if turn == len(self.messages) - 1 else self._render_prefix(turn + 1)
        if prefix and prefix.endswith(self.tail):
            closed = prefix.removesuffix(self.tail) + self.turn_end
            if self.text.startswith(closed):
                return len(closed)
        return len(prefix) if prefix and self.text.startswith(prefix) else None

    def span_by_diff(self, turn: int) -> Span:
        """Find a turn by replacing it and comparing the texts. The span includes the turn's end token."""
        parts = [{"type": "text", "text": _PROBE}]
        content = parts if isinstance(self.messages[turn].get("content"), list) else _PROBE
        messages = [*self.messages[:turn], _ANSWER | {"content": content}, *self.messages[turn + 1 :]]
        other = self.program.render(messages, self.tools)
        start = common_prefix_length(self.text, other)
        end = len(self.text) - common_prefix_length(self.text[start:][::-1], other[start:][::-1])
        return start, end + len(self.turn_end) * self.text.startswith(self.turn_end, end)

    def _render_prefix(self, count: int, prompts: bool = False) -> str:
        try:
            return self.program.render(self.messages[:count], self.tools, prompts)
        except BadValueError:  # some templates accept only complete chats
            return ""


def _prints_raw_part(text: str) -> bool:
    """Whether a template has printed a content part as a Python or JSON object, instead of its text."""
    return bool(re.search(rf"""["']text["']: ?["']{_PROBE}""", text))


@lru_cache(maxsize=8)
def load_template(source: str, variables: tuple[tuple[str, str], ...], tokens: tuple[str, ...]) -> Template:
    with watchdog():
        return Template(source, dict(variables), tokens)
