"""Predict shard sizes from samples. Shard names hold the number of shards, so it must be known first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr.arrays import Numbers, offsets_of
from tfr.batch import Reject
from tfr.execution.executor import Executor, apply_all
from tfr.inputs.base import RowRange, Table
from tfr.inputs.encoded import EncodedReader
from tfr.inputs.ranges import bytes_before, cuts_by_size, size_of
from tfr.metadata.model import Convert
from tfr.metadata.units import size_in_bytes
from tfr.pipeline.plan import cuts_by_count

_SAMPLE_BYTES = 1 << 18  # of input: many times the compressor's window
_SAMPLE_OUTPUT = 4 << 20  # ends a sample early where rows grow a lot, as with images
_MIN_SAMPLE_ROWS = 20  # read at least this many, since files differ a lot in size


class Estimate(NamedTuple):
    sizes: Numbers  # the output bytes before each row of the table's `profile`
    rejects: list[Reject]  # among the sampled rows
    tokens: int  # in the whole table, without padding
    records: int


class _Sample(NamedTuple):
    rows: int
    size: int  # in a shard
    rejects: list[Reject]  # the first ones
    tokens: int
    records: int


def choose_cuts(
    table: Table[RowRange],
    split: str | None,
    reader: EncodedReader[RowRange],
    convert: Convert,
    executor: Executor,
    is_append: bool,
) -> Numbers:
    """Return the first row of each shard, followed by the number of rows."""
    if not convert.shard_size:
        return cuts_by_count(table.rows, convert, split, is_append)
    sizes = estimate(table, reader, convert, executor).sizes
    return cuts_by_size(table.profile[0], sizes, size_in_bytes(convert.shard_size))


def estimate(
    table: Table[RowRange], reader: EncodedReader[RowRange], convert: Convert, executor: Executor
) -> Estimate:
    """Convert and compress samples from all over a table, to predict the size of its shards."""
    rows, sizes = table.profile
    count = min(max(size_of(table) // (16 << 20), 8), 128, size_of(table) // _SAMPLE_BYTES + 1)
    spots = np.interp(np.arange(count) * (size_of(table) / count), sizes, rows).astype(np.int64)
    starts = np.unique([table.seek_point_before(min(row, table.rows - 1)) for row in spots.tolist()])
    stops = np.interp(bytes_before(table, starts) + _SAMPLE_BYTES, sizes, rows).astype(np.int64)
    ranges = zip(starts.tolist(), np.maximum(stops, starts + 1).tolist(), strict=True)
    tasks = [(table.locate(start, stop), stop - start) for start, stop in ranges]
    samples = apply_all(executor, _sample, (reader, convert), tasks, [_SAMPLE_BYTES] * len(tasks))

    low, high = bytes_before(table, starts), bytes_before(table, starts + [sample.rows for sample in samples])
    ratios = np.array([sample.size for sample in samples]) / np.maximum(high - low, 1)
    steps = np.diff(sizes) * np.interp((sizes[:-1] + sizes[1:]) / 2, (low + high) / 2, ratios)
    rejects = dict.fromkeys(reject for sample in samples for reject in sample.rejects)
    scale = size_of(table) / max((high - low).sum(), 1)
    tokens, records = sum(sample.tokens for sample in samples), sum(sample.records for sample in samples)
    return Estimate(
        np.append(0, steps.cumsum()), list(rejects), round(scale * tokens), round(scale * records)
    )


def _sample(context: tuple[EncodedReader[RowRange], Convert], task: tuple[RowRange, int]) -> _Sample:
    """Convert and compress the rows of one sample, and measure the result."""
    (reader, convert), (row_range, wanted) = context, task
    rejects, rows, tokens, records = list[Reject](), 0, 0, 0

    def blocks() -> Iterator[pa.Array]:
        nonlocal rows, tokens, records
        size = 0
        for encoded in next(reader.read(row_range, [wanted])):
            yield encoded.records
            lengths = np.diff(offsets_of(encoded.records))
            size, records = size + int(lengths.sum()), records + int(np.count_nonzero(lengths))
            rows += encoded.tally.source_rows or len(lengths)
            tokens += sum(counts.real for counts in encoded.tally.tokens.values())
            rejects.extend(encoded.rejects[:100])
            if size > _SAMPLE_OUTPUT and rows >= _MIN_SAMPLE_ROWS:
                break

    stored = convert.container.stored_size(blocks(), convert.write_settings)
    return _Sample(rows, stored, rejects, tokens, records)
