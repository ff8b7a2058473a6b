"""Work out from a state which rows each host has yet to read, with no reading.

A host reads its shares in a fixed order, so the number of rows that each host took tells which are left.
When the hosts or the dataset change, the rows that are left of the epochs under way are divided again, and
only later epochs get new shares.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from tfr.errors import UsageError
from tfr.readers.mixture import ENDLESS
from tfr.readers.training.shares import Corpus, Stream, divide
from tfr.readers.training.state import Layout, Progress, Run, Settings


@dataclass(slots=True)
class Piece:
    """Some rows of a stream."""

    stream: Stream
    rows: range

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "Piece":
        return Piece(self.stream, self.rows[rows])


class _Start(NamedTuple):
    """Where a run starts."""

    queues: list[list[Piece]]  # what each host has to finish first
    lengths: list[int]  # of those
    epoch: int  # the first that it reads from its own stream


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
    lost = []
    for progress in saved:
        first = progress.runs[0].layout
        n = next((n for n, corpus in enumerate(corpora) if n not in found and corpus.has(first)), None)
        if n is None:
            lost.append(first)
        else:
            found[n] = _with_layout(corpora[n], progress, layouts[n], settings)
    if lost:
        others = [corpus for n, corpus in enumerate(corpora) if n not in found]
        if suspects := others if len(saved) == len(corpora) == 1 else [own for own in others if own.dropped]:
            raise suspects[0].mismatch(lost[0])
        raise UsageError(
            "The state has a dataset that is not being read, or that was converted again. Give every dataset "
            "that it was saved with, or start without it. To read no more of one, give it a weight of 0."
        )
    return tuple(found.get(n) or Progress((Run(layout),)) for n, layout in enumerate(layouts))


def _with_layout(corpus: Corpus, progress: Progress, layout: Layout, settings: Settings) -> Progress:
    """Add a run if the layout is new, and leave out those that decide nothing any more."""
    last = progress.runs[-1]
    is_same = replace(last.layout, appends=layout.appends, version=layout.version) == layout
    if not is_same or replace(progress, mark=None) != Progress((last,)):  # else the mark is enough
        corpus.count()
    if is_same:
        return progress
    runs = (*progress.runs, Run(layout))
    *starts, new = _starts(corpus, replace(progress, runs=runs), settings)
    if not any(new.queues):  # no epoch is under way
        return Progress(runs[-1:], new.epoch)
    if last.layout.hosts == layout.hosts and last.rows < min(starts[-1].lengths):  # it began no epoch
        return replace(progress, runs=(*runs[:-2], Run(layout, last.rows)))
    # A run whose hosts all finished their queues left nothing of the runs before it.
    first = max((n for n, start in enumerate(starts) if runs[n].rows > max(start.lengths)), default=0)
    return Progress(runs[first:], starts[first].epoch, sum(starts[first].lengths), progress.mark)


def _starts(corpus: Corpus, progress: Progress, settings: Settings) -> Iterator[_Start]:
    """Replay the runs."""
    # Of the rows that were behind, only the number is needed, since the first run read them all.
    groups, epoch = [[Piece(Stream(progress.runs[0].layout, 0, 0), range(progress.behind))]], progress.epoch
    for number, run in enumerate(progress.runs, 1):
        queues = divide(groups, run.layout.hosts)
        yield (start := _Start(queues, [sum(map(len, queue)) for queue in queues], epoch))
        if number < len(progress.runs):
            epoch, groups = _unbegun(corpus, run, start, settings), [[], []]
            for piece in chain(*_left(corpus, run, start, epoch, settings)):
                # Hosts with a row less get ahead, so an earlier epoch may have rows left. Those come first.
                if (cut := piece.stream.start_of(epoch - 1) - piece.rows.start) > 0:
                    groups[0].append(piece[:cut])
                groups[1].append(piece[cut:] if cut > 0 else piece)


def _unbegun(corpus: Corpus, run: Run, start: _Start, settings: Settings) -> int:
    """The first epoch that no host began in a run."""
    if run.rows <= min(start.lengths):
        return start.epoch
    streams = zip(corpus.streams(run.layout, settings.worker), start.lengths, strict=True)
    begun = (
        stream.epoch_of(stream.start_of(start.epoch) + run.rows - length - 1) + 1
        for stream, length in streams
        if stream.rows and run.rows > length
    )
    return min(max(begun, default=start.epoch), settings.epochs or ENDLESS)


def _left(corpus: Corpus, run: Run, start: _Start, end: int | None, settings: Settings) -> list[list[Piece]]:
    """What each host has left after a run, up to the epoch `end`."""
    if end == start.epoch:  # a run that began no epoch needs no shards, so its appends may have been dropped
        return [_after(queue, run.rows) for queue in start.queues]
    left = []
    for queue, stream in zip(start.queues, corpus.streams(run.layout, settings.worker), strict=True):
        stop = stream.start_of(end) if end is not None and corpus.is_counted else ENDLESS
        left.append(_after([*queue, Piece(stream, range(stream.start_of(start.epoch), stop))], run.rows))
    return left


def _after(pieces: list[Piece], rows: int) -> list[Piece]:
    for n, piece in enumerate(pieces):
        if rows < len(piece):
            return [piece[rows:], *pieces[n + 1 :]]
        rows -= len(piece)
    return []
