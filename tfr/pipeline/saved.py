"""The metadata that `tfr DATA -o FOLDER` saves beside its dataset, for users to edit and reruns to reuse."""

import json
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
import xxhash

from tfr import __version__
from tfr.columns.column import without
from tfr.dataset.names import METADATA_SUFFIX, SUFFIX
from tfr.errors import InputError, TfrError, UsageError
from tfr.events import Note
from tfr.features import RULES
from tfr.inference.draft import Draft, make_draft, to_json
from tfr.inputs.discover import find_files, resolve
from tfr.metadata.model import Options, Run
from tfr.pipeline.conversion import Conversion
from tfr.storage import Access, LocalStore, is_remote
from tfr.words import printable, some

_DIGEST = "_as_inferred"  # holds a hash of the other keys, so that any edit shows
_CHECKED = "_checked"  # holds the cache key, then the names of the guessed columns
_RUN_OPTIONS = ("on_event", *Run.__struct_fields__)  # these don't affect a guess


def guess_cache_key(paths: list[str], options: Options, access: Access) -> str | None:
    """Hash all that a guess depends on. Return None unless the input is remote and has checksums."""
    if options.get("like") or options.get("append") or not all(map(is_remote, paths)):
        return None
    # These are slow to import, and a run with a metadata file doesn't need them.
    from tfr.inference.csv.delimited import checked_convert
    from tfr.inference.sources import MatchedFiles

    with suppress(UsageError):  # guessing raises it again
        file_type = checked_convert("data", file_type=options.get("mode")).file_type
        entries = find_files(paths, access, file_type=file_type)[0]
        if all(entry.crc32c or entry.digest for entry in entries):
            files = [(entry.url, entry.size, entry.crc32c, entry.digest) for entry in entries]
            described = MatchedFiles(paths, file_type, entries, []).descriptions(access)
            given = {k: v for k, v in options.items() if k not in _RUN_OPTIONS and v not in (None, ())}
            return _digest([__version__, RULES, paths, given, files, described])
    return None


def saved_guess(folder: str, cache_key: str | None) -> Draft | None:
    """Return the guess that an earlier run confirmed on every row, for the same input and options."""
    for entry in LocalStore().list(folder) if cache_key else ():
        if entry.url.endswith(METADATA_SUFFIX) and (document := _unedited(LocalStore().read(entry.url))):
            saved_key, *guessed = document.pop(_CHECKED, [None])
            if saved_key == cache_key:
                draft = make_draft(lambda _: (document, []), (), None, True)
                return draft._replace(guessed=frozenset(guessed))
    return None


@contextmanager
def reporting_guess(conversion: Conversion, options: Options, cache_key: str | None) -> Iterator[None]:
    """Around a run that guesses: list the guessed types, and save the metadata unless the user has edited it.

    If there is no dataset yet, the metadata is also saved first, so that a failed run leaves it to edit.
    """
    store, tell = LocalStore(), conversion.tell
    stem = os.path.join(resolve(conversion.metadata.convert.to_path, ""), conversion.metadata.name)
    path, is_new = stem + METADATA_SUFFIX, not os.path.exists(stem + SUFFIX)
    saves = not conversion.run.dry_run
    if saves and (found := store.read(path)) is not None and not _unedited(found):
        remedy = "To use it, name it in place of the data"
        tell(Note(f"{path} has been edited, so it is kept, and this run ignores it. {remedy}.", "warning"))
        saves = False
    if saves and is_new:
        _save(conversion, path)
    rerun = f"tfr {shlex.quote(path)} {'--only-convert' if conversion.run.only_convert else '--overwrite'}"
    advice = Note(f"To change a guess, use --column, or edit the metadata and run: {rerun}")
    try:
        yield
    except TfrError as error:
        if saves and is_new:
            _save(conversion, path)
            if isinstance(error, InputError):
                tell(advice)
        raise
    assert conversion.draft
    declared = () if options.get("like") else conversion.metadata.columns  # --like gives all the types
    columns = [column for column in declared if not (column.skip or column.name in conversion.draft.named)]
    if columns:
        tell(Note(f"Guessed: {some([f'{printable(c.name):.80}={c.feature_type}' for c in columns], 12)}"))
    if saves:
        _save(conversion, path, None if conversion.check else cache_key)
        if columns and conversion.run.append:
            tell(Note(f"Later appends have to fit these guesses, so check the types in {path}.", "warning"))
        elif columns:
            tell(advice)


def _save(conversion: Conversion, path: str, cache_key: str | None = None) -> None:
    """Write the run's metadata, with the flags' values. Pass `cache_key` once all rows are checked."""
    draft, store = conversion.draft, LocalStore()
    assert draft
    keys = json.loads(msgspec.json.encode(conversion.metadata))
    existing = _unedited(store.read(path)) or {}
    notes = [note.text for note in draft.notes + draft.remarks]
    # A run that finds its dataset up to date has not seen the rows that the saved notes are about.
    if not conversion.has_written and without(existing, [_CHECKED, "_guesses"]) == keys:
        notes = existing["_guesses"]
    checked = {_CHECKED: [cache_key, *sorted(draft.guessed)]} if cache_key else {}
    if (document := checked | {"_guesses": notes} | keys) != existing:
        store.write(path, to_json({_DIGEST: _digest(document)} | document).encode())


def _digest(document: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(document, sort_keys=True, default=str).encode())


def _unedited(content: bytes | None) -> dict[str, Any] | None:
    """Return saved metadata without its digest, or None if someone has changed it."""
    with suppress(ValueError, RecursionError, KeyError, TypeError, AttributeError):
        document: dict[str, Any] = json.loads(content or b"")
        return document if document.pop(_DIGEST) == _digest(document) else None
    return None
