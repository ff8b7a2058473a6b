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
_KEPT_BYTES = 16 << 20

Marked = tuple[Mark | None, list[RecordBlock]]  # records, and a shortcut to them if their numbers are none


def read_pieces(
    corpus: Corpus, pieces: Iterable[Piece], settings: Settings, mark: Mark | None
) -> Iterator[Marked]:
    """The records of some pieces, in runs of about the size to decode at once."""
    shares = (_Share(corpus, piece, settings) for piece in pieces)
    for share, start, blocks in Ahead(chain.from_iterable(share.windows(mark) for share in shares)):
        wanted = slice(max(share.rows.start - start.row, 0), share.rows.stop - start.row)
        if settings.shuffle:
            [window] = blocks
            order = share.permutation(len(window), start.epoch, start.window, round=start.round)[wanted]
            budget = int(block_bytes(window.size, len(window)) * share.fraction)
            for rows in arrays.slices_within(np.diff(window.offsets)[order], budget):
                yield start, [window.take(order[rows])]
        else:
            is_whole = not wanted.start and wanted.stop >= sum(map(len, blocks))
            yield (
                None if corpus.is_counted else start,
                blocks if is_whole else [RecordBlock.joined(blocks)[wanted]],
            )


class _Share:
    """Reads one piece of a share."""

    def __init__(self, corpus: Corpus, piece: Piece, settings: Settings) -> None:
        self._access, self._piece, self._settings = corpus.access, piece, settings
        self._shards = corpus.shares(piece.layout, settings.worker)[piece.host]
        self.rows, self.fraction = piece.rows, piece.layout.memory / ALL_MEMORY
        self._kept: dict[ShardRange, list[RecordBlock]] | None = None

    def windows(self, mark: Mark | None) -> Iterator[tuple["_Share", Mark, list[RecordBlock]]]:
        """Each window that has some of the rows, with its start."""
        start = self._start(mark)
        row, bookmark, first = start.row, start.bookmark, start.window
        for epoch, round, shards in self._rounds_from(start):
            ranges, mix = [own.to_read for own in shards], self._settings.shuffle
            windows = read_windows(self._read, ranges, bookmark, mix, fraction=self.fraction)
            for number, (before, window) in enumerate(windows, first):
                if row >= self.rows.stop:  # only now, since a shard's checksum is compared at its end
                    return
                rows = sum(map(len, window))
                if (
                    rows == self._piece.size
                    and sum(own.size for own in window) <= _KEPT_BYTES * self.fraction
                ):
                    self._kept = self._kept or {}
                if row + rows > self.rows.start:
                    yield self, Mark(start.share, row, epoch, round, number, before), window
                row += rows
            if row >= self.rows.stop:
                return
            first, bookmark = 0, Bookmark()

    def permutation(self, size: int, *place: int, round: int = 0) -> Numbers:
        settings, layout = self._settings, self._piece.layout
        more = round, settings.worker[0], settings.set_epoch, ALL_MEMORY - layout.memory
        seeds = [settings.seed, (self._piece.host, layout.hosts), (*place, more) if any(more) else place]
        # Unlike NumPy's newer generators, RandomState is promised to stay as it is.
        return np.random.RandomState(np.frombuffer(bytes.fromhex(digest(seeds)), "<u4")).permutation(size)

    def _rounds_from(self, start: Mark) -> Iterator[tuple[int, int, list[ShardRows]]]:
        for epoch in range(start.epoch, self._settings.epochs or ENDLESS):
            for round, shards in enumerate(self._rounds(epoch)):
                if (epoch, round) >= (start.epoch, start.round):
                    yield epoch, round, shards

    def _rounds(self, epoch: int) -> list[list[ShardRows]]:
        if not self._settings.shuffle:
            return [self._shards]
        shards = [self._shards[n] for n in self.permutation(len(self._shards), epoch)]
        most = -(-len(shards) // mixed_at_once(len(shards), self.fraction))
        rounds = min(most, sum(own.part.size for own in shards) // ROUND_BYTES)
        rounds = 1 if self._piece.layout.version == 1 else max(rounds, 1)
        return [shards[a:b] for a, b in pairwise(len(shards) * n // rounds for n in range(rounds + 1))]

    def _start(self, mark: Mark | None) -> Mark:
        """The nearest place, at or before the first row, at which reading can start."""
        piece, row = self._piece, self.rows.start
        start = Mark(digest([piece.layout, piece.host]))
        if piece.size:
            epoch, rest = divmod(row, piece.size)
            rounds = self._rounds(epoch)
            round, rest = _locate([sum(map(len, own)) for own in rounds], rest)
            start = replace(start, row=row - rest, epoch=epoch, round=round)
            if rest and not self._settings.shuffle:
                place, rest = _locate(list(map(len, self._shards)), rest)
                cursor = place, self._shards[place].rows.start + rest
                return replace(start, row=row, bookmark=Bookmark(place + 1, (cursor,)))
        return mark if mark and mark.share == start.share and start.row <= mark.row <= row else start

    def _read(self, wanted: ShardRange) -> Iterator[RecordBlock]:
        """A small share is kept in memory, since a mixture may repeat it very often."""
        if self._kept is None:
            yield from read_range(self._access, wanted)
            return
        if wanted not in self._kept:
            self._kept[wanted] = list(read_range(self._access, wanted))
        yield from self._kept[wanted]


def _locate(sizes: list[int], row: int) -> tuple[int, int]:
    """Which of some runs of rows has a row, and where."""
    firsts = arrays.offsets_from(np.array(sizes))
    place = int(firsts.searchsorted(row, "right")) - 1
    return place, row - int(firsts[place])
