"""Find the features of a dataset, and the shape and default value that readers give each feature."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from tfr.dataset.compatible import check_compatible, joined_features
from tfr.dataset.find import DatasetPaths, find_and_warn
from tfr.dataset.shards import Dataset, not_found
from tfr.dataset.vocabularies import with_entries
from tfr.errors import UsageError, warn_caller
from tfr.execution.threads import map_ahead
from tfr.features import Dtype, Feature, example_default
from tfr.readers.columns import MIXED, Traits
from tfr.readers.missing_values import count_missing
from tfr.readers.sample import Sample, take_sample
from tfr.readers.windows import read_in_order
from tfr.records.columnar import DecodedRows, decode_columns

TF_DTYPES = {"int64": "int64", "float32": "float32", "bytes": "string"}


@dataclass(frozen=True)
class Schema:
    features: dict[str, Feature]
    missing: Mapping[str, int]  # by feature, the number of rows that lack it
    inferred: bool
    certain: bool  # false if it was inferred from only some rows
    refuses_others: bool = False  # all features are wanted, and rows outside the sample may have more


@dataclass(frozen=True)
class Rule:
    """How to parse one feature into a tensor or an array."""

    dtype: Dtype
    shape: tuple[int, ...] | None  # None for a ragged tensor
    default: Any = None  # one value, a list of the shape's length, or if `raw`, its bytes
    raw: bool = False  # as in `Feature`

    @property
    def stored(self) -> "Rule":
        """The rule for the value as it is stored in a record: a raw feature is one `bytes` value."""
        return Rule("bytes", (), self.default) if self.raw else self


def find_split(path: DatasetPaths, split: str | None) -> Dataset:
    """Find the shards to read, and check that they exist and have the right size."""
    dataset = find_and_warn(path, ()).select(split)  # `chosen_schema` compares the features that are read
    dataset.check_sizes()
    return dataset


def declared_schema(dataset: Dataset, names: Collection[str] | None = None) -> Schema | None:
    """Return the features in the manifests, or None if a dataset has no manifest with features.

    For a list of datasets, raise if the manifests disagree on a feature in `names` (by default, on any).
    """
    missing: Counter[str] = Counter()
    members, found = dataset.members_or_self, {}
    for member in members:
        if member.manifest and member.manifest.features:
            found[member.path] = {feature.name: feature for feature in member.manifest.features}
            missing.update(member.manifest.missing)
    _check_equal(found, names, _describe)
    if any(member.path not in found for member in members):
        return None
    return Schema(joined_features(dataset.manifests.values()), missing, inferred=False, certain=True)


def inferred_schema(traits: Mapping[str, Traits], rows: int, certain: bool) -> Schema:
    """Infer features from their values. They are sorted by name, since writers store them in any order."""
    features = {name: traits[name].infer(name) for name in sorted(traits)}
    return Schema(features, {name: rows - traits[name].rows for name in features}, True, certain)


def schema_of_rows(tables: Iterable[DecodedRows], certain: bool) -> Schema:
    traits: dict[str, Traits] = defaultdict(Traits)
    rows = 0
    for table in tables:
        rows += table.size
        for name, column in table.columns.items():
            traits[name].add(column)
    return inferred_schema(traits, rows, certain)


def schema_of(dataset: Dataset, names: Collection[str] | None = None) -> tuple[Schema, Sample | None]:
    """Return the features in the manifest, or else infer them from a sample, which is returned too."""
    if schema := declared_schema(dataset, names):
        return schema, None
    members = {member.path: schema_of(member)[0].features for member in dataset.members}
    # Samples may differ on a shape, or on what is text, by chance.
    _check_equal(members, names, lambda feature: feature.dtype)
    sample = take_sample(dataset)
    return schema_of_rows([sample.table], sample.complete), sample


def chosen_schema(
    dataset: Dataset,
    columns: Iterable[str] | None,
    defaults: Mapping[str, Any] | None = None,
    label: str | None = None,
    caveat: str = "",
) -> tuple[Schema, Sample | None]:
    """Return the features in `columns` (by default, all) and the label. Warn if they come from a sample.

    If the sample lacks a feature that the arguments name, every row is read to find it.
    """
    columns, labels = listed_columns(columns), [] if label is None else [label]
    named = [*(columns or ()), *labels, *(defaults or ())]
    compared = None if columns is None else [*columns, *labels]
    check_compatible(dataset.manifests, compared)
    schema, sample = schema_of(dataset, compared)
    if sample and not schema.certain:
        basis = (
            f"No manifest gives the features of {dataset.path}, so they come from a sample of "
            f"{sample.table.size:,} rows."
        )
        if lacking := [name for name in named if isinstance(name, str) and name not in schema.features]:
            warn_caller(f"{basis} The sample lacks {lacking[0]!r}, so tfr reads every row first.")
            schema = scanned_schema(dataset)
        else:
            warn_caller(f"{basis} A record that doesn't fit them will raise an error{caveat}.")
            schema = replace(schema, refuses_others=columns is None)
    names = [*(schema.features if columns is None else columns), *labels]
    if not names:
        raise UsageError(f"There is no feature to load from {dataset.path}. `tfr inspect` lists them.")
    check_known(dataset, named, schema.features)
    return replace(schema, features={name: schema.features[name] for name in names}), sample


def scanned_schema(dataset: Dataset) -> Schema:
    """Infer the features by reading every row."""
    return schema_of_rows(map_ahead(decode_columns, read_in_order(dataset)), certain=True)


def with_vocabularies(dataset: Dataset, schema: Schema) -> Schema:
    features = {name: with_entries(dataset, feature) for name, feature in schema.features.items()}
    return replace(schema, features=features)


def listed_columns(columns: Iterable[str] | None) -> list[str] | None:
    """Turn the argument `columns`, which may be a single name, into a list."""
    return None if columns is None else [columns] if isinstance(columns, str) else list(columns)


def rules_for(dataset: Dataset, schema: Schema, defaults: Mapping[str, Any] | None) -> dict[str, Rule]:
    """Return the rule for each feature. Raise if chosen rows lack a feature that has no default."""
    defaults = defaults or {}
    rules = rules_with_defaults(dataset, schema, defaults)
    # Without a manifest, a missing value looks like an empty list, so the feature loads as ragged.
    maybe_missing = [
        name for name in without_default(rules, defaults) if schema.missing.get(name) and not schema.inferred
    ]
    if missing := count_missing(dataset, maybe_missing):
        counts = ", ".join(f"{name!r} in {rows:,}" for name, rows in missing.items())
        example = {
            name: example_default(feature.dtype, feature.shape, feature.raw)
            for name, feature in schema.features.items()
            if name in missing
        }
        raise UsageError(
            f"Rows of {dataset.path} lack a feature: {counts}. Say what to put there, as in "
            f"defaults={example}, or leave the feature out with columns=[...]."
        )
    return rules | {
        name: rule_for(schema.features[name], replace(schema, missing={})) for name in maybe_missing
    }


def rules_with_defaults(dataset: Dataset, schema: Schema, defaults: Mapping[str, Any]) -> dict[str, Rule]:
    """Return the rule for each feature, with its default, without checking for missing values."""
    rules = {}
    for name, feature in schema.features.items():
        default = defaults.get(name)
        has_text = any(isinstance(item, str) for item in np.array(default, object).flat)
        rules[name] = rule_for(with_entries(dataset, feature) if has_text else feature, schema, default)
    return rules


def without_default(rules: Mapping[str, Rule], defaults: Mapping[str, Any]) -> list[str]:
    """Return the names of the features that have no value to fill in where they are missing."""
    return [name for name, rule in rules.items() if rule.default is None and defaults.get(name) is None]


def check_count(name: str, value: object) -> None:
    if not (isinstance(value, Integral) and int(value) > 0):
        raise UsageError(f"{name} must be a whole number above 0, not {value!r}.")


def refuse_mixed(feature: Feature) -> None:
    if feature.type == MIXED:
        raise UsageError(
            f"The dtype of {feature.name!r} differs between records, so no tensor or array can hold it. "
            "Leave it out with columns=[...], or read it with tfr.read_dataframe()."
        )


def rule_for(feature: Feature, schema: Schema, default: Any = None) -> Rule:
    """Return a rule that parses every record. A feature with missing values and no default is ragged."""
    refuse_mixed(feature)
    if feature.raw:
        return _raw_rule(feature, bool(schema.missing.get(feature.name)), default)
    if default is not None:
        return Rule(feature.dtype, feature.shape, _checked_default(feature, default))
    has_missing = bool(schema.missing.get(feature.name))
    if feature.dtype == "float32" and feature.shape is not None and (has_missing or not schema.certain):
        return Rule(feature.dtype, feature.shape, _checked_default(feature, math.nan))
    return Rule(feature.dtype, None if has_missing else feature.shape)


def _raw_rule(feature: Feature, has_missing: bool, default: Any) -> Rule:
    dtype = np.dtype(feature.dtype).newbyteorder("<")
    if default is None and not (has_missing and dtype.kind in "fc"):
        return Rule(feature.dtype, feature.shape, raw=True)
    try:
        given = np.broadcast_to(math.nan if default is None else default, feature.shape or ())
        if given.dtype.kind in "biufc" and (dtype.kind in "fc" or (given.astype(dtype) == given).all()):
            return Rule(feature.dtype, feature.shape, given.astype(dtype).tobytes(), raw=True)
    except ValueError:
        pass
    raise UsageError(
        f"The default {default!r:.80} does not suit {feature.name!r}. Give a number that {feature.dtype} "
        f"holds, or an array of the shape {list(feature.shape or ())}."
    )


def check_known(dataset: Dataset, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise not_found("feature", name, known, dataset.path)


def _describe(feature: Feature) -> str:
    """Describe what must be equal for values to fit in one array. `check_compatible` compares the rest."""
    if feature.raw:
        return f"{feature.type} ({feature.dtype} {list(feature.shape or ())})"
    return feature.type + (f" of length {feature.shape[0]}" if feature.shape else "")


def _check_equal(
    datasets: Mapping[str, Mapping[str, Feature]],
    names: Collection[str] | None,
    describe: Callable[[Feature], str],
) -> None:
    """Raise unless `describe` gives the same in all datasets for each of `names` (by default, all)."""
    described = {
        path: {name: describe(f) for name, f in features.items()} for path, features in datasets.items()
    }
    for (path, first), (other_path, other) in pairwise(described.items()):
        for name in (*first, *other):
            if first.get(name) != other.get(name) and (names is None or name in names):
                raise UsageError(
                    f"Datasets that are read together need equal features, but {name!r} is "
                    f"{first.get(name, 'absent'):.200} in {path} and {other.get(name, 'absent'):.200} in "
                    f"{other_path}. Convert them with the same columns, or leave it out with columns=[...]."
                )


def _checked_default(feature: Feature, default: Any) -> Any:
    given = default.tolist() if isinstance(default, np.ndarray | np.generic) else default
    wrong = f"The default {default!r} does not suit {feature.name!r}"
    if feature.shape is None:
        if given not in ([], ()):
            raise UsageError(f"{wrong}: a missing list of any length can only be read as []. Use [].")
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
