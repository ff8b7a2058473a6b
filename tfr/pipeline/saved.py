"""The metadata that the direct form saves beside its dataset: to edit, and to spare a rerun the guess."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
import xxhash

from tfr import __version__
from tfr.columns.column import without
from tfr.dataset.names import METADATA_SUFFIX, SUFFIX
from tfr.errors import TfrError, UsageError
from tfr.events import Note
from tfr.features import RULES
from tfr.inference.draft import Draft, make_draft, to_json
from tfr.inputs.discover import find_files, resolve
from tfr.metadata.model import Options, Run
from tfr.pipeline.conversion import Conversion
from tfr.storage import Access, LocalStore, is_remote

_DIGEST = "_as_inferred"  # a key whose hash of the rest shows any edit
_CHECKED = "_checked"  # a key with what was `asked`, and the columns that were guessed
_OF_A_RUN = ("on_event", *Run.__struct_fields__)


def asked_of(paths: list[str], options: Options, access: Access) -> str | None:
    """A hash of all that a guess depends on, if the input is remote and its store gives that away."""
    if options.get("like") or options.get("append") or not all(map(is_remote, paths)):
        return None
    # Only the direct form needs these, and they are slow to import.
    from tfr.inference.csv.delimited import checked_convert
    from tfr.inference.sources import Sources

    with suppress(UsageError):  # the guess will say so
        file_type = checked_convert("data", file_type=options.get("mode")).file_type
        entries = find_files(paths, access, file_type=file_type)[0]
        if all(entry.crc32c or entry.digest for entry in entries):
            files = [(own.url, own.size, own.crc32c, own.digest) for own in entries]
            described = Sources(paths, file_type, entries, []).descriptions(access)
            given = {k: own for k, own in options.items() if k not in _OF_A_RUN and own not in (None, ())}
            return _digest([__version__, RULES, paths, given, files, described])
    return None


def saved_guess(folder: str, asked: str | None) -> Draft | None:
    """The guess of an earlier run that was asked the same, and that all rows have confirmed."""
    for entry in LocalStore().list(folder) if asked else ():
        if entry.url.endswith(METADATA_SUFFIX) and (document := _unedited(LocalStore().read(entry.url))):
            was_asked, *guessed = document.pop(_CHECKED, [None])
            if was_asked == asked:
                return make_draft(lambda _: (document, []), (), None, True)._replace(
                    guessed=frozenset(guessed)
                )
    return None


@contextmanager
def saving(conversion: Conversion, draft: Draft, asked: str | None) -> Iterator[None]:
    """Save the metadata of a run, with the flags' values, unless that would replace someone's edits.

    Where there is no dataset for it to describe yet, save it first, so that a failed run leaves it to edit.
    """
    first, store, tell = conversion.metadata, LocalStore(), conversion.tell
    stem = os.path.join(resolve(first.convert.to_path, ""), first.name)
    path, is_new = stem + METADATA_SUFFIX, not os.path.exists(stem + SUFFIX)
    if (found := store.read(path)) is not None and not _unedited(found):
        remedy = "To use it, name it in place of the data"
        tell(Note(f"{path} has been edited, so it is kept, and this run ignores it. {remedy}.", "warning"))
        yield
        return

    def save(is_checked: bool = False) -> None:
        own, keys = conversion.draft or draft, json.loads(msgspec.json.encode(conversion.metadata))
        held = _unedited(store.read(path)) or {}
        notes = [note.text for note in own.notes + own.remarks]
        # A run that finds its dataset in place has not seen the rows that the notes are about.
        if not conversion.has_written and without(held, [_CHECKED, "_guesses"]) == keys:
            notes = held["_guesses"]
        checked = {_CHECKED: [asked, *sorted(own.guessed)]} if asked and is_checked else {}
        if (document := checked | {"_guesses": notes} | keys) != held:
            store.write(path, to_json({_DIGEST: _digest(document)} | document).encode())

    if is_new:
        save()
    if conversion.run.append:
        tell(Note(f"Later appends have to fit these guesses, so check the types in {path}.", "warning"))
    else:
        tell(
            Note(f"To change a guess, use --column, or edit the metadata and run: tfr {path} --only-convert")
        )
    try:
        yield
    except TfrError:
        if is_new:
            save()
        raise
    save(is_checked=not conversion.check)


def _digest(document: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(document, sort_keys=True, default=str).encode())


def _unedited(content: bytes | None) -> dict[str, Any] | None:
    """Saved metadata, less its digest, if nobody has changed it."""
    with suppress(ValueError, RecursionError, KeyError, TypeError, AttributeError):
        document: dict[str, Any] = json.loads(content or b"")
        return document if document.pop(_DIGEST) == _digest(document) else None
    return None
