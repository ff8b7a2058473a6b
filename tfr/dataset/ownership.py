"""Find out which dataset owns a file, when several share a folder or a prefix."""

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
    """The few keys of a manifest that are needed here, so that other format versions parse too."""

    shards: list[_Listed]
    extras: list[_Listed] = []


def other_owners(store: Store, folder: str, name: str) -> dict[str, str]:
    """Map each path in the folder's other manifests to the name of its dataset."""
    owners: dict[str, str] = {}
    for other in (dataset for dataset in datasets_in(store, folder) if dataset != name):
        with suppress(*BAD_JSON):  # another tool's file
            listing = msgspec.json.decode(store.read(join(folder, other + SUFFIX)) or b"", type=_Listing)
            owners |= {file.final or file.path: other for file in listing.shards + listing.extras}
    return owners


def datasets_in(store: Store, folder: str) -> list[str]:
    """Return the names of the datasets that have a manifest in a folder."""
    files = (os.path.basename(entry.url) for entry in store.list(folder))
    return sorted(file.removesuffix(SUFFIX) for file in files if file.endswith(SUFFIX) and file[0] != ".")


def list_by_prefixes(store: Store, folder: str, prefixes: Iterable[str]) -> dict[str, Entry]:
    """List the files that start with any of `prefixes`, and maybe more, by relative path.

    This takes a few narrow listings, rather than a request per file or a listing of a huge folder.
    """
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for prefix in prefixes:
        parent, _, start = prefix.rpartition("/")
        groups[parent, re.split("[0-9]", start)[0]].append(start)  # shard names are equal up to their number
    return {
        join(parent, os.path.basename(entry.url)): entry
        for (parent, _), starts in groups.items()
        for entry in store.list(join(folder, parent), os.path.commonprefix(starts))  # noqa: RUF071
    }
