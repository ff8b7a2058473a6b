"""Mixtures against their parts, resuming on other hosts, and tfr.transform"""

import json
import shutil
import subprocess
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from PIL import Image

import tfr
from benchmarks import checks, jobs, workloads
from benchmarks.measure import OUTPUTS, clear_outputs
from benchmarks.options import Options
from benchmarks.real import any_table
from benchmarks.report import Report
from benchmarks.suites import chat
from benchmarks.suites.read import convert, integer_column

READERS = {"tfr.batches": "batches", "tfr.batches, shuffled": "shuffled", "tfr.load": "load"}
REQUESTS = 200


def run(options: Options, report: Report) -> None:
    report.notes.append(
        "A mixture is 70% of a dataset and 30% of a copy, against that dataset alone, in batches of 256. A "
        "state from 4 hosts, 60% into a shuffled epoch, is restored on 3. tfr.transform gets one row a call."
    )
    for name in options.chosen([*workloads.MAIN, "flights"]):
        work = any_table(name, options.mb)
        clear_outputs()
        folder = convert(work, "plain")
        copy = shutil.copytree(folder, OUTPUTS / "copy")
        for title, reader in READERS.items():
            arguments = "reader.py", reader, folder, integer_column(work)
            runs = [[checks.ask(*arguments), checks.ask(*arguments, copy)] for _ in range(options.runs)]
            report.data[f"{name}, {title}"] = runs
            alone, mixed = (
                median(r["rows"] / r["seconds"] for r in repeats) for repeats in zip(*runs, strict=True)
            )
            if abs(runs[0][1]["rows"] * 0.7 / work.counts.rows - 1) > 1e-3:
                report.faults.append(f"{name}: the mixture of {title} has {runs[0][1]['rows']:,} rows")
            peaks = " and ".join(f"{result['peak_bytes'] / 1e6:,.0f}" for result in runs[0])
            speeds = {"alone": f"{alone:,.0f}", "mixed": f"{mixed:,.0f}", "peak MB": peaks}
            report.rows.append({"workload": name, "reader": title} | speeds)
            report.at_least(f"{name}: {title}, mixed against alone", mixed / alone, 0.85)
        found = checks.ask("reader.py", "resume", folder, integer_column(work))
        report.notes.append(f"{name}: the first batch after resuming takes {found['seconds']:.2f} s.")
        cells = (line.split(work.delimiter) for line in islice(work.lines(), REQUESTS))
        rows = [dict(zip(work.table.types, row, strict=True)) for row in cells]
        _transform(name, folder, rows, report)
        if name == "clicks":
            _categories(work, rows, report)
    if options.workloads is None:
        _requests(report)


def _categories(work: workloads.Workload, rows: list[dict[str, Any]], report: Report) -> None:
    """Each text column as a small fitted category, so that most values are unknown."""
    names = work.table.types
    fitted = {"feature_type": "category", "fit": {"max_values": 20}, "unknown": "?"}
    columns = [
        {"name": n, "feature_type": kind} | (fitted if kind == "str" else {}) for n, kind in names.items()
    ]
    tfr.write(rows, OUTPUTS / "categories", columns=columns, max_pool_size=1)
    _transform(f"{work.name}, as categories", OUTPUTS / "categories", rows, report)


def _requests(report: Report) -> None:
    """The types that cost most for one row."""
    chats = [{"messages": messages} for messages in islice(chat.chats(chat.WORDS["long"]), REQUESTS)]
    chance = np.random.default_rng(0)
    for n in range(REQUESTS):
        pixels = Image.fromarray(chance.integers(0, 256, (28, 28, 3), np.uint8))
        pixels.resize((224, 224), Image.BICUBIC).save(OUTPUTS / f"{n}.jpg")
    tokens = f"tokens,tokenizer={chat.MODEL},length={chat.LENGTH}"
    for name, rows, column in [
        ("a paragraph", [{"text": request["messages"][0]["content"]} for request in chats], f"text={tokens}"),
        ("a chat", chats, f"messages={tokens},chat"),
        ("an image", [{"image": f"{n}.jpg"} for n in range(REQUESTS)], f"image=image,root={OUTPUTS}"),
    ]:
        (file := OUTPUTS / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        subprocess.run([jobs.TFR, file, "-q", "-o", OUTPUTS / name, "--column", column], check=True)
        _transform(name, OUTPUTS / name, rows, report)


def _transform(name: str, folder: Path, rows: list[dict[str, Any]], report: Report) -> None:
    (file := OUTPUTS / "requests.json").write_text(json.dumps(rows))
    report.data[f"{name}, tfr.transform"] = found = checks.ask("transform.py", folder, file)
    report.at_most(f"{name}: tfr.transform, the median row", found["median"] * 1000, 3, " ms")
    if not found["right"]:
        report.faults.append(
            f"{name}: tfr.transform gave other features than tfr.batches, alone or in threads"
        )
