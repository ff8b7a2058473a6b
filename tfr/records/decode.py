"""Parse `tf.train.Example` records without TensorFlow."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tfr.errors import InputError
from tfr.manifest import Dtype

Values = tuple[Dtype, list[Any]]
Row = dict[str, Values]

# The wire format of Example. Its map is declared as the list of entries that it is on the wire, which
# Python walks faster; each list is named for its dtype; `feature_lists` is SequenceExample's.
# ExampleList is TF-Ranking's ExampleListWithContext, whose fields have the same numbers.
_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 type: TYPE_BYTES label: LABEL_REPEATED } }
message_type { name: "Floats" field { name: "value" number: 1 type: TYPE_FLOAT label: LABEL_REPEATED } }
message_type { name: "Ints" field { name: "value" number: 1 type: TYPE_INT64 label: LABEL_REPEATED } }
message_type {
  name: "Feature"
  oneof_decl { name: "dtype" }
  field { name: "bytes" number: 1 type_name: "Bytes" oneof_index: 0 }
  field { name: "float32" number: 2 type_name: "Floats" oneof_index: 0 }
  field { name: "int64" number: 3 type_name: "Ints" oneof_index: 0 }
}
message_type {
  name: "Entry"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "feature" number: 2 type_name: "Feature" }
}
message_type { name: "Features" field { name: "entries" number: 1 type_name: "Entry" label: LABEL_REPEATED } }
message_type {
  name: "Example"
  field { name: "features" number: 1 type_name: "Features" }
  field { name: "feature_lists" number: 2 type: TYPE_BYTES label: LABEL_REPEATED }
}
message_type {
  name: "ExampleList"
  field { name: "examples" number: 1 type_name: "Example" label: LABEL_REPEATED }
  field { name: "context" number: 2 type_name: "Example" }
}
"""
_pool = descriptor_pool.DescriptorPool()  # private, so that it can't clash with TensorFlow's
_pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
_Example = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Example"))
_ExampleList = message_factory.GetMessageClass(_pool.FindMessageTypeByName("ExampleList"))


def decode(record: bytes, shard: str, number: int) -> Row:
    """The features of a record. One without a dtype is missing, as it is for TensorFlow."""
    try:
        example = _Example.FromString(record)
    except DecodeError:
        raise _not_example(record, shard, number) from None
    if len(UnknownFieldSet(example)):
        raise _not_example(record, shard, number)
    if any(example.feature_lists):
        if _is_example_list(record):
            raise _not_example(record, shard, number)
        raise InputError(
            f"{shard} holds tf.train.SequenceExample records (record {number:,}), and tfr reads only "
            "tf.train.Example. Parse them with tf.io.parse_sequence_example; `tfr verify` can check them."
        )
    row: Row = {}
    for entry in example.features.entries:
        feature = entry.feature
        if dtype := feature.WhichOneof("dtype"):
            row[entry.name] = dtype, getattr(feature, dtype).value[:]
        elif not entry.HasField("feature") and _is_example_list(record):
            raise _not_example(record, shard, number)  # without a context, it parses as names with no values
    if not row and len(UnknownFieldSet(example.features)):
        raise _not_example(record, shard, number)
    return row


def _is_example_list(record: bytes) -> bool:
    """Whether a record parses as an ExampleListWithContext, with no field left over."""
    try:
        found = _ExampleList.FromString(record)
    except DecodeError:
        return False
    size = found.ByteSize()
    found.DiscardUnknownFields()
    return found.ByteSize() == size and not any(e.feature_lists for e in (*found.examples, found.context))


def _not_example(record: bytes, shard: str, number: int) -> InputError:
    if _is_example_list(record):
        return InputError(
            f"{shard} holds TF-Ranking's ExampleListWithContext records (record {number:,}), and tfr reads "
            "only tf.train.Example. Parse them with tensorflow_ranking.data.parse_from_example_list; "
            "`tfr verify` can check them."
        )
    what = "a TensorBoard event" if b"brain.Event:" in record[:64] else f"data that starts {record[:24]!r}"
    return InputError(
        f"{shard} is a TFRecord file, but record {number:,} is not a tf.train.Example: it is {what}. "
        "Read it with tf.data.TFRecordDataset; `tfr verify` can check it."
    )
