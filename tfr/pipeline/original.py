"""Find the input files of a dataset whose manifest, of version 1 or 2, has no checksums for them.

The first append to such a dataset needs those files again. It recognises them by the dataset's fingerprint.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from tfr.dataset.fingerprint import fingerprint
from tfr.dataset.manifest import Growth, Manifest
from tfr.errors import InputError
from tfr.inputs.file_input import FileInput
from tfr.pipeline.conversion import Conversion
from tfr.storage import Entry
from tfr.storage.urls import absolute
from tfr.words import some


def original_growth(conversion: Conversion, source: FileInput, manifest: Manifest) -> Growth:
    """Build the `Growth` that the manifest lacks. The run's input must include the original files."""
    executor, access = conversion.executor, conversion.worker_access
    entries = _original_files(conversion, source, manifest)
    files = source.only(entries).ingested_files(executor, access).values()
    ingested = (replace(f, rows=read.rows) for f, read in zip(files, manifest.inputs, strict=True))
    with_header = [
        entry for entry, read in zip(entries, manifest.inputs, strict=True) if read.header and read.rows
    ]
    if with_header:
        (first := source.only(with_header[:1])).open(executor, access)
    return Growth(
        0, conversion.settings(source), tuple(ingested), header=first.header if with_header else None
    )


def _original_files(conversion: Conversion, source: FileInput, manifest: Manifest) -> list[Entry]:
    """Return the input files that give the dataset's fingerprint, in the order of its `inputs`."""
    described = conversion.outputs.described
    paths = [file.path for file in manifest.inputs]
    if not paths:
        raise InputError(
            f"The dataset {described} was not converted from files, so it can't be appended to. Start a new "
            "one with --append, and read the two as a list."
        )
    candidates = list(_matching_paths(paths, source.entries))
    for entries in (*candidates, source.entries[: len(paths)]):  # the files may have been renamed
        if len(entries) == len(paths):
            _, content = conversion.hash(source.only(entries))
            if fingerprint(conversion.metadata, content) == manifest.fingerprint:
                return entries
    problem = "a file or a setting has changed since" if candidates else "this run lacks some of them"
    raise InputError(
        f"The dataset {described} is from an earlier release, so the first append has to check its files "
        f"({some(paths, 3)}), and {problem}. Run the command that made it once more, with --append; that "
        "converts nothing. After that, new files are enough."
    )


def _matching_paths(paths: list[str], entries: list[Entry]) -> Iterator[list[Entry]]:
    """For each folder that has all of the relative `paths`, yield those files."""
    by_url = {absolute(entry.url): entry for entry in entries}
    for folder in (url.removesuffix(paths[0]) for url in by_url if url.endswith(f"/{paths[0]}")):
        if all(folder + path in by_url for path in paths):
            yield [by_url[folder + path] for path in paths]
