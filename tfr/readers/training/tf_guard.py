"""Make a `tf.data` pipeline fail at a feature that it would pass over, as `parse_example` does.

Only TensorFlow's own operations are used, so the pipeline can still be serialised, and needs no GIL.
"""

from collections.abc import Iterable
from typing import Any

from google.protobuf import descriptor_pb2, text_format

from tfr.readers.columns import UNSAMPLED

# An Example, its features and each entry of those all have what is needed here in their first two fields.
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
        """How often each message has each field, and the contents of those, padded with empty texts."""
        types = [tf.string] * len(wanted)
        return tf.io.decode_proto(messages, "tfr.Fields", wanted, types, descriptor_source=_SOURCE)

    def without(texts: Any, known: list[str]) -> Any:
        return tf.raw_ops.ListDiff(x=tf.reshape(texts, [-1]), y=tf.constant(known, tf.string))[0]

    def look_closely() -> Any:
        _, (keys, values) = fields(entries, "first", "second")
        # A name with no dtype is a missing feature.
        others = without(tf.boolean_mask(keys[..., 0], values[..., 0] != ""), known)
        message = [f"A record of {path} has the feature", others[:1], UNSAMPLED]
        with tf.control_dependencies([tf.debugging.Assert(tf.size(others) == 0, message)]):
            return tf.constant(True)

    known = list(names)
    _, [features] = fields(records, "first")
    _, [entries] = fields(features, "first")
    # End to end, a record's entries are one message with many names, which parses about twice as fast.
    counts, [keys] = fields(tf.strings.reduce_join(entries, -1), "first")
    padding = tf.size(keys) - tf.reduce_sum(counts)
    are_known = tf.size(without(keys, [name for name in known if name])) == padding
    return tf.cond(are_known, lambda: tf.constant(True), look_closely)
