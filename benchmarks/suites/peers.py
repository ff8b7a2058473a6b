"""`tfr FILE -o out` against other converters"""

from collections.abc import Sequence

from benchmarks import checks, environments, jobs, typed, workloads
from benchmarks.measure import Job, Measurement
from benchmarks.options import Options
from benchmarks.real import any_table
from benchmarks.report import Report, figures, ratio
from benchmarks.workloads import Workload

WORKLOADS = ["pairs", "clicks", "floats", "flights", "weather"]
LEVEL_6 = "tfr level 6"
# The most time against `floor` on the CSV file.
FLOOR_TARGETS = {
    "tfr": {"pairs": 1.4, "clicks": 1.6, "flights": 1.8},
    "tfr one shard": {"pairs": 1.5, "clicks": 1.7, "flights": 1.9},
    "tfr Parquet": {"pairs": 1.4, "clicks": 1.6, "flights": 1.8},
    "tfr JSON Lines": {"pairs": 1.7, "clicks": 2.6, "flights": 3.5},
    "tfr metadata": {"pairs": 1.4, "clicks": 1.6, "floats": 1.25, "flights": 1.7},
}


def run(options: Options, report: Report) -> None:
    peers = [peer for peer in options.peers if peer != "datasets"]  # it writes no TFRecords
    describe_peers(peers, options, report)
    for name in options.chosen(WORKLOADS):
        work, runs = any_table(name, options.mb), options.runs
        text = workloads.with_header(work, options.mb)
        guessed = [
            jobs.direct("tfr", text, runs),
            jobs.direct("tfr one shard", text, runs, "--num-shards", "1"),
            jobs.direct("tfr Parquet", typed.as_parquet(work, options.mb), runs),
            jobs.direct("tfr JSON Lines", typed.as_jsonl(work, options.mb), runs),
            python := jobs.direct("tfr without kernel", text, runs),
        ]
        python.command[:0] = ["env", "TFR_NATIVE=0"]
        as_peers = ["--column", "time_hour=str"] if "time_hour" in work.table.types else []
        same = [
            jobs.convert("tfr metadata", work, runs),
            jobs.direct(LEVEL_6, text, runs, "--compression-level", "6", *as_peers),
        ]
        results = compare(work, same, peers, options, report, guessed)
        report.faults += checks.wrong_counts(work, guessed[0])
        if len({checks.records_crc(job.out) for job in guessed}) > 1:
            report.faults.append(f"{name}: the guessed datasets differ in their records")
        if checks.manifest(python.out) != checks.manifest(guessed[0].out):
            report.faults.append(f"{name}: the shards have other checksums without the kernel")
        _targets(name, results, report)


def describe_peers(peers: list[str], options: Options, report: Report) -> None:
    if "floor" in peers:
        report.notes.append("`floor` only parses and compresses. It runs in tfr's environment.\n")
    for peer in peers:
        if peer != "floor" and (python := environments.python_for(peer, options.peer_python)):
            report.notes.append(f"- {peer}, {options.peer_runs} timed: {environments.versions(python)}")


def compare(
    work: Workload,
    same: list[Job],
    peers: list[str],
    options: Options,
    report: Report,
    others: Sequence[Job] = (),
) -> dict[str, Measurement]:
    """Measure tfr's jobs and the peers on one workload. The `same` jobs have to write the peers' records."""
    worked, results = jobs.against_peers(work, [*others, *same], peers, options)
    report.keep(work.name, results)
    verdicts, faults = checks.compare_records(work, worked[len(others) :])
    report.faults += faults
    for name, result in results.items():
        ratios = {"/ tfr": ratio(result, results["tfr"]), "/ floor": ratio(result, results.get("floor"))}
        row = {"workload": work.name, "converter": name} | figures(result) | ratios
        report.rows.append(row | {"records": verdicts.get(name, "")})
    return results


def _targets(name: str, results: dict[str, Measurement], report: Report) -> None:
    times = {job: result.median for job, result in results.items() if not result.error}
    for job, bounds in FLOOR_TARGETS.items() if "floor" in times else ():
        if name in bounds:
            report.at_most(f"{name}: {job}, time against floor", times[job] / times["floor"], bounds[name])
    if rivals := [peer for peer in environments.REQUIREMENTS if peer in times]:
        best = min(rivals, key=times.__getitem__)
        against = f"speed against {best}, the fastest of {', '.join(rivals)}"
        report.at_least(f"{name}: {against}", times[best] / times["tfr"], 6)
        report.at_least(f"{name}: level 6, speed against {best}", times[best] / times[LEVEL_6], 3)
        size = results[LEVEL_6].output_bytes / results[best].output_bytes
        report.at_most(f"{name}: level 6, size against {best}", size, 1.03)
