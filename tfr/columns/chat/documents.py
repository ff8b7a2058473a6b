"""Tokenise chats: one document for each chat, or two for each preference pair."""

import json
from collections.abc import Callable, Sequence
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.columns.base import BadValueError
from tfr.columns.chat.masks import ids_and_mask
from tfr.columns.chat.messages import Message, has_extra_keys, messages_of, texts_in, tools_of
from tfr.columns.chat.sandbox import watchdog
from tfr.columns.chat.template import Rendered, Template, load_template
from tfr.columns.documents import Documents, paired
from tfr.columns.tokens.control import BREAK, control_reason, control_tokens, find_suspects, insert_breaks
from tfr.columns.tokens.library import Tokenizer, load_tokenizer
from tfr.columns.tokens.spec import TokenizerSpec
from tfr.errors import UsageError

T = TypeVar("T")

_WARNINGS = {
    "calls": "with a tool call beside a text, of which the chat template keeps only the text",
    "quoted": "with a tool call whose `arguments` are text, which the chat template quotes (give objects)",
    "weight": "with a message whose `weight` is 0, which is learnt like any other (`completion` picks turns)",
}


class _Tokens(NamedTuple):
    """The tokens of one side (chosen or rejected) of all rows, concatenated."""

    ids: Numbers
    mask: Numbers
    lengths: Numbers


def tokenize_chats(sources: Sequence[pa.Array], spec: TokenizerSpec) -> Documents:
    """Tokenise the chats of some rows. `sources` has the JSON cells of the column, then of its `others`."""
    column, tokenizer = spec.column, load_tokenizer(spec.text)
    count, keys = 2 if column.rejected else 1, ["", *column.others]
    rows, bad = [], {}
    try:
        renderer = _Renderer(spec, tokenizer)
        with watchdog():
            for number, cells in enumerate(zip(*(source.to_pylist() for source in sources), strict=True)):
                try:
                    rows.append(renderer.row(dict(zip(keys, cells, strict=True))))
                except BadValueError as error:
                    bad[number] = str(error)
                    rows.append([Rendered()] * count)
    except UsageError as error:
        raise UsageError(f"Column {column.name!r}: {error}") from None
    sides = [_Tokens(*ids_and_mask(tokenizer, [row[n] for row in rows])) for n in range(count)]
    if column.rejected:
        _align_prompts(*sides)
    found = [_documents(side, spec) for side in sides]
    documents = paired(*found) if column.rejected else found[0]
    warnings = [row[0].warnings | row[-1].warnings for row in rows]
    doubtful = {
        words: np.array([key in row_warnings for row_warnings in warnings])
        for key, words in _WARNINGS.items()
    }
    rewritten = np.array([any(chat.is_rewritten for chat in row) for row in rows])
    return documents._replace(bad=documents.bad | bad, doubtful=doubtful, changed={"rewritten": rewritten})


class _Renderer:
    def __init__(self, spec: TokenizerSpec, tokenizer: Tokenizer) -> None:
        assert spec.chat
        self._mode, self._tokenizer = spec.special_tokens, tokenizer
        self._templates = {
            name: load_template(source, *spec.chat[1:]) for name, source in spec.chat.templates.items()
        }

    def row(self, cells: dict[str, bytes | None]) -> list[Rendered]:
        """Render a row: the chosen chat, then the rejected chat if there is one."""
        tools = _read(cells, "tools", tools_of) if "tools" in cells else None
        prompt, answers = _prompt_and_answers(cells)
        template = self._templates[
            "tool_use" if tools is not None and self._templates.keys() - {"default"} else "default"
        ]
        chats = [template.fitted(prompt + answer) for answer in answers]
        rendered = [self._rendered(template, chat, tools, len(prompt)) for chat in chats]
        shorter, *longer = sorted(chat.text[: chat.spans[0][0]] for chat in rendered if chat.spans) or [""]
        if not all(prefix.startswith(shorter) for prefix in longer):
            raise BadValueError("the chat template gives the two answers different prompts")
        return rendered

    def _rendered(self, template: Template, messages: list[Message], tools: Any, first: int) -> Rendered:
        rendered = template.render(messages, tools, first)
        try:
            rendered.text.encode()
        except UnicodeEncodeError:
            raise BadValueError("the chat is not valid UTF-8, or has half a surrogate pair") from None
        if self._mode == "text" and BREAK in rendered.text:
            raise BadValueError(f"the chat contains {BREAK!a}, which Unicode reserves for internal use")
        if self._mode == "parse" or not (token := self._control_token(messages, tools)):
            return rendered
        if self._mode == "text":
            messages, tools = insert_breaks(self._tokenizer, [messages, tools])
            text, rendered = rendered.text, template.render(messages, tools, first)
            if not self._control_token(messages, tools) and rendered.text.replace(BREAK, "") == text:
                return rendered
        raise BadValueError(control_reason("the chat", token, self._mode))

    def _control_token(self, messages: list[Message], tools: Any) -> str | None:
        """The first control token in the messages or tools, or None."""
        values = [message if has_extra_keys(message) else message["content"] for message in messages]
        given = [
            value if isinstance(value, str) else "\n".join(texts_in(value)) for value in (*values, tools)
        ]
        texts = ["\n".join(given).encode(errors="replace").decode()]
        if not find_suspects(self._tokenizer, texts):
            return None
        return control_tokens(self._tokenizer, texts, *self._tokenizer.encode(texts, False), False).get(0)


def _read(cells: dict[str, bytes | None], key: str, read: Callable[[Any], T]) -> T:
    try:
        return read(json.loads(cells[key] or b"null"))
    except (BadValueError, RecursionError) as error:
        raise BadValueError(f"in its {key}, {error}" if key else str(error)) from None


def _prompt_and_answers(cells: dict[str, bytes | None]) -> tuple[list[Message], list[list[Message]]]:
    """Split a row into its prompt, which is not learnt, and the messages after it in each chat."""
    prompt = _read(cells, "", lambda value: messages_of(value, "user"))
    keys: list[str] = [key for key in ("completion", "rejected") if key in cells]
    answers = [_read(cells, key, lambda value: messages_of(value, "assistant")) for key in keys]
    if "completion" not in keys:
        if cells[""] and cells[""].startswith(b'"') and [message["role"] for message in prompt] == ["user"]:
            raise BadValueError(
                "this is plain text, not a list of messages. To learn an answer to it, add `completion`"
            )
        prompt, answers, keys = [], [prompt, *answers], ["chosen chat", *keys]
    chats, first = zip(*(_continued(prompt, answer) for answer in answers), strict=True)
    if not all(any(message["role"] != "assistant" for message in chat) for chat in chats):
        raise BadValueError("the chat has no prompt: all its messages are the assistant's")
    count = min(first)
    if chats[1:]:  # the turns that both share are part of the prompt
        shared = sum(1 for _ in takewhile(bool, map(eq, chats[0], chats[1])))
        turns = (n for n, message in enumerate(chats[0][: shared + 1]) if message["role"] == "assistant")
        count = max(min(count, shared), max(turns, default=shared))
    for key, chat in zip(keys, chats, strict=True) if prompt or chats[1:] else ():
        if chat[count:] and (role := chat[count]["role"]) != "assistant":
            raise BadValueError(
                f"its {key} has a {role} message right after the prompt, where the assistant has to answer"
            )
    system = _read(cells, "system", lambda value: messages_of(value, "system")) if cells.get("system") else []
    start = [] if chats[0][:1] == system else system
    return start + chats[0][:count], [chat[count:] for chat in chats]


def _continued(prompt: list[Message], answer: list[Message]) -> tuple[list[Message], int]:
    """Return the whole chat, and the index at which its prompt ends.

    An answer may repeat the prompt, with or without a system message before it.
    """
    for start in (0, 1) if answer[0]["role"] == "system" else (0,):
        if answer[start : start + len(prompt)] == prompt:
            return answer, start + len(prompt) if prompt else 0
    return prompt + answer, len(prompt)


def _align_prompts(chosen: _Tokens, rejected: _Tokens) -> None:
    """Make both prompts of each pair end at the same token.

    They differ if the last token of one prompt has merged with the start of its answer.
    """
    cuts = [arrays.offsets_from(side.lengths)[1:-1] for side in (chosen, rejected)]
    rows = (
        np.split(part, at) for side, at in zip((chosen, rejected), cuts, strict=True) for part in side[:2]
    )
    for ids, mask, other_ids, other_mask in zip(*rows, strict=True):
        if mask.any() and other_mask.any():
            first, other_first = mask.argmax(), other_mask.argmax()
            end = min(first, other_first)
            shared = np.append(ids[:end] != other_ids[:end], True).argmax()
            mask[shared:first] = other_mask[shared:other_first] = 1


def _documents(tokens: _Tokens, spec: TokenizerSpec) -> Documents:
    """Truncate each chat at its end, and pad it."""
    column, (ids, mask, full_lengths) = spec.column, tokens
    firsts = arrays.offsets_from(full_lengths)[:-1]
    kept = (
        np.minimum(full_lengths, column.length) if column.length and column.pack != "concat" else full_lengths
    )
    padding = column.length - kept if column.length and not column.pack else np.zeros_like(kept)
    step = -1 if spec.padding.left else 1
    starts = np.stack([firsts, np.full_like(firsts, len(ids))][::step], axis=1)
    lengths, offsets = np.stack([kept, padding][::step], axis=1), arrays.offsets_from(kept + padding)

    def padded(values: Numbers, pad: int) -> pa.Array:
        source = np.concatenate([values, np.full(padding.max(), pad)], dtype=np.int64)
        return arrays.lists(offsets, arrays.to_arrow(arrays.join_ranges(source, starts, lengths)))

    parts = {"input_ids": padded(ids, spec.padding.id), "loss_mask": padded(mask, 0)}
    if not column.pack:
        parts["attention_mask"] = padded(np.ones_like(mask), 0)
    bad, learnt = {}, np.append(np.flatnonzero(mask), len(mask))
    prompts = learnt[learnt.searchsorted(firsts)] - firsts
    for row in np.flatnonzero(prompts >= kept).tolist():
        bad[row] = (
            f"truncation leaves nothing to learn: the answer starts at token {prompts[row] + 1:,}, and "
            f"`length` is {column.length:,}"
            if prompts[row] < full_lengths[row]
            else "the chat template gives no token to learn"
        )
    return Documents(parts, kept, padding, full_lengths - kept, {}, bad)
