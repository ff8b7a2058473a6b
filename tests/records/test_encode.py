import gzip
import zlib

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfr import arrays
from tfr.batch import Features
from tfr.records.encode import encode
from tfr.records.frame import frame
from tfr.records.write import Compressor

EDGES = [0, -1, 127, 128, 16383, 16384, 2**56, 2**63 - 1, -(2**63)]
LENGTHS = [0, 100, 120, 127, 128, 16370, 16384, 70_000]  # around each longer length prefix
SCALARS = {
    "int64_list": (pa.int64(), st.sampled_from(EDGES) | st.integers(-(2**63), 2**63 - 1)),
    "float_list": (pa.float32(), st.floats(width=32, allow_nan=False)),
    "bytes_list": (pa.large_binary(), st.binary() | st.sampled_from(LENGTHS).map(b"x".__mul__)),
}
NAMES = st.text(min_size=1, max_size=8) | st.sampled_from(LENGTHS[1:-1]).map("n".__mul__)


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 5))
    names = draw(st.lists(NAMES, min_size=1, max_size=6, unique=True))
    groups, examples = [], [tf.train.Example(features={}) for _ in range(rows)]
    while names:
        width = draw(st.integers(1, len(names)))
        own, names = names[:width], names[width:]
        kind, is_list = draw(st.sampled_from(list(SCALARS))), draw(st.booleans())
        arrow_type, value = SCALARS[kind]
        if kind == "bytes_list" and draw(st.booleans()):  # of one length, which has a path of its own
            value = st.binary(min_size=3, max_size=3)
        cell = st.lists(value, max_size=40) if is_list else value
        cell = st.none() | cell if draw(st.booleans()) else cell
        cells = [draw(cell) for _ in range(rows * width)]
        groups.append(
            Features(tuple(own), pa.array(cells, pa.large_list(arrow_type) if is_list else arrow_type))
        )
        for index, found in enumerate(cells):
            if found is not None:
                feature = tf.train.Feature(**{kind: {"value": found if is_list else [found]}})
                examples[index // width].features.feature[own[index % width]].CopyFrom(feature)
    return groups, examples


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
    compressor = Compressor(pieces.append, compression, level)
    for block in blocks:
        compressor.add(block)
    compressor.finish()
    return pieces


@pytest.mark.parametrize("level", range(1, 10))
def test_compressed_bytes_do_not_depend_on_how_blocks_are_cut(level):
    data = memoryview(np.random.default_rng(0).zipf(1.5, 1_200_000).astype(np.uint8).tobytes())
    whole = b"".join(compress([data], "GZIP", level))
    assert b"".join(compress([data[:7], data[7:1_100_000], data[1_100_000:]], "GZIP", level)) == whole
    assert gzip.decompress(whole) == data


def test_a_shard_is_one_gzip_member_with_no_time_stamp():
    shard = b"".join(compress([memoryview(b"a" * 3_000_000)], "GZIP", 2))
    member = zlib.decompressobj(31)
    assert (len(member.decompress(shard)), member.unused_data, shard[4:8]) == (3_000_000, b"", bytes(4))
