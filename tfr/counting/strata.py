"""`stratify`: give each class the fractions, to within a row. Changing any of this would move rows.

In each lot, a worker deals each split the whole part of its share of each class. Fewer rows of a class than
there are splits are left over, and the parent deals those once it has the totals. So the workers know of
nearly all rows whether `fit` counts them, and one pass serves both.
"""

import zlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers, pc
from tfr.batch import Batch
from tfr.errors import InputError
from tfr.metadata.model import TRAIN, Splits
from tfr.shuffle.splits import ChosenSplits, mix, mixed_seed, row_hashes
from tfr.values.base import as_text, distinct_cells
from tfr.values.typed.spell import spell

MAX_CLASSES = 100_000

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly between 0 and 1


class Leftovers(NamedTuple):
    rows: Numbers
    classes: Numbers
    values: list[pa.Array]  # of the columns with `fit`


class Hand(NamedTuple):
    """What a worker dealt of one lot."""

    first: int
    numbers: bytes  # of each row's split, as `ChosenSplits` holds them
    classes: list[bytes]
    dealt: Numbers  # rows, by class and split
    left: Leftovers


def deal(splits: Splits, first: int, lot: Batch) -> tuple[Hand, Mask]:
    """Deal the good rows of a lot. Also return a mask of those that `train` got."""
    names, shares = _shares(splits)
    rows = np.flatnonzero(lot.kept)
    texts, classes = _classes(arrays.take(lot.split_keys[0].values, rows))
    _check_classes(splits, len(texts))
    dealt = (np.bincount(classes, minlength=len(texts))[:, None] * shares).astype(np.int64)
    own = _numbers(_ranks(splits, classes, first + rows), classes, dealt.cumsum(axis=1))
    numbers, is_left = np.full(len(lot.kept), len(names), np.int32), own == len(names)
    numbers[rows] = own
    values = [arrays.take(features.values, rows[is_left]) for features in lot.features]
    left = Leftovers(first + rows[is_left], classes[is_left], values)
    hand = Hand(first, zlib.compress((numbers % len(names)).data, 1), texts, dealt, left)
    return hand, numbers == (names.index(TRAIN) if TRAIN in names else -1)


class Dealer:
    """The parent's side, which takes the hands in any order."""

    def __init__(self, splits: Splits) -> None:
        self._splits = splits
        self._names, self._shares = _shares(splits)
        self._classes: dict[bytes, int] = {}
        self._dealt = np.zeros((MAX_CLASSES, len(self._names)), np.int64)  # only touched pages take memory
        self._lots: dict[int, bytes] = {}
        self._left: list[Leftovers] = []

    def add(self, hand: Hand) -> None:
        own = np.array([self._classes.setdefault(text, len(self._classes)) for text in hand.classes], int)
        _check_classes(self._splits, len(self._classes))
        self._dealt[own] += hand.dealt
        self._lots[hand.first] = hand.numbers
        self._left.append(hand.left._replace(classes=own.take(hand.left.classes)))

    def finish(self) -> tuple[ChosenSplits, int, list[pa.Array]]:
        """Deal the leftovers. Return all rows' splits, and the number and values of those now in `train`."""
        by_text = np.array([self._classes[text] for text in sorted(self._classes)], int)
        rows = np.concatenate([left.rows for left in self._left])
        classes = by_text.argsort().take(np.concatenate([left.classes for left in self._left]))
        dealt = self._dealt[by_text]
        sizes = dealt.sum(axis=1) + np.bincount(classes, minlength=len(dealt))
        owed = np.maximum(sizes[:, None] * self._shares - dealt, 0).cumsum(axis=1)
        # Each class rounds at another point, so that the errors of many small classes cancel.
        points = (0.5 + np.arange(len(dealt)) * _GOLDEN + mixed_seed(self._splits.seed) / 2.0**64) % 1
        points[sizes * self._shares[0] < 1] = 0  # no class is absent from the largest split
        numbers = _numbers(_ranks(self._splits, classes, rows) + points.take(classes), classes, owed[:, :-1])

        in_train = np.array([name == TRAIN for name in self._names]).take(numbers)
        columns = zip(*(left.values for left in self._left), strict=True)
        values = [pa.concat_arrays(own).filter(arrays.to_arrow(in_train)) for own in columns]
        order = rows.argsort()
        chosen = ChosenSplits(
            self._names, dict(sorted(self._lots.items())), rows.take(order), numbers.take(order)
        )
        return chosen, int(in_train.sum()), values


def _shares(splits: Splits) -> tuple[list[str], Numbers]:
    """The splits and their shares, the largest first. The order of keys in a JSON object must not matter."""
    fractions = sorted(
        (splits.fractions or {}).items(), key=lambda item: (-item[1], item[0] != TRAIN, item[0])
    )
    shares = np.array([share for _, share in fractions])
    return [name for name, _ in fractions], shares / shares.sum()


def _classes(keys: pa.Array) -> tuple[list[bytes], Numbers]:
    """The distinct classes as text, and each row's. Missing values are one, and outer spaces don't count."""
    texts, places = distinct_cells(spell(keys))
    texts, again = distinct_cells(pc.ascii_trim_whitespace(as_text(texts)))
    return list(arrays.each(texts)), again.take(places).astype(np.int64)


def _ranks(splits: Splits, classes: Numbers, rows: Numbers) -> Numbers:
    """Number the rows of each class from 0, in a random order."""
    # Mixed once more, so that a shuffle with the same seed doesn't have this order.
    order = np.lexsort((mix(row_hashes(rows.astype(np.uint64), splits.seed)), classes))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - arrays.offsets_from(np.bincount(classes)).take(classes.take(order))
    return ranks


def _numbers(ranks: Numbers, classes: Numbers, ends: Numbers) -> Numbers:
    """The split of each row, given the rank at which each split ends in each class."""
    return sum((ranks >= own.take(classes) for own in ends.T), np.zeros(len(ranks), np.int32))


def _check_classes(splits: Splits, count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"splits.stratify names {splits.stratify!r}, which has more than {MAX_CLASSES:,} classes, "
            "the limit. Name a label, or put a number's values into bins first."
        )
