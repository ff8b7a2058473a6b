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
from tfr.signatures import COMPRESSION_SUFFIX
from tfr.storage import Access, Entry, Store, is_remote, join, store_for
from tfr.storage.snapshot import snapshot
from tfr.storage.store import Description
from tfr.storage.urls import absolute, check_url, has_folders, natural_key, without_secrets
from tfr.words import some

_EXTENSION = re.compile(rf"\.(\w+)({COMPRESSION_SUFFIX})?$", re.IGNORECASE)
_JSON = re.compile(r"\.json(\.\w+)?$", re.IGNORECASE)
_FILE_TYPES: dict[str, FileType] = {
    "csv": "csv",
    **dict.fromkeys(["tsv", "tab"], "tsv"),
    **dict.fromkeys(["parquet", "parq", "pq"], "parquet"),
    **dict.fromkeys(["arrow", "arrows", "feather", "ipc"], "arrow"),
    **dict.fromkeys(["jsonl", "ndjson", "jsonlines"], "jsonl"),
    **dict.fromkeys(["npy", "npz"], "numpy"),
}
# Each set has the formats that can be read in one run.
_FAMILIES = ({"csv", "tsv"}, {"parquet"}, {"arrow"}, {"jsonl"}, {"numpy"})
_PARTITION = re.compile(r"(?:^|(?<=/))([^/=]+)=([^/]*)(?=/)")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".ods")
# Some of these formats can't be decoded. Such files become bad rows, which is better than skipping them.
_IMAGE = re.compile(r"\.(jpe?g|jpe|jfif|png|gif|bmp|webp|tiff?|avif|hei[cf]|jp2|jxl|p[bgp]m)$", re.IGNORECASE)


def find_files(
    patterns: Iterable[str],
    access: Access,
    file_type: FileType | None,
    base: str = "",
    ignore: str | None = None,
    spool: Spool | None = None,
) -> tuple[list[Entry], list[str]]:
    """Return each pattern's files in natural order, without duplicates, and notes on skipped files.

    tfr's outputs are left out, unless `file_type` is `tfrecord`.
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
            # Each path of an image is a row, even if two paths lead to the same file.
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
    unhashed = {
        url: entry for url, entry in found.items() if is_remote(url) and not (entry.crc32c or entry.digest)
    }
    found.update(
        zip(unhashed, in_threads(partial(_with_checksums, access), list(unhashed.values())), strict=True)
    )
    return list(found.values()), notes


def _with_checksums(access: Access, entry: Entry) -> Entry:
    return snapshot().once(entry, lambda: store_for(entry.url, access).require(entry.url))


class NoFilesError(UsageError):
    pass


def identities() -> Callable[[str], str]:
    """Make a function that maps all names of a file to the same key. It caches resolved folders."""
    real = cache(os.path.realpath)

    def identity(url: str) -> str:
        if is_remote(url):
            return url
        folder, name = os.path.split(url)
        with suppress(OSError):  # reading the file will report the error
            if stat.S_ISLNK((status := os.lstat(url)).st_mode):
                status, (folder, name) = os.stat(url), os.path.split(real(url))
            if status.st_nlink > 1:  # only for hard links, since some mounts have fake inode numbers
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
    """The partition columns in a file's path: `year=2024/part-0.parquet` gives {"year": "2024"}."""
    found = {unquote(key): unquote(value) for key, value in _PARTITION.findall(url)}
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in found.items()}


def _match(
    pattern: str, base: str, access: Access, file_type: FileType | None, notes: list[str]
) -> list[Entry]:
    url = resolve(pattern, base)
    refuse_unreadable(pattern)
    store = store_for(url, access)
    # Try the literal name first, since `sales[2024].csv` is also a glob.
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
            entry
            for pattern in patterns
            for entry in store.glob(glob.escape(pattern) if store.stat(pattern) else pattern)
        ]
        if not entries:
            raise UsageError(f"{url} lacks {patterns[0]}, which it lists as {split!r}. {remedy}")
        for entry in entries:
            if (first := found.setdefault(entry.url, replace(entry, split=split)).split) != split:
                raise UsageError(f"{url} has {entry.url} in two splits, {first!r} and {split!r}. {remedy}")
    return _tables(url, list(found.values()), file_type, notes, True)


def refuse_unreadable(pattern: str) -> None:
    """Raise for a URL or a kind of file that tfr can't read, whether or not it exists."""
    check_url(pattern, is_input=True)
    if (pattern := without_secrets(pattern)).lower().endswith(_WORKBOOKS):
        raise UsageError(
            f"{pattern} is a workbook, which tfr doesn't read. Save the sheet as CSV, or in Python, call "
            "tfr.write(pandas.read_excel(PATH), FOLDER)."
        )


def _tables(
    folder: str, entries: list[Entry], file_type: FileType | None, notes: list[str], is_described: bool
) -> list[Entry]:
    """Pick the tables among a folder's files, by extension. If there are none, return all files."""
    by_type = [(file_type_of(entry.url), entry) for entry in entries]
    # A .json file next to other tables is usually not data, unless the store lists it for a split.
    preferred = {"parquet", "arrow"} if entries and entries[0].split else set(_FILE_TYPES.values())
    if is_described and not any(kind in preferred for kind, _ in by_type):
        by_type = [("jsonl" if _JSON.search(entry.url) else kind, entry) for kind, entry in by_type]
    families = [
        family
        for family in _FAMILIES
        if file_type in (None, *family) and any(t in family for t, _ in by_type)
    ]
    if families[1:] and {"numpy"} in families:  # ignore arrays that lie next to a table
        families.pop()
    if not families:
        return entries
    family, *other_families = families
    tables = [entry for kind, entry in by_type if kind in family]
    if other_families:
        other_table = next(entry.url for kind, entry in by_type if kind in other_families[0])
        raise UsageError(
            f"{tables[0].url} and {other_table} have different formats. Choose one with -m, or give a glob."
        )
    others = [entry.url for kind, entry in by_type if kind not in family]
    if others := [url for url in others if "csv" in family or not is_marker(url)]:
        kinds = " or ".join(f".{kind}" for kind in sorted(family))
        notes.append(
            f"{folder}: skipped {len(others):,} of its files that are not {kinds}, "
            f"such as {min(others)}. A glob in from_path takes any file."
        )
    return tables
