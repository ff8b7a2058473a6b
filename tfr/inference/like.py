"""Take the columns from an existing dataset instead of guessing them: for an append, and for --like."""

import os
from posixpath import dirname
from typing import NamedTuple

from tfr.columns.column import Keys
from tfr.columns.types import TYPES
from tfr.columns.types.file import FileColumn
from tfr.dataset.find import find_dataset
from tfr.dataset.manifest import Manifest
from tfr.dataset.names import tokenizer_path
from tfr.dataset.shards import Dataset, read_extra
from tfr.errors import UsageError
from tfr.events import Note
from tfr.features import FIRST_RULES
from tfr.inference.categories import lacks_vocabulary
from tfr.inference.images import COLUMNAR, check_one_root, with_images
from tfr.inputs.folders.images import is_listing
from tfr.storage import Access, Entry, is_remote, join


class LikeSettings(NamedTuple):
    """The settings that --like takes from a dataset."""

    columns: list[Keys]
    convert: Keys

    @property
    def grouping(self) -> Keys:
        """The keys of `convert` that group rows into records, which the list columns depend on."""
        keys = ("record_per", "order_by", "for") if self.convert.get("record_per") else ()
        return {key: self.convert[key] for key in keys if key in self.convert}


def read_like_settings(path: str | os.PathLike[str], access: Access) -> LikeSettings:
    """Read a dataset's columns, with their vocabularies fixed, and its keys of `convert`."""
    url, manifest = recorded_manifest(dataset := find_dataset(path, access), "--like")
    assert manifest.growth
    columns = recorded_columns(manifest, url, dataset)
    features = {feature.name: feature for feature in manifest.features}
    for column in columns:
        if column.get("fit") and (feature := features.get(column["name"])):
            del column["fit"]
            is_listed = feature.values and feature.unknown == column.get("unknown")
            column |= {"values": feature.values} if is_listed else {"values_from": f"{url}#{feature.name}"}
    return LikeSettings(columns, manifest.growth.settings["convert"])


def recorded_manifest(dataset: Dataset, needed_by: str) -> tuple[str, Manifest]:
    """Return a dataset's manifest URL and manifest. Raise if the manifest doesn't record the columns.

    `needed_by` is the flag or function to name in the error.
    """
    url, manifest = next(iter(dataset.manifests.items())) if len(dataset.manifests) == 1 else ("", None)
    if not (manifest and manifest.growth and manifest.growth.settings["columns"]):
        raise UsageError(
            f"{needed_by} needs one dataset whose manifest records its columns, and {dataset.path} is not "
            "such a dataset. If an earlier release converted it from a table, run the command that made it "
            "once more, with --append. If it was copied from other records, give the original."
        )
    return url, manifest


def recorded_columns(manifest: Manifest, url: str, dataset: Dataset) -> list[Keys]:
    """Return the `stored_columns`, for a new dataset whose rows have to match this dataset's."""
    assert manifest.growth
    if manifest.rules == FIRST_RULES and any("tokenizer" in c for c in manifest.growth.settings["columns"]):
        raise UsageError(
            f"An earlier release tokenised {dataset.path} by different rules, so new ids might not match "
            "the stored ids. Convert its input again, without --append."
        )
    return stored_columns(manifest, url, dataset.access)


def stored_columns(manifest: Manifest, url: str, access: Access) -> list[Keys]:
    """Return the columns in a manifest's settings, with the dataset's stored vocabularies and tokenizers."""
    assert manifest.growth
    features = {feature.name: feature for feature in manifest.features}
    columns = list(map(dict, manifest.growth.settings["columns"]))
    for column in columns:
        name = column.pop("tokenizer_name", None)  # the name on the hub; version 2 stored only that
        if "tokenizer" in column and (
            file := manifest.extra(tokenizer_path(manifest.name, column["tokenizer"]))
        ):
            column["tokenizer"] = join(dirname(url), file.path)
            read_extra(access, column["tokenizer"], file)  # raises if it is damaged
        elif "tokenizer" in column:
            column["tokenizer"] = name
        if lacks_vocabulary(column):
            feature = features.get(column["name"])
            is_listed = feature and feature.values and feature.unknown == column.get("unknown")
            # With `fit`, an append keeps the stored vocabulary.
            column |= {"values": feature.values} if feature and is_listed else {"fit": True}
    return columns


def with_roots(
    document: Keys,
    columns: list[Keys],
    given: set[str],
    entries: list[Entry],
    access: Access,
    notes: list[Note],
) -> list[Keys]:
    """Find the `root` of each file column that is not `given`, since it may differ from run to run."""
    file_columns = {
        column["name"]: column
        for column in columns
        if issubclass(TYPES[column["feature_type"]], FileColumn) and column["name"] not in given
    }
    if not file_columns or is_listing(entries[0]):
        return columns
    texts = [column | {"feature_type": "str"} for column in columns]
    found = with_images(
        document, texts, {column["name"] for column in columns} - file_columns.keys(), entries, access, []
    )
    roots = {column["name"]: column["root"] for column in found if column["feature_type"] == "image"}
    folder = "" if entries[0].spooled or is_remote(entries[0].url) else os.path.dirname(entries[0].url)
    for name, column in file_columns.items():
        if name not in roots and "root" in column:  # assume the same relative path as before
            roots[name] = os.path.normpath(os.path.join(folder, column["root"]))
            check_one_root(name, roots[name], entries[0], entries)
        if name in roots:
            notes.append(Note(f"The files of {name!r} are taken from {roots[name]!r}."))
        elif document["convert"].get("file_type") not in COLUMNAR:  # such files may contain the images
            raise missing_key_error(name, "root")
    return [
        column | {"root": roots[column["name"]]} if column["name"] in roots else column for column in columns
    ]


def missing_key_error(name: str, key: str) -> UsageError:
    return UsageError(
        f"The dataset doesn't hold the `{key}` of the column {name!r}. Give that column's type and keys as "
        "in the first run, with --column or columns=, or use a metadata file."
    )
