"""A seeded sample of rows from across the shards, at a cost that does not grow with the dataset."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from tfr.errors import InputError
from tfr.execution.threads import in_threads
from tfr.manifest import Compression
from tfr.reading.columns import DecodedRows
from tfr.reading.dataset import Dataset, Part, confirm, opened
from tfr.records.decode import Row, decode
from tfr.records.read import FRAME_BYTES

READ_BYTES = 128 << 20  # of records, over all shards; they are held in memory
MOST_SHARDS = 1000
MOST_CELLS = 500_000  # about a second of decoding

_RECORD_OVERHEAD = 48  # what Python adds to each
_VALUES_PER_CELL = 20  # a list decodes that much faster than as many features


@dataclass(frozen=True)
class ShardStart:
    """The start of a shard."""

    part: Part
    records: list[bytes]
    compression: Compression
    whole: bool
    rows: int  # of the whole shard: an estimate, unless it is listed or was read to its end


@dataclass(frozen=True)
class Sample:
    table: DecodedRows  # in the dataset's order
    starts: list[ShardStart]
    spans: list[range]  # the rows of the table that came from each start
    all_read: bool  # every shard was read to its end
    complete: bool  # and every row is in the table


def take_sample(dataset: Dataset) -> Sample:
    dataset.check_sizes()
    count = min(len(dataset.parts), MOST_SHARDS)
    parts = [dataset.parts[i * len(dataset.parts) // count] for i in range(count)]
    size = sum(part.size for part in parts) or 1
    starts = in_threads(lambda part: _read_start(dataset, part, READ_BYTES * part.size // size), parts)
    total = sum(len(start.records) for start in starts)
    if not total:
        raise InputError(f"{dataset.path} holds no records.")
    share = min(1.0, MOST_CELLS / _cells_per_row(starts) / total)
    chance = random.Random(0)
    # At random, since every nth row could fall in step with a pattern in the data.
    picks = [
        sorted(chance.sample(range(len(start.records)), max(1, round(share * len(start.records)))))
        if start.records
        else []
        for start in starts
    ]

    def rows() -> Iterator[Row]:
        for start, picked in zip(starts, picks, strict=True):
            for index in picked:
                yield decode(start.records[index], start.part.url, index + 1)

    table = DecodedRows(rows())
    ends = list(accumulate(map(len, picks)))
    spans = list(map(range, [0, *ends], ends))
    all_read = count == len(dataset.parts) and all(start.whole for start in starts)
    return Sample(table, starts, spans, all_read, all_read and table.size == total)


def _read_start(dataset: Dataset, part: Part, budget: int) -> ShardStart:
    records: list[bytes] = []
    with opened(dataset.store, part) as reader:
        for record in reader:
            if budget < 0:
                framed = sum(map(len, records)) / len(records) + FRAME_BYTES
                rows = part.listed.rows if part.listed else round(part.size * reader.expansion() / framed)
                return ShardStart(part, records, reader.compression, False, rows)
            records.append(record)
            budget -= len(record) + _RECORD_OVERHEAD
    confirm(part, reader.checked())
    return ShardStart(part, records, reader.compression, True, len(records))


def _cells_per_row(starts: list[ShardStart]) -> float:
    rows = [decode(start.records[0], start.part.url, 1) for start in starts[:20] if start.records]
    cells = sum(1 + len(values) / _VALUES_PER_CELL for row in rows for _, values in row.values())
    return max(1.0, cells / max(1, len(rows)))
