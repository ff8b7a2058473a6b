"""Work out from its first lines how to read a file: dialect, title lines and header."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from tfr.errors import InputError
from tfr.inputs.csv.cells import too_wide
from tfr.inputs.csv.detect.dialect import DELIMITERS, fitting_dialect, guess_newline, written_with_quoting
from tfr.inputs.csv.detect.peek import Head, PeekedRow, read_head
from tfr.inputs.csv.source import Dialect, Source
from tfr.inputs.discover import file_type_of
from tfr.inputs.encodings import bare_utf16, not_utf8
from tfr.inputs.streams import identify
from tfr.metadata.model import MAX_COLUMNS, Convert
from tfr.signatures import is_utf8
from tfr.storage import Access, Entry
from tfr.words import some

MAX_TITLE_LINES = 20
_SEP_LINE = re.compile(rb'"?sep=([\t -!#-~])"?[,;\t|]*(?:\r*\n|\r)', re.IGNORECASE)


def default_delimiter(url: str, convert: Convert) -> str:
    return convert.delimiter or ("," if (convert.file_type or file_type_of(url)) == "csv" else "\t")


def open_head(entry: Entry, convert: Convert, access: Access) -> Head:
    file = identify(entry, access, convert.encoding)
    data = read_head(file, access, convert.skip_rows)
    if not (convert.encoding or file.bom) and bare_utf16(data[:4096]):
        raise not_utf8(file.url, 1, data[:4096])
    newline = guess_newline(data)
    start = 0
    for _ in range(convert.skip_rows):
        start = data.find(newline[-1].encode(), start) + 1 or len(data)
    declared = convert.delimiter
    if sep_line := _SEP_LINE.match(data, start):
        start, declared = sep_line.end(), declared or sep_line[1].decode()
    delimiters = (
        [declared] if declared else dict.fromkeys([default_delimiter(file.url, convert), *DELIMITERS])
    )
    dialects = [
        Dialect(d, convert.quoting if convert.quoting != "auto" else None if d == "\t" else True, newline)
        for d in delimiters
    ]
    return Head(file, data, start, dialects)


def sniff(entry: Entry, fields: Sequence[str], convert: Convert, access: Access) -> Source:
    """Work out how to read a file. `fields` are the header names that the metadata needs, in its order."""
    head = open_head(entry, convert, access)
    source = _with_header(head, fields, convert) if convert.skip_header else _without_header(head, fields)
    if (delimiter := source.dialect.delimiter) != default_delimiter(entry.url, convert):
        source = source.noting(f"cells are separated by {DELIMITERS.get(delimiter, repr(delimiter))}")
    if head.file.bom and head.file.encoding != "utf-8":
        source = source.noting(f"read as {head.file.encoding}, as its byte-order mark says")
    if source.dialect.newline == "\r":
        source = source.noting("lines end with CR")
    return settle_quoting(source, access) if b'"' in head.data else source


def settle_quoting(source: Source, access: Access) -> Source:
    """Decide whether the quotes of a TSV file delimit cells, unless that is known."""
    if source.dialect.quoting is not None:
        return source
    quoting = written_with_quoting(source, access)
    source = replace(source, dialect=replace(source.dialect, quoting=quoting))
    return source.noting(
        "written with quoting, so outer quotes are removed (convert.quoting false keeps them)"
        if quoting
        else "quotes are kept as text (convert.quoting true would read them as in CSV)"
    )


def check_headers_agree(sources: Sequence[Source]) -> None:
    """Raise if columns go by position in one file, and another file has a different header."""
    headed = [source for source in sources if source.header]
    first = next((source for source in headed if source.header == "position"), None)
    for source in headed if first else ():
        if first and source.header_text != first.header_text:
            raise InputError(
                f"{first.url}, line {first.line - 1}: the header lacks the declared names, and differs "
                f"from that of {source.url}, so positions can't be trusted. Make the headers agree, or "
                "set `source`."
            )


def header_names(row: PeekedRow) -> list[str]:
    return [cell.decode(errors="replace").strip() for cell in row.cells[: row.filled]]


def fold(name: str) -> str:
    """A header name in the form in which names are compared."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def _with_header(head: Head, fields: Sequence[str], convert: Convert) -> Source:
    wanted = set(map(fold, fields))
    matches = []
    for dialect in head.dialects:
        rows = head.rows(dialect, MAX_TITLE_LINES + 1)
        if header := next((row for row in rows if _has_names(row, wanted)), None):
            matches.append((dialect, header))
            if dialect is head.dialects[0]:
                break
    if len(matches) > 1:
        raise head.error(matches[0][1], "several delimiters give the declared names. Set convert.delimiter.")
    if matches:
        return _below_titles(head, *matches[0], fields)

    dialect = fitting_dialect(head, len(fields))
    rows = head.rows(dialect, MAX_TITLE_LINES + 1)
    if not rows:
        return head.source(dialect, len(fields))
    for row in rows:
        if not convert.encoding and not is_utf8(row.text):
            raise not_utf8(head.file.url, head.line_at(row.start), head.data[row.start :])
    return _by_position(head, dialect, rows, fields)


def _without_header(head: Head, fields: Sequence[str]) -> Source:
    dialect = fitting_dialect(head, len(fields))
    for row in head.rows(dialect, 1):
        if row.filled == len(fields) and _has_names(row, set(map(fold, fields))):
            note = (
                "the first row holds the declared names, so it is read as a header; set convert.skip_header"
            )
            return _by_name(head, dialect, row, fields).noting(note, doubtful=True)
    return head.source(dialect, len(fields))


def _has_names(row: PeekedRow, wanted: set[str]) -> bool:
    return len(row.raw) >= len(wanted) and wanted <= set(map(fold, header_names(row)))


def _below_titles(head: Head, dialect: Dialect, header: PeekedRow, fields: Sequence[str]) -> Source:
    source = _by_name(head, dialect, header, fields)
    titles = head._replace(data=head.data[: header.start]).rows(dialect)
    if not titles:
        return source
    note = f"the header is on line {head.line_at(header.start)}, so the title lines above it are skipped"
    return source.noting(note, doubtful=any(row.filled == source.width for row in titles))  # they may be rows


def _by_name(head: Head, dialect: Dialect, header: PeekedRow, fields: Sequence[str]) -> Source:
    names = header_names(header)
    if len(names) > MAX_COLUMNS:
        raise too_wide(head.file.url, head.line_at(header.start))
    found: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        found.setdefault(fold(name), []).append(place)
    declared = Counter(map(fold, fields))
    places = []
    for field in fields:
        candidates = found[fold(field)]
        if declared[fold(field)] > 1:  # both `a` and `A` are declared, so case tells them apart
            candidates = [place for place in candidates if names[place] == field.strip()]
        if len(candidates) != 1:
            problem = (
                "more than once. Rename one" if candidates else "in another letter case only. Set `source`"
            )
            raise head.error(header, f"the header has the column {field!r} {problem}.")
        places += candidates
    in_order = places == list(range(len(places)))
    source = head.source(dialect, len(names), header)
    return replace(source, header="name", places=None if in_order else tuple(places))


def _by_position(head: Head, dialect: Dialect, rows: list[PeekedRow], fields: Sequence[str]) -> Source:
    header, wanted = rows[0], set(map(fold, fields))
    if len(header.raw) > MAX_COLUMNS + 1:
        raise too_wide(head.file.url, head.line_at(header.start))
    names = header_names(header)
    misplaced = (fold(name) in wanted - {fold(field)} for name, field in zip(names, fields, strict=False))
    # A later row with declared names is the real header, short of a column, under a title.
    closest = max(rows, key=lambda row: len(wanted & set(map(fold, header_names(row)))))
    if len(names) != len(fields) or any(misplaced) or (closest is not header and _is_most(closest, wanted)):
        present = set(map(fold, header_names(closest)))
        absent = [field for field in fields if fold(field) not in present]
        raise head.error(
            closest,
            f"the header lacks {_some(absent)}; it has {_some(header_names(closest))}. "
            "Correct the column's `name`, or give its name in the header as `source`.",
        )
    source = replace(head.source(dialect, len(fields), header), header="position")
    has_numbers = any(re.fullmatch(r"[-+]?[\d.,]+", name) for name in names)  # it may be a row
    note = f"the header has other names ({_some(names)}), so columns are taken by position"
    return replace(source, header_text="\t".join(map(fold, names))).noting(note, doubtful=has_numbers)


def _is_most(row: PeekedRow, wanted: set[str]) -> bool:
    return len(wanted & set(map(fold, header_names(row)))) > max(len(wanted) / 2, 1)


def _some(names: Sequence[str]) -> str:
    return some([f"{name!r:.60}" for name in names], 8)
