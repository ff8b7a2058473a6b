"""Measure tfr, print the results as Markdown, and save them as JSON in benchmarks/.work/results.

Needs Linux and the project's development environment. Exits with 1 if a run fails or writes wrong
records. A missed target is only reported, as times depend on the machine.
"""

import argparse
import json
import os
import platform
import re
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks import chart, environments, faults
from benchmarks.measure import RunError, clear_outputs
from benchmarks.options import CORES, PEERS, Options
from benchmarks.report import Report
from benchmarks.suites import (
    append,
    arrayrecord,
    chat,
    dirty,
    fit,
    formats,
    group,
    guess,
    limits,
    load,
    loop,
    pack,
    peers,
    read,
    scale,
    shapes,
    sizes,
    startup,
    sync,
    upload,
)
from benchmarks.workspace import WORK, stay_on_loopback

SUITES = {
    "peers": peers,
    "shapes": shapes,
    "formats": formats,
    "arrayrecord": arrayrecord,
    "guess": guess,
    "pack": pack,
    "chat": chat,
    "fit": fit,
    "group": group,
    "dirty": dirty,
    "limits": limits,
    "scale": scale,
    "sizes": sizes,
    "sync": sync,
    "upload": upload,
    "append": append,
    "load": load,
    "read": read,
    "loop": loop,
    "startup": startup,
}
WORKLOADS = [*peers.WORKLOADS, *shapes.SHAPES, *faults.STRAY_QUOTES]


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:12}{suite.__doc__}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"suites:\n{listing}\n\nworkloads:\n  {' '.join(WORKLOADS)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all")
    add("--mb", type=float, default=200, help="size of each workload (default: 200)")
    add("--runs", type=int, default=3, help="timed runs, after an untimed one (default: 3)")
    add("--peer-runs", type=int, default=1, help="the same for the slow peers (default: 1)")
    add("--workloads", nargs="+", choices=WORKLOADS, metavar="NAME", help="for suites that have several")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all")
    add("--peer-python", default=sys.executable, metavar="PYTHON", help="makes missing peer environments")
    add("--chart", type=Path, metavar="PATH", help="draw the results of `peers` as SVG")
    add("--results", type=Path, metavar="JSON", help="print or draw saved results, and run nothing")
    arguments = parser.parse_args()
    arguments.suites = arguments.suites or list(SUITES)
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"no suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if min(arguments.runs, arguments.peer_runs, arguments.mb) < 1:
        parser.error("--mb, --runs and --peer-runs must be at least 1")
    if arguments.chart and "peers" not in arguments.suites:
        parser.error("--chart needs the suite `peers`")
    return arguments


def describe(options: Options) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{CORES} cores of {model[1] if model else platform.machine()}; "
        f"{environments.versions(Path(sys.executable))}.\n"
        f"Workloads of {options.mb:g} MB. Times are medians of {options.runs}, taken in turn. Unless a suite "
        "says otherwise, they are of the whole process, and peak memory is the PSS of all processes "
        "together, sampled in an untimed run before them."
    )


def show(name: str, report: Report) -> None:
    print(f"\n## {SUITES[name].__doc__}\n\n{report.markdown()}", flush=True)


def run(names: list[str], options: Options) -> dict[str, Any]:
    stay_on_loopback()
    # An installed tfr has its bytecode; a checkout must be allowed to write it, or every run would compile.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    saved = WORK / "results" / time.strftime("%Y%m%d-%H%M%S.json")
    saved.parent.mkdir(exist_ok=True)
    results = {"about": describe(options), "cores": CORES, "options": vars(options), "suites": {}}
    print(results["about"], flush=True)
    for name in names:
        report = Report()
        try:
            SUITES[name].run(options, report)
        except RunError as error:
            report.faults.append(f"the suite stopped: {error}")
        else:
            clear_outputs()
        show(name, report)
        results["suites"][name] = vars(report)
        saved.write_text(json.dumps(results, indent=1))  # after each suite, so a stopped run keeps them
    print(f"\nsaved {saved}", file=sys.stderr)
    return results


def replay(saved: Path) -> dict[str, Any]:
    results = json.loads(saved.read_text())
    print(results["about"])
    for name, report in results["suites"].items():
        show(name, Report(**report))
    return results


def main() -> int:
    given = parse_arguments()
    options = Options(given.mb, given.runs, given.peer_runs, given.workloads, given.peers, given.peer_python)
    results = replay(given.results) if given.results else run(given.suites, options)
    if given.chart:
        if not (data := results["suites"].get("peers", {}).get("data")):
            sys.exit("There are no results of `peers` to draw.")
        size, cores = results["options"]["mb"], results["cores"]
        caption = f"Seconds to convert {size:g} MB to GZIP TFRecords on {cores} cores (shorter is better)"
        given.chart.write_text(chart.svg(data, caption))
    return int(any(report["faults"] for report in results["suites"].values()))


if __name__ == "__main__":
    sys.exit(main())
