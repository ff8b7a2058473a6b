"""The direct form, `tfr DATA... -o FOLDER`: infer the metadata, and save it beside the dataset."""

import glob
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast

import msgspec
import xxhash

from tfr.dataset.location import read_manifest
from tfr.dataset.names import METADATA_SUFFIX, SUFFIX
from tfr.dataset.ownership import datasets_in
from tfr.errors import InputError, UsageError
from tfr.events import Listener, Note
from tfr.inputs.discover import file_type_of, refuse_unreadable, resolve
from tfr.inputs.spool import STDIN, Spool
from tfr.metadata.load import load
from tfr.metadata.model import MAX_METADATA_BYTES, Metadata, Options, Run, listed
from tfr.storage import Access, LocalStore

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_SECTION = re.compile(rb'"convert"\s*:\s*\{|"columns"\s*:\s*\[\s*\{')
_NEXT_OBJECT = re.compile(rb"\}\s*\n\s*\{")  # as in JSON Lines
_DIGEST = "_as_inferred"  # a key whose hash of the rest shows any edit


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
    if file_type_of(path) or path.endswith(SUFFIX):
        return False
    if not has_output:
        is_pattern = path == STDIN or "://" in path or glob.has_magic(path)
        is_data = os.path.isdir(path) or (is_pattern and not os.path.exists(path)) or path.endswith(".xlsx")
        return path.endswith(".json") or not is_data
    is_absent = not (os.path.lexists(path) or glob.has_magic(path) or "://" in path)
    return path.endswith(".json") if is_absent else _holds_metadata(path)


def _holds_metadata(path: str) -> bool:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                text = file.read(MAX_METADATA_BYTES).replace(b"\0", b"")  # as UTF-16 has them
            is_object = text.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")[:1] == b"{"
            return is_object and not _NEXT_OBJECT.search(text) and bool(_SECTION.search(text))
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


def access_of(options: Options) -> Access:
    credentials = options.get("google_application_credentials")
    projects = options.get("gcp_project_id"), options.get("billing_project")
    return Access(os.fspath(credentials) if credentials else None, *projects)


def infer(paths: list[str], options: Options, spool: Spool) -> tuple[Metadata, Run, list[Note], bool]:
    """Also return whether the metadata was guessed. An append takes it from the dataset."""
    from tfr.inference.draft import draft_metadata
    from tfr.inference.hints import Hints

    options = uploading_if_asked(options)
    hints = Hints(converts=True, **{key: own for key, own in options.items() if key in Hints._fields})  # type: ignore[arg-type]
    access, to_path = access_of(options), os.fspath(options["to_path"] or "")
    if (piped := spool.of_pipe(paths[0], paths[0])) and _holds_metadata(piped.path):
        raise UsageError(f"{piped.url} holds metadata, and with -o a pipe has to be data. Save it as a file.")
    if options.get("append"):
        from tfr.inference.inherit import for_files, inherit

        if (dataset := inherit(to_path, hints.name, options, access)).document:
            document, notes = for_files(dataset, paths, options, access, spool)
            _check_categories(document, listed(hints.category))
            return *load(document, options | {"column": None, "category": None}), notes, False
        hints = hints._replace(name=dataset.name)
    elif not hints.name:
        hints = hints._replace(name=_growing(resolve(to_path, "")))
    document, notes = draft_metadata(paths, hints, access, spool, to_path)
    rest = cast(
        Options, {key: value for key, value in options.items() if key == "append" or key not in Hints._fields}
    )
    return *load(document, rest), notes, True


def _check_categories(document: Mapping[str, Any], names: Sequence[str]) -> None:
    """Raise unless the columns that --category names are categories in the dataset that is appended to."""
    types = {column["name"]: column["feature_type"] for column in document.get("columns", ())}
    for name in (name for name in names if types.get(name) != "category"):
        raise UsageError(
            f"The dataset {document['name']!r} has no category {name!r}, and an append keeps its types. "
            "Drop --category, or drop --append and convert all of the input with --overwrite."
        )


def _growing(folder: str) -> str | None:
    """The name of a folder's only dataset, if that grows. A run that names none then means that one."""
    with suppress(InputError, ValueError):
        [name] = datasets_in(LocalStore(), folder)
        manifest, _ = read_manifest(LocalStore(), os.path.join(folder, name + SUFFIX))
        return name if manifest and manifest.appends else None
    return None


@contextmanager
def saving(metadata: Metadata, notes: list[Note], append: bool, tell: Listener) -> Iterator[None]:
    """Save the metadata of a run, with the flags' values, unless that would replace someone's edits.

    Where there is no dataset for it to describe yet, save it first, so that a failed run leaves it to edit.
    """
    from tfr.inference.draft import to_json

    stem, store = os.path.join(resolve(metadata.convert.to_path, ""), metadata.name), LocalStore()
    path, document = (
        stem + METADATA_SUFFIX,
        {"_guesses": [n.text for n in notes]} | msgspec.to_builtins(metadata),
    )
    content = to_json({_DIGEST: _digest(document)} | document).encode()
    if (found := store.read(path)) is not None and _is_edited(found):
        remedy = "To use it, name it in place of the data"
        tell(Note(f"{path} has been edited, so it is kept, and this run ignores it. {remedy}.", "warning"))
        yield
        return
    if not os.path.exists(stem + SUFFIX):
        store.write(path, found := content)
    if append:
        tell(Note(f"Later appends have to fit these guesses, so check the types in {path}.", "warning"))
    else:
        tell(
            Note(f"To change a guess, use --column, or edit the metadata and run: tfr {path} --only-convert")
        )
    yield
    if found != content:
        store.write(path, content)


def _digest(document: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(document, sort_keys=True).encode())


def _is_edited(content: bytes) -> bool:
    try:
        document = json.loads(content)
        return bool(document.pop(_DIGEST) != _digest(document))
    except (ValueError, RecursionError, KeyError, TypeError, AttributeError):
        return True
