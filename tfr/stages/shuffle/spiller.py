"""Run tasks that yield records with keys, and store those records in spill files.

A *spill set* is the spilled records of one split, or of one other purpose, such as the hashes of `dedup`.
"""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Numbers
from tfr.batch import Encoded, Reject, Tally
from tfr.dataset.task_report import TaskReport
from tfr.execution.executor import Executor, apply_all
from tfr.stages.shuffle.spill import BinReader, SpillFile, write_spill
from tfr.stages.shuffle.splits import check_split_count
from tfr.storage import Access, join, store_for

# A worker needs about three times this much memory. Fewer files mean fewer reads, so the size grows
# with the input, up to four times.
SPILL_BYTES = 48 << 20
# Each task of a shuffle reads a slice of every spill file. Past this many, the slices are so thin
# that it pays to write the data once more, into files that each hold a narrow range of keys.
REGROUP_FILES = 512
_MAX_BINS = 1 << 16

SetName = str | None  # a split, or "/name" for records that don't go into shards
OnReport = Callable[[TaskReport, int, int], None]  # also gets the rows that were read, and the bytes written


class KeyedBatch(NamedTuple):
    """What a task yields: the number of input rows just read, and their records, counts and rejects."""

    rows: int
    records: list[tuple[SetName, Numbers, pa.Array]]  # (spill set, keys, records)
    tally: Tally = Tally()
    rejects: list[Reject] = []  # noqa: RUF012


class Task(Protocol):
    @property
    def position(self) -> int:
        """Orders the task's rejects among those of the other tasks."""


C = TypeVar("C")
T = TypeVar("T", bound=Task)


class SpillSet(NamedTuple):
    """The files of one spill set."""

    files: list[SpillFile]
    counts: Numbers  # the rows and bytes in each bin

    def tasks(self, sizes: Numbers, budget: float) -> list["BinTask"]:
        """Group the bins into tasks whose `sizes` add up to at most `budget`. A larger bin is one task."""
        parts = arrays.slices_within(sizes, max(int(budget), 1))
        tasks = (BinTask(range(part.start, part.stop), int(self.counts[part, 1].sum())) for part in parts)
        return [task for task in tasks if sizes[task.bins.start : task.bins.stop].any()]


class BinTask(NamedTuple):
    """A task that reads some bins of a spill set. It reports no rejects."""

    bins: range
    size: int
    position: int = 0


class _Job(NamedTuple):
    folder: str
    access: Access
    spill_bytes: int
    bins: int
    allowed: int  # bad rows, in the whole run

    def write(self, name: SetName, keys: Numbers, records: pa.Array) -> tuple[SpillFile, Numbers]:
        # A random name, so that a task that runs twice never replaces a file that is being read.
        url = join(self.folder, f"{os.urandom(8).hex()}.spill")
        return write_spill(url, self.access, name, keys, records, self.bins)


class _Progress(NamedTuple):
    report: TaskReport
    rows: int
    files: list[tuple[SpillFile, Numbers]]


def spill_bytes_for(size: int) -> int:
    return min(max(SPILL_BYTES, size // 1024), 4 * SPILL_BYTES)


class Spiller:
    """Manages the spill files of a run whose input has `size` bytes and may have `allowed` bad rows."""

    def __init__(self, folder: str, access: Access, executor: Executor, size: int, allowed: int) -> None:
        self.access, self.executor, self.spill_bytes = access, executor, spill_bytes_for(size)
        self._job = _Job(folder, access, self.spill_bytes, 1, allowed)

    def run(
        self,
        make: Callable[[C, T], Iterable[KeyedBatch]],
        context: C,
        tasks: Iterable[T],
        bins: int,
        on_report: OnReport,
    ) -> dict[SetName, SpillSet]:
        """Call `make` for each task, and spill what it yields into about `bins` bins."""
        job = self._job._replace(bins=min(bins + 1, _MAX_BINS))
        spill_sets: dict[SetName, SpillSet] = defaultdict(
            lambda: SpillSet([], np.zeros((job.bins, 2), np.int64))
        )
        for progress in self.executor.run(_spill, (job, make, context), tasks):
            on_report(progress.report, progress.rows, sum(file.entry.size for file, _ in progress.files))
            for file, counts in progress.files:
                spill_sets[file.split].files.append(file)
                spill_sets[file.split].counts[file.bins.start : file.bins.stop] += counts
            check_split_count(sum(not (name or "").startswith("/") for name in spill_sets))
        return dict(spill_sets)

    def regrouped(self, spill_set: SpillSet) -> SpillSet:
        """If a spill set has many files, rewrite them so that each covers a narrow range of keys.

        Each group of about √n files is merged and cut by key, so reads grow as n√n and not as n².
        """
        if len(files := spill_set.files) <= REGROUP_FILES:
            return spill_set
        job, size = self._job._replace(bins=len(spill_set.counts)), math.isqrt(len(files))
        new: list[SpillFile] = []
        tasks: list[tuple[list[SpillFile], range]] = []
        obsolete: list[SpillFile] = []
        for start in range(0, len(files), size):
            group = files[start : start + size]
            pieces = math.ceil(sum(file.entry.size for file in group) / job.spill_bytes)
            cuts = sorted({job.bins * piece // pieces for piece in range(pieces + 1)})
            tasks += [(group, bins) for bins in map(range, cuts, cuts[1:])]
            obsolete += group
            # Run just enough tasks to keep all workers busy, then delete their input, to save disk space.
            if len(tasks) >= 8 * self.executor.workers or start + size >= len(files):
                new += self.executor.run(_regroup, job, tasks)
                self.discard(obsolete)
                tasks, obsolete = [], []
        return spill_set._replace(files=new)

    def discard(self, files: list[SpillFile]) -> None:
        apply_all(self.executor, _delete, self.access, [file.entry.url for file in files], [0] * len(files))


def _regroup(job: _Job, task: tuple[list[SpillFile], range]) -> Iterator[SpillFile]:
    reader, name = BinReader(*task, job.access), task[0][0].split
    for part in reader.parts(job.spill_bytes):
        yield job.write(name, reader.keys.take(np.sort(part)), reader.read(part)[0])[0]


def _delete(access: Access, url: str) -> None:
    store_for(url, access).discard(url)


def _spill(
    call: tuple[_Job, Callable[[Any, Any], Iterable[KeyedBatch]], Any], task: Task
) -> Iterator[_Progress]:
    job, make, context = call
    buffers: dict[SetName, list[tuple[Numbers, pa.Array]]] = defaultdict(list)

    def flush(name: SetName) -> tuple[SpillFile, Numbers]:
        keys = np.concatenate([keys for keys, _ in buffers[name]])
        return job.write(name, keys, pa.concat_arrays([records for _, records in buffers.pop(name)]))

    report = TaskReport(task.position)
    rows = size = rejected = 0
    for keyed in make(context, task):
        report.absorb(Encoded(None, keyed.tally, keyed.rejects))
        added = sum(records.nbytes + keys.nbytes for _, keys, records in keyed.records)
        for name, keys, records in keyed.records:
            if len(keys):
                buffers[name].append((keys, records))
        rows, size = rows + keyed.rows, size + added
        # Flush if another batch of this size would not fit. A batch of images can be much of the budget.
        is_full = size + added > job.spill_bytes
        if is_full or report.rejects:
            yield _Progress(report, rows, [flush(name) for name in list(buffers) if is_full])
            rejected += report.rejected
            report, rows, size = TaskReport(task.position), 0, 0 if is_full else size
        if rejected > job.allowed:  # the run has failed; stop, as Ray reports only when the task ends
            return
    yield _Progress(report, rows, list(map(flush, list(buffers))))
