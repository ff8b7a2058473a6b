"""Guess the metadata for a set of files."""

from collections.abc import Sequence
from functools import partial

from tfr.columns.column import Keys
from tfr.columns.types import TYPES
from tfr.columns.types.category import Categorical
from tfr.errors import UsageError
from tfr.events import Note
from tfr.inference import draft
from tfr.inference.categories import with_values
from tfr.inference.classes import check_classes, class_changes
from tfr.inference.csv.delimited import checked_convert, sample_delimited
from tfr.inference.draft import DEFAULTS, Draft, Guess, changed_guesses, is_packed, make_draft
from tfr.inference.hints import Hints
from tfr.inference.images import image_folder_columns, with_images_found
from tfr.inference.like import read_like_settings, with_roots
from tfr.inference.patterns import as_glob, split_files
from tfr.inference.records import detection_hint, for_detection, split_column
from tfr.inference.sample import Sampled
from tfr.inference.sources import find_sources, name_of_files, plain_name, stable_name
from tfr.inference.typed.columns import partition_columns
from tfr.inference.typed.sample import sample_columnar, sample_json
from tfr.inputs.files import FoundFiles, public_patterns
from tfr.inputs.formats import input_of
from tfr.inputs.spool import Spool
from tfr.metadata.flags import parse_columns, with_splits
from tfr.metadata.load import load
from tfr.metadata.model import DELIMITED, listed
from tfr.metadata.rules import check_format_flags
from tfr.metadata.spelling import validated
from tfr.storage import Access
from tfr.trainers import TrainerName

UNCHECKED_SAMPLE_BYTES = 32 << 20  # for a guess that is not checked on the remaining rows


def draft_metadata(
    patterns: Sequence[str],
    hints: Hints,
    access: Access,
    spool: Spool,
    to_path: str | None = None,
) -> Draft:
    """Sample the files and guess their metadata. `to_path` is None for `tfr init`."""
    changes = parse_columns(hints.column)
    record_keys = {"record_per": hints.record_per, "order_by": hints.order_by, "for": hints.for_}
    record_keys = {key: value for key, value in record_keys.items() if value}
    if hints.for_:
        record_keys["for"] = validated(hints.for_, TrainerName, "--for (for)")  # type: ignore[arg-type]
    is_detection = record_keys.get("for") == "detection"
    is_grouped = (
        hints.record_per or is_detection or any(change["feature_type"] == "boxes" for change in changes)
    )
    for category in listed(hints.category):
        # --column may give the same column more keys, such as `unknown`.
        types = [TYPES[change["feature_type"]] for change in changes if change["name"] == category]
        if not all(issubclass(kind, Categorical) for kind in types):
            raise UsageError(f"--category and --column give {category!r:.80} two types. Drop one of them.")
        if not types:
            is_list = is_grouped and category != hints.record_per
            changes.append({"name": category, "feature_type": "category_list" if is_list else "category"})
    named = {change["name"] for change in changes}
    splits = with_splits({}, hints.split, hints.group_by, hints.stratify)
    patterns, first_notes = as_glob(public_patterns(patterns))
    declared = checked_convert("data", file_type=hints.mode, encoding=hints.encoding).file_type
    sources = find_sources(patterns, declared, hints.encoding, to_path, access, spool)
    patterns, file_type, entries, skipped = sources
    check_format_flags(hints._asdict(), file_type)
    first_notes += [Note(text, "warning") for text in skipped]
    described = sources.descriptions(access)
    name = hints.name or (plain_name(described[0].name) if described and not patterns[1:] else None)
    name = name or (stable_name(sources) if to_path else name_of_files(entries))
    like = read_like_settings(hints.like, access) if hints.like else None
    check_classes(like.columns if like else [], described)
    if like and not hints.record_per:
        record_keys = like.grouping | record_keys
    if like and hints.header is None and like.convert.get("skip_header"):
        hints = hints._replace(header=True)
    hints = hints._replace(checks=hints.checks and not (like or is_detection or is_packed(changes)))
    size = draft.SAMPLE_BYTES if hints.checks else UNCHECKED_SAMPLE_BYTES
    if file_type in DELIMITED:
        sampled = sample_delimited(entries, name, hints, changes, size, access)
    elif file_type == "jsonl":
        sampled = sample_json(entries, hints, changes, like and like.columns, size, access)
    elif file_type in ("tfrecord", "images") or like:
        sampled = Sampled({}, None, True, [])
        if changes and not like and file_type == "tfrecord":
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
            **record_keys,
        }
        document: Keys = {"name": name, "convert": convert}
        all_changes, final_splits = changes, splits
        if file_type == "images":
            columns, final_splits = image_folder_columns(entries[0], splits, notes)
        if like:
            convert |= {key: like.convert[key] for key in ("null_values", "thousands") if key in like.convert}
            if keys.get("skip_header") and like.convert.get("skip_header"):
                convert["match_header"] = like.convert.get("match_header", "auto")
            columns = with_roots(document, like.columns, named, entries, access, notes)
        elif file_type not in ("tfrecord", "images"):
            is_csv = file_type in DELIMITED
            folders = partition_columns(
                [entry.url for entry in entries], columns, hints.append and not is_csv
            )
            if folders and is_csv:
                remedy = "To get it, read the folder with DuckDB or polars, and pass the table to tfr.write()"
                text = f"Folders such as {folders[0]['name']}=... don't become a column for CSV. {remedy}."
                notes.append(Note(text, "warning"))
            columns = columns if is_csv else columns + folders
            image_notes: list[Note] = []
            if not is_packed(changes):
                columns, all_changes = with_images_found(
                    document, columns, changes, entries, access, image_notes
                )
            notes += image_notes
            if not is_packed(changes):
                all_changes = class_changes(columns, all_changes, described, notes)
            if is_detection:
                all_changes = for_detection(columns, all_changes, image_notes)
                final_splits = splits or split_column(columns)
            elif not is_grouped:
                notes += detection_hint(columns)
        document |= {"splits": final_splits} if final_splits else {}
        if columns := changed_guesses(columns, all_changes, {} if like else convert, notes):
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

    if like:  # the columns are known, so take only the decimal mark from the sample
        keys |= sampled.evidence.guess()[1] if sampled.evidence else {}
        return make_draft(complete, named, None, True)
    is_final = sampled.is_final or not hints.checks
    return make_draft(complete, named, sampled.evidence, is_final)._replace(decimal=hints.decimal)
