"""Assign rows to splits. These hashes are part of the format: changing them would move rows."""

from itertools import accumulate, count, islice

import numpy as np
import pyarrow as pa
import xxhash

from tfr.arrays import Mask, Numbers, each
from tfr.batch import Batch, Features
from tfr.errors import InputError
from tfr.metadata.model import Splits
from tfr.records.encode import encode
from tfr.values.base import distinct_cells

MAX_SPLITS = 100
UNGROUPED = (
    "splits.fractions has no group_by, so a change to any column's type or keys may move rows between "
    'splits. Set splits.group_by to "*", or to the columns that identify a row. They then move once more.'
)


def mix(values: Numbers) -> Numbers:
    """SplitMix64's output function: one-to-one on uint64, and every bit of input changes all of output."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    mixed: Numbers = values ^ (values >> 31)
    return mixed


def mixed_seed(seed: int) -> Numbers:
    return mix(np.array([seed % 2**64], np.uint64))


def assign(splits: Splits, batch: Batch, records: pa.Array) -> dict[str | None, Mask]:
    """Return a mask of the batch's good rows for each split that gets any."""
    masks: dict[str | None, Mask] = {}
    if splits.fractions:
        if batch.split_keys:  # by value alone, so that a group has one split in all datasets with this seed
            numbered = map(str, count())
            keys = [Features(tuple(islice(numbered, len(key.names))), key.values) for key in batch.split_keys]
            records = encode(keys, len(records))
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, each(records)), np.uint64, len(records))
        names = sorted(splits.fractions)  # the order of keys in a JSON object must not matter
        ends = list(accumulate(splits.fractions[name] for name in names))
        numbers = np.searchsorted(ends[:-1], mix(hashes ^ mixed_seed(splits.seed)) / 2.0**64, "right")
    else:
        texts, numbers = distinct_cells(batch.split_keys[0].values)
        names = [text.decode(errors="replace").strip() for text in texts.to_pylist()]
    for number in np.unique(numbers[batch.kept]).tolist():
        masks[names[number]] = masks.get(names[number], False) | (batch.kept & (numbers == number))
        check_split_count(len(masks))
    return masks


def check_split_count(splits: int) -> None:
    if splits > MAX_SPLITS:
        raise InputError(
            f"splits.column gives more than {MAX_SPLITS} splits, the limit. To keep the rows of each value "
            "together, name the column in splits.group_by, with splits.fractions."
        )
