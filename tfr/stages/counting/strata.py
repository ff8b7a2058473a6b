"""`stratify`: give each class the fractions, and keep equal rows together. Changing this would move rows.

The rows of a class are ranked by the hash of their cells, and cut where each split has its share. The parent
counts the rows with each hash. When those are too many, it rounds them, least of all near the likely cuts.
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

MAX_CLASSES = 100_000  # a class's number and a hash fit 64 bits together

_MOST_COUNTS = 1 << 20
_TASK_BYTES = 32 << 20
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly between 0 and 1
_HASH = np.uint64((1 << HASH_BITS) - 1)


class Hashed(NamedTuple):
    """Of some rows, the good ones."""

    rows: int  # that were read
    texts: list[bytes]  # of the classes
    classes: Numbers
    hashes: Numbers


def stratify(opened: Opened, splits: Splits, executor: Executor, on_rows: Callable[[int], None]) -> Strata:
    """Read all rows with the counting reader in `opened`, and find where each class is cut."""
    tasks, census = opened.tables[None].tasks(_TASK_BYTES, executor.workers), _Census(splits)
    for hashed in executor.run(_hash_rows, (opened.reader, splits.seed), tasks):
        census.add(hashed)
        on_rows(hashed.rows)
    return census.strata()


def _hash_rows(job: tuple[BatchReader, int], spans: Spans) -> Iterator[Hashed]:
    reader, seed = job
    for batch in reader.read_all(spans):
        texts, classes, hashes = classes_and_hashes(batch, seed)
        present, classes = np.unique(classes[batch.kept], return_inverse=True)
        texts = list(arrays.each(arrays.take(texts, present)))
        yield Hashed(len(batch.kept), texts, classes.astype(np.int32), hashes[batch.kept])


class _Census:
    """Counts the rows with each class and hash. The order in which they come doesn't show in the result."""

    def __init__(self, splits: Splits) -> None:
        self._splits = splits
        # The largest split comes first, since the order of keys in a JSON object must not matter.
        fractions = splits.fractions or {}
        self._names = sorted(fractions, key=lambda name: (-fractions[name], name != TRAIN, name))
        shares = np.array([fractions[name] for name in self._names])
        self._ends = (shares / shares.sum()).cumsum()
        self._classes: dict[bytes, int] = {}
        self._keys = np.zeros(0, np.uint64)  # each is a class and a hash
        self._counts = np.zeros(0, np.int64)
        self._new: list[Numbers] = []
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
        if self._new_rows > _MOST_COUNTS:
            self._settle()

    def strata(self) -> Strata:
        self._settle()
        classes, counts = (self._keys >> HASH_BITS).astype(np.int64), self._counts
        sizes = np.bincount(classes, counts, len(self._classes)).astype(np.int64)
        # Each class rounds at another point, so that the errors of many small classes cancel.
        places = np.array([self._classes[text] for text in sorted(self._classes)], np.int64).argsort()
        points = (0.5 + places * _GOLDEN + mixed_seed(self._splits.seed) / 2.0**64) % 1
        points[sizes * self._ends[0] < 1] = 0
        before = counts.cumsum() - counts - arrays.offsets_from(sizes).take(classes)
        # Equal rows go where the middle one would, and no class is absent from the largest split.
        ranks = np.where(before > 0, before + (counts - 1) / 2 + points.take(classes), 0)
        cuts = np.full((len(self._names) - 1, len(sizes)), 1 << HASH_BITS, np.uint64)
        for own, end in zip(cuts, self._ends, strict=False):
            past = ranks >= sizes.take(classes) * end
            np.minimum.at(own, classes[past], self._keys[past] & _HASH)
        return Strata(self._names, list(self._classes), cuts)

    def _settle(self) -> None:
        """Count the new rows, and round the hashes until the counts are few enough."""
        keys = np.concatenate([self._keys, *map(self._rounded, self._new)])
        keys[len(self._keys) :].sort()  # so that a stable sort only has two runs to merge
        self._total(keys, np.concatenate([self._counts, np.ones(self._new_rows, np.int64)]))
        self._new, self._new_rows = [], 0
        while len(self._keys) > _MOST_COUNTS and self._bits > 1:
            self._bits = min(self._bits, _MOST_COUNTS.bit_length()) - 1
            self._total(self._rounded(self._keys), self._counts)

    def _total(self, keys: Numbers, counts: Numbers) -> None:
        order = keys.argsort(kind="stable")
        keys = keys.take(order)
        starts = np.flatnonzero(np.diff(keys, prepend=~keys[:1]))
        self._keys, self._counts = keys.take(starts), np.add.reduceat(counts.take(order), starts)

    def _rounded(self, keys: Numbers) -> Numbers:
        """Round hashes down as floats are, to some leading bits of their distance from the nearest cut."""
        if self._bits == HASH_BITS:
            return keys
        likely = (self._ends[: max(len(self._ends) - 1, 1)] * 2.0**HASH_BITS).astype(np.int64)
        starts = np.append(0, (likely[:-1] + likely[1:]) // 2)  # of the hashes that are nearest to each
        hashes = (keys & _HASH).astype(np.int64)
        nearest = starts.searchsorted(hashes, "right") - 1
        distances = hashes - likely.take(nearest)
        dropped = np.maximum(np.frexp(distances)[1] - self._bits, 0)
        rounded = np.maximum(likely.take(nearest) + (distances >> dropped << dropped), starts.take(nearest))
        both: Numbers = keys & ~_HASH | rounded.astype(np.uint64)
        return both
