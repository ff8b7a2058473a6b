"""Sizes such as `100MB`, and limits such as `0.1%`."""

import re
from fractions import Fraction

from tfr.errors import UsageError

_NUMBER = r"(\d{1,18}(?:\.\d{0,18})?|\.\d{1,18})"


def size_in_bytes(size: int | str) -> int:
    """`MB` is 1000 * 1000 bytes, and `MiB` 1024 * 1024."""
    match = re.fullmatch(_NUMBER + r" ?(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if match:
        unit = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
        if (count := int(Fraction(match[1]) * unit)) >= 1000:
            return count
    raise UsageError(f"shard_size (--shard-size) is {size!r}. Give a size of 1kB or more, such as 100MB.")


def allowed_errors(max_error: int | str | None, rows: int) -> int:
    """Return how many of `rows` may be bad."""
    if max_error is None:  # with more bad rows than this, the metadata is probably wrong
        return max(100, rows // 10)
    text = str(max_error).strip()
    if text == "-1":
        return rows
    if re.fullmatch(r"\d{1,18}", text):
        return int(text)
    if (match := re.fullmatch(_NUMBER + " ?%", text)) and Fraction(match[1]) <= 100:
        return int(Fraction(match[1]) * rows / 100)
    raise UsageError(
        f"max_error (--max-error) is {max_error!r}. Give a count, a share such as 0.1%, or -1 for no limit."
    )


def missing_share(max_missing: float | str) -> Fraction:
    """The share that `0.05` or `"5%"` stands for."""
    text = max_missing.strip() if isinstance(max_missing, str) else f"{max_missing:.18f}"
    if match := re.fullmatch(_NUMBER + " ?(%)?", text):
        # Rounded, since the float 0.3 is less than three tenths.
        share = round(Fraction(match[1]), 15) / (100 if match[2] else 1)
        if share <= 1:
            return share
    raise UsageError(f'`max_missing` is {max_missing!r:.40}. Give a share from 0 to 1, such as 0.05 or "5%".')
