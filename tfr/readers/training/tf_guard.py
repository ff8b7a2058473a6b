"""Make a `tf.data` pipeline fail at an unknown feature, which `parse_example` would silently skip.

Only built-in TensorFlow operations are used, so the pipeline can still be serialised, and needs no GIL.
"""

from collections.abc import Iterable
from typing import Any

from google.protobuf import descriptor_pb2, text_format

from tfr.readers.columns import UNSAMPLED_HINT

# One message type parses an Example, its `Features` and their entries: only fields 1 and 2 are needed.
_SCHEMA = """
file {
  name: "tfr_fields.proto" package: "tfr"
  message_type {
    name: "Fields"
    field { name: "first" number: 1 type: TYPE_BYTES label: LABEL_REPEATED }
    field { name: "second" number: 2 type: TYPE_BYTES label: LABEL_REPEATED }
  }
}
"""
_SOURCE = b"bytes://" + text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorSet()).SerializeToString()


def refuse_others(tf: Any, records: Any, names: Iterable[str], path: str) -> Any:
    """A tensor whose evaluation fails if a batch of records has a feature that is not in `names`."""

    def fields(messages: Any, *wanted: str) -> Any:
        """Return each field's count in each message, and its values, padded with empty strings."""
        types = [tf.string] * len(wanted)
        return tf.io.decode_proto(messages, "tfr.Fields", wanted, types, descriptor_source=_SOURCE)

    def without(texts: Any, known: list[str]) -> Any:
        return tf.raw_ops.ListDiff(x=tf.reshape(texts, [-1]), y=tf.constant(known, tf.string))[0]

    def check_each_entry() -> Any:
        _, (keys, values) = fields(entries, "first", "second")
        # A name with no dtype is a missing feature.
        others = without(tf.boolean_mask(keys[..., 0], values[..., 0] != ""), known)
        message = [f"A record of {path} has the feature", others[:1], UNSAMPLED_HINT]
        with tf.control_dependencies([tf.debugging.Assert(tf.size(others) == 0, message)]):
            return tf.constant(True)

    known = list(names)
    _, [features] = fields(records, "first")
    _, [entries] = fields(features, "first")
    # Concatenated, a record's entries are one message with many names, which parses about twice as fast.
    counts, [keys] = fields(tf.strings.reduce_join(entries, -1), "first")
    padding = tf.size(keys) - tf.reduce_sum(counts)
    are_known = tf.size(without(keys, [name for name in known if name])) == padding
    return tf.cond(are_known, lambda: tf.constant(True), check_each_entry)
