"""Find the files that a dataset was made of, if no append has listed them yet."""

from collections.abc import Callable, Iterator
from typing import Any

from tfr.dataset.manifest import Manifest
from tfr.errors import InputError
from tfr.inputs.file_input import FileInput
from tfr.storage import Entry
from tfr.storage.store import absolute
from tfr.words import some


def original_files(
    manifest: Manifest, source: FileInput[Any], fingerprint_of: Callable[[FileInput[Any]], str], place: str
) -> list[Entry]:
    """Those of the input's files that have the dataset's fingerprint, in the order of its `inputs`."""
    paths = [file.path for file in manifest.inputs]
    if not paths:
        raise InputError(
            f"The dataset {place} was not converted from files, so it can't be appended to. Start a new "
            "one with --append, and read the two as a list."
        )
    named = list(_named(paths, source.entries))
    for entries in (*named, source.entries[: len(paths)]):  # the files may have been renamed
        if len(entries) == len(paths) and fingerprint_of(source.only(entries)) == manifest.fingerprint:
            return entries
    problem = "a file or a setting has changed since" if named else "this run lacks some of them"
    raise InputError(
        f"The dataset {place} was made without --append, so the first append has to check its files "
        f"({some(paths, 3)}), and {problem}. Run the command that made it once more, with --append; that "
        "converts nothing. After that, new files are enough."
    )


def _named(paths: list[str], entries: list[Entry]) -> Iterator[list[Entry]]:
    """The files at `paths`, from each folder that has them all."""
    by_url = {absolute(entry.url): entry for entry in entries}
    for folder in (url.removesuffix(paths[0]) for url in by_url if url.endswith(f"/{paths[0]}")):
        if all(folder + path in by_url for path in paths):
            yield [by_url[folder + path] for path in paths]
