"""Arrow arrays in memory as the input of a run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from tfr import arrays
from tfr.batch import Batch, Cutter, Features, Tally
from tfr.columns.base import Style
from tfr.columns.until import Until
from tfr.columns.vocabulary import Vocabulary
from tfr.errors import InputError, UsageError
from tfr.execution.executor import Executor
from tfr.features import TokenizerFacts
from tfr.inputs.base import Opened
from tfr.inputs.columns import Purpose
from tfr.metadata.model import Metadata
from tfr.metadata.rules import NAME_RULE, is_safe_name
from tfr.records.encode import encode
from tfr.storage import Access, Entry

_BATCH_BYTES = 2 << 20


class ArrowInput:
    """Both an `Input` and its only `Table`. `columns` are already of the types that are stored."""

    base = ""
    least_task_bytes = 0

    def __init__(
        self, metadata: Metadata, columns: dict[str, pa.Array], unrounded: dict[str, pa.Array]
    ) -> None:
        self.features = metadata.features
        self.entries: list[Entry] = []
        self.vocabularies: Mapping[str, pa.Array] = {}
        self.tokenizers: Mapping[str, TokenizerFacts] = {}
        splits = metadata.splits
        self._names, keys = list(columns), splits.key_columns if splits and not metadata.groups_by_all else ()
        if splits and splits.files:
            raise UsageError("A DataFrame has no files to split by. Use splits.fractions or splits.column.")
        for key in set(keys) - set(columns):
            raise UsageError(f"splits names {key!r}, which is no column of the DataFrame.")
        key_columns = _split_keys(metadata, columns, unrounded)
        everything = [*columns.values(), *key_columns]
        self._table = pa.record_batch(everything, names=[str(n) for n in range(len(everything))])
        self.rows, self.work = self._table.num_rows, self._table.nbytes
        self.profile = np.array([0.0, self.rows]), np.array([0.0, self.work])

    def content(self, executor: Executor, access: Access) -> object:
        """A hash of the records, since Arrow's buffers hold arbitrary bytes under nulls."""
        digest = xxhash.xxh3_128()
        for batch in _batches(self._table, self._names):
            digest.update(arrays.bytes_of(encode(batch.features, len(batch.kept))))
            for key in batch.split_keys:  # they hold digits that float32 drops from the records
                digest.update(arrays.bytes_of(encode([key], len(batch.kept))))
        return digest.hexdigest()

    def open(self, executor: Executor, access: Access) -> Opened[pa.RecordBatch]:
        if not self.rows:
            raise InputError("The DataFrame has no rows, so there is nothing to write.")
        return Opened({None: self}, ArrowReader(self._names), {})

    def reader_with(
        self, vocabularies: Mapping[str, Vocabulary], access: Access, purpose: Purpose = "write"
    ) -> "ArrowReader":
        return ArrowReader(self._names)

    def confirm_unchanged(self, tally: Tally) -> None:
        pass

    def locate(self, start: int, stop: int) -> pa.RecordBatch:
        return self._table.take(np.arange(start, stop))  # a slice would be pickled with all of its parent

    def entrance(self, row: int) -> int:
        return row


def _split_keys(
    metadata: Metadata, columns: dict[str, pa.Array], unrounded: dict[str, pa.Array]
) -> list[pa.Array]:
    """The values that decide each row's split. A record won't do: its types depend on the other rows."""
    splits = metadata.splits
    if not splits:
        return []
    vocabularies = {column.name: column.values for column in metadata.columns}
    named = () if metadata.groups_by_all or splits.stratify else splits.key_columns
    keys = {name: columns[name] for name in named or sorted(columns)}
    for name, values in keys.items():
        if vocabulary := vocabularies[name]:  # by its text, as when it is read from a file
            keys[name] = pa.array(vocabulary, pa.large_binary()).take(values)
    if splits.until:
        [column] = [column for column in metadata.columns if column.name == splits.column]
        return [_splits_until(Until(splits.until, column), unrounded.get(column.name, keys[column.name]))]
    if splits.stratify:
        return [*keys.values(), keys[splits.stratify]]
    if splits.column:
        return [_split_names(name, values) for name, values in keys.items()]
    # pandas turns integers into floats for one NaN or fraction. So each number goes to a key for
    # whole numbers or to one for the rest, and the null in the other adds nothing to the hash.
    rest = {}
    for name in keys.keys() & unrounded.keys():
        wide, valid = unrounded[name].fill_null(0).to_numpy(), arrays.valid_of(unrounded[name])
        whole = (wide == np.floor(wide)) & (np.abs(wide) < 2.0**63)
        keys[name] = arrays.to_arrow(np.where(whole, wide, 0).astype(np.int64), valid & whole)
        if not whole.all():
            rest[name] = arrays.to_arrow(wide.astype(np.float32), ~whole)
    if not rest:
        return list(keys.values())
    blank = arrays.to_arrow(np.zeros(len(wide), np.int64), np.zeros(len(wide), bool))
    return [*keys.values(), *(rest.get(name, blank) for name in keys)]


def _splits_until(until: Until, values: pa.Array) -> pa.Array:
    parsed = until.parse(values.fill_null(b""), Style()) if values.type == pa.large_binary() else None
    names = until.splits(parsed.values if parsed else values)
    for row, reason in sorted((names.bad | (parsed.bad if parsed else {})).items()):
        raise InputError(f"Column {until.column.name!r}, row {row + 1:,}: {reason}.")
    return names.values


def _split_names(name: str, values: pa.Array) -> pa.Array:
    try:
        values = values.cast(pa.large_string())
    except pa.ArrowException:
        raise UsageError(
            f"splits.column names {name!r}, which holds lists or bytes. Give a column of split names."
        ) from None
    for split in values.unique().to_pylist():
        if not is_safe_name(split or ""):
            raise InputError(f"Column {name!r}: {split!r:.80} can't name a split. Use {NAME_RULE}.")
    return values.cast(pa.large_binary())


class ArrowReader(NamedTuple):
    names: list[str]  # of the first columns; any others are split keys

    def read(self, place: pa.RecordBatch, counts: Sequence[int]) -> Iterator[Iterator[Batch]]:
        rows = Cutter(iter([place]))
        return (_batches(next(rows.take(count)), self.names) for count in counts)


def _batches(table: pa.RecordBatch, names: list[str]) -> Iterator[Batch]:
    step = max(len(table) * _BATCH_BYTES // max(table.nbytes, 1), 1)
    for start in range(0, len(table), step):
        # A copy, since the encoder packs all items of a list array, also those outside a slice.
        columns = table.take(np.arange(start, min(start + step, len(table)))).columns
        features = [Features((name,), values) for name, values in zip(names, columns, strict=False)]
        kept, tally = np.ones(len(columns[0]), bool), Tally()
        tally.count_missing(features, kept)
        yield Batch(features, kept, tally, [], [Features(("",), key) for key in columns[len(names) :]])
