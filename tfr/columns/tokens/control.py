"""Find control tokens (such as end-of-text) in input texts, or make them tokenise as plain text."""

import re
import unicodedata
from functools import lru_cache
from typing import Any

import numpy as np

from tfr.arrays import Numbers
from tfr.columns.tokens.library import Tokenizer

_BLANKS = bytes([*range(33), 127])
BREAK = "\ufdd0\ufdef"  # noncharacters that hide a control token; see `with_breaks`


def control_tokens(
    tokenizer: Tokenizer, texts: list[str], ids: Numbers, lengths: Numbers, split_special: bool
) -> dict[int, str]:
    """The first control token of each text that has one. `lengths` splits the concatenated `ids` by text."""
    positions = np.flatnonzero(tokenizer.is_special.take(ids, mode="clip"))
    owners = lengths.cumsum().searchsorted(positions, side="right")
    found: dict[int, str] = {}
    for text, token_id in dict.fromkeys(zip(owners.tolist(), ids.take(positions).tolist(), strict=True)):
        token = tokenizer.added[token_id].content
        # The unknown token is fine where it only stands for a word outside the vocabulary.
        if token_id != tokenizer.unknown or (not split_special and token in texts[text]):
            found.setdefault(text, token)
    return found


def control_reason(subject: str, token: str, mode: str | None) -> str:
    remedy = (
        ', which this tokenizer can\'t split. Remove it, or set `special_tokens` to "parse" to keep it'
        if mode
        else '. Set `special_tokens` to "text" to tokenise it as text, or to "parse" to keep the token'
    )
    return f"{subject} has the control token {token!r:.80}{remedy}"


def with_breaks(tokenizer: Tokenizer) -> str:
    """Return the JSON of a tokenizer that removes each `BREAK` after it has matched its added tokens."""
    steps = [
        {"type": "Replace", "pattern": {"String": BREAK}, "content": ""},
        tokenizer.section("normalizer"),
    ]
    return tokenizer.edited(
        {"normalizer": {"type": "Sequence", "normalizers": list(filter(None, steps))}}, {}
    )


def insert_breaks(tokenizer: Tokenizer, value: Any) -> Any:
    """Insert a `BREAK` into each control token, in a text or in nested lists and objects."""
    if isinstance(value, str):
        return _first_letters(tokenizer).sub(rf"\g<0>{BREAK}", value)
    if isinstance(value, dict):
        return {
            insert_breaks(tokenizer, key): insert_breaks(tokenizer, field) for key, field in value.items()
        }
    return [insert_breaks(tokenizer, element) for element in value] if isinstance(value, list) else value


def find_suspects(tokenizer: Tokenizer, texts: list[str]) -> list[int]:
    """The indices of the texts that may contain a control token. This is much faster than tokenising."""
    search = _pattern(tokenizer).search
    return [index for index, found in enumerate(map(search, map(_folded, texts))) if found]


@lru_cache(maxsize=8)
def _pattern(tokenizer: Tokenizer) -> re.Pattern[bytes]:
    tokens = [re.escape(_folded(token.content)) for token in tokenizer.added.values() if token.special]
    return re.compile(b"|".join(tokens) if tokens else b"(?!)")


@lru_cache(maxsize=8)
def _first_letters(tokenizer: Tokenizer) -> re.Pattern[str]:
    tokens = (re.escape(token.content) for token in tokenizer.added.values() if token.special)
    return re.compile(f"(?={'|'.join(tokens)}).", re.DOTALL)


def _folded(text: str) -> bytes:
    """Reduce a text to what no normalizer changes: visible ASCII, without case, accents or wide forms."""
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").translate(None, _BLANKS).lower()
