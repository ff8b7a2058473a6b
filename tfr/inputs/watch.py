"""Show each block of rows to a guess, so that the pass which converts them also checks it."""

from collections import deque
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from tfr.arrays import CellsInText, Numbers, buffers_of
from tfr.batch import Batch
from tfr.inputs.base import Block, Evidence

_JOIN_BELOW = 1 << 18  # bytes; a look at few rows takes as long as one at many


class Watched(NamedTuple):
    evidence: Evidence  # of the sample
    fields: Numbers  # of its sources


class Sighting(NamedTuple):
    """Some rows of a file have been looked at."""

    url: str
    rows: range
    evidence: Evidence | None  # all that the task knows, if that has grown


class _Joined:
    """What evidence needs of a `TextBlock`, for the blocks of several small files."""

    def __init__(self, blocks: list[Block]) -> None:
        self._blocks, self.lines = blocks, np.concatenate([block.lines for block in blocks])
        firsts = accumulate((len(block.lines) for block in blocks), initial=0)
        self.problems = [
            first + row for first, own in zip(firsts, blocks, strict=False) for row in own.problems
        ]

    def fields(self, fields: Numbers) -> pa.Array:
        return pa.concat_arrays([block.fields(fields) for block in self._blocks])

    def in_text(self, fields: Numbers) -> CellsInText:
        offsets, data = buffers_of(self.fields(fields))
        return CellsInText(data, offsets, 1)


class Watch:
    """Looks at the rows of one task."""

    def __init__(self, watched: Watched, rows: Iterable[tuple[str, range]]) -> None:
        """`rows` are those of the task, in order, with their files."""
        self._evidence = self._reported = watched.evidence
        self._fields, self._left = watched.fields, deque(rows)
        self._held: list[Block] = []
        self._held_bytes = 0

    def see(self, block: Block) -> Block:
        self._held.append(block)
        self._held_bytes += block.size
        if block.typed or self._held_bytes >= _JOIN_BELOW:
            self._look()
        return block

    def _look(self) -> None:
        if blocks := self._held:
            block = cast(Block, _Joined(blocks)) if blocks[1:] else blocks[0]
            self._evidence = self._evidence.after(block, self._fields)
        self._held, self._held_bytes = [], 0

    def report(self, count: int) -> list[Sighting]:
        """Vouch for the next so many rows."""
        self._look()
        found = []
        while count:
            url, rows = self._left.popleft()
            if len(rows) > count:
                self._left.appendleft((url, rows[count:]))
            found.append(
                Sighting(url, rows[:count], None if self._evidence is self._reported else self._evidence)
            )
            count, self._reported = count - len(rows[:count]), self._evidence
        return found

    def stamped(self, batch: Batch) -> Batch:
        batch.tally.sightings = self.report(len(batch.kept))
        return batch
