"""Parse `tf.train.Example` and `SequenceExample` records one by one, without TensorFlow."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tfr.errors import InputError
from tfr.features import Dtype

Values = tuple[Dtype, list[Any]]
Row = dict[str, Values]
Steps = list[Values | None]  # of a feature list; None for a step with no dtype

# The wire format of Example. Its map is declared as a list of entries: that is the same on the wire, and
# faster to iterate in Python. Each list is named for its dtype. `feature_lists` comes from SequenceExample.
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
message_type { name: "Steps" field { name: "steps" number: 1 type_name: "Feature" label: LABEL_REPEATED } }
message_type {
  name: "ListEntry"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "list" number: 2 type_name: "Steps" }
}
message_type {
  name: "Lists"
  field { name: "entries" number: 1 type_name: "ListEntry" label: LABEL_REPEATED }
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
_Lists = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Lists"))
_ExampleList = message_factory.GetMessageClass(_pool.FindMessageTypeByName("ExampleList"))


def decode(record: bytes, shard: str, number: int) -> Row:
    """Return the features of an Example. A feature without a dtype counts as missing, as in TensorFlow."""
    row, feature_lists = decode_sequence(record, shard, number)
    if feature_lists:
        raise InputError(
            f"{shard} holds tf.train.SequenceExample records (record {number:,}), which only `tfr inspect`, "
            "`tfr cat` and `tfr verify` read. Parse them with tf.io.parse_sequence_example."
        )
    return row


def decode_sequence(record: bytes, shard: str, number: int) -> tuple[Row, dict[str, Steps]]:
    """Return the context and the feature lists of a SequenceExample. An Example has only a context."""
    try:
        example = _Example.FromString(record)
    except DecodeError:
        raise _not_example(record, shard, number) from None
    if len(UnknownFieldSet(example)):
        raise _not_example(record, shard, number)
    feature_lists = _feature_lists(record, example) if any(example.feature_lists) else {}
    if feature_lists is None:
        raise _not_example(record, shard, number)
    row: Row = {}
    for entry in example.features.entries:
        feature = entry.feature
        if dtype := feature.WhichOneof("dtype"):
            row[entry.name] = dtype, getattr(feature, dtype).value[:]
        elif not entry.HasField("feature") and _is_example_list(record):
            raise _not_example(record, shard, number)  # without a context, it parses as names with no values
    if not row and len(UnknownFieldSet(example.features)):
        raise _not_example(record, shard, number)
    return row, feature_lists


def _feature_lists(record: bytes, example: Any) -> dict[str, Steps] | None:
    """Parse a record's second field as feature lists. Return None if it holds something else."""
    try:
        found = _Lists.FromString(b"".join(example.feature_lists))
    except DecodeError:
        return None
    if len(UnknownFieldSet(found)) or _is_example_list(record):
        return None
    return {entry.name: list(map(_values, entry.list.steps)) for entry in found.entries}


def _values(feature: Any) -> Values | None:
    dtype = feature.WhichOneof("dtype")
    return (dtype, getattr(feature, dtype).value[:]) if dtype else None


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
        f"{shard} is a shard, but record {number:,} is not a tf.train.Example: it is {what}. "
        "`tfr verify` can check such records, and `tfr SHARDS -o FOLDER` can shuffle and reshard them."
    )
