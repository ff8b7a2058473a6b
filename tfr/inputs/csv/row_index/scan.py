"""Count the rows of part of a file, and note where some of them start."""

from typing import NamedTuple

import numpy as np

from tfr.arrays import Numbers
from tfr.errors import InputError
from tfr.inputs.columns import ColumnSet
from tfr.inputs.csv.detect.decimal_mark import Evidence, find_evidence
from tfr.inputs.csv.rows import split_rows
from tfr.inputs.csv.source import Source
from tfr.inputs.streams import read_text
from tfr.storage import Access

# Text read from inside a quoted cell nearly always falls into step within a few rows.
_RUN_UP = 1 << 15


class Stretch(NamedTuple):
    """The rows of a file that start at or after one offset, and before another."""

    source: Source
    start: int
    end: int | None
    line: int | None  # given if `start` is known to be the start of a row, on this line


class Scanned(NamedTuple):
    start: int  # of the stretch's first row
    end: int  # of its last row, after the line end
    rows: int
    lines: int
    blank: int
    waypoints: Numbers  # [offset, row, line] of some rows; rows and lines count from 0 at `start`
    has_quote: bool
    evidence: Evidence | None


def scan(stretch: Stretch, columns: ColumnSet, access: Access, spacing: int) -> Scanned | None:
    """Count the rows of a stretch, and note a waypoint about every `spacing` bytes.

    Unless the stretch has a line, where its first row starts is a guess, which the caller checks
    against the end of the stretch before. None means that the guess led nowhere.
    """
    try:
        return _scan(stretch, columns, access, spacing)
    except InputError:
        if stretch.line is None:
            return None
        raise


def _scan(stretch: Stretch, columns: ColumnSet, access: Access, spacing: int) -> Scanned | None:
    source, low, high, line = stretch
    offset = low if line else max(low - _RUN_UP, source.start)
    chunks = read_text(source.file, access, offset)
    wants_evidence = len(columns.numeric_fields) and not columns.declared_decimal
    first: tuple[int, int] | None = None  # offset and line
    waypoints, rows, blank, has_quote, evidence = [np.empty((0, 3), np.int64)], 0, 0, False, None
    end = None
    for block in split_rows(chunks, source, offset, line or 1):
        starts = block.starts + block.offset
        begin, stop = starts.searchsorted(low), starts.searchsorted(high) if high else len(block)
        if begin == len(block):
            continue
        first = first or (int(starts[begin]), int(block.lines[begin]))
        owned = block[begin:stop].without_blank()
        blank += int(stop - begin) - len(owned)
        if len(owned):
            steps = (owned.starts + block.offset) // spacing
            picked = np.flatnonzero(steps[1:] != steps[:-1]) + 1
            if not rows or steps[0] != waypoints[-1][-1, 0] // spacing:
                picked = np.append(0, picked)
            if len(picked):
                found = [owned.starts[picked] + block.offset, picked + rows, owned.lines[picked] - first[1]]
                waypoints.append(np.stack(found, axis=1))
            rows += len(owned)
            has_quote = has_quote or b'"' in block.data
            if wants_evidence and not (evidence and evidence.decimal):
                new = find_evidence(owned, columns)
                if new and (new.decimal or not evidence):
                    evidence = new._replace(line=new.line - first[1])
        if stop < len(block):
            end = int(starts[stop]), int(block.lines[stop])
            break
        end = block.offset + len(block.data), int(block.lines[-1])
    if first is None or end is None:
        return Scanned(low, low, 0, 0, 0, waypoints[0], False, None) if line else None
    return Scanned(
        first[0], end[0], rows, end[1] - first[1], blank, np.concatenate(waypoints), has_quote, evidence
    )
