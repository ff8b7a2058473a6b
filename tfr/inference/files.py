"""Guess the metadata of some files."""

from collections.abc import Sequence
from functools import partial

from tfr.columns.column import Keys
from tfr.events import Note
from tfr.inference import draft
from tfr.inference.categories import with_values
from tfr.inference.csv.delimited import checked_convert, sample_delimited
from tfr.inference.csv.sample import Sampled
from tfr.inference.draft import DEFAULTS, Draft, Guess, changed_guesses, drafted, is_packed
from tfr.inference.hints import Hints
from tfr.inference.images import with_images
from tfr.inference.like import model_of, with_roots
from tfr.inference.patterns import as_glob, split_files
from tfr.inference.sources import find_sources, lasting_name, name_of_files
from tfr.inference.typed.columns import partition_columns
from tfr.inference.typed.sample import sample_columnar, sample_json
from tfr.inputs.files import FoundFiles
from tfr.inputs.formats import input_of
from tfr.inputs.spool import Spool
from tfr.metadata.flags import parse_columns, with_splits
from tfr.metadata.load import load
from tfr.metadata.model import DELIMITED, listed
from tfr.metadata.rules import check_format_flags
from tfr.storage import Access

UNCHECKED_SAMPLE_BYTES = 32 << 20  # for a guess that no other row will check


def draft_metadata(
    patterns: Sequence[str],
    hints: Hints,
    access: Access,
    spool: Spool | None = None,
    to_path: str | None = None,
) -> Draft:
    """`to_path` is given in the direct form."""
    changes = parse_columns(hints.column) + [
        {"name": name, "feature_type": "category"} for name in listed(hints.category)
    ]
    named = {change["name"] for change in changes}
    splits = with_splits({}, hints.split, hints.group_by, hints.stratify)
    patterns, first_notes = as_glob(patterns)
    declared = checked_convert("data", file_type=hints.mode).file_type
    sources = find_sources(patterns, declared, hints.encoding, to_path, access, spool)
    patterns, file_type, entries, passed_over = sources
    check_format_flags(hints._asdict(), file_type)
    first_notes += [Note(text, "warning") for text in passed_over]
    name = hints.name or (lasting_name(sources) if to_path else name_of_files(entries))
    model = model_of(hints.like, access) if hints.like else None
    if model and hints.header is None and model.convert.get("skip_header"):
        hints = hints._replace(header=True)
    hints = hints._replace(checks=hints.checks and not (model or is_packed(changes)))
    size = draft.SAMPLE_BYTES if hints.checks else UNCHECKED_SAMPLE_BYTES
    if file_type in DELIMITED:
        sampled = sample_delimited(entries, name, hints, changes, size, access)
    elif file_type == "jsonl":
        sampled = sample_json(entries, hints, changes, model and model.columns, size, access)
    elif file_type == "tfrecord" or model:
        sampled = Sampled({}, None, True, [])
        if changes and not model:
            sampled.notes.append(
                Note("With --column, only the features that it names are written.", "warning")
            )
    else:
        sampled = sample_columnar(file_type, entries, named, access)
    keys = {"file_type": file_type} | sampled.keys if file_type not in DELIMITED else sampled.keys

    def complete(guess: Guess) -> tuple[Keys, list[Note]]:
        (columns, found), notes = guess, sampled.notes + first_notes
        convert = {
            "from_path": patterns[0] if len(patterns) == 1 else patterns,
            "to_path": to_path or "out",
            **keys,
            **found,
            **DEFAULTS,
        }
        document: Keys = {"name": name, "convert": convert}
        if model:
            convert |= {
                key: model.convert[key] for key in ("null_values", "thousands") if key in model.convert
            }
            if keys.get("skip_header") and model.convert.get("skip_header"):
                convert["match_header"] = model.convert.get("match_header", "auto")
            columns = with_roots(document, model.columns, named, entries, access, notes)
        elif file_type != "tfrecord":
            is_csv = file_type in DELIMITED
            folders = partition_columns(
                [entry.url for entry in entries], columns, hints.append and not is_csv
            )
            if folders and is_csv:
                remedy = "To keep it, read the folder with DuckDB or polars, and pass that to tfr.write()"
                text = f"Folders such as {folders[0]['name']}=... are no column of CSV. {remedy}."
                notes.append(Note(text, "warning"))
            columns = columns if is_csv else columns + folders
            if not is_packed(changes):
                columns = with_images(document, columns, named, entries, access, notes)
        document |= {"splits": splits} if splits else {}
        document |= {"columns": columns} if (columns := changed_guesses(columns, changes, notes)) else {}
        make_input = partial(input_of, FoundFiles({None: entries}, "", access))
        document = with_values(document, make_input, access, notes)
        if file_type != "tfrecord" and (files := split_files(sources, bool(splits), access, notes)):
            del convert["from_path"]
            document["splits"] = {"files": files}
        load(document, {})  # so that a wrong flag fails now, and not when the metadata is used
        return document, notes

    if model:  # of a sample, only the decimal mark counts
        keys |= sampled.evidence.guess()[1] if sampled.evidence else {}
        return drafted(complete, named, None, True)
    is_final = sampled.is_final or not hints.checks
    return drafted(complete, named, sampled.evidence, is_final)._replace(decimal=hints.decimal)
