"""What the user has said, so that it need not be guessed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Hints(NamedTuple):
    """The flags of `tfr init` that replace a guess."""

    name: str | None = None
    mode: str | None = None
    column: str | Sequence[str] | None = ()
    category: Sequence[str] = ()
    split: str | Mapping[str, float] | None = None
    group_by: str | Sequence[str] | None = ()
    stratify: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    quote: str | None = None
    escape: str | None = None
    trim: bool = False
    skip_rows: int = 0
    header_rows: int | None = None
    converts: bool = False  # these two are set by the direct form
    append: bool = False
