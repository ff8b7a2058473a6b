"""Workloads that are heavy in one way. Each takes how many `times` its usual size to write."""

import gzip
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice

import numpy as np

from benchmarks.cells import Table, very_wide
from benchmarks.workloads import SEED, Counts, Workload, cached, clean, written

MEGABYTES = 20
BAD_ROWS = 900_000
WIDTH = 3000
FILES, FILE_BYTES = 32, 20_000_000
RECORDS, RECORD_BYTES = 5000, 400_000
DISTINCT = 10_000_000


def _table(file_type: str = "csv", **types: str) -> Table:
    return Table(None, file_type, types)


def bad_rows(times: int) -> Workload:
    """Nine rows in ten have text where a number belongs."""
    rows = BAD_ROWS * times * 10 // 9

    def write(work: Workload) -> Counts:
        work.write_lines(
            f"{'x' * (n % 10 > 0)}{n},the text of row number {n} in this table" for n in range(rows)
        )
        return Counts(rows // 10, rejected=BAD_ROWS * times)

    return cached("bad-rows", MEGABYTES * times, _table(id="int", text="str"), write)


def large_files(times: int) -> Workload:
    """A `file` column of files that don't compress."""
    rng = np.random.default_rng(SEED)
    return _of_files("large-files", times, FILES * times, (rng.bytes(FILE_BYTES) for _ in range(8)))


def large_records(times: int) -> Workload:
    """A `file` column of files that compress to almost nothing."""
    contents = (bytes([n]) * RECORD_BYTES for n in range(8))
    return _of_files("large-records", times, RECORDS * times, contents)


def _of_files(name: str, times: int, rows: int, contents: Iterator[bytes]) -> Workload:
    def write(work: Workload) -> Counts:
        sizes = [(work.folder / f"{n}.bin").write_bytes(content) for n, content in enumerate(contents)]
        caption = "word " * 400  # a table of a few bytes would start no workers
        return Counts(work.write_lines(f"{n},{n % len(sizes)}.bin,{caption}" for n in range(rows)))

    return cached(name, MEGABYTES * times, _table(id="int", content="file", caption="str"), write)


def distinct_values(characters: int | None) -> Workload:
    """One column whose values all differ: integers, or texts of so many characters."""

    def write(work: Workload) -> Counts:
        numbers = (n * 2_654_435_761 % 2**40 for n in range(DISTINCT))
        return Counts(work.write_lines(f"{number:x>{characters or 1}}" for number in numbers))

    table = _table(value="str" if characters else "int")
    return cached(f"distinct-{characters or 'integers'}", MEGABYTES, table, write)


def gzipped(times: int, member_rows: int | None) -> Workload:
    """`pairs` in one gzip file, with a member for every so many rows, or with just one."""
    source = clean("pairs", MEGABYTES * times)

    def write(work: Workload) -> Counts:
        with source.file.open("rb") as lines, work.file.with_suffix(".tsv.gz").open("wb") as file:
            while member := b"".join(islice(lines, member_rows)):
                file.write(gzip.compress(member, 6, mtime=0))
        return source.counts

    return cached(f"pairs-members-of-{member_rows}", MEGABYTES * times, source.table, write)


def with_defaults(times: int, distinct: bool) -> Workload:
    """Very many columns, whose types alternate, with one `default` for all or with one each."""
    types = {f"c{n}": "int" if n % 2 else "float" for n in range(WIDTH)}
    keys = {name: {"default": n if distinct else 0} for n, name in enumerate(types)}
    table = Table(very_wide, "csv", types, rows_at_once=200, keys=keys)
    return written(f"defaults-{'each' if distinct else 'shared'}", MEGABYTES * times, table)


def long_cells(megabytes: int, count: int, quotes: bool) -> Workload:
    """Rows with a quoted cell of many lines. Each line has doubled quotes, or apostrophes in their place."""
    line = '""this is line {}"", she said, and went on\n'.replace('"', '"' if quotes else "'")

    def write(work: Workload) -> Counts:
        cell = "".join(map(line.format, range(1_000_000, 1_000_000 + megabytes * 10**6 // (len(line) + 5))))
        return Counts(work.write_lines(row for n in range(count) for row in (f"{n},short", f'{n},"{cell}"')))

    name = f"cells-{count}x{megabytes}-{'quotes' if quotes else 'plain'}"
    return cached(name, megabytes * count, _table(id="int", text="str"), write)


def timestamps(times: int, format: str | None) -> Workload:
    """Times that all differ, in a `format` or in ISO 8601."""

    def write(work: Workload) -> Counts:
        moments = (
            datetime(2001, 1, 1) + timedelta(seconds=37 * n) for n in range(MEGABYTES * times * 37_000)
        )
        spelling = format or "%Y-%m-%d %H:%M:%S"
        return Counts(
            work.write_lines(f"{n},{moment.strftime(spelling)}" for n, moment in enumerate(moments))
        )

    table = replace(_table(id="int", time="timestamp"), keys={"time": {"format": format}} if format else {})
    return cached(f"times-{'format' if format else 'iso'}", MEGABYTES * times, table, write)
