"""What the samples of all formats share: which files to read, and the result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfr.columns.column import Keys
from tfr.events import Note
from tfr.inputs.base import Evidence
from tfr.storage import Entry
from tfr.words import count_of

SAMPLE_FILES = 100


class Sampled(NamedTuple):
    """The result of sampling the start of some files."""

    keys: Keys  # of `convert`
    evidence: Evidence | None
    is_final: bool  # whether no other row could change the guess
    notes: list[Note]


def files_to_sample(entries: Sequence[Entry]) -> list[Entry]:
    """Pick up to `SAMPLE_FILES` files, evenly spaced."""
    picks = np.unique(np.linspace(0, len(entries) - 1, SAMPLE_FILES).round().astype(int))
    return [entries[pick] for pick in picks]


def sample_note(amount: str, is_whole: bool, sampled: int, files: int, later: str) -> Note:
    """Say how much of the input was sampled. `later` says what happens to a later row that doesn't fit."""
    if is_whole and sampled == files:
        return Note(f"Sampled all {amount} of {count_of(files, 'file')}.", "detail")
    return Note(
        f"Sampled {amount} from the start of {sampled:,} of {count_of(files, 'file')}. {later}. `tfr init "
        "--all` reads all rows.",
        "detail",
    )
