"""Mix the records of several datasets, before they are decoded."""

from collections import deque
from collections.abc import Iterator, Sequence

from tfr.readers import windows
from tfr.readers.mixture import Mixture
from tfr.readers.training.epochs import Marked
from tfr.readers.training.state import Mark
from tfr.records.block import RecordBlock

Marks = tuple[Mark | None, ...]  # one for each dataset

_MAX_BLOCKS = 32  # else a tiny dataset would be read for thousands of epochs before the first batch


class _Buffer:
    """The next records of one dataset."""

    def __init__(self, blocks: Iterator[Marked], mark: Mark | None, budget: float) -> None:
        self._blocks, self._budget = blocks, budget
        self._queue: deque[tuple[Mark | None, RecordBlock]] = deque()
        self.mark = mark  # at or before its next record

    def fill(self) -> int:
        """Read up to the budget, and return the number of buffered rows."""
        size = sum(block.size for _, block in self._queue)
        while size < self._budget and len(self._queue) < _MAX_BLOCKS and (marked := next(self._blocks, None)):
            mark, blocks = marked
            self._queue += ((mark, block) for block in blocks)
            size += sum(block.size for block in blocks)
        return sum(len(block) for _, block in self._queue)

    def take(self, rows: int) -> Iterator[RecordBlock]:
        while rows:
            self.mark, block = self._queue.popleft()
            if len(block) > rows:
                self._queue.appendleft((self.mark, block[rows:]))
            yield (block := block[:rows])
            rows -= len(block)

    def rest(self) -> Iterator[Marked]:
        yield from ((mark, [block]) for mark, block in self._queue)
        yield from self._blocks


def interleave(
    mixture: Mixture, streams: Sequence[Iterator[Marked]], marks: Marks, turns: range, last: int
) -> Iterator[tuple[Marks, RecordBlock]]:
    """Yield the records of `turns`, then the rest of the dataset `last`, with the marks before each block."""
    budgets = (weight * windows.BLOCK_BYTES for weight in mixture.weights)
    buffers, start = list(map(_Buffer, streams, marks, budgets)), turns.start
    while start < turns.stop and mixture.is_mixed:
        stop = min(mixture.runs_out(start, [buffer.fill() for buffer in buffers])[0], turns.stop)
        marks, counts = tuple(buffer.mark for buffer in buffers), mixture.counts(start, stop)
        blocks = [block for buffer, rows in zip(buffers, counts, strict=True) for block in buffer.take(rows)]
        yield marks, RecordBlock.joined(blocks, mixture.order(start, stop))
        start = stop
    for mark, blocks in buffers[last].rest():
        block = blocks[0] if len(blocks) == 1 else RecordBlock.joined(blocks)
        yield tuple(mark if n == last else buffer.mark for n, buffer in enumerate(buffers)), block
