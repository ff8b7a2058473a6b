"""The commands that the suites time: tfr, and its peers."""

import sys
from pathlib import Path

from benchmarks import environments
from benchmarks.measure import Job, Measurement, measure
from benchmarks.options import Options
from benchmarks.workloads import Workload
from benchmarks.workspace import PROGRAMS
from tests.support.network import loopback_only

TFR = str(Path(sys.executable).with_name("tfr"))


def convert(name: str, work: Workload, runs: int, *flags: str) -> Job:
    return Job(name, [TFR, str(work.metadata), "--only-convert", *flags], runs)


def direct(name: str, work: Workload, runs: int, *flags: str) -> Job:
    return Job(name, [TFR, str(work.file), "-o", "out", *flags], runs)


def against_peers(
    work: Workload, tfr_jobs: list[Job], peers: list[str], options: Options
) -> tuple[list[Job], dict[str, Measurement]]:
    """Measure tfr's jobs in turn with the peers'. Returns the jobs that worked, and every result."""
    jobs, absent = list(tfr_jobs), {}
    for peer in peers:
        python = environments.python_for(peer, options.peer_python)
        if python is None:
            absent[peer] = Measurement(error=f"could not be installed; see {environments.log_name(peer)}")
            continue
        command = [str(python), str(PROGRAMS / "peer.py"), peer, str(work.metadata), "out"]
        if peer == "floor":
            jobs.append(Job(peer, command, options.runs, may_fail=True))
        elif peer == "ray" and not loopback_only():
            # Ray's start-up asks cloud metadata addresses, even with usage statistics off.
            absent[peer] = Measurement(error="runs only where `unshare -n` can keep it on loopback")
        else:
            jobs.append(Job(peer, [*loopback_only(), *command], options.peer_runs, may_fail=True))
    results = measure(jobs) | absent
    return [job for job in jobs if not results[job.name].error], results
