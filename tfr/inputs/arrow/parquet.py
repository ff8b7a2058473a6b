"""Parquet files as the input of a run. Reading can start at any row group, and streams its pages."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfr import arrays
from tfr.inputs.arrow.columnar import (
    ColumnarInput,
    StoredFile,
    Surveyed,
    arrow_errors,
    batch_rows,
    damaged,
)
from tfr.inputs.arrow.selection import ArrowBlock, Selection
from tfr.inputs.base import Block
from tfr.inputs.spans import IndexedFile, Span, SpanReader, StoredSource
from tfr.storage import Access, Entry, is_gcs
from tfr.values.typed.paths import first_step

_KIND = "Parquet"
_BUFFER_BYTES = 16 << 20  # shared among the columns that are read
_FIRST_ROWS = 16  # of a batch, until it shows how large rows are: a dictionary hides that


def schema_of(entry: Entry, access: Access) -> pa.Schema:
    with arrow_errors(entry.url, _KIND):
        return _open(entry, access).schema_arrow


def _open(entry: Entry, access: Access, **options: object) -> pq.ParquetFile:
    # As nanoseconds, Spark's times would overflow after the year 2262.
    return pq.ParquetFile(
        StoredFile(entry, access),
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        **options,
    )


class _Layout:
    """What a file's footer says of the columns that are read."""

    def __init__(self, entry: Entry, access: Access, names: Mapping[int, str]) -> None:
        file = _open(entry, access)
        self.metadata, self.schema = file.metadata, file.schema_arrow
        self.selection = Selection(entry.url, self.schema, names)
        self.columns = [self._column(*step) for step in self.selection.steps.values()] or self.schema.names[
            :1
        ]
        paths = {*self.columns}
        self.leaves = [n for n in range(len(file.schema)) if first_step(paths, file.schema.column(n).path)]

    def _column(self, name: str, rest: str | None) -> str:
        """The path of the least that has to be read. Arrow can pick the fields of a struct."""
        kind = self.schema.field(name).type
        while rest and pa.types.is_struct(kind) and (step := first_step([f.name for f in kind], rest)):
            name, rest, kind = f"{name}.{step[0]}", step[1], kind.field(step[0]).type
        return name

    def chunks(self, group: int) -> Iterator[pq.ColumnChunkMetaData]:
        return map(self.metadata.row_group(group).column, self.leaves)


@lru_cache(maxsize=1)  # a worker's tasks mostly follow each other in one file
def _layout(entry: Entry, access: Access, names: tuple[tuple[int, str], ...]) -> _Layout:
    return _Layout(entry, access, dict(names))


class ParquetReader(SpanReader[StoredSource, ArrowBlock]):
    def rows_from(self, span: Span[StoredSource]) -> Iterator[ArrowBlock]:
        entry, row, size = span.source.entry, span.row, _FIRST_ROWS
        with arrow_errors(entry.url, _KIND):
            layout = _layout(entry, self.access, tuple(self.columns.read_fields.items()))
            for group in range(span.line, layout.metadata.num_row_groups):
                file = self._open_group(entry, layout, group)
                end = row + layout.metadata.row_group(group).num_rows
                for batch in file.iter_batches(size, [group], layout.columns, use_threads=False):
                    size = min(batch_rows(len(batch), batch.nbytes, len(layout.leaves)), 16 * size)
                    file.reader.set_batch_size(size)
                    yield layout.selection.block(batch, row)
                    row += len(batch)
                if row != end:
                    raise damaged(entry.url, _KIND, f"row group {group} has other rows than the footer says")

    def block_of(self, rows: ArrowBlock) -> Block:
        return rows

    def _open_group(self, entry: Entry, layout: _Layout, group: int) -> pq.ParquetFile:
        """Fetch a small row group in few requests. Stream a large one, so that it need not fit in memory."""
        if is_gcs(entry.url) and sum(c.total_compressed_size for c in layout.chunks(group)) <= _BUFFER_BYTES:
            return _open(entry, self.access, metadata=layout.metadata, pre_buffer=True)
        buffer = min(
            max(_BUFFER_BYTES // len(layout.leaves), 1 << 16), 1 << (23 if is_gcs(entry.url) else 18)
        )
        return _open(entry, self.access, metadata=layout.metadata, pre_buffer=False, buffer_size=buffer)


class ParquetInput(ColumnarInput):
    @staticmethod
    def survey_file(context: tuple[Mapping[int, str], Access], entry: Entry) -> Surveyed:
        names, access = context
        with arrow_errors(entry.url, _KIND):
            layout = _layout(entry, access, tuple(names.items()))
        groups = range(layout.metadata.num_row_groups)
        rows = np.array([layout.metadata.row_group(group).num_rows for group in groups], np.int64)
        sizes = np.array([sum(map(_size, layout.chunks(group))) for group in groups], np.int64)
        waypoints = np.stack(
            [arrays.offsets_from(sizes), arrays.offsets_from(rows), np.arange(len(rows) + 1)], 1
        )
        ranges = list(map(_range, chain(*map(layout.chunks, groups)))) if is_gcs(entry.url) else []
        file = IndexedFile(StoredSource(entry), waypoints)
        return Surveyed(file, layout.schema.names, layout.selection.absent, ranges)

    def reader(self, access: Access) -> ParquetReader:
        return ParquetReader(self.columns, access)


def _size(chunk: pq.ColumnChunkMetaData) -> int:
    """About the bytes of a column chunk in memory. An encoded value may take just a few bits."""
    return max(int(chunk.total_uncompressed_size), 8 * int(chunk.num_values))


def _range(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return start, start + chunk.total_compressed_size
