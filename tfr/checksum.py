"""CRC32C, which both TFRecord and GCS use."""

import base64
import os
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


def masked(crc: Any) -> Any:
    """Scramble a CRC, or an array of them, as TFRecord stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
