"""TFRecord framing: length, CRC of the length, the record, CRC of the record."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tfr import arrays, native
from tfr.arrays import Mask, Numbers, pc
from tfr.checksum import crc32c, masked

HEAD, FOOT = 12, 4
FRAME_BYTES = HEAD + FOOT
_HEADER = np.dtype([("length", "<u8"), ("crc", "<u4")])
_CRC_OF_ZERO = crc32c(bytes(8))


@dataclass(frozen=True)
class Frames:
    """Consecutive records of a shard, with their framing. Their checksums have been verified."""

    data: bytes
    offsets: memoryview  # int64s: where each frame starts in `data`, and where the last ends
    first: int  # the number of the first record, counted from 1

    @classmethod
    def of(cls, frames: pa.Array, first: int) -> "Frames":
        offsets = arrays.offsets_of(frames)
        return cls(bytes(arrays.bytes_of(frames)), (offsets - offsets[0]).data, first)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[bytes]:
        return (self.data[start + HEAD : end - FOOT] for start, end in pairwise(self.offsets))

    def between(self, start: int, stop: int) -> "Frames":
        return Frames(self.data, self.offsets[start : stop + 1], self.first + start)

    def record(self, row: int) -> bytes:
        return self.data[self.offsets[row] + HEAD : self.offsets[row + 1] - FOOT]


def unframed(frame: bytes) -> bytes:
    return frame[HEAD:-FOOT]


def records_in(frames: pa.Array) -> list[bytes]:
    """Return the records without their framing. Empty values are skipped."""
    block = Frames.of(frames, 1)
    data = block.data
    return [data[start + HEAD : end - FOOT] for start, end in pairwise(block.offsets.tolist()) if start < end]


def frame(records: pa.Array) -> pa.Array:
    """Add the framing that each record has in an uncompressed TFRecord file."""
    if not len(records):
        return records
    if native.kernel:
        return arrays.from_buffers(native.kernel.frame_records(arrays.buffers_of(records)))
    lengths = np.diff(arrays.offsets_of(records))
    headers = np.empty(len(records), _HEADER)
    headers["length"] = lengths
    headers["crc"] = masked(_crcs_of_lengths(lengths))
    footers = masked(np.fromiter(map(crc32c, arrays.each(records)), np.uint32, len(records))).astype("<u4")
    # Arrow takes the last argument as the separator, so each record lands between its header and footer.
    return pc.binary_join_element_wise(arrays.fixed_width(headers), arrays.fixed_width(footers), records)


def checksums(values: pa.Array) -> Numbers:
    """Return the masked CRC32C of each value, by framing it: the kernel computes CRCs only for frames."""
    offsets, data = arrays.buffers_of(frame(values))
    at_each_byte: Numbers = np.ndarray(offsets[-1] - FOOT + 1, "<u4", data, strides=(1,))
    crcs: Numbers = at_each_byte[offsets[1:] - FOOT]
    return crcs


def blank_out(records: pa.Array, kept: Mask) -> pa.Array:
    """Replace each record that is not kept with an empty value."""
    if kept.all():
        return records
    lengths = np.diff(arrays.offsets_of(records)) * kept
    data = arrays.bytes_of(records.filter(arrays.to_arrow(kept)))
    return arrays.binary(arrays.offsets_from(lengths), data)


def _crcs_of_lengths(lengths: Numbers) -> Numbers:
    """Return the CRC of each length's eight bytes. CRCs are linear, so each byte is one table lookup."""
    crcs = np.full(len(lengths), _CRC_OF_ZERO, np.uint32)
    for position in range((int(lengths.max()).bit_length() + 7) // 8):
        crcs ^= _byte_table(position).take(lengths >> 8 * position & 0xFF)
    return crcs


@cache
def _byte_table(position: int) -> Numbers:
    crcs = [crc32c((byte << 8 * position).to_bytes(8, "little")) for byte in range(256)]
    return np.array(crcs, np.uint32) ^ np.uint32(_CRC_OF_ZERO)
