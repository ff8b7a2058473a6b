"""What a conversion reports: events while it runs, and a result at the end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Result:
    status: Literal["written", "unchanged", "failed", "planned"]  # "planned" is for a dry run
    manifest: str | None = None  # its URL if there is a destination, else its path
    fingerprint: str | None = None
    rows: int = 0
    rejected: int = 0
    shards: int = 0
    uploaded: int = 0  # shards that this run sent
    error: str | None = None
    bytes: int = 0  # of all shards
    splits: dict[str, int] = field(default_factory=dict)  # rows in each
    rejects: str | None = None  # the path of the rejects file
    first_rejects: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class Note(NamedTuple):
    text: str
    level: Literal["detail", "info", "warning"] = "info"


class Began(NamedTuple):
    stage: Literal["scan", "shuffle", "split", "convert", "upload"]
    total: int  # bytes for "scan", files for "upload", else rows


class Advanced(NamedTuple):
    stage: str
    amount: int = 0  # in the unit of the stage's total
    bytes: int = 0


Event = Note | Began | Advanced
Listener = Callable[[Event], None]
