"""Take the columns from a dataset, where other runs guess them: for an append, and for --like."""

import os
from posixpath import dirname
from typing import NamedTuple

from tfr.columns.types import TYPES
from tfr.columns.types.file import NamesFiles
from tfr.dataset.find import find_dataset
from tfr.dataset.manifest import Manifest
from tfr.dataset.names import tokenizer_path
from tfr.dataset.shards import Dataset, read_extra
from tfr.errors import UsageError
from tfr.events import Note
from tfr.features import FIRST_RULES
from tfr.inference.categories import lacks_vocabulary
from tfr.inference.images import check_one_root, with_images
from tfr.inputs.folders.images import is_listing
from tfr.metadata.flags import Keys
from tfr.storage import Access, Entry, is_remote, join


class Model(NamedTuple):
    """What --like takes from a dataset."""

    columns: list[Keys]
    convert: Keys

    @property
    def grouping(self) -> Keys:
        """The keys without which its lists would not collect their items."""
        keys = ("record_per", "order_by", "for") if self.convert.get("record_per") else ()
        return {key: self.convert[key] for key in keys if key in self.convert}


def model_of(path: str | os.PathLike[str], access: Access) -> Model:
    """The columns of a dataset, with its vocabularies as they are, and the keys that read cells as it did."""
    url, manifest = recorded_manifest(dataset := find_dataset(path, access), "--like")
    assert manifest.growth
    columns = recorded_columns(manifest, url, dataset)
    features = {feature.name: feature for feature in manifest.features}
    for column in columns:
        if column.get("fit") and (feature := features.get(column["name"])):
            del column["fit"]
            is_listed = feature.values and feature.unknown == column.get("unknown")
            column |= {"values": feature.values} if is_listed else {"values_from": f"{url}#{feature.name}"}
    return Model(columns, manifest.growth.settings["convert"])


def recorded_manifest(dataset: Dataset, user: str) -> tuple[str, Manifest]:
    """A dataset's manifest, with its URL. Raise unless that records the columns, which the `user` needs."""
    url, manifest = next(iter(dataset.manifests.items())) if len(dataset.manifests) == 1 else ("", None)
    if not (manifest and manifest.growth and manifest.growth.settings["columns"]):
        raise UsageError(
            f"{user} needs one dataset whose manifest records its columns, and {dataset.path} is none. For a "
            "table that an earlier release converted, run the command that made it once more, with --append. "
            "For a copy of records, give the original."
        )
    return url, manifest


def recorded_columns(manifest: Manifest, url: str, dataset: Dataset) -> list[Keys]:
    """The `held_columns`, for rows that are to match the dataset's without being part of it."""
    assert manifest.growth
    if manifest.rules == FIRST_RULES and any("tokenizer" in c for c in manifest.growth.settings["columns"]):
        raise UsageError(
            f"An earlier release tokenised {dataset.path}, by other rules, so new ids might not match its "
            "own. Convert its input again, without --append."
        )
    return held_columns(manifest, url, dataset.access)


def held_columns(manifest: Manifest, url: str, access: Access) -> list[Keys]:
    """The columns in a manifest's settings, with the vocabularies and tokenizers that its dataset holds."""
    assert manifest.growth
    features = {feature.name: feature for feature in manifest.features}
    columns = list(map(dict, manifest.growth.settings["columns"]))
    for column in columns:
        name = column.pop("tokenizer_name", None)  # on the hub; version 2 held nothing else
        if "tokenizer" in column and (
            file := manifest.extra(tokenizer_path(manifest.name, column["tokenizer"]))
        ):
            column["tokenizer"] = join(dirname(url), file.path)
            read_extra(access, column["tokenizer"], file)  # raises if it is damaged
        elif "tokenizer" in column:
            column["tokenizer"] = name
        if lacks_vocabulary(column):
            own = features.get(column["name"])
            is_listed = own and own.values and own.unknown == column.get("unknown")
            column |= {"values": own.values} if own and is_listed else {"fit": True}  # which an append keeps
    return columns


def with_roots(
    document: Keys,
    columns: list[Keys],
    given: set[str],
    entries: list[Entry],
    access: Access,
    notes: list[Note],
) -> list[Keys]:
    """Find the files that a dataset's columns name, since each run's may lie in another folder."""
    paths = {
        own["name"]: own
        for own in columns
        if issubclass(TYPES[own["feature_type"]], NamesFiles) and own["name"] not in given
    }
    if not paths or is_listing(entries[0]):
        return columns
    texts = [own | {"feature_type": "str"} for own in columns]
    found = with_images(document, texts, {own["name"] for own in columns} - paths.keys(), entries, access, [])
    roots = {own["name"]: own["root"] for own in found if own["feature_type"] == "image"}
    folder = "" if entries[0].spooled or is_remote(entries[0].url) else os.path.dirname(entries[0].url)
    for name, column in paths.items():
        if name not in roots and "root" in column:  # where it was for the dataset's files
            roots[name] = os.path.normpath(os.path.join(folder, column["root"]))
            check_one_root(name, roots[name], entries[0], entries)
        if name in roots:
            notes.append(Note(f"The files of {name!r} are taken from {roots[name]!r}."))
        elif document["convert"].get("file_type") not in (
            "parquet",
            "arrow",
            "numpy",
        ):  # those may hold the images
            raise no_path(name, "root")
    return [own | {"root": roots[own["name"]]} if own["name"] in roots else own for own in columns]


def no_path(name: str, key: str) -> UsageError:
    return UsageError(
        f"The dataset doesn't hold the `{key}` of the column {name!r}. Give that column's type and keys as "
        "in the first run, with --column or columns=, or use a metadata file."
    )
