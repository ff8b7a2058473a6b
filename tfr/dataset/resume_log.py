"""What a run has finished, so that the next one can go on from there."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator

import msgspec

from tfr.batch import Reject, Tally
from tfr.checksum import crc32c, crc_text, file_crc
from tfr.dataset.local.work_folder import WorkFolder
from tfr.dataset.manifest import BAD_JSON
from tfr.dataset.names import INDEX_FOLDER
from tfr.dataset.seal import is_sealed, seal
from tfr.dataset.task_report import TaskReport
from tfr.storage.local import disk_errors, replacing


class ResumeLog:
    def __init__(self, work: WorkFolder) -> None:
        self._work = work
        self._header = b""
        self._with_rejects: set[int] = set()  # the positions of reports that have some
        # By position: the counts that came ahead of their shards, and the CRC of their rejects.
        self._ahead: dict[int, tuple[Tally, int]] = {}

    @property
    def is_forced(self) -> bool:
        """Whether a forced run has begun, and no run has finished since."""
        return self._work.has("forced")

    def force(self) -> None:
        """Drop all earlier work, and have every run convert until one finishes."""
        self._work.remove("journal", "files", "rejects")
        self._work.write("forced", b"")

    def cancel_force(self) -> None:
        self._work.remove("forced")

    def is_for(self, fingerprint: str) -> bool:
        return self._work.read("journal").startswith(f"{fingerprint} ".encode())

    def begin(self, fingerprint: str) -> None:
        """Clear away the work on any other dataset."""
        if not self.is_for(fingerprint):
            self._work.remove("journal", "files", "rejects")

    def resume(self, fingerprint: str, plan: str, usable: Callable[[TaskReport], bool]) -> list[TaskReport]:
        """Return the earlier reports for this fingerprint and plan that are sound and `usable`.

        No shard is in two of them.
        """
        self._header = f"{fingerprint} {plan} sealed\n".encode()
        self._ahead.clear()  # a scatter's positions are rows, not shards
        reports: list[TaskReport] = []
        done: set[int] = set()
        for report in self._logged():
            if done.isdisjoint(report.numbers) and usable(report) and self._has_its_rejects(report):
                reports.append(report)
                done.update(report.numbers)
        self._with_rejects.update(report.position for report in reports if report.tally.rejected)
        if reports:
            self._work.write("journal", self._header + b"".join(map(self._line, reports)))
        else:
            self._work.remove("journal", "files")
        with disk_errors("write to", self._work.path):
            os.makedirs(os.path.join(self._work.staging, INDEX_FOLDER), exist_ok=True)
        return reports

    def record(self, report: TaskReport) -> None:
        """Keep a report's rejects, and note its shards as finished."""
        position = report.position
        tally, crc = self._ahead.pop(position, (Tally(), 0))
        if report.rejects:
            with disk_errors("write to", self._work.path):
                os.makedirs(self._work.file("rejects"), exist_ok=True)
                with open(self._work.file(f"rejects/{position}"), "ab" if tally.rejected else "wb") as part:
                    part.write(report.rejects)
            self._with_rejects.add(position)
            crc = crc32c(report.rejects, crc)
        tally.add(report.tally)
        if report.shards:
            entry = TaskReport(position, report.shards, report.extras, tally)
            entry.rejects_crc32c = crc_text(crc) if tally.rejected else None
            with disk_errors("write to", self._work.path), open(self._work.file("journal"), "ab") as log:
                log.write((b"" if log.tell() else self._header) + self._line(entry))
        elif tally.rejected:
            self._ahead[position] = tally, crc

    def reject_files(self) -> list[str]:
        """The files with all rejects so far, in the order of the input."""
        return [self._work.file(f"rejects/{position}") for position in sorted(self._with_rejects)]

    def gather_rejects(self, path: str) -> None:
        """Write those to one file."""
        with replacing(path) as whole:
            for own in self.reject_files():
                with open(own, "rb") as part:
                    shutil.copyfileobj(part, whole)

    def end(self) -> None:
        """Drop what this run and earlier ones left."""
        self._work.remove("journal", "rejects.jsonl")

    def _line(self, report: TaskReport) -> bytes:
        return seal(report, self._header) + b"\n"

    def _logged(self) -> Iterator[TaskReport]:
        """The reports of the lines that no kill or power cut has damaged."""
        header, *lines = self._work.read("journal").split(b"\n")
        if header + b"\n" == self._header:
            lines = [line for line in lines if is_sealed(line, self._header)]
        elif header + b" sealed\n" != self._header:  # the first release's log has no checksums
            return
        for line in lines:
            try:
                yield msgspec.json.decode(line, type=TaskReport)
            except BAD_JSON:
                continue

    def _has_its_rejects(self, report: TaskReport) -> bool:
        if not report.tally.rejected:
            return True
        path = self._work.file(f"rejects/{report.position}")
        if not report.rejects_crc32c:
            return count_rejects(path) == report.tally.rejected
        with disk_errors("read", path):
            return os.path.exists(path) and file_crc(path) == report.rejects_crc32c


def count_rejects(path: str) -> Counter[str]:
    """Count the entries of a rejects file by input file. One with a broken line counts as empty."""
    try:
        with open(path, "rb") as lines:
            decode = msgspec.json.Decoder(Reject).decode
            return Counter(decode(line if line.endswith(b"\n") else b"").file for line in lines)
    except (OSError, *BAD_JSON):
        return Counter()
