"""The settings that a dataset's first rows were converted with, and that all later ones have to share."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from tfr.errors import UsageError
from tfr.manifest import Feature, pathless
from tfr.metadata.flags import Keys
from tfr.metadata.model import Metadata
from tfr.pipeline.fingerprint import shaping
from tfr.words import some

REMEDY = "Use the dataset's settings, or drop --append and convert all of the input with --overwrite."
_NOT_COMPARED = ("file_type", "fit")  # kept only for runs that have no metadata file


def settings_of(metadata: Metadata, tokenizers: Mapping[str, str]) -> Keys:
    """What a manifest keeps of the metadata, with each tokenizer's digest. The features hold vocabularies."""
    shaped = shaping(metadata)
    columns = [
        replace(column, values=None, values_from=None, tokenizer=tokenizers.get(column.name))
        for column in shaped.columns
    ]
    convert = replace(shaped.convert, file_type=metadata.convert.file_type)
    sections = {"convert": convert, "splits": shaped.splits, "columns": columns}
    settings: Keys = msgspec.json.decode(msgspec.json.encode(sections))
    del settings["convert"]["to_path"]
    return settings


def check_settings(held: Keys, settings: Keys, place: str) -> None:
    """Raise unless a run's settings are those that the dataset at `place` holds."""
    old, new = _flat(held), _flat(settings)
    for key in (key for key in old | new if old.get(key) != new.get(key)):
        change = f"{key} was {old.get(key, 'not set'):.200}, and is now {new.get(key, 'not set'):.200}"
        if key == "columns":
            change = _changed_names(*([c["name"] for c in own["columns"]] for own in (held, settings)))
        raise UsageError(f"The dataset at {place} was made with other settings: {change}. {REMEDY}")


def continued(held: tuple[Feature, ...], features: tuple[Feature, ...], place: str) -> tuple[Feature, ...]:
    """The features of a dataset after an append. Raise if its old records would then mean something else."""
    if [feature.name for feature in held] != [feature.name for feature in features]:
        old, new = (some([f.name for f in own], 10) or "not known" for own in (held, features))
        raise UsageError(
            f"The features of the dataset at {place} are {old}, and those of the input are {new}. Give it "
            "records of one kind, or declare `columns`."
        )
    return tuple(_continued(old, new, place) for old, new in zip(held, features, strict=True))


def _continued(old: Feature, new: Feature, place: str) -> Feature:
    if pathless(old) == pathless(new):
        return old
    # With `unknown`, old rows may have had one of the new values.
    if old.values and not old.unknown and old == replace(new, values=(new.values or ())[: len(old.values)]):
        return new
    if (old.type, old.shape) != (new.type, new.shape):
        raise UsageError(f"The feature {old.name!r} has another type in the dataset at {place}. {REMEDY}")
    raise UsageError(
        f"The category {old.name!r} has another vocabulary in the dataset at {place}. An append can only add "
        f"`values` at the end, and none if there is an `unknown`. {REMEDY}"
    )


def _flat(settings: Keys) -> dict[str, str]:
    """Each setting as JSON, by its name in a message."""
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
