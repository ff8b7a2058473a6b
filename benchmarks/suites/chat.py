"""Chats through a chat template"""

import json
import random
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from benchmarks import checks, environments
from benchmarks.jobs import TFR
from benchmarks.measure import Job, measure
from benchmarks.options import CORES, Options
from benchmarks.report import Report, figures, ratio
from benchmarks.suites.pack import texts
from benchmarks.workloads import up_to
from benchmarks.workspace import PROGRAMS, WORK

MODEL, LENGTH = "HuggingFaceTB/SmolLM2-135M-Instruct", 2048
WAYS = {"whole": f",length={LENGTH},pack=whole", "unpacked": ""}
WORDS = {"long": 400, "short": 25}  # the most in a message


def run(options: Options, report: Report) -> None:
    from huggingface_hub import hf_hub_download

    files = [hf_hub_download(MODEL, name) for name in ("tokenizer.json", "tokenizer_config.json")]
    folder = str(Path(files[0]).parent)
    report.notes.append(
        f"Chats of 1 to 5 exchanges, cut from the State of the Union addresses, through {MODEL}. A long "
        "message is a paragraph, and a short one its first words."
    )
    python = "datasets" in options.peers and environments.python_for("transformers", options.peer_python)
    if python:
        report.notes.append(f"datasets: {environments.versions(python)}.")
    for size in WORDS:
        file, column = str(_corpus(size, options.mb)), f"messages=tokens,tokenizer={folder},chat"
        jobs = [
            Job(way, [TFR, file, "-o", "out", "--column", column + keys], options.runs)
            for way, keys in WAYS.items()
        ]
        peer = [str(python), str(PROGRAMS / "chats.py"), folder, file, str(LENGTH), str(CORES)]
        results = measure(jobs + ([Job("datasets", peer, options.peer_runs)] if python else []))
        report.keep(size, results)
        counts = [checks.manifest(job.out)["tokens"]["messages"] for job in jobs]
        if len({count["real"] + count["cut"] for count in counts}) > 1:
            report.faults.append(f"{size}: the ways differ in their number of tokens")
        for name, result in results.items():
            row = {"messages": size, "way": name} | figures(result)
            report.rows.append(row | {"/ whole": ratio(result, results["whole"])})
        for way in WAYS if python else ():
            speed = results["datasets"].median / results[way].median
            report.at_least(f"{size}: {way}, speed against datasets", speed, 3)


def _corpus(size: str, megabytes: float) -> Path:
    path = WORK / "workloads" / f"{megabytes:g}MB" / f"{size}-chats.jsonl"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (json.dumps({"messages": chat}) for chat in chats(WORDS[size]))
        path.write_text("".join(line + "\n" for line in up_to(megabytes, lines)))
    return path


def chats(words: int) -> Iterator[list[dict[str, str]]]:
    chance = random.Random(0)
    contents = cycle(" ".join(paragraph.split()[:words]) for paragraph in texts("paragraphs"))
    while True:
        roles = ["system"] * (chance.random() < 0.3) + ["user", "assistant"] * chance.randint(1, 5)
        yield [{"role": role, "content": next(contents)} for role in roles]
