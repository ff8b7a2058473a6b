"""Mix `tf.data` datasets of records. `choose_from_datasets` takes one record at a time, which is slow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfr.readers.mixture import Mixture

_MIN_TURNS, _MAX_TURNS = 1 << 16, 1 << 20


class TfMixture:
    """Repeats the first turns of a mixture as a fixed pattern."""

    def __init__(self, mixture: Mixture, chunk: int) -> None:
        turns = min(max(100 / min(filter(None, mixture.weights)), _MIN_TURNS), _MAX_TURNS)
        turns = int(turns) // chunk * chunk
        ends = np.cumsum(mixture.counts(0, turns))
        self._choices = ends.searchsorted(mixture.order(0, turns), "right").reshape(-1, chunk)

    def chunks(self, tf: Any, datasets: Sequence[Any]) -> Any:
        """Mix endless datasets of chunks of records."""

        def mixed(order: Any, *records: Any) -> Any:
            return tf.gather(tf.concat(records, 0), order)

        orders = self._choices.argsort(kind="stable").argsort().astype(np.int32)
        sizes = ((self._choices == n).sum(axis=1) for n in range(len(datasets)))
        cut = (data.rebatch(counts) for data, counts in zip(datasets, sizes, strict=True) if counts.any())
        zipped = tf.data.Dataset.zip((tf.data.Dataset.from_tensor_slices(orders).repeat(), *cut))
        return zipped.map(tf.autograph.experimental.do_not_convert(mixed))

    def length(self, rows: Sequence[int]) -> int:
        """Return how many rows the mixture gives before a dataset runs out. `rows` has the size of each."""
        ends = []
        for n, count in enumerate(rows):
            if len(turns := np.flatnonzero(self._choices == n)):
                patterns, rest = divmod(count, len(turns))
                ends.append(patterns * self._choices.size + int(turns[rest]))
        return min(ends)
