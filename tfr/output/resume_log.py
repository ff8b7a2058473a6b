"""What a run has finished, so that the next one can go on from there."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress

import msgspec

from tfr.batch import TaskReport
from tfr.manifest import File
from tfr.output.local.work_folder import WorkFolder
from tfr.output.naming import INDEX_FOLDER
from tfr.storage.local import disk_errors, replacing

_lines = msgspec.json.Encoder().encode_lines


class ResumeLog:
    def __init__(self, work: WorkFolder) -> None:
        self._work = work
        self._header = b""
        self._with_rejects: list[int] = []  # the positions of reports that have some

    def is_for(self, fingerprint: str) -> bool:
        return self._work.read("journal").startswith(f"{fingerprint} ".encode())

    def begin(self, fingerprint: str) -> None:
        """Clear away the work on any other dataset."""
        if not self.is_for(fingerprint):
            self._work.remove("journal", "files", "rejects")

    def resume(self, fingerprint: str, plan: str, holds: Callable[[File], bool]) -> list[TaskReport]:
        """Return the earlier reports for this fingerprint and plan whose files all pass `holds`."""
        self._header = f"{fingerprint} {plan}\n".encode()
        log = self._work.read("journal")
        reports = []
        for line in log.splitlines()[1:] if log.startswith(self._header) else ():
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # the run was killed within this line
                reports.append(msgspec.json.decode(line, type=TaskReport))
        reports = [r for r in reports if self._has_its_rejects(r) and all(map(holds, r.files))]
        self._with_rejects += [report.position for report in reports if report.tally.rejected]
        if reports:
            self._work.write("journal", self._header + _lines(reports))
        else:
            self._work.remove("journal", "files")
        with disk_errors("write to", self._work.path):
            os.makedirs(os.path.join(self._work.staging, INDEX_FOLDER), exist_ok=True)
        return reports

    def record(self, report: TaskReport) -> None:
        """Keep a report's rejects, and note its shards as finished."""
        if report.rejects:
            self._work.write(f"rejects/{report.position}", _lines(report.rejects))
            self._with_rejects.append(report.position)
        if report.shards:
            entry = msgspec.structs.replace(report, rejects=[], uploaded=None)
            with disk_errors("write to", self._work.path), open(self._work.file("journal"), "ab") as log:
                log.write((b"" if log.tell() else self._header) + _lines([entry]))

    def gather_rejects(self, path: str) -> None:
        """Write all rejects so far to one file, in the order of the input."""
        with replacing(path) as whole:
            for position in sorted(self._with_rejects):
                with open(self._work.file(f"rejects/{position}"), "rb") as part:
                    shutil.copyfileobj(part, whole)

    def end(self) -> None:
        """Drop what this run and earlier ones left."""
        self._work.remove("journal", "rejects.jsonl")

    def _has_its_rejects(self, report: TaskReport) -> bool:
        return not report.tally.rejected or self._work.has(f"rejects/{report.position}")
