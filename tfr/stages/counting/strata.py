"""`stratify`: split each class by the fractions, and keep equal rows together.

Each row has a hash of its cells. The rows of a class are sorted by hash, and cut where each split has its
share. For example, with train=0.8 and test=0.2:

    class   hashes of its rows   cut
    cat     11 25 40 72 | 93     93
    dog      5  8 17 30 | 46     46

A row goes to test if its hash is at least the cut of its class. So the result, `Strata`, is only a few
numbers per class, and any worker can later find a row's split from the row alone. Equal rows have equal
hashes, so a cut never separates them.

To find the cuts, the workers hash all rows, and the parent counts the rows for each (class, hash). Past a
million counts, the parent rounds the hashes to bound its memory. Hashes are uniform, so the cut above will
lie near 0.8 of their range. The rounding is finest there, and coarse far from it, where it matters least.

Any change to this method would move rows of released datasets to other splits.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tfr import arrays
from tfr.arrays import Numbers
from tfr.errors import InputError
from tfr.execution.executor import Executor
from tfr.inputs.spans import BatchReader, Opened, Spans
from tfr.metadata.model import TRAIN, Splits
from tfr.stages.shuffle.splits import HASH_BITS, Strata, classes_and_hashes, mixed_seed

MAX_CLASSES = 100_000  # so that a class's number and a hash fit into 64 bits together

_MAX_COUNTS = 1 << 20
_TASK_BYTES = 32 << 20
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly between 0 and 1
_HASH_MASK = np.uint64((1 << HASH_BITS) - 1)


class Hashed(NamedTuple):
    """The class and hash of each good row in a batch."""

    rows: int  # that were read
    texts: list[bytes]  # the distinct classes
    classes: Numbers  # indices into `texts`
    hashes: Numbers


def stratify(opened: Opened, splits: Splits, executor: Executor, on_rows: Callable[[int], None]) -> Strata:
    """Read all rows, and find where each class is cut. `opened` must be reading for `count`."""
    tasks, histogram = opened.tables[None].tasks(_TASK_BYTES, executor.workers), _Histogram(splits)
    for hashed in executor.run(_hash_rows, (opened.reader, splits.seed), tasks):
        histogram.add(hashed)
        on_rows(hashed.rows)
    return histogram.strata()


def _hash_rows(job: tuple[BatchReader, int], spans: Spans) -> Iterator[Hashed]:
    reader, seed = job
    for batch in reader.read_all(spans):
        texts, classes, hashes = classes_and_hashes(batch, seed)
        present, classes = np.unique(classes[batch.kept], return_inverse=True)
        texts = list(arrays.each(arrays.take(texts, present)))
        yield Hashed(len(batch.kept), texts, classes.astype(np.int32), hashes[batch.kept])


class _Histogram:
    """Counts the rows for each class and hash. The result doesn't depend on the order of the rows."""

    def __init__(self, splits: Splits) -> None:
        self._splits = splits
        # The largest split comes first, since the order of keys in a JSON object must not matter.
        fractions = splits.fractions or {}
        self._names = sorted(fractions, key=lambda name: (-fractions[name], name != TRAIN, name))
        shares = np.array([fractions[name] for name in self._names])
        self._ends = (shares / shares.sum()).cumsum()  # where each split ends, such as [0.8, 1.0]
        self._classes: dict[bytes, int] = {}  # each class's number
        self._keys = np.zeros(0, np.uint64)  # sorted; each is `class << HASH_BITS | hash`
        self._counts = np.zeros(0, np.int64)
        self._new: list[Numbers] = []  # the keys of rows that are not counted yet
        self._new_rows, self._bits = 0, HASH_BITS

    def add(self, hashed: Hashed) -> None:
        numbers = [self._classes.setdefault(text, len(self._classes)) for text in hashed.texts]
        if len(self._classes) > MAX_CLASSES:
            raise InputError(
                f"splits.stratify names {self._splits.stratify!r}, which has more than {MAX_CLASSES:,} "
                "classes, the limit. Name a label, or put a number's values into bins first."
            )
        self._new.append(np.array(numbers, np.uint64).take(hashed.classes) << HASH_BITS | hashed.hashes)
        self._new_rows += len(hashed.hashes)
        if self._new_rows > _MAX_COUNTS:
            self._merge_new()

    def strata(self) -> Strata:
        """Find the cuts: for each class and split boundary, the lowest hash that ranks past the boundary."""
        self._merge_new()
        classes, counts = (self._keys >> HASH_BITS).astype(np.int64), self._counts
        sizes = np.bincount(classes, counts, len(self._classes)).astype(np.int64)
        # A share is rarely a whole number of rows. Each class adds a different offset in [0, 1) to its ranks,
        # so some classes round up and others down, and the errors of many small classes cancel.
        positions = np.array([self._classes[text] for text in sorted(self._classes)], np.int64).argsort()
        offsets = (0.5 + positions * _GOLDEN_RATIO + mixed_seed(self._splits.seed) / 2.0**64) % 1
        offsets[sizes * self._ends[0] < 1] = 0
        # For each key, the rows of its class that have a lower hash.
        before = counts.cumsum() - counts - arrays.offsets_from(sizes).take(classes)
        # Equal rows all get the rank of their middle row. A class's first hash gets rank 0, so that the
        # largest split has every class.
        ranks = np.where(before > 0, before + (counts - 1) / 2 + offsets.take(classes), 0)
        # A cut starts above all hashes. It stays there if the later splits get no row of the class.
        cuts = np.full((len(self._names) - 1, len(sizes)), 1 << HASH_BITS, np.uint64)
        for split_cuts, end in zip(cuts, self._ends, strict=False):
            past = ranks >= sizes.take(classes) * end
            np.minimum.at(split_cuts, classes[past], self._keys[past] & _HASH_MASK)
        return Strata(self._names, list(self._classes), cuts)

    def _merge_new(self) -> None:
        """Merge the new rows into the counts, and round the hashes until there are few enough counts."""
        keys = np.concatenate([self._keys, *map(self._rounded, self._new)])
        keys[len(self._keys) :].sort()  # so that a stable sort only has two runs to merge
        self._set_counts(keys, np.concatenate([self._counts, np.ones(self._new_rows, np.int64)]))
        self._new, self._new_rows = [], 0
        while len(self._keys) > _MAX_COUNTS and self._bits > 1:
            self._bits = min(self._bits, _MAX_COUNTS.bit_length()) - 1
            self._set_counts(self._rounded(self._keys), self._counts)

    def _set_counts(self, keys: Numbers, counts: Numbers) -> None:
        """Sort the keys, add up the counts of equal keys, and store both."""
        order = keys.argsort(kind="stable")
        keys = keys.take(order)
        starts = np.flatnonzero(np.diff(keys, prepend=~keys[:1]))
        self._keys, self._counts = keys.take(starts), np.add.reduceat(counts.take(order), starts)

    def _rounded(self, keys: Numbers) -> Numbers:
        """Round hashes down like floats: keep the top `_bits` bits of the distance to the nearest likely cut.

        With 2 bits and a likely cut at 1000, the hash 1003 stays, 1013 becomes 1012, and 1100 becomes 1096.
        """
        if self._bits == HASH_BITS:
            return keys
        likely_cuts = (self._ends[: max(len(self._ends) - 1, 1)] * 2.0**HASH_BITS).astype(np.int64)
        # The hash at which each likely cut becomes the nearest.
        starts = np.append(0, (likely_cuts[:-1] + likely_cuts[1:]) // 2)
        hashes = (keys & _HASH_MASK).astype(np.int64)
        nearest = starts.searchsorted(hashes, "right") - 1
        distances = hashes - likely_cuts.take(nearest)
        shift = np.maximum(np.frexp(distances)[1] - self._bits, 0)
        rounded = np.maximum(likely_cuts.take(nearest) + (distances >> shift << shift), starts.take(nearest))
        rounded_keys: Numbers = keys & ~_HASH_MASK | rounded.astype(np.uint64)
        return rounded_keys
