"""Tell the input files that a dataset holds from the new ones, by their content."""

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
from tfr.storage import Entry, is_remote
from tfr.storage.urls import lasting_path
from tfr.words import some

COMPRESSED = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd)$", re.IGNORECASE)


class ByContent:
    """Looks up files by their stored bytes or their unpacked ones, and by the values of their folders."""

    def __init__(self, files: Sequence[IngestedFile]) -> None:
        self._files: dict[object, list[IngestedFile]] = defaultdict(list)
        for file in files:
            for key in _keys(file):
                self._files[key].append(file)

    def find(self, file: IngestedFile) -> list[IngestedFile]:
        return [own for key in _keys(file) for own in self._files.get(key, ()) if not _differ(own, file)]

    def completed(self, file: IngestedFile) -> IngestedFile:
        """The file with its CRC and its unpacked content, as far as they are known for the same bytes."""
        stored = set(_keys(replace(file, unpacked=None)))
        for own in (own for own in self.find(file) if stored & set(_keys(replace(own, unpacked=None)))):
            file = replace(file, crc32c=file.crc32c or own.crc32c, unpacked=file.unpacked or own.unpacked)
        return file


def _keys(file: IngestedFile) -> list[object]:
    contents = *((file.bytes, own) for own in (file.crc32c, file.digest) if own), file.unpacked
    return [(own, *sorted(file.partition.items())) for own in contents if own]


def new_files(
    files: Mapping[Entry, IngestedFile], growth: Growth, url: str, restore: bool, tell: Listener
) -> list[Entry]:
    """The files that the dataset with the manifest at `url` lacks. Raise for one that has changed since."""
    held, dropped = ByContent(growth.files), ByContent(() if restore else growth.dropped)
    new, copies, passed, present = [], [], [], set[str | None]()
    for entry, file in files.items():
        if not (same := held.find(file)):
            if any(not _names_other_files(file, own) for own in dropped.find(file)):
                passed.append(entry.url)
            else:
                new.append(entry)
        elif same[0].rows:
            present.update(own.path for own in same)
            if all(own.split != file.split for own in same):
                raise InputError(
                    f"{entry.url} is for the split {file.split!r}, and the dataset has its rows in "
                    f"{same[0].split!r}. Leave it out. {_replacing(same[0], growth, url)}"
                )
            if not any(_is_same_path(own.path, file.path) for own in same):
                copies.append(f"{entry.url} (as {same[0].path})" if same[0].path else entry.url)
            if all(_names_other_files(file, own) for own in same):
                raise InputError(
                    f"A file that {entry.url} names has changed since that was added. "
                    f"{_replacing(same[0], growth, url)} To keep the old rows, leave {entry.url} out."
                )
    paths = _Paths(growth.files, present)
    for entry in new:
        if old := paths.find(files[entry]):
            known = "" if old.path == entry.url else f" as {old.path}"
            raise InputError(
                f"{entry.url} has changed since it was added{known}. {_replacing(old, growth, url)} If its "
                "rows are all new, give it a new name."
            )
    _refuse_doubtful({} if restore else {entry: files[entry] for entry in new}, growth.files + growth.dropped)
    if alike := [f"{entry.url} ({path})" for entry in new if (path := paths.namesake(files[entry]))]:
        text = f"Added, though named like an earlier file: {some(alike, 3)}"
        tell(Note(f"{text}. If that is a corrected copy, drop the old rows with `tfr drop`.", "warning"))
    if copies:
        tell(Note(f"Not added, since the dataset holds the same content: {some(copies, 3)}.", "warning"))
    if passed:
        text = f"Not added, since `tfr drop` took the same content out: {some(passed, 3)}"
        tell(Note(f"{text}. To add such a file again, name it and pass --restore.", "warning"))
    return new


def _refuse_doubtful(new: Mapping[Entry, IngestedFile], held: Sequence[IngestedFile]) -> None:
    """Raise for a file with the size of one that has no CRC, unless their hashes tell the two apart."""
    by_size = defaultdict(list)
    for own in (own for own in held if own.rows and not own.crc32c):
        by_size[own.bytes].append(own)
    for entry, file in new.items():
        for own in by_size[file.bytes] + by_size[file.unpacked[0] if file.unpacked else -1]:
            if own.partition == file.partition and not (
                own.bytes == file.bytes and _are_comparable(own, file)
            ):
                raise InputError(
                    f"{entry.url} has the size of {own.path}, and tfr has no checksum to compare them. "
                    "If it is a copy, leave it out. If its rows are new, name it and pass --restore."
                )


def _replacing(file: IngestedFile, growth: Growth, url: str) -> str:
    if len(growth.counts) < 2:  # a drop would leave nothing
        return "To replace its rows, convert without --append, and with --overwrite."
    remedy = f"To replace its rows, run `tfr drop {shlex.quote(url)} {file.append}`, and append again."
    if others := [own.path or "a pipe" for own in growth.files if own.append == file.append and own != file]:
        remedy += f" That also drops the rows of {some(others, 20)}: name those too, and pass --restore."
    return remedy


def _names_other_files(file: IngestedFile, held: IngestedFile) -> bool:
    """Whether the files that its cells name have changed. Where some are gone, there is no telling."""
    now, then = file.referenced, held.referenced
    return bool(now and then and now[0] != then[0] and now[1] <= then[1])


class _Paths:
    """Looks up a dataset's files by path. `present` are the paths of those that are in the input."""

    def __init__(self, held: Sequence[IngestedFile], present: set[str | None]) -> None:
        self._present = present
        self._by_end: dict[str, list[IngestedFile]] = defaultdict(list)
        self._by_path = {_plain(file.path): file for file in held if file.path and file.rows}
        for path, file in self._by_path.items():
            for end in _ends(path):
                self._by_end[end].append(file)

    def find(self, file: IngestedFile) -> IngestedFile | None:
        """The file at the same path. Runs start in other folders, so an absent one's may only end alike."""
        ends = list(_ends(file.path or ""))
        similar = chain(self._by_end[ends[0]], filter(None, map(self._by_path.get, ends)))
        return self._by_path.get(ends[0]) or next((f for f in similar if f.path not in self._present), None)

    def namesake(self, file: IngestedFile) -> str | None:
        """The path of an absent file with the same name. Several are rather a series, such as of `part-0`."""
        [*_, name] = _ends(file.path or "")
        match self._by_end[name]:
            case [own] if own.path not in self._present and own.partition == file.partition:
                return own.path
        return None


def _differ(one: IngestedFile, other: IngestedFile) -> bool:
    """Whether digests tell two files with one size and CRC apart."""
    is_same_crc = (one.bytes, one.crc32c) == (other.bytes, other.crc32c)
    is_sure = _are_comparable(one, other) and not one.digest.startswith("etag")  # one may only look like MD5
    return is_same_crc and is_sure and one.digest != other.digest


def _are_comparable(one: IngestedFile, other: IngestedFile) -> bool:
    """Whether two digests are hashes of one kind. The same content may have several ETags."""
    return one.digest.partition(":")[0] == other.digest.partition(":")[0] not in ("", "etag")


def recorded_path(url: str) -> str:
    """An object's name, or a file's path from the nearest folder above the working one, or from home."""
    if is_remote(url):
        return lasting_path(url)
    path = os.path.abspath(url)
    starts = os.path.commonpath([os.getcwd(), os.path.dirname(path)]), os.path.expanduser("~")
    return min((path.removeprefix(os.path.join(start, "")) for start in starts), key=len).lstrip("/")


def _is_same_path(one: str | None, other: str | None) -> bool:
    return bool(one and other and (_plain(one) in _ends(other) or _plain(other) in _ends(one)))


def _plain(path: str) -> str:
    """A file that was compressed later still has the same rows."""
    return COMPRESSED.sub("", path)


def _ends(path: str) -> Iterator[str]:
    """The path, and what is left of it without its first folder, its first two, and so on."""
    parts = _plain(path).split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))
