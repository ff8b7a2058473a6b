"""The synthetic tables. Each takes a seeded generator and returns a function that makes its cells."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

Cells = Callable[[int, int], list[list[str]]]  # (first row, row count) -> columns of text


@dataclass(frozen=True)
class Table:
    cells: Callable[[np.random.Generator], Cells] | None  # None if the workload writes its own lines
    file_type: str
    types: dict[str, str]
    rows_at_once: int = 20_000
    multiline: bool = False
    keys: dict[str, dict[str, object]] = field(default_factory=dict)  # of some columns, beyond their type


def _ids(first: int, rows: int) -> list[str]:
    return [str(i) for i in range(first, first + rows)]


def _labels(rng: np.random.Generator, classes: int, rows: int) -> list[str]:
    return rng.integers(0, classes, rows).astype(str).tolist()


def _counts(rng: np.random.Generator, scale: float, rows: int) -> list[str]:
    return rng.lognormal(scale, 1.5, rows).astype(int).astype(str).tolist()


def _measurements(rng: np.random.Generator, rows: int) -> list[str]:
    return [f"{x:.6f}" for x in rng.normal(size=rows).tolist()]


def _zipf(size: int) -> np.ndarray:
    weights = 1 / np.arange(1, size + 1)
    return weights / weights.sum()


def _words(rng: np.random.Generator) -> np.ndarray:
    letters = list("etaoinshrdlcumwfgypbvkjxqz")
    lengths = 2 + (np.log2(np.arange(2, 30_002)) * 0.45).astype(int) + rng.integers(0, 3, 30_000)
    return np.array(["".join(rng.choice(letters, n, p=_zipf(26))) for n in lengths], dtype=object)


def _sentences(rng: np.random.Generator, words: np.ndarray, rows: int, least: int, most: int) -> list[str]:
    ends = np.cumsum(rng.integers(least, most, rows)).tolist()
    drawn = rng.choice(words, ends[-1], p=_zipf(len(words))).tolist()
    return [" ".join(drawn[start:end]) for start, end in pairwise([0, *ends])]


def pairs(rng: np.random.Generator) -> Cells:
    """Sentence pairs with a label, as in NLI corpora."""
    words = _words(rng)
    return lambda first, rows: [
        _ids(first, rows),
        _sentences(rng, words, rows, 8, 40),
        _sentences(rng, words, rows, 5, 20),
        _labels(rng, 3, rows),
    ]


def clicks(rng: np.random.Generator) -> Cells:
    """13 counters and 26 hashed categories, as in click logs."""
    sizes = (10 ** rng.uniform(0.5, 5, 26)).astype(int)
    hashes = [np.array([f"{v:08x}" for v in rng.integers(0, 2**32, n)], dtype=object) for n in sizes]
    return lambda first, rows: [
        _labels(rng, 2, rows),
        *(_counts(rng, 1 + i / 3, rows) for i in range(13)),
        *(values[(rng.zipf(1.2, rows) - 1) % len(values)].tolist() for values in hashes),
    ]


def floats(rng: np.random.Generator) -> Cells:
    """28 measurements and a label, as in physics tables."""
    return lambda first, rows: [_labels(rng, 2, rows), *(_measurements(rng, rows) for _ in range(28))]


def quoted(rng: np.random.Generator) -> Cells:
    """Reviews in quoted cells, with commas, doubled quotes and line breaks."""
    words = _words(rng)
    words[3::11] += ","
    words[5::23] += ".\n"
    words[20::101] = '""' + words[20::101] + '""'
    return lambda first, rows: [
        _ids(first, rows),
        [f'"{text}"' for text in _sentences(rng, words, rows, 20, 120)],
        _labels(rng, 5, rows),
    ]


def tokens(rng: np.random.Generator) -> Cells:
    """Lists of 16 to 127 token ids."""
    vocabulary = rng.permutation(30_000).astype(str).astype(object)
    return lambda first, rows: [
        _ids(first, rows),
        _sentences(rng, vocabulary, rows, 16, 128),
        _labels(rng, 3, rows),
    ]


def wide(rng: np.random.Generator) -> Cells:
    """2,000 columns, half of them measurements and half counters."""
    return lambda first, rows: [
        *(_measurements(rng, rows) for _ in range(1000)),
        *(_counts(rng, 1 + i % 5, rows) for i in range(1000)),
    ]


def very_wide(rng: np.random.Generator) -> Cells:
    """3,000 columns, measurements and counters in turn, with one cell in fifty empty."""

    def column(number: int, rows: int) -> list[str]:
        cells = _counts(rng, 1 + number % 5, rows) if number % 2 else _measurements(rng, rows)
        return np.where(rng.random(rows) < 0.02, "", cells).tolist()

    return lambda first, rows: [column(number, rows) for number in range(3000)]


def _numbered(prefix: str, count: int, kind: str) -> dict[str, str]:
    return {f"{prefix}{i}": kind for i in range(count)}


TABLES = {
    "pairs": Table(pairs, "tsv", {"id": "int", "a": "str", "b": "str", "label": "int"}),
    "clicks": Table(clicks, "tsv", {"label": "int"} | _numbered("i", 13, "int") | _numbered("c", 26, "str")),
    "floats": Table(floats, "csv", {"label": "int"} | _numbered("f", 28, "float")),
    "quoted": Table(quoted, "csv", {"id": "int", "text": "str", "stars": "int"}, multiline=True),
    "tokens": Table(tokens, "tsv", {"id": "int", "tokens": "int_list", "label": "int"}),
    "wide": Table(wide, "csv", _numbered("f", 1000, "float") | _numbered("i", 1000, "int"), rows_at_once=500),
}
