"""Decode every row of a dataset, in blocks that are small enough to summarise."""

from collections.abc import Iterable, Iterator

import numpy as np

from tfr import arrays
from tfr.dataset.shards import Dataset
from tfr.execution.threads import map_ahead
from tfr.readers.raw import as_reals
from tfr.readers.spec import declared_schema
from tfr.readers.windows import BLOCK_BYTES, read_in_order
from tfr.records.block import RecordBlock
from tfr.records.columnar import DecodedRows, decode_columns
from tfr.records.decode import decode_sequence

_FEATURE_BYTES = 16 << 10  # block size per feature, enough to outweigh the Python overhead per feature


def decoded_blocks(
    dataset: Dataset, sequences: bool = False, sample: RecordBlock | None = None
) -> Iterator[tuple[RecordBlock, DecodedRows]]:
    """All rows, or a sample. Raw features come as floats. Without `sequences`, a SequenceExample raises."""
    features = declared.features.values() if (declared := declared_schema(dataset)) else ()
    blocks = (
        block for window in (read_in_order(dataset) if sample is None else [sample]) for block in _cut(window)
    )
    return map_ahead(lambda b: (b, as_reals(b, decode_columns(b, sequences=sequences), features)), blocks)


def rows_by_split(dataset: Dataset, shard_rows: Iterable[int]) -> dict[str, int]:
    splits = dict.fromkeys(dataset.splits, 0)
    for shard, rows in zip(dataset.shards, shard_rows, strict=True):
        if shard.split is not None:
            splits[shard.split] += rows
    return splits


def _cut(window: RecordBlock) -> list[RecordBlock]:
    """Split a large window into blocks. Many features need large blocks, but long lists would fill memory."""
    if window.size <= 2 * BLOCK_BYTES:
        return [window]
    features, feature_lists = decode_sequence(window.record(0), *window.origin(0))
    budget = max(BLOCK_BYTES, (len(features) + len(feature_lists)) * _FEATURE_BYTES)
    return [window[rows] for rows in arrays.slices_within(np.diff(window.offsets), budget)]
