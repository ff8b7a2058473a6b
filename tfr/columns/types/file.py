"""The type `file`: a cell names a file, and the feature holds its bytes."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from msgspec.structs import replace

from tfr import arrays
from tfr.arrays import Numbers
from tfr.columns.base import MAX_ROW_BYTES, REQUIRED, BadValueError, Parsed, Style, distinct_cells
from tfr.columns.column import Column, Keys, Text, without
from tfr.columns.typed.cast import cast_values
from tfr.columns.types.category import Category
from tfr.columns.types.text import Bytes
from tfr.errors import UsageError
from tfr.signatures import is_utf8
from tfr.storage.urls import stays_inside

_PLACEHOLDER = re.compile(r"\{(?::0(\d\d?)d?)?\}")  # {} or {:06}, in a `path`


class FileColumn(Column, frozen=True, kw_only=True):
    """Any type whose cells name files."""

    root: Text | None = None
    path: Text | None = None
    follow_links: bool = False

    @property
    def cost(self) -> int:
        return 1 << 17

    def shaping(self) -> Keys:
        return without(super().shaping(), ["root", "follow_links"])

    def check(self) -> None:
        super().check()
        if self.root and "://" in self.root:
            raise UsageError("`root` must be a local folder. Copy or mount the files.")
        filled, placeholders = _PLACEHOLDER.subn("cell", self.path or "{}")
        if not placeholders or {"{", "}"} & set(filled):
            raise UsageError(
                f'`path` is {self.path!r:.80}. Put {{}} where the cell goes, as in "train/{{}}.jpg", or '
                "{:06} to pad it with zeros."
            )
        if not stays_inside(filled.removeprefix("./")):
            raise UsageError(
                f"`path` is {self.path!r:.80}. It must stay below `root`. Set `root` to the folder."
            )

    def ready(self, resolve: Callable[[str], str]) -> Column:
        if not os.path.isdir(root := os.path.abspath(resolve(self.root or "."))):
            raise UsageError(f"Column {self.name!r}: its `root`, {root}, is not a folder.")
        return replace(self, root=root)

    def as_required(self) -> Column:
        # This has the same missing values and no bad ones, and reads no file.
        return Category(name=self.name, source=self.source, values=("?",), unknown="?")

    def as_file(self) -> "File":
        """A `file` column that reads the same files, unchanged."""
        return File(
            name=self.name,
            root=self.root,
            path=self.path,
            follow_links=self.follow_links,
            required=self.required,
        )

    def as_cells(self) -> Column:
        """A column that returns the paths for `of_cells`, normalised so that a file has only one path."""
        return _Paths(name=self.name, source=self.source, required=self.required, trims=bool(self.path))

    def as_contents(self, key: str) -> Column:
        """A column that takes each file's bytes from the field `key`, and never reads the disk."""
        return _Contents(name=self.name, source=key, required=self.required, files=self)

    def of_contents(self, files: Parsed, style: Style) -> Parsed:
        """Turn the bytes of files into the stored values."""
        return files

    def of_cells(self, cells: pa.Array, style: Style) -> Parsed:
        """Read the files for the cells that the `as_cells` column returned."""
        parsed = cast_values(cells, self, style)
        missing = np.flatnonzero(~arrays.valid_of(parsed.values) & self.required).tolist()
        return parsed._replace(bad=dict.fromkeys(missing, REQUIRED) | parsed.bad)

    def file_name(self, cell: str) -> str:
        """The path of the file that a cell names, relative to `root`."""
        return (
            _PLACEHOLDER.sub(lambda match: cell.strip().zfill(int(match[1] or 0)), self.path)
            if self.path
            else cell
        )

    def sizes(self, cells: pa.Array) -> Numbers:
        """The size of the file that each cell names, or 0 if there is none."""
        sizes = np.zeros(len(cells), np.int64)
        for index, cell in enumerate(cells.to_pylist()):
            with suppress(OSError, ValueError):  # reading the file reports the error
                path = os.path.join(self.root or ".", self.file_name((cell or b"").decode()))
                sizes[index] = os.path.getsize(path) if cell else 0
        return sizes

    def read(self, cells: pa.Array, style: Style) -> Parsed:
        root = os.path.realpath(self.root or ".")
        contents, valid = [b""] * len(cells), np.zeros(len(cells), bool)
        bad, digest = {}, 0

        @cache  # a table of boxes names each image in many rows
        def file_of(cell: bytes) -> tuple[bytes, int]:
            content = _read(self.file_name(cell.decode()), root, self.follow_links)
            return content, xxhash.xxh3_64_intdigest(content, xxhash.xxh3_64_intdigest(cell))

        for index, cell in enumerate(cells.to_pylist()):
            if style.is_null(cell.decode()):
                continue
            try:
                contents[index], file_hash = file_of(cell)
            except BadValueError as error:
                bad[index] = f"{self.file_name(cell.decode())!r:.200} {error}"
            else:
                valid[index], digest = True, digest + file_hash
        return Parsed(arrays.with_valid(arrays.binary_from(contents), valid), bad, referenced=digest)


class File(FileColumn, frozen=True, kw_only=True, tag="file"):
    """The path of a file, stored as that file's bytes."""

    def parse(self, cells: pa.Array, style: Style) -> Parsed:
        return self.read(cells, style)


class _Contents(Bytes, frozen=True, kw_only=True):
    files: FileColumn

    def cast_objects(self, values: list[Any], style: Style) -> Parsed:
        # Hugging Face's `datasets` holds an image as a dict.
        given = [value.get("bytes", value) if isinstance(value, dict) else value for value in values]
        valid = np.array([isinstance(value, bytes) for value in given])
        contents = arrays.binary_from([value if isinstance(value, bytes) else b"" for value in given])
        bad = {
            index: f"{value!r:.80} is not bytes. Give the file's content: paths are not read here"
            for index, value in enumerate(given)
            if not (valid[index] or value is None or (isinstance(value, str) and style.is_null(value)))
        }
        return self.files.of_contents(Parsed(arrays.with_valid(contents, valid), bad), style)


class _Paths(Bytes, frozen=True, kw_only=True):
    trims: bool

    is_key = True

    def parse(self, cells: pa.Array, style: Style) -> Parsed:
        distinct, codes = distinct_cells(cells)
        plain = arrays.binary_from(list(map(self._plain, distinct.to_pylist())))
        return super().parse(arrays.take(plain, codes), style)

    def _plain(self, cell: bytes) -> bytes:
        if not is_utf8(cell):  # the cell holds the image's bytes
            return cell
        return re.sub(rb"(?:^|(?<=/))\./+", b"", cell.decode().strip().encode() if self.trims else cell)


def file_under(root: str, name: str, follow_links: bool = False) -> str:
    """Return the real path of a file below `root`, or raise `ValueError`. `root` must be a real path."""
    path = os.path.realpath(given := os.path.join(root, name))
    if os.path.commonpath([root, path]) != root:
        if ".." in name.split("/") or os.path.commonpath([root, given]) != root:
            raise BadValueError("leads outside the column's `root`")
        if not follow_links:
            raise BadValueError("is a link that leaves the column's `root` (`follow_links` would allow it)")
    if not os.path.isfile(path):  # opening a pipe would hang
        raise BadValueError("was not found among the files in the column's `root` folder")
    return path


def _read(name: str, root: str, follow_links: bool) -> bytes:
    try:
        path = file_under(root, name, follow_links)
        if os.path.getsize(path) > MAX_ROW_BYTES:
            raise BadValueError("is larger than 64 MiB, the limit for a row")
        with open(path, "rb") as file:
            return file.read()
    except BadValueError:
        raise
    except (OSError, ValueError) as error:
        raise BadValueError(f"can't be read: {getattr(error, 'strerror', error)}") from None
