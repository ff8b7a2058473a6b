"""Uploading while converting"""

import json
import shutil
import tempfile
from pathlib import Path

from benchmarks import checks, jobs, workloads
from benchmarks.measure import Job, measure
from benchmarks.options import Options
from benchmarks.report import Report, figures
from benchmarks.workspace import WORK
from tests.support.proxy import Proxy, emulator

BUCKET = "benchmark"
SHARDS = 50


def run(options: Options, report: Report) -> None:
    work = workloads.clean("pairs", options.mb)
    # One worker leaves a core to the emulator and the proxy, which stand in for other machines.
    # Level 6 makes the run long beside the import of Google's client.
    rows_per_shard = -(-work.counts.rows // SHARDS)
    flags = ["--max-pool-size", "1", "--compression-level", "6", "--batch-size", str(rows_per_shard)]
    convert = jobs.convert("convert only", work, options.runs, *flags)

    with emulator() as port, Proxy(port) as proxy, tempfile.TemporaryDirectory(dir=WORK) as scratch:
        trial = measure([jobs.convert(convert.name, work, 1, *flags)])[convert.name]
        shards = convert.out.rename(Path(scratch, "out"))
        proxy.bandwidth = trial.output_bytes / trial.median
        report.notes.append(
            f"pairs with `{' '.join(flags)}`, to the GCS emulator through a loopback proxy. The proxy passes "
            f"{proxy.bandwidth / 1e6:.1f} MB/s, the rate at which a trial conversion wrote shards."
        )

        def empty_bucket(job: Job) -> None:
            _empty_bucket(proxy)

        def place_shards(job: Job) -> None:
            _empty_bucket(proxy)
            shutil.copytree(shards, job.out)

        # With https_proxy, a library that tries one of Google's hosts is refused on loopback.
        variables = [f"STORAGE_EMULATOR_HOST={proxy.url}", f"https_proxy={proxy.url}", "no_proxy=127.0.0.1"]
        command = ["env", *variables, jobs.TFR, str(work.metadata), "--destination", f"gs://{BUCKET}"]
        upload = Job("upload only", [*command, "--only-upload"], options.runs, prepare=place_shards)
        both = Job("both", [*command, *flags], options.runs, prepare=empty_bucket)
        results = measure([convert, upload, both])
        report.faults += checks.wrong_counts(work, both) + _not_arrived(proxy, both)

    report.keep("pairs", results)
    report.rows += [{"job": name} | figures(result) for name, result in results.items()]
    slower = max(results[convert.name].median, results[upload.name].median)
    report.at_most("both against the slower half", results[both.name].median / slower, 1.25)


def _empty_bucket(proxy: Proxy) -> None:
    proxy.direct("GET", "/wipe")
    proxy.direct("POST", "/storage/v1/b", json.dumps({"name": BUCKET}), {"Content-Type": "application/json"})


def _not_arrived(proxy: Proxy, job: Job) -> list[str]:
    """A fault for each shard of the last run that the bucket doesn't hold intact."""
    objects = proxy.direct("GET", f"/storage/v1/b/{BUCKET}/o").json()["items"]
    arrived = {found["name"]: found["crc32c"] for found in objects}
    shards = checks.manifest(job.out)["shards"]
    return [f"{s['path']} did not arrive intact" for s in shards if arrived.get(s["path"]) != s["crc32c"]]
