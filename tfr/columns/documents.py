"""`Documents`: the token ids of some rows, with their masks and counts."""

from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from tfr.arrays import Mask, Numbers
from tfr.batch import Change
from tfr.features import TokenCounts


class Documents(NamedTuple):
    parts: dict[str, pa.Array]  # by part, such as "input_ids": a list for each row
    real: Numbers  # the number of tokens in each row, without padding
    padding: Numbers
    cut: Numbers  # the number of tokens that truncation dropped
    doubtful: dict[str, Mask]  # the rows that deserve a warning, by the warning's text
    bad: dict[int, str]  # the reason, by row
    changed: Mapping[Change, Mask] = {}  # changes other than truncation

    def counts(self, rows: Mask) -> TokenCounts:
        return TokenCounts(*(int(per_row[rows].sum()) for per_row in (self.real, self.padding, self.cut)))


def paired(chosen: Documents, rejected: Documents) -> Documents:
    """Combine the two sides of preference pairs."""
    sides = {"chosen": chosen, "rejected": rejected}
    return Documents(
        {
            f"{side}/{part}": lists
            for side, documents in sides.items()
            for part, lists in documents.parts.items()
        },
        chosen.real + rejected.real,
        chosen.padding + rejected.padding,
        chosen.cut + rejected.cut,
        {words: rows | rejected.doubtful[words] for words, rows in chosen.doubtful.items()},
        rejected.bad | chosen.bad,
    )
