"""CRC32C, which both TFRecord and GCS use."""

import base64
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from fastcrc import crc32

crc32c = crc32.iscsi  # crc32c(data), or crc32c(more, so_far)


def crc_text(crc: int) -> str:
    """Spell a CRC as GCS and the manifest do: big-endian, in base64."""
    return base64.b64encode(crc.to_bytes(4, "big")).decode()


class Sum:
    """The size and the CRC of the bytes that it has seen."""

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
        """As a manifest has them."""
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
    """The CRC of `size` bytes, from those of their blocks. Only the last block may be short."""
    crc = 0
    for own in crcs[:-1]:
        a, b, c, d = _shift_tables(block)
        crc = a[crc & 255] ^ b[crc >> 8 & 255] ^ c[crc >> 16 & 255] ^ d[crc >> 24] ^ own
    return _shifted(crc, size - block * (len(crcs) - 1)) ^ crcs[-1]


def _shifted(crc: int, count: int) -> int:
    """What the CRC of some bytes adds, by XOR, to that of `count` bytes that follow them."""
    return crc and _times(crc, _power(count))


@cache
def _power(count: int) -> int:
    """The polynomial x to the power of the bits in `count` bytes."""
    if count < 2:
        return 1 << 31 - 8 * count
    half = _power(count // 2)
    return _times(_times(half, half), _power(count % 2))


def _times(one: int, other: int) -> int:
    """Multiply two polynomials modulo that of CRC32C. The highest bit is the constant term."""
    product = 0
    for bit in reversed(range(32)):
        product ^= other * (one >> bit & 1)
        other = other >> 1 ^ 0x82F63B78 * (other & 1)
    return product


@cache
def _shift_tables(count: int) -> list[list[int]]:
    """`_shifted` for each value of each of a CRC's four bytes. It is linear, so XOR gives the rest."""
    return [[_shifted(value << bits, count) for value in range(256)] for bits in (0, 8, 16, 24)]


def masked(crc: Any) -> Any:
    """Scramble a CRC, or an array of them, as TFRecord stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
