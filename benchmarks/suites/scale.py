"""`tfr FILE -o out` on ten times the input: time, workers, memory and shuffle"""

from benchmarks import checks, jobs, workloads
from benchmarks.measure import measure
from benchmarks.options import CORES, Options
from benchmarks.report import Report, figures


def run(options: Options, report: Report) -> None:
    report.notes.append(f"1x is {options.mb:g} MB of pairs; 10x is that ten times over, in one file.")
    small = workloads.clean("pairs", options.mb)
    large = workloads.repeated(small, options.mb, 10)
    cases = {
        "1x": (small, []),
        "10x": (large, []),
        "10x, one shard": (large, ["--num-shards", "1"]),
        "10x, one worker": (large, ["--max-pool-size", "1"]),
        "10x, shuffled": (large, ["--shuffle"]),
    }
    if CORES != 2:  # else the default is this case
        cases["10x, two workers"] = (large, ["--max-pool-size", "2"])
    runs = [jobs.direct(name, work, options.runs, *flags) for name, (work, flags) in cases.items()]
    results = measure(runs)
    report.keep("pairs", results)
    for job in runs:
        report.faults += checks.wrong_counts(cases[job.name][0], job)
        report.rows.append({"case": job.name} | figures(results[job.name]))

    once, tenfold, shuffled = results["1x"], results["10x"], results["10x, shuffled"]
    one, two = results["10x, one worker"], results.get("10x, two workers", tenfold)
    report.at_most("time, 10x against 1x", tenfold.median / once.median, 11)
    report.at_least("speed at 10x, two workers against one", one.median / two.median, 1.7)
    for name in ("1x", "10x", "10x, one shard"):
        report.at_most(f"peak memory at {name}", results[name].peak_bytes / 1e6, 300, " MB")
    report.at_most("peak memory, 10x against 1x", tenfold.peak_bytes / once.peak_bytes, 1.3)
    report.at_most("time at 10x, shuffled against not", shuffled.median / tenfold.median, 2)
    report.at_most("peak memory at 10x, shuffled", shuffled.peak_bytes / 1e6, 1000, " MB")
