"""Pick the data files in a folder from Spark or Hugging Face's `datasets`, as those tools would."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from posixpath import basename, dirname
from typing import TypeVar
from urllib.parse import unquote

import msgspec

from tfr.dataset.manifest import BAD_JSON
from tfr.errors import InputError, UsageError
from tfr.execution.threads import in_threads
from tfr.storage import Access, Entry, join, store_for

T = TypeVar("T")

DATASET_DICT = "dataset_dict.json"
_STATE, _INFO, _SPARK_LOG = "state.json", "dataset_info.json", "_spark_metadata"


class _DatasetDict(msgspec.Struct):
    splits: list[str]


class _DataFile(msgspec.Struct):
    filename: str


class _State(msgspec.Struct):
    files: list[_DataFile] = msgspec.field(name="_data_files")


class _Logged(msgspec.Struct):
    path: str
    action: str = "add"


def files_with_rows(folder: str, entries: list[Entry], access: Access, notes: list[str]) -> list[Entry]:
    """Filter the files below a folder: drop hidden files, caches and uncommitted part files."""
    top = join(folder, "")
    files = {entry.url.removeprefix(top): entry for entry in entries}
    if any(re.search(r"(^|/)(_delta_log/|metadata/snap-.*\.avro$)", path) for path in files):
        raise UsageError(
            f"{folder} is a Delta or Iceberg table, whose files also hold deleted and replaced rows. "
            "Read it with a library for that format, and pass the rows to tfr.write()."
        )
    # Spark hides names with a leading `_`. If Spark didn't write the folder, `_extra.csv` is ordinary data.
    has_parts = any(basename(path).startswith("part-") for path in files)
    is_hidden = re.compile(r"(^|/)_[^/=]*(/|$)" if has_parts else r"(^|/)_[^/=]*/").search
    hidden = set(filter(is_hidden, files))
    paths = files.keys() - hidden
    for stream_folder, logs in _spark_logs(hidden).items():
        if not is_hidden(stream_folder):
            paths -= _uncommitted(stream_folder, paths, logs, top, access)
    paths -= set(_not_saved(paths, top, access))
    if others := [path for path in hidden if not is_marker(path) and f"{_SPARK_LOG}/" not in path]:
        notes.append(
            f"{folder}: skipped {len(others):,} of its files that are hidden by a leading `_`, such as "
            f"{top}{min(others)}. To read one, name it."
        )
    return [entry for path, entry in files.items() if path in paths]


def is_marker(url: str) -> bool:
    """Whether a file is one that Spark and Hadoop skip, such as `_SUCCESS` or an unfinished part file."""
    return bool(re.search(r"(^|/)(_(SUCCESS|(common_)?metadata|(started|committed)_\d+)$|_temporary/)", url))


def _spark_logs(paths: set[str]) -> dict[str, list[str]]:
    """For each folder that a Spark stream wrote, the logs of its batches since the last compaction."""
    batches = defaultdict(list)
    for path in paths:
        if match := re.fullmatch(rf"(|.*/){_SPARK_LOG}/([0-9]+)(\.compact)?", path):
            batches[match[1]].append((int(match[2]), bool(match[3]), path))
    logs = {}
    for stream_folder, found in batches.items():
        first = max((number for number, is_compact, _ in found if is_compact), default=0)
        logs[stream_folder] = [path for number, _, path in sorted(found) if number >= first]
    return logs


def _uncommitted(stream_folder: str, paths: set[str], logs: list[str], top: str, access: Access) -> set[str]:
    """The files below `stream_folder` that its logs don't list."""
    batches = in_threads(lambda log: _read(top + log, access, _parse_log), logs)
    actions = {unquote(file.path): file.action for batch in batches for file in batch}
    unlisted = {path for path in paths if path.startswith(stream_folder)}
    for logged in (logged for logged, action in actions.items() if action == "add"):
        # A log has absolute paths, and the folder may have moved since.
        ends = (stream_folder + logged[slash.end() :] for slash in re.finditer("/", logged))
        if (path := next((end for end in ends if end in paths), None)) is None:
            raise _missing(basename(logged), f"{top}{stream_folder}{_SPARK_LOG}")
        unlisted.discard(path)
    return unlisted


def _parse_log(content: bytes) -> list[_Logged]:
    return msgspec.json.Decoder(_Logged).decode_lines(content.partition(b"\n")[2])  # after the version


def _not_saved(paths: set[str], top: str, access: Access) -> Iterator[str]:
    """The files without rows in folders of Hugging Face's `datasets`: bookkeeping, caches, old splits."""
    by_folder = defaultdict(set)
    for path in paths:
        by_folder[dirname(path)].add(path)
    for folder, files in by_folder.items():
        state, info, listing = (join(folder, name) for name in (_STATE, _INFO, DATASET_DICT))
        if listing in files:
            found = _read(top + listing, access, msgspec.json.Decoder(_DatasetDict).decode)
            splits = {join(folder, split) for split in found.splits}
            for split in sorted(splits - by_folder.keys()):
                raise _missing(top + split, top + listing)
            # Saving again with fewer splits leaves the folders of the others.
            stale = (f for f in by_folder.keys() - splits - {folder} if dirname(f) == folder)
            yield from (path for f in stale if join(f, _STATE) in paths for path in by_folder[f])
            yield listing
        if {state, info} <= files:
            saved = _read(top + state, access, msgspec.json.Decoder(_State).decode)
            data = {join(folder, file.filename) for file in saved.files}
            for path in sorted(data - files):
                raise _missing(top + path, top + state)
            yield from (state, info, *(path for path in files - data if path.endswith(".arrow")))
        elif info in files:  # the library's cache folder
            yield from (path for path in files if re.fullmatch(r"cache-.*\.arrow", basename(path)))


def _read(url: str, access: Access, decode: Callable[[bytes], T]) -> T:
    try:
        return decode(store_for(url, access).read(url) or b"")
    except BAD_JSON as error:
        raise InputError(
            f"{url} should list the folder's files, and is damaged ({error}). Restore it, or name the files."
        ) from None


def _missing(path: str, listing: str) -> InputError:
    return InputError(f"{path} is missing, though {listing} lists it. Restore it, or name the other files.")
