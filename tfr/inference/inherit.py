"""For an append with no metadata file: take the settings from the dataset, where other runs guess them.

One day's rows would often give other guesses, such as `int` for prices that happen to be whole.
"""

import json
from contextlib import suppress
from typing import NamedTuple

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
from tfr.inference.like import held_columns, model_of, no_path, with_roots
from tfr.inference.sources import find_sources
from tfr.inputs.discover import resolve
from tfr.inputs.spool import Spool
from tfr.metadata.flags import Keys, parse_columns, with_columns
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
    """Find the dataset to add to: the one with this name, or the only one, or else a new one, `data`."""
    folder = place = resolve(to_path, "")
    if (destination := options.get("destination")) and not options.get("only_convert"):
        place = destination_url("", destination)
    store = store_for(place, access)
    if name is None:
        names = datasets_in(store, place)
        if len(names) > 1:
            raise UsageError(f"{place} holds the datasets {some(names, 5)}. Choose one with --name.")
        name = names[0] if names else "data"
    manifest, _ = read_manifest(store, url := join(place, name + SUFFIX))
    if not manifest:
        return Inherited(name, None)
    if growth := manifest.growth:
        columns = held_columns(manifest, url, access)
        document: Keys | None = {
            key: own for key, own in (growth.settings | {"columns": columns}).items() if own
        }
    else:
        document = _saved(join(folder, name))
    if document is None:
        return Inherited(name, None, manifest.rules)
    convert = document["convert"] | {"to_path": to_path, "max_error": DEFAULTS["max_error"]}
    document |= {"name": name, "convert": convert, "upload": {}}
    return Inherited(name, document, manifest.rules, growth.files if growth else ())


def for_files(
    dataset: Inherited, patterns: list[str], options: Options, access: Access, spool: Spool
) -> tuple[Keys, list[Note]]:
    """Complete inherited metadata for the direct form."""
    document = dataset.document or {}
    convert, held = document["convert"], document.get("columns", [])
    if like := options.get("like"):  # the append stops if they differ from the dataset's
        held = model_of(like, access).columns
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
    check_classes(held, sources.descriptions(access))
    changes = parse_columns(options.get("column"))
    columns = with_vocabularies(with_columns(held, changes), held)
    # Saved metadata has paths that start here, and a manifest has the way from its first file.
    given = {own["name"] for own in changes} | {
        own["name"] for own in held if "root" in own and not dataset.files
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


def with_vocabularies(columns: list[Keys], held: list[Keys]) -> list[Keys]:
    """Give each category that names no vocabulary the dataset's. Raise for a tokenizer that it lacks."""
    known = {own["name"]: {key: own[key] for key in VOCABULARY_KEYS if key in own} for own in held}
    for own in columns:
        if own["name"] in known and own.get("feature_type") == "tokens" and not own.get("tokenizer"):
            raise no_path(own["name"], "tokenizer")
    return [own | known.get(own["name"], {}) if lacks_vocabulary(own) else own for own in columns]


def _saved(stem: str) -> Keys | None:
    """The metadata that the direct form saved beside a dataset. The fingerprint shows if it fits."""
    with suppress(ValueError, RecursionError, UsageError):
        document: Keys = json.loads(LocalStore().read(stem + METADATA_SUFFIX) or b"")
        if isinstance(document, dict) and load(document, {}):
            return document
    return None
