"""A seeded sample of rows from across the shards, at a cost that does not grow with the dataset."""

import random
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import xxhash

from tfr.dataset.shards import Dataset, FoundShard, shard_of
from tfr.errors import InputError
from tfr.execution.threads import in_threads
from tfr.features import FoundCompression
from tfr.records.block import RecordBlock
from tfr.records.columnar import DecodedRows, decode_columns
from tfr.records.decode import decode_sequence

READ_BYTES = 128 << 20  # of records, over all shards; they are held in memory
MAX_SHARDS = 1000
MOST_CELLS = 500_000  # about a second of decoding without the kernel

_RECORD_OVERHEAD = 32  # bytes for a record's offset, URL and number, and room to copy them
_VALUES_PER_CELL = 20  # this many list items take as long to decode as one feature


@dataclass(frozen=True)
class ShardStart:
    """What reading the first records of a shard showed."""

    shard: FoundShard
    first_hash: str | None  # of its first record, if it has one
    title: str  # of its container
    compression: FoundCompression
    whole: bool  # the shard was read to its end
    rows: int  # of the whole shard: an estimate, unless a manifest lists it or `whole` is true


@dataclass(frozen=True)
class Sample:
    records: RecordBlock  # in the dataset's order
    table: DecodedRows
    starts: list[ShardStart]
    spans: list[range]  # the rows of the table that came from each of `starts`
    all_read: bool  # every shard was read to its end
    complete: bool  # `all_read`, and every row is in the table


def take_sample(dataset: Dataset, sequences: bool = False, halved: bool = False) -> Sample:
    """Read the start of evenly spaced shards, and decode a random subset of those records.

    Without `sequences`, a SequenceExample raises an error. With `halved`, half as many bytes are read.
    """
    dataset.check_sizes()
    count = min(len(dataset.shards), MAX_SHARDS)
    shards = [dataset.shards[i * len(dataset.shards) // count] for i in range(count)]
    size, budget = sum(shard.size for shard in shards) or 1, READ_BYTES // 2 if halved else READ_BYTES
    read = in_threads(lambda shard: _read_start(dataset, shard, budget * shard.size // size), shards)
    starts, blocks = [start for start, _ in read], [block for _, block in read]
    del read  # so that each block is freed once its rows are picked
    total = sum(map(len, blocks))
    if not total:
        raise InputError(f"{dataset.path} holds no records.")
    share = min(1.0, MOST_CELLS / _cells_per_row(blocks) / total)
    rng = random.Random(0)
    for index, rows in enumerate(map(len, blocks)):
        # At random, since every nth row could fall in step with a pattern in the data.
        picks = sorted(rng.sample(range(rows), max(1, round(share * rows)))) if rows else []
        if len(picks) < rows:
            blocks[index] = blocks[index].take(np.array(picks, np.int64))
    records, ends = RecordBlock.joined(blocks), list(accumulate(map(len, blocks)))
    del blocks
    table = decode_columns(records, sequences=sequences)
    spans = list(map(range, [0, *ends], ends))
    all_read = count == len(dataset.shards) and all(start.whole for start in starts)
    return Sample(records, table, starts, spans, all_read, all_read and table.size == total)


def _read_start(dataset: Dataset, shard: FoundShard, budget: int) -> tuple[ShardStart, RecordBlock]:
    blocks: list[RecordBlock] = []
    container, file = shard_of(dataset.access, shard)
    with container.open(file) as reader:
        for frames in reader.frames():
            block = RecordBlock.of(frames, shard.url)
            before = block.offsets + _RECORD_OVERHEAD * np.arange(len(block) + 1)
            fitting = int(before.searchsorted(budget, "right"))
            blocks.append(block[:fitting])
            if fitting < len(block):
                records = RecordBlock.joined(blocks)
                estimate = round(shard.size * reader.expansion() * len(records) / records.size)
                rows = shard.listed.rows if shard.listed else estimate
                return ShardStart(
                    shard, _first_hash(records), container.title, reader.compression, False, rows
                ), records
            budget -= before[-1]
    file.confirm(reader.checked())
    records = RecordBlock.joined(blocks)
    return ShardStart(
        shard, _first_hash(records), container.title, reader.compression, True, len(records)
    ), records


def _first_hash(records: RecordBlock) -> str | None:
    return xxhash.xxh3_64_hexdigest(records.record(0)) if records else None


def _cells_per_row(blocks: list[RecordBlock]) -> float:
    firsts = [records for records in blocks if records][:20]
    cells = 0.0
    for records in firsts:
        row, feature_lists = decode_sequence(records.record(0), *records.origin(0))
        steps = (step for steps in feature_lists.values() for step in steps if step)
        cells += sum(1 + len(values) / _VALUES_PER_CELL for _, values in (*row.values(), *steps))
    return max(1.0, cells / len(firsts))
