"""Put the scans of a file's stretches together, and decide what only the whole file can show."""

import re

import numpy as np
from msgspec.structs import replace

from tfr.arrays import Numbers
from tfr.errors import InputError
from tfr.inputs.columns import ColumnSet
from tfr.inputs.csv.detect.decimal_mark import Evidence
from tfr.inputs.csv.detect.peek import first_word, fold
from tfr.inputs.csv.detect.widths import most_cells
from tfr.inputs.csv.row_index.scan import Scanned
from tfr.inputs.csv.source import Source
from tfr.inputs.spans import IndexedFile

TOTAL = re.compile(
    r"((grand|overall) )?totals?\b.{0,16}|sum:?|summe|gesamt|합계|총계|合計|合计", re.IGNORECASE
)


def waypoints_of(source: Source, parts: list[Scanned]) -> Numbers:
    """The waypoints of a whole file, with that of its end."""
    found, row, line = [], 0, source.line
    for part in parts:
        found.append(part.waypoints + np.array([0, row, line]))
        row, line = row + part.rows, line + part.lines
    return np.concatenate([*found, np.array([[parts[-1].end, row, line]])])


def settle(source: Source, parts: list[Scanned], columns: ColumnSet) -> IndexedFile[Source]:
    evidence, last, line = Evidence(), b"", source.line
    for part in parts:
        evidence = evidence.followed_by(part.evidence, line)
        last, line = part.last or last, line + part.lines
    waypoints = waypoints_of(source, parts)
    row = int(waypoints[-1, 1])

    source = _with_skipped(_with_decimal(source, evidence, columns), parts)
    likely = columns.convert.footer or TOTAL.search(last[:40].decode(errors="replace"))
    word = first_word(last, source) if likely else ""
    if row and columns.convert.footer and fold(word) == fold(columns.convert.footer):
        row -= 1
        waypoints = np.concatenate([waypoints[waypoints[:, 1] < row], waypoints[-1:] - [0, 1, 0]])
        skipped = replace(source.skipped, title=source.skipped.title + 1)
        source = replace(source, skipped=skipped).noting("skipped {} that convert.footer names", rows=1)
    elif TOTAL.fullmatch(word):
        note = f"the last row starts with {word!r}, and is kept; convert.footer would skip it"
        source = source.noting(note, doubtful=True)
    if not row:
        source = source.noting("there are no rows")
    source = replace(source, most_cells=most_cells([part.widths for part in parts]))
    return IndexedFile(source, waypoints)


def _with_decimal(source: Source, evidence: Evidence, columns: ColumnSet) -> Source:
    if not evidence.kinds:
        return replace(source, decimal=columns.declared_decimal)
    if doubt := evidence.doubt():
        raise InputError(f'{source.url}, {doubt}. Set convert.decimal to "." or ",".')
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
