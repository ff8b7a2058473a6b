import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfr import InputError
from tfr.records.decode import decode

FIELDS = {"int64": "int64_list", "float32": "float_list", "bytes": "bytes_list"}
VALUES = st.one_of(
    st.tuples(st.just("int64"), st.lists(st.integers(-(2**63), 2**63 - 1))),
    st.tuples(st.just("float32"), st.lists(st.floats(width=32, allow_nan=False))),
    st.tuples(st.just("bytes"), st.lists(st.binary())),
)


def serialized(row):
    features = {name: {FIELDS[dtype]: {"value": values}} for name, (dtype, values) in row.items()}
    return tf.train.Example(features={"feature": features}).SerializeToString()


@given(st.dictionaries(st.text(), VALUES))
def test_decodes_what_tensorflow_encodes(row):
    assert decode(serialized(row), "shard", 1) == row


def test_a_feature_without_a_dtype_is_missing():
    record = tf.train.Example(features={"feature": {"x": {}}}).SerializeToString()
    assert decode(record, "shard", 1) == {}


def test_the_last_of_two_entries_wins():
    record = serialized({"x": ("int64", [1])}) + serialized({"x": ("int64", [2])})
    assert decode(record, "shard", 1) == {"x": ("int64", [2])}


@pytest.mark.parametrize(
    ("record", "what"),
    [
        (tf.train.SequenceExample(feature_lists={"feature_list": {"x": {}}}), "SequenceExample"),
        (tf.compat.v1.Event(wall_time=1, file_version="brain.Event:2"), "TensorBoard"),
        (tf.make_tensor_proto([1, 2]), "not a tf.train.Example"),
        (b"a line of text", "a line of text"),
    ],
    ids=["sequence", "event", "tensor", "text"],
)
def test_other_records_are_named_for_what_they_are(record, what):
    with pytest.raises(InputError, match=what) as caught:
        decode(record if isinstance(record, bytes) else record.SerializeToString(), "shard", 7)
    assert "record 7" in str(caught.value)
