"""Read the cells of a chat, whether a file holds them as objects or as text."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import pyarrow as pa

from tfr import arrays
from tfr.columns.base import BadValueError, Parsed, Style
from tfr.columns.types.json import Json, objects_of

_KEYS = re.compile(r"""["'](role|content|from|value)["']\s*:""")
SPELLINGS = ({"role", "content"}, {"from", "value"})  # the keys of a message


class ChatSource(Json, frozen=True, kw_only=True):
    """Messages or tools, kept as JSON until they are rendered. Text becomes a JSON string."""

    def parse(self, cells: pa.Array, style: Style) -> Parsed:
        return self.cast_objects(list(arrays.each(cells)), style)

    def cast(self, values: pa.Array, style: Style) -> Parsed:
        return self.cast_objects(list(map(without_gaps, objects_of(values))), style)

    def cast_objects(self, values: list[Any], style: Style) -> Parsed:
        texts = (
            value.decode(errors="surrogateescape") if isinstance(value, bytes) else value for value in values
        )
        return super().cast_objects(
            [None if isinstance(text, str) and not text else text for text in texts], style
        )


def looks_like_messages(text: str) -> bool:
    """Whether a text is serialised messages, rather than the content of one message."""
    return text.lstrip().startswith(("[", "{")) and any(map(set(_KEYS.findall(text)).issuperset, SPELLINGS))


def from_text(text: str) -> Any:
    """Parse a text as JSON, or as a Python literal, which is what pandas writes to a CSV file."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text.strip())
    raise BadValueError(f"{text!r:.80} is not JSON. Write each cell with json.dumps, or give JSON Lines")


def without_gaps(value: Any) -> Any:
    """Drop the nulls that Arrow adds to an object for keys that only other objects have."""
    if isinstance(value, list):
        return list(map(without_gaps, value))
    if not isinstance(value, dict):
        return value
    is_message = any(keys <= value.keys() for keys in SPELLINGS)  # a message keeps its null content
    return {key: without_gaps(field) for key, field in value.items() if field is not None or is_message}
