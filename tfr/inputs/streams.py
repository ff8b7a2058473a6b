"""Read any input file as chunks of UTF-8, whatever its compression and encoding."""

import codecs
import sys
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from tfr.errors import InputError
from tfr.inputs.encodings import BOMS, guess_encoding, not_utf8, to_utf8, wide_encoding
from tfr.signatures import COMPRESSIONS, kind_of
from tfr.storage import Access, Entry, store_for
from tfr.storage.store import changed

CHUNK_BYTES = 1 << 20


class TextFile(msgspec.Struct, frozen=True):
    entry: Entry
    compression: str | None = None
    encoding: str = "utf-8"
    bom: int = 0  # bytes

    @property
    def url(self) -> str:
        return self.entry.url

    @property
    def seekable(self) -> bool:
        """Whether reading can start at an offset without decoding all that comes before it."""
        return not self.compression and self.encoding == "utf-8"


def identify(entry: Entry, access: Access, encoding: str | None) -> TextFile:
    """Tell compression and encoding from a file's first bytes. A byte-order mark wins over `encoding`."""
    start = next(read_stored(entry, access, 0, 512), b"")
    compression = COMPRESSIONS.get(kind_of(start) or "")
    if compression:
        start = next(read_text(TextFile(entry, compression), access, size=512), b"")
    if kind := kind_of(start):
        raise InputError(f"{entry.url} is {kind}, not text. Unpack it, or save it as CSV.")
    for bom, marked in BOMS.items():
        if start.startswith(bom):
            return TextFile(entry, compression, marked, len(bom))
    name = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
    if not encoding and wide_encoding(start):
        raise not_utf8(entry.url, 1, start)
    if name in ("utf-16", "utf-32"):  # these names leave the byte order open
        name += "-be" if guess_encoding(start) == f"{name}-be" else "-le"
    return TextFile(entry, compression, name)


def read_stored(
    entry: Entry, access: Access, start: int = 0, end: int | None = None, size: int = CHUNK_BYTES
) -> Iterator[bytes]:
    end = entry.size if end is None else min(end, entry.size)
    if start >= end:
        return
    with store_for(entry.url, access).open(entry, start, end) as stream:
        while start < end:
            chunk = stream.read(min(size, end - start))
            if not chunk:
                raise changed(entry.url)
            start += len(chunk)
            yield chunk


def read_text(
    file: TextFile, access: Access, start: int = 0, end: int | None = None, size: int = CHUNK_BYTES
) -> Iterator[bytes]:
    """The text between two offsets, which count UTF-8 bytes after any byte-order mark."""
    if file.seekable:
        return read_stored(
            file.entry, access, file.bom + start, None if end is None else file.bom + end, size
        )
    chunks = read_stored(file.entry, access, size=max(size // 4, 1 << 14))
    if file.compression:
        chunks = _decompress(chunks, file, size)
    chunks = _between(chunks, file.bom, None)
    if file.encoding != "utf-8":
        chunks = to_utf8(chunks, file.encoding, file.url)
    return _between(chunks, start, end)


def _between(chunks: Iterator[bytes], start: int, end: int | None) -> Iterator[bytes]:
    offset = 0
    for chunk in chunks:
        if part := chunk[max(start - offset, 0) : None if end is None else end - offset]:
            yield part
        offset += len(chunk)
        if end is not None and offset >= end:
            return


def _decompress(chunks: Iterator[bytes], file: TextFile, size: int) -> Iterator[bytes]:
    """Read member after member. Python's own bz2 and lzma files drop a damaged later member in silence."""
    make, damaged = _decompressor(file.compression)
    member = None
    for data in chunks:
        while data or (member and not member.needs_input):
            if member is None:
                if not (data := data.lstrip(b"\0")):  # padding
                    break
                member = make()
            try:
                text = member.decompress(data, size)
            except damaged as error:
                raise InputError(
                    f"{file.url} is damaged: {file.compression} says {error}. Copy or make the file again."
                ) from None
            data, member = (member.unused_data, None) if member.eof else (b"", member)
            yield text
    if member:
        raise InputError(f"{file.url} is truncated: its {file.compression} data ends early. Copy it again.")


def _decompressor(compression: str | None) -> tuple[Callable[[], Any], Any]:
    if compression == "gzip":
        from isal import igzip_lib

        return lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP), igzip_lib.IsalError
    if compression == "bzip2":
        import bz2

        return bz2.BZ2Decompressor, OSError
    if compression == "xz":
        import lzma

        return lambda: lzma.LZMADecompressor(memlimit=1 << 30), lzma.LZMAError
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdDecompressor, zstd.ZstdError
