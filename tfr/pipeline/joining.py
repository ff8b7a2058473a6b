"""Put together the shards that several tasks have written a fragment of."""

import os
import shutil
from collections.abc import Callable, Iterator

from tfr.dataset.task_report import PartFile, TaskReport
from tfr.pipeline.plan import Planned
from tfr.pipeline.shard_task import ShardJob, fragment_name, indexing, listed
from tfr.storage.local import disk_errors


class Joiner:
    """The file of a shard's first fragment grows into the shard. `on_growth` gets its path and its gain."""

    def __init__(self, shards: list[Planned], job: ShardJob, on_growth: Callable[[str, int], None]) -> None:
        self._shards, self._job, self._on_growth = shards, job, on_growth
        self._joined: dict[int, PartFile] = {}  # by shard: all its parts so far
        self._early: dict[tuple[int, int], TaskReport] = {}  # by shard and part, less their rejects

    def in_turn(self, report: TaskReport) -> Iterator[TaskReport]:
        """The reports whose turn has come, as if one task wrote each shard. So bad rows count in order."""
        number = report.position
        if report.part != self._next_part(number):
            self._hold(report)
            return
        yield report
        while report.part_file:
            self._append(number, report.part, report.part_file)
            if not (later := self._early.pop((number, self._next_part(number)), None)):
                break
            yield from self._held_rejects(report := later)
            yield report
        if whole := self._finish(number):
            yield whole

    def _hold(self, report: TaskReport) -> None:
        number, part = report.position, report.part
        early = self._early.setdefault((number, part), TaskReport(number, part=part))
        if report.rejects:
            path = f"{self._path(number, part)}.rejects"
            with disk_errors("write", path), open(path, "ab" if early.rejected else "wb") as file:
                file.write(report.rejects)
        early.tally.add(report.tally)
        early.part_file = report.part_file

    def _held_rejects(self, report: TaskReport) -> Iterator[TaskReport]:
        if report.rejected:
            path = f"{self._path(report.position, report.part)}.rejects"
            with disk_errors("read", path), open(path, "rb") as file:
                os.unlink(path)
                while lines := file.readlines(1 << 20):
                    yield TaskReport(report.position, rejects=b"".join(lines))

    def _finish(self, number: int) -> TaskReport | None:
        """If all fragments of a shard are joined, end it and report it."""
        planned, folder = self._shards[number], self._job.folder or ""
        if self._next_part(number) < planned.parts:
            return None
        written, path = self._joined.pop(number).written, self._path(number, 0)
        report = TaskReport(number)
        with indexing(planned, self._job, folder, report) as write_index, disk_errors("write", path):
            with open(path, "ab") as file:
                written.finish(file.write, write_index)
            os.replace(path, os.path.join(folder, planned.path))
        report.shards.append(listed(planned, written))
        return report

    def _next_part(self, number: int) -> int:
        return self._joined[number].stop if number in self._joined else 0

    def _path(self, number: int, part: int) -> str:
        return os.path.join(self._job.folder or "", fragment_name(number, part))

    def _append(self, number: int, part: int, fragment: PartFile) -> None:
        joined, path = self._joined.setdefault(number, fragment), self._path(number, 0)
        if part:
            with disk_errors("write", path):
                with open(self._path(number, part), "rb") as source, open(path, "ab") as target:
                    shutil.copyfileobj(source, target, 1 << 18)
                os.unlink(source.name)
            joined.written.extend(fragment.written)
            joined.stop = fragment.stop
        self._on_growth(path, fragment.written.stored.size)
