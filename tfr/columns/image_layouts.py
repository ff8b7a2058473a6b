"""Checks of image files that TensorFlow needs and Pillow skips, as Pillow stops at the last pixel.

Each `*_oddity` function raises if the file is damaged. If the file has all its pixels, but TensorFlow may
refuse it or decode it differently from Pillow, the function returns a description of the file.
"""

import re
import struct
from contextlib import suppress
from itertools import dropwhile, takewhile

from isal import isal_zlib

from tfr.columns.base import BadValueError

_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # the markers that start a segment
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_USUAL_FRAMES = {0xC0, 0xC1, 0xC2, 0xC9, 0xCA}  # sequential or progressive, in either coding
_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
_PNG_ORDER = re.compile(rb"IHDR(PLTE)?(IDAT)+IEND")  # of the chunks that a decoder may not skip
# The first column and row of each pass of an interlaced PNG, and the steps to the next.
_PNG_PASSES = [
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
]
_TRUNCATED = "is a truncated image: its end is missing"


def jpeg_oddity(content: bytes, pixels_at: int, is_unmarked_cmyk: bool) -> str | None:
    if content.find(b"\xff\xd9", pixels_at) < 0:  # an embedded preview has an end marker too
        raise BadValueError(_TRUNCATED)
    at = 2
    while marker := _JPEG_MARKER.search(content, at, pixels_at):
        if marker[0][1] in _JPEG_FRAMES - _JPEG_USUAL_FRAMES:
            return "a lossless or hierarchical JPEG"
        at = marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2])
    return "a CMYK JPEG with no Adobe marker" if is_unmarked_cmyk else None


def gif_oddity(content: bytes, size: tuple[int, int]) -> str | None:
    def palette(flags: int) -> int:
        return 6 << (flags & 7) if flags & 128 else 0

    largest = (0, 0)  # the largest frame, which TensorFlow takes as the image size
    with suppress(IndexError, struct.error):
        at = 13 + palette(content[10])
        while content[at] in b"!,":  # an extension or a frame: a header, then blocks up to an empty one
            if content[at] == ord(","):
                width, height = struct.unpack_from("<HH", content, at + 5)
                largest = max(largest[0], width), max(largest[1], height)
                at += 9 + palette(content[at + 9])
                if not content[at + 1]:
                    raise BadValueError("is a damaged image (its codes have no bits)")
            at += 2
            while content[at]:
                at += content[at] + 1
            at += 1
        if content[at] == ord(";"):
            return None if largest == size else "a GIF that is larger than its frames"
    raise BadValueError(_TRUNCATED)


def png_oddity(content: bytes) -> str | None:
    chunks = _png_chunks(content)
    critical, header = [name for name, _ in chunks if name[:1].isupper()], chunks[0][1]
    if not (
        _PNG_ORDER.fullmatch(b"".join(critical))
        and all(name.isalpha() for name, _ in chunks)
        and (chunks[0][0], len(header), header[10:12]) == (b"IHDR", 13, bytes(2))
        and (header[9] != 3 or len(dict(chunks).get(b"PLTE", b"")) in range(3, 769, 3))
    ):
        raise BadValueError("is a damaged image (a chunk is unknown, missing or out of place)")
    width, height, bits, colours, is_interlaced = struct.unpack(">IIBBxx?", header)
    size = 0
    for left, top, across, down in _PNG_PASSES if is_interlaced else [(0, 0, 1, 1)]:
        if row := len(range(left, width, across)) * bits * _PNG_CHANNELS[colours]:
            size += len(range(top, height, down)) * (1 + (row + 7) // 8)
    # Decoders read only the first run of these chunks.
    run = takewhile(lambda chunk: chunk[0] == b"IDAT", dropwhile(lambda chunk: chunk[0] != b"IDAT", chunks))
    stream, inflater = b"".join(data for _, data in run), isal_zlib.decompressobj()
    if len(inflater.decompress(stream, 2 * size)) < size:
        raise BadValueError(_TRUNCATED)
    if not inflater.eof:
        return "a PNG whose zlib stream has no end"
    # Pillow always inflates with a 32 KiB window. TensorFlow uses the window size that the stream declares.
    return "a PNG with a small zlib window" if 256 << (stream[0] >> 4) < min(size, 1 << 15) else None


def _png_chunks(content: bytes) -> list[tuple[bytes, bytes]]:
    """The name and the data of each chunk."""
    chunks: list[tuple[bytes, bytes]] = []
    at = 8
    while not chunks or chunks[-1][0] != b"IEND":
        end = at + 8 + int.from_bytes(content[at : at + 4])
        if end + 4 > len(content):
            raise BadValueError(_TRUNCATED)
        if isal_zlib.crc32(content[at + 4 : end]) != int.from_bytes(content[end : end + 4]):
            raise BadValueError("is a damaged image (a checksum is wrong)")
        chunks.append((content[at + 4 : at + 8], content[at + 8 : end]))
        at = end + 4
    return chunks


def is_plain_bmp(content: bytes) -> bool:
    """Whether a BMP is uncompressed and has no palette, which TensorFlow assumes of every BMP."""
    start, header, width, height, _, bits, compression = struct.unpack_from("<IIiiHHI", content.ljust(34), 10)
    size = start + (width * 3 + 3) // 4 * 4 * abs(height)
    return header >= 40 and (bits, compression, len(content)) == (24, 0, size)
