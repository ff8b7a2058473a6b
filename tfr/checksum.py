"""CRC32C, which both TFRecord and GCS use."""

import base64
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from fastcrc import crc32

crc32c = crc32.iscsi  # crc32c(data), or crc32c(more, so_far)


def crc_text(crc: int) -> str:
    """Format a CRC as GCS and the manifest do: big-endian, in base64."""
    return base64.b64encode(crc.to_bytes(4, "big")).decode()


def crc_of(data: bytes) -> str:
    return crc_text(crc32c(data))


class Sum:
    """The running size and CRC of a stream of bytes."""

    def __init__(self, chunks: Iterable[bytes] = ()) -> None:
        self.size = self.crc = 0
        for chunk in chunks:
            self.add(chunk)

    def add(self, data: bytes | memoryview) -> None:
        self.size, self.crc = self.size + len(data), crc32c(data, self.crc)

    def extend(self, later: "Sum") -> None:
        self.size, self.crc = self.size + later.size, _shifted(self.crc, later.size) ^ later.crc

    @property
    def pair(self) -> tuple[int, str]:
        """The size and the CRC, in the manifest's format."""
        return self.size, crc_text(self.crc)


class SummedWriter:
    """Passes bytes on, and adds them to a `Sum`."""

    def __init__(self, write: Callable[[Any], object], so_far: Sum | None = None) -> None:
        self._write, self.sum = write, so_far or Sum()

    def write(self, data: bytes | memoryview) -> None:
        self._write(data)
        self.sum.add(data)


def file_sum(path: str | os.PathLike[str]) -> Sum:
    with open(path, "rb") as file:
        return Sum(iter(lambda: file.read(1 << 20), b""))


def file_crc(path: str | os.PathLike[str]) -> str:
    return crc_text(file_sum(path).crc)


def combined_crc(crcs: Sequence[int], block: int, size: int) -> int:
    """The CRC of `size` bytes, from the CRCs of their blocks. Only the last block may be short."""
    crc = 0
    for block_crc in crcs[:-1]:
        a, b, c, d = _shift_tables(block)
        crc = a[crc & 255] ^ b[crc >> 8 & 255] ^ c[crc >> 16 & 255] ^ d[crc >> 24] ^ block_crc
    return _shifted(crc, size - block * (len(crcs) - 1)) ^ crcs[-1]


def _shifted(crc: int, count: int) -> int:
    """Shift a CRC past `count` more bytes: crc(a + b) == _shifted(crc(a), len(b)) ^ crc(b)."""
    return crc and _times(crc, _power(count))


@cache
def _power(count: int) -> int:
    """The polynomial x ** (8 * count), modulo the CRC32C polynomial."""
    if count < 2:
        return 1 << 31 - 8 * count
    half = _power(count // 2)
    return _times(_times(half, half), _power(count % 2))


def _times(one: int, other: int) -> int:
    """Multiply two polynomials modulo the CRC32C polynomial. The highest bit is the constant term."""
    product = 0
    for bit in reversed(range(32)):
        product ^= other * (one >> bit & 1)
        other = other >> 1 ^ 0x82F63B78 * (other & 1)
    return product


@cache
def _shift_tables(count: int) -> list[list[int]]:
    """Lookup tables of `_shifted`, one for each of a CRC's four bytes. XOR the four results."""
    return [[_shifted(value << bits, count) for value in range(256)] for bits in (0, 8, 16, 24)]


def masked(crc: Any) -> Any:
    """Mask a CRC, or an array of CRCs, as TFRecord stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
