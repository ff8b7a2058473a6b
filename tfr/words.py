"""Format counts, sizes and names for messages, and compare names."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence


def readable_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.0f} {unit}" if unit == "B" or size >= 100 else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Escape control codes, line breaks and direction marks, so that they can't affect a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def some(items: Sequence[str], most: int) -> str:
    """List the first `most` items and count the rest: "a, b and 3 more"."""
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known word that is most like a mistyped `word`, or None if no word is close."""
    from difflib import get_close_matches

    by_case = {option.lower(): option for option in known}
    return next(map(by_case.get, get_close_matches(word.lower()[:200], by_case, 1)), None)


def nearest(word: str, known: Sequence[str], otherwise: str = "") -> str:
    """A hint for an unknown word: "Did you mean ...?", or else `otherwise`, or else a list of known words."""
    if (near := closest(word, known)) is not None:
        return f"Did you mean {near!r:.80}?"
    return otherwise or f"It has {some([f'{option!r:.80}' for option in known], 20) or 'none'}."


def fold_name(name: str) -> str:
    """Normalise a column's name for comparison: trimmed, case-folded and in Unicode NFC."""
    import unicodedata  # every command imports this module, and few compare names

    return unicodedata.normalize("NFC", name.strip().casefold())


def escaped_json(text: str) -> str:
    """Escape the characters that JSON allows unescaped, but that control a terminal or end a line."""
    if text.isascii() and "\x7f" not in text:  # far quicker than the search
        return text
    return re.sub("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]", lambda match: f"\\u{ord(match[0]):04x}", text)


def repeated(names: Iterable[str]) -> str | None:
    """The first name that occurs more than once."""
    return next((name for name, count in Counter(names).items() if count > 1), None)


def common_prefix_length(one: str, other: str) -> int:
    """The length of the common prefix of two texts."""
    return bisect_left(range(min(len(one), len(other))), True, key=lambda n: one[: n + 1] != other[: n + 1])
