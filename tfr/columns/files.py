"""The type `file`: a cell names a file, and the feature holds its bytes."""

import os
from contextlib import suppress

import numpy as np
import pyarrow as pa
import xxhash

from tfr import arrays
from tfr.arrays import Numbers
from tfr.columns.base import BadValueError, Parsed, Style
from tfr.metadata.model import MAX_ROW_BYTES, PATH_SLOT, Column


def read_files(cells: pa.Array, style: Style, column: Column) -> Parsed:
    root = os.path.realpath(column.root or ".")
    contents, valid = [b""] * len(cells), np.zeros(len(cells), bool)
    bad, digest = {}, 0
    for index, cell in enumerate(cells.to_pylist()):
        if style.is_null(cell.decode()):
            continue
        name = file_name(cell.decode(), column)
        try:
            contents[index], valid[index] = _read(name, root), True
        except BadValueError as error:
            bad[index] = f"{name!r:.200} {error}"
        else:
            digest += xxhash.xxh3_64_intdigest(contents[index], xxhash.xxh3_64_intdigest(cell))
    return Parsed(arrays.with_valid(arrays.binary_from(contents), valid), bad, referenced=digest)


def file_name(cell: str, column: Column) -> str:
    """The path, from the column's `root`, of the file that a cell names."""
    return (
        PATH_SLOT.sub(lambda slot: cell.strip().zfill(int(slot[1] or 0)), column.path)
        if column.path
        else cell
    )


def file_sizes(cells: pa.Array, column: Column) -> Numbers:
    """The size of the file that each cell names, or 0 if there is none."""
    sizes = np.zeros(len(cells), np.int64)
    for index, cell in enumerate(cells.to_pylist()):
        with suppress(OSError, ValueError):  # reading it tells why
            path = os.path.join(column.root or ".", file_name(cell.decode(), column))
            sizes[index] = os.path.getsize(path) if cell else 0
    return sizes


def file_under(root: str, name: str) -> str:
    """The real path of a file below `root`, which is a real path too. Raise `ValueError` if it is none."""
    path = os.path.realpath(os.path.join(root, name))
    if os.path.commonpath([root, path]) != root:
        raise BadValueError("leads outside the column's `root`")
    if not os.path.isfile(path):  # opening a pipe would hang
        raise BadValueError("is not a file under the column's `root`")
    return path


def _read(name: str, root: str) -> bytes:
    try:
        path = file_under(root, name)
        if os.path.getsize(path) > MAX_ROW_BYTES:
            raise BadValueError("is larger than 64 MiB, the limit for a row")
        with open(path, "rb") as file:
            return file.read()
    except BadValueError:
        raise
    except (OSError, ValueError) as error:
        raise BadValueError(f"can't be read: {getattr(error, 'strerror', error)}") from None
