"""Whose files are whose, where several datasets share a folder or a prefix."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

import msgspec

from tfr.dataset.manifest import BAD_JSON, FORMAT_VERSION, SUFFIX, Manifest
from tfr.dataset.names import TFDS_FILES
from tfr.errors import StorageError
from tfr.storage.store import Entry, Store, join
from tfr.words import count_of


class OvertakenError(StorageError):
    """Another run has changed what an append relied on, and starting again may succeed."""


class _Listed(msgspec.Struct):
    path: str


class _Listing(msgspec.Struct):
    """Just enough of a manifest that those of other versions of tfr count too."""

    shards: list[_Listed]
    extras: list[_Listed] = []


def refuse_foreign(store: Store, folder: str, name: str, paths: Iterable[str], ours: Collection[str]) -> None:
    """Raise if writing `paths` would replace a file of another dataset or tool."""
    new = set(paths).difference(ours)
    taken = sorted(new & entries_like(store, folder, new).keys())
    owners = other_owners(store, folder, name) if taken else {}
    for path in taken:
        if path in owners:
            raise StorageError(
                f"{join(folder, path)} belongs to the dataset {owners[path]!r}, and {name!r} would "
                "replace it. Give each dataset a folder or prefix of its own."
            )
        if path in TFDS_FILES:
            raise StorageError(
                f"{join(folder, path)} is not part of the dataset {name!r}, and --tfds would replace it. "
                "Move it away, or give the dataset a folder or prefix of its own."
            )


def other_owners(store: Store, folder: str, name: str) -> dict[str, str]:
    """The paths that the folder's other manifests list, each with the name of its dataset."""
    owners: dict[str, str] = {}
    for entry in store.list(folder):
        file_name = os.path.basename(entry.url)
        if not file_name.endswith(SUFFIX) or file_name == name + SUFFIX:
            continue
        try:
            listing = msgspec.json.decode(store.read(entry.url) or b"", type=_Listing)
        except BAD_JSON:
            continue  # another tool's file
        owners |= {file.path: file_name.removesuffix(SUFFIX) for file in listing.shards + listing.extras}
    return owners


def datasets_in(store: Store, folder: str) -> list[str]:
    """The names of a folder's manifests."""
    files = (os.path.basename(entry.url) for entry in store.list(folder))
    return sorted(own.removesuffix(SUFFIX) for own in files if own.endswith(SUFFIX) and own[0] != ".")


def conflict(one: Manifest | None, other: Manifest | None) -> bool:
    """Whether two datasets have one fingerprint but differ, as when only one is from a corrected tfr."""
    if not one or not other or one.fingerprint != other.fingerprint:
        return False
    return (one.files, one.rejected) != (other.files, other.rejected)


def has_grown(manifest: Manifest, place: str) -> StorageError:
    """The error for a run that would replace a dataset whose input may no longer exist anywhere else."""
    return StorageError(
        f"The dataset {manifest.name!r} at {place} grows by --append, and has "
        f"{count_of(manifest.rows, 'row')}. Pass --append to add to it, or --overwrite to replace all of it."
    )


def is_remnant(content: bytes, whole: bytes) -> bool:
    """Whether `content` could be what a power cut left of `whole`: its start, with zeros for some bytes."""
    return len(content) <= len(whole) and all(a in (b, 0) for a, b in zip(content, whole, strict=False))


def is_damaged_manifest(content: bytes) -> bool:
    """Whether a file is what a power cut left of a manifest that this tfr could have written."""
    if b"\0" not in content and content.rstrip().endswith(b"\n}"):
        return False
    starts = (b'{\n "format_version": %d,\n "name": ' % v for v in range(1, FORMAT_VERSION + 1))
    return any(is_remnant(content[: len(start)], start) for start in starts)


def entries_like(store: Store, folder: str, stems: Iterable[str]) -> dict[str, Entry]:
    """By relative path, at least the files that start with one of `stems`.

    That takes a few narrow listings: neither a request per file, nor one over a huge folder.
    """
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for stem in stems:
        parent, _, start = stem.rpartition("/")
        groups[parent, re.split("[0-9]", start)[0]].append(start)  # shards differ from their number on
    return {
        join(parent, os.path.basename(entry.url)): entry
        for (parent, _), starts in groups.items()
        for entry in store.list(join(folder, parent), os.path.commonprefix(starts))  # noqa: RUF071
    }
