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


def example_list(examples, context=None):
    """An ExampleListWithContext: each Example as field 1, and the context as field 2."""
    fields = [(b"\x0a", row) for row in examples] + ([] if context is None else [(b"\x12", context)])
    # A BytesList has the same length prefix, after a different tag.
    return b"".join(
        tag + tf.train.BytesList(value=[serialized(row)]).SerializeToString()[1:] for tag, row in fields
    )


ROWS = st.dictionaries(st.text(), VALUES, min_size=1)


@given(st.lists(ROWS, min_size=1), st.none() | ROWS | st.just({}))
def test_an_example_list_is_never_taken_for_an_example(examples, context):
    with pytest.raises(InputError, match=r"ExampleListWithContext records \(record 7\)"):
        decode(example_list(examples, context), "shard", 7)


@pytest.mark.parametrize(
    ("examples", "context"),
    [([{"relevance": ("int64", [1])}], None), ([], {"query": ("bytes", [b"a"])}), ([{}, {}], None)],
    ids=["no context", "no examples", "no features"],
)
def test_a_sparse_example_list_is_named_too(examples, context):
    with pytest.raises(InputError, match="ExampleListWithContext"):
        decode(example_list(examples, context), "shard", 1)


@given(ROWS, st.text())
def test_a_sequence_example_is_never_taken_for_an_example_list(context, name):
    record = tf.train.SequenceExample.FromString(serialized(context))
    record.feature_lists.feature_list[name].feature.add().int64_list.value.append(1)
    with pytest.raises(InputError, match="SequenceExample"):
        decode(record.SerializeToString(), "shard", 1)
