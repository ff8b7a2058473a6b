"""Other shapes of input"""

from collections.abc import Callable
from functools import partial

from benchmarks import jobs
from benchmarks.options import Options
from benchmarks.report import Report
from benchmarks.suites.peers import compare, describe_peers
from benchmarks.workloads import Workload, clean, in_parts

SHAPES: dict[str, Callable[[str, float], Workload]] = {
    "quoted": clean,
    "tokens": clean,
    "wide": clean,
    "files": partial(in_parts, parts=5000),
    "gzip": partial(in_parts, parts=1, compressed=True),
    "gzip-parts": partial(in_parts, parts=8, compressed=True),
}


def run(options: Options, report: Report) -> None:
    peers = [peer for peer in options.peers if peer in ("recipe", "floor")]
    report.notes.append(
        "quoted: text with line breaks and doubled quotes. tokens: an `int_list`. wide: 2,000 columns. "
        "files: pairs in 5,000 files. gzip, gzip-parts: pairs in 1 and in 8 gzip files."
    )
    describe_peers(peers, options, report)
    for name in options.chosen(list(SHAPES)):
        work = SHAPES[name](name, options.mb)
        compare(work, [jobs.convert("tfr", work, options.runs)], peers, options, report)
