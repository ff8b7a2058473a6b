"""Parse cells as lists: `[1, 2]`, or values with a separator between them."""

import ast
import json
import re
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers, pc
from tfr.batch import Change
from tfr.columns.base import Parsed, Style, as_text, matching, null_cells
from tfr.columns.categories import KnownCategory, are_entries, parse_categories
from tfr.columns.numbers import holding, parse_floats, parse_ints
from tfr.metadata.model import Column

# Inside a list, a comma is never part of a number, and an item can't be left out.
ITEM_STYLE = Style(thousands="", nulls=frozenset([""]))
_LISTS = pa.large_list(pa.large_string())
_PYTHON_TEXT = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_PYTHON_LIST = re.compile(rf"\[\s*(?:(?:{_PYTHON_TEXT})(?:\s*,\s*|\s+|(?=\])))*+\]")
_STARTS_AS_LITERAL = r"""^[\[({]("[^"]*"|'[^']*'),"""
Splitter = Callable[[pa.Array], pa.Array]


def parse_lists(cells: pa.Array, style: Style, column: Column) -> Parsed:
    texts = as_text(cells)
    trimmed = pc.ascii_trim_whitespace(texts)
    valid = ~null_cells(trimmed, style)
    if column.feature_type == "category_list" and len(nulls := np.flatnonzero(~valid)):
        valid[nulls] = are_entries(arrays.take(trimmed, nulls).view(pa.large_binary()), style, column)
    bracketed = valid & _mask(pc.starts_with(trimmed, "[")) & _mask(pc.ends_with(trimmed, "]"))
    inner = pc.ascii_trim_whitespace(_strip_ends(trimmed, 1)) if bracketed.any() else trimmed
    filled = bracketed & (np.diff(arrays.offsets_of(inner)) > 0)

    def separated(texts: pa.Array) -> pa.Array:
        if column.separator:
            return pc.split_pattern(texts, column.separator)
        return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(texts))

    bad: dict[int, str] = {}
    forms: list[tuple[Mask, pa.Array, Splitter]]
    if column.feature_type in ("str_list", "category_list"):
        forms, literal = _text_forms(trimmed, filled, column.separator or ",", bad)
        unclosed = valid & ~bracketed & matching(trimmed, _STARTS_AS_LITERAL)
        bad |= {cell: _not_a_list(trimmed[cell].as_py()) for cell in np.flatnonzero(unclosed).tolist()}
        forms.append((valid & ~bracketed | filled & ~literal, texts, separated))
    else:
        commas = filled & holding(inner, b",")
        forms = [
            (commas, inner, _split_at_commas),
            (filled & ~commas, inner, separated),
            (valid & ~bracketed, trimmed, separated),
        ]
    offsets, items = _split(len(cells), forms)
    return gather_lists(offsets, items, partial(parse_items, column=column), valid, column, bad)


def gather_lists(
    offsets: Numbers,
    items: pa.Array,
    parse: Callable[[pa.Array], Parsed],
    valid: Mask,
    column: Column,
    bad: dict[int, str],
    gap: str = "an item is empty",
) -> Parsed:
    """Parse items, and make lists of them. A list is bad if an item is, or if it doesn't fit `length`."""
    changed: dict[Change, Numbers] = {}
    if column.truncate and column.length:  # first, so that a dropped item has no say
        changed["truncated"] = np.flatnonzero(np.diff(offsets) > column.length)
        lengths = np.minimum(np.diff(offsets), column.length)
        starts = offsets[1:] - lengths if column.truncate == "start" else offsets[:-1]
        offsets, items = (
            arrays.offsets_from(lengths),
            arrays.take(items, arrays.range_indices(starts, lengths)),
        )
    parsed = parse(items)
    failed = np.flatnonzero(~arrays.valid_of(parsed.values))
    owners, inexact = (offsets.searchsorted(which, "right") - 1 for which in (failed, parsed.inexact))
    unseen: dict[int, str] = {}  # the last reason to give, since `fit` counts no item of a bad list
    is_fitted = isinstance(column, KnownCategory) and not column.values
    for item, owner in zip(failed.tolist(), owners.tolist(), strict=True):
        reason = f"in the list, {parsed.bad.get(item, gap)}"
        (unseen if is_fitted and item in parsed.bad else bad).setdefault(owner, reason)
    changed |= {change: offsets.searchsorted(own, "right") - 1 for change, own in parsed.changed.items()}
    values = parsed.values
    if column.length:
        offsets, values = _fit_length(offsets, values, valid, column, bad)
    bad = unseen | bad
    valid[list(bad)] = False
    return Parsed(arrays.lists(offsets, values, valid), bad, inexact, changed=changed)


def parse_items(items: pa.Array, column: Column) -> Parsed:
    if column.feature_type == "str_list":
        return Parsed(items, {})
    if column.feature_type == "category_list":
        return parse_categories(items, ITEM_STYLE, column)
    return (parse_ints if column.feature_type == "int_list" else parse_floats)(items, ITEM_STYLE)


def parse_pad(column: Column) -> Parsed:
    if column.feature_type == "category_list":
        if not isinstance(column, KnownCategory):
            return Parsed(arrays.binary_from([b""]), {})  # `fit` counts no empty text
        index = column.vocabulary.index(str(column.pad)) if column.pad_index is None else column.pad_index
        return Parsed(arrays.to_arrow(np.array([index])), {})
    return parse_items(arrays.binary_from([str(column.pad).encode()]), column)


def _mask(array: pa.Array) -> Mask:
    return arrays.to_numpy(array, bool)


def _strip_ends(texts: pa.Array, count: int) -> pa.Array:
    return as_text(pc.binary_slice(texts.view(pa.large_binary()), count, -count))


def _split_at_commas(texts: pa.Array) -> pa.Array:
    lists = pc.split_pattern(texts, ",").cast(_LISTS)
    return arrays.lists(arrays.offsets_of(lists), pc.ascii_trim_whitespace(lists.values))


def _split_quoted(texts: pa.Array, quote: str) -> pa.Array:
    return pc.split_pattern(_strip_ends(texts, 2), f"{quote}, {quote}")


def _text_forms(
    trimmed: pa.Array, filled: Mask, separator: str, bad: dict[int, str]
) -> tuple[list[tuple[Mask, pa.Array, Splitter]], Mask]:
    """The ways to split JSON and Python lists of text, and which cells are such lists.

    Other cells in brackets, such as `[CLS] hello [SEP]`, are separated values.
    """
    forms: list[tuple[Mask, pa.Array, Splitter]] = []
    literal = np.zeros(len(trimmed), bool)
    for quote in "\"'" if filled.any() else "":
        item = f"{quote}[^{quote}\\\\]*{quote}"
        simple = filled & matching(trimmed, rf"^\[{item}(, {item})*\]$")
        forms.append((simple, trimmed, partial(_split_quoted, quote=quote)))
        literal |= simple

    others = np.flatnonzero(filled & ~literal)
    found: list[list[bytes]] = []
    complex_ = np.zeros(len(trimmed), bool)
    for index, text in zip(others.tolist(), arrays.take(trimmed, others).to_pylist(), strict=True):
        if (items := _literal_items(text)) is not None:
            found.append(items)
            complex_[index] = True
        elif text[1:].lstrip()[0] in "\"'[" or (separator in text and "]" not in text[:-1]):
            bad[index] = _not_a_list(text)
    lengths = np.fromiter(map(len, found), np.int64, len(found))
    flat = as_text(arrays.binary_from([item for items in found for item in items]))
    forms.append((complex_, trimmed, lambda _: arrays.lists(arrays.offsets_from(lengths), flat)))
    return forms, literal | complex_


def _not_a_list(text: str) -> str:
    return f'{text!r:.80} is not a list of quoted texts, such as ["a", "b"]'


def _literal_items(text: str) -> list[bytes] | None:
    """The items of a list as JSON, Python or NumPy prints it."""
    try:
        try:
            items = json.loads(text, parse_int=str, parse_float=str, strict=False)
        except ValueError:
            if not _PYTHON_LIST.fullmatch(text):
                return None
            with warnings.catch_warnings(action="ignore"):  # of escapes that Python doesn't know
                items = [ast.literal_eval(item) for item in re.findall(_PYTHON_TEXT, text)]
        return [item.encode() for item in items]
    except (ValueError, SyntaxError, AttributeError, RecursionError):
        return None


def _split(count: int, forms: list[tuple[Mask, pa.Array, Splitter]]) -> tuple[Numbers, pa.Array]:
    """The offsets and items of all cells, each split in the way its form needs."""
    parts = [arrays.lists(np.zeros(2, np.int64), as_text(arrays.binary_from([])))]
    places = np.zeros(count, np.int64)
    for chosen, texts, split in forms:
        if len(which := np.flatnonzero(chosen)):
            places[which] = np.arange(len(which)) + sum(map(len, parts))
            parts.append(split(texts if len(which) == count else arrays.take(texts, which)).cast(_LISTS))
    whole = len(parts) == 2 and len(parts[1]) == count
    lists = parts[1] if whole else arrays.take(pa.concat_arrays(parts), places)
    return arrays.offsets_of(lists), lists.values.view(pa.large_binary())


def _fit_length(
    offsets: Numbers, items: pa.Array, valid: Mask, column: Column, bad: dict[int, str]
) -> tuple[Numbers, pa.Array]:
    """Pad short lists. A long one is a bad row, since only `truncate` may lose values."""
    length, lengths = column.length or 0, np.diff(offsets)
    misfits = (lengths != length) if column.pad is None else (lengths > length)
    for cell in np.flatnonzero(valid & misfits).tolist():
        remedy = " (`pad` would fill it)" if lengths[cell] < length else " (`truncate` would cut it)"
        bad.setdefault(cell, f"the list has {lengths[cell]} values, and `length` is {length}{remedy}")
    if column.pad is None:
        return offsets, items
    steps = np.arange(length)
    layout = np.where(steps < lengths[:, None], offsets[:-1, None] + steps, len(items))
    padded = arrays.take(pa.concat_arrays([items, parse_pad(column).values]), layout)
    return np.arange(len(offsets)) * length, padded
