"""Read an input as framed records instead of batches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from tfr.batch import Batch, Encoded
from tfr.inputs.spans import BatchReader, Spans
from tfr.records.encode import encode_framed
from tfr.records.frame import blank_out, frame

Taken = TypeVar("Taken", contravariant=True)


class EncodedReader(Protocol[Taken]):
    """The workers' side of a `Table`. It is pickled, so it holds no open file or connection."""

    def read(self, row_range: Taken, counts: Sequence[int]) -> Iterator[Iterator[Encoded]]:
        """As `SpanReader.read`, for a place of the table's own type."""


class Encoder(NamedTuple):
    """Makes an `EncodedReader` of a `BatchReader`."""

    batches: BatchReader

    def read(self, row_range: Spans, counts: Sequence[int]) -> Iterator[Iterator[Encoded]]:
        return (map(encode_batch, batches) for batches in self.batches.read(row_range, counts))


def encode_batch(batch: Batch) -> Encoded:
    """Make a framed record of each good row, and an empty value of each bad one."""
    if batch.records is None:
        records = encode_framed(batch.features, batch.kept)
    else:
        records = blank_out(frame(batch.records), batch.kept)
    return Encoded(records, batch.tally, batch.rejects)
