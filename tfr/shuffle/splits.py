"""Assign rows to splits. These hashes are part of the format: changing them would move rows."""

import zlib
from bisect import bisect_left, bisect_right
from itertools import accumulate, count, islice
from typing import NamedTuple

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


class ChosenSplits(NamedTuple):
    """The split of each row, as its place in `names`. That takes about a bit a row."""

    names: list[str]
    lots: dict[int, bytes]  # by first row, in order: the int32 numbers of its rows, compressed
    late_rows: Numbers  # rising: those whose numbers are not in `lots`, but in `late_numbers`
    late_numbers: Numbers

    def within(self, start: int, stop: int) -> "ChosenSplits":
        """Just enough for some rows."""
        firsts, late = list(self.lots), slice(*self.late_rows.searchsorted([start, stop]))
        own = firsts[bisect_right(firsts, start) - 1 : bisect_left(firsts, stop)]
        return ChosenSplits(
            self.names, {n: self.lots[n] for n in own}, self.late_rows[late], self.late_numbers[late]
        )

    def numbers(self, start: int, stop: int) -> Numbers:
        """The numbers of the rows that `within` was given."""
        lots = [np.frombuffer(zlib.decompress(lot), np.int32) for lot in self.lots.values()]
        numbers = np.concatenate(lots)[start - min(self.lots) :][: stop - start]
        numbers[self.late_rows - start] = self.late_numbers
        return numbers


def mix(values: Numbers) -> Numbers:
    """SplitMix64's output function: one-to-one on uint64, and every bit of input changes all of output."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    mixed: Numbers = values ^ (values >> 31)
    return mixed


def mixed_seed(seed: int) -> Numbers:
    return mix(np.array([seed % 2**64], np.uint64))


def row_hashes(rows: Numbers, seed: int) -> Numbers:
    """A random uint64 for each uint64 number of a row. No two rows get the same."""
    return mix((rows + 1) * np.uint64(0x9E3779B97F4A7C15) + mixed_seed(seed))


def assign(splits: Splits, batch: Batch, records: pa.Array | None) -> dict[str | None, Mask]:
    """Return a mask of the batch's good rows for each split that gets any. With no keys, hash `records`."""
    masks: dict[str | None, Mask] = {}
    if splits.fractions:
        if batch.split_keys:  # by value alone, so that a group has one split in all datasets with this seed
            numbered = map(str, count())
            keys = [Features(tuple(islice(numbered, len(key.names))), key.values) for key in batch.split_keys]
            records = encode(keys, len(batch.kept))
        assert records is not None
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
