"""For an append with no metadata file: take the settings from the dataset, where other runs guess them.

One day's rows would often give other guesses, such as `int` for prices that happen to be whole.
"""

import json
from contextlib import suppress
from typing import NamedTuple

from tfr.dataset.manifest import SUFFIX, Growth, HeldFile, Manifest, parse_manifest
from tfr.dataset.names import METADATA_SUFFIX
from tfr.dataset.ownership import datasets_in
from tfr.errors import UsageError
from tfr.events import Note
from tfr.features import FIRST_RULES, RULES
from tfr.inference.categories import VOCABULARY_KEYS, lacks_vocabulary
from tfr.inference.csv.delimited import checked_convert
from tfr.inference.draft import DEFAULTS
from tfr.inference.images import with_images
from tfr.inference.sources import find_sources
from tfr.inputs.discover import resolve
from tfr.inputs.spool import Spool
from tfr.metadata.flags import Keys, parse_columns, with_columns
from tfr.metadata.load import load
from tfr.metadata.model import PATH_TYPES, Options
from tfr.pipeline.append.splits import by_split, refuse_splits
from tfr.storage import Access, LocalStore, join, store_for
from tfr.words import some

_DELIMITED = (None, "csv", "tsv")


class Inherited(NamedTuple):
    name: str
    document: Keys | None  # metadata with no `from_path`; None if the settings have to be guessed
    rules: int = RULES
    files: tuple[HeldFile, ...] = ()


def inherit(to_path: str, name: str | None, options: Options, access: Access) -> Inherited:
    """Find the dataset to add to: the one with this name, or the only one, or else a new one, `data`."""
    folder = place = resolve(to_path, "")
    if (destination := options.get("destination")) and not options.get("only_convert"):
        from tfr.storage.gcs.buckets import parse_destination  # Google's client is slow to import

        place = "gs://{}/{}".format(*parse_destination("", destination))
    store = store_for(place, access)
    if name is None:
        names = datasets_in(store, place)
        if len(names) > 1:
            raise UsageError(f"{place} holds the datasets {some(names, 5)}. Choose one with --name.")
        name = names[0] if names else "data"
    if (content := store.read(url := join(place, name + SUFFIX))) is None:
        return Inherited(name, None)
    manifest = parse_manifest(content, url)
    document = _held(manifest, manifest.growth) if manifest.growth else _saved(join(folder, name))
    if document is None:
        return Inherited(name, None, manifest.rules)
    convert = document["convert"] | {"to_path": to_path, "max_error": DEFAULTS["max_error"]}
    document |= {"name": name, "convert": convert, "upload": {}}
    return Inherited(name, document, manifest.rules, manifest.growth.files if manifest.growth else ())


def for_files(
    dataset: Inherited, patterns: list[str], options: Options, access: Access, spool: Spool
) -> tuple[Keys, list[Note]]:
    """Complete inherited metadata for the direct form."""
    document = dataset.document or {}
    convert, held = document["convert"], document.get("columns", [])
    declared = checked_convert("data", file_type=options.get("mode")).file_type
    sources = find_sources(patterns, declared, convert.get("encoding"), convert["to_path"], access, spool)
    if sources.file_type in _DELIMITED and convert.get("file_type") not in _DELIMITED:
        raise UsageError(
            f"The dataset {document['name']!r} was made of {convert['file_type']} files, and has no "
            f"settings for CSV such as {sources.entries[0].url}. Give files of that format."
        )
    file_type = sources.file_type or convert.get("file_type")
    document = document | {"convert": convert | {"from_path": sources.patterns, "file_type": file_type}}
    if files := (document.get("splits") or {}).get("files"):
        del document["convert"]["from_path"]
        document["splits"] = {"files": by_split(dataset.name, files, dataset.files, sources, access)}
    elif dataset.rules > FIRST_RULES and file_type != "tfrecord" and not document.get("splits"):
        refuse_splits(dataset.name, dataset.files, sources, access)
    notes = [Note(text, "warning") for text in sources.notes]
    changes = parse_columns(options.get("column"))
    columns = with_vocabularies(with_columns(held, changes), held)
    # A manifest holds no path, and each run's files may lie in another folder.
    unset = {own["name"] for own in columns if not own.get("root")} - {own["name"] for own in changes}
    if paths := [
        own["name"] for own in columns if own["feature_type"] in PATH_TYPES and own["name"] in unset
    ]:
        texts = [own | {"feature_type": "str"} for own in columns]
        others, guesses = {own["name"] for own in columns}.difference(paths), list[Note]()
        found = with_images(document, texts, others, sources.entries, access, guesses)
        roots = {own["name"]: own["root"] for own in found if own["name"] in paths and "root" in own}
        may_hold_images = file_type in ("parquet", "arrow")
        if (unfound := [name for name in paths if name not in roots]) and not may_hold_images:
            raise _no_path(unfound[0], "root")
        columns = [own | {"root": roots[own["name"]]} if own["name"] in roots else own for own in columns]
        notes += [Note(f"The files of {name!r} are taken from {root}.") for name, root in roots.items()]
    return document | ({"columns": columns} if columns else {}), notes


def with_vocabularies(columns: list[Keys], held: list[Keys]) -> list[Keys]:
    """Give each category that names no vocabulary the dataset's. Raise for a tokenizer that it lacks."""
    known = {own["name"]: {key: own[key] for key in VOCABULARY_KEYS if key in own} for own in held}
    for own in columns:
        if own["name"] in known and own.get("feature_type") == "tokens" and not own.get("tokenizer"):
            raise _no_path(own["name"], "tokenizer")
    return [own | known.get(own["name"], {}) if lacks_vocabulary(own) else own for own in columns]


def _no_path(name: str, key: str) -> UsageError:
    return UsageError(
        f"A dataset doesn't keep paths, such as the `{key}` of the column {name!r}. Give that column's type "
        "and keys as in the first run, with --column or columns=, or use a metadata file."
    )


def _held(manifest: Manifest, growth: Growth) -> Keys:
    """The settings as metadata, with the vocabularies that a manifest keeps among its features."""
    features = {feature.name: feature for feature in manifest.features}
    columns = []
    for column in map(dict, growth.settings["columns"]):
        if "tokenizer_name" in column:
            column["tokenizer"] = column.pop("tokenizer_name")
        if lacks_vocabulary(column):
            own = features.get(column["name"])
            is_listed = own and own.values and own.unknown == column.get("unknown")
            column |= {"values": own.values} if own and is_listed else {"fit": True}  # which an append keeps
        columns.append(column)
    sections = {key: growth.settings[key] for key in ("convert", "splits")}
    return sections | ({"columns": columns} if columns else {})


def _saved(stem: str) -> Keys | None:
    """The metadata that the direct form saved beside a dataset. The fingerprint shows if it fits."""
    with suppress(ValueError, RecursionError, UsageError):
        document: Keys = json.loads(LocalStore().read(stem + METADATA_SUFFIX) or b"")
        if isinstance(document, dict) and load(document, {}):
            return document
    return None
