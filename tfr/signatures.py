"""Recognise a file's type by its first bytes."""

import re
from typing import Literal

COMPRESSIONS = {f"{name} data": name for name in ("gzip", "bzip2", "xz", "zstd")}  # by kind
COMPRESSION_SUFFIX = r"\.(?:gz|gzip|bz2|xz|zst|zstd)"  # a pattern
TABLES: dict[str, Literal["parquet", "arrow", "numpy"]] = {
    "a Parquet file": "parquet",
    "an Arrow file": "arrow",
    "a NumPy array": "numpy",
}

# Each signature is long enough that no text table starts with it: PAR1 alone is also the name of a gene.
_SIGNATURES = {
    "gzip data": rb"\x1f\x8b",
    "bzip2 data": rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)",
    "xz data": rb"\xfd7zXZ\x00",
    "zstd data": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "a ZIP archive or an Excel workbook": rb"PK\x03\x04",
    "an Excel workbook": rb"\xd0\xcf\x11\xe0",
    "a tar archive": rb".{257}ustar(?:\x00| {2})",
    "a Parquet file": rb"PAR1[\x00\x15]",
    "an Arrow file": rb"ARROW1\x00|\xff{4}.{3}\x00",
    "an Avro file": rb"Obj\x01",
    "an HDF5 file": rb"\x89HDF",
    "a NumPy array": rb"\x93NUMPY",
    "a PNG image": rb"\x89PNG",
    "a JPEG image": rb"\xff\xd8\xff",
    "a GIF image": rb"GIF8[79]a.{0,9}\x00",
    "a BMP image": rb"BM.{4}\x00{4}",
    "a TIFF image": rb"II\*\x00|MM\x00\*",
    "a WebP image, or a WAV or AVI file": rb"RIFF.{4}(?:WEBP|WAVE|AVI )",
    "an SQLite database": rb"SQLite format 3\x00",
    "a PDF document": rb"%PDF-\d",
    "a Git LFS pointer": rb"version https://git-lfs",
}
_EXTENSIONS = {
    "a PNG image": "png",
    "a JPEG image": "jpg",
    "a GIF image": "gif",
    "a BMP image": "bmp",
    "a TIFF image": "tiff",
    "a PDF document": "pdf",
    "a NumPy array": "npy",
    "gzip data": "gz",
}
_ANY = re.compile(b"|".join(b"(%s)" % signature for signature in _SIGNATURES.values()), re.DOTALL)


def kind_of(start: bytes) -> str | None:
    """Name a file by its first 512 bytes, as in "a Parquet file". None for text and for unknown kinds."""
    match = _ANY.match(start)
    return list(_SIGNATURES)[match.lastindex - 1] if match and match.lastindex else None


def extension_of(start: bytes) -> str | None:
    """The usual extension of an image or another common file, by its first 512 bytes."""
    kind = kind_of(start)
    if kind and start.startswith(b"RIFF"):
        return {b"WEBP": "webp", b"WAVE": "wav", b"AVI ": "avi"}[start[8:12]]
    return _EXTENSIONS.get(kind or "")


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
