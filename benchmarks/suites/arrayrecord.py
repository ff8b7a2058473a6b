"""ArrayRecord, against Google's writer alone"""

import sys

from benchmarks import checks, jobs, real
from benchmarks.measure import OUTPUTS, Job, Measurement, measure
from benchmarks.options import CORES, Options
from benchmarks.report import Report, figures, ratio
from benchmarks.workspace import PROGRAMS

WORKLOADS = ["pairs", "flights"]
WRITER_OPTIONS = {"ZSTD": "group_size:1,zstd:2", "NONE": "group_size:1,uncompressed"}


def run(options: Options, report: Report) -> None:
    report.notes.append(
        "`tfr FILE -o out --format arrayrecord`, as a whole process. The writer alone has the same records "
        "in memory, the same options and a process per core, and only its writing is timed."
    )
    for name in options.workloads or WORKLOADS:
        work = real.any_table(name, options.mb)
        all_jobs = [jobs.direct("TFRecord", work, options.runs)]
        for kind, keys in WRITER_OPTIONS.items():
            tfr_job = jobs.direct(kind, work, options.runs, "--format", "arrayrecord", "-c", kind)
            arguments = PROGRAMS / "array_writer.py", tfr_job.out, keys, CORES, OUTPUTS / f"{kind}.seconds"
            all_jobs += [
                tfr_job,
                Job(f"{kind}, writer alone", [sys.executable, *map(str, arguments)], options.runs),
            ]
        results = measure(all_jobs)
        for kind in WRITER_OPTIONS:
            _, *seconds = map(float, (OUTPUTS / f"{kind}.seconds").read_text().split())
            alone = f"{kind}, writer alone"
            results[alone] = Measurement(seconds, output_bytes=results[alone].output_bytes)
        report.keep(name, results)
        for job in all_jobs:
            alone = results.get(f"{job.name}, writer alone")
            report.faults += checks.wrong_counts(work, job) if alone else []
            row = {"workload": name, "way": job.name} | figures(results[job.name])
            row |= {} if results[job.name].peak_bytes else {"peak MB": ""}
            report.rows.append(row | {"/ alone": ratio(results[job.name], alone)})
        if name == "pairs":
            slowdown = results["ZSTD"].median / results["ZSTD, writer alone"].median
            report.at_most("pairs: time against the writer alone", slowdown, 1.4)
