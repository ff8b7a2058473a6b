"""Time whole processes in turn, and measure their memory in a run of its own."""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.workspace import WORK
from tests.support.processes import has_ended, kill_group

OUTPUTS = WORK / "outputs"
SAMPLE_SECONDS = 0.02


class RunError(Exception):
    pass


@dataclass
class Measurement:
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)  # of all processes together
    peak_bytes: int = 0
    output_bytes: int = 0
    error: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def cpu_median(self) -> float:
        return statistics.median(self.cpu_seconds)


@dataclass
class Job:
    """A command that runs in a folder of its own and writes to `out` there."""

    name: str
    command: list[str]
    runs: int
    may_fail: bool = False  # a peer's failure is a result; tfr's ends the suite
    prepare: Callable[["Job"], None] | None = None  # before each run, outside the timing
    exit_code: int = 0

    @property
    def folder(self) -> Path:
        return OUTPUTS / self.name.replace(" ", "-").replace(",", "")

    @property
    def out(self) -> Path:
        return self.folder / "out"


def measure(jobs: list[Job]) -> dict[str, Measurement]:
    """Run each job once untimed, for its memory and to warm the caches, and then in timed rounds.

    Taking turns spreads the machine's drift over all jobs. The last output stays until the next call.
    """
    clear_outputs()
    results = {job.name: Measurement() for job in jobs}
    for turn in range(1 + max(job.runs for job in jobs)):
        for job in jobs:
            result = results[job.name]
            if turn > job.runs or result.error:
                continue
            try:
                if turn == 0:
                    result.peak_bytes = _peak_memory(job)
                    result.output_bytes = _output_bytes(job)
                else:
                    before = _cpu_of_children()
                    result.seconds.append(_seconds(job))
                    result.cpu_seconds.append(_cpu_of_children() - before)
            except RunError as error:
                if not job.may_fail:
                    raise RunError(f"{job.name} {error}") from None
                result.error = str(error)
    return results


def clear_outputs() -> None:
    shutil.rmtree(OUTPUTS, ignore_errors=True)


def _seconds(job: Job) -> float:
    with _running(job) as (process, started):
        has_ended(process, wait=True)
        seconds = time.perf_counter() - started
    if seconds > 1:  # quicker runs come by the dozen
        print(f"  {job.name}: {seconds:.2f} s", file=sys.stderr)
    return seconds


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _peak_memory(job: Job) -> int:
    """The highest total PSS of a job's processes. Unlike RSS, it counts pages that they share once."""
    peak = 0
    with _running(job) as (process, _):
        root = psutil.Process(process.pid)
        while not has_ended(process):
            total = 0
            for member in [root, *root.children(recursive=True)]:
                with suppress(psutil.Error):  # it has just ended
                    total += member.memory_full_info().pss
            peak = max(peak, total)
            time.sleep(SAMPLE_SECONDS)
    return peak


def _output_bytes(job: Job) -> int:
    shards = (path for path in job.out.glob("*") if path.suffix not in (".json", ".jsonl"))
    return sum(path.stat().st_size for path in shards if path.is_file())


@contextmanager
def _running(job: Job) -> Iterator[tuple[subprocess.Popen[bytes], float]]:
    shutil.rmtree(job.folder, ignore_errors=True)
    job.folder.mkdir(parents=True)
    if job.prepare:
        job.prepare(job)
    os.sync()  # or this run would pay for writing out the last one's files
    log = job.folder / "log.txt"
    with log.open("wb") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            job.command,
            cwd=job.folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            yield process, started
        finally:
            kill_group(process)  # a leftover worker would slow the next job
    if process.returncode != job.exit_code:
        raise RunError(failure(process.returncode, log.read_text(errors="replace")))


def failure(code: int, log: str) -> str:
    last_line = log.strip().rpartition("\n")[2]
    return f"exited with {code}: {last_line[:300]}"
