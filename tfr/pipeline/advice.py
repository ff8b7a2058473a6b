"""What to tell the user about a dataset, before or after it is written."""

from collections.abc import Iterator

from tfr.manifest import Manifest
from tfr.metadata.model import Metadata
from tfr.metadata.units import count_of, readable_size, size_in_bytes
from tfr.pipeline.executor import Executor
from tfr.pipeline.plan import DEFAULT_BATCH_SIZE
from tfr.pipeline.result import Listener, Note, Result
from tfr.pipeline.sizing import estimate
from tfr.pipeline.table import Encoder, Opened

_MANY_SHARDS = 100
_SMALL_SHARD = 10_000_000  # TensorFlow's guidance is 10 MB and up


def advice(manifest: Manifest, metadata: Metadata) -> Iterator[Note]:
    for column, rows in manifest.truncated.items():
        if rows:
            yield Note(f"Column {column}: {count_of(rows, 'row')} truncated to `length` tokens.", "warning")
    convert, count = metadata.convert, len(manifest.shards)
    average = sum(shard.bytes for shard in manifest.shards) / count
    by_default = not (convert.batch_size or convert.shard_size or convert.num_shards)
    if by_default and count >= _MANY_SHARDS and average < _SMALL_SHARD:
        yield Note(
            f"These {count:,} shards average {readable_size(average)}. Training reads larger ones faster: "
            "try --shard-size 100MB."
        )


def forecast(metadata: Metadata, opened: Opened, executor: Executor, tell: Listener) -> Result:
    """For a dry run. Rows are counted, and sizes estimated from samples."""
    convert = metadata.convert
    fractions = (metadata.splits and metadata.splits.fractions) or {"": 1.0}
    shards = total = 0
    for table in opened.tables.values():
        if not table.rows:
            continue
        sizes, rejects = estimate(table, Encoder(opened.reader), convert, executor)
        total += int(sizes[-1])
        for reject in rejects[:3]:
            tell(Note(f"A sampled row is bad: {reject}", "warning"))
        amount, per_shard = table.rows, convert.batch_size or DEFAULT_BATCH_SIZE
        if convert.shard_size:
            amount, per_shard = int(sizes[-1]), size_in_bytes(convert.shard_size)
        shards += sum(convert.num_shards or -(-round(amount * f) // per_shard) for f in fractions.values())
    return Result("planned", rows=opened.rows, shards=shards, bytes=total)
