"""The serialized records of some shards, as `tf.data` datasets."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, groupby, islice
from typing import Any, Protocol

import numpy as np

from tfr.arrays import Numbers
from tfr.dataset.shards import FoundShard, map_shards
from tfr.readers.ranges import ShardRange, count_rows, read_range
from tfr.records.frame import records_in
from tfr.storage import Access, store_for
from tfr.storage.urls import absolute, scheme_of


class TfShards(Protocol):
    keys: list[Any]  # one per shard, in a form that a tensor can hold

    def chunks(self, key: Any, rows: int) -> Any:
        """Return a dataset of the records of one shard, `rows` at a time. `key` is a tensor."""

    def to_cache(self, keys: list[Any], rows: int) -> Any:
        """Like `chunks` for several shards, but read in a way that is safe to cache inside `interleave`."""


def tf_shards(tf: Any, access: Access, shards: Sequence[FoundShard]) -> TfShards:
    compressions = map_shards(access, shards, lambda container, file: container.tensorflow_compression(file))
    if None in compressions:
        return _ReadByTfr(tf, access, shards)
    for url in {scheme_of(shard.url): shard.url for shard in shards}.values():
        store_for(url, access).check_for_tensorflow(url)
    # Absolute, since the files are opened later, perhaps from another working directory.
    return _ReadByTensorFlow(
        tf, [(absolute(s.url), compression) for s, compression in zip(shards, compressions, strict=True)]
    )


class _ReadByTensorFlow:
    """A key is a shard's URL and its compression."""

    def __init__(self, tf: Any, keys: list[Any]) -> None:
        self._tf, self.keys = tf, keys

    def chunks(self, key: Any, rows: int) -> Any:
        return self._tf.data.TFRecordDataset(key[0], key[1]).batch(rows)

    def to_cache(self, keys: list[Any], rows: int) -> Any:
        # `tf.data.TFRecordDataset` opens files through `flat_map`. When an iterator is dropped midway, that
        # can skip a file, and the cache then keeps the rest as if it were whole.
        tf, runs = self._tf, []
        for compression, run in groupby(keys, lambda key: key[1]):
            urls = [url for url, _ in run]
            raw = tf.raw_ops.TFRecordDataset(
                filenames=urls, compression_type=compression, buffer_size=256 << 10
            )
            runs.append(tf.data.experimental.from_variant(raw, tf.TensorSpec([], tf.string)))
        return reduce(tf.data.Dataset.concatenate, runs).batch(rows)


class _ReadByTfr:
    """For shards that TensorFlow can't read. A key is the shard's index in `shards`."""

    def __init__(self, tf: Any, access: Access, shards: Sequence[FoundShard]) -> None:
        self._tf, self._access, self._shards = tf, access, shards
        self.keys: list[Any] = list(range(len(shards)))

    def chunks(self, key: Any, rows: int) -> Any:
        records = self._tf.TensorSpec([None], self._tf.string)
        return self._tf.data.Dataset.from_generator(self._chunks, args=(key, rows), output_signature=records)

    def to_cache(self, keys: list[Any], rows: int) -> Any:
        # An iterator that is dropped midway can skip chunks. The cache must then see an error, not an end.
        counts = count_rows(self._access, [self._shards[key] for key in keys])
        whole = self._tf.data.experimental.assert_cardinality(-(-sum(counts) // rows))
        return self.chunks(keys, rows).apply(whole)

    def _chunks(self, keys: Numbers, rows: int) -> Iterator[Numbers]:
        ranges = (ShardRange(self._shards[key]) for key in np.ravel(keys))
        blocks = (records_in(block.frames) for shard in ranges for block in read_range(self._access, shard))
        records = chain.from_iterable(blocks)
        while chunk := list(islice(records, rows)):
            yield np.array(chunk, object)  # any other dtype drops trailing zero bytes
