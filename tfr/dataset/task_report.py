"""The report that a worker sends about the shards it has written."""

from collections.abc import Iterator

import msgspec
import pyarrow as pa

from tfr.batch import Encoded, Tally
from tfr.dataset.manifest import File, Shard
from tfr.records.container import Parts


class PartFile(msgspec.Struct):
    """A file with some consecutive parts of a shard."""

    stop: int  # the number of the part after them
    written: Parts


class TaskReport(msgspec.Struct, omit_defaults=True):
    """A worker's report on a range of rows. Good rows never pass through the parent.

    Bad rows are sent ahead, in reports with the same position and no shards. The tallies of all the reports
    add up to the total.
    """

    position: int  # orders the reports of one run; for shards, the number of the first
    shards: list[Shard] = []
    extras: list[File] = []
    tally: Tally = msgspec.field(default_factory=Tally)
    rejects: bytes = b""  # as lines of the rejects file
    uploaded: int | None = None  # shards that the worker sent itself; None if it staged them
    rejects_crc32c: str | None = None  # in the resume log: of the file that holds the rejects
    part: int = 0  # if its task writes a part file: the number of the first part
    part_file: PartFile | None = None  # set once the part file is written

    @property
    def numbers(self) -> range:
        """The numbers of its shards."""
        return range(self.position, self.position + len(self.shards))

    @property
    def files(self) -> list[File]:
        return [*self.shards, *self.extras]

    @property
    def rejected(self) -> int:
        return sum(self.tally.rejected.values())

    def absorb(self, encoded: Encoded, split: str | None = None) -> pa.Array:
        """Add the counts and rejects of some rows, and return their records. `split` is theirs, if known."""
        encoded.tally.set_missing_of_split(split, encoded.tally.missing)
        self.tally.add(encoded.tally)
        self.rejects += msgspec.json.Encoder().encode_lines(encoded.rejects)
        return encoded.records

    def send_ahead(self) -> Iterator["TaskReport"]:
        """Move the rejects and the counts so far to a separate report, and yield it.

        If there are no rejects, move only what the check of the inferred types has found.
        """
        if self.rejects:
            ahead = TaskReport(self.position, tally=self.tally, rejects=self.rejects, part=self.part)
            self.tally, self.rejects = Tally(), b""
            yield ahead
        elif checked_rows := self.tally.checked_rows:
            self.tally.checked_rows = []
            yield TaskReport(self.position, tally=Tally(checked_rows=checked_rows), part=self.part)
