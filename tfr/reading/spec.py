"""What features a dataset has, and how `tf.io.parse_example` should parse each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfr.errors import UsageError
from tfr.manifest import Dtype, Feature
from tfr.reading.columns import MIXED
from tfr.reading.dataset import Dataset
from tfr.reading.sample import Sample

TF_DTYPES = {"int64": "int64", "float32": "float32", "bytes": "string"}


@dataclass(frozen=True)
class Schema:
    features: dict[str, Feature]
    missing: Mapping[str, int]  # rows without the feature
    inferred: bool
    certain: bool  # false if it was inferred from only some rows


@dataclass(frozen=True)
class Rule:
    dtype: Dtype
    shape: tuple[int, ...] | None  # None for a ragged tensor
    default: Any = None  # one value, or a list of the shape's length


def declared_schema(dataset: Dataset) -> Schema | None:
    manifest = dataset.manifest
    if manifest is None or not manifest.features:
        return None
    return Schema({f.name: f for f in manifest.features}, manifest.missing, inferred=False, certain=True)


def inferred_schema(sample: Sample) -> Schema:
    table = sample.table
    missing = {name: table.size - len(column.rows) for name, column in table.columns.items()}
    return Schema({f.name: f for f in table.infer()}, missing, inferred=True, certain=sample.complete)


def rule_for(feature: Feature, schema: Schema, default: Any = None) -> Rule:
    """A rule under which every record parses. Gaps that nothing fills make the feature ragged."""
    if feature.type == MIXED:
        raise UsageError(
            f"The dtype of {feature.name!r} differs between records, which TensorFlow can't parse. "
            "Leave it out with tfr.load(columns=[...]), or read it with tfr.read_dataframe()."
        )
    if default is not None:
        return Rule(feature.dtype, feature.shape, _checked_default(feature, default))
    has_gaps = bool(schema.missing.get(feature.name))
    if feature.dtype == "float32" and feature.shape is not None and (has_gaps or not schema.certain):
        return Rule(feature.dtype, feature.shape, _checked_default(feature, math.nan))
    return Rule(feature.dtype, None if has_gaps else feature.shape)


def spec_source(schema: Schema) -> str:
    """Python that defines `feature_spec`."""
    lines = ["feature_spec = {"]
    for name, feature in schema.features.items():
        if feature.type == MIXED:
            lines.append(f"    # {name!r} has no one dtype")
            continue
        rule = rule_for(feature, schema)
        dtype = f"tf.{TF_DTYPES[rule.dtype]}"
        if rule.shape is None:
            lines.append(f"    {name!r}: tf.io.RaggedFeature({dtype}, row_splits_dtype=tf.int64),")
            continue
        nan = f"[float('nan')] * {rule.shape[0]}" if rule.shape else "float('nan')"
        default = "" if rule.default is None else f", default_value={nan}"
        lines.append(f"    {name!r}: tf.io.FixedLenFeature({list(rule.shape)}, {dtype}{default}),")
    return "\n".join([*lines, "}"])


def _checked_default(feature: Feature, default: Any) -> Any:
    given = default.tolist() if isinstance(default, np.ndarray | np.generic) else default
    wrong = f"The default {default!r} does not suit {feature.name!r}"
    if feature.shape is None:
        if given not in ([], ()):
            raise UsageError(f"{wrong}: TensorFlow can only read a missing list of any length as []. Use [].")
        return None
    length = math.prod(feature.shape)
    items = list(given) if isinstance(given, list | tuple) else [given] * length
    if len(items) != length:
        raise UsageError(f"{wrong}, which has {length} values a row. Give that many, or one for all.")
    if vocabulary := feature.values:
        items = [vocabulary.index(item) if item in vocabulary else item for item in items]
    if feature.dtype == "bytes":
        wanted, fits = "text or bytes", all(isinstance(item, str | bytes) for item in items)
    elif feature.dtype == "float32":
        wanted, fits = "a number", all(isinstance(item, int | float) for item in items)
    else:
        wanted = "one of its values or an index" if vocabulary else "an int64"
        fits = all(isinstance(item, int) and -(2**63) <= item < 2**63 for item in items)
    if not fits:
        raise UsageError(f"{wrong}. Give {wanted}.")
    if feature.dtype != "bytes":
        items = list(map(float if feature.dtype == "float32" else int, items))
    return items if feature.shape else items[0]
