"""Find the input files that `from_path` names."""

import glob
import os
import re
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from urllib.parse import unquote

from msgspec.structs import replace

from tfr.dataset.names import is_output, is_shard_name
from tfr.errors import UsageError
from tfr.execution.threads import in_threads
from tfr.inputs.folders.listed import DATASET_DICT, files_with_rows, is_marker
from tfr.inputs.spool import Spool
from tfr.metadata.model import FileType
from tfr.storage import Access, Entry, Store, is_remote, join, store_for
from tfr.storage.snapshot import snapshot
from tfr.storage.store import Description
from tfr.storage.urls import absolute, check_url, has_folders, natural_key, without_secrets
from tfr.words import some

_EXTENSION = re.compile(r"\.(\w+)(\.(gz|gzip|bz2|xz|zst|zstd))?$", re.IGNORECASE)
_JSON = re.compile(r"\.json(\.\w+)?$", re.IGNORECASE)
_FILE_TYPES: dict[str, FileType] = {
    "csv": "csv",
    **dict.fromkeys(["tsv", "tab"], "tsv"),
    **dict.fromkeys(["parquet", "parq", "pq"], "parquet"),
    **dict.fromkeys(["arrow", "arrows", "feather", "ipc"], "arrow"),
    **dict.fromkeys(["jsonl", "ndjson", "jsonlines"], "jsonl"),
    **dict.fromkeys(["npy", "npz"], "numpy"),
}
_FAMILIES = (
    {"csv", "tsv"},
    {"parquet"},
    {"arrow"},
    {"jsonl"},
    {"numpy"},
)  # the formats that are read together
_PARTITION = re.compile(r"(?:^|(?<=/))([^/=]+)=([^/]*)(?=/)")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".ods")
# Some of these can't be decoded. They are then bad rows, which is better than to pass over them.
_IMAGE = re.compile(r"\.(jpe?g|jpe|jfif|png|gif|bmp|webp|tiff?|avif|hei[cf]|jp2|jxl|p[bgp]m)$", re.IGNORECASE)


def find_files(
    patterns: Iterable[str],
    access: Access,
    base: str = "",
    ignore: str | None = None,
    file_type: FileType | None = None,
    spool: Spool | None = None,
) -> tuple[list[Entry], list[str]]:
    """Each pattern's files in natural order, no file twice; and notes on what was passed over.

    tfr's own outputs are left out, unless `file_type` is `tfrecord`.
    """
    found: dict[str, Entry] = {}
    notes: list[str] = []
    links: list[str] = []
    identity = identities()
    ignored = identity(ignore) if ignore else ""
    for pattern in patterns:
        url = resolve(pattern, base)
        spooled = spool and spool.of_pipe(pattern, url)
        entries = [spooled] if spooled else _match(pattern, base, access, file_type, notes)
        entries = [entry for entry in entries if file_type == "tfrecord" or not is_output(entry.url)]
        entries.sort(key=lambda entry: natural_key(entry.url))
        named = [(real, entry) for entry in entries if (real := identity(entry.url)) != ignored]
        if not named:
            where = "" if absolute(url) == url else " Relative paths start at the working directory."
            raise NoFilesError(f"from_path {url!r} matches no file.{where}")
        for real, entry in named:
            # An image's path is its row, so each of its names counts.
            first = found.setdefault(absolute(entry.url) if is_image(entry.url) else real, entry).url
            if first != entry.url and absolute(first) != absolute(entry.url):
                links.append(f"{entry.url} is {first}")
    if links:
        notes.append(f"Links give some files several names, and each file is read once: {some(links, 3)}.")
    for url in (absolute(entry.url) for entry in found.values()):
        if os.path.basename(url) == DATASET_DICT and file_type != "tfrecord":
            raise UsageError(f"{url} lists a dataset's splits, and has no rows. Give its folder alone.")
        if re.search("[\ud800-\udfff]", url):
            raise UsageError(f"The name of {url} is not UTF-8, so tfr can't report on it. Rename the file.")
    # A bucket's listing may have no checksums, and the fingerprint would need a download.
    bare = {url: own for url, own in found.items() if is_remote(url) and not (own.crc32c or own.digest)}
    found.update(zip(bare, in_threads(partial(_with_checksums, access), list(bare.values())), strict=True))
    return list(found.values()), notes


def _with_checksums(access: Access, entry: Entry) -> Entry:
    return snapshot().once(entry, lambda: store_for(entry.url, access).require(entry.url))


class NoFilesError(UsageError):
    pass


def identities() -> Callable[[str], str]:
    """Make a function that gives what all names of one file have in common. It resolves a folder once."""
    real = cache(os.path.realpath)

    def identity(url: str) -> str:
        if is_remote(url):
            return url
        folder, name = os.path.split(url)
        with suppress(OSError):  # whatever reads the file reports that
            if stat.S_ISLNK((status := os.lstat(url)).st_mode):
                status, (folder, name) = os.stat(url), os.path.split(real(url))
            if status.st_nlink > 1:  # only then, as some mounts make up their inodes
                return f"{status.st_dev}:{status.st_ino}"
        return f"{real(folder)}/{name}"

    return identity


def resolve(path: str, base: str) -> str:
    return path if is_remote(path) else os.path.join(base, os.path.expanduser(path))


def file_type_of(url: str) -> FileType | None:
    """The file type that a name's extension gives."""
    match = _EXTENSION.search(url)
    return _FILE_TYPES.get(match[1].lower() if match else "") or ("tfrecord" if is_shard_name(url) else None)


def is_image(url: str) -> bool:
    return bool(_IMAGE.search(url))


def partition_of(url: str) -> dict[str, str | None]:
    """The columns that a file's folders stand for, as in `year=2024/part-0.parquet`."""
    found = {unquote(key): unquote(value) for key, value in _PARTITION.findall(url)}
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in found.items()}


def _match(
    pattern: str, base: str, access: Access, file_type: FileType | None, notes: list[str]
) -> list[Entry]:
    url = resolve(pattern, base)
    refuse_unreadable(pattern)
    store = store_for(url, access)
    # A name is first taken as it stands, since `sales[2024].csv` is also a glob.
    if not (url.endswith("/") and has_folders(url)) and (entry := store.stat(url)):
        return [entry]
    if glob.has_magic(pattern) and not os.path.isdir(url):
        return list(store.glob(resolve(pattern, glob.escape(base))))
    if os.path.exists(url) and not os.path.isdir(url):
        raise UsageError(f"{url} is a device or a socket. Give a file or a pipe.")
    if (described := store.describe(url)) and described.splits:
        return _of_splits(url, described, store, file_type, notes)
    url = described.folder if described else url
    entries = list(store.glob(join(glob.escape(url), "**/*")))
    if file_type == "tfrecord":
        return entries
    entries = files_with_rows(url, entries, access, notes)
    entries = [entry for entry in entries if not is_output(entry.url)]
    return _tables(url, entries, file_type, notes, bool(described))


def _of_splits(
    url: str, described: Description, store: Store, file_type: FileType | None, notes: list[str]
) -> list[Entry]:
    """The files that a store lists for each split of a dataset."""
    found: dict[str, Entry] = {}
    remedy = "Name the files that you want, or give a glob."
    for split, patterns in described.splits.items():
        entries = [
            own for one in patterns for own in store.glob(glob.escape(one) if store.stat(one) else one)
        ]
        if not entries:
            raise UsageError(f"{url} lacks {patterns[0]}, which it lists as {split!r}. {remedy}")
        for entry in entries:
            if (first := found.setdefault(entry.url, replace(entry, split=split)).split) != split:
                raise UsageError(f"{url} has {entry.url} in two splits, {first!r} and {split!r}. {remedy}")
    return _tables(url, list(found.values()), file_type, notes, True)


def refuse_unreadable(pattern: str) -> None:
    """Raise for a place or a kind of file that tfr can't read, whether or not it exists."""
    check_url(pattern, is_input=True)
    if (pattern := without_secrets(pattern)).lower().endswith(_WORKBOOKS):
        raise UsageError(
            f"{pattern} is a workbook, which tfr doesn't read. Save the sheet as CSV, or in Python, call "
            "tfr.write(pandas.read_excel(PATH), FOLDER)."
        )


def _tables(
    folder: str, entries: list[Entry], file_type: FileType | None, notes: list[str], is_described: bool
) -> list[Entry]:
    """The files of a folder that have the extension of one kind of table, or else all."""
    by_type = [(file_type_of(entry.url), entry) for entry in entries]
    # Unless a store lists them, .json files beside other tables are mostly notes.
    beside = {"parquet", "arrow"} if entries and entries[0].split else set(_FILE_TYPES.values())
    if is_described and not any(own in beside for own, _ in by_type):
        by_type = [("jsonl" if _JSON.search(entry.url) else own, entry) for own, entry in by_type]
    families = [own for own in _FAMILIES if file_type in (None, *own) and any(t in own for t, _ in by_type)]
    families = families[:-1] if families[1:] and {"numpy"} in families else families  # arrays beside a table
    if not families:
        return entries
    family, *rivals = families
    tables = [entry for own, entry in by_type if own in family]
    if rivals:
        rival = next(entry.url for own, entry in by_type if own in rivals[0])
        raise UsageError(
            f"{tables[0].url} and {rival} have different formats. Choose one with -m, or give a glob."
        )
    others = [entry.url for own, entry in by_type if own not in family]
    if others := [url for url in others if "csv" in family or not is_marker(url)]:
        kinds = " or ".join(f".{kind}" for kind in sorted(family))
        notes.append(
            f"{folder}: passed over {len(others):,} of its files that are not {kinds}, "
            f"such as {min(others)}. A glob in from_path takes any file."
        )
    return tables
