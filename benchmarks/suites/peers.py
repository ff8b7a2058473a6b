"""tfr against other converters"""

from benchmarks import checks, environments, jobs, workloads
from benchmarks.flights import flights
from benchmarks.measure import Job, Measurement
from benchmarks.options import Options
from benchmarks.report import Report, figures, ratio
from benchmarks.workloads import Workload

LEVEL_6 = "tfr level 6"
NO_KERNEL = "tfr without kernel"
FLOOR_TARGETS = {"pairs": 1.4, "clicks": 1.6, "floats": 1.25, "flights": 1.7}


def run(options: Options, report: Report) -> None:
    peers = [peer for peer in options.peers if peer != "datasets"]  # it writes no TFRecords
    describe_peers(peers, options, report)
    for name in options.chosen(list(FLOOR_TARGETS)):
        work = flights(options.mb) if name == "flights" else workloads.clean(name, options.mb)
        level_6 = jobs.convert(LEVEL_6, work, options.runs, "--compression-level", "6")
        python = jobs.convert(NO_KERNEL, work, options.runs)
        python.command[:0] = ["env", "TFR_NATIVE=0"]
        results = compare(work, [level_6, python], peers, options, report)
        report.faults += checks.wrong_counts(work, python)
        if checks.manifest(python.out) != checks.manifest(jobs.convert("tfr", work, 0).out):
            report.faults.append(f"{name}: the shards have other checksums without the kernel")
        reference = checks.ask("rewrite.py", level_6.out)
        report.data[name][LEVEL_6]["tensorflow_bytes"] = reference
        _targets(name, results, reference, report)


def describe_peers(peers: list[str], options: Options, report: Report) -> None:
    if "floor" in peers:
        report.notes.append("`floor` only parses and compresses. It runs in tfr's environment.\n")
    for peer in peers:
        if peer != "floor" and (python := environments.python_for(peer, options.peer_python)):
            report.notes.append(f"- {peer}, {options.peer_runs} timed: {environments.versions(python)}")


def compare(
    work: Workload, more: list[Job], peers: list[str], options: Options, report: Report
) -> dict[str, Measurement]:
    """Measure tfr, `more` and the peers on one workload, check their records, and add their rows."""
    own = [jobs.convert("tfr", work, options.runs), *more]
    worked, results = jobs.against_peers(work, own, peers, options)
    report.keep(work.name, results)
    verdicts, faults = checks.compare_records(work, worked)
    report.faults += faults
    for name, result in results.items():
        ratios = {"/ tfr": ratio(result, results["tfr"]), "/ floor": ratio(result, results.get("floor"))}
        row = {"workload": work.name, "converter": name} | figures(result) | ratios
        report.rows.append(row | {"records": verdicts.get(name, "")})
    return results


def _targets(name: str, results: dict[str, Measurement], reference: int, report: Report) -> None:
    times = {job: result.median for job, result in results.items() if not result.error}
    if "floor" in times:
        report.at_most(f"{name}: time against floor", times["tfr"] / times["floor"], FLOOR_TARGETS[name])
    if rivals := [peer for peer in environments.REQUIREMENTS if peer in times]:
        best = min(rivals, key=times.__getitem__)
        against = f"speed against {best}, the fastest of {', '.join(rivals)}"
        report.at_least(f"{name}: {against}", times[best] / times["tfr"], 6)
        report.at_least(f"{name}: level 6, speed against {best}", times[best] / times[LEVEL_6], 1)
    size = results[LEVEL_6].output_bytes / reference
    report.at_most(
        f"{name}: level 6, size against TensorFlow's writer ({reference / 1e6:.1f} MB)", size, 1.03
    )
