"""Find the texts that give a control token, such as the one that ends a document."""

import re
import unicodedata
from functools import lru_cache

import numpy as np

from tfr.arrays import Numbers
from tfr.columns.tokens.library import Tokenizer

_BLANKS = bytes([*range(33), 127])


def control_tokens(
    tokenizer: Tokenizer, texts: list[str], ids: Numbers, lengths: Numbers, split_special: bool
) -> dict[int, str]:
    """The first control token of each text that has one, given the ids of all texts and how many each has."""
    places = np.flatnonzero(tokenizer.is_special.take(ids, mode="clip"))
    owners = lengths.cumsum().searchsorted(places, side="right")
    found: dict[int, str] = {}
    for text, own in dict.fromkeys(zip(owners.tolist(), ids.take(places).tolist(), strict=True)):
        token = tokenizer.added[own].content
        # A word that the model doesn't know is no fault.
        if own != tokenizer.unknown or (not split_special and token in texts[text]):
            found.setdefault(text, token)
    return found


def suspects(tokenizer: Tokenizer, texts: list[str]) -> list[int]:
    """The places of the texts that may give a control token. This is much quicker than tokenising."""
    search = _pattern(tokenizer).search
    return [place for place, found in enumerate(map(search, map(_folded, texts))) if found]


@lru_cache(maxsize=8)
def _pattern(tokenizer: Tokenizer) -> re.Pattern[bytes]:
    tokens = [re.escape(_folded(token.content)) for token in tokenizer.added.values() if token.special]
    return re.compile(b"|".join(tokens) if tokens else b"(?!)")


def _folded(text: str) -> bytes:
    """What all normalizers leave alike: the visible ASCII of a text, without case, accents or wide forms."""
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").translate(None, _BLANKS).lower()
