"""Start-up time"""

import shutil
import sys

from benchmarks.jobs import TFR
from benchmarks.measure import Job, measure
from benchmarks.options import Options
from benchmarks.report import Report, ratio
from benchmarks.workspace import PROJECT

EXAMPLES = "metadata_examples"


def run(options: Options, report: Report) -> None:
    runs = 10 * options.runs  # they are short, so noise weighs more
    example = [f"{EXAMPLES}/reviews.json", "--only-convert"]
    report.notes.append(f"Medians of {runs} runs. The example is `tfr {' '.join(example)}`.")
    results = measure(
        [
            Job("import click", [sys.executable, "-c", "import click"], runs),
            Job("tfr --help", [TFR, "--help"], runs),
            Job("example", [TFR, *example], runs, prepare=_copy_examples),
        ]
    )
    report.keep("startup", results)
    base = results["import click"]
    for name, result in results.items():
        milliseconds = f"{result.median * 1000:.0f}"
        report.rows.append({"command": name, "ms": milliseconds, "/ import click": ratio(result, base)})
    report.at_most("tfr --help against import click", results["tfr --help"].median / base.median, 3)
    report.at_most("the example against import click", results["example"].median / base.median, 10)


def _copy_examples(job: Job) -> None:
    # Without any earlier output, which tfr would find unchanged.
    shutil.copytree(PROJECT / EXAMPLES, job.folder / EXAMPLES, ignore=shutil.ignore_patterns("out"))
