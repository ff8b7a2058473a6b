"""Show each block of rows to a guess, so that the pass which converts them also checks it."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from tfr.arrays import Numbers
from tfr.batch import Batch
from tfr.inputs.base import Block, Evidence


class Watched(NamedTuple):
    evidence: Evidence  # of the sample
    fields: Numbers  # of its sources


class Sighting(NamedTuple):
    """Some rows of a file have been looked at."""

    url: str
    rows: range
    evidence: Evidence | None  # all that the task knows, if that has grown


class Watch:
    """Looks at the rows of one task."""

    def __init__(self, watched: Watched, rows: Iterable[tuple[str, range]]) -> None:
        """`rows` are those of the task, in order, with their files."""
        self._evidence = self._reported = watched.evidence
        self._fields, self._left = watched.fields, deque(rows)

    def see(self, block: Block) -> Block:
        self._evidence = self._evidence.after(block, self._fields)
        return block

    def report(self, count: int) -> list[Sighting]:
        """Vouch for the next so many rows."""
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
