"""Build protobuf messages and shards by hand, in forms that no usual writer gives."""

from tfr import arrays
from tfr.records.frame import frame


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def framed(records):
    return bytes(arrays.bytes_of(frame(arrays.binary_from(records))))
