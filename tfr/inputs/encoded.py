"""Read an input as framed records instead of batches."""

from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple

import numpy as np

from tfr import arrays
from tfr.batch import Batch, Encoded
from tfr.inputs.base import BatchReader, Place, Reader
from tfr.records.encode import encode
from tfr.records.frame import frame

EncodedReader = Reader[Place, Encoded]


class Encoder(NamedTuple, Generic[Place]):
    """Makes an `EncodedReader` of a `BatchReader`."""

    batches: BatchReader[Place]

    def read(self, place: Place, counts: Sequence[int]) -> Iterator[Iterator[Encoded]]:
        return (map(encode_batch, batches) for batches in self.batches.read(place, counts))


def encode_batch(batch: Batch) -> Encoded:
    """Make a framed record of each good row, and an empty value of each bad one."""
    records = frame(encode(batch.features, len(batch.kept)) if batch.records is None else batch.records)
    if batch.rejects:
        lengths = np.diff(arrays.offsets_of(records)) * batch.kept
        kept = records.filter(arrays.to_arrow(batch.kept))
        records = arrays.binary(arrays.offsets_from(lengths), arrays.bytes_of(kept))
    return Encoded(records, batch.tally, batch.rejects)
