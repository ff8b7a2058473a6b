"""Decompress an input file, which may have many members, and fail on any damage."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO

from tfr.errors import InputError

_SLICE_BYTES = 16 << 10  # small, because the rest of the slice is copied at the end of each member


def decompress(stream: BinaryIO, compression: str, url: str, size: int) -> Iterator[bytes]:
    """The content of a compressed stream, in chunks of about `size` bytes."""
    try:
        if compression == "gzip":
            # ISA-L is faster on one long member, but takes several times as long to start each.
            from zlib_ng import gzip_ng, zlib_ng

            damaged: Any = (gzip_ng.BadGzipFile, zlib_ng.error)
            yield from iter(partial(gzip_ng.open(stream).read, size), b"")  # type: ignore[no-untyped-call]
        else:
            make, damaged = _decompressor(compression)
            yield from _members(stream, make, size)
    except EOFError:
        raise InputError(f"{url} is truncated: its {compression} data ends early. Copy it again.") from None
    except damaged as error:
        raise InputError(
            f"{url} is damaged: {compression} says {error}. Copy or make the file again."
        ) from None


def _members(stream: BinaryIO, make: Callable[[], Any], size: int) -> Iterator[bytes]:
    """Decompress each member in turn. Python's bz2 and lzma files silently drop a damaged later member."""
    member, text = None, bytearray()
    while data := stream.read(_SLICE_BYTES):
        while data or (member and not member.needs_input):
            if member is None:
                if not (data := data.lstrip(b"\0")):  # padding
                    break
                member = make()
            text += member.decompress(data, size - len(text))
            data, member = (member.unused_data, None) if member.eof else (b"", member)
            if len(text) == size:
                yield bytes(text)
                text.clear()
    if member:
        raise EOFError
    yield bytes(text)


def _decompressor(compression: str) -> tuple[Callable[[], Any], type[Exception]]:
    """A factory for the decompressor of one member, and the error that it raises for damaged data."""
    if compression == "bzip2":
        import bz2

        return bz2.BZ2Decompressor, OSError
    if compression == "xz":
        import lzma

        return lzma.LZMADecompressor, lzma.LZMAError
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    window = zstd.DecompressionParameter.window_log_max  # by default, too small for `zstd --long=28`
    return partial(zstd.ZstdDecompressor, options={window: window.bounds()[1]}), zstd.ZstdError
