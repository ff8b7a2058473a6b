"""`pack`: put the documents of many rows into records of one length.

A *document* is one row's tokens, and a *segment* is the part of it that lies in one record. With `length` 4
and the documents AAA, BBB and C:

    concat   AAAB BBC_   cuts a document wherever a record is full
    whole    AAA_ BBBC   keeps documents whole, and chooses those that fit together
"""

import math
from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.batch import Batch, Features, Tally
from tfr.columns.packing import POSITIONS, SEGMENTS, Packing
from tfr.features import TokenCounts

# `whole` chooses among documents with about this many tokens. Changing these would change the records.
_CHOICE_TOKENS, _CHOICE_RECORDS = 1 << 21, 256
_BLOCK_TOKENS = 1 << 16  # the arrays of a block of records stay in the processor's cache
# The last record of each bundle is not full, so bundles are large, and larger for a large `length`.
_BUNDLE_BYTES, _BUNDLE_BYTES_PER_TOKEN = 4 << 20, 1024


class Pack:
    """The `Stage` of the key `pack`."""

    name: Literal["pack"] = "pack"
    empty_error = "No row has a token, so there is nothing to pack. Check the column's `source`."

    def __init__(self, packing: Packing) -> None:
        self._packing = packing
        self.bundle_bytes = max(_BUNDLE_BYTES, _BUNDLE_BYTES_PER_TOKEN * packing.length)

    def start(self) -> "Packer":
        return Packer(self._packing)

    def forecast(self, tokens: int, records: int) -> int:
        # A sample has far more padding than a bundle.
        return math.ceil(tokens / self._packing.length) if self._packing.method == "concat" else records

    def check(self, tally: Tally, records: int) -> None:
        tokens = tally.tokens[self._packing.column]
        if tokens.real + tokens.padding != records * self._packing.length:
            raise RuntimeError(f"{records} records were written, for these tokens: {tokens}")


class Segments(NamedTuple):
    """The pieces of documents in some records, in order."""

    starts: Numbers  # offsets into the buffered tokens
    lengths: Numbers
    offsets: Numbers  # the first segment of each record, followed by the number of segments


class Packer:
    """The `Processor` that packs the documents of one split of one bundle."""

    def __init__(self, packing: Packing) -> None:
        self._packing, self._length = packing, packing.length
        self._lengths: list[Numbers] = []
        self._parts: dict[str, list[Numbers]] = {}  # the ids, and any masks
        self._tokens = 0

    def add(self, batch: Batch) -> Iterator[Batch]:
        offsets = arrays.offsets_of(batch.features[0].values)
        starts, lengths = offsets[:-1][batch.kept], np.diff(offsets)[batch.kept]
        for (part,), lists, _ in batch.features:
            values = arrays.numbers_of(lists.values)
            self._parts.setdefault(part, []).append(arrays.join_ranges(values, starts, lengths))
        self._lengths.append(lengths[lengths > 0])
        self._tokens += int(lengths.sum())
        if self._packing.method == "concat":
            if self._tokens >= max(self._length, _BLOCK_TOKENS):
                yield from self._pack(self._tokens - self._tokens % self._length)
            return
        while self._tokens >= (choice := max(_CHOICE_TOKENS, _CHOICE_RECORDS * self._length)):
            ends = np.concatenate(self._lengths).cumsum()
            yield from self._pack(int(ends[ends.searchsorted(choice)]))

    def finish(self) -> Iterator[Batch]:
        return self._pack(self._tokens) if self._tokens else iter(())

    def _pack(self, tokens: int) -> Iterator[Batch]:
        """Make records from the first `tokens` buffered tokens, and keep the rest."""
        ends = np.concatenate(self._lengths).cumsum()
        done = np.append(ends[ends < tokens], tokens)
        segments = (_cut if self._packing.method == "concat" else _fitted)(done, self._length)
        sources = {}
        for part, buffer in self._parts.items():
            filler = np.full(self._length, self._packing.pads.get(part, 0), buffer[0].dtype)
            sources[part] = np.concatenate([*buffer, filler])
            buffer[:] = [sources[part][tokens : self._tokens].copy()]
        self._lengths = [np.diff(ends[ends > tokens], prepend=tokens)]
        self._tokens -= tokens
        step = max(_BLOCK_TOKENS // self._length, 1)
        for first in range(0, len(segments.offsets) - 1, step):
            offsets = segments.offsets[first : first + step + 1]
            block = slice(offsets[0], offsets[-1])
            yield self._records(
                sources, Segments(segments.starts[block], segments.lengths[block], offsets - block.start)
            )

    def _records(self, sources: dict[str, Numbers], segments: Segments) -> Batch:
        """Lay out some records, each with its padding as a last segment."""
        length, (starts, lengths, offsets) = self._length, segments
        padding = length - np.add.reduceat(lengths, offsets[:-1])
        numbers = np.arange(1, len(starts) + 1) - np.repeat(offsets[:-1], np.diff(offsets))

        def padded(values: Numbers, last: Numbers | int) -> Numbers:
            return np.insert(values, offsets[1:], last)

        spans = padded(lengths, padding)
        features = []
        for part, name in self._packing.features.items():
            if part == SEGMENTS:
                values = np.repeat(padded(numbers, 0), spans)
            elif part == POSITIONS:
                steps = np.append(np.arange(length), np.zeros(length, np.int64))
                values = arrays.join_ranges(steps, padded(np.zeros_like(starts), length), spans)
            else:
                values = arrays.join_ranges(sources[part], padded(starts, len(sources[part]) - length), spans)
            lists: pa.Array = arrays.lists(np.arange(len(offsets)) * length, arrays.to_arrow(values))
            features.append(Features((name,), lists))
        tally = Tally(tokens={self._packing.column: TokenCounts(padding=int(padding.sum()))})
        return Batch(features, np.ones(len(padding), bool), tally, [], [])


def _cut(ends: Numbers, length: int) -> Segments:
    """Cut documents, given where each ends, wherever a record is full."""
    edges = np.append(np.arange(0, ends[-1], length), ends[-1])
    bounds = np.union1d(edges, ends)
    return Segments(bounds[:-1], np.diff(bounds), bounds.searchsorted(edges))


def _fitted(ends: Numbers, length: int) -> Segments:
    """Fit whole documents into records, given where each ends."""
    lengths = np.diff(ends, prepend=0)
    records = _first_fit_decreasing(lengths, length)
    # Order the records by their first documents. Otherwise all long documents would come first.
    firsts = np.full(records.max() + 1, len(records))
    np.minimum.at(firsts, records, np.arange(len(records)))
    order = firsts.take(records).argsort(kind="stable")
    offsets = arrays.offsets_from(np.bincount(records).take(firsts.argsort()))
    return Segments((ends - lengths).take(order), lengths.take(order), offsets)


def _first_fit_decreasing(lengths: Numbers, length: int) -> Numbers:
    """Return the record number of each document. Each record takes the longest that fits, until none does.

    A mix of lengths is repeated for as many records as its documents last, so the loop runs once per mix
    and not once per row.
    """
    order = lengths.argsort(kind="stable")
    distinct, firsts, counts = (array.tolist() for array in np.unique(lengths.take(order), True, False, True))
    nexts, left = dict(zip(distinct, firsts, strict=True)), dict(zip(distinct, counts, strict=True))
    records, made = np.empty(len(lengths), np.int64), 0
    while distinct:
        mix, room, below = {}, length, len(distinct)
        while below := bisect_right(distinct, room, hi=below):
            size = distinct[below := below - 1]
            mix[size] = min(left[size], room // size)
            room -= mix[size] * size
        times = min(left[size] // count for size, count in mix.items())
        for size, count in mix.items():
            taken = slice(nexts[size], nexts[size] + count * times)
            records[order[taken]] = made if times == 1 else np.arange(made, made + times).repeat(count)
            nexts[size], left[size] = taken.stop, left[size] - count * times
            if not left[size]:
                del distinct[bisect_right(distinct, size) - 1]
        made += times
    return records
