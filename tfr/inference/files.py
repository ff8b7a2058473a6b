"""Guess the metadata of some files."""

from collections.abc import Sequence
from functools import partial

from tfr.columns.column import Keys
from tfr.events import Note
from tfr.inference import draft
from tfr.inference.categories import with_values
from tfr.inference.classes import check_classes, class_changes
from tfr.inference.csv.delimited import checked_convert, sample_delimited
from tfr.inference.csv.sample import Sampled
from tfr.inference.draft import DEFAULTS, Draft, Guess, changed_guesses, drafted, is_packed
from tfr.inference.hints import Hints
from tfr.inference.images import of_image_folder, with_images_found
from tfr.inference.like import model_of, with_roots
from tfr.inference.patterns import as_glob, split_files
from tfr.inference.records import for_detection, split_column
from tfr.inference.sources import find_sources, lasting_name, name_of_files, plain_name
from tfr.inference.typed.columns import partition_columns
from tfr.inference.typed.sample import sample_columnar, sample_json
from tfr.inputs.files import FoundFiles, by_name
from tfr.inputs.formats import input_of
from tfr.inputs.spool import Spool
from tfr.metadata.flags import parse_columns, with_splits
from tfr.metadata.load import load
from tfr.metadata.model import DELIMITED, listed
from tfr.metadata.rules import check_format_flags
from tfr.metadata.spelling import validated
from tfr.storage import Access
from tfr.trainers import TrainerName

UNCHECKED_SAMPLE_BYTES = 32 << 20  # for a guess that no other row will check


def draft_metadata(
    patterns: Sequence[str],
    hints: Hints,
    access: Access,
    spool: Spool | None = None,
    to_path: str | None = None,
) -> Draft:
    """`to_path` is given in the direct form."""
    changes = parse_columns(hints.column)
    shaping = {"record_per": hints.record_per, "order_by": hints.order_by, "for": hints.for_}
    shaping = {key: value for key, value in shaping.items() if value}
    if hints.for_:
        shaping["for"] = validated(hints.for_, TrainerName, "--for (for)")  # type: ignore[arg-type]
    detects = shaping.get("for") == "detection"
    is_grouped = hints.record_per or detects or any(own["feature_type"] == "boxes" for own in changes)
    changes += [
        {
            "name": name,
            "feature_type": "category_list" if is_grouped and name != hints.record_per else "category",
        }
        for name in listed(hints.category)
    ]
    named = {change["name"] for change in changes}
    splits = with_splits({}, hints.split, hints.group_by, hints.stratify)
    patterns, first_notes = as_glob(by_name(patterns))
    declared = checked_convert("data", file_type=hints.mode).file_type
    sources = find_sources(patterns, declared, hints.encoding, to_path, access, spool)
    patterns, file_type, entries, passed_over = sources
    check_format_flags(hints._asdict(), file_type)
    first_notes += [Note(text, "warning") for text in passed_over]
    described = sources.descriptions(access)
    name = hints.name or (plain_name(described[0].name) if described and not patterns[1:] else None)
    name = name or (lasting_name(sources) if to_path else name_of_files(entries))
    model = model_of(hints.like, access) if hints.like else None
    check_classes(model.columns if model else [], described)
    if model and not hints.record_per:
        shaping = model.grouping | shaping
    if model and hints.header is None and model.convert.get("skip_header"):
        hints = hints._replace(header=True)
    hints = hints._replace(checks=hints.checks and not (model or detects or is_packed(changes)))
    size = draft.SAMPLE_BYTES if hints.checks else UNCHECKED_SAMPLE_BYTES
    if file_type in DELIMITED:
        sampled = sample_delimited(entries, name, hints, changes, size, access)
    elif file_type == "jsonl":
        sampled = sample_json(entries, hints, changes, model and model.columns, size, access)
    elif file_type in ("tfrecord", "images") or model:
        sampled = Sampled({}, None, True, [])
        if changes and not model and file_type == "tfrecord":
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
            **shaping,
        }
        document: Keys = {"name": name, "convert": convert}
        own_changes, own_splits = changes, splits
        if file_type == "images":
            columns, own_splits = of_image_folder(entries[0], splits, notes)
        if model:
            convert |= {
                key: model.convert[key] for key in ("null_values", "thousands") if key in model.convert
            }
            if keys.get("skip_header") and model.convert.get("skip_header"):
                convert["match_header"] = model.convert.get("match_header", "auto")
            columns = with_roots(document, model.columns, named, entries, access, notes)
        elif file_type not in ("tfrecord", "images"):
            is_csv = file_type in DELIMITED
            folders = partition_columns(
                [entry.url for entry in entries], columns, hints.append and not is_csv
            )
            if folders and is_csv:
                remedy = "To keep it, read the folder with DuckDB or polars, and pass that to tfr.write()"
                text = f"Folders such as {folders[0]['name']}=... are no column of CSV. {remedy}."
                notes.append(Note(text, "warning"))
            columns = columns if is_csv else columns + folders
            on_images: list[Note] = []
            if not is_packed(changes):
                columns, own_changes = with_images_found(
                    document, columns, changes, entries, access, on_images
                )
            notes += on_images
            if not is_packed(changes):
                own_changes = class_changes(columns, own_changes, described, notes)
            if detects:
                own_changes = for_detection(columns, own_changes, on_images)
                own_splits = splits or split_column(columns)
        document |= {"splits": own_splits} if own_splits else {}
        if columns := changed_guesses(columns, own_changes, {} if model else convert, notes):
            document["columns"] = columns
        make_input = partial(input_of, FoundFiles({None: entries}, "", access))
        document = with_values(document, make_input, access, notes)
        if file_type not in ("tfrecord", "images") and (
            files := split_files(sources, bool(splits), access, notes)
        ):
            del convert["from_path"]
            document["splits"] = {"files": files}
        load(document, {})  # so that a wrong flag fails now, and not when the metadata is used
        return document, notes

    if model:  # of a sample, only the decimal mark counts
        keys |= sampled.evidence.guess()[1] if sampled.evidence else {}
        return drafted(complete, named, None, True)
    is_final = sampled.is_final or not hints.checks
    return drafted(complete, named, sampled.evidence, is_final)._replace(decimal=hints.decimal)
