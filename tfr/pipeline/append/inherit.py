"""For an append with no metadata file: take the settings from the dataset, where other runs guess them.

One day's rows would often give other guesses, such as `int` for prices that happen to be whole.
"""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from tfr.errors import UsageError
from tfr.inference.csv.delimited import checked_convert
from tfr.inference.draft import DEFAULTS
from tfr.inference.images import with_images
from tfr.inference.sources import find_sources
from tfr.inputs.discover import resolve
from tfr.inputs.spool import Spool
from tfr.manifest import SUFFIX, Growth, Manifest, parse_manifest
from tfr.metadata.flags import Keys, parse_columns, with_columns
from tfr.metadata.load import load
from tfr.metadata.model import CATEGORY_TYPES, Options
from tfr.output.naming import METADATA_SUFFIX
from tfr.pipeline.result import Note
from tfr.storage import Access, LocalStore, join, store_for
from tfr.words import some

_VOCABULARY_KEYS = ("values", "fit", "values_from")
_DELIMITED = (None, "csv", "tsv")


class Inherited(NamedTuple):
    name: str
    document: Keys | None  # metadata with no `from_path`; None if the settings have to be guessed


def inherit(to_path: str, name: str | None, options: Options, access: Access) -> Inherited:
    """Find the dataset to add to: the one with this name, or the only one, or else a new one, `data`."""
    folder = place = resolve(to_path, "")
    if (destination := options.get("destination")) and not options.get("only_convert"):
        from tfr.storage.gcs.buckets import parse_destination  # Google's client is slow to import

        place = "gs://{}/{}".format(*parse_destination("", destination))
    store = store_for(place, access)
    if name is None:
        files = (os.path.basename(entry.url) for entry in store.list(place))
        names = sorted(own.removesuffix(SUFFIX) for own in files if own.endswith(SUFFIX) and own[0] != ".")
        if len(names) > 1:
            raise UsageError(f"{place} holds the datasets {some(names, 5)}. Choose one with --name.")
        name = names[0] if names else "data"
    if (content := store.read(url := join(place, name + SUFFIX))) is None:
        return Inherited(name, None)
    manifest = parse_manifest(content, url)
    document = _held(manifest, manifest.growth) if manifest.growth else _saved(join(folder, name))
    if document is None:
        return Inherited(name, None)
    if (document.get("splits") or {}).get("files"):
        raise UsageError(f"Files decide the splits of {url}, so append to it with its metadata file.")
    convert = document["convert"] | {"to_path": to_path, "max_error": DEFAULTS["max_error"]}
    return Inherited(name, document | {"name": name, "convert": convert, "upload": {}})


def for_files(
    document: Keys, paths: list[str], options: Options, access: Access, spool: Spool
) -> tuple[Keys, list[Note]]:
    """Complete inherited metadata for the direct form."""
    convert, held = document["convert"], document.get("columns", [])
    declared = checked_convert("data", file_type=options.get("mode")).file_type
    sources = find_sources(paths, declared, convert.get("encoding"), convert["to_path"], access, spool)
    if sources.file_type in _DELIMITED and convert.get("file_type") not in _DELIMITED:
        raise UsageError(
            f"The dataset {document['name']!r} was made of {convert['file_type']} files, and has no "
            f"settings for CSV such as {sources.entries[0].url}. Give files of that format."
        )
    file_type = sources.file_type or convert.get("file_type")
    document = document | {"convert": convert | {"from_path": sources.patterns, "file_type": file_type}}
    notes = [Note(text, "warning") for text in sources.notes]
    changes = parse_columns(options.get("column"))
    columns = with_vocabularies(with_columns(held, changes), held)
    # Each run's images may lie in another folder.
    images = {c["name"] for c in columns if c["feature_type"] == "image"} - {c["name"] for c in changes}
    if images:
        texts = [own | {"feature_type": "str"} for own in columns]
        others = {own["name"] for own in columns} - images
        found = with_images(document, texts, others, sources.entries, access, notes)
        columns = [
            own | {"root": new["root"]} if "root" in new else own
            for own, new in zip(columns, found, strict=True)
        ]
    return document | ({"columns": columns} if columns else {}), notes


def with_vocabularies(columns: list[Keys], held: list[Keys]) -> list[Keys]:
    """Give each category that names no vocabulary the one that the dataset has."""
    known = {own["name"]: {key: own[key] for key in _VOCABULARY_KEYS if key in own} for own in held}
    return [
        own | known.get(own["name"], {})
        if own.get("feature_type") in CATEGORY_TYPES and not any(map(own.get, _VOCABULARY_KEYS))
        else own
        for own in columns
    ]


def _held(manifest: Manifest, growth: Growth) -> Keys:
    """The settings, with the tokenizers and vocabularies that a manifest keeps elsewhere."""
    values = {feature.name: feature.values for feature in manifest.features}
    columns = []
    for column in growth.settings["columns"]:
        if facts := manifest.tokenizers.get(name := column["name"]):
            column = column | {"tokenizer": facts.name}
        if column["feature_type"] in CATEGORY_TYPES and not column.get("fit"):
            column = column | ({"values": values[name]} if values.get(name) else {"fit": True})
        columns.append(column)
    sections = {key: growth.settings[key] for key in ("convert", "splits")}
    return sections | ({"columns": columns} if columns else {})


def _saved(stem: str) -> Keys | None:
    """The metadata that the direct form saved beside a dataset. The fingerprint shows if it fits."""
    with suppress(ValueError, UsageError):
        document: Keys = json.loads(LocalStore().read(stem + METADATA_SUFFIX) or b"")
        if isinstance(document, dict) and load(document, {}):
            return document
    return None
