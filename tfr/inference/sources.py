"""Resolve the input arguments: which files they match, in which format, and what to name the dataset."""

import glob
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from tfr.dataset.foreign_names import is_shard, is_sidecar
from tfr.dataset.names import SUFFIX, is_output
from tfr.errors import UsageError
from tfr.inputs.discover import NoFilesError, file_type_of, find_files
from tfr.inputs.folders.images import are_images, is_listing, listing
from tfr.inputs.formats import file_type_among, without_markers
from tfr.inputs.spool import Spool
from tfr.metadata.model import DELIMITED, FileType
from tfr.storage import Access, Entry, store_for
from tfr.storage.store import Description
from tfr.storage.urls import absolute


class MatchedFiles(NamedTuple):
    patterns: list[str]
    file_type: FileType | None  # None for CSV and TSV
    entries: list[Entry]
    notes: list[str]

    def descriptions(self, access: Access) -> list[Description]:
        """Return the store's description for each pattern that names a whole dataset, as on Hugging Face."""
        urls = {entry.url for entry in self.entries}
        folders = (
            pattern for pattern in self.patterns if pattern not in urls and not glob.has_magic(pattern)
        )
        return list(filter(None, (store_for(folder, access).describe(folder) for folder in folders)))


def find_sources(
    patterns: list[str],
    file_type: FileType | None,
    encoding: str | None,
    output: str | None,
    access: Access,
    spool: Spool,
) -> MatchedFiles:
    """Find tables, or else shards. Ignore an earlier run's files in `output` if there is other input."""

    def everything(patterns: list[str]) -> list[Entry]:
        return find_files(patterns, access, file_type="tfrecord", spool=spool)[0]

    def is_earlier_output(entry: Entry) -> bool:
        return bool(output) and is_output(entry.url) and _is_within(entry.url, output or "")

    try:
        entries, notes = find_files(patterns, access, file_type=file_type, spool=spool)
    except NoFilesError:
        by_pattern = {pattern: everything([pattern]) for pattern in patterns}  # raises if one has no match
        rest = [
            pattern for pattern, matches in by_pattern.items() if not all(map(is_earlier_output, matches))
        ]
        if 0 < len(rest) < len(by_pattern):
            return find_sources(rest, file_type, encoding, output, access, spool)
        if file_type:
            raise
        entries, notes = [], []
    if file_type == "images" or (not file_type and are_images(entries)):
        folders = list(map(os.path.expanduser, patterns))
        return MatchedFiles(patterns, "images", [listing(folders, entries, spool, notes)], notes)
    if not file_type and all(is_sidecar(entry.url) and not file_type_of(entry.url) for entry in entries):
        found = everything(patterns)  # a dataset, perhaps with a report or a README beside it
        shards = [entry for entry in found if is_shard(entry.url) or entry.url.endswith(SUFFIX)]
        if not entries or not all(map(is_earlier_output, shards)):
            _refuse_tables(found, (shards or found)[0])
            return MatchedFiles(patterns, "tfrecord", shards or found, [])
    file_type = file_type or file_type_among(entries, access, encoding or "utf-8")
    return MatchedFiles(
        patterns, file_type, entries if file_type in DELIMITED else without_markers(entries), notes
    )


def _refuse_tables(entries: list[Entry], shard: Entry) -> None:
    for entry in entries:
        if file_type_of(entry.url) not in (None, "tfrecord") and not is_output(entry.url):
            raise UsageError(f"{entry.url} and {shard.url} have different formats. Use one format.")


def _is_within(url: str, folder: str) -> bool:
    return absolute(url).startswith(os.path.join(absolute(os.path.expanduser(folder)), ""))


def name_of_files(entries: Sequence[Entry]) -> str:
    """Name a dataset after the common prefix of its files' names, or else after their folder."""
    if entries[0].is_nameless:
        return (
            plain_name(os.path.basename(os.path.abspath(entries[0].url)))
            if is_listing(entries[0])
            else "data"
        )
    stems = [os.path.basename(entry.url).partition(".")[0] for entry in entries]
    stem = os.path.commonprefix(stems)  # noqa: RUF071
    return plain_name(stem if len(stems) == 1 else _stem_or_folder(stem, entries[0].url))


def stable_name(sources: MatchedFiles) -> str:
    """Choose a name that doesn't change when a folder or glob gains files, so reruns replace the dataset."""
    pattern, *others = sources.patterns
    manifests = [entry for entry in sources.entries if entry.url.endswith(SUFFIX)]
    if len(manifests) == 1 or others or sources.entries[0].spooled or sources.entries[0].url == pattern:
        return name_of_files(manifests[:1] or sources.entries)
    start = re.split(r"[*?[]", pattern)[0] if glob.has_magic(pattern) else os.path.join(pattern, "")
    return plain_name(_stem_or_folder(os.path.basename(start).partition(".")[0], f"{start}x"))


def _stem_or_folder(stem: str, url: str) -> str:
    stem = stem.rstrip("0123456789-_ ")
    return stem if len(stem) > 2 else os.path.basename(os.path.dirname(os.path.abspath(url)))


def plain_name(name: str) -> str:
    return re.sub(r"[^\w]+", "-", name.lower())[:30].strip("-") or "data"
