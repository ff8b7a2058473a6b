"""Mix `tf.data` datasets of records. `choose_from_datasets` takes one record at a time, which is slow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfr.readers.mixture import Mixture

_LEAST_TURNS, _MOST_TURNS = 1 << 16, 1 << 20


class TfMixture:
    """The first turns of a mixture, as a pattern that repeats."""

    def __init__(self, mixture: Mixture, chunk: int) -> None:
        turns = min(max(100 / min(filter(None, mixture.weights)), _LEAST_TURNS), _MOST_TURNS)
        turns = int(turns) // chunk * chunk
        ends = np.cumsum(mixture.counts(0, turns))
        self._choices = ends.searchsorted(mixture.order(0, turns), "right").reshape(-1, chunk)

    def chunks(self, tf: Any, datasets: Sequence[Any]) -> Any:
        """Mix endless datasets of chunks of records."""

        def mixed(order: Any, *records: Any) -> Any:
            return tf.gather(tf.concat(records, 0), order)

        orders = self._choices.argsort(kind="stable").argsort().astype(np.int32)
        sizes = ((self._choices == n).sum(axis=1) for n in range(len(datasets)))
        cut = (data.rebatch(own) for data, own in zip(datasets, sizes, strict=True) if own.any())
        zipped = tf.data.Dataset.zip((tf.data.Dataset.from_tensor_slices(orders).repeat(), *cut))
        return zipped.map(tf.autograph.experimental.do_not_convert(mixed))

    def length(self, rows: Sequence[int]) -> int:
        """The turns before the first for which its dataset, with so many rows, has none."""
        ends = []
        for n, own in enumerate(rows):
            if len(turns := np.flatnonzero(self._choices == n)):
                patterns, rest = divmod(own, len(turns))
                ends.append(patterns * self._choices.size + int(turns[rest]))
        return min(ends)
