"""Put the scans of a file's stretches together, and decide what only the whole file can show."""

import numpy as np
from msgspec.structs import replace

from tfr.arrays import Numbers
from tfr.errors import InputError
from tfr.inputs.columns import ColumnSet
from tfr.inputs.csv.detect.decimal_mark import Marks
from tfr.inputs.csv.detect.totals import total_label
from tfr.inputs.csv.detect.widths import most_cells
from tfr.inputs.csv.row_index.scan import Scanned
from tfr.inputs.csv.source import Source
from tfr.inputs.spans import IndexedFile

_SKIPPED_TOTALS = "skipped {} at the end with the totals of the others (--no-footer keeps such rows)"


def waypoints_of(source: Source, parts: list[Scanned]) -> Numbers:
    """The waypoints of a whole file, with that of its end."""
    found, row, line = [], 0, source.line
    for part in parts:
        found.append(part.waypoints + np.array([0, row, line]))
        row, line = row + part.rows, line + part.lines
    return np.concatenate([*found, np.array([[parts[-1].end, row, line]])])


def last_row(parts: list[Scanned]) -> bytes:
    return next((part.last for part in reversed(parts) if part.last), b"")


def settle(source: Source, parts: list[Scanned], columns: ColumnSet, has_footer: bool) -> IndexedFile[Source]:
    evidence, line = Marks(), source.line
    for part in parts:
        evidence, line = evidence.followed_by(part.evidence, line), line + part.lines
    waypoints = waypoints_of(source, parts)
    row = int(waypoints[-1, 1])

    source = _with_skipped(_with_decimal(source, evidence, columns), parts)
    footer = columns.convert.footer
    if row and has_footer:
        row -= 1
        waypoints = np.concatenate([waypoints[waypoints[:, 1] < row], waypoints[-1:] - [0, 1, 0]])
        skipped = replace(source.skipped, title=source.skipped.title + 1)
        note = "skipped {} that convert.footer names" if footer else _SKIPPED_TOTALS
        source = replace(source, skipped=skipped).noting(note, doubtful=not footer, rows=1)
    elif footer != "" and (label := total_label(last_row(parts), source)):
        note = f"the last row starts with {label!r}, and is kept as data (--footer would skip it)"
        source = source.noting(note, doubtful=True)
    if not row:
        source = source.noting("there are no rows")
    source = replace(source, most_cells=most_cells([part.widths for part in parts]))
    return IndexedFile(source, waypoints, parts[-1].unpacked)


def _with_decimal(source: Source, evidence: Marks, columns: ColumnSet) -> Source:
    if not evidence.kinds:
        return replace(source, decimal=columns.declared_decimal)
    if doubt := evidence.doubt():
        raise InputError(f'{source.url}, {doubt}. Set --decimal or convert.decimal to "." or ",".')
    if evidence.mark == ",":
        source = source.noting(
            "numbers have decimal commas, so 1.234 is 1234 (convert.decimal overrides that)",
            doubtful=source.dialect.delimiter != ";",  # which programs that write them mostly use
        )
    return replace(source, decimal=evidence.mark)


def _with_skipped(source: Source, parts: list[Scanned]) -> Source:
    """Count the lines that are no rows, and warn of those that could be taken for some."""
    if empty := sum(part.empty for part in parts):
        source = source.noting("skipped {} whose cells are all empty", doubtful=True, rows=empty)
    if repeats := sum(part.repeats for part in parts):
        source = source.noting(
            "skipped {} where the header or a title comes again", doubtful=True, rows=repeats
        )
    blank = source.skipped.blank + sum(part.blank for part in parts)
    skipped = replace(source.skipped, blank=blank, header=source.skipped.header + repeats)
    return replace(source, skipped=skipped, heading=source.heading if repeats else ())
