"""Read an input as framed records instead of batches."""

from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple

from tfr.batch import Batch, Encoded
from tfr.inputs.base import BatchReader, Place, Reader
from tfr.records.encode import encode_framed
from tfr.records.frame import blank_out, frame

EncodedReader = Reader[Place, Encoded]


class Encoder(NamedTuple, Generic[Place]):
    """Makes an `EncodedReader` of a `BatchReader`."""

    batches: BatchReader[Place]

    def read(self, place: Place, counts: Sequence[int]) -> Iterator[Iterator[Encoded]]:
        return (map(encode_batch, batches) for batches in self.batches.read(place, counts))


def encode_batch(batch: Batch) -> Encoded:
    """Make a framed record of each good row, and an empty value of each bad one."""
    if batch.records is None:
        records = encode_framed(batch.features, batch.kept)
    else:
        records = blank_out(frame(batch.records), batch.kept)
    return Encoded(records, batch.tally, batch.rejects)
