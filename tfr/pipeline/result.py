"""What a conversion returns."""

from dataclasses import dataclass, field
from typing import Literal

Status = Literal["written", "unchanged", "failed", "planned"]


@dataclass(frozen=True)
class Result:
    """What `convert` and `write` return. `tfr --json` prints the same fields.

    `status` is "written", "unchanged" if the dataset already existed, "planned" for a dry run, or "failed"
    in the `result` of a `TfrError`.

    >>> result = tfr.write({"x": [1, 2, 3]}, "out")
    >>> result.status, result.rows, result.shards
    ('written', 3, 1)
    >>> tfr.write({"x": [1, 2, 3]}, "out").status
    'unchanged'
    """

    status: Status
    manifest: str | None = None  # its URL if there is a destination, else its path
    fingerprint: str | None = None
    rows: int = 0
    rejected: int = 0
    shards: int = 0
    uploaded: int = 0  # shards that this run sent
    error: str | None = None
    bytes: int = 0  # of all shards
    splits: dict[str, int] = field(default_factory=dict)  # the number of rows in each split
    rejects: str | None = None  # the path of the rejects file
    first_rejects: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    source_rows: int | None = None  # if rows were packed or grouped; `rows` and `splits` then count records
    duplicates: int = 0  # rows that `dedup` dropped
    tokens: dict[str, dict[str, int]] = field(default_factory=dict)  # by column: real, padding and cut
    trainer: tuple[str, ...] = ()  # with `for`: the lines that point the trainer at the dataset
    # With `append`, the fields above describe the whole dataset, and these only the files of this run.
    added: tuple[str, ...] = ()
    added_rows: int = 0
    added_rejected: int = 0
    load: str | None = None  # a line of Python that reads the dataset, if its features are known
