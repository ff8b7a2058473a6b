"""Read an input as framed records instead of batches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from tfr.batch import Batch, Encoded
from tfr.inputs.spans import BatchReader, Spans
from tfr.records.encode import encode_framed
from tfr.records.frame import blank_out, frame

RowRange_contra = TypeVar("RowRange_contra", contravariant=True)


class EncodedReader(Protocol[RowRange_contra]):
    """Reads a `Table` in a worker. It is pickled, so it holds no open file or connection."""

    def read(self, row_range: RowRange_contra, counts: Sequence[int]) -> Iterator[Iterator[Encoded]]:
        """Like `SpanReader.read`, for a row range that the table's `locate` returned."""


class Encoder(NamedTuple):
    """Wraps a `BatchReader` as an `EncodedReader`."""

    batches: BatchReader

    def read(self, row_range: Spans, counts: Sequence[int]) -> Iterator[Iterator[Encoded]]:
        return (map(encode_batch, batches) for batches in self.batches.read(row_range, counts))


def encode_batch(batch: Batch) -> Encoded:
    """Make a framed record of each good row, and an empty value of each bad row."""
    if batch.records is None:
        records = encode_framed(batch.features, batch.kept)
    else:
        records = blank_out(frame(batch.records), batch.kept)
    return Encoded(records, batch.tally, batch.rejects)
