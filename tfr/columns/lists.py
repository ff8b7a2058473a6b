"""Split cells into items: `[1, 2]`, or values with a separator between them."""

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
from tfr.columns.base import as_text, holding, matching

_LISTS = pa.large_list(pa.large_string())
_PYTHON_TEXT = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_PYTHON_LIST = re.compile(rf"\[\s*(?:(?:{_PYTHON_TEXT})(?:\s*,\s*|\s+|(?=\])))*+\]")
_STARTS_AS_LITERAL = r"""^[\[({]("[^"]*"|'[^']*'),"""
Splitter = Callable[[pa.Array], pa.Array]


def split_items(
    texts: pa.Array, trimmed: pa.Array, valid: Mask, separator: str | None, of_text: bool
) -> tuple[Numbers, pa.Array, dict[int, str]]:
    """Split the `valid` cells. Return the offsets, the items, and the reasons of malformed cells."""
    bracketed = valid & _mask(pc.starts_with(trimmed, "[")) & _mask(pc.ends_with(trimmed, "]"))
    inner = pc.ascii_trim_whitespace(_strip_ends(trimmed, 1)) if bracketed.any() else trimmed
    filled = bracketed & (np.diff(arrays.offsets_of(inner)) > 0)

    def separated(texts: pa.Array) -> pa.Array:
        if separator:
            return pc.split_pattern(texts, separator)
        return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(texts))

    bad: dict[int, str] = {}
    forms: list[tuple[Mask, pa.Array, Splitter]]
    if of_text:
        forms, literal = _text_forms(trimmed, filled, separator or ",", bad)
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
    return *_split(len(texts), forms), bad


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
    """Return the splitters for JSON and Python lists of strings, and a mask of the cells that are such lists.

    Other cells in brackets, such as `[CLS] hello [SEP]`, are treated as separated values.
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
            with warnings.catch_warnings(action="ignore"):  # about unknown escape sequences
                items = [ast.literal_eval(item) for item in re.findall(_PYTHON_TEXT, text)]
        return [item.encode() for item in items]
    except (ValueError, SyntaxError, AttributeError, RecursionError):
        return None


def _split(count: int, forms: list[tuple[Mask, pa.Array, Splitter]]) -> tuple[Numbers, pa.Array]:
    """Return the offsets and items of all cells, using the splitter of each cell's form."""
    parts = [arrays.lists(np.zeros(2, np.int64), as_text(arrays.binary_from([])))]
    order = np.zeros(count, np.int64)
    for chosen, texts, split in forms:
        if len(which := np.flatnonzero(chosen)):
            order[which] = np.arange(len(which)) + sum(map(len, parts))
            parts.append(split(texts if len(which) == count else arrays.take(texts, which)).cast(_LISTS))
    whole = len(parts) == 2 and len(parts[1]) == count
    lists = parts[1] if whole else arrays.take(pa.concat_arrays(parts), order)
    return arrays.offsets_of(lists), lists.values.view(pa.large_binary())
