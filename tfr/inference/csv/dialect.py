"""Guess a table's delimiter, quotes, escapes and padding when nothing is declared."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import combinations

from msgspec.structs import replace

from tfr.inputs.csv.detect.dialect import (
    DELIMITERS,
    evenness,
    is_padded,
    only_decimal_commas,
    text_in_single_quotes,
)
from tfr.inputs.csv.detect.peek import Head, PeekedRow
from tfr.inputs.csv.hints import RARE_DELIMITER
from tfr.inputs.csv.source import Dialect
from tfr.metadata.model import WHITESPACE

_STYLE_ROWS = 20_000
_NUMBER = re.compile(rb"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?")


def guess_dialect(head: Head, given: Collection[str]) -> Dialect:
    """Return the dialect that splits the first rows most evenly. The `given` keys stay as they are."""
    # The quoting of a TSV file is decided later. Try it with quoting too, unless all rows fit without.
    quoted = [
        replace(d, quoting=True)
        for d in head.dialects
        if d.quoting is None and _good_share_unquoted(head, d) < 1
    ]
    rare = _rare_delimiters(head) if len(head.dialects) > 1 else ()
    others = [replace(head.dialects[0], delimiter=delimiter, quoting=True) for delimiter in rare]
    styled = [_with_style(head, dialect, given) for dialect in [*head.dialects, *quoted, *others]]
    return max(styled, key=lambda dialect: _score(head, dialect))


def usual_cells(rows: list[PeekedRow]) -> int:
    """Return the most common number of cells. In a tie the later rows win, since titles come first."""
    return Counter(len(row.raw) for row in reversed(rows)).most_common(1)[0][0]


def _rare_delimiters(head: Head) -> Iterator[str]:
    """Yield unusual delimiters, such as `::`, that the first line has and that don't look like its text."""
    first = head.data[head.start :].lstrip().partition(head.dialects[0].line_end)[0]
    for run in dict.fromkeys(RARE_DELIMITER.findall(first)):
        # Unless bars always come in pairs, a pair is an empty cell.
        if run.decode() not in DELIMITERS and (run[:1] == b":" or run[:1] not in first.replace(run, b"")):
            yield run.decode()
    if not re.search(rb"[,;|]", re.sub(rb'"[^"]*"|[0-9],[0-9]', b"", first)):
        yield WHITESPACE


def _with_style(head: Head, dialect: Dialect, given: Collection[str]) -> Dialect:
    """Add the keys `escape`, `quote` and `trim` if they fix rows, or if the rows clearly use them."""
    delimiter = dialect.delimiter_bytes
    pattern, keys = re.escape(delimiter), dict[str, object]()
    if b"\\" in head.data and re.search(rb"\\(['\"]|%s)" % pattern, head.data):
        keys["escape"] = "\\"
    if (
        dialect.quoting is not False
        and b"'" in head.data
        and re.search(b"'(%s|[\r\n]|$)" % pattern, head.data)
    ):
        keys["quote"] = "'"
    if delimiter != b" " and delimiter + b" " in head.data:
        keys["trim"] = True
    keys = {key: value for key, value in keys.items() if key not in given}
    if not keys or (delimiter not in head.data and dialect is not head.dialects[0]):
        return dialect
    rows = head.rows(dialect, _STYLE_ROWS)
    evident = {
        "escape": _escaped_quotes(rows),
        "quote": text_in_single_quotes(rows[:200]),
        "trim": is_padded(rows),
    }
    if not any(evident[key] for key in keys) and _good_share(rows) == 1:
        return dialect

    def styled(chosen: tuple[str, ...]) -> Dialect:
        quoting = True if "quote" in chosen else dialect.quoting
        return replace(dialect, quoting=quoting, **{key: keys[key] for key in chosen})

    def score(chosen: tuple[str, ...]) -> tuple[float, int]:
        styled_rows = head.rows(styled(chosen), _STYLE_ROWS) if chosen else rows
        # Single quotes are apostrophes if they break a row, or if the rows fit as well with no quoting.
        is_doubtful = "quote" in chosen and not evident["quote"]
        if is_doubtful and (
            any(row.broken for row in styled_rows)
            or _good_share_unquoted(head, dialect, len(styled_rows)) >= _good_share(styled_rows)
        ):
            return 0, -len(keys)
        return _good_share(styled_rows), sum(1 if evident[key] else -1 for key in chosen)

    return styled(max((chosen for n in range(len(keys) + 1) for chosen in combinations(keys, n)), key=score))


def _good_share_unquoted(head: Head, dialect: Dialect, count: int = 100) -> float:
    """Return `_good_share` of the first rows with quotes read as text, or 0 if the dialect needs quoting."""
    return 0 if dialect.quoting else _good_share(head.rows(replace(dialect, quoting=False), count))


def _good_share(rows: list[PeekedRow]) -> float:
    """Return the share of rows that have the usual number of cells and no broken quote."""
    cells = usual_cells(rows) if rows else 0
    return sum(len(row.raw) == cells and not row.broken for row in rows) / max(len(rows), 1)


def _escaped_quotes(rows: list[PeekedRow]) -> bool:
    """Whether there are quotes, and each has a backslash before it."""
    text = b"".join(row.text for row in rows)
    return 0 < text.count(b'"') == text.count(b'\\"')


def _score(head: Head, dialect: Dialect) -> float:
    """Score how evenly a delimiter splits the first rows.

    In a tie, the file type's default delimiter wins, and `||` wins over `|`.
    """
    rows = head.rows(replace(dialect, quoting=False) if _good_share_unquoted(head, dialect) == 1 else dialect)
    if not rows:
        return 0
    cells = usual_cells(rows)
    is_default = dialect.delimiter == head.dialects[0].delimiter
    if cells == 1:
        return 0.6 * is_default
    first = next(n for n, row in enumerate(rows) if len(row.raw) == cells)
    share = evenness(rows[first:], cells)
    score = (
        share
        - 0.001 * first
        - 0.05 * only_decimal_commas(head.data[: rows[-1].end], rows[first].start, dialect)
    )
    if dialect.delimiter == WHITESPACE and not is_default:
        return score - 0.0002 if _are_columns(rows, first, share) else 0
    if dialect.delimiter == "\t" and all(len(row.raw) > 1 for row in rows[first:]):
        return max(score, 0.7) + 0.0005 * is_default  # text seldom has a tab in every line
    if is_default or share >= 0.8:
        return (
            score
            + 0.0005 * is_default
            + 0.0006 * (len(dialect.delimiter) > 1 and dialect.delimiter[0] != ":")
        )
    return 0


def _are_columns(rows: list[PeekedRow], first: int, share: float) -> bool:
    """Whether words between spaces are cells, and not a sentence or a name."""
    body = [row for row in rows[first:] if len(row.raw) == len(rows[first].raw)]
    aligned = sum(bool(re.search(rb"\S[ \t]{2,}\S", row.text)) for row in body) > len(body) / 2
    if aligned and share >= 0.8:
        return True
    columns = zip(*(row.raw for row in body[len(body) > 1 :]), strict=True)
    typed = any(
        all(_NUMBER.fullmatch(cell) or body[0].is_quoted(cell) for cell in column) for column in columns
    )
    return typed and share == 1 and (not first or all(map(rows[0].is_quoted, rows[0].raw)))
