"""Spool a stream of record batches from Python, so that it can be read like an Arrow file."""

from typing import Any, BinaryIO

import pyarrow as pa

from tfr.columns.typed.layouts import bytes_in, plain
from tfr.errors import InputError, UsageError
from tfr.inputs.arrow.annotations import plain_schema, without_stale_index
from tfr.inputs.arrow.columnar import batch_rows
from tfr.inputs.spool import Spool
from tfr.storage import Entry


def spool_stream(data: Any, name: str, spool: Spool, annotated: bool) -> tuple[Entry, pa.Schema]:
    """Spool any object with `__arrow_c_stream__`, a few megabytes at a time.

    Return the file and the data's original schema. Unless `annotated`, the metadata of pandas and Hugging
    Face is dropped from the schema.
    """
    try:
        reader = pa.RecordBatchReader.from_stream(data)
    except pa.ArrowException as error:
        raise UsageError(
            f"This {type(data).__name__} is a single column and not a table, or has a type that Arrow "
            f"lacks: {error}"
        ) from None
    original = reader.schema
    if not annotated:
        original = pa.schema(
            [(field.name, getattr(field.type, "storage_type", field.type)) for field in original]
        )
    # Use plain types. Otherwise each slice would carry a whole dictionary, or all bytes of a view.
    schema = plain_schema(original)
    rows = 0

    def fill(file: BinaryIO) -> None:
        nonlocal rows
        with pa.ipc.new_stream(file, schema) as writer:
            while (batch := _next_batch(reader)) is not None:
                rows, step = rows + len(batch), batch_rows(len(batch), bytes_in(batch), len(schema))
                for start in range(0, len(batch), step):
                    columns = batch[start : start + step].columns
                    writer.write(pa.record_batch(list(map(plain, columns)), schema))

    return spool.write(name, fill), without_stale_index(original, lambda: rows)


def _next_batch(reader: pa.RecordBatchReader) -> pa.RecordBatch | None:
    try:
        return next(reader, None)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The data's stream failed, and nothing was written: {error}") from error
