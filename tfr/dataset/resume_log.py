"""A log of the shards that a run has finished, so that the next run can resume."""

import os
from collections.abc import Callable, Iterator

import msgspec

from tfr.batch import Tally
from tfr.checksum import crc32c, crc_text, file_crc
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
        self._with_rejects: set[int] = set()  # the positions of the reports that have rejects
        # By position: the counts that arrived before their shards were finished, and the CRC of their
        # rejects.
        self._ahead: dict[int, tuple[Tally, int]] = {}

    @property
    def has_begun(self) -> bool:
        return self._work.has("log")

    @property
    def is_forced(self) -> bool:
        """Whether a forced run has begun, and no run has finished since."""
        return self._work.has("forced")

    def force(self) -> None:
        """Discard all earlier work, and make every later run convert, until one of them finishes."""
        self._work.remove("log", "files", "rejects")
        self._work.write("forced", b"")

    def is_for(self, fingerprint: str) -> bool:
        return self._work.read("log").startswith(f"{fingerprint} ".encode())

    def begin(self, fingerprint: str) -> None:
        """Discard earlier work, unless it is for this fingerprint."""
        if not self.is_for(fingerprint):
            self._work.remove("log", "files", "rejects")
        self._with_rejects.clear()

    def resume(self, fingerprint: str, plan: str, holds: Callable[[File], bool]) -> list[TaskReport]:
        """Return the logged reports for this fingerprint and plan whose files all pass `holds`.

        No shard is in two of the reports.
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
        """Save a report's rejects, and log its shards as finished."""
        position = report.position
        tally, crc = self._ahead.pop(position, (Tally(), 0))
        if report.rejects:
            with disk_errors("write to", self._work.path):
                os.makedirs(self._work.file("rejects"), exist_ok=True)
                mode = "ab" if position in self._with_rejects else "wb"
                with open(self._rejects_path(position), mode) as part:
                    part.write(report.rejects)
            self._with_rejects.add(position)
            crc = crc32c(report.rejects, crc)
        tally.add(report.tally)
        if report.shards:
            entry = TaskReport(position, report.shards, report.extras, tally)
            entry.rejects_crc32c = crc_text(crc) if tally.rejected else None
            with disk_errors("write to", self._work.path), open(self._work.file("log"), "ab") as log:
                log.write((b"" if log.tell() else self._header) + self._line(entry))
        elif position in self._with_rejects or report.part_file or report.part:  # more of the shard will come
            self._ahead[position] = tally, crc

    def rejects(self) -> Iterator[bytes]:
        """The lines of all rejects so far, in the order of the input."""
        for position in sorted(self._with_rejects):
            with open(self._rejects_path(position), "rb") as lines:
                yield from lines

    def _rejects_path(self, position: int) -> str:
        return self._work.file(f"rejects/{position}")

    def _line(self, report: TaskReport) -> bytes:
        return self._with_checksum(msgspec.json.encode(report)) + b"\n"

    def _with_checksum(self, content: bytes) -> bytes:
        """Prefix a line with a checksum. It covers the header too, so the line is invalid in other logs."""
        return b"%08x %s" % (crc32c(self._header + content), content)

    def _logged(self) -> Iterator[TaskReport]:
        """Yield the logged reports, skipping lines that a kill or a power cut has damaged."""
        for line in self._work.read("log").split(b"\n"):
            if line == self._with_checksum(line[9:]):
                yield msgspec.json.decode(line[9:], type=TaskReport)

    def _has_its_rejects(self, report: TaskReport) -> bool:
        path = self._rejects_path(report.position)
        with disk_errors("read", path):
            return not report.rejected or (os.path.exists(path) and file_crc(path) == report.rejects_crc32c)
