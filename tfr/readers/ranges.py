"""Read a row range of a shard, starting at the nearest seek point."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfr.dataset.shards import FoundShard, map_shards, shard_of
from tfr.records.block import RecordBlock
from tfr.storage import Access


class ShardRange(NamedTuple):
    """The rows of a shard from `start` up to `stop`, counted from 0."""

    shard: FoundShard
    start: int = 0
    stop: int | None = None  # None for the shard's end, whose checksum is then checked too


def count_rows(access: Access, shards: Sequence[FoundShard]) -> list[int]:
    """Count the rows of each shard. A shard that is not in a manifest may have to be read."""
    return map_shards(
        access, shards, lambda container, file: file.listed.rows if file.listed else container.count(file)
    )


def read_range(access: Access, wanted: ShardRange) -> Iterator[RecordBlock]:
    shard, start, stop = wanted
    if stop is None or start < stop:
        container, file = shard_of(access, shard)
        yield from (RecordBlock.of(frames, shard.url) for frames in container.read(file, start, stop))
