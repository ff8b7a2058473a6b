"""What planning a very large job costs the driver, and the rates in docs/reference/scaling.md.

python -m benchmarks.planning                   100,000 shards over 10,000 files
python -m benchmarks.planning --rates m.json    MB of input a second, on one core
"""

import argparse
import json
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np

import tfr
from benchmarks.workspace import WORK, stay_on_loopback
from tfr.events import Began, Event
from tfr.inputs.csv.source import CsvSource, Dialect
from tfr.inputs.ranges import size_of
from tfr.inputs.spans import FileTable, IndexedFile, Opened
from tfr.inputs.streams import TextFile
from tfr.metadata.model import Convert
from tfr.pipeline.plan import Plan, cuts_by_count
from tfr.stages.shuffle.scatter import scatter_tasks
from tfr.stages.shuffle.spiller import spill_bytes_for
from tfr.storage import Entry

FILES, SHARDS, WORKERS = 10_000, 100_000, 1000
ROW_BYTES = 200
WAYPOINTS = 1_000_000  # as many as the scan ever keeps


def synthetic_table(files: int, size: int = 10**12, compression: str | None = None) -> FileTable:
    """The index that a scan would make of files of equal size. The files don't exist."""
    rows = np.linspace(0, size // files // ROW_BYTES, WAYPOINTS // files + 1).astype(np.int64)
    entries = (Entry(f"gs://corpus/part-{n}.csv", size // files, "1") for n in range(files))
    sources = (CsvSource(TextFile(entry, compression), Dialect(",", True), 2) for entry in entries)
    return FileTable([IndexedFile(s, np.stack([rows * ROW_BYTES, rows, rows + 1], axis=1)) for s in sources])


def plan_of(table: FileTable, shards: int) -> Plan:
    convert = Convert(to_path="out", num_shards=shards)
    return Plan("data", convert, {None: table}, {None: cuts_by_count(table.rows, convert, None)})


def plan_shards(files: int) -> str:
    plan = plan_of(synthetic_table(files), SHARDS)
    tasks = sum(1 for _ in plan.tasks((), 10, WORKERS))
    return f"{len(plan.shards):,} shards in {tasks:,} tasks"


def plan_shuffle(files: int) -> str:
    table = synthetic_table(files)
    tasks = scatter_tasks(Opened({None: table}, None, {}), spill_bytes_for(size_of(table)), WORKERS)
    return f"{sum(1 for _ in tasks):,} scatter tasks"


def dry_run(files: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        for number in range(files):
            Path(folder, f"part-{number}.csv").write_text("text,1\n" * (SHARDS // files))
        convert = {"from_path": f"{folder}/*.csv", "to_path": f"{folder}/out", "batch_size": 1}
        columns = [{"name": "text", "feature_type": "str"}, {"name": "label", "feature_type": "int"}]
        metadata = {"name": "data", "convert": convert, "columns": columns}
        started = time.perf_counter()
        result = tfr.convert(metadata, only_convert=True, dry_run=True, max_pool_size=1)
        return f"{result.shards:,} shards; {time.perf_counter() - started:.1f} s without making the files"


def _measured(case: Callable[[int], str], files: int) -> str:
    started = time.perf_counter()
    outcome = case(files)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{time.perf_counter() - started:6.1f} s {peak / 1e6:5.0f} MB   {outcome}"


def print_planning() -> None:
    for label, case, files in [
        (f"Index of 1 TB in {FILES:,} files", plan_shards, FILES),
        ("Index of 1 TB in one file", plan_shards, 1),
        (f"Shuffle of 1 TB in {FILES:,} files", plan_shuffle, FILES),
        (f"--dry-run over {FILES:,} small files", dry_run, FILES),
    ]:
        # A new process for each, since a peak never goes down.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(f"{label:36}{process.submit(_measured, case, files).result()}", flush=True)


def stage_seconds(metadata: dict, shuffle: bool) -> tuple[int, float, float]:
    """The input's bytes, the seconds of the scan, and those of all that follows it."""
    began: list[tuple[Began, float]] = []

    def on_event(event: Event) -> None:
        if isinstance(event, Began):
            began.append((event, time.perf_counter()))

    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        metadata = metadata | {"convert": metadata["convert"] | {"to_path": folder}}
        tfr.convert(metadata, only_convert=True, max_pool_size=1, shuffle=shuffle, on_event=on_event)
        ended = time.perf_counter()
    (scan, started), (_, scanned) = began[:2]
    return scan.total, scanned - started, ended - scanned


def print_rates(path: Path, runs: int) -> None:
    metadata = json.loads(path.read_text(encoding="utf-8-sig"))
    with chdir(path.parent):
        turns = [[stage_seconds(metadata, shuffle) for shuffle in (False, True)] for _ in range(runs)]
    size = turns[0][0][0] / 1e6
    print(f"MB of input a second on one core, over {size:,.0f} MB; medians of {runs}")
    for name, seconds in [
        ("Scan", [plain[1] for plain, _ in turns]),
        ("Convert", [plain[2] for plain, _ in turns]),
        ("Shuffle", [shuffled[2] for _, shuffled in turns]),
    ]:
        print(f"{name:14}{size / statistics.median(seconds):7.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rates", type=Path, metavar="METADATA", help="its paths start in its own folder")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    stay_on_loopback()
    if options.rates:
        print_rates(options.rates, options.runs)
    else:
        print_planning()


if __name__ == "__main__":
    main()
