"""A run without a metadata file, `tfr DATA... -o FOLDER`: recognise data paths, and infer the metadata."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from tfr.dataset.location import read_manifest
from tfr.dataset.names import SUFFIX
from tfr.dataset.ownership import datasets_in
from tfr.errors import InputError, UsageError
from tfr.inference.draft import Draft, make_draft
from tfr.inputs.discover import file_type_of, refuse_unreadable, resolve
from tfr.inputs.spool import STDIN, Spool
from tfr.metadata.model import MAX_METADATA_BYTES, Options
from tfr.pipeline.saved import saved_guess
from tfr.storage import Access, LocalStore
from tfr.storage.urls import BUCKET_URL, has_lost_secrets, without_secrets

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_SECTION = re.compile(rb'"convert"\s*:\s*\{|"columns"\s*:\s*\[\s*\{')
_NEXT_OBJECT = re.compile(rb"\}\s*\n\s*\{")  # as in JSON Lines


def data_paths(source: Paths | Mapping[str, Any], options: Options) -> list[str]:
    """Return the paths in `source` if they are data, or an empty list if `source` is metadata."""
    if isinstance(source, Mapping):
        return []
    paths = [os.fspath(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]
    first = without_secrets(paths[0]) if paths else ""
    if len(paths) == 1 and _is_metadata(first, bool(options.get("to_path"))):
        return []
    for path in paths:
        refuse_unreadable(path)
    if not paths or not options.get("to_path"):
        what = f"{first} is data, not metadata" if len(paths) == 1 else "tfr takes one metadata file"
        raise UsageError(f"{what}. To convert data, add `-o FOLDER`, or start with `tfr init`.")
    for key in ("from_path", "only_upload"):
        if options.get(key):
            raise UsageError(
                f"--{key.replace('_', '-')} needs a metadata file, and {first} is data. Drop it."
            )
    return paths


def _is_metadata(path: str, has_output: bool) -> bool:
    if file_type_of(path) or path.endswith(SUFFIX) or has_lost_secrets(path):
        return False
    if not has_output:
        is_pattern = path == STDIN or "://" in path or glob.has_magic(path)
        is_data = os.path.isdir(path) or (is_pattern and not os.path.exists(path)) or path.endswith(".xlsx")
        return path.endswith(".json") or not is_data
    is_absent = not (os.path.lexists(path) or glob.has_magic(path) or "://" in path)
    return path.endswith(".json") if is_absent else _looks_like_metadata(path)


def _looks_like_metadata(path: str) -> bool:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                text = file.read(MAX_METADATA_BYTES).replace(b"\0", b"")  # UTF-16 pads ASCII with zeros
            is_object = text.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")[:1] == b"{"
            return is_object and not _NEXT_OBJECT.search(text) and bool(_SECTION.search(text))
    return False


def uploading_if_asked(options: Options) -> Options:
    """Turn uploading off unless there is a `destination`, so the default bucket is never used."""
    if options.get("destination"):
        return options
    if options.get("only_convert") is False or options.get("delete_after_upload"):
        raise UsageError(
            f"Without a metadata file, tfr needs to know where to upload. Pass --destination {BUCKET_URL}."
        )
    return options | {"only_convert": True}


def access_of(options: Options) -> Access:
    credentials = options.get("google_application_credentials")
    projects = options.get("gcp_project_id"), options.get("billing_project")
    return Access(os.fspath(credentials) if credentials else None, *projects)


def infer_metadata(
    paths: list[str], options: Options, spool: Spool, cache_key: str | None
) -> tuple[Draft, Options, bool]:
    """Return the draft metadata, the options that it did not use, and whether the draft is a new guess.

    The draft is not new if it comes from the dataset to append to, or was saved by an earlier run.
    """
    from tfr.inference.files import draft_metadata
    from tfr.inference.hints import Hints

    options = uploading_if_asked(options)
    hints = Hints(checks=True, **{key: value for key, value in options.items() if key in Hints._fields})  # type: ignore[arg-type]
    access, to_path = access_of(options), os.fspath(options["to_path"] or "")
    if (piped := spool.of_pipe(paths[0], paths[0])) and _looks_like_metadata(piped.path):
        raise UsageError(f"{piped.url} holds metadata, and with -o a pipe has to be data. Save it as a file.")
    if options.get("append"):
        from tfr.inference.inherit import inherit, metadata_for_append

        if (dataset := inherit(to_path, hints.name, options, access)).document:
            document, notes = metadata_for_append(dataset, paths, options, access, spool)
            return (
                make_draft(lambda _: (document, notes), (), None, True),
                options | {"column": None, "category": None},
                False,
            )
        hints = hints._replace(name=dataset.name)
    elif not hints.name:
        hints = hints._replace(name=_appended_dataset_name(resolve(to_path, "")))
    remaining = cast(
        Options, {key: value for key, value in options.items() if key == "append" or key not in Hints._fields}
    )
    if draft := saved_guess(resolve(to_path, ""), cache_key):
        return draft._replace(decimal=hints.decimal), remaining, False
    return draft_metadata(paths, hints, access, spool, to_path), remaining, True


def _appended_dataset_name(folder: str) -> str | None:
    """Return the name of the folder's only dataset if it has appends. A run without --name then uses it."""
    with suppress(InputError, ValueError):
        [name] = datasets_in(LocalStore(), folder)
        manifest, _ = read_manifest(LocalStore(), os.path.join(folder, name + SUFFIX))
        return name if manifest and manifest.appends else None
    return None
