"""Find the input files that `from_path` names."""

import glob
import os
import re
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial

from tfr.errors import UsageError
from tfr.execution.threads import in_threads
from tfr.output.naming import is_output
from tfr.storage import Access, Entry, is_gcs, join, store_for
from tfr.storage.store import absolute, changed, natural_key
from tfr.words import some

_TABLE = re.compile(r"\.(csv|tsv|tab)(\.(gz|gzip|bz2|xz|zst|zstd))?$", re.IGNORECASE)


def find_files(
    patterns: Iterable[str], access: Access, base: str = "", ignore: str | None = None
) -> tuple[list[Entry], list[str]]:
    """Each pattern's files in natural order, no file twice; and notes on what was passed over."""
    found: dict[str, Entry] = {}
    notes: list[str] = []
    links: list[str] = []
    identity = identities()
    ignored = identity(ignore) if ignore else ""
    for pattern in patterns:
        url = resolve(pattern, base)
        entries = [entry for entry in _match(pattern, base, access, notes) if not is_output(entry.url)]
        entries.sort(key=lambda entry: natural_key(entry.url))
        named = [(real, entry) for entry in entries if (real := identity(entry.url)) != ignored]
        if not named:
            where = (
                "" if is_gcs(url) or os.path.isabs(url) else " Relative paths start at the working directory."
            )
            raise NoFilesError(f"from_path {url!r} matches no file.{where}")
        for real, entry in named:
            first = found.setdefault(real, entry).url
            if first != entry.url and absolute(first) != absolute(entry.url):
                links.append(f"{entry.url} is {first}")
    if links:
        notes.append(f"Links give some files several names, and each file is read once: {some(links, 3)}.")
    for url in (absolute(entry.url) for entry in found.values()):
        if re.search("[\ud800-\udfff]", url):
            raise UsageError(f"The name of {url} is not UTF-8, so tfr can't report on it. Rename the file.")
    # Under a customer-managed key a listing has no checksums, and the fingerprint would need a download.
    bare = [url for url, entry in found.items() if is_gcs(url) and not entry.crc32c]
    found.update(zip(bare, in_threads(partial(_look_up, access), bare), strict=True))
    return list(found.values()), notes


class NoFilesError(UsageError):
    pass


def identities() -> Callable[[str], str]:
    """Make a function that gives what all names of one file have in common. It resolves a folder once."""
    real = cache(os.path.realpath)

    def identity(url: str) -> str:
        if is_gcs(url):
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
    return path if is_gcs(path) else os.path.join(base, os.path.expanduser(path))


def file_type_of(url: str) -> str | None:
    """The file type that a name's extension gives."""
    match = _TABLE.search(url)
    return match and ("csv" if match[1].lower() == "csv" else "tsv")


def _look_up(access: Access, url: str) -> Entry:
    if entry := store_for(url, access).stat(url):
        return entry
    raise changed(url)


def _match(pattern: str, base: str, access: Access, notes: list[str]) -> list[Entry]:
    url = resolve(pattern, base)
    store = store_for(url, access)
    # A name is first taken as it stands, since `sales[2024].csv` is also a glob.
    if not url.endswith("/") and (entry := store.stat(url)):
        return [entry]
    if glob.has_magic(pattern) and not os.path.isdir(url):
        return list(store.glob(resolve(pattern, glob.escape(base))))
    if os.path.exists(url) and not os.path.isdir(url):
        raise UsageError(f"{url} is a pipe or a device. tfr reads its input twice, so save it as a file.")
    entries = [entry for entry in store.glob(join(glob.escape(url), "**/*")) if not is_output(entry.url)]
    tables = [entry for entry in entries if file_type_of(entry.url)]
    if tables and len(tables) < len(entries):
        other = min(entry.url for entry in entries if not file_type_of(entry.url))
        notes.append(
            f"{url}: passed over {len(entries) - len(tables):,} of its files that are not .csv or .tsv, "
            f"such as {other}. A glob in from_path takes any file."
        )
    return tables or entries
