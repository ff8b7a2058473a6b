"""A pandas DataFrame as the input of a run."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from tfr import arrays
from tfr.batch import Batch, Cutter, Features, Tally
from tfr.errors import InputError, UsageError
from tfr.metadata.model import Metadata
from tfr.metadata.rules import NAME_RULE, is_safe_name
from tfr.pipeline.executor import Executor
from tfr.pipeline.table import Opened
from tfr.records.encode import encode
from tfr.storage import Access

_BATCH_BYTES = 2 << 20


class FrameInput:
    """Both an `Input` and its only `Table`. `columns` are already of the types that are stored."""

    base = ""
    least_task_bytes = 0

    def __init__(self, metadata: Metadata, columns: dict[str, pa.Array]) -> None:
        self.features = metadata.features
        splits = metadata.splits
        self._names, keys = list(columns), splits.key_columns if splits else ()
        if splits and splits.files:
            raise UsageError("A DataFrame has no files to split by. Use splits.fractions or splits.column.")
        for key in set(keys) - set(columns):
            raise UsageError(f"splits names {key!r}, which is no column of the DataFrame.")
        key_columns = [self._key(metadata, key, columns[key]) for key in keys]
        everything = [*columns.values(), *key_columns]
        self._frame = pa.record_batch(everything, names=[str(n) for n in range(len(everything))])
        self.rows, self.work = self._frame.num_rows, self._frame.nbytes
        self.profile = np.array([0.0, self.rows]), np.array([0.0, self.work])

    def check_nodes(self, cluster: Any, access: Access) -> None:
        pass  # rows travel in the tasks

    def content(self, executor: Executor, access: Access) -> Any:
        """A hash of the records, since Arrow's buffers hold arbitrary bytes under nulls."""
        digest = xxhash.xxh3_128()
        for batch in _batches(self._frame, self._names):
            digest.update(arrays.bytes_of(encode(batch.features, len(batch.kept))))
        return digest.hexdigest()

    def open(self, executor: Executor, access: Access) -> Opened:
        if not self.rows:
            raise InputError("The DataFrame has no rows, so there is nothing to write.")
        return Opened({None: self}, FrameReader(self._names), {})

    def confirm_unchanged(self, tally: Tally) -> None:
        pass

    def locate(self, start: int, stop: int) -> pa.RecordBatch:
        return self._frame.take(np.arange(start, stop))  # a slice would be pickled with all of its parent

    def entrance(self, row: int) -> int:
        return row

    @staticmethod
    def _key(metadata: Metadata, name: str, values: pa.Array) -> pa.Array:
        """A category by its text, as when it is read from a file."""
        column = next(column for column in metadata.columns if column.name == name)
        if column.values:
            values = pa.array(column.values, pa.large_binary()).take(values)
        if metadata.splits and metadata.splits.column:
            values = values.cast(pa.large_string())
            for split in values.unique().to_pylist():
                if not is_safe_name(split or ""):
                    raise InputError(f"Column {name!r}: {split!r:.80} can't name a split. Use {NAME_RULE}.")
            return values.cast(pa.large_binary())
        return values


class FrameReader(NamedTuple):
    names: list[str]  # of the first columns; any others are split keys

    def read(self, place: pa.RecordBatch, counts: Sequence[int]) -> Iterator[Iterator[Batch]]:
        rows = Cutter(iter([place]))
        return (_batches(next(rows.take(count)), self.names) for count in counts)


def _batches(frame: pa.RecordBatch, names: list[str]) -> Iterator[Batch]:
    step = max(len(frame) * _BATCH_BYTES // max(frame.nbytes, 1), 1)
    for start in range(0, len(frame), step):
        # A copy, since the encoder packs all items of a list array, also those outside a slice.
        columns = frame.take(np.arange(start, min(start + step, len(frame)))).columns
        features = [Features((name,), values) for name, values in zip(names, columns, strict=False)]
        kept, tally = np.ones(len(columns[0]), bool), Tally()
        tally.count_missing(features, kept)
        yield Batch(features, kept, tally, [], [Features(("",), key) for key in columns[len(names) :]])
