"""Parquet files as the input of a run. Reading can start at any row group, and streams its pages."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfr import arrays
from tfr.columns.typed.layouts import bytes_in
from tfr.columns.typed.paths import FieldNames, first_step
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
from tfr.storage import Access, Entry, is_remote

_KIND = "Parquet"
_BUFFER_BYTES = 16 << 20  # shared among the columns that are read
_FIRST_ROWS = 16  # in the first batch, which measures the rows: dictionary encoding hides their size


def _open(entry: Entry, access: Access, **options: object) -> pq.ParquetFile:
    # As nanoseconds, Spark's times would overflow after the year 2262.
    return pq.ParquetFile(
        StoredFile(entry, access),
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        **options,
    )


class _Layout:
    """What a file's footer says about the columns that are read."""

    def __init__(self, entry: Entry, access: Access, names: Mapping[int, str]) -> None:
        file = _open(entry, access)
        self.metadata, self.schema = file.metadata, file.schema_arrow
        counts = [self.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        self.firsts = arrays.offsets_from(np.array(counts, np.int64))  # each group's first row, and the end
        self.selection = Selection(entry.url, self.schema, names)
        read = [self._column(*step) for step in self.selection.steps.values()]
        self.columns = read or self.schema.names[:1]
        paths = {*self.columns}
        self.leaves = [n for n in range(len(file.schema)) if first_step(paths, file.schema.column(n).path)]

    def _column(self, name: str, rest: str | None) -> str:
        """The path of the smallest part of a column that has to be read. Arrow can pick struct fields."""
        kind = self.schema.field(name).type
        while rest and pa.types.is_struct(kind) and (step := first_step(FieldNames(kind), rest)):
            name, rest, kind = f"{name}.{step[0]}", step[1], kind.field(step[0]).type
        return name

    def chunks(self, group: int) -> Iterator[pq.ColumnChunkMetaData]:
        return map(self.metadata.row_group(group).column, self.leaves)


@lru_cache(maxsize=1)  # a worker's tasks mostly follow each other in one file
def _layout(entry: Entry, access: Access, names: tuple[tuple[int, str], ...]) -> _Layout:
    return _Layout(entry, access, dict(names))


class ParquetReader(ColumnarReader):
    @classmethod
    def blocks(
        cls, span: Span[StoredSource], names: Mapping[int, str], access: Access
    ) -> Iterator[ArrowBlock]:
        entry = span.source.entry
        with arrow_errors(entry.url, _KIND):
            layout = _layout(entry, access, tuple(names.items()))
            yield from layout.selection.blocks(cls._batches(span, layout, access), span.row)

    @classmethod
    def _batches(cls, span: Span[StoredSource], layout: _Layout, access: Access) -> Iterator[pa.RecordBatch]:
        entry, wanted = span.source.entry, span.skip + span.rows
        groups = range(span.line, layout.firsts.searchsorted(min(span.row + wanted, layout.firsts[-1])))
        sizes = np.array([sum(chunk.total_compressed_size for chunk in layout.chunks(g)) for g in groups])
        size = _FIRST_ROWS
        for part in arrays.slices_within(sizes, _BUFFER_BYTES):
            run = groups[part]
            file = cls._open_run(entry, layout, sizes[part].sum(), access)
            left = layout.firsts[run.stop] - layout.firsts[run.start]
            for batch in file.iter_batches(size, list(run), layout.columns, use_threads=False):
                size = min(batch_rows(len(batch), bytes_in(batch), len(layout.leaves)), 16 * size)
                left, wanted = left - len(batch), wanted - len(batch)
                file.reader.set_batch_size(max(min(size, wanted), 1))
                yield batch
                if wanted <= 0:
                    return
            if left:
                raise damaged(entry.url, _KIND, "its footer gives a different number of rows")

    @staticmethod
    def _open_run(entry: Entry, layout: _Layout, size: int, access: Access) -> pq.ParquetFile:
        """Fetch small row groups in few requests. Stream a large one, so that it need not fit in memory."""
        if is_remote(entry.url) and size <= _BUFFER_BYTES:
            return _open(entry, access, metadata=layout.metadata, pre_buffer=True)
        most = 8 << 20 if is_remote(entry.url) else 256 << 10
        buffer = min(max(_BUFFER_BYTES // len(layout.leaves), 64 << 10), most)
        return _open(entry, access, metadata=layout.metadata, pre_buffer=False, buffer_size=buffer)


class ParquetInput(ColumnarInput):
    reader = ParquetReader

    @staticmethod
    def schema_of(entry: Entry, access: Access) -> pa.Schema:
        with arrow_errors(entry.url, _KIND):
            file = _open(entry, access)
            return without_stale_index(file.schema_arrow, lambda: file.metadata.num_rows)

    @staticmethod
    def survey_file(context: tuple[Mapping[int, str], Access], entry: Entry) -> Surveyed:
        names, access = context
        with arrow_errors(entry.url, _KIND):
            layout = _layout(entry, access, tuple(names.items()))
        layout.selection.check(layout.metadata.num_rows)
        groups = range(layout.metadata.num_row_groups)
        sizes = np.array([sum(map(_size, layout.chunks(group))) for group in groups], np.int64)
        seek_points = np.stack([arrays.offsets_from(sizes), layout.firsts, np.arange(len(layout.firsts))], 1)
        ranges = list(map(_range, chain(*map(layout.chunks, groups)))) if is_remote(entry.url) else []
        file = IndexedFile(StoredSource(entry), seek_points)
        return Surveyed(file, layout.schema, layout.selection.absent, ranges)


def _size(chunk: pq.ColumnChunkMetaData) -> int:
    """About the bytes of a column chunk in memory. An encoded value may take just a few bits."""
    return max(int(chunk.total_uncompressed_size), 8 * int(chunk.num_values))


def _range(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return start, start + chunk.total_compressed_size
