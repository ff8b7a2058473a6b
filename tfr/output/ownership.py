"""Whose files are whose, where several datasets share a folder or a prefix."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

import msgspec

from tfr.errors import StorageError
from tfr.manifest import SUFFIX
from tfr.output.naming import TFDS_FILES
from tfr.storage.store import Entry, Store, join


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
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue  # another tool's file
        owners |= {file.path: file_name.removesuffix(SUFFIX) for file in listing.shards + listing.extras}
    return owners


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
