"""The same records compress to the same bytes."""

import json
import os
import platform
import subprocess
import sys
import weakref

import pytest

from tfr.records.write import ShardWriter

ADDRESSES = 30_000
# Each compressor is mapped on its own, and a filler then takes its place, so the next one moves.
COMPRESS_EVERYWHERE = f"""
import json, sys, numpy
from tfr.records.write import Compressor

data = memoryview(b"".join(b"abcdefgh"[n % 3 :] + str(n).encode() for n in range(200)))
outputs, addresses, fillers = set(), set(), []
while len(addresses) < {ADDRESSES} and len(fillers) < {4 * ADDRESSES}:
    pieces = []
    compressor = Compressor(pieces.append, "GZIP", 1)
    addresses.add(id(compressor._stream) >> 16)
    compressor.add(data)
    compressor.finish()
    outputs.add(b"".join(pieces))
    size = sys.getsizeof(compressor._stream)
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
    writer = ShardWriter(len, len, "GZIP", 6)
    writer.finish()
    watched = weakref.ref(writer)
    del writer
    assert watched() is None
