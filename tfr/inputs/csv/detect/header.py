"""Find a file's header, and the column of each declared name."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import islice, zip_longest

from msgspec.structs import replace

from tfr.errors import InputError
from tfr.inputs.csv.cells import too_wide
from tfr.inputs.csv.detect.dialect import fitting_dialect
from tfr.inputs.csv.detect.peek import NOT_TEXT, Head, PeekedRow
from tfr.inputs.csv.hints import dialect_hint
from tfr.inputs.csv.source import ABSENT, CsvSource, Dialect
from tfr.inputs.encodings import not_utf8
from tfr.metadata.model import MAX_COLUMNS, Convert
from tfr.signatures import is_utf8
from tfr.words import count_of, fold_name, some

MAX_TITLE_LINES = 20
_LOOKAHEAD = 1 << 14  # bytes
ROW_NAMES = "row.names"  # R's name for the column that its headers leave out


def with_header(head: Head, fields: Sequence[str], convert: Convert) -> CsvSource:
    """Find the header row that has all `fields`. Failing that, take the columns by position."""
    wanted, by_name = set(map(fold_name, fields)), convert.match_header == "name"
    wanted = wanted.difference(map(fold_name, convert.optional_columns)) or wanted
    matches = []
    for dialect in head.dialects:
        rows = head.rows(dialect, MAX_TITLE_LINES + 10 + convert.header_rows)
        titles = (n for n, row in enumerate(rows[: MAX_TITLE_LINES + 1]) if _has_names(row, wanted, by_name))
        if (found := next(titles, None)) is not None:
            matches.append((dialect, rows, found))
            if dialect is head.dialects[0]:
                break
    if len(matches) > 1:
        _, rows, found = matches[0]
        raise head.error(rows[found], "several delimiters give the declared names. Pass --delimiter.")
    if matches:
        return _below_titles(head, *matches[0], fields, convert)

    dialect = fitting_dialect(head, len(fields))
    rows = head.rows(dialect, MAX_TITLE_LINES + 1)
    if not rows:
        return head.source(dialect, len(fields))
    for row in rows:
        if not convert.encoding and not is_utf8(row.text):
            raise not_utf8(head.file.url, head.line_at(row.start), head.data[row.start :])
    return _by_position(head, dialect, rows, fields, convert)


def without_header(head: Head, fields: Sequence[str], convert: Convert) -> CsvSource:
    """Read a file by position, unless its first row turns out to hold the declared names."""
    dialect = fitting_dialect(head, len(fields))
    line = head.data[head.start :].lstrip(b"\r\n\t ,;|").partition(dialect.line_end)[0]
    # Most first lines clearly lack a name and need not be split, which matters with thousands of files.
    folded = fold_name(line.decode(errors="replace"))
    likely = not dialect.plain or dialect.quote in folded or all(fold_name(name) in folded for name in fields)
    for row in head.rows(dialect, 1) if likely or not line.strip(dialect.delimiter.encode() + b"\r") else ():
        if row.filled == len(fields) and _has_names(row, set(map(fold_name, fields)), False):
            note = (
                "the first row holds the declared names, so it is read as a header; set convert.skip_header"
            )
            return _by_name(head, dialect, head.rows(dialect, 10), fields, convert).noting(
                note, doubtful=True
            )
    return head.source(dialect, len(fields))


def check_headers_agree(sources: Sequence[CsvSource]) -> None:
    """Raise if the files' extra header rows differ, or if their names differ and columns go by position."""
    headed = [source for source in sources if source.header]
    for source in (source for source in headed if source.subheadings != headed[0].subheadings):
        raise InputError(
            f"{source.url}, line {source.line - 1}: the rows that convert.header_rows skips differ from "
            f"those in {headed[0].url}, so they may be data. Give all files the same header."
        )
    first = next((source for source in headed if source.header == "position"), None)
    for source in headed:
        if first and source.header_text != first.header_text:
            raise InputError(
                f"{first.url}, line {first.line - 1}: the header lacks the declared names, and differs "
                f"from that of {source.url}, so positions can't be trusted. Make the headers agree, or "
                "set `source`."
            )


def unique_names(names: Sequence[str], width: int) -> list[str]:
    """Give each of `width` columns a unique name: `column_3` if it has no name, `a_3` if `a` is taken."""
    found: dict[str, str] = {}
    for number, name in enumerate([*names, *[""] * (width - len(names))], 1):
        name = name.replace("\0", "") or f"column_{number}"
        while fold_name(name) in found:
            name = f"{name}_{number}"
        found[fold_name(name)] = name
    return list(found.values())


def has_row_names(head: Head, header: PeekedRow, body: Sequence[PeekedRow]) -> bool:
    """Whether the rows start with a name that the header has no cell for, as R writes them.

    Raises if the header is too short in any other way, since its names may then be on the wrong columns.
    """
    count = len(header.raw)
    body = [row for row in body if row.raw != header.raw]
    longer = [row for row in body if len(row.raw) > count]
    if len(longer) <= len(body) / 2:
        return False
    usual = Counter(len(row.raw) for row in longer).most_common(1)[0][0]
    # Where the extra cell is always empty, it is more likely a delimiter that ends each row.
    filled = any(row.filled > count for row in longer)
    if usual == count + 1 and _is_r_layout(header, longer):
        return filled or all(row.cells[0].isdigit() for row in longer)
    if len(longer) < 0.9 * len(body):
        return False
    if not filled:
        below = head._replace(start=longer[-1].end, data=head.data[: longer[-1].end + _LOOKAHEAD])
        later = below.rows(header.dialect, _LOOKAHEAD)[:-1]  # the last may be cut off
        if not any(count < row.filled <= len(row.raw) == usual for row in later):
            return False
    hint = dialect_hint(longer[0].text.rstrip(b"\r\n"), head.source(header.dialect, count))
    raise head.error(
        header,
        f"the header has {count_of(count, 'cell')}, and the rows below have {usual}, so its names may be on "
        f"the wrong columns{hint}. Give it a name for each column, also for a first one of row names. Or "
        "skip it with --skip-rows and --no-header, and take all columns in order.",
    )


def _is_r_layout(header: PeekedRow, rows: list[PeekedRow]) -> bool:
    """Whether the quotes are as R writes them: around column names and row names, but not around numbers."""
    firsts = [row.raw[0] for row in rows]
    numbers = (cell for row in rows for cell in row.raw[1:] if re.fullmatch(rb'"-?[0-9.]+"', cell))
    return (
        all(map(header.is_quoted, header.raw + firsts))
        and not any('"' in name for name in header.names)  # as when a delimiter between two is lost
        and not (any(numbers) and all(row.is_quoted(cell) for row in rows for cell in row.raw))
        and (len(set(firsts)) == len(firsts) or all(row.cells[0].isdigit() for row in rows))
    )


def _has_names(row: PeekedRow, wanted: set[str], numbered: bool) -> bool:
    """Whether a row has all wanted names. With `numbered`, names from `unique_names` count too."""
    if len(row.raw) + 1 < len(wanted):
        return False
    absent = wanted - {ROW_NAMES, *map(fold_name, row.names)}
    if absent and numbered:
        absent -= set(map(fold_name, unique_names(row.names, len(row.raw))))
    return not absent and bool(wanted - {ROW_NAMES} or ROW_NAMES in map(fold_name, row.names))


def _below_titles(
    head: Head, dialect: Dialect, rows: list[PeekedRow], found: int, fields: Sequence[str], convert: Convert
) -> CsvSource:
    source = _by_name(head, dialect, rows[found:], fields, convert)
    if not found:
        return source
    below = set(map(_cell_kinds, rows[found + 1 :]))
    for row in rows[:found]:
        if row.filled == source.width > 1 and all(row.names) and _cell_kinds(row) in below:
            line = head.line_at(rows[found].start)
            raise head.error(
                row,
                f"this looks like a row, but the header is on line {line}. Move the header to the top, or "
                f"skip all above it with --skip-rows {line - 1} (convert.skip_rows).",
            )
    titles = [row for row in rows[:found] if row.filled != source.width]  # the others may be rows
    note = f"the header is on line {head.line_at(rows[found].start)}, so the title lines above it are skipped"
    source = replace(source, preamble=source.preamble + _preamble(titles))
    return source.noting(note, doubtful=len(titles) < found)


def _cell_kinds(row: PeekedRow) -> tuple[tuple[bool, bool], ...]:
    """Whether each cell is a number, and whether it starts with a space, as after a comma in a title."""
    cells = row.cells[: row.filled]
    return tuple((bool(re.fullmatch(rb" *[-+]?[\d.,]+", cell)), cell[:1] == b" ") for cell in cells)


def _by_name(
    head: Head, dialect: Dialect, rows: list[PeekedRow], fields: Sequence[str], convert: Convert
) -> CsvSource:
    """Match `fields` to the header's columns by name. `rows` start with the header."""
    header = rows[0]
    source, names = _under_header(head, dialect, rows, convert)
    found: dict[str, list[int]] = {}
    declared = Counter(map(fold_name, fields))
    unique = unique_names(names, len(names) + len(header.raw) - header.filled)
    for index, (name, unique_name) in enumerate(
        zip_longest(map(fold_name, names), map(fold_name, unique), fillvalue="")
    ):
        numbered = convert.match_header == "name" and unique_name in declared
        found.setdefault(unique_name if numbered else name, []).append(index)
    indexes = []
    for field in fields:
        if fold_name(field) not in found and field in convert.optional_columns:
            indexes.append(ABSENT)
            continue
        if fold_name(field) not in found:
            raise _missing_columns_error(head, header, [field], source)
        candidates = found[fold_name(field)]
        if declared[fold_name(field)] > 1:  # both `a` and `A` are declared, so case tells them apart
            candidates = [index for index in candidates if names[index : index + 1] == [field.strip()]]
        if len(candidates) != 1:
            problem = (
                "more than once. Rename one" if candidates else "in another letter case only. Set `source`"
            )
            raise head.error(header, f"the header has the column {field!r} {problem}.")
        indexes += candidates
    in_order = indexes == list(range(len(indexes)))
    width = max(source.width, max(indexes) + 1)
    taken = set(indexes)
    others = (name for index, name in enumerate(names) if name and index not in taken)
    unread = sys.intern("\0".join(others))  # thousands of files may share it
    return replace(
        source, header="name", width=width, positions=None if in_order else tuple(indexes), unread=unread
    )


def _by_position(
    head: Head, dialect: Dialect, rows: list[PeekedRow], fields: Sequence[str], convert: Convert
) -> CsvSource:
    header, wanted = rows[0], set(map(fold_name, fields))
    names = header.names
    misplaced = (
        fold_name(name) in wanted - {fold_name(field)} for name, field in zip(names, fields, strict=False)
    )
    # If a later row has most of the declared names, it is the real header, and it lacks a column.
    closest = max(rows, key=lambda row: _count_wanted(row, wanted))
    later = closest is not header and _count_wanted(closest, wanted) > max(len(wanted) / 2, 1)
    if len(header.raw) > MAX_COLUMNS + 1:
        raise too_wide(head.file.url, head.line_at(header.start))
    if convert.match_header == "name" or len(names) != len(fields) or later or any(misplaced):
        present = set(map(fold_name, closest.names + unique_names(closest.names, len(closest.raw))))
        present |= set(map(fold_name, convert.optional_columns))
        absent = [field for field in fields if fold_name(field) not in present] or fields
        raise _missing_columns_error(head, closest, absent, head.source(dialect, len(fields)))
    source, all_names = _under_header(head, dialect, rows, convert)
    indexes = tuple(range(1, len(all_names))) if len(all_names) > len(names) else None
    source = replace(
        source, header="position", header_text="\t".join(map(fold_name, names)), positions=indexes
    )
    note = f"the header has other names ({_quoted_names(names)}), so columns are taken by position"
    if any(re.fullmatch(r"[-+]?[\d.,]+", name) for name in names):  # it may be data, so keep its repeats
        return replace(source, preamble=()).noting(note, doubtful=True)
    if not _count_wanted(header, wanted):
        return source.noting(note)
    pairs = [
        f"{n!r:.60} as {f!r:.60}" for n, f in zip(names, fields, strict=True) if fold_name(n) != fold_name(f)
    ]
    note = f"columns are taken by position, which stores {some(pairs, 8)}"
    return source.noting(f'{note} (convert.match_header "name" refuses that)', doubtful=True)


def _under_header(
    head: Head, dialect: Dialect, rows: list[PeekedRow], convert: Convert
) -> tuple[CsvSource, list[str]]:
    """Return the source and the column names for a header that starts at the first of `rows`."""
    names = rows[0].names
    if len(names) > MAX_COLUMNS:
        raise too_wide(head.file.url, head.line_at(rows[0].start))
    header = (
        list(islice(head.lines_from(rows[0]), convert.header_rows)) if convert.header_rows > 1 else rows[:1]
    )
    # Lines that `skip_rows` skips may be repeated further down too. Full-width lines may be data.
    skipped = (
        head._replace(start=0, data=head.data[: head.start]).rows(dialect, MAX_TITLE_LINES)
        if head.start
        else []
    )
    preamble = _preamble([*header, *(row for row in skipped if row.filled != len(names))])
    if len(names) == 1 and not all(NOT_TEXT.fullmatch(row.cells[0]) for row in rows[len(header) :][:1]):
        preamble = ()  # in a list of words, the column's name may be one of them
    subheadings = "\t".join(sorted(fold_name(name) for row in header[1:] for name in row.names if name))
    source = replace(head.source(dialect, len(names), header), preamble=preamble, subheadings=subheadings)
    if any(NOT_TEXT.fullmatch(cell) for row in header[1:] for cell in row.cells if cell[-1:].isdigit()):
        source = source.noting("convert.header_rows skips a row that holds numbers", doubtful=True)
    if not has_row_names(head, rows[0], [row for row in rows if row.start >= source.start]):
        return source, names
    note = f"the header has no name for the first column, so that is read as R's {ROW_NAMES}"
    return replace(source, width=len(rows[0].raw) + 1).noting(note, doubtful=True), [ROW_NAMES, *names]


def _preamble(rows: Sequence[PeekedRow]) -> tuple[bytes, ...]:
    """Return the text of header and title rows, whose repeats are skipped.

    A row that could also be data, such as the header `0,1`, is left out.
    """
    of_values = (all(map(NOT_TEXT.fullmatch, row.cells)) and row.names[:1] != [""] for row in rows)
    return tuple(row.text for row, values in zip(rows, of_values, strict=True) if not values)


def _count_wanted(row: PeekedRow, wanted: set[str]) -> int:
    return len(wanted & set(map(fold_name, row.names)))


def _missing_columns_error(
    head: Head, header: PeekedRow, absent: Sequence[str], source: CsvSource
) -> InputError:
    hint = dialect_hint(header.text.rstrip(), source)
    return head.error(
        header,
        f"the header lacks {_quoted_names(absent)}; it has {_quoted_names(header.names)}{hint}. "
        "Correct the column's `name`, or give its name in the header as `source`.",
    )


def _quoted_names(names: Sequence[str]) -> str:
    return some([f"{name!r:.60}" for name in names], 8)
