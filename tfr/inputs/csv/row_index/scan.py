"""Count the rows in part of a file, and find seek points."""

from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from tfr.arrays import Numbers
from tfr.checksum import Sum
from tfr.errors import InputError
from tfr.inputs.columns import ColumnSet
from tfr.inputs.csv.detect.decimal_mark import DecimalEvidence, find_evidence
from tfr.inputs.csv.detect.totals import may_be_totals
from tfr.inputs.csv.detect.widths import Widths, count_widths
from tfr.inputs.csv.repeats import without_repeats
from tfr.inputs.csv.rows import Rows, split_rows
from tfr.inputs.csv.source import CsvSource
from tfr.inputs.streams import read_text
from tfr.storage import Access

# A scan starts this far before its range. Even from inside a quoted cell, parsing nearly always finds the
# true row boundaries within a few rows.
_LOOKBACK_BYTES = 1 << 15


class ScanJob(NamedTuple):
    columns: ColumnSet
    access: Access
    spacing: int  # bytes between seek points


class ScanRange(NamedTuple):
    """The part of a file that one task scans: the rows that start at or after `start`, and before `end`."""

    source: CsvSource
    start: int
    end: int | None
    line: int | None  # the line of `start`, if a row is known to start there


class Scanned(msgspec.Struct):
    """The result for one scan range. Its rows and lines count from 0 at `start`."""

    start: int  # the offset of the first row
    end: int  # the offset after the last row's line end
    seek_points: Numbers  # [offset, row, line] of some rows
    rows: int = 0
    lines: int = 0
    blank: int = 0  # blank lines, which are skipped
    empty: int = 0  # the blank lines that could be rows of missing values
    repeats: int = 0  # repeated rows of the preamble
    last: bytes = b""  # the start of the last row, or all of it if it may hold totals
    has_quote: bool = False
    evidence: DecimalEvidence = DecimalEvidence()
    widths: Widths = {}
    unpacked: tuple[int, str] | None = None  # as in `IngestedFile`; a compressed file is one scan range


def scan(job: ScanJob, scan_range: ScanRange) -> Scanned | None:
    """Count the rows of a scan range, and record a seek point about every `job.spacing` bytes.

    If the range has no `line`, the start of its first row is a guess, which the caller checks against the end
    of the previous range. Return None if the guess failed.
    """
    try:
        return _scan(job, scan_range)
    except InputError:
        if scan_range.line is None:
            return None
        raise


def _scan(job: ScanJob, scan_range: ScanRange) -> Scanned | None:
    columns, access, spacing = job
    source, low, high, line = scan_range
    offset = low if line else max(low - _LOOKBACK_BYTES, source.start)
    chunks = read_text(source.file, access, offset, unpacked=(unpacked := Sum()))
    head = next(chunks, b"")
    if not line and _is_inside_a_cell(head[:_LOOKBACK_BYTES], source):
        return None
    chunks = chain(filter(None, [head]), chunks)
    found, seek_points = Scanned(low, low, np.empty((0, 3), np.int64)), list[Numbers]()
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
            steps = np.concatenate([seek_points[-1][-1:, 0] if seek_points else [-1], offsets]) // spacing
            picked = np.flatnonzero(steps[1:] != steps[:-1])
            if len(picked):
                picked_points = [offsets[picked], picked + found.rows, rows.lines[picked] - first_line]
                seek_points.append(np.array(picked_points).T)
            _add_rows(rows, columns, found)
        ends_here = stop < len(block)
        found.end = int(starts[stop]) if ends_here else block.offset + len(block.data)
        found.lines = int(block.lines[stop if ends_here else -1]) - first_line
        if ends_here:
            break
    found.unpacked = unpacked.pair if source.file.compression else None
    if first_line is None:
        return found if line else None
    found.seek_points = np.concatenate(seek_points) if seek_points else found.seek_points
    found.evidence = DecimalEvidence().followed_by(found.evidence, -first_line)
    return found


def _is_inside_a_cell(text: bytes, source: CsvSource) -> bool:
    """Whether the text seems to be inside a quoted cell: all quotes are doubled, and they break rows.

    Scanning such text would take a slow step in Python for each quote.
    """
    quote = source.dialect.quote.encode()
    if quote not in text or quote in text.strip(quote).replace(2 * quote, b""):
        return False
    return any(rows.quotes.broken for rows in split_rows(iter([text]), source, 0, 1, lenient=True))


def _data_rows(rows: Rows, found: Scanned) -> Rows:
    """Count blank lines and repeats of the preamble in `found`, and return the other rows."""
    if (blank := rows.blank()).any():
        firsts = rows.skeleton.array.take(rows.starts[blank], mode="clip")
        empty = (firsts == ord(rows.skeleton.delimiter)) | (rows.source.width == 1)
        found.blank, found.empty = found.blank + len(firsts), found.empty + int(empty.sum())
    rows = rows.without(blank)
    kept = without_repeats(rows)
    found.repeats += len(rows) - len(kept)
    return kept


def _add_rows(rows: Rows, columns: ColumnSet, found: Scanned) -> None:
    """Count rows in `found`, and record what they show about quoting, widths and the decimal mark."""
    found.rows += len(rows)
    last = rows.text(-1)
    found.last = last if may_be_totals(last) else last.lstrip(rows.skeleton.delimiter)[:200]
    found.has_quote = found.has_quote or b'"' in rows.data
    count_widths(rows, found.widths)
    if len(columns.numeric_fields) and not columns.declared_decimal and not found.evidence.enough:
        found.evidence = find_evidence(rows, columns, found.evidence)
