"""The same records compress to the same bytes."""

import json
import os
import platform
import subprocess
import sys
import weakref

import pytest

from tfr.records.container import WriteSettings
from tfr.records.tfrecord.write import PartWriter

ADDRESSES = 30_000
# Each compressor is mapped separately, and a filler then takes its address, so the next one moves.
COMPRESS_EVERYWHERE = f"""
import json, sys, numpy
from tfr.records.tfrecord import compress

data = memoryview(b"".join(b"abcdefgh"[n % 3 :] + str(n).encode() for n in range(200)))
compress._PIECE = len(data)  # so that the stream starts before the flush that ends it
outputs, addresses, fillers = set(), set(), []
while len(addresses) < {ADDRESSES} and len(fillers) < {4 * ADDRESSES}:
    pieces = []
    compressor = compress.Deflater(pieces.append, 1)
    compressor.add(data)
    addresses.add(id(compressor._stream) >> 16)
    size = sys.getsizeof(compressor._stream)
    compressor.flush()
    outputs.add(b"".join(pieces))
    del compressor
    fillers.append(numpy.empty(size, "uint8"))
print(json.dumps([len(addresses), len(outputs)]))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="steers glibc's allocator")
@pytest.mark.slow
def test_the_bytes_do_not_depend_on_where_the_compressor_is_in_memory():
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_TOP_PAD_": "0"}
    printed = subprocess.check_output([sys.executable, "-c", COMPRESS_EVERYWHERE], env=environment)
    assert json.loads(printed) == [ADDRESSES, 1]


def test_a_writer_and_its_buffers_are_freed_without_the_garbage_collector():
    writer = PartWriter(len, WriteSettings("GZIP", 6, 128 << 10))
    writer.end_part()
    watched = weakref.ref(writer)
    del writer
    assert watched() is None
