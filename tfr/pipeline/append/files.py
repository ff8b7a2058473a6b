"""Tell the input files that a dataset holds from the new ones, by their content."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from msgspec.structs import replace

from tfr.checksum import crc32c, crc_text
from tfr.dataset.manifest import HeldFile
from tfr.errors import InputError
from tfr.events import Listener, Note
from tfr.execution.executor import Executor, apply_all
from tfr.inputs.file_input import FileInput
from tfr.inputs.streams import TextFile, identify, read_stored, read_text
from tfr.storage import Access, Entry, is_remote
from tfr.words import some

_COMPRESSED = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd)$", re.IGNORECASE)


def describe_files(
    source: FileInput[Any], held: Sequence[HeldFile], executor: Executor, access: Access
) -> dict[Entry, HeldFile]:
    """Each input file as a manifest would list it, less its counts.

    The CRC32C is what a file and an object have in common. It is read only where `held` doesn't have it.
    """
    crcs, splits, here = {file.digest: file.crc32c for file in held}, source.splits(), os.getcwd()
    files = {}
    for entry, hashed, partition in zip(
        source.entries, source.digests(executor, access), source.partitions(), strict=True
    ):
        digest = f"md5:{entry.md5}" if entry.md5 else "" if entry.crc32c else f"xxh3:{hashed}"
        crc = entry.crc32c or crcs.get(digest, "")
        files[entry] = HeldFile(held_path(entry, here), splits[entry.url], entry.size, crc, digest, partition)
    rest = [entry for entry, file in files.items() if not file.crc32c]
    found = apply_all(executor, _crc, access, rest, [entry.size for entry in rest])
    return files | {entry: replace(files[entry], crc32c=crc) for entry, crc in zip(rest, found, strict=True)}


def not_held(
    files: dict[Entry, HeldFile], held: Sequence[HeldFile], access: Access, tell: Listener
) -> list[Entry]:
    """The files that are new to a dataset. Raise for one that it holds in another version or split."""
    by_content = defaultdict(list)
    for file in held:
        by_content[file.bytes, file.crc32c, *sorted(file.partition.items())].append(file)
    new, copies, present = [], [], set[str | None]()
    for entry, file in files.items():
        alike = by_content[file.bytes, file.crc32c, *sorted(file.partition.items())]
        if not (same := [own for own in alike if _may_be_equal(own.digest, file.digest)]):
            new.append(entry)
        elif same[0].rows:
            present.update(own.path for own in same)
            if all(own.split != file.split for own in same):
                raise InputError(
                    f"{entry.url} is for the split {file.split!r}, and the dataset has its rows in "
                    f"{same[0].split!r}. Leave it out, or drop --append and convert all with --overwrite."
                )
            if not any(_is_same_path(own.path, file.path) for own in same):
                copies.append(f"{entry.url} (as {same[0].path})" if same[0].path else entry.url)
    paths = _Paths(held, present)
    new = [entry for entry in new if not _is_compressed_copy(entry, paths.find(files[entry]), access)]
    if namesakes := [f"{entry.url} ({path})" for entry in new if (path := paths.namesake(files[entry]))]:
        text = f"Added, though named like an earlier file: {some(namesakes, 3)}"
        tell(Note(f"{text}. If that is a corrected copy, its rows are now there twice.", "warning"))
    if copies:
        tell(Note(f"Not added, since the dataset holds the same content: {some(copies, 3)}.", "warning"))
    return new


class _Paths:
    """Looks up a dataset's files by path. `present` are the paths of those that are in the input."""

    def __init__(self, held: Sequence[HeldFile], present: set[str | None]) -> None:
        self._present = present
        self._by_end: dict[str, list[HeldFile]] = defaultdict(list)
        self._by_path = {_plain(file.path): file for file in held if file.path and file.rows}
        for path, file in self._by_path.items():
            for end in _ends(path):
                self._by_end[end].append(file)

    def find(self, file: HeldFile) -> HeldFile | None:
        """The file at the same path. Runs start in other folders, so an absent one's may only end alike."""
        ends = list(_ends(file.path or ""))
        similar = chain(self._by_end[ends[0]], filter(None, map(self._by_path.get, ends)))
        return self._by_path.get(ends[0]) or next((f for f in similar if f.path not in self._present), None)

    def namesake(self, file: HeldFile) -> str | None:
        """The path of an absent file with the same name. Several are rather a series, such as of `part-0`."""
        [*_, name] = _ends(file.path or "")
        match self._by_end[name]:
            case [own] if own.path not in self._present and own.partition == file.partition:
                return own.path
        return None


def _is_compressed_copy(entry: Entry, held: HeldFile | None, access: Access) -> bool:
    """Whether a new file is the `held` one at its path, compressed. Raise if it has other content."""
    if held is None:
        return False
    if _COMPRESSED.search(entry.url) and not _COMPRESSED.search(held.path or ""):
        plain = read_text(TextFile(entry, identify(entry, access, "utf-8").compression), access)
        if _summed(plain) == (held.bytes, held.crc32c):
            return True
    known = "" if held.path == entry.url else f" as {held.path}"
    raise InputError(
        f"{entry.url} has changed since it was added{known}. If its rows are all new, give it a new name, "
        "and if it was only saved another way, leave it out. To replace the old rows, drop --append and "
        "convert all of the input with --overwrite."
    )


def _may_be_equal(digest: str, other: str) -> bool:
    """Digests of two kinds say nothing of each other."""
    return digest == other or digest.partition(":")[0] != other.partition(":")[0]


def held_path(entry: Entry, here: str) -> str | None:
    """An object's name, or a file's path from the folder that it shares with the working directory."""
    if entry.spooled:
        return None
    if is_remote(entry.url):
        return entry.url.split("/", 3)[3]
    path = os.path.abspath(entry.url)
    return path.removeprefix(os.path.commonpath([here, os.path.dirname(path)])).lstrip("/")


def _is_same_path(one: str | None, other: str | None) -> bool:
    return bool(one and other and (_plain(one) in _ends(other) or _plain(other) in _ends(one)))


def _plain(path: str) -> str:
    """A file that was compressed later still has the same rows."""
    return _COMPRESSED.sub("", path)


def _ends(path: str) -> Iterator[str]:
    """The path, and what is left of it without its first folder, its first two, and so on."""
    parts = _plain(path).split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


def _crc(access: Access, entry: Entry) -> str:
    return _summed(read_stored(entry, access, size=1 << 18))[1]


def _summed(chunks: Iterator[bytes]) -> tuple[int, str]:
    size = crc = 0
    for chunk in chunks:
        size, crc = size + len(chunk), crc32c(chunk, crc)
    return size, crc_text(crc)
