"""Parse many times of one `strptime` format at once.

Python's `strptime` defines the rules. It matches a regular expression that tries the longest reading of each
directive first. This module tries only that reading, so where it succeeds Python finds the same time. It
leaves all other cells, and the rarer directives, to Python.
"""

import locale
import re

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers

# Directive -> the fewest and the most digits, and the least and the greatest value.
_NUMBERS = {
    "%Y": (4, 4, 1, 9999),
    "%y": (2, 2, 0, 99),
    "%m": (1, 2, 1, 12),
    "%d": (1, 2, 1, 31),
    "%j": (1, 3, 1, 366),
    "%H": (1, 2, 0, 23),
    "%I": (1, 2, 1, 12),
    "%M": (1, 2, 0, 59),
    "%S": (1, 2, 0, 59),
}
_MONTHS = b"january february march april may june july august september october november december".split()
_WEEKDAYS = b"monday tuesday wednesday thursday friday saturday sunday".split()
_NAMES = {
    "%B": _MONTHS,
    "%b": [name[:3] for name in _MONTHS],
    "%A": _WEEKDAYS,
    "%a": [name[:3] for name in _WEEKDAYS],
    "%p": [b"am", b"pm"],
}
_DIRECTIVES = {*_NUMBERS, *_NAMES, "%f", "%z", "%Z"}
# Directives that set the same part of a time, so that their order would matter.
_CONFLICTS = ({"%Y", "%y"}, {"%m", "%b", "%B", "%j"}, {"%d", "%j"}, {"%H", "%I"})
_MAX_SPACES = 8  # each costs a pass over all texts


def parse_formatted(texts: pa.Array, format: str) -> tuple[Numbers, Mask]:
    """Microseconds since 1970 for texts without outer spaces, and which of the texts were parsed."""
    pieces = re.findall(r"%.?|\s+|.", format, re.DOTALL)
    if not len(texts) or not _is_supported(pieces):
        return np.zeros(len(texts), np.int64), np.zeros(len(texts), bool)
    cursor, found = _Cursor(texts), {}
    for piece in pieces:
        if piece in _NUMBERS:
            found[piece] = cursor.number(*_NUMBERS[piece])
        elif piece in _NAMES:
            found[piece] = cursor.name(_NAMES[piece])
        elif piece == "%f":
            found[piece] = cursor.microseconds()
        elif piece == "%z":
            found[piece] = cursor.offset()
        elif piece == "%Z":
            cursor.utc()
        elif piece.isspace():
            cursor.spaces()
        else:
            cursor.literal(piece[-1])  # "%%" stands for "%"
    days, exists = _days(found, len(texts))
    hours = found["%I"] % 12 + 12 * found.get("%p", 0) if "%I" in found else found.get("%H", 0)
    minutes = (days * 24 + hours) * 60 + found.get("%M", 0) - found.get("%z", 0)
    return (minutes * 60 + found.get("%S", 0)) * 1_000_000 + found.get("%f", 0), cursor.finished() & exists


def _is_supported(pieces: list[str]) -> bool:
    directives = [piece for piece in pieces if piece[0] == "%" and piece != "%%"]
    distinct = set(directives)
    # A program that calls `setlocale` changes the names that `strptime` takes.
    english = re.fullmatch(r"(C|POSIX|en_US)(\..*)?", locale.setlocale(locale.LC_TIME))
    return (
        distinct <= _DIRECTIVES
        and len(distinct) == len(directives)
        and all(len(distinct & conflict) <= 1 for conflict in _CONFLICTS)
        and bool(english or distinct.isdisjoint(_NAMES))
        and not any(piece.isdigit() for piece in pieces if not piece.isascii())  # Python reads those too
    )


def _days(found: dict[str, Numbers], count: int) -> tuple[Numbers, Mask]:
    """Days since 1970, and which of the dates exist."""
    years = found.get("%Y", np.full(count, 1900))
    if "%y" in found:
        years = found["%y"] + np.where(found["%y"] < 69, 2000, 1900)
    months = (years - 1970) * 12 + found.get("%b", found.get("%B", found.get("%m", 1) - 1))
    first, beyond = (
        (months + ahead).view("datetime64[M]").astype("datetime64[D]").view(np.int64)
        for ahead in (0, 12 if "%j" in found else 1)
    )
    days = first + found.get("%d", found.get("%j", 1)) - 1
    return days, days < beyond


class _Cursor:
    """A position in each text. Each method reads one piece of the format from all texts, and moves on."""

    def __init__(self, texts: pa.Array) -> None:
        offsets = arrays.offsets_of(texts) - arrays.offsets_of(texts)[0]
        # A zero after each text keeps a number from running into the next text.
        self._bytes = np.insert(np.frombuffer(arrays.bytes_of(texts), np.uint8), offsets[1:], 0)
        self._lower = np.frombuffer(self._bytes.tobytes().lower(), np.uint8)
        self._at, self._ends = offsets[:-1] + np.arange(len(texts)), offsets[1:] + np.arange(len(texts))
        self._matches = np.ones(len(texts), bool)

    def finished(self) -> Mask:
        """Which texts matched the whole format, with nothing left over."""
        matches: Mask = self._matches & (self._at == self._ends)
        return matches

    def literal(self, character: str) -> None:
        for byte in character.encode().lower():
            self._matches &= self._skip(byte)

    def spaces(self) -> None:
        self._matches &= self._skip(ord(" "))
        for _ in range(_MAX_SPACES - 1):
            if not self._skip(ord(" ")).any():
                break

    def number(self, fewest: int, most: int, least: int, greatest: int) -> Numbers:
        start, value = self._at, np.zeros(len(self._at), np.int64)
        for _ in range(most):
            digit = self._peek() - ord("0")  # unsigned, so that any other byte gives more than 9
            is_digit = digit <= 9
            value = value * 10 + digit if is_digit.all() else np.where(is_digit, value * 10 + digit, value)
            self._at = self._at + is_digit
        self._matches &= (self._at - start >= fewest) & (value >= least) & (value <= greatest)
        return value

    def microseconds(self) -> Numbers:
        start = self._at
        value = self.number(1, 6, 0, 999_999)
        scaled: Numbers = value * 10 ** (6 - (self._at - start))
        return scaled

    def name(self, names: list[bytes]) -> Numbers:
        """Read one of `names` and return its index. Names must differ within the length of the shortest."""
        lengths = np.array(list(map(len, names)))
        letters = np.array(names).view(np.uint8).reshape(len(names), -1)
        keys, known = np.zeros(len(self._at), np.int64), np.zeros(len(names), np.int64)
        for ahead in range(lengths.min()):
            keys, known = keys << 8 | self._peek(ahead), known << 8 | letters[:, ahead]
        order = known.argsort()
        indices: Numbers = order.take(np.searchsorted(known[order], keys), mode="clip")
        self._matches &= known[indices] == keys
        for ahead in range(lengths.min(), lengths.max()):
            letter = letters[indices, ahead]
            self._matches &= (letter == 0) | (letter == self._peek(ahead))
        self._at = self._at + lengths[indices]
        return indices

    def offset(self) -> Numbers:
        """Minutes east of UTC."""
        start, matched = self._at, self._matches.copy()
        is_utc = self._bytes.take(start, mode="clip") == ord("Z")  # the one letter whose case counts
        west = self._peek() == ord("-")
        self._matches &= west | (self._peek() == ord("+"))
        self._at = start + 1
        hours = self.number(2, 2, 0, 23)
        self._skip(ord(":"))
        minutes = hours * 60 + self.number(2, 2, 0, 59)
        # Python would read on after a digit or ":", for seconds.
        self._matches &= self._peek() - ord("0") > 10
        self._at, self._matches = (
            np.where(is_utc, start + 1, self._at),
            np.where(is_utc, matched, self._matches),
        )
        return np.where(is_utc, 0, np.where(west, -minutes, minutes))

    def utc(self) -> None:
        """Skip the whole word UTC or GMT."""
        self._matches &= self._peek(-1) - ord("a") >= 26
        self.name([b"utc", b"gmt"])
        self._matches &= self._peek() - ord("a") >= 26

    def _peek(self, ahead: int = 0) -> Numbers:
        """A byte of each text, in lower case."""
        found: Numbers = self._lower.take(self._at + ahead, mode="wrap")
        return found

    def _skip(self, byte: int) -> Mask:
        """Skip `byte` in the texts where it comes next. Return a mask of those texts."""
        found: Mask = self._peek() == byte
        self._at = self._at + found
        return found
