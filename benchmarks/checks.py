"""Whether the timed runs wrote the right thing."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from isal import igzip, isal_zlib

from benchmarks.measure import Job, RunError, failure
from benchmarks.workloads import Counts, Workload
from benchmarks.workspace import PROGRAMS


def ask(program: str, *arguments: object, python: object = sys.executable, env: Any = None) -> Any:
    """The JSON that one of `programs` prints. They run apart, to keep TensorFlow out of the harness."""
    command = [str(python), str(PROGRAMS / program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    if done.returncode:
        raise RunError(f"{program} {failure(done.returncode, done.stderr)}")
    return json.loads(done.stdout)


def manifest(out: Path) -> dict[str, Any]:
    (path,) = out.glob("*.manifest.json")
    return json.loads(path.read_text())


def records_crc(out: Path) -> int:
    """A checksum of all records in order, however shards divide them."""
    crc = 0
    for shard in manifest(out)["shards"]:
        crc = isal_zlib.crc32(igzip.decompress((out / shard["path"]).read_bytes()), crc)
    return crc


def wrong_counts(work: Workload, job: Job) -> list[str]:
    """A fault, if tfr's counts are not those that the workload was written with."""
    listed = manifest(job.out)
    found = Counts(listed["rows"], listed["rejected"], sum(listed.get("missing", {}).values()))
    return [] if found == work.counts else [f"{work.name}: {job.name} gave {found}, not {work.counts}"]


def compare_records(work: Workload, jobs: list[Job]) -> tuple[dict[str, str], list[str]]:
    """Each converter's records against the first one's: a verdict by job, and the faults."""
    converters = [job for job in jobs if job.name != "floor"]
    digests = ask("digest.py", work.metadata, *(job.out for job in converters))
    if work.counts.missing:  # some peers write a missing value as a name with no list
        digests = [digest | {"bytes": None} for digest in digests]
    verdicts, faults = {}, []
    for job in jobs:
        if job.name == "floor":  # it writes no records, only how many rows it parsed
            parsed = sum(int(path.read_text()) for path in job.out.glob("*.json"))
            if parsed != work.counts.rows:
                faults.append(f"{work.name} has {work.counts.rows:,} rows: floor parsed {parsed:,}")
    for job, digest in zip(converters, digests, strict=True):
        if job.name == "ptars":  # it wraps each feature in a message of its own
            digest["bytes"] = digests[0].get("bytes")
        if digest.get("rows") == work.counts.rows and digest == digests[0]:
            verdicts[job.name] = f"{digest['rows']:,}" if job is converters[0] else "same"
        else:
            verdicts[job.name] = "**differ**"
            faults.append(
                f"{work.name} has {work.counts.rows:,} rows: {job.name} wrote {digest}, "
                f"{converters[0].name} {digests[0]}"
            )
    return verdicts, faults
