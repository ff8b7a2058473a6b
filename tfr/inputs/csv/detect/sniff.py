"""Work out how to read a file from its first lines: dialect, title lines and header."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from tfr.inputs.csv.detect.dialect import (
    DELIMITERS,
    guess_newline,
    is_padded,
    text_in_single_quotes,
    written_with_quoting,
)
from tfr.inputs.csv.detect.header import with_header, without_header
from tfr.inputs.csv.detect.peek import Head, read_head
from tfr.inputs.csv.source import CsvSource, Dialect
from tfr.inputs.discover import file_type_of
from tfr.inputs.streams import identify
from tfr.metadata.model import Convert
from tfr.storage import Access, Entry

_SEP_LINE = re.compile(rb'"?sep=([\t -!#-~])"?[,;\t|]*(?:\r*\n|\r)', re.IGNORECASE)


def default_delimiter(url: str, convert: Convert) -> str:
    return convert.delimiter or ("," if (convert.file_type or file_type_of(url)) == "csv" else "\t")


def open_head(entry: Entry, convert: Convert, access: Access, least: int = 0) -> Head:
    """Read the start of a file, at least `least` bytes of it, and list the dialects it may have."""
    file = identify(entry, access, convert.encoding)
    data = read_head(file, access, convert.skip_rows, least)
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
    quoting = None if convert.quoting == "auto" and not convert.quote else bool(convert.quoting)
    style = newline, convert.quote or '"', convert.escape or "", convert.trim
    dialects = [Dialect(d, quoting if quoting is not None or d == "\t" else True, *style) for d in delimiters]
    return Head(file, data, start, dialects)


def sniff(entry: Entry, fields: Sequence[str], convert: Convert, access: Access) -> CsvSource:
    """Work out how to read a file. `fields` are the header names that the metadata needs, in its order."""
    head = open_head(entry, convert, access)
    source = (
        with_header(head, fields, convert) if convert.skip_header else without_header(head, fields, convert)
    )
    if (delimiter := source.dialect.delimiter) != default_delimiter(entry.url, convert):
        source = source.noting(f"cells are separated by {DELIMITERS.get(delimiter, repr(delimiter))}")
    if head.file.bom and head.file.encoding != "utf-8":
        source = source.noting(f"read as {head.file.encoding}, as its byte-order mark says")
    if source.dialect.newline == "\r":
        source = source.noting("lines end with CR")
    source = _warn_of_kept_syntax(source, head, convert)
    return settle_quoting(access, source) if b'"' in head.data else source


def _warn_of_kept_syntax(source: CsvSource, head: Head, convert: Convert) -> CsvSource:
    """Warn if padding or single quotes stay in the text because `trim` or `quote` is not set.

    The rows may all convert, so nothing else would show it.
    """
    start, delimiter = head.data[: 1 << 12], source.dialect.delimiter.encode()
    if not convert.trim and delimiter + b" " in start and is_padded(head.rows(source.dialect, 20)):
        note = "spaces after delimiters, and any quotes after those, are kept as text (see convert.trim)"
        return source.noting(note, doubtful=True)
    single = not convert.quote and any(b"'" + after in start for after in (delimiter, b"\r", b"\n"))
    if single and text_in_single_quotes(head.rows(source.dialect, 20)):
        return source.noting("single quotes are kept as text (see convert.quote)", doubtful=True)
    return source


def settle_quoting(access: Access, source: CsvSource) -> CsvSource:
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
