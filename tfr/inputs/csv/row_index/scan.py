"""Count the rows of part of a file, and note where some of them start."""

from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from tfr.arrays import Numbers
from tfr.checksum import Sum
from tfr.errors import InputError
from tfr.inputs.columns import ColumnSet
from tfr.inputs.csv.detect.decimal_mark import Marks, find_evidence
from tfr.inputs.csv.detect.totals import may_be_totals
from tfr.inputs.csv.detect.widths import Widths, count_widths
from tfr.inputs.csv.repeats import without_repeats
from tfr.inputs.csv.rows import Rows, split_rows
from tfr.inputs.csv.source import Source
from tfr.inputs.streams import read_text
from tfr.storage import Access

# Text read from inside a quoted cell nearly always falls into step within a few rows.
_RUN_UP = 1 << 15


class ScanJob(NamedTuple):
    columns: ColumnSet
    access: Access
    spacing: int  # bytes between waypoints


class Stretch(NamedTuple):
    """The rows of a file that start at or after one offset, and before another."""

    source: Source
    start: int
    end: int | None
    line: int | None  # given if `start` is known to be the start of a row, on this line


class Scanned(msgspec.Struct):
    """What a stretch holds. Its rows and lines count from 0 at `start`."""

    start: int  # of the stretch's first row
    end: int  # of its last row, after the line end
    waypoints: Numbers  # [offset, row, line] of some rows
    rows: int = 0
    lines: int = 0
    blank: int = 0  # lines that are no rows
    empty: int = 0  # those among them that could be rows of missing values
    repeats: int = 0  # of the heading
    last: bytes = b""  # the start of the last row, or all of it if it may hold totals
    has_quote: bool = False
    evidence: Marks = Marks()
    widths: Widths = {}
    unpacked: tuple[int, str] | None = None  # as in `IngestedFile`; a compressed file is one stretch


def scan(job: ScanJob, stretch: Stretch) -> Scanned | None:
    """Count the rows of a stretch, and note a waypoint about every `job.spacing` bytes.

    Unless the stretch has a line, where its first row starts is a guess, which the caller checks
    against the end of the stretch before. None means that the guess led nowhere.
    """
    try:
        return _scan(job, stretch)
    except InputError:
        if stretch.line is None:
            return None
        raise


def _scan(job: ScanJob, stretch: Stretch) -> Scanned | None:
    columns, access, spacing = job
    source, low, high, line = stretch
    offset = low if line else max(low - _RUN_UP, source.start)
    chunks = read_text(source.file, access, offset, unpacked=(unpacked := Sum()))
    head = next(chunks, b"")
    if not line and _is_inside_a_cell(head[:_RUN_UP], source):
        return None
    chunks = chain(filter(None, [head]), chunks)
    found, waypoints = Scanned(low, low, np.empty((0, 3), np.int64)), list[Numbers]()
    first_line = None
    for block in split_rows(chunks, source, offset, line or 1):
        starts = block.starts + block.offset
        begin, stop = starts.searchsorted(low), starts.searchsorted(high) if high else len(block)
        if begin == len(block):
            continue
        if first_line is None:
            found.start, first_line = int(starts[begin]), int(block.lines[begin])
        if len(rows := _data_rows(block[begin:stop], found)):
            offsets = rows.starts + block.offset
            steps = np.concatenate([waypoints[-1][-1:, 0] if waypoints else [-1], offsets]) // spacing
            picked = np.flatnonzero(steps[1:] != steps[:-1])
            if len(picked):
                own = [offsets[picked], picked + found.rows, rows.lines[picked] - first_line]
                waypoints.append(np.array(own).T)
            _look_at(rows, columns, found)
        ends_here = stop < len(block)
        found.end = int(starts[stop]) if ends_here else block.offset + len(block.data)
        found.lines = int(block.lines[stop if ends_here else -1]) - first_line
        if ends_here:
            break
    found.unpacked = unpacked.pair if source.file.compression else None
    if first_line is None:
        return found if line else None
    found.waypoints = np.concatenate(waypoints) if waypoints else found.waypoints
    found.evidence = Marks().followed_by(found.evidence, -first_line)
    return found


def _is_inside_a_cell(text: bytes, source: Source) -> bool:
    """Whether all quotes are doubled, and would break rows. To scan on would take a slow step for each."""
    quote = source.dialect.quote.encode()
    if quote not in text or quote in text.strip(quote).replace(2 * quote, b""):
        return False
    return any(rows.quotes.broken for rows in split_rows(iter([text]), source, 0, 1, lenient=True))


def _data_rows(rows: Rows, found: Scanned) -> Rows:
    """Count the lines that are no rows of the table, and return the others."""
    if (blank := rows.blank()).any():
        firsts = rows.skeleton.array.take(rows.starts[blank], mode="clip")
        empty = (firsts == ord(rows.skeleton.delimiter)) | (rows.source.width == 1)
        found.blank, found.empty = found.blank + len(firsts), found.empty + int(empty.sum())
    rows = rows.without(blank)
    kept = without_repeats(rows)
    found.repeats += len(rows) - len(kept)
    return kept


def _look_at(rows: Rows, columns: ColumnSet, found: Scanned) -> None:
    """Count rows, and note what they show of the file's quoting, widths and decimal mark."""
    found.rows += len(rows)
    last = rows.text(-1)
    found.last = last if may_be_totals(last) else last.lstrip(rows.skeleton.delimiter)[:200]
    found.has_quote = found.has_quote or b'"' in rows.data
    count_widths(rows, found.widths)
    if len(columns.numeric_fields) and not columns.declared_decimal and not found.evidence.enough:
        found.evidence = find_evidence(rows, columns, found.evidence)
