"""The options that the user gave, which need not be guessed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Hints(NamedTuple):
    """The flags that replace a guess. None means not given."""

    name: str | None = None
    mode: str | None = None
    column: str | Sequence[str] | None = ()
    category: str | Sequence[str] | None = ()
    split: str | Mapping[str, float] | None = None
    group_by: str | Sequence[str] | None = ()
    stratify: str | None = None
    record_per: str | None = None
    order_by: str | None = None
    for_: str | None = None
    like: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    quote: str | None = None
    escape: str | None = None
    quoting: bool | None = None
    trim: bool | None = None
    skip_rows: int | None = None
    header_rows: int | None = None
    footer: str | None = None  # "" for no footer
    rows_at: str | None = None
    checks: bool = False  # whether the guess will be checked on all rows
    append: bool = False
