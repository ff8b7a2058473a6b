"""The order in which a share is read, epoch after epoch, from any of its rows."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
from msgspec.structs import replace

from tfr import arrays
from tfr.arrays import Numbers
from tfr.execution.threads import Ahead
from tfr.readers.mixture import ENDLESS
from tfr.readers.ranges import ShardRange, read_range
from tfr.readers.training.progress import Piece
from tfr.readers.training.shares import Corpus, ShardRows
from tfr.readers.training.state import ALL_MEMORY, Mark, Settings, digest
from tfr.readers.windows import Bookmark, block_bytes, mixed_at_once, read_windows
from tfr.records.block import RecordBlock

# Where a shuffle's windows end depends on the records. So a share is read in rounds of whole shards, and to
# find a row, only its round is read again. Saved states rely on this size, which is of stored bytes.
ROUND_BYTES = 256 << 20
_KEPT_BYTES = 1 << 20  # a mixture may repeat a dataset so small very often, so it stays in memory

Marked = tuple[Mark | None, list[RecordBlock]]  # records, and their window if counts can't find it


def read_pieces(
    corpus: Corpus, pieces: Iterable[Piece], settings: Settings, mark: Mark | None
) -> Iterator[Marked]:
    """The records of some pieces, in runs of about the size to decode at once."""
    readers = (_Reader(corpus, piece, settings) for piece in pieces)
    for reader, start, blocks in Ahead(chain.from_iterable(own.windows(mark) for own in readers)):
        wanted = slice(max(reader.rows.start - start.row, 0), reader.rows.stop - start.row)
        if settings.shuffle:
            [window] = blocks
            order = reader.permutation(len(window), start.epoch, start.window, round=start.round)[wanted]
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
        self._shares = corpus.shares(self._layout, settings.worker)
        self.rows, self.fraction = piece.rows, self._layout.memory / ALL_MEMORY
        self._keeps = self._layout.is_mixed and corpus.size <= _KEPT_BYTES
        self._kept: dict[str, RecordBlock] = {}

    def windows(self, mark: Mark | None) -> Iterator[tuple["_Reader", Mark, list[RecordBlock]]]:
        """Each window that has some of the rows, with its start."""
        start = self._start(mark)
        row, bookmark, first = start.row, start.bookmark, start.window
        for epoch, round, shards in self._rounds_from(start):
            ranges, mix = [own.to_read for own in shards], self._settings.shuffle
            windows = read_windows(self._read, ranges, bookmark, mix, fraction=self.fraction)
            for number, (before, window) in enumerate(windows, first):
                if row >= self.rows.stop:  # only now, since a shard's checksum is compared at its end
                    return
                if (end := row + sum(map(len, window))) > self.rows.start:
                    yield self, Mark(start.stream, row, epoch, round, number, before), window
                row = end
            if row >= self.rows.stop:
                return
            first, bookmark = 0, Bookmark()

    def permutation(self, size: int, *place: int, round: int = 0) -> Numbers:
        if size < 2:
            return np.arange(size)
        settings, layout = self._settings, self._layout
        more = round, settings.worker[0], settings.set_epoch, ALL_MEMORY - layout.memory
        seeds = [settings.seed, (self._stream.host, layout.hosts), (*place, more) if any(more) else place]
        # Unlike NumPy's newer generators, RandomState is promised to stay as it is.
        return np.random.RandomState(np.frombuffer(bytes.fromhex(digest(seeds)), "<u4")).permutation(size)

    def _rounds_from(self, start: Mark) -> Iterator[tuple[int, int, list[ShardRows]]]:
        for epoch in range(start.epoch, self._settings.epochs or ENDLESS):
            for round, shards in enumerate(self._rounds(epoch)):
                if shards and (epoch, round) >= (start.epoch, start.round):
                    yield epoch, round, shards

    def _rounds(self, epoch: int) -> list[list[ShardRows]]:
        shards = self._shares[self._stream.share_in(epoch)]
        if not (self._settings.shuffle and shards):
            return [shards]
        shards = [shards[n] for n in self.permutation(len(shards), epoch)]
        most = -(-len(shards) // mixed_at_once(len(shards), self.fraction))
        rounds = min(most, sum(own.part.size for own in shards) // ROUND_BYTES)
        rounds = 1 if self._layout.version == 1 else max(rounds, 1)
        return [shards[a:b] for a, b in pairwise(len(shards) * n // rounds for n in range(rounds + 1))]

    def _start(self, mark: Mark | None) -> Mark:
        """The nearest place, at or before the first row, at which reading can start."""
        stream, row = self._stream, self.rows.start
        start = Mark(digest([self._layout, stream.host]))
        if stream.rows:
            rounds = self._rounds(epoch := stream.epoch_of(row))
            round, rest = _locate([sum(map(len, own)) for own in rounds], row - stream.start_of(epoch))
            start = replace(start, row=row - rest, epoch=epoch, round=round)
            if rest and not self._settings.shuffle:
                place, rest = _locate(list(map(len, rounds[0])), rest)
                cursor = place, rounds[0][place].rows.start + rest
                return replace(start, row=row, bookmark=Bookmark(place + 1, (cursor,)))
        return mark if mark and mark.stream == start.stream and start.row <= mark.row <= row else start

    def _read(self, wanted: ShardRange) -> Iterator[RecordBlock]:
        part, start, stop = wanted
        if not self._keeps:
            yield from read_range(self._access, wanted)
            return
        if part.url not in self._kept:
            self._kept[part.url] = RecordBlock.joined(list(read_range(self._access, ShardRange(part))))
        yield self._kept[part.url][start:stop]


def _locate(sizes: list[int], row: int) -> tuple[int, int]:
    """Which of some runs of rows has a row, and where."""
    firsts = arrays.offsets_from(np.array(sizes))
    place = int(firsts.searchsorted(row, "right")) - 1
    return place, row - int(firsts[place])
