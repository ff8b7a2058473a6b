"""Look up texts among millions of entries, in arrays that are quick to send to a worker."""

from collections.abc import Iterable
from itertools import count

import numpy as np
import pyarrow as pa
import xxhash

from tfr import arrays
from tfr.arrays import Numbers, mix, pc

MAX_ENTRIES, MAX_ENTRY_BYTES = 20_000_000, 1 << 30  # in one vocabulary

_LAST_BYTES = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)


class Vocabulary:
    """Distinct texts, each with its place as its index.

    Arrow's `index_in` builds its table anew for each call, and a dict takes four times the memory.
    """

    def __init__(self, entries: pa.Array, unknown: str | None = None) -> None:
        self.entries = entries  # large_binary
        self.unknown = unknown  # the entry that all other texts become
        for self._seed in count():  # until no two entries share a hash
            hashes = np.concatenate([_hashes(part, self._seed) for part in _in_parts(entries)])
            self._order = hashes.argsort().astype(np.int32)
            self._hashes = hashes.take(self._order)
            if (self._hashes[1:] != self._hashes[:-1]).all():
                break
            assert self._seed < 8, "the entries are not distinct"

    @classmethod
    def of(cls, entries: Iterable[str], unknown: str | None) -> "Vocabulary":
        return cls(arrays.binary_from([entry.encode() for entry in entries]), unknown)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def digest(self) -> str:
        digest = xxhash.xxh3_128(np.diff(arrays.offsets_of(self.entries)).data)
        digest.update(arrays.bytes_of(self.entries))
        return digest.hexdigest()

    def find(self, texts: pa.Array) -> Numbers:
        """The index of each text, or -1."""
        indices = np.full(len(texts), -1)
        if not (len(self) and len(texts)):
            return indices
        hashes = _hashes(texts, self._seed)
        order = hashes.argsort()  # in rising order, most steps of a search stay in the cache
        indices[order] = self._order.take(self._hashes.searchsorted(hashes.take(order)), mode="clip")
        same = arrays.to_numpy(pc.equal(arrays.take(self.entries, indices), texts), bool)
        return np.where(same, indices, -1)

    def index(self, text: str) -> int:
        """The index of one text, or -1."""
        return int(self.find(arrays.binary_from([text.encode()]))[0])


def _in_parts(texts: pa.Array) -> list[pa.Array]:
    return [texts[part] for part in arrays.slices_within(np.diff(arrays.offsets_of(texts)) + 8, 1 << 19)] or [
        texts
    ]


def _hashes(texts: pa.Array, seed: int) -> Numbers:
    """A 64-bit hash of each text: the sum of its mixed words of eight bytes."""
    offsets, data = arrays.offsets_of(texts), bytes(arrays.bytes_of(texts)) + bytes(8)
    lengths = np.diff(offsets)
    words = lengths // 8 + 1
    firsts = arrays.offsets_from(words)
    steps = np.arange(firsts[-1]) - np.repeat(firsts[:-1], words)
    at_each_byte: Numbers = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    values = at_each_byte[np.repeat(offsets[:-1] - offsets[0], words) + 8 * steps]
    # The last word has a byte to spare, which says how many of the others count.
    lasts, used = firsts[1:] - 1, lengths % 8
    values[lasts] = values.take(lasts) & _LAST_BYTES.take(used) | used.view(np.uint64) << 56
    salts = mix(np.arange(words.max(initial=0), dtype=np.uint64) + (seed << 32 | 1))
    return np.add.reduceat(mix(values ^ salts.take(steps)), firsts[:-1])
