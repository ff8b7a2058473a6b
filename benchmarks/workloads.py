"""Seeded inputs and their metadata, written once for each size."""

import gzip
import json
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path

import numpy as np

from benchmarks.cells import TABLES, Table
from benchmarks.workspace import WORK

SEED = 7
MAIN = ["pairs", "clicks", "floats"]
DELIMITERS = {"csv": ",", "tsv": "\t"}


@dataclass(frozen=True)
class Counts:
    """What a right conversion reports."""

    rows: int
    rejected: int = 0
    missing: int = 0


@dataclass(frozen=True)
class Workload:
    name: str
    folder: Path
    table: Table

    @property
    def metadata(self) -> Path:
        return self.folder / "metadata.json"

    @property
    def inputs(self) -> Path:
        return self.folder / "input"

    @property
    def file(self) -> Path:
        """The input, where there is only one."""
        return self.inputs / f"data.{self.table.file_type}"

    @property
    def delimiter(self) -> str:
        return DELIMITERS[self.table.file_type]

    @property
    def counts(self) -> Counts:
        return Counts(**json.loads(self.metadata.read_text())["_counts"])

    def lines(self) -> Iterator[str]:
        with self.file.open() as file:
            yield from (line[:-1] for line in file)

    def write_lines(self, lines: Iterable[str]) -> int:
        rows = 0
        with self.file.open("w") as file:
            for line in lines:
                file.write(line + "\n")
                rows += 1
        return rows


def cached(name: str, megabytes: float, table: Table, write: Callable[[Workload], Counts]) -> Workload:
    """A workload whose inputs `write` makes, unless an earlier run left them."""
    work = Workload(name, WORK / "workloads" / f"{megabytes:g}MB" / name, table)
    if work.metadata.exists():
        return work
    print(f"writing {name} for {megabytes:g} MB", file=sys.stderr)
    shutil.rmtree(work.folder, ignore_errors=True)
    work.inputs.mkdir(parents=True)
    counts = write(work)
    metadata = {
        "name": name,
        "convert": {
            "from_path": str(work.inputs / "*"),
            "file_type": table.file_type,
            "skip_header": False,
            "to_path": "out",  # each job runs in a folder of its own
        },
        "columns": [
            {"name": column, "feature_type": kind, **table.keys.get(column, {})}
            | ({"root": str(work.folder)} if kind == "file" else {})
            for column, kind in table.types.items()
        ],
        # For the harness and the peers. tfr ignores keys that start with `_`.
        "_counts": vars(counts),
        "_multiline": table.multiline,
    }
    work.metadata.write_text(json.dumps(metadata, indent=1))  # last, as it marks the workload complete
    return work


def clean(name: str, megabytes: float) -> Workload:
    return written(name, megabytes, TABLES[name])


def written(name: str, megabytes: float, table: Table) -> Workload:
    """A table's own cells, up to a size."""

    def lines() -> Iterator[str]:
        cells = table.cells(np.random.default_rng(SEED))
        for first in count(0, table.rows_at_once):
            rows = zip(*cells(first, table.rows_at_once), strict=True)
            yield from map(DELIMITERS[table.file_type].join, rows)

    return cached(name, megabytes, table, lambda work: Counts(work.write_lines(up_to(megabytes, lines()))))


def up_to(megabytes: float, lines: Iterable[str]) -> Iterator[str]:
    """The lines that first fill a size."""
    size = 0
    for line in lines:
        yield line
        size += len(line) + 1
        if size >= megabytes * 1e6:
            return


def in_parts(name: str, megabytes: float, parts: int, *, compressed: bool = False) -> Workload:
    """The rows of `pairs`, cut into files."""
    source = clean("pairs", megabytes)

    def write(work: Workload) -> Counts:
        rows, lines = source.counts.rows, source.lines()
        for part in range(parts):
            share = islice(lines, rows * (part + 1) // parts - rows * part // parts)
            content = "".join(line + "\n" for line in share).encode()
            if compressed:
                (work.inputs / f"{part:04}.tsv.gz").write_bytes(gzip.compress(content, 6, mtime=0))
            else:
                (work.inputs / f"{part:04}.tsv").write_bytes(content)
        return Counts(rows)

    return cached(name, megabytes, source.table, write)


def with_header(source: Workload, megabytes: float) -> Workload:
    """For a run with no metadata file, which would otherwise make up other names."""

    def write(work: Workload) -> Counts:
        work.write_lines(chain([source.delimiter.join(source.table.types)], source.lines()))
        return source.counts

    return cached(f"{source.name}-header", megabytes, source.table, write)


def repeated(source: Workload, megabytes: float, times: int) -> Workload:
    """Copies of one file, end to end. They lie too far apart to help a compressor."""

    def write(work: Workload) -> Counts:
        with work.file.open("wb") as target:
            for _ in range(times):
                with source.file.open("rb") as file:
                    shutil.copyfileobj(file, target)
        return Counts(source.counts.rows * times)

    return cached(f"{source.name}-x{times}", megabytes, source.table, write)
