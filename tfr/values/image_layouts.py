"""What TensorFlow asks of an image file and Pillow doesn't, which stops reading at the last pixel."""

import struct
from contextlib import suppress

from isal import isal_zlib

_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
_PNG_CRITICAL = {b"IHDR", b"PLTE", b"IDAT", b"IEND"}
_TRUNCATED = "is a truncated image: its end is missing"


def jpeg_fault(content: bytes, pixels_at: int) -> str | None:
    """A preview before the pixels has an end mark of its own."""
    return _TRUNCATED if content.find(b"\xff\xd9", pixels_at) < 0 else None


def gif_fault(content: bytes) -> str | None:
    def palette(flags: int) -> int:
        return 6 << (flags & 7) if flags & 128 else 0

    with suppress(IndexError):
        at = 13 + palette(content[10])
        while content[at] in b"!,":  # an extension or a frame: a head, and blocks up to an empty one
            at += 2 if content[at] == ord("!") else 11 + palette(content[at + 9])
            while content[at]:
                at += content[at] + 1
            at += 1
        if content[at] == ord(";"):
            return None
    return _TRUNCATED


def png_fault(content: bytes) -> str | None:
    chunks: dict[bytes, list[bytes]] = {}
    at = 8
    while b"IEND" not in chunks:
        end = at + 8 + int.from_bytes(content[at : at + 4])
        if end + 4 > len(content):
            return _TRUNCATED
        if isal_zlib.crc32(content[at + 4 : end]) != int.from_bytes(content[end : end + 4]):
            return "is a damaged image (a checksum is wrong)"
        chunks.setdefault(content[at + 4 : at + 8], []).append(content[at + 8 : end])
        at = end + 4
    width, height, bits, colours = struct.unpack_from(">IIBB", chunks[b"IHDR"][0])
    critical = {name for name in chunks if name[:1].isupper()}
    if critical - _PNG_CRITICAL or (colours == 3 and b"PLTE" not in critical):
        return "is a damaged image (a chunk is unknown or missing)"
    least = height * (1 + (width * bits * _PNG_CHANNELS[colours] + 7) // 8)
    pixels = isal_zlib.decompressobj().decompress(b"".join(chunks.get(b"IDAT", ())), least)
    return _TRUNCATED if len(pixels) < least else None


def is_plain_bmp(content: bytes) -> bool:
    """TensorFlow takes every BMP for uncompressed and without a palette."""
    start, header, width, height, _, bits, compression = struct.unpack_from("<IIiiHHI", content.ljust(34), 10)
    size = start + (width * 3 + 3) // 4 * 4 * abs(height)
    return header >= 40 and (bits, compression, len(content)) == (24, 0, size)
