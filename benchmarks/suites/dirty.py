"""Bad rows, missing numbers and stray quotes"""

from benchmarks import checks, faults, jobs, workloads
from benchmarks.measure import measure
from benchmarks.options import Options
from benchmarks.report import Report, figures, ratio
from benchmarks.workloads import Workload

GROWTH = 4
LINEAR = 1.1 * GROWTH  # with a tenth for noise; quadratic time would give 16


def run(options: Options, report: Report) -> None:
    report.notes.append(
        "Bad rows: one in 1,000, with a bad number, a cell too few or too many, or in CSV a broken quote. "
        "Missing: 20% of the numbers are empty or `NA`. "
        f"Stray quotes: one on every line of pairs, at full size and at 1/{GROWTH} of it."
    )
    for name in options.chosen(workloads.MAIN):
        variants = {
            "clean": workloads.clean(name, options.mb),
            "bad rows": faults.with_bad_rows(name, options.mb),
            "missing": faults.with_missing_numbers(name, options.mb),
        }
        for variant, slowdown in _against_first(name, variants, options, report).items():
            report.at_most(f"{name}: {variant}, time against clean", slowdown, 1.5)
    for name in options.chosen(list(faults.STRAY_QUOTES)):
        sizes = {f"{mb:g} MB": faults.with_stray_quotes(name, mb) for mb in (options.mb / GROWTH, options.mb)}
        (slowdown,) = _against_first(name, sizes, options, report).values()
        report.at_most(f"{name}: time for {GROWTH}x the input", slowdown, LINEAR)


def _against_first(
    name: str, variants: dict[str, Workload], options: Options, report: Report
) -> dict[str, float]:
    """Add a row for each variant, and return the others' times against the first's."""
    runs = [jobs.convert(variant, work, options.runs, "--max-error=-1") for variant, work in variants.items()]
    results = measure(runs)
    report.keep(name, results)
    first = results[runs[0].name]
    for job, work in zip(runs, variants.values(), strict=True):
        report.faults += checks.wrong_counts(work, job)
        result, rejected = results[job.name], checks.manifest(job.out)["rejected"]
        more = {"/ first": ratio(result, first), "rejected": f"{rejected:,}"}
        report.rows.append({"workload": name, "input": job.name} | figures(result) | more)
    return {job.name: results[job.name].median / first.median for job in runs[1:]}
