"""What to tell the user about a dataset, before or after it is written."""

import math
from collections.abc import Iterator

from tfr.errors import InputError
from tfr.execution.executor import Executor
from tfr.inputs.base import Encoder, Opened
from tfr.manifest import Manifest
from tfr.metadata.model import Metadata
from tfr.metadata.units import allowed_errors, count_of, readable_size, size_in_bytes
from tfr.pipeline.plan import cuts_by_count
from tfr.pipeline.result import Listener, Note, Result
from tfr.pipeline.sizing import estimate
from tfr.pipeline.totals import too_many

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
    """For a dry run. Rows are counted, and sizes and bad rows come from samples."""
    convert, splits = metadata.convert, metadata.splits
    fractions = (splits and splits.fractions) or {"": 1.0}
    shards = total = rejected = 0
    for split, table in opened.tables.items():
        if not table.rows:
            continue
        sizes, rejects = estimate(table, Encoder(opened.reader), convert, executor)
        total, rejected = total + int(sizes[-1]), rejected + len(rejects)
        if rejected > allowed_errors(convert.max_error, opened.rows):
            raise InputError(f"{too_many(rejected, metadata)}\n  {rejects[0]}")
        for reject in rejects[:3]:
            tell(Note(f"A sampled row is bad: {reject}", "warning"))
        for share in fractions.values():
            if convert.shard_size:
                shards += math.ceil(sizes[-1] * share / size_in_bytes(convert.shard_size))
            else:
                shards += len(cuts_by_count(math.ceil(table.rows * share), convert, split)) - 1
    if splits and splits.column:
        tell(Note("A dry run doesn't read splits.column, so shards are counted as for one split."))
    return Result("planned", rows=opened.rows - rejected, rejected=rejected, shards=shards, bytes=total)
