"""Stream the records of a TFRecord file, checking every checksum on the way.

A record is framed as: length (8 bytes), its masked CRC32C (4), the data, its masked CRC32C (4).
"""

import struct
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

from isal import igzip_lib

from tfr import native
from tfr.checksum import crc32c, crc_text, masked
from tfr.features import Compression, FoundCompression
from tfr.records.container import (
    COPY_AGAIN,
    LARGE_READ,
    BadShard,
    Damage,
    NotRecords,
    Reader,
    ShardFile,
    ShardSummary,
)
from tfr.records.frame import FOOT, FRAME_BYTES, HEAD, Frames
from tfr.signatures import kind_of

if TYPE_CHECKING:
    import zlib  # the same interface, with complete type information
else:
    from zlib_ng import zlib_ng as zlib

_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
_READ_SIZE = 1 << 16  # small, so that reading one record of a remote shard fetches little
_INFLATE_SIZE = 1 << 20  # deflate can expand a thousandfold
_MAX_RECORD = 2 << 30  # protobuf's own limit


class SeekPoint(NamedTuple):
    """A row of a shard and its offset in the file, at which reading can start."""

    row: int  # counted from 0
    offset: int
    compression: FoundCompression


class RecordReader(Reader):
    def __init__(
        self, stream: BinaryIO, name: str, read_size: int | None = None, point: SeekPoint | None = None
    ) -> None:
        """The stream must be at the shard's start, or at `point`.

        After starting at a `point`, the caller must stop at the last record: the file's trailer would be
        reported as damage.
        """
        self._stream, self._name, self._read_size = stream, name, max(read_size or _READ_SIZE, HEAD)
        self._rows = point.row if point else 0
        self._starts_mid_file = bool(point and point.offset)
        self._size = self._crc = self._expanded = self._unused = 0
        self._head = b""
        while len(self._head) < HEAD and (block := self._read()):
            self._head += block
        self.compression = point.compression if point else _detect_compression(self._head)

    def checked(self) -> ShardSummary:
        return ShardSummary(self.compression, self._rows, self._size, crc_text(self._crc))

    def expansion(self) -> float:
        return self._expanded / max(1, self._size - self._unused)

    def frames(self) -> Iterator[Frames]:
        blocks: Iterator[bytes] = chain([self._head], iter(self._read, b""))
        if self.compression != "NONE":
            blocks = self._inflate(blocks)
        pending: list[bytes] = []
        buffered, needed = 0, HEAD
        for block in blocks:
            pending.append(block)
            buffered += len(block)
            self._expanded += len(block)
            if buffered < needed:  # joining after every block would be quadratic for a huge record
                continue
            data = b"".join(pending)
            if frames := Frames(data, _find_frames(data), self._rows + 1):
                self._rows += len(frames)
                yield frames
            pending = [data[frames.offsets[-1] :]]
            buffered, needed = len(pending[0]), self._bytes_needed(pending[0])
        if buffered:
            rest = b"".join(pending)
            if not self._rows and _identify(rest) and not _starts_with_header(rest):
                raise self._header_error(rest)
            raise self._error("truncated", "the file ends inside it")

    def _bytes_needed(self, rest: bytes) -> int:
        """Return the size of the incomplete frame in `rest`. Raise if it is damaged, and not just short."""
        if len(rest) < HEAD:
            return HEAD
        if not _starts_with_header(rest):
            raise self._header_error(rest)
        length: int = _HEADER.unpack_from(rest)[0]
        if length > _MAX_RECORD:
            raise self._error("damaged", f"it claims {length:,} bytes, and a record holds up to 2 GiB")
        if len(rest) >= length + FRAME_BYTES:
            raise self._error("damaged", "its data does not match its checksum")
        return length + FRAME_BYTES

    def _read(self) -> bytes:
        block = self._stream.read(self._read_size)
        self._size += len(block)
        self._crc = crc32c(block, self._crc)
        return block

    def _inflate(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        window_bits = (
            -15 if self._starts_mid_file else 31 if self.compression == "GZIP" else 15
        )  # -15: no header
        inflater = zlib.decompressobj(window_bits)
        for block in blocks:
            while block:
                if inflater.eof:
                    self._check_member(block)
                    inflater = zlib.decompressobj(window_bits)
                before = inflater.copy()
                try:
                    inflated = inflater.decompress(block, _INFLATE_SIZE)
                except zlib.error as error:
                    # The failed call lost its output. Replaying it byte by byte finds the exact record.
                    with suppress(zlib.error):
                        yield from (before.decompress(block[i : i + 1]) for i in range(len(block)))
                    raise self._inflate_error(error) from None
                block = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                self._unused = len(block)
                yield inflated
        if not inflater.eof:
            yield inflater.flush()
        self._check_end(inflater.eof)

    def _check_member(self, rest: bytes) -> None:
        """Raise unless the bytes after the compressed data could start another gzip member."""
        if self.compression != "GZIP" or not b"\x1f\x8b".startswith(rest[:2]):
            raise self._error("damaged", f"other bytes follow the {self.compression} data", "after")

    def _check_end(self, has_end: bool) -> None:
        if not has_end:
            raise self._error("truncated", f"the {self.compression} data has no end", "after")

    def _inflate_error(self, error: Exception) -> BadShard:
        return self._error(
            "damaged", f"bad {self.compression} data ({str(error).rpartition(': ')[2]})", "after"
        )

    def _error(self, fault: Damage, cause: str, where: Literal["at", "after"] = "at") -> BadShard:
        if (
            self.compression == "ZLIB"
            and not self._rows
            and self._head[:2].isascii()
            and _is_text(self._head)
        ):
            self.compression = "NONE"  # text can look like a zlib header, as "80,..." does
            return self._header_error(self._head)
        record = self._rows + 1
        location = (
            f"after record {self._rows:,}" if where == "after" and self._rows else f"at record {record:,}"
        )
        return BadShard(self._name, fault, record, f"is {fault} {location}: {cause}. {COPY_AGAIN}")

    def _header_error(self, data: bytes) -> BadShard:
        if self._rows:
            return self._error("damaged", "its length does not match its checksum")
        if what := _identify(data):
            inside = "" if self.compression == "NONE" else f", compressed with {self.compression}"
            message = f"is not a TFRecord file: it looks like {what}{inside}."
            if what == "text":
                message += " To convert a table, run `tfr FILE -o FOLDER`."
        else:
            message = (
                "is not a TFRecord file, or is damaged at record 1: its first length field is not valid."
            )
        return NotRecords(self._name, "damaged", 1, message)


class QuickReader(RecordReader):
    """Inflates with ISA-L, which is faster. It can't rewind, so it may fail a few records early."""

    def _inflate(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        # `IgzipDecompressor` fills its output in one step. `decompressobj` retakes the GIL for many steps.
        wrapper = igzip_lib.DECOMP_GZIP if self.compression == "GZIP" else igzip_lib.DECOMP_ZLIB
        inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE if self._starts_mid_file else wrapper)
        for block in blocks:
            while block or not (inflater.needs_input or inflater.eof):
                if inflater.eof:
                    self._check_member(block)
                    inflater = igzip_lib.IgzipDecompressor(wrapper)
                try:
                    inflated = inflater.decompress(block, 8 * min(self._read_size, LARGE_READ))
                except igzip_lib.IsalError as error:  # type: ignore[misc]
                    raise self._inflate_error(error) from None
                block = inflater.unused_data if inflater.eof else b""
                yield inflated
        self._check_end(inflater.eof)


@contextmanager
def open_reader(
    reader_class: type[RecordReader],
    file: ShardFile,
    read_size: int | None = None,
    point: SeekPoint | None = None,
    end: int | None = None,
) -> Iterator[RecordReader]:
    """Open a reader of the whole shard, or of its bytes from `point` to `end`."""
    with file.open(point.offset if point else 0, end) as stream:
        yield reader_class(stream, file.name, read_size, point)


def _find_frames(data: bytes) -> memoryview:
    """Return the offsets of the frames in `data`, up to the first that is truncated or damaged."""
    if native.kernel:
        return memoryview(*native.kernel.find_frames(data)).cast("q")
    offsets, start, view = array("q", [0]), 0, memoryview(data)
    while len(data) - start >= FRAME_BYTES:
        length, crc = _HEADER.unpack_from(data, start)
        end = start + HEAD + length
        if length > _MAX_RECORD or end + FOOT > len(data) or crc != masked(crc32c(data[start : start + 8])):
            break
        if _FOOTER.unpack_from(data, end)[0] != masked(crc32c(view[start + HEAD : end])):
            break
        offsets.append(start := end + FOOT)
    return memoryview(offsets)


def _starts_with_header(data: bytes) -> bool:
    return len(data) >= HEAD and _HEADER.unpack_from(data)[1] == masked(crc32c(data[:8]))


def _detect_compression(head: bytes) -> Compression:
    # Test this first, because the length of a plain record can look like a gzip or zlib header.
    if _starts_with_header(head):
        return "NONE"
    if head.startswith(b"\x1f\x8b"):
        return "GZIP"
    if len(head) >= 2 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0:
        return "ZLIB"
    return "NONE"


def _identify(data: bytes) -> str | None:
    """Name the kind of a file that is not a shard, from its first bytes."""
    return kind_of(data) or ("text" if len(data) > 1 and _is_text(data) else None)


def _is_text(data: bytes) -> bool:
    return data.startswith((b"\xff\xfe", b"\xfe\xff")) or all(b >= 32 or b in b"\t\n\r" for b in data[:512])
