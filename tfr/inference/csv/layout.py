"""Guess where a table's header and rows start when nothing is declared."""

import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from tfr.columns.base import Style
from tfr.errors import InputError
from tfr.events import Note
from tfr.inference.csv.dialect import usual_cells
from tfr.inference.hints import Hints
from tfr.inputs.csv.cells import too_wide
from tfr.inputs.csv.detect.header import MAX_TITLE_LINES
from tfr.inputs.csv.detect.peek import NOT_TEXT, Head, PeekedRow
from tfr.inputs.csv.source import Dialect
from tfr.metadata.model import MAX_COLUMNS

_NAME = re.compile(r"[^\W\d][\w()\[\]/%#.:'&-]*( [\w()\[\]/%#.:'&-]+){0,3}(?<![.])")
_AMOUNT = re.compile(r"[-+(]?[$€£¥₩]?-?[\d.,]*\d ?[%$€)]?")
_PLACEHOLDER = re.compile(r"[-?.*_ ]*|#\w.*[!?]|[<>≤≥~].*|unknown|missing|n\.?[ad]\.?|tbd", re.IGNORECASE)
_LIST = re.compile(r"\[\s*([-+.\d\"'].*)?\]", re.DOTALL)
_UNIT = re.compile(r"\(.*\)|\[.*\]|-*")
_AS_GIVEN = "as given"
_is_null = Style().is_null


class HeaderGuess(NamedTuple):
    has_header: bool
    reason: str
    doubtful: bool = False  # whether a data row may have been taken for the header, or the reverse

    @property
    def note(self) -> Note:
        text = f"There is {'a' if self.has_header else 'no'} header: {self.reason}."
        if self.doubtful:
            return Note(text, "warning")
        # A guess of no header is worth a line, since the columns then get names such as column_1.
        return Note(text, "detail" if self.has_header or self.reason == _AS_GIVEN else "info")


class Layout(NamedTuple):
    width: int
    cells: int  # in most rows, counting empty cells after the last column
    header: list[PeekedRow]  # the row of names, and any rows of units or subheadings below it
    first: PeekedRow  # the table's first row, after any titles
    header_guess: HeaderGuess


class _Table:
    """The first rows of a file, as text, and which of their columns hold values."""

    def __init__(self, rows: list[PeekedRow]) -> None:
        self.cells = usual_cells(rows)
        self.width = max(row.filled for row in rows if len(row.raw) == self.cells) or 1
        self.rows = rows
        self.texts = [(row.names + [""] * self.width)[: self.width] for row in rows]
        counts = [
            sum(map(_is_value, texts)) * row.fits(self.width)
            for row, texts in zip(rows, self.texts, strict=True)
        ]
        usual = sorted(filter(None, counts)) or [0]
        full = (
            n for n, count in enumerate(counts[: MAX_TITLE_LINES + 2]) if count > usual[len(usual) // 2] / 2
        )
        self.start = next(full, None)  # the first row of values, or a header of years
        self.columns = self.columns_below(max((self.start or 0) - 1, 0))
        self.typed = [n for n, cells in enumerate(self.columns) if _mostly(list(map(_is_value, cells)))]

    def columns_below(self, number: int) -> list[list[str]]:
        """Return each column's non-missing cells below row `number`. Skip repeats of the header or titles."""
        pairs = zip(self.rows[number + 1 :], self.texts[number + 1 :], strict=True)
        top = [texts for texts in self.texts[: number + 1] if not any(map(_is_value, texts))]
        body = [texts for row, texts in pairs if row.fits(self.width) and texts not in top]
        return [[texts[n] for texts in body if not _is_null(texts[n])] for n in range(self.width)]

    def words(self, number: int) -> list[str]:
        """Return a row's words that are above columns of values, except placeholders such as `n.a.`."""
        cells = ((self.texts[number][n], self.columns[n]) for n in self.typed)
        return [
            c
            for c, below in cells
            if not (_is_value(c) or _is_null(c) or _PLACEHOLDER.fullmatch(c) or c in below)
        ]

    def name_count(self, number: int) -> int:
        """Count a row's distinct non-empty cells."""
        return len(set(self.texts[number]) - {""})

    def is_sparse(self, number: int) -> bool:
        """Whether at least half of a row's cells are empty."""
        return 2 * self.texts[number].count("") >= self.width

    def has_values(self, number: int) -> bool:
        return any(_is_value(self.texts[number][n]) for n in self.typed)


def guess_layout(head: Head, dialect: Dialect, hints: Hints) -> Layout:
    may_have_titles = hints.skip_rows is None
    rows = head.rows(dialect, 200)
    rows = _without_prose(rows) if may_have_titles else rows
    if not rows:
        raise InputError(f"{head.file.url} has no rows to guess from.")
    if usual_cells(rows) > MAX_COLUMNS:
        raise too_wide(head.file.url, head.line_at(rows[0].start))
    table = _Table(rows)
    number = _likeliest_header(table) if may_have_titles else 0
    is_given = hints.header is not None or hints.header_rows
    guess = HeaderGuess(hints.header is not False, _AS_GIVEN) if is_given else _guess_header(table, number)
    if not guess.has_header:
        titles = next(n for n in range(len(rows)) if n == len(rows) - 1 or not _is_title(table, n))
        return Layout(table.width, table.cells, [], rows[titles if may_have_titles else 0], guess)
    _check_titles(head, table, number)
    header = rows[number : number + (hints.header_rows or _header_rows(head, table, number))]
    return Layout(header[0].filled, min(table.cells, len(header[0].raw)), header, header[0], guess)


def _check_titles(head: Head, table: _Table, number: int) -> None:
    """Raise if a line above the likeliest header has a name for each column too."""
    for above, row in enumerate(table.rows[:number]):
        is_prose = any(cell.startswith(b" ") for cell in row.raw)
        if 2 < table.name_count(above) == row.filled == table.width and not is_prose:
            line, later = (head.line_at(header.start) for header in (row, table.rows[number]))
            raise head.error(
                row,
                f"the header may be this line or line {later}. Pass --skip-rows {line - 1} for this one, or "
                f"--skip-rows {later - 1} for that one.",
            )


def _without_prose(rows: list[PeekedRow]) -> list[PeekedRow]:
    """Drop a title such as `Sales, 2024`, which has spaces after its commas while the header does not."""
    for number, (row, below) in enumerate(pairwise(rows[: MAX_TITLE_LINES + 1])):
        if len(row.raw) < 2 or not all(cell.startswith(b" ") for cell in row.raw[1:]):
            break
        # A header may have such spaces too, but it would be all names and as wide as the rows.
        unlike_header = len(row.raw) != len(below.raw) or not _are_names(row.names)
        spaced = any(cell.startswith(b" ") for cell in below.raw)
        if unlike_header and not spaced and below.filled > 1 and _are_names(below.names):
            return rows[number + 1 :]
    return rows


def _likeliest_header(table: _Table) -> int:
    """Return the index of the row that is the header, if the table has one. Rows above it are titles."""
    rows, start = table.rows, table.start
    if start is None or not table.typed:
        # A title is a short row above the first full one. If it is padded, it may be data instead.
        full = (
            n
            for n, row in enumerate(rows[: MAX_TITLE_LINES + 1])
            if row.fits(table.width) and table.name_count(n) > 1
        )
        first = next(full, 0)
        padded = any(len(row.raw) == table.cells for row in rows[:first])
        short = all(table.name_count(n) <= max(table.width // 2, 2) for n in range(first))
        like_names = table.name_count(first) >= table.width - 1 and _are_names(table.texts[first])
        lacks_a_name = first and len(rows[0].raw) == table.cells - 1 > 1 and _are_names(rows[0].names)
        return first if short and (like_names or not padded) and not lacks_a_name else 0
    series = _is_series([cell for cell in table.texts[start] if _is_value(cell)])
    if series and all(table.is_sparse(n) for n in range(start)):
        return start
    # A row that lacks one cell may be R's header, or one that has lost a delimiter.
    fitting = [
        n for n in range(start) if rows[n].filled <= table.cells and len(rows[n].raw) >= table.width - 1
    ]

    def likeness(n: int) -> tuple[int, int, bool, bool]:
        is_comment = rows[n].text[:1] == b"#"
        return len(table.words(n)), table.name_count(n), rows[n + 1].fits(table.width), not is_comment

    return max(fitting, key=likeness, default=0)


def _is_title(table: _Table, number: int) -> bool:
    """Whether a row at the top of a table without a header is clearly not data."""
    if not table.typed or table.start is None or number >= table.start:
        return False
    misfit = bool(table.words(number)) or not table.rows[number].fits(table.width)
    return misfit and table.is_sparse(number) and not table.has_values(number)


def _header_rows(head: Head, table: _Table, number: int) -> int:
    """Count the header's rows: the names, and any units or subheadings below them."""
    count = 1
    while number + count < (table.start or 0) and not table.has_values(below := number + count):
        words = table.words(below)
        is_rule = all(re.fullmatch("--+|==+", cell) for cell in table.texts[below])
        if not (words or is_rule) or table.width == 1 or not table.rows[below].fits(table.width):
            break
        others = [cell for n, cell in enumerate(table.texts[below]) if n not in table.typed]
        if not (all(map(_UNIT.fullmatch, words)) or all(map(_UNIT.fullmatch, others))):
            raise head.error(
                table.rows[below],
                f"{words[0]!r:.60} is text above a column of values, so this may be data, a second header "
                "row, or the header under a title. Pass --header-rows 1 or 2, or --skip-rows.",
            )
        count += 1
    return count


def _guess_header(table: _Table, number: int) -> HeaderGuess:
    names, columns = table.texts[number], table.columns_below(number)
    typed = [names[n] for n in table.typed if not _is_null(names[n])]
    values = [name for name in typed if _is_value(name) or _PLACEHOLDER.fullmatch(name)]
    if table.width > 2 and names[0] and not any(names[1:]) and len(table.rows[number].raw) >= table.width:
        return HeaderGuess(
            False, "the first row has one cell, like a title; if it is a header, pass --header"
        )
    if len(values) < len(typed) / 2:
        return HeaderGuess(True, "the first row has words above columns of values")
    # 0, 1, 2 is common in data, so it is a header only above fractions or after an empty first cell.
    above_fractions = any("." in cell for cells in columns for cell in cells)
    values = [name for name in names if _is_value(name)]
    if _is_series(values) and (
        len(values) < len(names) if values[0] != "0" else above_fractions or not names[0]
    ):
        reason = "the first row has a run of years or of column numbers; if it is data, pass --no-header"
        return HeaderGuess(True, reason, doubtful=True)
    if typed:
        return HeaderGuess(
            False, "the first row has values like the others; if it is a header, pass --header"
        )
    votes = sum(
        _stands_out(name, cells) for name, cells in zip(names, columns, strict=True) if name and cells
    )
    if votes > 0 and _are_names(names) and all(map(_is_plainly_a_name, names, columns)):
        return HeaderGuess(True, "all columns are text, and no cell of the first row is like those below it")
    if votes > 0 or (not votes and any(names) and _are_names(table.rows[number].names)):
        reason = "all columns are text, and the first row looks like names; if it is data, pass --no-header"
        return HeaderGuess(True, reason, doubtful=True)
    reason = "all columns are text, and the first row looks like data; if it is a header, pass --header"
    return HeaderGuess(False, reason, doubtful=True)


def _stands_out(name: str, cells: list[str]) -> int:
    """Return 1 if a cell is unlike the text column below it, -1 if it is alike, and 0 if that is unclear."""
    if name in cells:
        return -1
    if name.endswith("?"):  # a survey's question
        return -1 if any(cell.endswith("?") for cell in cells) else 1
    shape, count = Counter(map(_shape, cells)).most_common(1)[0]
    if count > 0.8 * len(cells) and re.search("[0@/]", shape):  # codes, addresses and the like
        return -1 if _shape(name) == shape else 1
    if _mostly([bool(re.search(r"\d", cell)) for cell in cells]) and not re.search(r"\d", name):
        return 1
    # If nearly all of the column's values repeat, a value that occurs nowhere else is likely its name.
    return int(len(cells) >= 10 and list(Counter(cells).values()).count(1) < len(cells) / 20)


def _is_plainly_a_name(name: str, cells: list[str]) -> bool:
    """Whether a cell stands out from its text column, or is one word above sentences."""
    if len(cells) < 10 or not name or name in cells:
        return False
    is_above_sentences = " " not in name and _mostly([cell.count(" ") > 1 for cell in cells])
    return is_above_sentences or _stands_out(name, cells) > 0


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", cell))


def _mostly(answers: list[bool]) -> bool:
    return sum(answers) > 0.8 * len(answers)


def _are_names(cells: list[str]) -> bool:
    return all(_NAME.fullmatch(cell) and not _is_value(cell) for cell in cells if cell)


def _is_series(names: list[str]) -> bool:
    """Whether names are years at even steps, or 0, 1, 2 and so on, as pandas numbers columns."""
    if len(names) < 2 or not all(re.fullmatch(r"(19|20)\d\d", name) for name in names):
        return len(names) >= 2 and names == list(map(str, range(len(names))))
    steps = {later - earlier for earlier, later in pairwise(map(int, names))}
    return len(steps) == 1 and 0 not in steps


@lru_cache(maxsize=1 << 16)  # a wide table has many cells, and each is tested several times
def _is_value(cell: str) -> bool:
    """Whether a cell is a number, an amount, a time, a boolean or a list."""
    plain = NOT_TEXT.fullmatch(cell.encode()) or _AMOUNT.fullmatch(cell) or _LIST.fullmatch(cell)
    return not _is_null(cell) and (bool(plain) or cell.lower() in ("yes", "no"))
