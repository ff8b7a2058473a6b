"""Read a host slice epoch after epoch, in a fixed order, starting at any row."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
from msgspec.structs import replace

from tfr import arrays
from tfr.arrays import Numbers
from tfr.execution.threads import Prefetcher
from tfr.readers.mixture import ENDLESS
from tfr.readers.ranges import ShardRange, read_range
from tfr.readers.training.host_slices import Corpus, ShardRows
from tfr.readers.training.progress import Piece
from tfr.readers.training.state import ALL_MEMORY, Mark, Settings, digest
from tfr.readers.windows import Bookmark, block_bytes, read_windows, shards_mixed_at_once
from tfr.records.block import RecordBlock

# Where a shuffle's windows end depends on the records. So a host slice is read in shard groups that are
# shuffled separately, and to find a row only its group is read again. Saved states rely on this size, which
# counts stored bytes.
SHARD_GROUP_BYTES = 256 << 20
_CACHED_BYTES = 1 << 20  # a dataset up to this size stays in memory, as a mixture may repeat it very often

Marked = tuple[Mark | None, list[RecordBlock]]  # the mark is None if row counts alone locate the records


def read_pieces(
    corpus: Corpus, pieces: Iterable[Piece], settings: Settings, mark: Mark | None
) -> Iterator[Marked]:
    """Yield the records of `pieces`, in blocks of about the size to decode at once."""
    readers = (_Reader(corpus, piece, settings) for piece in pieces)
    for reader, start, blocks in Prefetcher(chain.from_iterable(reader.windows(mark) for reader in readers)):
        wanted = slice(max(reader.rows.start - start.row, 0), reader.rows.stop - start.row)
        if settings.shuffle:
            [window] = blocks
            order = reader.permutation(len(window), start.epoch, start.window, group=start.round)[wanted]
            budget = int(block_bytes(window.size, len(window)) * reader.fraction)
            for rows in arrays.slices_within(np.diff(window.offsets)[order], budget):
                yield start, [window.take(order[rows])]
        else:
            is_whole = not wanted.start and wanted.stop >= sum(map(len, blocks))
            yield (
                None if corpus.is_counted else start,
                blocks if is_whole else [RecordBlock.joined(blocks)[wanted]],
            )


class _Reader:
    """Reads one piece of a stream."""

    def __init__(self, corpus: Corpus, piece: Piece, settings: Settings) -> None:
        self._access, self._stream, self._settings = corpus.access, piece.stream, settings
        self._layout = piece.stream.layout
        self._slices = corpus.host_slices(self._layout, settings.worker)
        self.rows, self.fraction = piece.rows, self._layout.memory / ALL_MEMORY
        self._is_cached = self._layout.is_mixed and corpus.size <= _CACHED_BYTES
        self._cache: dict[str, RecordBlock] = {}

    def windows(self, mark: Mark | None) -> Iterator[tuple["_Reader", Mark, list[RecordBlock]]]:
        """Yield each window that has rows of the piece, with the mark of its start."""
        start = self._start(mark)
        row, bookmark, first = start.row, start.bookmark, start.window
        for epoch, group, shards in self._shard_groups_from(start):
            ranges, mix = [shard.to_read for shard in shards], self._settings.shuffle
            windows = read_windows(self._read, ranges, bookmark, mix, fraction=self.fraction)
            for number, (before, window) in enumerate(windows, first):
                if row >= self.rows.stop:  # checked late, so that a shard's checksum is compared at its end
                    return
                if (end := row + sum(map(len, window))) > self.rows.start:
                    yield self, Mark(start.stream, row, epoch, group, number, before), window
                row = end
            if row >= self.rows.stop:
                return
            first, bookmark = 0, Bookmark()

    def permutation(self, size: int, *key: int, group: int = 0) -> Numbers:
        if size < 2:
            return np.arange(size)
        settings, layout = self._settings, self._layout
        extra = group, settings.worker[0], settings.set_epoch, ALL_MEMORY - layout.memory
        # The repr of these seeds is hashed. `extra` is left out if it is all 0, to keep older orders.
        seeds = [settings.seed, (self._stream.host, layout.hosts), (*key, extra) if any(extra) else key]
        # Unlike NumPy's newer generators, RandomState is promised to stay as it is.
        return np.random.RandomState(np.frombuffer(bytes.fromhex(digest(seeds)), "<u4")).permutation(size)

    def _shard_groups_from(self, start: Mark) -> Iterator[tuple[int, int, list[ShardRows]]]:
        for epoch in range(start.epoch, self._settings.epochs or ENDLESS):
            for group, shards in enumerate(self._shard_groups(epoch)):
                if shards and (epoch, group) >= (start.epoch, start.round):
                    yield epoch, group, shards

    def _shard_groups(self, epoch: int) -> list[list[ShardRows]]:
        shards = self._slices[self._stream.slice_in(epoch)]
        if not (self._settings.shuffle and shards):
            return [shards]
        shards = [shards[n] for n in self.permutation(len(shards), epoch)]
        limit = -(-len(shards) // shards_mixed_at_once(len(shards), self.fraction))
        count = min(limit, sum(rows.shard.size for rows in shards) // SHARD_GROUP_BYTES)
        count = 1 if self._layout.version == 1 else max(count, 1)
        return [shards[a:b] for a, b in pairwise(len(shards) * n // count for n in range(count + 1))]

    def _start(self, mark: Mark | None) -> Mark:
        """Return the nearest mark at or before the piece's first row."""
        stream, row = self._stream, self.rows.start
        start = Mark(digest([self._layout, stream.host]))
        if stream.rows:
            groups = self._shard_groups(epoch := stream.epoch_of(row))
            group, rest = _locate([sum(map(len, shards)) for shards in groups], row - stream.start_of(epoch))
            start = replace(start, row=row - rest, epoch=epoch, round=group)
            if rest and not self._settings.shuffle:
                index, rest = _locate(list(map(len, groups[0])), rest)
                cursor = index, groups[0][index].rows.start + rest
                return replace(start, row=row, bookmark=Bookmark(index + 1, (cursor,)))
        return mark if mark and mark.stream == start.stream and start.row <= mark.row <= row else start

    def _read(self, wanted: ShardRange) -> Iterator[RecordBlock]:
        shard, start, stop = wanted
        if not self._is_cached:
            yield from read_range(self._access, wanted)
            return
        if shard.url not in self._cache:
            self._cache[shard.url] = RecordBlock.joined(list(read_range(self._access, ShardRange(shard))))
        yield self._cache[shard.url][start:stop]


def _locate(sizes: list[int], row: int) -> tuple[int, int]:
    """Given the sizes of consecutive row ranges, return the index of the range with `row`, and the offset."""
    firsts = arrays.offsets_from(np.array(sizes))
    index = int(firsts.searchsorted(row, "right")) - 1
    return index, row - int(firsts[index])
