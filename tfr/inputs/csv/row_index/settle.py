"""Combine the scan ranges of a file, and decide what needs the whole file, such as the decimal mark."""

import numpy as np
from msgspec.structs import replace

from tfr.arrays import Numbers
from tfr.errors import InputError
from tfr.inputs.columns import ColumnSet
from tfr.inputs.csv.detect.decimal_mark import DecimalEvidence
from tfr.inputs.csv.detect.totals import total_label
from tfr.inputs.csv.detect.widths import most_cells
from tfr.inputs.csv.row_index.scan import Scanned
from tfr.inputs.csv.source import CsvSource
from tfr.inputs.spans import IndexedFile

_SKIPPED_TOTALS = "skipped {} at the end with the totals of the others (--no-footer keeps such rows)"


def seek_points_of(source: CsvSource, parts: list[Scanned]) -> Numbers:
    """The seek points of a whole file. The last one is the file's end."""
    found, row, line = [], 0, source.line
    for part in parts:
        found.append(part.seek_points + np.array([0, row, line]))
        row, line = row + part.rows, line + part.lines
    return np.concatenate([*found, np.array([[parts[-1].end, row, line]])])


def last_row(parts: list[Scanned]) -> bytes:
    return next((part.last for part in reversed(parts) if part.last), b"")


def settle(
    source: CsvSource, parts: list[Scanned], columns: ColumnSet, has_footer: bool
) -> IndexedFile[CsvSource]:
    evidence, line = DecimalEvidence(), source.line
    for part in parts:
        evidence, line = evidence.followed_by(part.evidence, line), line + part.lines
    seek_points = seek_points_of(source, parts)
    row = int(seek_points[-1, 1])

    source = _with_skipped(_with_decimal(source, evidence, columns), parts)
    footer = columns.convert.footer
    if row and has_footer:
        row -= 1
        seek_points = np.concatenate([seek_points[seek_points[:, 1] < row], seek_points[-1:] - [0, 1, 0]])
        skipped = replace(source.skipped, title=source.skipped.title + 1)
        note = "skipped {} that convert.footer names" if footer else _SKIPPED_TOTALS
        source = replace(source, skipped=skipped).noting(note, doubtful=not footer, rows=1)
    elif footer != "" and (label := total_label(last_row(parts), source)):
        note = f"the last row starts with {label!r}, and is kept as data (--footer would skip it)"
        source = source.noting(note, doubtful=True)
    if not row:
        source = source.noting("there are no rows")
    source = replace(source, most_cells=most_cells([part.widths for part in parts]))
    return IndexedFile(source, seek_points, parts[-1].unpacked)


def _with_decimal(source: CsvSource, evidence: DecimalEvidence, columns: ColumnSet) -> CsvSource:
    if not evidence.kinds:
        return replace(source, decimal=columns.declared_decimal)
    if doubt := evidence.doubt():
        raise InputError(f'{source.url}, {doubt}. Set --decimal or convert.decimal to "." or ",".')
    if evidence.mark == ",":
        source = source.noting(
            "numbers have decimal commas, so 1.234 is 1234 (convert.decimal overrides that)",
            doubtful=source.dialect.delimiter != ";",  # decimal commas are usual with this delimiter
        )
    return replace(source, decimal=evidence.mark)


def _with_skipped(source: CsvSource, parts: list[Scanned]) -> CsvSource:
    """Count the skipped lines, and warn about those that could be data."""
    if empty := sum(part.empty for part in parts):
        source = source.noting("skipped {} whose cells are all empty", doubtful=True, rows=empty)
    if repeats := sum(part.repeats for part in parts):
        source = source.noting(
            "skipped {} where the header or a title comes again", doubtful=True, rows=repeats
        )
    blank = source.skipped.blank + sum(part.blank for part in parts)
    skipped = replace(source.skipped, blank=blank, header=source.skipped.header + repeats)
    return replace(source, skipped=skipped, preamble=source.preamble if repeats else ())
