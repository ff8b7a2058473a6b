"""The settings that a dataset was created with. Every append must use the same settings."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from tfr.columns.column import Keys, without
from tfr.columns.tokens.spec import TokenizerSpec
from tfr.columns.types import tokenised
from tfr.columns.types.category import Categorical
from tfr.dataset.compatible import gains_entries
from tfr.dataset.fingerprint import shaping
from tfr.dataset.manifest import Manifest
from tfr.errors import UsageError
from tfr.features import FIRST_RULES, Feature, without_vocabulary_path
from tfr.metadata.model import ALL_COLUMNS, FirstRulesMetadata, Metadata
from tfr.words import some

REMEDY = "Use the dataset's settings, or drop --append and convert all of the input with --overwrite."
# Stored so that a later run without a metadata file can inherit them, but not compared. Vocabularies are
# compared through the features instead, and `footer` may differ from file to file.
_NOT_COMPARED = (
    "file_type",
    "max_missing",
    "fit",
    "values_from",
    "tokenizer_name",
    "footer",
    "root",
    "rows_at",
)
_FILE_FORMAT_KEYS = ("delimiter", "encoding", "quot", "escape", "trim", "skip_", "header", "`source`")


def settings_of(
    metadata: Metadata, tokenizers: Mapping[str, TokenizerSpec], roots: Mapping[str, str]
) -> Keys:
    """Return the settings to store in the manifest.

    A tokenizer is stored as its digest. The paths in `roots` are relative to the input.
    """
    shaped = shaping(metadata)
    columns = []
    for column in metadata.columns:
        spec = tokenizers.get(column.name)
        more = {
            "root": roots.get(column.name),
            "tokenizer": spec and spec.digest,
            "max_missing": column.max_missing,
        }
        if isinstance(column, Categorical) and column.shares_with:
            more["values_from"] = column.values_from
        columns.append(
            without(column.shaping(), ["values"]) | {k: v for k, v in more.items() if v is not None}
        )
    convert = replace(shaped.convert, file_type=metadata.convert.file_type)
    sections = {"convert": convert, "splits": shaped.splits, "columns": columns}
    settings: Keys = msgspec.json.decode(msgspec.json.encode(sections))
    del settings["convert"]["to_path"]
    return settings


def under_dataset_rules(metadata: Metadata, found: Manifest | None) -> list[Metadata]:
    """Interpret a run's metadata under the rules that the dataset `found` was created with.

    If there are several candidates, the caller picks the one that gives the dataset's fingerprint.
    """
    if not found or found.rules > FIRST_RULES:
        return [metadata]
    parsing = {c.name for c in tokenised(metadata.columns) if c.special_tokens == "parse"}
    columns = (replace(c, special_tokens=None) if c.name in parsing else c for c in metadata.columns)
    first = replace(FirstRulesMetadata(**asdict(metadata)), columns=tuple(columns))
    if not (metadata.splits and metadata.groups_by_written):
        return [first]
    # Under the first rules, `group_by` defaulted to a hash of the record in some kinds of run, and to "*" in
    # others.
    by_all = replace(first, splits=replace(metadata.splits, group_by=ALL_COLUMNS))
    if not found.growth:
        return [first, by_all]
    return [by_all if (found.growth.settings["splits"] or {}).get("group_by") == [ALL_COLUMNS] else first]


def check_settings(stored: Keys, settings: Keys, rules: int, described: str) -> None:
    """Raise unless a run's settings equal the dataset's stored settings."""
    old, new = _flat(stored), _flat(settings)
    # Without `special_tokens`, no row that the key affects was written, so an append may set it.
    if rules > FIRST_RULES:
        old = {key: new[key] for key in new if key.startswith("`special_tokens`")} | old
    if not (changed := [key for key in old | new if old.get(key) != new.get(key)]):
        return
    key = changed[0]
    change = f"{key} was {old.get(key, 'not set'):.200}, and is now {new.get(key, 'not set'):.200}"
    if key == "columns":
        change = _changed_names(
            *([column["name"] for column in side["columns"]] for side in (stored, settings))
        )
    elif key.startswith("`tokenizer`"):
        change += ". That is a hash of the tokenizer, its config and any chat template"
    elif any(word in key.partition(" ")[0] for word in _FILE_FORMAT_KEYS):
        change += ". If a new file needs this setting, save it in the format of the earlier files instead"
    raise UsageError(f"The dataset {described} was made with other settings: {change}. {REMEDY}")


def features_after_append(
    existing: tuple[Feature, ...], features: tuple[Feature, ...], described: str
) -> tuple[Feature, ...]:
    """Return a dataset's features after an append. Raise if the meaning of its old records would change."""
    if [feature.name for feature in existing] != [feature.name for feature in features]:
        old, new = (some([f.name for f in side], 10) or "not known" for side in (existing, features))
        raise UsageError(
            f"The features of the dataset {described} are {old}, and those of the input are {new}. "
            "Append records with the same features, or declare `columns`."
        )
    return tuple(
        _feature_after_append(old, new, described) for old, new in zip(existing, features, strict=True)
    )


def _feature_after_append(old: Feature, new: Feature, described: str) -> Feature:
    if without_vocabulary_path(old) == without_vocabulary_path(new):
        return old
    if gains_entries(new.values, old.values, old.unknown) and replace(new, values=old.values) == old:
        return new
    if (old.type, old.dtype, old.shape) != (new.type, new.dtype, new.shape):
        raise UsageError(
            f"The feature {old.name!r} has a different type in the dataset {described}. {REMEDY}"
        )
    raise UsageError(
        f"The category {old.name!r} has another vocabulary in the dataset {described}. An append can only "
        f"add `values` at the end, and only if the column has no `unknown`. {REMEDY}"
    )


def _flat(settings: Keys) -> dict[str, str]:
    """Map each setting's name, as messages show it, to its value as JSON."""
    flat: dict[str, Any] = {"columns": [column["name"] for column in settings["columns"]]}
    sections = {f"{name}.{{}}": settings[name] or {} for name in ("convert", "splits")}
    sections |= {f"`{{}}` of the column {column['name']!r}": column for column in settings["columns"]}
    for name, keys in sections.items():
        flat |= {name.replace("{}", key, 1): keys[key] for key in keys if key not in _NOT_COMPARED}
    return {key: json.dumps(value, sort_keys=True, ensure_ascii=False) for key, value in flat.items()}


def _changed_names(old: list[str], new: list[str]) -> str:
    if added := sorted(set(new) - set(old)):
        return f"it has no column {added[0]!r}"
    if removed := sorted(set(old) - set(new)):
        return f"it also has the column {removed[0]!r}"
    return "its columns have another order"
