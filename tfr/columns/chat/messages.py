"""Bring messages and tools into the form that chat templates expect."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tfr.columns.base import BadValueError
from tfr.columns.chat.source import from_text, looks_like_messages

Message = dict[str, Any]

MAX_MESSAGES = 2000  # the time to find the turns is quadratic in this
ROLES = ("system", "developer", "user", "assistant", "tool", "function", "ipython")
_ROLES = {role: role for role in ROLES} | {"human": "user", "gpt": "assistant", "observation": "tool"}
CALLS = ("tool_calls", "function_call")
_TEXT_TYPES = (None, "text", "input_text", "output_text")
_KNOWN_ROLE = re.compile(rf"""["'](role|from)["']\s*:[\s[]*["']({"|".join(_ROLES)})["']""", re.IGNORECASE)
_REASONING = ("reasoning_content", "thinking", "reasoning")


def messages_of(value: Any, role: str) -> list[Message]:
    """Return the messages in a cell. Plain text becomes one message with the given role."""
    if isinstance(value, int | float):
        value = json.dumps(value)
    if isinstance(value, str):
        is_serialised = looks_like_messages(value) and (value.lstrip()[0] == "[" or _KNOWN_ROLE.search(value))
        value = from_text(value) if is_serialised else {"role": role, "content": value}
    if isinstance(value, dict):
        value = _transposed(value) or [value]
    if not (value and isinstance(value, list)):
        if value is None:
            raise BadValueError("there is no message, as the column is empty or absent")
        raise BadValueError(f"{value!r:.80} is not a list of messages" if value else "there is no message")
    if len(value) > MAX_MESSAGES:
        raise BadValueError(f"there are {len(value):,} messages, and the limit is {MAX_MESSAGES:,}")
    messages = []
    for number, message in enumerate(value, 1):
        try:
            messages.append(_message(message))
        except BadValueError as error:
            raise BadValueError(f"message {number} {error}") from None
    return messages


def tools_of(value: Any) -> list[Any] | None:
    """Return the tool definitions in a cell. Each definition, or the whole list, may be JSON text."""
    value = from_text(value) if isinstance(value, str) else value
    if value is None:
        return None
    listed = value if isinstance(value, list) else [value]
    tools = [from_text(tool) if isinstance(tool, str) else tool for tool in listed]
    if not all(isinstance(tool, dict) for tool in tools):
        raise BadValueError(f"{value!r:.80} is not a list of objects")
    return tools


def is_parts(content: Any) -> bool:
    """Whether the content of a message from `messages_of` is a list of text parts."""
    return isinstance(content, list) and all(map(_is_part, content))


def joined(parts: list[Message]) -> str:
    return "".join(part["text"] for part in parts)


def texts_in(value: Any) -> Iterator[str]:
    """Yield every text that a template could print from the messages or tools."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for key, field in value.items():
            yield from texts_in(key)
            yield from texts_in(field)
    elif isinstance(value, list):
        # A template may print the parts with nothing between them.
        yield "".join(str(part.get("text", "")) for part in value if isinstance(part, dict))
        for part in value:
            yield from texts_in(part)


def _transposed(lists: dict[str, Any]) -> list[Message]:
    """Turn a dict of lists, which is how `datasets` stores a Sequence, into a list of messages."""
    lengths = {len(values) if isinstance(values, list) else 0 for values in lists.values()}
    rows = zip(*lists.values(), strict=True) if len(lengths) == 1 and 0 not in lengths else ()
    return [dict(zip(lists, row, strict=True)) for row in rows]


def _message(given: Any) -> Message:
    if not isinstance(given, dict):
        raise BadValueError(f"is {given!r:.80}, not an object with `role` and `content`")
    if given.get("role") is None and "from" in given:
        names = {"from": "role", "value": "content"}
        given = {
            names.get(key, key): value for key, value in given.items() if value is not None or key in names
        }
    if (role := _ROLES.get(str(given.get("role")).strip().lower())) is None:
        problem = f"has the unknown role {given['role']!r:.80}" if given.get("role") else "has no `role`"
        raise BadValueError(f"{problem}. Use system, user, assistant or tool")
    content = given.get("content")
    if len(given) == 2 and isinstance(content, str):
        return {**given, "role": role}
    # As in transformers, a null counts as a missing key. Reasoning is copied to the keys that templates read.
    message = {key: value for key, value in given.items() if value is not None} | {"role": role}
    if (reasoning := next((message[key] for key in _REASONING if key in message), None)) is not None:
        message = {"thinking": reasoning} | message | {"reasoning_content": reasoning}
    # An answer that is null would teach the model to say nothing.
    is_absent = "content" not in given or (role == "assistant" and content is None and reasoning is None)
    if is_absent and not has_calls(message):
        raise BadValueError("has no `content`")
    is_result = role in ("tool", "function", "ipython")  # a tool's result may be any JSON
    if isinstance(content, list) and not (is_result and not any(map(_is_part, content))):
        message["content"] = list(map(_part, content))
    elif not (content is None or isinstance(content, str) or is_result):
        raise BadValueError(f"has the content {content!r:.80}, which is not text")
    return message


def has_calls(message: Message) -> bool:
    return any(map(message.get, CALLS))


def has_extra_keys(message: Message) -> bool:
    """Whether a message has any key besides `role` and `content`."""
    return len(message) > 2 or "content" not in message


def arguments_in(message: Message) -> Iterator[Any]:
    """Yield the `arguments` of each tool call in a message."""
    calls = message.get("tool_calls")
    for call in calls if isinstance(calls, list) else [message.get("function_call")]:
        if isinstance(call, dict) and isinstance(function := call.get("function", call), dict):
            yield function.get("arguments")


def _is_part(item: Any) -> bool:
    """Whether an item of a tool's result is a part, such as `{"type": "image", "image": ...}`."""
    return isinstance(item, dict) and any(
        kind in str(item.get("type")) for kind in ("text", "image", "audio")
    )


def _part(part: Any) -> Message:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    kind = part.get("type") if isinstance(part, dict) else type(part).__name__
    if kind not in _TEXT_TYPES or not isinstance(part.get("text"), str):
        raise BadValueError(f"has a part that is not text: {part if kind in _TEXT_TYPES else kind!r:.80}")
    return {**part, "type": "text"}
