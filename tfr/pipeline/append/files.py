"""Tell the input files that a dataset holds from the new ones, by their content."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from tfr.checksum import crc32c, crc_text
from tfr.errors import InputError
from tfr.execution.executor import Executor, apply_all
from tfr.inputs.file_input import FileInput
from tfr.inputs.streams import read_stored
from tfr.manifest import HeldFile
from tfr.pipeline.result import Listener, Note
from tfr.storage import Access, Entry, is_gcs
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
        digest = (f"md5:{entry.md5}" if entry.md5 else "") if entry.crc32c else f"xxh3:{hashed}"
        crc = entry.crc32c or crcs.get(digest, "")
        files[entry] = HeldFile(_path(entry, here), splits[entry.url], entry.size, crc, digest, partition)
    rest = [entry for entry, file in files.items() if not file.crc32c]
    found = apply_all(executor, _crc, access, rest, [entry.size for entry in rest])
    return files | {entry: replace(files[entry], crc32c=crc) for entry, crc in zip(rest, found, strict=True)}


def not_held(files: dict[Entry, HeldFile], held: Sequence[HeldFile], tell: Listener) -> list[Entry]:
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
    _refuse_changed({entry: files[entry] for entry in new}, held, present)
    if copies:
        tell(Note(f"Not added, since the dataset holds the same content: {some(copies, 3)}.", "warning"))
    return new


def _refuse_changed(new: dict[Entry, HeldFile], held: Sequence[HeldFile], present: set[str | None]) -> None:
    """Raise for a new file with a known path. `present` are the paths whose content is in the input."""
    paths = [file.path for file in held if file.path and file.rows]
    exact = {_plain(path): path for path in paths}
    # A run may start in another folder than the last one did, so the end of a path is enough.
    absent = {_plain(path): path for path in paths if path not in present}
    ends = {end: path for path in absent.values() for end in _ends(path)}
    for entry, file in new.items():
        own = list(_ends(file.path or ""))
        known = exact.get(own[0]) or ends.get(own[0]) or next(filter(None, map(absent.get, own)), None)
        if known:
            raise InputError(
                f"The dataset holds {known} already, and {entry.url} has other content. If its rows are all "
                "new, give it a new name. To replace the old ones, drop --append and convert all of the "
                "input with --overwrite."
            )


def _may_be_equal(digest: str, other: str) -> bool:
    """Digests of two kinds say nothing of each other."""
    return digest == other or digest.partition(":")[0] != other.partition(":")[0]


def _path(entry: Entry, here: str) -> str | None:
    """An object's name, or a file's path from the folder that it shares with the working directory."""
    if entry.spooled:
        return None
    if is_gcs(entry.url):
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
    crc = 0
    for chunk in read_stored(entry, access, 0, entry.size, size=1 << 18):
        crc = crc32c(chunk, crc)
    return crc_text(crc)
