"""Say what a run would write, without writing it."""

import math

from tfr.errors import InputError
from tfr.execution.executor import Executor
from tfr.inputs.base import Opened, Place
from tfr.inputs.encoded import Encoder
from tfr.metadata.model import Metadata
from tfr.metadata.units import allowed_errors, size_in_bytes
from tfr.pipeline.plan import cuts_by_count
from tfr.pipeline.result import Listener, Note
from tfr.pipeline.sizing import estimate
from tfr.pipeline.totals import too_many


def forecast(metadata: Metadata, opened: Opened[Place], executor: Executor, tell: Listener) -> dict[str, int]:
    """Predict the figures of a run's result. Rows are counted, and sizes and bad rows come from samples."""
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
    return {"rows": opened.rows - rejected, "rejected": rejected, "shards": shards, "bytes": total}
