"""The direct form, whose guess holds, or is contradicted by the last row"""

import json
import shutil

from benchmarks import checks, jobs, typed
from benchmarks.measure import measure
from benchmarks.options import Options
from benchmarks.real import any_table
from benchmarks.report import Report, figures, ratio
from benchmarks.workloads import Counts, Workload, cached

LARGE = ("--shard-size", "100MB")  # the default
SMALL = ("--batch-size", "1000")


def run(options: Options, report: Report) -> None:
    report.notes.append(
        "Declared: a metadata file with the same shards, so no guess. Contradicted: one more row, whose "
        "first column is 0.5 among whole numbers."
    )
    for name in options.chosen(["pairs", "clicks", "flights"]):
        text = any_table(name, options.mb)
        _time("CSV", text, LARGE, options, report)
        _time("CSV", text, SMALL, options, report)
        if name == "pairs":
            _time("JSON Lines", typed.as_jsonl(text, options.mb), SMALL, options, report)
            _memory(text, options, report)


def _time(kind: str, work: Workload, shards: tuple[str, str], options: Options, report: Report) -> None:
    late = _contradicted(work, options.mb)
    tfr_jobs = [
        jobs.convert("declared", work, options.runs, *shards),
        jobs.direct("guessed", work, options.runs, *shards),
        jobs.direct("contradicted", late, options.runs, *shards),
    ]
    results = measure(tfr_jobs)
    name = work.name.partition("-")[0]
    report.keep(case := f"{name} as {kind}, {' '.join(shards)}", results)
    for job, source in zip(tfr_jobs, (work, work, late), strict=True):
        report.faults += checks.wrong_counts(source, job)
        row = {"workload": name, "input": kind, "shards": shards[1], "run": job.name} | figures(
            results[job.name]
        )
        report.rows.append(row | {"/ guessed": ratio(results[job.name], results["guessed"])})
    if checks.manifest(tfr_jobs[2].out)["features"][0]["type"] == "int":
        report.faults.append(f"{late.name}: the last row changed no type")
    slowdown = results["contradicted"].median / results["guessed"].median
    report.at_most(f"{case}: contradicted, time against guessed", slowdown, 2.2)


def _contradicted(source: Workload, megabytes: float) -> Workload:
    def write(work: Workload) -> Counts:
        shutil.copyfile(source.file, work.file)
        line = next(source.lines())
        if source.table.file_type == "jsonl":
            line = json.dumps(json.loads(line) | {next(iter(source.table.types)): 0.5})
        else:
            line = "0.5" + line[line.index(source.delimiter) :]
        with work.file.open("a") as file:
            file.write(f"{line}\n")
        return Counts(source.counts.rows + 1, missing=source.counts.missing)

    return cached(f"{source.name}-contradicted", megabytes, source.table, write)


def _memory(text: Workload, options: Options, report: Report) -> None:
    works = {f"one JSON list, {times}x": typed.as_json_list(text, options.mb, times) for times in (1, 10)}
    tfr_jobs = [jobs.direct(name, work, 1) for name, work in works.items()]
    results = measure(tfr_jobs)
    report.keep("JSON list", results)
    for job in tfr_jobs:
        report.faults += checks.wrong_counts(works[job.name], job)
        report.rows.append(
            {"workload": text.name, "input": job.name, "run": "guessed"} | figures(results[job.name])
        )
    once, tenfold = results.values()
    report.at_most("JSON list: peak memory, 10x against 1x", tenfold.peak_bytes / once.peak_bytes, 1.3)
