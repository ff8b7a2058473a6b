"""The direct form, `tfr DATA... -o FOLDER`: infer the metadata, and save it beside the dataset."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

import msgspec

from tfr.errors import TfrError, UsageError
from tfr.inputs.discover import file_type_of, refuse_unreadable, resolve
from tfr.inputs.spool import STDIN, Spool
from tfr.metadata.load import load
from tfr.metadata.model import MAX_METADATA_BYTES, Metadata, Options, Run
from tfr.output.naming import METADATA_SUFFIX
from tfr.pipeline.result import Note
from tfr.storage import Access, LocalStore

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_SECTION = re.compile(rb'"convert"\s*:\s*\{|"columns"\s*:\s*\[\s*\{')
_INFERRED = ("name", "mode", "column", "split", "group_by")  # the options that go into the guesses


def data_in(source: Paths | Mapping[str, Any], options: Options) -> list[str]:
    """The paths of the data, or none if `source` is metadata."""
    if isinstance(source, Mapping):
        return []
    paths = [os.fspath(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]
    if len(paths) == 1 and _is_metadata(paths[0], bool(options.get("to_path"))):
        return []
    for path in paths:
        refuse_unreadable(path)
    if not paths or not options.get("to_path"):
        what = f"{paths[0]} is data, not metadata" if len(paths) == 1 else "tfr takes one metadata file"
        raise UsageError(f"{what}. To convert data, add `-o FOLDER`, or start with `tfr init`.")
    for key in ("from_path", "only_upload"):
        if options.get(key):
            raise UsageError(
                f"--{key.replace('_', '-')} needs a metadata file, and {paths[0]} is data. Drop it."
            )
    return paths


def _is_metadata(path: str, has_output: bool) -> bool:
    if file_type_of(path):
        return False
    if not has_output:
        is_pattern = path == STDIN or "://" in path or glob.has_magic(path)
        is_data = os.path.isdir(path) or (is_pattern and not os.path.exists(path)) or path.endswith(".xlsx")
        return path.endswith(".json") or not is_data
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                text = file.read(MAX_METADATA_BYTES).replace(b"\0", b"")  # as UTF-16 has them
            return text.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")[:1] == b"{" and bool(_SECTION.search(text))
    return False


def uploading_if_asked(options: Options) -> Options:
    """Upload only to a destination, and never to a bucket named after the dataset."""
    if options.get("destination"):
        return options
    if options.get("only_convert") is False or options.get("delete_after_upload"):
        raise UsageError(
            "With no metadata file, an upload needs a place. Pass --destination gs://BUCKET/PREFIX."
        )
    return options | {"only_convert": True}


def infer(paths: list[str], options: Options, spool: Spool) -> tuple[Metadata, Run, list[Note]]:
    from tfr.inference.draft import draft_metadata
    from tfr.inference.hints import Hints

    options = uploading_if_asked(options)
    hints = Hints(**{key: options.get(key) for key in _INFERRED})  # type: ignore[arg-type]
    credentials = options.get("google_application_credentials")
    access = Access(os.fspath(credentials) if credentials else None, options.get("gcp_project_id"))
    try:
        document, notes = draft_metadata(paths, hints, access, spool, os.fspath(options["to_path"] or ""))
    except TfrError as error:
        if re.search("--(delimiter|encoding|header|skip-rows)", str(error)):
            raise type(error)(
                f"{error} That is a flag of `tfr init`, which writes a metadata file."
            ) from None
        raise
    rest = cast(Options, {key: value for key, value in options.items() if key not in _INFERRED})
    return *load(document, rest), notes


def save(metadata: Metadata, notes: list[Note], replace: bool) -> None:
    """Write the metadata as it was used, with the flags' values. Unless `replace`, keep any that is there."""
    from tfr.inference.draft import to_json

    content = to_json({"_guesses": [note.text for note in notes]} | msgspec.to_builtins(metadata)).encode()
    found = LocalStore().read(path := saved_path(metadata))
    if found is None or (replace and found != content):
        LocalStore().write(path, content)


def saved_path(metadata: Metadata) -> str:
    return os.path.join(resolve(metadata.convert.to_path, ""), metadata.name + METADATA_SUFFIX)
