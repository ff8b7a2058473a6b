"""JSON objects that end in their own checksum, for the records that a later run acts on."""

import msgspec

from tfr.checksum import crc32c, crc_text

_KEY = b',"seal":'


def seal(record: msgspec.Struct, context: bytes = b"") -> bytes:
    """Encode a record. Its checksum also covers `context`, so that it is valid nowhere else."""
    return _closed(msgspec.json.encode(record)[:-1], context)


def is_sealed(content: bytes, context: bytes = b"") -> bool:
    """Whether this is exactly what `seal` returned."""
    return content == _closed(content.rpartition(_KEY)[0], context)


def _closed(start: bytes, context: bytes) -> bytes:
    return b'%s%s"%s"}' % (start, _KEY, crc_text(crc32c(context + start)).encode())
