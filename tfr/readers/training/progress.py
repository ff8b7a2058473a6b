"""Work out from a state which rows each host has yet to read, with no reading.

In each epoch, a host reads its share in a fixed order. So the number of rows that each host took tells which
are left. When the hosts or the dataset change, the rows that are left of the epochs under way are divided
again, and only later epochs get new shares.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from tfr.errors import UsageError
from tfr.readers.mixture import ENDLESS
from tfr.readers.training.shares import Corpus, divide
from tfr.readers.training.state import Layout, Progress, Run, Settings


@dataclass(frozen=True)
class Piece:
    """Some rows of one host's share, numbered in the order of reading, over all epochs."""

    layout: Layout
    host: int
    size: int  # of the share; 0 if it is not counted
    rows: range

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "Piece":
        return Piece(self.layout, self.host, self.size, self.rows[rows])


class _Start(NamedTuple):
    """Where a run starts."""

    queues: list[list[Piece]]  # what each host has to finish first
    epoch: int  # the first in which it reads its own share

    @property
    def lengths(self) -> list[int]:
        return [sum(map(len, queue)) for queue in self.queues]


def rows_left(corpus: Corpus, progress: Progress, settings: Settings) -> list[list[Piece]]:
    """For each host of the last run."""
    *_, start = _starts(corpus, progress, settings)
    return _left(corpus, progress.runs[-1], start, settings.epochs, settings)


def advanced(progress: Progress, rows: int) -> Progress:
    *earlier, last = progress.runs
    return replace(progress, runs=(*earlier, Run(last.layout, last.rows + rows)))


def resumed(
    corpora: Sequence[Corpus], layouts: Sequence[Layout], saved: Sequence[Progress], settings: Settings
) -> tuple[Progress, ...]:
    """Go on with other layouts. Datasets are known by their content, and a new one starts anew."""
    found: dict[int, Progress] = {}
    for progress in saved:
        first, free = progress.runs[0].layout, [n for n in range(len(corpora)) if n not in found]
        if (n := next((n for n in free if corpora[n].has(first)), None)) is not None:
            found[n] = _with_layout(corpora[n], progress, layouts[n], settings)
        elif suspects := [n for n in free if len(corpora) == 1 or corpora[n].dropped]:
            raise corpora[suspects[0]].mismatch(first)
        else:
            raise UsageError(
                "The state has a dataset that is not being read, or that was converted again. Give every "
                "dataset that it was saved with, or start without it. To read no more of one, give it a "
                "weight of 0."
            )
    return tuple(found.get(n) or Progress((Run(layout),)) for n, layout in enumerate(layouts))


def _with_layout(corpus: Corpus, progress: Progress, layout: Layout, settings: Settings) -> Progress:
    last = progress.runs[-1]
    is_same = replace(last.layout, appends=layout.appends, version=layout.version) == layout
    if not is_same or replace(progress, mark=None) != Progress((last,)):  # else the mark is enough
        corpus.count()
    if is_same:
        return progress
    runs = (*progress.runs, Run(layout))
    *starts, new = _starts(corpus, replace(progress, runs=runs), settings)
    # The rest keeps the state small, by leaving out runs that decide nothing any more.
    if not any(new.queues):
        return Progress(runs[-1:], new.epoch)
    if last.layout.hosts == layout.hosts and last.rows < min(starts[-1].lengths):
        return replace(progress, runs=(*runs[:-2], Run(layout, last.rows)))
    first = max((n for n, start in enumerate(starts) if runs[n].rows > max(start.lengths)), default=0)
    return Progress(runs[first:], starts[first].epoch, sum(starts[first].lengths), progress.mark)


def _starts(corpus: Corpus, progress: Progress, settings: Settings) -> Iterator[_Start]:
    """Replay the runs."""
    # Of the rows that were behind, only the number is needed, since the first run read them all.
    groups, epoch = [[Piece(progress.runs[0].layout, 0, 1, range(progress.behind))]], progress.epoch
    for run in progress.runs[:-1]:
        yield (start := _Start(divide(groups, run.layout.hosts), epoch))
        epoch = _unbegun(corpus, run, start, settings)
        pieces = chain(*_left(corpus, run, start, epoch, settings))
        # Hosts with a row less get ahead, so an earlier epoch may have rows left too. Those come first.
        cuts = [(piece, max((epoch - 1) * piece.size - piece.rows.start, 0)) for piece in pieces]
        groups = [[piece[:cut] for piece, cut in cuts], [piece[cut:] for piece, cut in cuts]]
    yield _Start(divide(groups, progress.runs[-1].layout.hosts), epoch)


def _unbegun(corpus: Corpus, run: Run, start: _Start, settings: Settings) -> int:
    """The first epoch that no host began in a run."""
    if run.rows <= min(start.lengths):
        return start.epoch
    pairs = zip(start.lengths, _sizes(corpus, run, settings), strict=True)
    begun = max((-((length - run.rows) // size) for length, size in pairs if size), default=0)
    return min(start.epoch + max(begun, 0), settings.epochs or ENDLESS)


def _left(corpus: Corpus, run: Run, start: _Start, end: int | None, settings: Settings) -> list[list[Piece]]:
    """What each host has left after a run, up to the epoch `end`."""
    # A run that began no epoch needs no shards, so its appends may have been dropped.
    sizes = [0] * run.layout.hosts if end == start.epoch else _sizes(corpus, run, settings)
    left = []
    for host, (queue, size) in enumerate(zip(start.queues, sizes, strict=True)):
        stop = min(end * size, ENDLESS) if end is not None and corpus.is_counted else ENDLESS
        own, taken = list[Piece](), run.rows
        for piece in [*queue, Piece(run.layout, host, size, range(start.epoch * size, stop))]:
            own += [piece[taken:]] if taken < len(piece) else []
            taken = max(taken - len(piece), 0)
        left.append(own)
    return left


def _sizes(corpus: Corpus, run: Run, settings: Settings) -> list[int]:
    return [sum(map(len, share)) for share in corpus.shares(run.layout, settings.worker)]
