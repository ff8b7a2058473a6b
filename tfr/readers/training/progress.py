"""Work out from a saved state which rows each host has left, without reading any records.

A host reads its slices in a fixed order, so the number of rows that each host took tells which rows are left.
When the hosts or the dataset change, a new `Run` starts. It divides the remaining rows of the unfinished
epochs among its hosts, and only later epochs get new host slices.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from tfr.errors import UsageError
from tfr.readers.mixture import ENDLESS
from tfr.readers.training.host_slices import Corpus, Stream, divide
from tfr.readers.training.state import Layout, Progress, Run, Settings


@dataclass(slots=True)
class Piece:
    """A row range of a stream."""

    stream: Stream
    rows: range

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "Piece":
        return Piece(self.stream, self.rows[rows])


class _Start(NamedTuple):
    """Where a run starts."""

    queues: list[list[Piece]]  # by host, the rows left over from earlier runs, which it reads first
    lengths: list[int]  # the rows in each queue
    epoch: int  # the first epoch that hosts read from their streams, after the queues


def rows_left(corpus: Corpus, progress: Progress, settings: Settings) -> list[list[Piece]]:
    """Return the pieces that each host of the last run has left to read."""
    *_, start = _starts(corpus, progress, settings)
    return _left(corpus, progress.runs[-1], start, settings.epochs, settings)


def advanced(progress: Progress, rows: int) -> Progress:
    """Return the progress after each host has taken `rows` more rows."""
    *earlier, last = progress.runs
    return replace(progress, runs=(*earlier, Run(last.layout, last.rows + rows)))


def resumed(
    corpora: Sequence[Corpus], layouts: Sequence[Layout], saved: Sequence[Progress], settings: Settings
) -> tuple[Progress, ...]:
    """Continue saved progress with new layouts. Datasets are matched by content; a new one starts at 0."""
    found: dict[int, Progress] = {}
    unmatched = []
    for progress in saved:
        first = progress.runs[0].layout
        n = next((n for n, corpus in enumerate(corpora) if n not in found and corpus.has(first)), None)
        if n is None:
            unmatched.append(first)
        else:
            found[n] = _with_layout(corpora[n], progress, layouts[n], settings)
    if unmatched:
        others = [corpus for n, corpus in enumerate(corpora) if n not in found]
        if (
            suspects := others
            if len(saved) == len(corpora) == 1
            else [other for other in others if other.dropped]
        ):
            raise suspects[0].mismatch(unmatched[0])
        raise UsageError(
            "The state includes a dataset that is not in `path`, or that was converted again. Pass every "
            "dataset that the state was saved with, or start without the state. To stop reading a dataset, "
            "give it a weight of 0."
        )
    return tuple(found.get(n) or Progress((Run(layout),)) for n, layout in enumerate(layouts))


def _with_layout(corpus: Corpus, progress: Progress, layout: Layout, settings: Settings) -> Progress:
    """Add a run if the layout is new, and drop the old runs that no longer affect which rows are left."""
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
    # Once all hosts of a run have finished their queues, the runs before it no longer matter.
    first = max((n for n, start in enumerate(starts) if runs[n].rows > max(start.lengths)), default=0)
    return Progress(runs[first:], starts[first].epoch, sum(starts[first].lengths), progress.mark)


def _starts(corpus: Corpus, progress: Progress, settings: Settings) -> Iterator[_Start]:
    """Replay the runs, and yield where each run starts."""
    # A placeholder for the `behind` rows: the first run read them all, so only their number matters.
    groups, epoch = [[Piece(Stream(progress.runs[0].layout, 0, 0), range(progress.behind))]], progress.epoch
    for number, run in enumerate(progress.runs, 1):
        queues = divide(groups, run.layout.hosts)
        yield (start := _Start(queues, [sum(map(len, queue)) for queue in queues], epoch))
        if number < len(progress.runs):
            epoch, groups = _first_unstarted_epoch(corpus, run, start, settings), [[], []]
            for piece in chain(*_left(corpus, run, start, epoch, settings)):
                # Hosts with one row fewer get ahead, so an earlier epoch may have rows left. Those go first.
                if (cut := piece.stream.start_of(epoch - 1) - piece.rows.start) > 0:
                    groups[0].append(piece[:cut])
                groups[1].append(piece[cut:] if cut > 0 else piece)


def _first_unstarted_epoch(corpus: Corpus, run: Run, start: _Start, settings: Settings) -> int:
    """Return the first epoch that no host started during `run`."""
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
    """Return what each host has left after `run`, up to the epoch `end`."""
    if end == start.epoch:  # a run that began no epoch needs no shards, so its appends may have been dropped
        return [_skip_rows(queue, run.rows) for queue in start.queues]
    left = []
    for queue, stream in zip(start.queues, corpus.streams(run.layout, settings.worker), strict=True):
        stop = stream.start_of(end) if end is not None and corpus.is_counted else ENDLESS
        left.append(_skip_rows([*queue, Piece(stream, range(stream.start_of(start.epoch), stop))], run.rows))
    return left


def _skip_rows(pieces: list[Piece], rows: int) -> list[Piece]:
    for n, piece in enumerate(pieces):
        if rows < len(piece):
            return [piece[rows:], *pieces[n + 1 :]]
        rows -= len(piece)
    return []
