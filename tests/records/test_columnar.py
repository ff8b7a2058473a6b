"""The columnar decoder agrees with TensorFlow's parser."""

import io
import struct

import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.protos import field, framed, varint
from tfr.readers.columns import as_stored, by_row
from tfr.records.block import RecordBlock
from tfr.records.columnar import decode_columns
from tfr.records.tfrecord.read import RecordReader

NAMES = {
    "": "int64",
    "n": "int64",
    "né": "int64",
    "x": "float32",
    "x/y": "float32",
    "s": "bytes",
    "sss": "bytes",
}
ITEMS = {
    "bytes": st.binary(max_size=200),
    "float32": st.floats(width=32).map(struct.Struct("<f").pack),
    "int64": st.integers(-(2**63), 2**63 - 1).map(lambda number: varint(number % 2**64)),
}


@st.composite
def entries(draw):
    name = draw(st.sampled_from(sorted(NAMES)))
    dtype = NAMES[name]
    items = draw(st.lists(ITEMS[dtype], min_size=1, max_size=1) | st.lists(ITEMS[dtype], max_size=4))
    if dtype == "bytes":
        content = b"".join(field(1, item) for item in items)
    elif draw(st.booleans()):
        content = field(1, b"".join(items))
    else:
        content = b"".join((b"\x08" if dtype == "int64" else b"\x0d") + item for item in items)
    return field(1, field(1, name.encode()) + field(2, field(list(ITEMS).index(dtype) + 1, content)))


def examples(**options):
    return st.lists(entries(), max_size=8, **options).map(lambda encoded: field(1, b"".join(encoded)))


# Names come in any order and may repeat. Two Examples end to end are one Example.
RECORDS = (
    examples(unique_by=lambda entry: entry[2:8])
    | examples()
    | st.tuples(examples(), examples()).map(b"".join)
)


def decoded(records, **options):
    (frames,) = RecordReader(io.BytesIO(framed(records)), "shard", 1 << 20).frames()
    return decode_columns(RecordBlock.of(frames, "shard"), **options)


@settings(max_examples=300)
@given(st.lists(RECORDS, min_size=1, max_size=8))
def test_it_agrees_with_tensorflow(records):
    spec = {name: tf.io.RaggedFeature(tf.as_dtype(d.replace("bytes", "string"))) for name, d in NAMES.items()}
    parsed, table = tf.io.parse_example(records, spec), decoded(records)
    present = [tf.train.Example.FromString(record).features.feature for record in records]
    for name in NAMES:
        rows = zip(parsed[name].to_list(), present, strict=True)
        expected = [values if name in features else None for values, features in rows]
        found = by_row(table.columns.get(name, {}), table.size, False, as_stored)
        assert repr(found) == repr(expected)  # so that NaN equals NaN, and -0.0 differs from 0.0


@settings(max_examples=30)
@given(st.lists(RECORDS, min_size=1, max_size=8), st.sets(st.sampled_from(sorted(NAMES))))
def test_only_the_features_to_keep_are_given(records, keep):
    assert decoded(records, keep=keep).columns.keys() == decoded(records).columns.keys() & keep
