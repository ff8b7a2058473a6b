"""The thirtieth append against the first"""

import json
import shutil
import subprocess
import tempfile
from itertools import islice
from pathlib import Path

from benchmarks import jobs, real
from benchmarks.measure import Job, RunError, failure, measure
from benchmarks.options import Options
from benchmarks.report import Report, figures, ratio
from benchmarks.workloads import Workload
from benchmarks.workspace import WORK
from tests.support.proxy import Proxy, emulator

DAYS = 30
MANIFEST = "flights.manifest.json"


def run(options: Options, report: Report) -> None:
    work = real.any_table("flights", options.mb)
    flags = ["--split", "train=0.9,test=0.1", "--shard-size", "100MB", "--delete-after-upload"]
    report.notes.append(
        f"flights in {DAYS} files, with `{' '.join(flags)}`, to the GCS emulator. Each run starts in an "
        "empty folder, and is given only its own file."
    )
    with emulator() as port, Proxy(port) as proxy, tempfile.TemporaryDirectory(dir=WORK) as scratch:
        days = _cut(work, Path(scratch))
        # With https_proxy, a library that tries one of Google's hosts is refused on loopback.
        variables = [f"STORAGE_EMULATOR_HOST={proxy.url}", f"https_proxy={proxy.url}", "no_proxy=127.0.0.1"]

        def command(bucket: str, path: Path, *more: str) -> list[str]:
            where = ["--from-path", str(path), "--destination", f"gs://{bucket}"]
            return ["env", *variables, jobs.TFR, str(work.metadata), *where, *flags, *more]

        def names(bucket: str) -> set[str]:
            return {item["name"] for item in proxy.direct("GET", f"/storage/v1/b/{bucket}/o").json()["items"]}

        def manifest(bucket: str) -> bytes:
            return proxy.direct("GET", f"/storage/v1/b/{bucket}/o/{MANIFEST}?alt=media").body

        for bucket in ("first", "grown", "whole"):
            body = json.dumps({"name": bucket})
            proxy.direct("POST", "/storage/v1/b", body, {"Content-Type": "application/json"})
        for path in days[:-1]:
            _in_empty_folder(command("grown", path, "--append"), Path(scratch, "empty"))
        earlier, earlier_manifest = names("grown"), manifest("grown")

        def job(name: str, bucket: str, path: Path, *more: str) -> Job:
            def reset(job: Job) -> None:
                for object_name in names(bucket) - (earlier if bucket == "grown" else set()):
                    proxy.direct("DELETE", f"/storage/v1/b/{bucket}/o/{object_name}")
                if bucket == "grown":
                    proxy.store(bucket, MANIFEST, earlier_manifest)

            return Job(name, command(bucket, path, *more), options.runs, prepare=reset)

        proxy.log.clear()
        results = measure(
            [
                job("first append", "first", days[0], "--append"),
                job("thirtieth append", "grown", days[-1], "--append"),
                job("all files again", "whole", Path(scratch, "*.csv")),
            ]
        )
        sent = {r.name for r in proxy.requests("upload", "start", name="tfrecord") if r.bucket == "grown"}
        if sent != names("grown") - earlier:
            report.faults.append(f"the thirtieth append sent {sorted(sent)}")
        grown, whole = (_rows_by_split(manifest(bucket)) for bucket in ("grown", "whole"))
        if grown != whole or sum(grown.values()) != work.counts.rows:
            report.faults.append(f"the appends gave the rows {grown}, and one conversion {whole}")

    report.keep("flights", results)
    first = results["first append"]
    for name, result in results.items():
        cells = {head: cell for head, cell in figures(result).items() if head != "output MB"}
        report.rows.append({"job": name, **cells, "/ first": ratio(result, first)})
    report.at_most("the thirtieth against the first", results["thirtieth append"].median / first.median, 1.3)


def _cut(work: Workload, folder: Path) -> list[Path]:
    lines, paths = work.lines(), [folder / f"day{number}.csv" for number in range(1, DAYS + 1)]
    for path in paths:
        path.write_text("".join(f"{line}\n" for line in islice(lines, -(-work.counts.rows // DAYS))))
    return paths


def _in_empty_folder(command: list[str], folder: Path) -> None:
    folder.mkdir()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RunError(f"an append {failure(done.returncode, done.stderr)}")
    shutil.rmtree(folder)


def _rows_by_split(manifest: bytes) -> dict[str, int]:
    shards = json.loads(manifest)["shards"]
    return {split: sum(s["rows"] for s in shards if s["split"] == split) for split in ("train", "test")}
