"""CRC32C, which both TFRecord and GCS use."""

import base64
import os
from collections.abc import Sequence
from functools import cache
from typing import Any

from fastcrc import crc32

crc32c = crc32.iscsi  # crc32c(data), or crc32c(more, so_far)


def crc_text(crc: int) -> str:
    """Spell a CRC as GCS and the manifest do: big-endian, in base64."""
    return base64.b64encode(crc.to_bytes(4, "big")).decode()


def file_crc(path: str | os.PathLike[str]) -> str:
    crc = 0
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            crc = crc32c(block, crc)
    return crc_text(crc)


def combined_crc(crcs: Sequence[int], block: int, size: int) -> int:
    """The CRC of `size` bytes, from those of their blocks. Only the last block may be short."""
    crc = 0
    for own in crcs[:-1]:
        a, b, c, d = _shift_tables(block)
        crc = a[crc & 255] ^ b[crc >> 8 & 255] ^ c[crc >> 16 & 255] ^ d[crc >> 24] ^ own
    return _shifted(crc, size - block * (len(crcs) - 1)) ^ crcs[-1]


def _shifted(crc: int, count: int) -> int:
    """What the CRC of some bytes adds, by XOR, to that of `count` bytes that follow them."""
    zeros = bytes(count)
    return crc32c(zeros, crc) ^ crc32c(zeros)


@cache
def _shift_tables(count: int) -> list[list[int]]:
    """`_shifted` for each value of each of a CRC's four bytes. It is linear, so XOR gives the rest."""
    return [[_shifted(value << bits, count) for value in range(256)] for bits in (0, 8, 16, 24)]


def masked(crc: Any) -> Any:
    """Scramble a CRC, or an array of them, as TFRecord stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
