"""Whose files are whose, where several datasets share a folder or a prefix."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from tfr.dataset.manifest import BAD_JSON
from tfr.dataset.names import SUFFIX
from tfr.storage.store import Entry, Store
from tfr.storage.urls import join


class _Listed(msgspec.Struct):
    path: str
    final: str | None = None


class _Listing(msgspec.Struct):
    """Just enough of a manifest that those of other versions of tfr count too."""

    shards: list[_Listed]
    extras: list[_Listed] = []


def other_owners(store: Store, folder: str, name: str) -> dict[str, str]:
    """The paths that the folder's other manifests list, each with the name of its dataset."""
    owners: dict[str, str] = {}
    for other in (own for own in datasets_in(store, folder) if own != name):
        with suppress(*BAD_JSON):  # another tool's file
            listing = msgspec.json.decode(store.read(join(folder, other + SUFFIX)) or b"", type=_Listing)
            owners |= {file.final or file.path: other for file in listing.shards + listing.extras}
    return owners


def datasets_in(store: Store, folder: str) -> list[str]:
    """The names of a folder's manifests."""
    files = (os.path.basename(entry.url) for entry in store.list(folder))
    return sorted(own.removesuffix(SUFFIX) for own in files if own.endswith(SUFFIX) and own[0] != ".")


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
