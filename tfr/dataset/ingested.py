"""Decide which input files of an append are new, by comparing their content with the ingested files.

An ingested file is an input file whose rows are already in the dataset.
"""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from msgspec.structs import replace

from tfr.dataset.manifest import Growth, IngestedFile
from tfr.errors import InputError
from tfr.events import Listener, Note
from tfr.signatures import COMPRESSION_SUFFIX
from tfr.storage import Entry, is_remote
from tfr.storage.urls import stable_path
from tfr.words import some

COMPRESSED = re.compile(f"{COMPRESSION_SUFFIX}$", re.IGNORECASE)


class ByContent:
    """An index of files by content.

    Two files match if their stored or decompressed bytes are equal, and their partition values are too.
    """

    def __init__(self, files: Sequence[IngestedFile]) -> None:
        self._files: dict[object, list[IngestedFile]] = defaultdict(list)
        for file in files:
            for key in _content_keys(file):
                self._files[key].append(file)

    def find(self, file: IngestedFile) -> list[IngestedFile]:
        matches = (match for key in _content_keys(file) for match in self._files.get(key, ()))
        return [match for match in matches if not _is_crc_collision(match, file)]

    def completed(self, file: IngestedFile) -> IngestedFile:
        """Fill in a file's missing `crc32c` and `unpacked` from indexed files with the same stored bytes."""
        stored_keys = set(_content_keys(replace(file, unpacked=None)))
        for twin in (
            twin for twin in self.find(file) if stored_keys & set(_content_keys(replace(twin, unpacked=None)))
        ):
            file = replace(file, crc32c=file.crc32c or twin.crc32c, unpacked=file.unpacked or twin.unpacked)
        return file


def _content_keys(file: IngestedFile) -> list[object]:
    contents = *((file.bytes, checksum) for checksum in (file.crc32c, file.digest) if checksum), file.unpacked
    return [(content, *sorted(file.partition.items())) for content in contents if content]


def new_files(
    files: Mapping[Entry, IngestedFile], growth: Growth, url: str, restore: bool, tell: Listener
) -> list[Entry]:
    """Return the input files whose rows are not in the dataset yet. Raise if an ingested file has changed.

    `url` is the manifest's URL, for messages. Files that were dropped are skipped, unless `restore` is set.
    """
    ingested, dropped = ByContent(growth.files), ByContent(() if restore else growth.dropped)
    new, copies, skipped, present = [], [], [], set[str | None]()
    for entry, file in files.items():
        if not (matches := ingested.find(file)):
            if any(not _references_changed(file, match) for match in dropped.find(file)):
                skipped.append(entry.url)
            else:
                new.append(entry)
        elif matches[0].rows:
            present.update(match.path for match in matches)
            if all(match.split != file.split for match in matches):
                raise InputError(
                    f"{entry.url} is for the split {file.split!r}, and the dataset has its rows in "
                    f"{matches[0].split!r}. Leave it out. {_how_to_replace(matches[0], growth, url)}"
                )
            if not any(_is_same_path(match.path, file.path) for match in matches):
                copies.append(f"{entry.url} (as {matches[0].path})" if matches[0].path else entry.url)
            if all(_references_changed(file, match) for match in matches):
                raise InputError(
                    f"A file referenced by {entry.url} has changed since the rows were added. "
                    f"{_how_to_replace(matches[0], growth, url)} To keep the old rows, leave {entry.url} out."
                )
    paths = _ByPath(growth.files, present)
    for entry in new:
        if old := paths.find(files[entry]):
            as_path = "" if old.path == entry.url else f" as {old.path}"
            raise InputError(
                f"{entry.url} has changed since it was added{as_path}. {_how_to_replace(old, growth, url)} "
                "If its rows are all new, give it a new name."
            )
    _refuse_possible_copies(
        {} if restore else {entry: files[entry] for entry in new}, growth.files + growth.dropped
    )
    if same_name := [
        f"{entry.url} ({path})" for entry in new if (path := paths.path_with_same_name(files[entry]))
    ]:
        text = f"Added, although an earlier file has the same name: {some(same_name, 3)}"
        tell(Note(f"{text}. If that is a corrected copy, drop the old rows with `tfr drop`.", "warning"))
    if copies:
        tell(Note(f"Not added, since the dataset holds the same content: {some(copies, 3)}.", "warning"))
    if skipped:
        text = f"Not added, since `tfr drop` removed the same content: {some(skipped, 3)}"
        tell(Note(f"{text}. To add such a file again, name it and pass --restore.", "warning"))
    return new


def _refuse_possible_copies(new: Mapping[Entry, IngestedFile], ingested: Sequence[IngestedFile]) -> None:
    """Raise if a new file has the size of an ingested file, and no hash can show whether it is a copy."""
    by_size = defaultdict(list)
    for old in (old for old in ingested if old.rows and not old.crc32c):
        by_size[old.bytes].append(old)
    for entry, file in new.items():
        for old in by_size[file.bytes] + by_size[file.unpacked[0] if file.unpacked else -1]:
            if old.partition == file.partition and not (
                old.bytes == file.bytes and _are_comparable(old, file)
            ):
                raise InputError(
                    f"{entry.url} has the same size as {old.path}, and tfr has no checksum to compare them. "
                    "If it is a copy, leave it out. If its rows are new, name it and pass --restore."
                )


def _how_to_replace(file: IngestedFile, growth: Growth, url: str) -> str:
    if len(growth.counts) < 2:  # a drop would leave nothing
        return "To replace its rows, convert without --append, and with --overwrite."
    remedy = f"To replace its rows, run `tfr drop {shlex.quote(url)} {file.append}`, and append again."
    if others := [
        other.path or "a pipe" for other in growth.files if other.append == file.append and other != file
    ]:
        remedy += f" That also drops the rows of {some(others, 20)}: name those too, and pass --restore."
    return remedy


def _references_changed(file: IngestedFile, ingested: IngestedFile) -> bool:
    """Whether the files that the cells refer to, such as images, have changed since the rows were added.

    If more of them are missing now, the hashes can't be compared, and the answer is False.
    """
    now, then = file.referenced, ingested.referenced
    return bool(now and then and now[0] != then[0] and now[1] <= then[1])


class _ByPath:
    """An index of ingested files by path. `present` has the paths of the ones that are in this input too."""

    def __init__(self, ingested: Sequence[IngestedFile], present: set[str | None]) -> None:
        self._present = present
        self._by_suffix: dict[str, list[IngestedFile]] = defaultdict(list)
        self._by_path = {_strip_compression(file.path): file for file in ingested if file.path and file.rows}
        for path, file in self._by_path.items():
            for suffix in _suffixes(path):
                self._by_suffix[suffix].append(file)

    def find(self, file: IngestedFile) -> IngestedFile | None:
        """Return the ingested file with the same path.

        Runs start in different folders, so `data/a.csv` also matches an ingested `a.csv`, and the reverse,
        unless that ingested file is in this input too.
        """
        suffixes = list(_suffixes(file.path or ""))
        similar = chain(self._by_suffix[suffixes[0]], filter(None, map(self._by_path.get, suffixes)))
        return self._by_path.get(suffixes[0]) or next(
            (f for f in similar if f.path not in self._present), None
        )

    def path_with_same_name(self, file: IngestedFile) -> str | None:
        """Return the path of the only ingested file with the same base name, if it is not in this input.

        Several files with one name are probably a series, such as `day1/part-0` and `day2/part-0`.
        """
        [*_, name] = _suffixes(file.path or "")
        match self._by_suffix[name]:
            case [old] if old.path not in self._present and old.partition == file.partition:
                return old.path
        return None


def _is_crc_collision(one: IngestedFile, other: IngestedFile) -> bool:
    """Whether two files have the same size and CRC, but their digests prove that they differ."""
    is_same_crc = (one.bytes, one.crc32c) == (other.bytes, other.crc32c)
    # An ETag may look like an MD5 and be something else.
    is_sure = _are_comparable(one, other) and not one.digest.startswith("etag")
    return is_same_crc and is_sure and one.digest != other.digest


def _are_comparable(one: IngestedFile, other: IngestedFile) -> bool:
    """Whether two digests use the same hash. Plain ETags don't count: equal content can have several."""
    return one.digest.partition(":")[0] == other.digest.partition(":")[0] not in ("", "etag")


def recorded_path(url: str) -> str:
    """The path that the manifest records for an input file.

    For a remote file, this is its name without the bucket or host. A local path is made relative to home, or
    to the deepest folder that contains both the file and the working directory, whichever is shorter.
    """
    if is_remote(url):
        return stable_path(url)
    path = os.path.abspath(url)
    starts = os.path.commonpath([os.getcwd(), os.path.dirname(path)]), os.path.expanduser("~")
    return min((path.removeprefix(os.path.join(start, "")) for start in starts), key=len).lstrip("/")


def _is_same_path(one: str | None, other: str | None) -> bool:
    return bool(
        one
        and other
        and (_strip_compression(one) in _suffixes(other) or _strip_compression(other) in _suffixes(one))
    )


def _strip_compression(path: str) -> str:
    """Remove an extension such as `.gz`, since a file that was compressed later still has the same rows."""
    return COMPRESSED.sub("", path)


def _suffixes(path: str) -> Iterator[str]:
    """For `a/b/c.csv.gz`, yield `a/b/c.csv`, `b/c.csv` and `c.csv`."""
    parts = _strip_compression(path).split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))
