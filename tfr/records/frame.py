"""TFRecord framing: length, CRC of the length, the record, CRC of the record."""

import io
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfr import arrays
from tfr.arrays import Numbers
from tfr.checksum import crc32c

_HEADER = np.dtype([("length", "<u8"), ("crc", "<u4")])


def frame(records: pa.Array) -> pa.Array:
    """Each record as it stands in an uncompressed TFRecord file."""
    if not len(records):
        return records
    lengths = np.diff(arrays.offsets_of(records))
    distinct_lengths, places = arrays.distinct(lengths)
    headers = np.empty(len(records), _HEADER)
    headers["length"] = lengths
    headers["crc"] = _masked_crcs(length.to_bytes(8, "little") for length in distinct_lengths).take(places)
    footers = _masked_crcs(each(records))
    # The last argument is what Arrow puts between the others.
    return pc.binary_join_element_wise(arrays.fixed_width(headers), arrays.fixed_width(footers), records)


def each(records: pa.Array) -> Iterator[bytes]:
    """The values of a large_binary array, through a loop that runs in C."""
    return map(io.BytesIO(arrays.bytes_of(records)).read, np.diff(arrays.offsets_of(records)).tolist())


def _masked_crcs(items: Iterator[bytes]) -> Numbers:
    crcs = np.fromiter(map(crc32c, items), np.uint32)
    return (((crcs >> 15) | (crcs << 17)) + np.uint32(0xA282EAD8)).astype("<u4")
