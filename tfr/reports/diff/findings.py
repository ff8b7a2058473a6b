"""What a finding is, and the thresholds that a change has to reach to be one."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Literal, get_args

from tfr.errors import UsageError

Kind = Literal["schema", "missing", "range", "values"]
KINDS: tuple[Kind, ...] = get_args(Kind)
# The checks that have no size, the worst first: silent changes of meaning, then changes that break a reader.
_UNSIZED = ("indices", "tokenizer", "retyped", "reshaped", "removed", "split", "added", "emptied", "constant")


@dataclass(frozen=True)
class Finding:
    kind: Kind
    check: str  # which of the kind's checks found it
    feature: str | None  # None for a split
    message: str
    size: float | None = None  # the figure that reached the threshold
    threshold: str | None = None  # the name of that threshold
    values: tuple[str, ...] = ()  # the labels that it is about


@dataclass(frozen=True)
class Thresholds:
    """Each field has a flag of the same name. docs/reference/diff.md explains them."""

    missing_change: float = 0.05
    distance: float = 0.1
    outlier_share: float = 0.005
    outlier_gap: float = 1.0
    value_share: float = 0.001
    max_labels: int = 1000
    chance: float = 0.001

    def __post_init__(self) -> None:
        for field in fields(self):
            value, is_share = getattr(self, field.name), field.name not in ("outlier_gap", "max_labels")
            if not 0 <= value <= (most := 1 if is_share else 10_000_000):
                raise UsageError(
                    f"{flag_of(field.name)} must be from 0 to {most:,}, such as {field.default}, "
                    f"not {value!s:.20}."
                )


def worst_first(finding: Finding) -> tuple[int, float]:
    """A key to sort by. Sizes can be compared, since each is a share of the rows or values."""
    return (_UNSIZED.index(finding.check), 0) if finding.size is None else (len(_UNSIZED), -finding.size)


def flag_of(threshold: str) -> str:
    return f"--{threshold.replace('_', '-')}"


def parse_kinds(lists: Iterable[str]) -> list[Kind]:
    """Parse values of --fail-on, such as "schema,range"."""
    words = [word.strip() for text in lists for word in text.split(",")]
    for word in words:
        if word not in KINDS:
            raise UsageError(f"--fail-on has no kind {word!r}. Give any of {','.join(KINDS)}.")
    return [kind for kind in KINDS if kind in words]
