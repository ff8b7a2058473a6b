"""Take the settings from the existing dataset, for an append without a metadata file.

Guessing again would often give other types, such as `int` for one day's prices that happen to be whole.
"""

import json
from contextlib import suppress
from typing import NamedTuple

from tfr.columns.column import Keys
from tfr.dataset.location import read_manifest
from tfr.dataset.manifest import IngestedFile
from tfr.dataset.names import METADATA_SUFFIX, SUFFIX
from tfr.dataset.ownership import datasets_in
from tfr.errors import UsageError
from tfr.events import Note
from tfr.features import FIRST_RULES, RULES
from tfr.inference.appended_splits import by_split, refuse_splits
from tfr.inference.categories import VOCABULARY_KEYS, lacks_vocabulary
from tfr.inference.classes import check_classes
from tfr.inference.csv.delimited import checked_convert
from tfr.inference.draft import DEFAULTS
from tfr.inference.like import missing_key_error, read_like_settings, stored_columns, with_roots
from tfr.inference.sources import find_sources
from tfr.inputs.discover import resolve
from tfr.inputs.spool import Spool
from tfr.metadata.flags import parse_columns, with_columns
from tfr.metadata.load import load
from tfr.metadata.model import DELIMITED, Options, listed
from tfr.storage import Access, LocalStore, join, store_for
from tfr.storage.destinations import destination_url
from tfr.words import some


class Inherited(NamedTuple):
    name: str
    document: Keys | None  # metadata with no `from_path`; None if the settings have to be guessed
    rules: int = RULES
    files: tuple[IngestedFile, ...] = ()


def inherit(to_path: str, name: str | None, options: Options, access: Access) -> Inherited:
    """Find the dataset to append to: the one called `name`, else the only one, else a new one, `data`."""
    folder = location = resolve(to_path, "")
    if (destination := options.get("destination")) and not options.get("only_convert"):
        location = destination_url("", destination)
    store = store_for(location, access)
    if name is None:
        names = datasets_in(store, location)
        if len(names) > 1:
            raise UsageError(f"{location} holds the datasets {some(names, 5)}. Choose one with --name.")
        name = names[0] if names else "data"
    manifest, _ = read_manifest(store, url := join(location, name + SUFFIX))
    if not manifest:
        return Inherited(name, None)
    if growth := manifest.growth:
        columns = stored_columns(manifest, url, access)
        document: Keys | None = {
            key: value for key, value in (growth.settings | {"columns": columns}).items() if value
        }
    else:
        document = _saved(join(folder, name))
    if document is None:
        return Inherited(name, None, manifest.rules)
    convert = document["convert"] | {"to_path": to_path, "max_error": DEFAULTS["max_error"]}
    document |= {"name": name, "convert": convert, "upload": {}}
    return Inherited(name, document, manifest.rules, growth.files if growth else ())


def metadata_for_append(
    dataset: Inherited, patterns: list[str], options: Options, access: Access, spool: Spool
) -> tuple[Keys, list[Note]]:
    """Complete a dataset's inherited metadata for the new files."""
    document = dataset.document or {}
    convert, stored = document["convert"], document.get("columns", [])
    if like := options.get("like"):  # the append fails if these columns differ from the dataset's
        stored = read_like_settings(like, access).columns
    declared = checked_convert("data", file_type=options.get("mode")).file_type
    sources = find_sources(patterns, declared, convert.get("encoding"), convert["to_path"], access, spool)
    if sources.file_type in DELIMITED and convert.get("file_type") not in DELIMITED:
        raise UsageError(
            f"The dataset {document['name']!r} was made of {convert['file_type']} files, and has no "
            f"settings for CSV such as {sources.entries[0].url}. Give files of that format."
        )
    file_type = sources.file_type or convert.get("file_type")
    convert = convert | {"from_path": sources.patterns, "file_type": file_type}
    document = document | {"convert": convert if file_type == "jsonl" else convert | {"rows_at": None}}
    if files := (document.get("splits") or {}).get("files"):
        del document["convert"]["from_path"]
        document["splits"] = {"files": by_split(dataset.name, files, dataset.files, sources, access)}
    elif (
        dataset.rules > FIRST_RULES and file_type not in ("tfrecord", "images") and not document.get("splits")
    ):
        refuse_splits(dataset.name, dataset.files, sources, access)
    notes = [Note(text, "warning") for text in sources.notes]
    check_classes(stored, sources.descriptions(access))
    changes = parse_columns(options.get("column"))
    columns = with_vocabularies(with_columns(stored, changes), stored)
    # A `root` in saved metadata is relative to the working directory, so it is used as it is.
    # In a manifest it is relative to the first input file, so `with_roots` has to find it again.
    given = {change["name"] for change in changes} | {
        column["name"] for column in stored if "root" in column and not dataset.files
    }
    columns = with_roots(document, columns, given, sources.entries, access, notes)
    document |= {"columns": columns} if columns else {}
    _check_categories(document, listed(options.get("category")))
    return document, notes


def _check_categories(document: Keys, names: tuple[str, ...]) -> None:
    """Raise unless the columns that --category names are categories in the dataset that is appended to."""
    types = {column["name"]: column["feature_type"] for column in document.get("columns", ())}
    for name in (name for name in names if types.get(name) != "category"):
        raise UsageError(
            f"The dataset {document['name']!r} has no category {name!r}, and an append keeps its types. "
            "Drop --category, or drop --append and convert all of the input with --overwrite."
        )


def with_vocabularies(columns: list[Keys], stored: list[Keys]) -> list[Keys]:
    """Copy the stored vocabulary to each category that lacks one. Raise if a tokenizer is not stored."""
    known = {
        column["name"]: {key: column[key] for key in VOCABULARY_KEYS if key in column} for column in stored
    }
    for column in columns:
        if column["name"] in known and column.get("feature_type") == "tokens" and not column.get("tokenizer"):
            raise missing_key_error(column["name"], "tokenizer")
    return [
        column | known.get(column["name"], {}) if lacks_vocabulary(column) else column for column in columns
    ]


def _saved(stem: str) -> Keys | None:
    """Read the metadata that an earlier run saved beside a dataset. The fingerprint will check it."""
    with suppress(ValueError, RecursionError, UsageError):
        document: Keys = json.loads(LocalStore().read(stem + METADATA_SUFFIX) or b"")
        if isinstance(document, dict) and load(document, {}):
            return document
    return None
