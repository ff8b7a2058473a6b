"""The hidden files of a transaction. They tell a later run what to delete, and a reader what to ignore.

    .NAME.journal-BASE-HASH.json   a journal: the paths that the transaction will create, or stop listing
    .NAME.staged-BASE-HASH         a staged file, which waits for its final name, or a tombstone

BASE is a hash of the manifest's version at the start of the transaction. Once that version changes, the
transaction has ended: it has published, or it never will. Its hidden files and the paths in its journal are
then garbage, unless the manifest lists them.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from posixpath import basename, dirname
from typing import NamedTuple

import msgspec
import xxhash

from tfr.dataset.manifest import BAD_JSON, File
from tfr.dataset.names import SUFFIX
from tfr.dataset.ownership import other_owners
from tfr.errors import InputError
from tfr.storage import Store, join
from tfr.storage.urls import stays_inside

_HIDDEN = re.compile(
    r"\.(?P<name>.+)\.(journal|staged)(-(?P<base>[0-9a-f]{16})-[0-9a-f]{16})?(\.json|_\w{8})?"
)


class Journal(msgspec.Struct):
    paths: set[str]
    fingerprint: str = ""  # of the dataset that is being written


def is_journal_of(name: str, path: str) -> bool:
    return (match := _HIDDEN.fullmatch(path)) is not None and match.group(1, 2) == (name, "journal")


def has_ended(name: str, path: str, version: str) -> bool:
    """Whether a path is a hidden file of the dataset `name` from a manifest version other than `version`."""
    return (
        (match := _HIDDEN.fullmatch(path)) is not None
        and match["name"] == name
        and match["base"] != _base(version)
    )


def _base(version: str) -> str:
    return xxhash.xxh3_64_hexdigest(version.encode())


def staged_path(name: str, version: str, file: File) -> str:
    """Return a file's hidden name, which no glob matches.

    The name has a hash of the content, so two runs never use one name for different bytes.
    """
    digest = xxhash.xxh3_64_hexdigest(msgspec.json.encode([file.name, file.content]))
    return f"{staged_stem(name)}{_base(version)}-{digest}"


def is_hidden(path: str) -> bool:
    return _HIDDEN.fullmatch(path) is not None


def staged_stem(name: str) -> str:
    return f".{name}.staged-"


def tombstone_path(name: str) -> str:
    """Return a unique name. Its BASE matches no manifest version, so any run may delete the file."""
    return f"{staged_stem(name)}{'0' * 16}-{os.urandom(8).hex()}"


def new_journal(name: str, version: str, journal: Journal) -> tuple[str, bytes]:
    """Return a journal's path and content. A rerun gets the same result, so it has nothing to replace."""
    content = msgspec.json.encode(journal, order="deterministic")
    return f".{name}.journal-{_base(version)}-{xxhash.xxh3_64_hexdigest(content)}.json", content


def read_journal(store: Store, url: str) -> Journal:
    """Read a journal. A file that is missing or is not a valid journal gives an empty one."""
    with suppress(*BAD_JSON):
        journal = msgspec.json.decode(store.read(url) or b"", type=Journal)
        return Journal(set(filter(stays_inside, journal.paths)), journal.fingerprint)
    return Journal(set())


class Unfinished(NamedTuple):
    """A dataset with a journal and no manifest."""

    folder: str
    name: str
    journal: str
    paths: set[str]  # its files in the folder, including files that are deleted or not written yet

    def error(self, advice: str = "") -> InputError:
        return InputError(
            f"The dataset {self.name!r} in {self.folder or '.'} is unfinished: it has no manifest, and "
            f"{self.journal} shows that a run stopped while writing or deleting it, or is still at work. "
            f"Wait for that run, or run the same command again.{advice}"
        )


def unfinished_in(store: Store, folders: str) -> Iterator[Unfinished]:
    """The unfinished datasets in the folders that match a glob."""
    for url in (entry.url for entry in store.glob(join(folders, ".*.journal*.json"))):
        folder, name = dirname(url), basename(url)[1:].rpartition(".journal")[0]
        if not store.stat(join(folder, name + SUFFIX)) and (paths := read_journal(store, url).paths):
            files = {path for path in paths if "/" not in path} - other_owners(store, folder, name).keys()
            yield Unfinished(folder, name, url, {*files, name + SUFFIX})
