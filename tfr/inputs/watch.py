"""Add each block of rows to the evidence for a guess, so that converting the rows also checks the guess."""

from collections import deque
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from tfr.arrays import CellsInText, Numbers, buffers_of
from tfr.batch import Batch
from tfr.inputs.base import Block, Evidence

_JOIN_BELOW = 1 << 18  # bytes; checking a few rows takes as long as checking many


class Watched(NamedTuple):
    evidence: Evidence  # from the sample
    fields: Numbers  # the fields of `evidence.sources`


class CheckedRows(NamedTuple):
    """A worker's report that some rows of a file were checked against the guess."""

    url: str
    rows: range
    evidence: Evidence | None  # the task's evidence, if it has changed since the last report


class _JoinedBlocks:
    """The blocks of several small files as one. It has only the parts of `TextBlock` that evidence uses."""

    def __init__(self, blocks: list[Block]) -> None:
        self._blocks, self.lines = blocks, np.concatenate([block.lines for block in blocks])
        firsts = accumulate((len(block.lines) for block in blocks), initial=0)
        self.problems = [
            first + row for first, block in zip(firsts, blocks, strict=False) for row in block.problems
        ]

    def fields(self, fields: Numbers) -> pa.Array:
        return pa.concat_arrays([block.fields(fields) for block in self._blocks])

    def in_text(self, fields: Numbers) -> CellsInText:
        offsets, data = buffers_of(self.fields(fields))
        return CellsInText(data, offsets, 1)


class Watch:
    """Collects the evidence of one task's rows."""

    def __init__(self, watched: Watched, rows: Iterable[tuple[str, range]]) -> None:
        """`rows` are the task's rows in order, as pairs of a URL and a range."""
        self._evidence = self._reported = watched.evidence
        self._fields, self._left = watched.fields, deque(rows)
        self._pending: list[Block] = []
        self._pending_bytes = 0

    def see(self, block: Block) -> Block:
        self._pending.append(block)
        self._pending_bytes += block.size
        if block.typed or self._pending_bytes >= _JOIN_BELOW:
            self._check_pending()
        return block

    def _check_pending(self) -> None:
        if blocks := self._pending:
            block = cast(Block, _JoinedBlocks(blocks)) if blocks[1:] else blocks[0]
            self._evidence = self._evidence.after(block, self._fields)
        self._pending, self._pending_bytes = [], 0

    def report(self, count: int) -> list[CheckedRows]:
        """Report the next `count` rows as checked."""
        self._check_pending()
        found = []
        while count:
            url, rows = self._left.popleft()
            if len(rows) > count:
                self._left.appendleft((url, rows[count:]))
            found.append(
                CheckedRows(url, rows[:count], None if self._evidence is self._reported else self._evidence)
            )
            count, self._reported = count - len(rows[:count]), self._evidence
        return found

    def add_report(self, batch: Batch) -> Batch:
        batch.tally.checked_rows = self.report(len(batch.kept))
        return batch
