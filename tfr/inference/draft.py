"""Put the guesses together as a metadata file."""

import json
from collections.abc import Sequence
from functools import partial

from tfr.errors import InputError
from tfr.events import Note
from tfr.execution.threads import in_threads
from tfr.inference.categories import with_values
from tfr.inference.csv.delimited import checked_convert, draft_delimited
from tfr.inference.csv.sample import sample_note, some_of
from tfr.inference.hints import Hints
from tfr.inference.images import with_images
from tfr.inference.like import model_of, with_roots
from tfr.inference.patterns import as_glob, split_files
from tfr.inference.sources import find_sources, lasting_name, name_of_files
from tfr.inference.typed import columns_of_objects, columns_of_schemas, partition_columns
from tfr.inputs.files import FoundFiles
from tfr.inputs.formats import input_of
from tfr.inputs.objects.jsonl import first_blocks, source_of
from tfr.inputs.spool import Spool
from tfr.metadata.flags import Keys, parse_columns, with_columns, with_splits
from tfr.metadata.load import load
from tfr.metadata.model import DELIMITED, FileType, listed
from tfr.metadata.rules import check_csv_flags
from tfr.storage import Access, Entry
from tfr.words import count_of, escaped_json, some

DEFAULTS = {"shard_size": "100MB", "max_error": 0}  # of `convert`, wherever tfr writes the metadata
OBJECT_SAMPLE_BYTES = 8 << 20  # shared among the sampled files; as Python's objects they take ten times that


def draft_metadata(
    patterns: Sequence[str],
    hints: Hints,
    access: Access,
    spool: Spool | None = None,
    to_path: str | None = None,
) -> tuple[Keys, list[Note]]:
    """The metadata, and notes on how it was guessed. `to_path` is given in the direct form."""
    changes = parse_columns(hints.column) + [
        {"name": name, "feature_type": "category"} for name in listed(hints.category)
    ]
    named = {change["name"] for change in changes}
    splits = with_splits({}, hints.split, hints.group_by, hints.stratify)
    patterns, notes = as_glob(patterns)
    declared = checked_convert("data", file_type=hints.mode).file_type
    sources = find_sources(patterns, declared, hints.encoding, to_path, access, spool)
    patterns, file_type, entries, passed_over = sources
    check_csv_flags(hints._asdict(), file_type)
    notes += [Note(text, "warning") for text in passed_over]
    name = hints.name or (lasting_name(sources) if to_path else name_of_files(entries))
    keys: Keys = {"file_type": file_type}
    model = model_of(hints.like, access) if hints.like else None
    if model and hints.header is None and model.convert.get("skip_header"):
        hints = hints._replace(header=True)
    if file_type in DELIMITED:
        keys, columns, guesses = draft_delimited(entries, name, hints, access)
        notes = guesses + notes
    elif file_type == "jsonl":
        keys |= {"encoding": hints.encoding} if hints.encoding else {}
        columns = [] if model else _sampled_columns(entries, hints, access, notes)
    elif file_type != "tfrecord" and not model:
        columns = _schema_columns(file_type, entries, named, access, notes)
    else:
        columns = []
        if changes and not model:
            notes.append(Note("With --column, only the features that it names are written.", "warning"))
    urls = [entry.url for entry in entries]
    if model:
        keys |= {key: model.convert[key] for key in ("null_values", "thousands") if key in model.convert}
        if keys.get("skip_header") and model.convert.get("skip_header"):
            keys["match_header"] = model.convert.get("match_header", "auto")
    elif file_type in ("jsonl", "parquet", "arrow"):
        columns += partition_columns(urls, columns, hints.append)
    elif file_type != "tfrecord" and (lost := partition_columns(urls, columns, False)):
        remedy = "To keep it, read the folder with DuckDB or polars, and pass that to tfr.write()"
        notes.append(
            Note(f"Folders such as {lost[0]['name']}=... are no column of CSV. {remedy}.", "warning")
        )
    convert = {
        "from_path": patterns[0] if len(patterns) == 1 else patterns,
        "to_path": to_path or "out",
        **keys,
        **DEFAULTS,
    }
    document: Keys = {"name": name, "convert": convert}
    if model:
        columns = with_roots(document, model.columns, named, entries, access, notes)
    elif not any(change.get("pack") for change in changes):
        columns = with_images(document, columns, named, entries, access, notes)
    document |= {"splits": splits} if splits else {}
    document |= {"columns": columns} if (columns := changed_guesses(columns, changes, notes)) else {}
    document = with_values(
        document, partial(input_of, FoundFiles({None: entries}, "", access)), access, notes
    )
    if file_type != "tfrecord" and (files := split_files(sources, bool(splits), access, notes)):
        del convert["from_path"]
        document["splits"] = {"files": files}
    document = {"_guesses": [note.text for note in notes]} | document
    load(document, {})  # so that a wrong flag fails now, and not when the metadata is used
    return document, notes


def changed_guesses(columns: list[Keys], changes: list[Keys], notes: list[Note]) -> list[Keys]:
    """Apply the user's types to inferred columns. A column with `pack` is the only one that is written."""
    columns = with_columns(columns, changes)
    if not any(change.get("pack") for change in changes):
        return columns
    typed = {change["name"] for change in changes}
    if others := [column["name"] for column in columns if column["name"] not in typed]:
        notes.append(Note(f"Packed records hold no other column, so these have `skip`: {some(others, 5)}."))
    return [column if column["name"] in typed else column | {"skip": True} for column in columns]


def to_json(metadata: Keys) -> str:
    """Print metadata with a line for each column, which is how people read and edit them."""
    text = json.dumps(
        {key: metadata[key] for key in metadata if key != "columns"}, indent=2, ensure_ascii=False
    )
    columns = ",\n".join(
        f"    {json.dumps({'name': column['name']} | column, ensure_ascii=False)}"
        for column in metadata.get("columns", ())
    )
    return escaped_json(f'{text[:-2]},\n  "columns": [\n{columns}\n  ]\n}}\n' if columns else f"{text}\n")


def _sampled_columns(entries: list[Entry], hints: Hints, access: Access, notes: list[Note]) -> list[Keys]:
    sampled = some_of(entries)
    size = OBJECT_SAMPLE_BYTES // len(sampled)
    samples = [first_blocks(source_of(entry, access, hints.encoding), access, size) for entry in sampled]
    blocks = [block for own, _ in samples for block in own]
    rows = [row for block in blocks for row in block.rows]
    if not any(rows):
        causes = (f"{b.url}, line {b.lines[row]}: {why}" for b in blocks for row, why in b.problems.items())
        cause = next(causes, f"{entries[0].url} has no keys")
        raise InputError(f"{cause}, so there is nothing to guess from. If it is a CSV file, pass `-m csv`.")
    later = "A later value that doesn't fit stops the conversion, and a later key is left out with a warning"
    is_whole = all(whole for _, whole in samples)
    notes.append(sample_note(count_of(len(rows), "row"), is_whole, len(sampled), len(entries), later))
    return columns_of_objects(rows, notes)


def _schema_columns(
    file_type: FileType, entries: list[Entry], named: set[str], access: Access, notes: list[Note]
) -> list[Keys]:
    if file_type == "parquet":
        from tfr.inputs.arrow.parquet import schema_of
    else:
        from tfr.inputs.arrow.ipc import schema_of
    schemas = in_threads(lambda entry: schema_of(entry, access), entries)
    return columns_of_schemas(schemas, named, notes)
