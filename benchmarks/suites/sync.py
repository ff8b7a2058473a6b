"""What it costs to sync the shards"""

import sys

from benchmarks import checks, jobs, workloads
from benchmarks.measure import Job, measure
from benchmarks.options import Options
from benchmarks.report import Report, figures, ratio

_WITHOUT = "import tfr.cli.main as cli, tfr.storage.local as disk; disk.sync = lambda *_: None; cli.run()"
SHARDS = {"1,000 rows": (), "100 MB": ("--shard-size", "100MB")}


def run(options: Options, report: Report) -> None:
    report.notes.append("Against the same command in a process that syncs nothing.")
    for name in options.chosen(["pairs"]):
        work = workloads.clean(name, options.mb)
        for size, flags in SHARDS.items():
            synced = jobs.convert(f"synced, {size}", work, options.runs, *flags)
            unsynced = Job(
                f"unsynced, {size}", [sys.executable, "-c", _WITHOUT, *synced.command[1:]], options.runs
            )
            results = measure([unsynced, synced])
            report.keep(f"{name}, {size}", results)
            report.faults += checks.wrong_counts(work, synced)
            base, with_sync = results[unsynced.name], results[synced.name]
            report.rows += [
                {"job": job} | figures(r) | {"/ unsynced": ratio(r, base)} for job, r in results.items()
            ]
            report.at_most(
                f"{name}, shards of {size}: time against unsynced", with_sync.median / base.median, 1.1
            )
