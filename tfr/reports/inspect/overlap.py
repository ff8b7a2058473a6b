"""Count the records that are in more than one split. They test a model on its training data."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import xxhash

from tfr import arrays
from tfr.arrays import Numbers

MOST_HASHES = 1 << 22


class Overlap:
    """Keeps a hash of each value. Above `MOST_HASHES`, it samples the hashes with `_zeros` leading zeros."""

    def __init__(self, splits: Mapping[str, str]) -> None:
        """`splits` has the split of each shard, by URL."""
        self._splits = splits
        self._hashes: dict[str, list[Numbers]] = {split: [] for split in splits.values()}
        self._stored = self._zeros = 0

    @property
    def is_exact(self) -> bool:
        return not self._zeros

    def add(self, values: pa.Array, urls: Numbers) -> None:
        """`urls` has the shard of each value."""
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, arrays.each(values)), np.uint64)
        for url in self._splits.keys() & set(urls.tolist()):
            self._hashes[self._splits[url]].append(kept := self._sampled(hashes[urls == url]))
            self._stored += len(kept)
        if self._stored > 2 * MOST_HASHES:
            self._compact()

    def count(self) -> int:
        """The number of distinct values that are in more than one split."""
        self._compact()
        counts = np.unique(
            np.concatenate([hashes for [hashes] in self._hashes.values()]), return_counts=True
        )[1]
        return int(np.count_nonzero(counts > 1)) << self._zeros

    def _sampled(self, hashes: Numbers) -> Numbers:
        return hashes[hashes <= np.uint64(2**64 - 1 >> self._zeros)]

    def _compact(self) -> None:
        while True:
            for blocks in self._hashes.values():
                blocks[:] = [_distinct(self._sampled(np.concatenate([np.empty(0, np.uint64), *blocks])))]
            self._stored = sum(len(hashes) for [hashes] in self._hashes.values())
            if self._stored <= MOST_HASHES:
                return
            self._zeros += 1


def _distinct(hashes: Numbers) -> Numbers:
    hashes.sort()
    distinct: Numbers = hashes[np.diff(hashes, prepend=~hashes[:1]) != 0]
    return distinct
