"""Find splits in the names of input files, so that test rows are never mixed with training rows."""

import os
import re
from collections.abc import Mapping, Sequence
from posixpath import basename, dirname

from tfr.dataset.foreign_names import split_of
from tfr.dataset.ingested import recorded_path
from tfr.errors import UsageError
from tfr.events import Note
from tfr.inputs.folders.listed import DATASET_DICT
from tfr.metadata.rules import is_safe_name
from tfr.metadata.spelling import is_comment
from tfr.storage import Access, Entry, join, store_for
from tfr.storage.urls import absolute, has_folders, root_of

Named = Mapping[str, str | None]  # each file's split, by URL

_HUB_NAME = re.compile(r"(\w+)-[0-9]{5}-of-[0-9]{5}\b")  # as Hugging Face's hub names the files of a split
_TRAINING = {"train", "training"}


def named_splits(entries: Sequence[Entry], access: Access) -> Named:
    """Each file's split, by the same rule as for shards. Folders that all files share are ignored."""
    # Hive's name for a missing value would be a comment key in the metadata, and its files would be lost.
    stated = {
        **_splits_in_paths(entries, access),
        **{entry.url: entry.split for entry in entries if entry.split},
    }
    return {
        url: split if split and is_safe_name(split) and not is_comment(split) else None
        for url, split in stated.items()
    }


def _splits_in_paths(entries: Sequence[Entry], access: Access) -> Named:
    urls = {entry.url: entry.url if entry.is_nameless else absolute(entry.url) for entry in entries}
    top = os.path.commonprefix(list(urls.values())).rpartition("/")[0]  # noqa: RUF071
    paths = {url: whole[len(top) + 1 :] if top else _short(whole) for url, whole in urls.items()}
    is_folder = top.startswith("/") or (root_of(top) and has_folders(top))
    in_folders = is_folder and all(path.count("/") == 1 for path in paths.values())
    if in_folders and store_for(top, access).stat(join(top, DATASET_DICT)):
        return {url: dirname(path) for url, path in paths.items()}
    found = {url: _split_in(path) for url, path in paths.items()}
    if len(shared := set(found.values())) == 1 and (word := shared.pop()):  # train_eval.csv, test_eval.csv
        rest = {url: _split_in(path.lower().replace(word, "")) for url, path in paths.items()}
        found = rest if all(rest.values()) else found
    stems = {url: match[1] for url, path in paths.items() if (match := _HUB_NAME.match(basename(path)))}
    # The hub has other names too, such as `unsupervised` and `test_matched`.
    if len(stems) == len(found) and all(found[url] == split_of(stem) for url, stem in stems.items()):
        words = set(found.values())
        if any(words) and (None in words or (len(words) < len(set(stems.values())) and len(words) > 1)):
            return stems
    return found


def _short(url: str) -> str:
    """Shorten a local path if the files share no folder. Folders above the working directory are ignored."""
    return recorded_path(url) if url.startswith("/") else url


def _split_in(path: str) -> str | None:
    """The split that a folder is named after, outermost first, or else a word in a file or folder name."""
    *folders, name = path.split("/")
    parts = (*(f"{folder}/" for folder in folders), name, *folders)
    return next(filter(None, map(split_of, parts)), None)


def is_held_out(split: str | None) -> bool:
    return bool(split) and split not in _TRAINING


def refuse_mixing(splits: Named) -> None:
    """Raise if some files are named as held out from training, and others have no split in their names."""
    held_out = next((url for url, split in splits.items() if is_held_out(split)), None)
    if held_out and (other := next((url for url, split in splits.items() if not split), None)):
        raise UsageError(
            f"{held_out} is in the split {splits[held_out]!r}, but {other} has no split. Give only the "
            "files that have a split. To mix all rows, pass --split train=1, or other fractions."
        )


def mixing(splits: Named) -> Note:
    """The warning for a run that ignores the splits of its input."""
    names = " and ".join(sorted(set(filter(None, splits.values()))))
    return Note(f"The input's splits are not kept, so rows of {names} are mixed with the rest.", "warning")
