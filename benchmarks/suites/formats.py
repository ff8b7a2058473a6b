"""The same table as CSV, Parquet and JSON Lines"""

from benchmarks import checks, jobs, typed, workloads
from benchmarks.measure import measure
from benchmarks.options import Options
from benchmarks.report import Report, figures, ratio
from benchmarks.suites.peers import describe_peers
from benchmarks.workloads import Workload

SMALL_GROUP = 122_880  # rows, as DuckDB writes them
ONE_GROUP = 1 << 26


def run(options: Options, report: Report) -> None:
    peers = [peer for peer in options.peers if peer == "ray"]
    if peers:
        describe_peers(peers, options, report)
    for name in options.chosen(workloads.MAIN):
        _time(workloads.clean(name, options.mb), peers, options, report)
    for name in options.chosen(["pairs"]):
        _memory(workloads.clean(name, options.mb), options, report)


def _time(text: Workload, peers: list[str], options: Options, report: Report) -> None:
    works = {
        "CSV": text,
        "Parquet": typed.as_parquet(text, options.mb),
        "Parquet, small groups": typed.as_parquet(text, options.mb, 1, SMALL_GROUP),
        "JSON Lines": typed.as_jsonl(text, options.mb),
    }
    tfr_jobs = [jobs.convert(name, work, options.runs) for name, work in works.items()]
    worked, results = jobs.against_peers(works["Parquet"], tfr_jobs, peers, options)
    report.keep(text.name, results)
    verdicts, faults = checks.compare_records(text, worked)
    report.faults += faults
    sizes = {name: works.get(name, works["Parquet"]).file.stat().st_size for name in results}
    for name, result in results.items():
        row = {"workload": text.name, "input": name, "input MB": f"{sizes[name] / 1e6:,.0f}"} | figures(
            result
        )
        report.rows.append(row | {"/ CSV": ratio(result, results["CSV"]), "records": verdicts.get(name, "")})
    csv, lines = results["CSV"].median, results["JSON Lines"].median
    for name in ("Parquet", "Parquet, small groups"):
        report.at_most(f"{text.name}: time as {name}, against CSV", results[name].median / csv, 1.15)
    per_byte = lines / sizes["JSON Lines"] / (csv / sizes["CSV"])
    report.at_most(f"{text.name}: time for a byte of JSON Lines against CSV", per_byte, 2)


def _memory(text: Workload, options: Options, report: Report) -> None:
    for case, make in {
        "Parquet": lambda times: typed.as_parquet(text, options.mb, times),
        "Parquet in one row group": lambda times: typed.as_parquet(text, options.mb, times, ONE_GROUP),
        "JSON Lines": lambda times: typed.as_jsonl(text, options.mb, times),
    }.items():
        works = {f"{case}, {times}x": make(times) for times in (1, 10)}
        runs = [jobs.convert(name, work, 1) for name, work in works.items()]
        results = measure(runs)
        report.keep(case, results)
        for job in runs:
            report.faults += checks.wrong_counts(works[job.name], job)
            report.rows.append({"workload": text.name, "input": job.name} | figures(results[job.name]))
        once, tenfold = results.values()
        report.at_most(f"{case}: peak memory, 10x against 1x", tenfold.peak_bytes / once.peak_bytes, 1.3)
