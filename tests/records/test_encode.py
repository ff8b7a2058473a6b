import gzip
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings

from tests.support.features import tables
from tfr import arrays
from tfr.records.container import WriteSettings
from tfr.records.encode import encode
from tfr.records.frame import frame
from tfr.records.tfrecord.write import PartWriter


@settings(max_examples=300)
@given(tables())
def test_records_equal_tensorflows_at_the_same_length(table):
    groups, examples = table
    records = encode(groups, len(examples)).to_pylist()
    assert [tf.train.Example.FromString(record) for record in records] == examples
    assert list(map(len, records)) == [example.ByteSize() for example in examples]


def test_framing_is_tensorflows(tmp_path):
    records = [b"", b"a", b"b" * 300, b"a", b"c" * 100_000]
    with tf.io.TFRecordWriter(str(tmp_path / "theirs")) as writer:
        for record in records:
            writer.write(record)
    assert arrays.bytes_of(frame(arrays.binary_from(records))) == (tmp_path / "theirs").read_bytes()


def compress(blocks, compression, level):
    pieces = []
    writer = PartWriter(pieces.append, WriteSettings(compression, level))
    for block in blocks:
        writer.add(arrays.binary_from([block]))
    writer.end_part()
    writer.finish()
    return pieces


@pytest.mark.parametrize("level", range(1, 10))
def test_compressed_bytes_do_not_depend_on_how_blocks_are_cut(level):
    data = memoryview(np.random.default_rng(0).zipf(1.5, 1_200_000).astype(np.uint8).tobytes())
    whole = b"".join(compress([data], "GZIP", level))
    assert b"".join(compress([data[:7], data[7:1_100_000], data[1_100_000:]], "GZIP", level)) == whole
    assert gzip.decompress(whole) == data


@pytest.mark.parametrize("level", [2, 6])
@pytest.mark.parametrize("size", [0, 5, 3_000_000, 16 << 20, 20_000_000])
def test_a_shard_is_one_gzip_member_with_no_time_stamp(level, size):
    data = memoryview(b"a" * size)
    shard = b"".join(compress([data], "GZIP", level))
    member = zlib.decompressobj(31)
    assert (member.decompress(shard) == data, member.eof, member.unused_data) == (True, True, b"")
    assert shard[4:8] == bytes(4)
    assert b"".join(compress([data[:7], data[7:]], "GZIP", level)) == shard


def test_level_6_holds_no_more_than_16_mib():
    pieces, block = [], arrays.binary_from([np.random.default_rng(0).bytes(1 << 20)])
    writer = PartWriter(pieces.append, WriteSettings("GZIP", 6))
    for added in range(1, 21):
        writer.add(block)
        assert added - sum(map(len, pieces)) / 2**20 < 16


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_other_programs_read_a_shard_of_level_6(compression):
    records = [b"%d" % number * (number % 50) for number in range(20_000)]
    data = arrays.bytes_of(frame(arrays.binary_from(records)))
    Path("shard").write_bytes(b"".join(compress([data], compression, 6)))
    assert [record.numpy() for record in tf.data.TFRecordDataset("shard", compression)] == records
    if compression == "GZIP":
        assert subprocess.check_output(["gzip", "-dc", "shard"]) == data
        assert pa.input_stream("shard", "gzip").read() == data
