"""Memory under heavy input, and awkward input against its plain twin"""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace

from benchmarks import checks, heavy, jobs
from benchmarks.measure import Job, Measurement, measure
from benchmarks.options import Options
from benchmarks.report import Report
from benchmarks.workloads import Workload
from benchmarks.workspace import PROGRAMS

SIZES = (1, 10)
MOST_SLOWDOWN = 3
MAX_ERROR = 1000
BY_SIZE = ["--shard-size=100MB"]  # so that every worker has a shard to write
BLOCK_ROWS = 32_768
DISTINCT = {"integers": None, "texts of 16 bytes": 16, "texts of 200 bytes": 200}


def run(options: Options, report: Report) -> None:
    report.notes.append(
        "Each case but those of distinct values runs at its usual size and at ten times that, whatever "
        "`--mb` is. CPU seconds are those of all processes together. The largest case needs 15 GB of disk."
    )
    _distinct(report)
    for times in SIZES:
        _memory(times, report)
        _stop(times, report)
        for case, twins in _cliffs(times):
            _cliff(case, [jobs.convert(*twin, options.runs) for twin in twins.items()], report)
            report.faults += [
                fault
                for name, work in twins.items()
                for fault in checks.wrong_counts(work, jobs.convert(name, work, 0))
            ]
        _init(heavy.with_defaults(times, distinct=False), times, options, report)


def _memory(times: int, report: Report) -> None:
    bad, files = heavy.bad_rows(times), heavy.large_files(times)
    for case, work, flags, limit in [
        (f"{bad.counts.rejected:,} rejects in one shard", bad, ["--num-shards=1", "--max-error=-1"], 350),
        (f"{files.counts.rows} files of 20 MB", files, [], 700),
        (f"{files.counts.rows} files of 20 MB, by size", files, BY_SIZE, 700),
        (f"{files.counts.rows} files of 20 MB, shuffled", files, ["--shuffle"], 700),
        (f"{files.counts.rows} files of 20 MB, shuffled, by size", files, [*BY_SIZE, "--shuffle"], 700),
    ]:
        job = jobs.convert("tfr", work, 0, *flags)
        _peak(case, measure([job])["tfr"], limit, report)
        report.faults += checks.wrong_counts(work, job)

    work = heavy.large_records(times)
    write = jobs.convert("tfr", work, 0)
    load = Job("load", [sys.executable, str(PROGRAMS / "shuffled.py"), str(write.out), "rows.json"], 0)
    case = f"tfr.load(shuffle=True) on {work.counts.rows:,} records of 400 kB"
    _peak(case, measure([write, load])["load"], 900, report)
    if json.loads((load.folder / "rows.json").read_text()) != work.counts.rows:
        report.faults.append(f"{case} did not give each row once")


def _distinct(report: Report) -> None:
    for kind, characters in DISTINCT.items():
        write = jobs.convert("tfr", heavy.distinct_values(characters), 0, *BY_SIZE)
        path = str(write.out)
        readers = [
            Job("inspect --all", [jobs.TFR, "inspect", path, "--all"], 0),
            Job("diff", [jobs.TFR, "diff", path, path], 0),
        ]
        results = measure([write, *readers])
        for job in readers:
            _peak(f"{job.name} on {heavy.DISTINCT:,} distinct {kind}", results[job.name], 600, report)


def _peak(case: str, result: Measurement, limit: int, report: Report) -> None:
    report.keep(case, {"tfr": result})
    report.at_most(case, result.peak_bytes / 1e6, limit, " MB")


def _stop(times: int, report: Report) -> None:
    """See how far past `max_error` a run goes within one shard."""
    work = heavy.bad_rows(times)
    job = replace(jobs.convert("tfr", work, 0, "--num-shards=1", f"--max-error={MAX_ERROR}"), exit_code=1)
    measure([job])
    with next(job.out.glob("*.rejects.jsonl")).open("rb") as lines:
        found = sum(1 for _ in lines)
    case = f"Rejects read of {work.counts.rejected:,}, with --max-error {MAX_ERROR}"
    report.at_most(case, found, MAX_ERROR + BLOCK_ROWS, " rows")


def _cliffs(times: int) -> Iterator[tuple[str, dict[str, Workload]]]:
    """Each case, with its awkward workload and then the plain one."""
    size = f"{heavy.MEGABYTES * times} MB"
    yield (
        f"Gzip, {size}",
        {"a member per row": heavy.gzipped(times, 1), "one member": heavy.gzipped(times, None)},
    )
    yield (
        f"{heavy.WIDTH:,} columns, {size}",
        {
            "a default each": heavy.with_defaults(times, True),
            "one default": heavy.with_defaults(times, False),
        },
    )
    for megabytes, count in [(25, times), (60, 2)] if times == 1 else [(25, times)]:
        yield (
            f"Quoted cells of many lines, {count} of {megabytes} MB",
            {
                "doubled quotes": heavy.long_cells(megabytes, count, True),
                "none": heavy.long_cells(megabytes, count, False),
            },
        )
    yield (
        f"Timestamps, {size}",
        {"a format": heavy.timestamps(times, "%d/%m/%Y %H:%M:%S"), "ISO": heavy.timestamps(times, None)},
    )


def _init(work: Workload, times: int, options: Options, report: Report) -> None:
    init = Job("init", [jobs.TFR, "init", str(work.file), "-o", "guessed.json"], options.runs)
    case = f"{heavy.WIDTH:,} columns, {heavy.MEGABYTES * times} MB"
    _cliff(case, [init, jobs.convert("converting", work, options.runs)], report)
    guessed = json.loads((init.folder / "guessed.json").read_text())["columns"]
    if [column["feature_type"] for column in guessed] != list(work.table.types.values()):
        report.faults.append(f"{case}: init guessed other types")


def _cliff(case: str, twins: list[Job], report: Report) -> None:
    results = measure(twins)
    awkward, plain = results.values()
    name = f"{case}: {' against '.join(results)}"
    report.keep(name, results)
    report.rows.append(
        {
            "case": name,
            "CPU seconds": f"{awkward.cpu_median:.2f}",
            "of its twin": f"{plain.cpu_median:.2f}",
            "peak MB": f"{awkward.peak_bytes / 1e6:,.0f}",
        }
    )
    report.at_most(name, awkward.cpu_median / plain.cpu_median, MOST_SLOWDOWN)
