"""--dry-run: predict what a run would write."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from tfr import arrays
from tfr.batch import Batch, Encoded
from tfr.errors import InputError
from tfr.events import Listener, Note
from tfr.execution.executor import Executor
from tfr.inputs.encoded import EncodedReader, Encoder, encode_batch
from tfr.inputs.spans import BatchReader, Opened, Spans
from tfr.metadata.model import Metadata
from tfr.metadata.units import allowed_errors, size_in_bytes
from tfr.pipeline.plan import cuts_by_count
from tfr.pipeline.sizing import estimate
from tfr.pipeline.totals import too_many
from tfr.stages.stage import Stage


def forecast(
    metadata: Metadata,
    opened: Opened,
    stage: Stage | None,
    executor: Executor,
    tell: Listener,
    is_append: bool = False,
) -> dict[str, int]:
    """Predict the figures of a run's result. Rows are counted, and sizes and bad rows come from samples."""
    convert, splits = metadata.convert, metadata.splits
    fractions = (splits and splits.fractions) or {"": 1.0}
    shards = total = rejected = rows = 0
    reader: EncodedReader[Spans] = _Staged(opened.reader, stage) if stage else Encoder(opened.reader)
    for split, table in opened.tables.items():
        if not table.rows:
            continue
        sizes, rejects, tokens, records = estimate(table, reader, convert, executor)
        records = stage.forecast(tokens, records) if stage else table.rows
        rows += records
        total, rejected = total + int(sizes[-1]), rejected + len(rejects)
        if rejected > allowed_errors(convert.max_error, opened.rows):
            raise InputError(f"{too_many(rejected, metadata)}\n  {rejects[0]}")
        for reject in rejects[:3]:
            tell(Note(f"A sampled row is bad: {reject}", "warning"))
        for share in fractions.values():
            if convert.shard_size:
                shards += math.ceil(sizes[-1] * share / size_in_bytes(convert.shard_size))
            else:
                shards += len(cuts_by_count(math.ceil(records * share), convert, split, is_append)) - 1
    if splits and splits.column:
        tell(Note("A dry run doesn't read splits.column, so shards are counted as for one split."))
    if convert.dedup or convert.record_per:
        tell(
            Note(
                "A dry run counts one record for each row. It doesn't look for duplicates, and doesn't check "
                "groups or their boxes and files."
            )
        )
    total += shards * convert.container.padding
    good = opened.rows - rejected
    counts = {"rows": rows, "source_rows": good} if stage else {"rows": good}
    return counts | {"rejected": rejected, "shards": shards, "bytes": total}


class _Staged(NamedTuple):
    """An `EncodedReader` for samples. It passes each batch through the stage separately."""

    batches: BatchReader
    stage: Stage

    def read(self, row_range: Spans, counts: Sequence[int]) -> Iterator[Iterator[Encoded]]:
        return (map(self._encoded, batches) for batches in self.batches.read(row_range, counts))

    def _encoded(self, batch: Batch) -> Encoded:
        processor, batch.tally.source_rows = self.stage.start(), len(batch.kept)
        records = (encode_batch(output).records for output in [*processor.add(batch), *processor.finish()])
        return Encoded(pa.concat_arrays([arrays.binary_from([]), *records]), batch.tally, batch.rejects)
