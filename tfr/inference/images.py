"""Detect columns of image paths and find their folder, and list the columns of a folder of images."""

import os
import re
import shlex
from collections.abc import Container
from contextlib import suppress

from tfr import arrays
from tfr.columns.base import Style
from tfr.columns.column import Keys
from tfr.columns.types.file import file_under
from tfr.errors import TfrError, UsageError
from tfr.events import Note
from tfr.execution.local import Inline
from tfr.inference.categories import as_texts
from tfr.inputs.files import FoundFiles
from tfr.inputs.folders.images import keys_in_listing
from tfr.inputs.formats import input_of
from tfr.inputs.streams import identify, read_text
from tfr.storage import Access, Entry, is_remote
from tfr.words import some

COLUMNAR = ("parquet", "arrow", "numpy")
_EXTENSION = r"\.(?i:jpe?g|png|gif|bmp|webp|tiff?|avif)\b"
_ROWS = 100


def image_folder_columns(entry: Entry, splits: Keys, notes: list[Note]) -> tuple[list[Keys], Keys]:
    """Return the columns and `splits` of an image folder's `listing`. The user's `splits` take precedence."""
    keys = keys_in_listing(entry)
    kinds = {"image": "image", "label": "category", "path": "str"}
    if "split" in keys and splits:
        notes.append(Note("The folders' splits are not kept, so their images are mixed.", "warning"))
    columns = [{"name": name, "feature_type": kind} for name, kind in kinds.items() if name in keys]
    return columns, splits or ({"column": "split"} if "split" in keys else {})


def with_images_found(
    document: Keys,
    columns: list[Keys],
    changes: list[Keys],
    entries: list[Entry],
    access: Access,
    notes: list[Note],
) -> tuple[list[Keys], list[Keys]]:
    """Run `with_images`, and find a `root` for each image or file column in `changes` that lacks one.

    Return the new columns and the new changes.
    """
    typed = {change["name"] for change in changes}
    rootless = {
        change["name"]
        for change in changes
        if change["feature_type"] in ("image", "file") and not change.keys() & {"root", "path", "source"}
    }
    if rootless:
        others = {column["name"] for column in columns} - rootless
        found = with_images(document, columns, others, entries, access, [])
        roots = {column["name"]: {"root": column["root"]} for column in found if "root" in column}
        changes = [change | roots.get(change["name"], {}) for change in changes]
    return with_images(document, columns, typed, entries, access, notes), changes


def with_images(
    document: Keys,
    columns: list[Keys],
    settled: Container[str],
    entries: list[Entry],
    access: Access,
    notes: list[Note],
) -> list[Keys]:
    """Give the type `image` to text columns whose first cells name existing images, except the `settled`."""
    names = [
        column["name"]
        for column in columns
        if column["feature_type"] == "str" and column["name"] not in settled
    ]
    entry = max(entries[:10], key=lambda entry: bool(entry.size))
    if not names or is_remote(entry.url) or not _may_name_images(document["convert"], entry, access):
        return columns
    changes = {}
    by_folder = {os.path.dirname(table.url): table for table in entries if not is_remote(table.url)}
    others = [table for folder, table in by_folder.items() if folder != os.path.dirname(entry.url)][:3]
    for name, cells in _first_cells(document, columns, names, entry, access).items():
        paths = [cell for cell in cells if not Style().is_null(cell)]
        if not _majority([bool(re.search(f"{_EXTENSION}$", path)) and "://" not in path for path in paths]):
            continue
        roots = _roots_of(paths, entry)
        if len(roots) == 1:
            check_one_root(name, roots[0], entry, [] if os.path.isabs(paths[0]) else entries)
            for other in others:
                cells = _first_cells(document, columns, [name], other, access).get(name, [])
                _check_same_root(name, roots[0], [cell for cell in cells if not Style().is_null(cell)], other)
            changes[name] = {"feature_type": "image", "root": roots[0]}
            remedy = f"To store the paths instead, pass --column {shlex.quote(f'{name}=str')}"
            notes.append(Note(f"{name!r} is stored as images, read from {_shown(roots[0])}. {remedy}."))
        else:
            why = f"{some(roots, 3)} all have such files" if roots else _why_not_found(paths, entry)
            remedy = f"Pass --column {shlex.quote(f'{name}=image,root=FOLDER')}"
            notes.append(Note(f"{name!r} looks like image paths, but {why}. {remedy}.", "warning"))
    return [column | changes.get(column["name"], {}) for column in columns]


def _why_not_found(paths: list[str], table: Entry) -> str:
    """Name a path that was not found, and the main folders that were searched."""
    folders = list(dict.fromkeys([".", _folder_of(table)]))
    absent = (path for path in paths if not any(_has_file(os.path.realpath(f), path) for f in folders))
    path, where = next(absent, paths[0]), " or ".join(map(_shown, folders))
    if any(os.path.isfile(os.path.join(folder, path)) for folder in folders):  # through a link or ..
        return f"{path!r:.200} leads outside {where}"
    return f"{path!r:.200} was not found" if os.path.isabs(path) else f"{path!r:.200} is not in {where}"


def _shown(folder: str) -> str:
    """Write a folder as `./data/`, so that it is clear in a sentence."""
    return os.path.join(folder if folder.startswith(".") else os.path.join(".", folder), "")


def _folder_of(table: Entry) -> str:
    return "." if table.spooled else os.path.dirname(table.url) or "."


def _check_same_root(name: str, root: str, paths: list[str], table: Entry) -> None:
    """Raise if a table's images are not in `root`, as in an export with a folder for each split."""
    if not paths or any(_has_file(os.path.realpath(root), path) for path in paths[:10]):
        return
    for other in _roots_of(paths, table)[:1]:
        raise UsageError(
            f"{name!r} can name files in one folder only, which is {root}, but the files of {table.url} are "
            f"in {other}. Convert one folder at a time. For the later folders, pass --append, or pass "
            "--like DATASET to get a separate dataset with the same labels."
        )


def check_one_root(name: str, root: str, first: Entry, entries: list[Entry]) -> None:
    """Raise if it is unclear whether a table in another folder means the files in `root`.

    For example, `root` is a/img for a/labels.csv, and b/img, next to b/labels.csv, has files with the same
    names.
    """
    relative_root, tables = os.path.relpath(root, os.path.dirname(first.url) or "."), {e.url for e in entries}
    for folder in sorted(set(map(os.path.dirname, tables))):
        with suppress(OSError):
            if os.path.samefile(other := os.path.normpath(os.path.join(folder, relative_root)), root):
                continue
            files = (file for file in os.listdir(other) if os.path.join(folder, file) not in tables)
            for file in (file for file in files if os.path.exists(os.path.join(root, file))):
                raise UsageError(
                    f"{name!r} can name files in one folder only, and both {root} and {other} have {file}. "
                    "Give the tables of one folder at a time, with --append, or set `root` with --column."
                )


def _may_name_images(convert: Keys, entry: Entry, access: Access) -> bool:
    """Search the start of a text file for image extensions, so that most files need no scan here."""
    if convert.get("file_type") in COLUMNAR:
        return True
    head = b"".join(read_text(identify(entry, access, convert.get("encoding")), access, end=1 << 16))
    return bool(re.search(_EXTENSION.encode(), head))


def _first_cells(
    document: Keys, columns: list[Keys], names: list[str], entry: Entry, access: Access
) -> dict[str, list[str]]:
    try:
        metadata = as_texts(document, columns, set(names))
        source = input_of(FoundFiles({None: [entry]}, "", access), metadata, lambda _: None)
        opened = source.open(Inline(), access)
        batch = next(opened.reader.read_all(opened.tables[None].locate(0, min(opened.rows, _ROWS))))
    except TfrError:  # the conversion will report the error
        return {}
    [(read_names, values, _)] = batch.features
    cells = [cell.decode(errors="replace") for cell in arrays.each(values)]
    return {name: cells[index :: len(read_names)] for index, name in enumerate(read_names)}


def _roots_of(paths: list[str], entry: Entry) -> list[str]:
    """Return each folder that has most of the first `paths`.

    The candidates are the table's folder, its subfolders, and the working directory.
    """
    home = _folder_of(entry)
    if os.path.isabs(paths[0]):
        common = os.path.commonpath([os.path.dirname(path) for path in paths if os.path.isabs(path)])
        folders = [folder for folder in (home, ".") if common.startswith(os.path.abspath(folder))] + [common]
    else:
        with os.scandir(home) as listing:
            subfolders = sorted(os.path.normpath(child.path) for child in listing if child.is_dir())
        folders = [home, ".", *subfolders]
    roots: dict[str, str] = {}  # by real path, since one folder may have two names
    for folder in folders[:1000]:
        real = os.path.realpath(folder)
        if _majority([_has_file(real, path) for path in paths[:10]]):
            roots.setdefault(real, folder)
    return list(roots.values())[: 1 if os.path.isabs(paths[0]) else None]


def _has_file(root: str, path: str) -> bool:
    try:
        return bool(file_under(root, path))
    except ValueError:
        return False


def _majority(answers: list[bool]) -> bool:
    return 2 * sum(answers) > len(answers)
