"""Generate the Python code that tells TensorFlow how to parse a dataset."""

from collections.abc import Callable, Iterator

from tfr.readers.columns import MIXED
from tfr.readers.spec import TF_DTYPES, Rule, Schema, rule_for


def spec_source(schema: Schema, lists: Schema) -> str:
    """Define `feature_spec`, and `sequence_spec` if there are feature lists."""
    lines = list(_definition("feature_spec", schema, _fixed))
    if lists.features:
        lines += _definition("sequence_spec", lists, _fixed_steps)
        lines.append("# tf.io.parse_sequence_example(records, feature_spec, sequence_spec)")
    return "\n".join(lines)


def _definition(variable: str, schema: Schema, fixed: Callable[[str, Rule], str]) -> Iterator[str]:
    yield f"{variable} = {{"
    for name, feature in schema.features.items():
        if feature.type == MIXED:
            yield f"    # {name!r} has mixed dtypes"
            continue
        rule = rule_for(feature, schema).stored
        dtype = f"tf.{TF_DTYPES[rule.dtype]}"
        ragged = f"RaggedFeature({dtype}, row_splits_dtype=tf.int64)"
        raw = f"  # {feature.dtype} {list(feature.shape or ())}, for tf.io.decode_raw" if feature.raw else ""
        yield f"    {name!r}: tf.io.{ragged if rule.shape is None else fixed(dtype, rule)},{raw}"
    yield "}"


def _fixed(dtype: str, rule: Rule) -> str:
    nan = f"[float('nan')] * {rule.shape[0]}" if rule.shape else "float('nan')"
    if isinstance(rule.default, bytes):  # the bytes of a NaN, repeated
        size = (rule.default * 2).index(rule.default, 1)
        nan = f"{rule.default[:size]!r} * {len(rule.default) // size}"
    default = "" if rule.default is None else f", default_value={nan}"
    return f"FixedLenFeature({list(rule.shape or ())}, {dtype}{default})"


def _fixed_steps(dtype: str, rule: Rule) -> str:
    return f"FixedLenSequenceFeature({list(rule.shape or ())}, {dtype}, allow_missing=True)"
