"""Join the part files of a shard that several tasks wrote.

Tasks finish in any order. A part file that arrives early waits, with its rejects on disk, until all earlier
parts of its shard have been joined.
"""

import os
import shutil
from collections.abc import Callable, Iterator

from tfr.dataset.task_report import PartFile, TaskReport
from tfr.pipeline.plan import PlannedShard
from tfr.pipeline.shard_task import ShardJob, indexing, part_file_name, shard_entry
from tfr.storage.local import disk_errors


class Joiner:
    """Appends each part file to the first one of its shard, and renames the result when it is complete.

    `on_growth` is called with the path of the growing file and the number of bytes added.
    """

    def __init__(
        self, shards: list[PlannedShard], job: ShardJob, on_growth: Callable[[str, int], None]
    ) -> None:
        self._shards, self._job, self._on_growth = shards, job, on_growth
        self._joined: dict[int, PartFile] = {}  # by shard: all its parts so far
        self._early: dict[tuple[int, int], TaskReport] = {}  # by shard and part, without their rejects

    def in_order(self, report: TaskReport) -> Iterator[TaskReport]:
        """Yield the reports that are now due, as if one task wrote each shard. So rejects stay in order."""
        number = report.position
        if report.part != self._next_part(number):
            self._defer(report)
            return
        yield report
        while report.part_file:
            self._append(number, report.part, report.part_file)
            if not (later := self._early.pop((number, self._next_part(number)), None)):
                break
            yield from self._deferred_rejects(report := later)
            yield report
        if finished := self._finish(number):
            yield finished

    def _defer(self, report: TaskReport) -> None:
        number, part = report.position, report.part
        early = self._early.setdefault((number, part), TaskReport(number, part=part))
        if report.rejects:
            path = f"{self._path(number, part)}.rejects"
            with disk_errors("write", path), open(path, "ab" if early.rejected else "wb") as file:
                file.write(report.rejects)
        early.tally.add(report.tally)
        early.part_file = report.part_file

    def _deferred_rejects(self, report: TaskReport) -> Iterator[TaskReport]:
        if report.rejected:
            path = f"{self._path(report.position, report.part)}.rejects"
            with disk_errors("read", path), open(path, "rb") as file:
                os.unlink(path)
                while lines := file.readlines(1 << 20):
                    yield TaskReport(report.position, rejects=b"".join(lines))

    def _finish(self, number: int) -> TaskReport | None:
        """If all parts of a shard are joined, finish its file and return its report."""
        planned, folder = self._shards[number], self._job.folder or ""
        if self._next_part(number) < planned.parts:
            return None
        written, path = self._joined.pop(number).written, self._path(number, 0)
        report = TaskReport(number)
        with indexing(planned, self._job, folder, report) as write_index, disk_errors("write", path):
            with open(path, "ab") as file:
                written.finish(file.write, write_index)
            os.replace(path, os.path.join(folder, planned.path))
        report.shards.append(shard_entry(planned, written))
        return report

    def _next_part(self, number: int) -> int:
        return self._joined[number].stop if number in self._joined else 0

    def _path(self, number: int, part: int) -> str:
        return os.path.join(self._job.folder or "", part_file_name(number, part))

    def _append(self, number: int, part: int, part_file: PartFile) -> None:
        joined, path = self._joined.setdefault(number, part_file), self._path(number, 0)
        if part:
            with disk_errors("write", path):
                with open(self._path(number, part), "rb") as source, open(path, "ab") as target:
                    shutil.copyfileobj(source, target, 1 << 18)
                os.unlink(source.name)
            joined.written.extend(part_file.written)
            joined.stop = part_file.stop
        self._on_growth(path, part_file.written.stored.size)
