"""Decide from a file's first numbers whether it uses a decimal point or a decimal comma.

Many numbers, such as `1,5`, can be read in only one way. `1.234` and `1,234` can be read in both, and the
wrong reading is off by a factor of a thousand, so a stray cell must not decide it for the others.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers
from tfr.columns.base import Style, holding
from tfr.columns.numbers import number_pattern
from tfr.inputs.columns import ColumnSet
from tfr.inputs.csv.cells import split_cells
from tfr.inputs.csv.rows import Rows

_ENOUGH = 100  # numbers that contain . or ,
_NEAR = 100  # the most lines between an ambiguous number and a later one that decides it
_SHAPE = str.maketrans("23456789", "1" * 8)  # how a number can be read depends only on this
# Each number gets a one-letter kind. An unambiguous number's kind is its decimal mark, "." or ",".
_DOTTED = "d"  # 1.234, which has a decimal point unless the file has decimal commas
_AMBIGUOUS = "o"  # 1,234, which can't be read until the decimal mark is known
# In a file with semicolons: 1,234, or 1.234 in an integer column. Any decimal comma decides these.
_LIKELY_COMMA = "c"


class DecimalEvidence(NamedTuple):
    """Evidence for the decimal mark: the first numbers of a file that contain a point or a comma."""

    kinds: str = ""  # one letter for each number
    examples: dict[str, tuple[int, str]] = {}  # the line and text of the first of each kind  # noqa: RUF012

    @property
    def enough(self) -> bool:
        return len(self.kinds) >= _ENOUGH

    def followed_by(self, later: "DecimalEvidence", lines: int = 0) -> "DecimalEvidence":
        """Append later numbers, adding `lines` to their line numbers."""
        if not later.kinds:
            return self
        moved = {kind: (line + lines, cell) for kind, (line, cell) in later.examples.items()}
        return DecimalEvidence((self.kinds + later.kinds)[:_ENOUGH], moved | self.examples)

    @property
    def mark(self) -> str | None:
        """The decimal mark of most unambiguous numbers. In a tie, the first number wins."""
        return max(dict.fromkeys(k for k in self.kinds if k in ".,"), key=self.kinds.count, default=None)

    def doubt(self) -> str | None:
        """Return why the decimal mark can't be trusted, naming an ambiguous number, or None if it can."""
        doubtful = (_DOTTED, _AMBIGUOUS) if self.mark == "," else (_AMBIGUOUS, _LIKELY_COMMA)
        at_risk = [kind for kind in self.kinds if kind in doubtful]
        if not at_risk:
            return None
        line, cell = self.examples[at_risk[0]]
        problem = f"line {line}: {cell!r} may have a thousands separator or a decimal mark"
        if not self.mark:
            return f"{problem}, and no number near it shows which"
        sure, (sure_line, sure_cell) = self.kinds.count(self.mark), self.examples[self.mark]
        # Later numbers can prove a thousands separator in earlier ones only if they outnumber them.
        multiplies = self.mark == "." or _DOTTED in at_risk
        needed = len(at_risk) if multiplies and sure_line > line else len(at_risk) / 10
        if sure > max(needed, 1) and sure_line <= line + _NEAR:
            return None
        few = f"numbers such as {sure_cell!r} on line {sure_line} are too few or too late to show which"
        return f"{problem}, and {few}"


def find_evidence(rows: Rows, columns: ColumnSet, found: DecimalEvidence) -> DecimalEvidence:
    """Add the numbers in the next `rows` to `found`, until there are enough."""
    delimiter, fields = rows.source.dialect.delimiter, columns.numeric_fields
    may_hold_commas = b"," in rows.data and (
        delimiter != "," or len(rows.quotes.positions) or rows.skeleton.gap
    )
    if may_hold_commas or b"." in rows.data:
        first = _ENOUGH // len(fields) + 1  # these are enough in most files
        for part in (rows[:first], rows[first:]) if len(rows) > 10 * first else [rows]:
            if len(part) and not found.enough:
                cells = split_cells(part).fields(fields)
                found = found.followed_by(
                    evidence_in(cells, part.lines, columns.whole, columns.style(None), delimiter)
                )
    return found


def evidence_in(
    cells: pa.Array, lines: Numbers, whole: Mask, style: Style, delimiter: str
) -> DecimalEvidence:
    """Classify the numbers in some rows. `whole` is a mask of the integer columns."""
    kinds, examples = "", dict[str, tuple[int, str]]()
    marked = np.flatnonzero(holding(cells, b",."))
    for start in range(0, len(marked), _ENOUGH):
        indexes = marked[start : start + _ENOUGH]
        for index, raw in zip(indexes.tolist(), arrays.take(cells, indexes).to_pylist(), strict=True):
            row, column = divmod(index, len(whole))
            cell = raw.decode(errors="replace").strip()
            if not style.is_null(cell) and (
                kind := _kind(cell.translate(_SHAPE), bool(whole[column]), delimiter == ";")
            ):
                kinds += kind
                examples.setdefault(kind[0], (int(lines[row]), cell))
        if len(kinds) >= _ENOUGH:
            break
    return DecimalEvidence(kinds[:_ENOUGH], examples)


@lru_cache(maxsize=4096)
def _kind(cell: str, whole: bool, semicolons: bool) -> str:
    """Return the kind of a number, or "" if the cell is not a number."""
    readings = [mark for mark in ".," if _parses(cell, mark, whole)]
    if re.fullmatch(r"[+-]?1[01]{0,2}\.[01]{3}", cell):
        if whole:
            return _LIKELY_COMMA if semicolons else _DOTTED if len(readings) == 2 else ""
        return _DOTTED
    if len(readings) == 2:
        return _LIKELY_COMMA if semicolons else _AMBIGUOUS
    shows_thousands = cell.count(".") + cell.count(",") > 1  # such as 1,234.5, which counts twice
    return "".join(readings) * (1 + shows_thousands)


def _parses(cell: str, decimal: str, whole: bool) -> bool:
    match = number_pattern(decimal, None).fullmatch(cell)
    return match is not None and not (whole and (match["fraction"] or "").strip("0") and not match["power"])
