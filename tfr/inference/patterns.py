"""Turn lists of files into patterns, so that the metadata also finds files that are added later."""

import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress

from tfr.errors import TfrError
from tfr.events import Note
from tfr.inference.sources import MatchedFiles
from tfr.inputs.discover import find_files
from tfr.inputs.folders.splits import Named, mixing, named_splits, refuse_mixing
from tfr.metadata.model import TRAIN
from tfr.storage import Access
from tfr.storage.urls import has_folders, natural_key
from tfr.words import some


def as_glob(patterns: Sequence[str]) -> tuple[list[str], list[Note]]:
    """Return one glob that matches exactly these files, or else the patterns as given, with a note."""
    given = list(patterns)
    if len(given) < 2 or not all(map(os.path.isfile, given)):
        return given, []
    if given in (sorted(given), sorted(given, key=str.casefold), sorted(given, key=natural_key)):
        names = [os.path.basename(path) for path in given]
        folder = glob.escape(given[0].removesuffix(names[0]))
        ending = os.path.commonprefix([name[::-1] for name in names])[::-1]  # noqa: RUF071
        extension = glob.escape(ending[ending.find(".") :] if "." in ending else "")
        stem = glob.escape(re.sub("[0-9]+$", "", os.path.commonprefix(names)))  # noqa: RUF071
        for pattern in (f"{folder}*{extension}", f"{folder}{stem}*{extension}"):
            if sorted(glob.glob(pattern)) == sorted(given):
                text = f"from_path is the glob {pattern}, which matches exactly these files."
                return [pattern], [Note(text, "detail")]
    text = f"from_path lists these {len(given):,} files, and no later ones. A quoted glob finds new files."
    return given, [Note(text, "detail")]


def split_files(
    sources: MatchedFiles, is_resplit: bool, access: Access, notes: list[Note]
) -> dict[str, list[str]]:
    """Return `splits.files` if the files' names state several splits, and otherwise {}.

    `is_resplit` means that the user has asked for other splits, which replace those in the names.
    """
    named = named_splits(sources.entries, access)
    splits = sorted(set(filter(None, named.values())), key=lambda split: (split != TRAIN, split))
    if not is_resplit:
        refuse_mixing(named)
    if len(splits) < 2 or (not is_resplit and None in named.values()):
        return {}
    if is_resplit:
        notes.append(mixing(named))
        return {}
    origin = "The dataset has" if sources.entries[0].split else "The files' names give"
    notes.append(Note(f"{origin} the splits {some(splits, 10)}. --split replaces them."))
    files = {split: _patterns_of(split, named, sources, access) for split in splits}
    if set(sources.patterns) - named.keys() and any(patterns[0] in named for patterns in files.values()):
        notes.append(Note("splits.files lists files by name, and so finds no later ones."))
    return files


def _patterns_of(split: str, named: Named, sources: MatchedFiles, access: Access) -> list[str]:
    """Return patterns that match exactly the files of a split.

    Try the globs in the store's description, then the split's folder, then a new glob. Else list the files.
    """
    urls = [url for url, url_split in named.items() if url_split == split]
    folder, slash, start = os.path.commonprefix(urls).rpartition("/")  # noqa: RUF071
    if listed := [
        pattern for found in sources.descriptions(access) for pattern in found.splits.get(split, ())
    ]:
        with suppress(TfrError):
            if {entry.url for entry in find_files(listed, access, file_type=sources.file_type)[0]} == {*urls}:
                return listed
    if not all(map(has_folders, urls)):
        return urls
    candidates = [folder] if folder else []
    if (word := re.search(re.escape(split), start, re.IGNORECASE)) and not set(urls) <= set(sources.patterns):
        extension = "".join(os.path.basename(urls[0]).rpartition(".")[1:])
        candidates.append(f"{glob.escape(folder + slash + start[: word.end()])}*{glob.escape(extension)}")
    for pattern in candidates:
        if pattern == folder and any(url.startswith(f"{folder}/") for url in named.keys() - urls):
            continue
        with suppress(TfrError):
            found, skipped = find_files([pattern], access, file_type=sources.file_type)
            if [entry.url for entry in found] == urls and not skipped:
                return [pattern]
    return as_glob(urls)[0]
