"""Assign each row to a split, in one of three ways.

- `fractions`: the row's key cells are hashed with the seed to a number between 0 and 1, and the splits divide
  that range in the order of their names. With train=0.8 and test=0.2, a row below 0.2 goes to test, and any
  other to train. So a row keeps its split when rows are added or moved, and rows with equal keys share one.
- `stratify`: the same hash is compared with cuts for the row's class. `counting/strata.py` finds the cuts.
- Otherwise, the row's first split key holds the name of its split, as with `splits.column`.

These hashes are part of the format: changing them would move rows to other splits.
"""

from itertools import accumulate

import numpy as np
import pyarrow as pa
import xxhash

from tfr import arrays
from tfr.arrays import Mask, Numbers, each, pc
from tfr.batch import Batch, Features
from tfr.columns.base import as_text, distinct_cells
from tfr.columns.typed.spell import spell
from tfr.columns.vocabulary import Vocabulary
from tfr.errors import InputError
from tfr.metadata.model import Splits
from tfr.records.encode import encode_unnamed

MAX_SPLITS = 100
HASH_BITS = 47  # `stratify` ranks rows by this many bits of their hash


class Strata:
    """The result of `stratify`: the hashes at which each class is cut into splits."""

    def __init__(self, names: list[str], classes: list[bytes], cuts: Numbers) -> None:
        """`cuts[s, c]` is the lowest hash with which a row of class `c` is past the split `names[s]`."""
        self.names, self._classes, self._cuts = names, Vocabulary(arrays.binary_from(classes)), cuts

    def numbers(self, batch: Batch, seed: int) -> Numbers:
        """Return each good row's split as an index into `names`: the number of cuts that its hash reaches."""
        if not batch.kept.any():
            return np.zeros(len(batch.kept), np.int64)
        texts, classes, hashes = classes_and_hashes(batch, seed)
        numbers: Numbers = (hashes >= self._cuts[:, self._classes.find(texts).take(classes)]).sum(axis=0)
        return numbers


def mix(values: Numbers) -> Numbers:
    """SplitMix64's output function. It is one-to-one on uint64, and each input bit affects all output."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    mixed: Numbers = values ^ (values >> 31)
    return mixed


def mixed_seed(seed: int) -> Numbers:
    return mix(np.array([seed % 2**64], np.uint64))


def row_hashes(rows: Numbers, seed: int) -> Numbers:
    """Hash uint64 row numbers to random-looking uint64s. Different rows always get different hashes."""
    return mix((rows + 1) * np.uint64(0x9E3779B97F4A7C15) + mixed_seed(seed))


def classes_and_hashes(batch: Batch, seed: int) -> tuple[pa.Array, Numbers, Numbers]:
    """For `stratify`: return the distinct classes as text, each row's index into them, and each row's hash.

    All missing values form one class, and spaces around a class are ignored.
    """
    *keys, classes = batch.split_keys
    texts, raw_indices = distinct_cells(spell(classes.values))
    texts, trimmed_indices = distinct_cells(pc.ascii_trim_whitespace(as_text(texts)))
    return (
        texts,
        trimmed_indices.take(raw_indices),
        _hashes(keys, len(batch.kept), batch.records, seed) >> 64 - HASH_BITS,
    )


def _hashes(keys: list[Features], rows: int, records: pa.Array | None, seed: int) -> Numbers:
    """Hash the keys of each row or, if there are none, its record."""
    if keys:  # without the column names, so that a group has the same split in all datasets with this seed
        records = encode_unnamed(keys, rows)
    assert records is not None
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, each(records)), np.uint64, len(records))
    return mix(hashes ^ mixed_seed(seed))


def assign(
    splits: Splits, strata: Strata | None, batch: Batch, records: pa.Array | None
) -> dict[str | None, Mask]:
    """Return a mask of the batch's good rows for each split that gets any.

    If the batch has no split keys, `records` are hashed instead.
    """
    masks: dict[str | None, Mask] = {}
    if strata:
        names, numbers = strata.names, strata.numbers(batch, splits.seed)
    elif splits.fractions:
        names = sorted(splits.fractions)  # the order of keys in a JSON object must not matter
        ends = list(accumulate(splits.fractions[name] for name in names))
        hashes = _hashes(batch.split_keys, len(batch.kept), records, splits.seed)
        numbers = np.searchsorted(ends[:-1], hashes / 2.0**64, "right")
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
