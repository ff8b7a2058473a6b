"""Size the buffers of `tfr.load` in rows, so that each stays within a budget of uncompressed bytes."""

from collections.abc import Sequence
from typing import NamedTuple

from tfr.dataset.shards import FoundShard, shard_of
from tfr.execution.threads import in_threads
from tfr.records.frame import FRAME_BYTES
from tfr.storage import Access, store_for

_PROBED_SHARDS = 32
_PROBE_ROWS, _PROBE_BYTES = 1000, 1 << 20

# Each buffer has two limits: a count, which bounds small records, and bytes, which bound large ones.
_CHUNK_ROWS, _CHUNK_BYTES = 256, 128 << 10
_OPEN_SHARDS, _READ_BYTES = 16, 16 << 20
_SHUFFLE_ROWS, _SHUFFLE_BYTES = 10_000, 80 << 20  # the heap fragments, so the process grows by twice that
_BATCHES_AHEAD, _AHEAD_BYTES = 8, 16 << 20
# For each shard that it mixes, TensorFlow opens two more, and keeps two chunks of each of the three.
_CHUNKS_PER_SHARD = 6


class RecordSize(NamedTuple):
    """The size and number of the records in a shard, or in the several shards that it represents."""

    row_bytes: int  # on average, uncompressed
    rows: int


class Buffers(NamedTuple):
    chunk: int  # rows passed between threads at once; passing a single row costs more than reading it
    width: int  # shards that are mixed at once; without a shuffle, chunks that are read at once
    shuffle: int  # rows in the shuffle buffer
    ahead: int  # batches that are parsed at once, and that wait for the caller


def size_buffers(sizes: Sequence[RecordSize], batch_size: int | None) -> Buffers:
    """Choose the buffer sizes. Without a batch size, records are parsed a chunk at a time."""

    def fit(budget: int, rows_each: int, limit: int) -> int:
        """How many groups of `rows_each` rows fit, from 1 to `limit`, if the largest records come first."""
        fitting = 0
        for row_bytes, rows in sorted(sizes, reverse=True):
            if rows * row_bytes > budget:
                return max(1, min(limit, (fitting + budget // row_bytes) // rows_each))
            fitting, budget = fitting + rows, budget - rows * row_bytes
        return limit

    chunk = fit(_CHUNK_BYTES, 1, _CHUNK_ROWS)
    return Buffers(
        chunk=chunk,
        width=fit(_READ_BYTES, chunk * _CHUNKS_PER_SHARD, _OPEN_SHARDS),
        shuffle=fit(_SHUFFLE_BYTES, 1, _SHUFFLE_ROWS),
        ahead=fit(_AHEAD_BYTES, int(batch_size or chunk), _BATCHES_AHEAD),
    )


def estimate_record_sizes(access: Access, shards: Sequence[FoundShard]) -> list[RecordSize]:
    """Estimate record sizes from evenly spaced shards. Each of them also represents its neighbours."""
    count = min(len(shards), _PROBED_SHARDS)
    probed = [shards[n * len(shards) // count] for n in range(count)]
    sizes = in_threads(lambda shard: _probe_shard(access, shard), probed)
    return [RecordSize(row_bytes, rows * len(shards) // count) for row_bytes, rows in sizes]


def _probe_shard(access: Access, shard: FoundShard) -> RecordSize:
    """Read the start of a shard to see how well it compresses, since a manifest has only stored sizes."""
    rows = size = 0
    container, file = shard_of(access, shard)
    with container.open(file) as reader:
        for record in reader:
            rows, size = rows + 1, size + len(record) + FRAME_BYTES
            if rows == _PROBE_ROWS or size > _PROBE_BYTES:
                break
        else:
            return RecordSize(size // rows if rows else 1, rows)
    total = round(shard.size * reader.expansion())
    if not shard.listed:
        return RecordSize(size // rows, total * rows // size)
    if reader.compression == "GZIP":
        total = max(total, _gzip_size(access, shard))  # larger if the start is not typical
    return RecordSize(max(1, total // shard.listed.rows), shard.listed.rows)


def _gzip_size(access: Access, shard: FoundShard) -> int:
    """The uncompressed size in a gzip trailer. It is too low past 4 GiB, or with several members."""
    assert shard.entry
    with store_for(shard.url, access).open(shard.entry, shard.size - 4) as stream:
        return int.from_bytes(stream.read(4), "little")
