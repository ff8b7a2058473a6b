"""Fitted vocabularies and stratified splits"""

from collections.abc import Callable

import numpy as np

from benchmarks import checks, jobs, workloads
from benchmarks.cells import Table
from benchmarks.measure import measure
from benchmarks.options import Options
from benchmarks.report import Report, figures, ratio

USERS = 1_000_000  # for each 200 MB
TYPES = {"user": "str", "item": "str", "time": "int", "price": "float", "clicked": "int"}
FIT = ("--column", "user=category,fit,unknown=?")
SPLIT = ("--split", "train=0.9,test=0.1")
WAYS = {
    "plain": (),
    "fit": FIT,
    "split": SPLIT,
    "stratify": (*SPLIT, "--stratify", "clicked"),
    "stratify, fit": (*SPLIT, "--stratify", "clicked", *FIT),
}


def run(options: Options, report: Report) -> None:
    users = round(USERS * options.mb / 200)
    report.notes.append(
        f"A click table in which {users:,} users come equally often, in no order, which is the worst case "
        "for the processor's cache. Plain stores the users as text. Each split has 16 shards."
    )
    work = workloads.written("users", options.mb, Table(user_cells(users), "csv", TYPES))
    runs = [
        jobs.convert(way, work, options.runs, "--num-shards", "16", *flags) for way, flags in WAYS.items()
    ]
    results = measure(runs)
    report.keep("users", results)
    for job in runs:
        report.faults += checks.wrong_counts(work, job)
        [user] = [feature for feature in checks.manifest(job.out)["features"] if feature["name"] == "user"]
        size = user.get("vocabulary", {}).get("size")
        more = {
            "/ plain": ratio(results[job.name], results["plain"]),
            "vocabulary": f"{size:,}" if size else "",
        }
        report.rows.append({"way": job.name} | figures(results[job.name]) | more)
    report.at_most("fit, time against plain", results["fit"].median / results["plain"].median, 2.5)
    report.at_most("fit, peak memory", results["fit"].peak_bytes / 1e6, 1000, " MB")


def user_cells(users: int) -> Callable:
    def make(chance: np.random.Generator) -> Callable:
        names = np.char.mod("%016x", chance.integers(0, 2**63, users))

        def cells(first: int, count: int) -> list[list[str]]:
            # Each once, and then at random.
            rows = np.arange(first, first + count)
            return [
                names[np.where(rows < users, rows, chance.integers(0, users, count))].tolist(),
                np.char.mod("i%d", chance.zipf(1.2, count) % 100_000).tolist(),
                np.char.mod("%d", 1_700_000_000 + rows).tolist(),
                np.char.mod("%.2f", chance.lognormal(3, 1, count)).tolist(),
                np.char.mod("%d", chance.random(count) < 0.03).tolist(),
            ]

        return cells

    return make
