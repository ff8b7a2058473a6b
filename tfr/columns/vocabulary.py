"""Hash tables of texts, for lookups and duplicates. Arrow's are slower, and are rebuilt for each call."""

from collections.abc import Iterable
from functools import cached_property
from itertools import count, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from tfr import arrays, native
from tfr.arrays import Numbers

MAX_ENTRIES, MAX_ENTRY_BYTES = 20_000_000, 1 << 30  # in one vocabulary


class Vocabulary:
    """A list of distinct texts, with a fast lookup of their indices. Each process builds its own table."""

    def __init__(self, entries: pa.Array, unknown: str | None = None) -> None:
        self.entries = entries  # large_binary
        self.unknown = unknown  # the entry that all other texts become

    @classmethod
    def of(cls, entries: Iterable[str], unknown: str | None) -> "Vocabulary":
        return cls(arrays.binary_from([entry.encode() for entry in entries]), unknown)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.entries, self.unknown)

    def with_entries(self, more: Iterable[str], unknown: str | None) -> "Vocabulary":
        """Append the entries of `more` that are new. Existing indices stay the same."""
        lacking = [entry.encode() for entry in more if self.index(entry) < 0]
        entries = pa.concat_arrays([self.entries, arrays.binary_from(lacking)]) if lacking else self.entries
        return Vocabulary(entries, unknown or self.unknown)

    @property
    def digest(self) -> str:
        digest = xxhash.xxh3_128(np.diff(arrays.offsets_of(self.entries)).data)
        digest.update(arrays.bytes_of(self.entries))
        return digest.hexdigest()

    def find(self, texts: pa.Array) -> Numbers:
        """The index of each text, or -1."""
        if not native.kernel:
            return np.fromiter(map(self._indices.get, arrays.each(texts), repeat(-1)), np.int64, len(texts))
        return arrays.integers(native.kernel.find_texts(*self._table, arrays.buffers_of(texts))[0])

    def index(self, text: str) -> int:
        """The index of one text, or -1."""
        if not native.kernel:
            return self._indices.get(text.encode(), -1)
        texts = np.array([0, len(data := text.encode())], np.int64), data
        return int(arrays.integers(native.kernel.find_texts(*self._table, texts)[0])[0])

    @cached_property
    def _indices(self) -> dict[bytes, int]:
        return dict(zip(arrays.each(self.entries), count()))

    @cached_property
    def _table(self) -> tuple[Any, Any]:
        assert native.kernel
        return (entries := arrays.buffers_of(self.entries)), native.kernel.index_texts(entries)[0]


def first_occurrences(texts: pa.Array) -> Numbers:
    """For each text, the index of the first text that equals it."""
    if native.kernel:
        return arrays.integers(native.kernel.index_texts(arrays.buffers_of(texts))[1])
    firsts: dict[bytes, int] = {}
    return np.fromiter(map(firsts.setdefault, arrays.each(texts), count()), np.int64, len(texts))
