"""How near shards come to --shard-size"""

from benchmarks import checks, jobs, workloads
from benchmarks.measure import measure
from benchmarks.options import Options
from benchmarks.report import Report, figures


def run(options: Options, report: Report) -> None:
    wanted = min(20, options.mb / 10)  # a small workload must still fill several shards
    flags = ["--shard-size", f"{wanted:g}MB"]
    report.notes.append(f"`{' '.join(flags)}`. Smallest and largest leave out the last shard.")
    for name in options.chosen(workloads.MAIN):
        work = workloads.clean(name, options.mb)
        runs = [
            jobs.convert("plain", work, options.runs, *flags),
            jobs.convert("shuffled", work, options.runs, *flags, "--shuffle"),
        ]
        results = measure(runs)
        report.keep(name, results)
        for job in runs:
            report.faults += checks.wrong_counts(work, job)
            sizes = [(job.out / shard["path"]).stat().st_size for shard in checks.manifest(job.out)["shards"]]
            report.data[name][job.name]["shard_bytes"] = sizes
            full = [size / 1e6 for size in sizes[:-1] or sizes]
            spread = {
                "shards": str(len(sizes)),
                "smallest MB": f"{min(full):.2f}",
                "largest MB": f"{max(full):.2f}",
            }
            report.rows.append({"workload": name, "order": job.name} | figures(results[job.name]) | spread)
            furthest = max(abs(size / wanted - 1) for size in full)
            report.at_most(f"{name}, {job.name}: furthest from {wanted:g} MB", 100 * furthest, 25, "%")
