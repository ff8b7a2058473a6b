"""Read any input file as chunks of UTF-8, whatever its compression and encoding."""

import codecs
from collections.abc import Iterator

import msgspec

from tfr.checksum import Sum
from tfr.errors import InputError
from tfr.inputs.compressed import decompress
from tfr.inputs.encodings import BOMS, guess_encoding, not_utf8, to_utf8, wide_encoding
from tfr.signatures import COMPRESSIONS, TABLES, kind_of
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
    """Detect compression and encoding from a file's first bytes. A byte-order mark overrides `encoding`."""
    start = next(read_stored(entry, access, 0, 512), b"")
    compression = COMPRESSIONS.get(kind_of(start) or "")
    if compression:
        start = next(read_text(TextFile(entry, compression), access, size=512), b"")
    if kind := kind_of(start):
        file_type = None if compression else TABLES.get(kind)
        remedy = (
            f"Pass `-m {file_type}`, or set convert.file_type"
            if file_type
            else "Unpack it, or save it as CSV"
        )
        raise InputError(f"{entry.url} is {kind}, not text. {remedy}.")
    for bom, bom_encoding in BOMS.items():
        if start.startswith(bom):
            return TextFile(entry, compression, bom_encoding, len(bom))
    name = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
    if not encoding and wide_encoding(start):
        raise not_utf8(entry.url, 1, start)
    if name in ("utf-16", "utf-32"):  # these names don't give the byte order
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
    file: TextFile,
    access: Access,
    start: int = 0,
    end: int | None = None,
    size: int = CHUNK_BYTES,
    *,
    unpacked: Sum | None = None,
) -> Iterator[bytes]:
    """The text between two offsets, which count UTF-8 bytes after any byte-order mark.

    If the file is compressed, all decompressed bytes are added to the checksum `unpacked`.
    """
    if file.seekable:
        return read_stored(
            file.entry, access, file.bom + start, None if end is None else file.bom + end, size
        )
    if file.compression:
        chunks = _decompressed(file.entry, file.compression, access, size, unpacked)
    else:
        chunks = read_stored(file.entry, access, size=max(size // 4, 1 << 14))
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


def decompressed_sum(access: Access, entry: Entry) -> tuple[int, str] | None:
    """The size and CRC32C of a file's content, if it is compressed."""
    compression = COMPRESSIONS.get(kind_of(next(read_stored(entry, access, 0, 512), b"")) or "")
    return Sum(_decompressed(entry, compression, access, CHUNK_BYTES)).pair if compression else None


def _decompressed(
    entry: Entry, compression: str, access: Access, size: int, checksum: Sum | None = None
) -> Iterator[bytes]:
    with store_for(entry.url, access).open(entry) as stream:
        for chunk in decompress(stream, compression, entry.url, size):
            if checksum:
                checksum.add(chunk)
            yield chunk
