"""What a run has finished, so that the next one can go on from there."""

import os
from collections.abc import Callable, Iterator

import msgspec

from tfr.batch import Tally
from tfr.checksum import crc32c, file_crc
from tfr.dataset.manifest import File
from tfr.dataset.names import INDEX_FOLDER
from tfr.dataset.task_report import TaskReport
from tfr.dataset.work_folder import WorkFolder
from tfr.features import RULES
from tfr.storage.local import disk_errors


class ResumeLog:
    def __init__(self, work: WorkFolder) -> None:
        self._work = work
        self._header = b""
        self._with_rejects: set[int] = set()  # the positions of reports that have some
        self._ahead: dict[int, Tally] = {}  # by position: the counts that came before their shards

    @property
    def has_begun(self) -> bool:
        return self._work.has("log")

    @property
    def is_forced(self) -> bool:
        """Whether a forced run has begun, and no run has finished since."""
        return self._work.has("forced")

    def force(self) -> None:
        """Drop all earlier work, and have every run convert until one finishes."""
        self._work.remove("log", "files", "rejects")
        self._work.write("forced", b"")

    def is_for(self, fingerprint: str) -> bool:
        return self._work.read("log").startswith(f"{fingerprint} ".encode())

    def begin(self, fingerprint: str) -> None:
        """Clear away the work on any other dataset."""
        if not self.is_for(fingerprint):
            self._work.remove("log", "files", "rejects")
        self._with_rejects.clear()

    def resume(self, fingerprint: str, plan: str, holds: Callable[[File], bool]) -> list[TaskReport]:
        """Return the earlier reports for this fingerprint and plan whose files the run still `holds`.

        No shard is in two of them.
        """
        self._header = f"{fingerprint} {plan} {RULES}\n".encode()
        self._ahead.clear()  # a scatter's positions are rows, not shards
        reports: list[TaskReport] = []
        done: set[int] = set()
        for report in self._logged():
            if (
                done.isdisjoint(report.numbers)
                and all(map(holds, report.files))
                and self._has_its_rejects(report)
            ):
                reports.append(report)
                done.update(report.numbers)
        self._with_rejects.update(report.position for report in reports if report.tally.rejected)
        if reports:
            self._work.write("log", self._header + b"".join(map(self._line, reports)))
        else:
            self._work.remove("log", "files")
        with disk_errors("write to", self._work.path):
            os.makedirs(os.path.join(self._work.staging, INDEX_FOLDER), exist_ok=True)
        return reports

    def record(self, report: TaskReport) -> None:
        """Keep a report's rejects, and note its shards as finished."""
        position, tally = report.position, self._ahead.get(report.position, Tally())
        tally.add(report.tally)
        with disk_errors("write to", self._work.path):
            if report.rejects:
                os.makedirs(self._work.file("rejects"), exist_ok=True)
                with open(
                    self._rejects_path(position), "ab" if position in self._with_rejects else "wb"
                ) as part:
                    part.write(report.rejects)
                self._with_rejects.add(position)
            if report.shards:
                entry = TaskReport(position, report.shards, report.extras, tally)
                entry.rejects_crc32c = file_crc(self._rejects_path(position)) if tally.rejected else None
                with open(self._work.file("log"), "ab") as log:
                    log.write((b"" if log.tell() else self._header) + self._line(entry))
                self._ahead.pop(position, None)
            elif tally.rejected or report.fragment:
                self._ahead[position] = tally

    def rejects(self) -> Iterator[bytes]:
        """The lines of all rejects so far, in the order of the input."""
        for position in sorted(self._with_rejects):
            with open(self._rejects_path(position), "rb") as lines:
                yield from lines

    def _rejects_path(self, position: int) -> str:
        return self._work.file(f"rejects/{position}")

    def _line(self, report: TaskReport) -> bytes:
        return self._summed(msgspec.json.encode(report)) + b"\n"

    def _summed(self, content: bytes) -> bytes:
        """Put a checksum in front, which covers the header too, so that the line is valid in no other log."""
        return b"%08x %s" % (crc32c(self._header + content), content)

    def _logged(self) -> Iterator[TaskReport]:
        """The reports of the lines that no kill or power cut has damaged."""
        for line in self._work.read("log").split(b"\n"):
            if line == self._summed(line[9:]):
                yield msgspec.json.decode(line[9:], type=TaskReport)

    def _has_its_rejects(self, report: TaskReport) -> bool:
        path = self._rejects_path(report.position)
        with disk_errors("read", path):
            return not report.rejected or (os.path.exists(path) and file_crc(path) == report.rejects_crc32c)
