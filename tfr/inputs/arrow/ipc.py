"""Read Arrow IPC files and streams, also called Feather. A record batch is always read whole."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.columns.typed.layouts import plain
from tfr.inputs.arrow.annotations import without_stale_index
from tfr.inputs.arrow.columnar import (
    ColumnarInput,
    ColumnarReader,
    StoredFile,
    Surveyed,
    arrow_errors,
    batch_rows,
    damaged,
)
from tfr.inputs.arrow.selection import ArrowBlock, Selection
from tfr.inputs.spans import IndexedFile, Span, StoredSource
from tfr.storage import Access, Entry

_KIND = "Arrow"


class _Batches:
    """The batches of an IPC file or stream. A position is a batch number (file) or an offset (stream)."""

    def __init__(self, entry: Entry, access: Access) -> None:
        self._entry, self._access, self._file = entry, access, StoredFile(entry, access)
        self._is_stream = self._file.read(6) != b"ARROW1"
        self.schema = self._open(self._file, []).schema
        self.first = self._file.tell() if self._is_stream else 0
        self.seekable = True

    def read(self, selection: Selection, position: int) -> Iterator[tuple[pa.RecordBatch, int]]:
        """Each batch from a position on, with the position of the next."""
        wanted = sorted({self.schema.get_field_index(name) for name, _ in selection.steps.values()}) or [0]
        if not self._is_stream:
            reader = self._open(self._file, wanted)
            yield from ((reader.get_batch(n), n + 1) for n in range(position, reader.num_record_batches))
            return
        stream = StoredFile(self._entry, self._access, least=1 << 20)  # Arrow reads a message in four pieces
        reader = self._open(stream, wanted)
        stream.seek(position)
        for batch in reader:
            self.seekable = not reader.stats.num_dictionary_batches  # later batches depend on them
            yield batch, (position := stream.tell())
        # Arrow doesn't notice if a stream is truncated between two batches.
        if not position < stream.tell() == self._entry.size:
            raise damaged(self._entry.url, _KIND, "the stream's end marker is not at its end")

    def _open(self, file: StoredFile, fields: list[int]) -> pa.RecordBatchReader:
        file.seek(0)
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        return (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(file, options=options)


class IpcReader(ColumnarReader):
    @classmethod
    def blocks(
        cls, span: Span[StoredSource], names: Mapping[int, str], access: Access
    ) -> Iterator[ArrowBlock]:
        entry = span.source.entry
        with arrow_errors(entry.url, _KIND):
            batches = _Batches(entry, access)
            selection = Selection(entry.url, batches.schema, names)
            yield from selection.blocks(map(cls.restored, _slices(batches, selection, span)), span.row)

    @staticmethod
    def restored(batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch


def _slices(batches: _Batches, selection: Selection, span: Span[StoredSource]) -> Iterator[pa.RecordBatch]:
    """The rows from the span's seek point on, in batches of a few megabytes at most."""
    row, position = (span.row, span.line) if span.source.seekable else (0, batches.first)
    for batch, _ in batches.read(selection, position):
        if row >= span.row:
            batch.validate(full=True)  # Arrow trusts the offsets, and wrong ones would crash it
            step = batch_rows(len(batch), _size(batch), batch.num_columns)
            yield from (batch[start : start + step] for start in range(0, len(batch), step))
        row += len(batch)


class IpcInput(ColumnarInput):
    reader = IpcReader

    @staticmethod
    def schema_of(entry: Entry, access: Access) -> pa.Schema:
        with arrow_errors(entry.url, _KIND):
            batches = _Batches(entry, access)
            nothing = Selection(entry.url, batches.schema, {})
            rows = (len(batch) for batch, _ in batches.read(nothing, batches.first))
            return without_stale_index(batches.schema, lambda: sum(rows))

    @staticmethod
    def survey_file(context: tuple[Mapping[int, str], Access], entry: Entry) -> Surveyed:
        names, access = context
        with arrow_errors(entry.url, _KIND):
            batches = _Batches(entry, access)
            selection = Selection(entry.url, batches.schema, names)
            seek_points = [(0, 0, batches.first)]
            for batch, position in batches.read(selection, batches.first):
                seek_points.append(
                    (seek_points[-1][0] + _size(batch), seek_points[-1][1] + len(batch), position)
                )
        selection.check(seek_points[-1][1])
        file = IndexedFile(StoredSource(entry, batches.seekable), np.array(seek_points))
        return Surveyed(file, batches.schema, selection.absent, [])


class FrameReader(IpcReader):
    @staticmethod
    def restored(batch: pa.RecordBatch) -> pa.RecordBatch:
        """Put NaN back into lists of floats, where Arrow made it a null."""
        for index, column in enumerate(batch.columns):
            if pa.types.is_large_list(column.type) and (filled := _with_nan(column)) is not column:
                batch = batch.set_column(index, batch.field(index), filled)
        return batch


def _with_nan(lists: pa.Array) -> pa.Array:
    kind = lists.type.value_type
    if not (pa.types.is_floating(kind) or pa.types.is_large_list(kind)):
        return lists
    compact = plain(lists)  # without the items of other slices
    items = compact.values.fill_null(np.nan) if pa.types.is_floating(kind) else _with_nan(compact.values)
    return arrays.with_items(compact, items)


class FrameInput(IpcInput):
    """A pandas DataFrame that `tfr.write` has spooled."""

    reader = FrameReader


def _size(batch: pa.RecordBatch) -> int:
    """About a batch's bytes once its dictionaries are decoded."""
    coded = (column.dictionary for column in batch.columns if pa.types.is_dictionary(column.type))
    each = 8 + sum(values.get_total_buffer_size() // max(len(values), 1) for values in coded)
    return int(batch.get_total_buffer_size()) + each * len(batch)
