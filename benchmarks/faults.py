"""Clean workloads with faults put in."""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace

from benchmarks.workloads import SEED, Counts, Workload, cached, clean

BAD_ROW_EVERY = 1000
MISSING_SHARE = 0.2

# Each takes a row's cells. The first cell of every main workload is a number.
_BAD_ROWS: list[Callable[[list[str]], list[str]]] = [
    lambda cells: ["12x", *cells[1:]],
    lambda cells: cells[:-1],
    lambda cells: [*cells, "7"],
]


def _broken_quote(cells: list[str]) -> list[str]:
    # It closes on its own line. Quotes left open would pair up across lines, which stops a run.
    return [cells[0], f'"{cells[1]}"x', *cells[2:]]


def with_bad_rows(name: str, megabytes: float) -> Workload:
    source = clean(name, megabytes)
    faults = [*_BAD_ROWS, _broken_quote] if source.table.file_type == "csv" else _BAD_ROWS

    def write(work: Workload) -> Counts:
        rng, rows = random.Random(SEED), source.counts.rows
        bad = set(rng.sample(range(rows), rows // BAD_ROW_EVERY))
        work.write_lines(
            work.delimiter.join(rng.choice(faults)(line.split(work.delimiter))) if row in bad else line
            for row, line in enumerate(source.lines())
        )
        return Counts(rows - len(bad), rejected=len(bad))

    return cached(f"{name}-bad", megabytes, source.table, write)


def with_missing_numbers(name: str, megabytes: float) -> Workload:
    source = clean(name, megabytes)
    numbers = [index for index, kind in enumerate(source.table.types.values()) if kind != "str"]

    def write(work: Workload) -> Counts:
        rng, missing = random.Random(SEED), 0

        def lines() -> Iterator[str]:
            nonlocal missing
            for line in source.lines():
                cells = line.split(source.delimiter)
                for index in numbers:
                    if (draw := rng.random()) < MISSING_SHARE:
                        cells[index] = "" if draw < MISSING_SHARE / 2 else "NA"
                        missing += 1
                yield source.delimiter.join(cells)

        rows = work.write_lines(lines())
        return Counts(rows, missing=missing)

    return cached(f"{name}-missing", megabytes, source.table, write)


# Name: the file type, and what the first sentence becomes on even and on odd lines.
_BROKEN = '"{}"x'
STRAY_QUOTES = {
    "tsv-unclosed": ("tsv", '"{}', '"{}'),
    "csv-inside": ("csv", '5" {}', '5" {}'),
    "csv-half-broken": ("csv", '5" {}', _BROKEN),  # half, as a file of only bad rows fails the run
}


def with_stray_quotes(name: str, megabytes: float) -> Workload:
    """`pairs` with a stray quote on every line."""
    source = clean("pairs", megabytes)
    file_type, *patterns = STRAY_QUOTES[name]

    def write(work: Workload) -> Counts:
        rows = work.write_lines(
            work.delimiter.join([first, patterns[row % 2].format(sentence), *rest])
            for row, (first, sentence, *rest) in enumerate(line.split("\t") for line in source.lines())
        )
        rejected = rows // 2 if _BROKEN in patterns else 0
        return Counts(rows - rejected, rejected)

    return cached(name, megabytes, replace(source.table, file_type=file_type), write)
