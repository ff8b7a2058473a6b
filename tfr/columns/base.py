"""Types and helpers that all cell parsers share."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays, native
from tfr.arrays import CellsInText, Mask, Numbers, pc
from tfr.batch import Change

NULL_VALUES = frozenset(["", "na", "n/a", "#n/a", "null", "none", "nan", "\\n"])
BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}
MAX_ROW_BYTES = 64 << 20
REQUIRED = "the value is missing, and the column is `required`"


class Style(NamedTuple):
    """How a file writes its values, and how strictly to parse them."""

    decimal: str = "."
    thousands: str | None = None  # None allows any separator that can't be the decimal mark
    nulls: frozenset[str] = NULL_VALUES  # in lower case
    declares_nulls: bool = False  # whether `nulls` are the user's `null_values`
    check_only: bool = False  # whether only the bad cells are needed, so that a parser may skip costly work
    is_strict: bool = False  # for a guessed type: a value that the type would change is bad

    def is_null(self, text: str) -> bool:
        return text.strip().lower() in self.nulls


# Inside a list, a comma is never part of a number, and an item can't be left out.
ITEM_STYLE = Style(thousands="", nulls=frozenset([""]))


class ImageFacts(NamedTuple):
    name: str  # the file name, or "" if the cell held the bytes
    format: str  # of the stored image
    size: tuple[int, int]  # width and height in the source file, before rotation
    orientation: int  # as in EXIF, where 1 is upright
    written: tuple[int, int]  # width and height of the stored image

    @property
    def upright(self) -> tuple[int, int]:
        return self.size[::-1] if self.orientation > 4 else self.size


NO_IMAGE = ImageFacts("", "", (1, 1), 1, (1, 1))  # for a group with no image; 1x1, as boxes are divided by it


class Parsed(NamedTuple):
    values: pa.Array  # null where missing or bad
    bad: dict[int, str]  # the reason, by cell index
    inexact: Numbers = np.empty(0, np.int64)  # cells that lose enough precision to deserve a warning
    referenced: int = 0  # the sum of the hashes of the files that the cells name
    changed: Mapping[Change, Numbers] = {}  # the cells that got each kind of change, such as "truncated"
    errors: Numbers = np.empty(0, np.int64)  # cells that are missing because they hold a spreadsheet's error
    images: Mapping[int, ImageFacts] = {}  # by cell


class BadValueError(ValueError):
    """A cell can't be parsed. The message is written to follow the value: `is not a number`."""


def parse_plain(
    cells: pa.Array | CellsInText, kind: Literal["int", "float", "time"], style: Style, keep: bool = False
) -> tuple[Numbers, Mask, Numbers]:
    """Parse cells in the kernel. Return the values, a validity mask and the indices of the fallback cells.

    Fallback cells are left to Python. With `is_strict`, they include numbers that start with a space, a plus
    or a leading zero. With `keep`, the result is cached for the next call on the same cells. The decimal mark
    "0" means "no decimal mark", and its cached result is valid for both real marks.
    """
    assert native.kernel
    if not isinstance(cells, CellsInText):
        offsets, data = arrays.buffers_of(cells)
        cells = CellsInText(data, offsets, 1)
    cached, key = {} if cells.parsed is None else cells.parsed, (cells.columns.tobytes(), kind, style.nulls)
    decimal_mark, found = cached.pop(key, (None, None))
    if decimal_mark not in ("0", style.decimal):
        code = ("int", "float", "time").index(kind)  # the order of `NumberType` in kernel.h
        found = native.kernel.parse_numbers(
            cells[:4], code, ord(style.decimal), style.is_strict, _nulls_of(style)
        )
    if keep:
        cached[key] = style.decimal, found
    dtype = np.float64 if kind == "float" else np.int64
    return np.frombuffer(found[0], dtype), np.frombuffer(found[1], bool), arrays.integers(found[2])


@cache
def _nulls_of(style: Style) -> tuple[Numbers, pa.Buffer]:
    return arrays.buffers_of(arrays.binary_from([null.encode() for null in style.nulls]))


def renumbered(bad: dict[int, str], indices: Numbers) -> dict[int, str]:
    """Change the keys of `bad` from positions in a subset to the `indices` of that subset."""
    return {int(indices[number]): reason for number, reason in bad.items()}


def parse_each(
    texts: pa.Array, which: Numbers, parse: Callable[[str], float | None], values: Numbers, valid: Mask
) -> dict[int, str]:
    """Parse the texts at the indices `which` into `values` and `valid`. Return the reasons of bad cells."""
    bad = {}
    for index, cell in zip(which.tolist(), arrays.take(texts, which).to_pylist(), strict=True):
        text = cell.decode(errors="replace")
        try:
            value = parse(text)
        except BadValueError as error:
            bad[index] = f"{text!r:.80} {error}"
        else:
            values[index], valid[index] = 0 if value is None else value, value is not None
    return bad


def distinct_cells(cells: pa.Array) -> tuple[pa.Array, Numbers]:
    """Return the distinct cells, and each cell's index among them."""
    coded = cells.dictionary_encode()
    return coded.dictionary, arrays.to_numpy(coded.indices, np.int32)


def spread(bad: dict[int, str], codes: Numbers, cells: Numbers | None = None) -> dict[int, str]:
    """Turn reasons by distinct value into reasons by cell.

    `codes` has each cell's index among the distinct values. If given, `cells` has the number of each cell.
    """
    hits = np.flatnonzero(np.isin(codes, list(bad))) if bad else codes[:0]
    owners = hits if cells is None else cells[hits]
    return dict(zip(owners.tolist(), map(bad.__getitem__, codes[hits].tolist()), strict=True))


def parse_distinct(cells: pa.Array, parse: Callable[[str], int | None]) -> Parsed:
    """Parse cells to int64 with one call of `parse` for each distinct cell."""
    texts, codes = distinct_cells(cells)
    values, valid = np.zeros(len(texts), np.int64), np.zeros(len(texts), bool)
    bad = parse_each(texts, np.arange(len(texts)), parse, values, valid)
    return Parsed(arrays.to_arrow(values.take(codes), valid.take(codes)), spread(bad, codes))


def as_text(cells: pa.Array, valid: Mask | None = None) -> pa.Array:
    """The cells as large_string, null where `valid` is false."""
    return arrays.with_valid(cells, valid).view(pa.large_string())


def matching(texts: pa.Array, pattern: str) -> Mask:
    """Which texts hold a match of a regular expression, in RE2's syntax."""
    return arrays.to_numpy(pc.match_substring_regex(texts, pattern), bool)


def holding(cells: pa.Array, characters: bytes) -> Mask:
    """Which cells contain any of these bytes."""
    data, offsets = np.frombuffer(arrays.bytes_of(cells), np.uint8), arrays.offsets_of(cells)
    found = np.zeros(len(cells), bool)
    for character in characters:
        if (hits := data == character).any():
            found[offsets.searchsorted(np.flatnonzero(hits) + offsets[0], "right") - 1] = True
    return found


def null_cells(trimmed: pa.Array, style: Style) -> Mask:
    """Which of the trimmed texts are null values, such as `NA`."""
    nulls = [null.encode() for null in style.nulls]
    short = np.flatnonzero(np.diff(arrays.offsets_of(trimmed)) <= max(map(len, nulls)))
    found = np.zeros(len(trimmed), bool)
    lower = pc.utf8_lower(arrays.take(trimmed, short))
    found[short] = arrays.to_numpy(pc.is_in(lower, value_set=as_text(arrays.binary_from(nulls))), bool)
    return found


def cast_in_slices(cells: pa.Array, tried: Mask, to: pa.DataType, values: Numbers) -> Mask:
    """Let Arrow parse the `tried` cells into `values`. Return a mask of the cells that it parsed.

    One bad cell fails a whole cast, so the cells are cast in slices.
    """
    texts, done = as_text(cells, None if tried.all() else tried), tried.copy()
    for start in range(0, len(cells), _SLICE):
        try:
            values[start : start + _SLICE] = arrays.to_numpy(
                texts.slice(start, _SLICE).cast(to), values.dtype
            )
        except pa.ArrowInvalid:
            done[start : start + _SLICE] = False
    return done


_SLICE = 4096
