"""A seeded sample of rows from across the shards, at a cost that does not grow with the dataset."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from tfr.errors import InputError
from tfr.manifest import Compression
from tfr.reading.columns import Table
from tfr.reading.dataset import Dataset, Part, confirm, in_parallel, opened
from tfr.records.decode import Row, decode

READ_BYTES = 128 << 20  # of records, over all shards; they are held in memory
MOST_SHARDS = 1000
MOST_CELLS = 500_000  # about a second of decoding

_FRAME_BYTES = 16
_RECORD_OVERHEAD = 48  # what Python adds to each
_VALUES_PER_CELL = 20  # a list decodes that much faster than as many features


@dataclass(frozen=True)
class Head:
    """The start of a shard."""

    part: Part
    records: list[bytes]
    compression: Compression
    whole: bool
    rows: int  # of the whole shard: an estimate, unless it is listed or was read to its end


@dataclass(frozen=True)
class Sample:
    table: Table  # in the dataset's order
    heads: list[Head]
    spans: list[range]  # the rows of the table that came from each head
    all_read: bool  # every shard was read to its end
    complete: bool  # and every row is in the table


def take_sample(dataset: Dataset) -> Sample:
    dataset.check_sizes()
    count = min(len(dataset.parts), MOST_SHARDS)
    parts = [dataset.parts[i * len(dataset.parts) // count] for i in range(count)]
    size = sum(part.size for part in parts) or 1
    heads = in_parallel(lambda part: _read_head(dataset, part, READ_BYTES * part.size // size), parts)
    total = sum(len(head.records) for head in heads)
    if not total:
        raise InputError(f"{dataset.path} holds no records.")
    share = min(1.0, MOST_CELLS / _cells_per_row(heads) / total)
    chance = random.Random(0)
    # At random, since every nth row could fall in step with a pattern in the data.
    picks = [
        sorted(chance.sample(range(len(head.records)), max(1, round(share * len(head.records)))))
        if head.records
        else []
        for head in heads
    ]

    def rows() -> Iterator[Row]:
        for head, picked in zip(heads, picks, strict=True):
            for index in picked:
                yield decode(head.records[index], head.part.url, index + 1)

    table = Table(rows())
    ends = list(accumulate(map(len, picks)))
    spans = list(map(range, [0, *ends], ends))
    all_read = count == len(dataset.parts) and all(head.whole for head in heads)
    return Sample(table, heads, spans, all_read, all_read and table.size == total)


def _read_head(dataset: Dataset, part: Part, budget: int) -> Head:
    records: list[bytes] = []
    with opened(dataset.store, part) as reader:
        for record in reader:
            if budget < 0:
                framed = sum(map(len, records)) / len(records) + _FRAME_BYTES
                rows = part.listed.rows if part.listed else round(part.size * reader.expansion() / framed)
                return Head(part, records, reader.compression, False, rows)
            records.append(record)
            budget -= len(record) + _RECORD_OVERHEAD
    confirm(part, reader.checked())
    return Head(part, records, reader.compression, True, len(records))


def _cells_per_row(heads: list[Head]) -> float:
    rows = [decode(head.records[0], head.part.url, 1) for head in heads[:20] if head.records]
    cells = sum(1 + len(values) / _VALUES_PER_CELL for row in rows for _, values in row.values())
    return max(1.0, cells / max(1, len(rows)))
