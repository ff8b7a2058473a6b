"""Reading without TensorFlow: against other readers, at ten times the size, and at random"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import checks, environments, jobs, workloads
from benchmarks.measure import OUTPUTS, clear_outputs
from benchmarks.options import Options
from benchmarks.real import any_table
from benchmarks.report import Report
from benchmarks.workloads import Workload

# By their names in programs/reader.py.
OWN = {
    "tfr.batches": "batches",
    "tfr.batches, shuffled": "shuffled",
    "tfr.read_arrow": "read_arrow",
    "read_dataframe": "read_dataframe",
    "tfr.load": "load",
    "decompressing alone": "decompress",
}
PEERS = {"PyPI's tfrecord": "tfrecord", "TFX": "tfx"}
STREAMS = ["tfr.batches", "tfr.batches, shuffled", "tfr.read_arrow"]


def run(options: Options, report: Report) -> None:
    report.notes.append(
        "One epoch of all features in batches of 256, from tfr's default shards. Each reader has a process "
        "of its own, whose imports are not timed. Memory is its peak RSS."
    )
    for name in options.chosen([*workloads.MAIN, "flights"]):
        work = any_table(name, options.mb)
        clear_outputs()
        plain = convert(work, "plain")
        peers = [peer for peer in PEERS if options.peers and (peer != "TFX" or "tfx" in options.peers)]
        found = _compare(work, plain, [*OWN, *peers], options, report)
        speed = {reader: 1 / result["seconds"] for reader, result in found.items()}
        report.at_least(
            f"{name}: tfr.batches against tfr.load",
            speed["tfr.batches"] / speed["tfr.load"],
            3 if name == "clicks" else 2,
        )
        _seekable(work, report)
        if name == "pairs":
            large = workloads.repeated(work, options.mb, 10)
            for reader, result in _compare(large, convert(large, "large"), STREAMS, options, report).items():
                growth = result["peak_bytes"] / found[reader]["peak_bytes"]
                report.at_most(f"{reader}: peak memory, 10x against 1x", growth, 1.3)


def convert(work: Workload, name: str, *flags: str) -> Path:
    subprocess.run([*jobs.convert(name, work, 0, *flags).command, "-q", "-o", OUTPUTS / name], check=True)
    os.sync()
    return OUTPUTS / name


def _compare(
    work: Workload, folder: Path, readers: list[str], options: Options, report: Report
) -> dict[str, dict[str, float]]:
    """Run the readers in turn, and return the medians of each."""
    runs: dict[str, list[Any]] = {reader: [] for reader in readers}
    for turn in range(max(options.runs, options.peer_runs)):
        for reader in list(runs):
            if turn < (options.runs if reader in OWN else options.peer_runs):
                if (how := _interpreter(reader, options)) is None:
                    report.faults.append(
                        f"{reader} could not be installed; see {environments.log_name('tfx')}"
                    )
                    del runs[reader]
                    continue
                runs[reader].append(
                    checks.ask("reader.py", (OWN | PEERS)[reader], folder, integer_column(work), **how)
                )
    report.data[work.name] = runs
    medians = {}
    expected = work.counts.rows, runs[readers[0]][0]["sum"]
    for reader, results in runs.items():
        if reader != "decompressing alone" and any(
            (result["rows"], result["sum"]) != expected for result in results
        ):
            report.faults.append(f"{work.name}: {reader} gave other rows than the {work.counts.rows:,}")
        medians[reader] = {
            key: median(result[key] for result in results) for key in ("seconds", "peak_bytes")
        }
        report.rows.append(
            {
                "workload": work.name,
                "reader": reader,
                "rows a second": f"{work.counts.rows / medians[reader]['seconds']:,.0f}",
                "peak MB": f"{medians[reader]['peak_bytes'] / 1e6:,.0f}",
            }
        )
    return medians


def _interpreter(reader: str, options: Options) -> dict[str, Any] | None:
    """What `checks.ask` needs to run a reader, or None if it can't be installed."""
    python = environments.python_for("tfx", options.peer_python) if reader == "TFX" else sys.executable
    return {"python": python} if python else None


def _seekable(work: Workload, report: Report) -> None:
    folders = {
        name: convert(work, name, "--shard-size", "100MB", *flags)
        for name, flags in {"no index": [], "--index": ["--index"]}.items()
    }
    document = json.loads(work.metadata.read_text())
    document["convert"] |= {"index": "auto", "shard_size": "100MB"}
    (path := OUTPUTS / "auto.json").write_text(json.dumps(document))
    subprocess.run([jobs.TFR, path, "--only-convert", "-q", "-o", OUTPUTS / "auto"], check=True)
    for name, folder, most, least in [
        ("auto", OUTPUTS / "auto", 1.03, 600),
        ("--index", folders["--index"], 1.07, 2500),
    ]:
        report.at_most(
            f"{work.name}, {name}: size against none", _size(folder) / _size(folders["no index"]), most
        )
        found = checks.ask("reader.py", "source", folder, integer_column(work))
        report.at_least(f"{work.name}, {name}: random reads a CPU-second", found["rate"], least, "")
        if not found["right"]:
            report.faults.append(f"{work.name}: tfr.source gave other rows than tfr.read_arrow")


def _size(folder: Path) -> int:
    listed = checks.manifest(folder)
    return sum(file["bytes"] for file in listed["shards"] + listed.get("extras", []))


def integer_column(work: Workload) -> str:
    """An integer column with no gaps, whose sum the readers must agree on."""
    return next(name for name in ("id", "i0", "flight", "label") if name in work.table.types)
