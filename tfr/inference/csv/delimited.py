"""Guess the keys and the columns of CSV and TSV files."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from tfr import arrays
from tfr.columns.types import TYPES
from tfr.errors import InputError
from tfr.events import Note
from tfr.execution.threads import in_threads
from tfr.inference.csv.columns import CsvEvidence
from tfr.inference.csv.dialect import guess_dialect
from tfr.inference.csv.facts import Facts
from tfr.inference.csv.layout import Layout, guess_layout
from tfr.inference.csv.sample import (
    LAYOUT_BYTES,
    Sampled,
    first_cells,
    read_cells,
    sample_note,
    shared_encoding,
    some_of,
)
from tfr.inference.hints import Hints
from tfr.inputs.csv.detect.dialect import DELIMITERS
from tfr.inputs.csv.detect.header import ROW_NAMES, check_headers_agree, has_row_names, unique_names
from tfr.inputs.csv.detect.peek import Head, fold
from tfr.inputs.csv.detect.sniff import open_head, sniff
from tfr.inputs.csv.source import Dialect, Source
from tfr.inputs.streams import identify, read_text
from tfr.metadata.flags import Keys
from tfr.metadata.load import load
from tfr.metadata.model import Convert
from tfr.storage import Access, Entry
from tfr.words import count_of, readable_size

_GIVEN = ("delimiter", "quoting", "quote", "escape", "trim", "skip_rows", "footer", "decimal")
_KEPT = ("encoding", "quoting", "quote")
_HEAD_BYTES = 1 << 20  # in which the dialect and the decimal mark are looked for


def sample_delimited(
    entries: Sequence[Entry], name: str, hints: Hints, changes: list[Keys], size: int, access: Access
) -> Sampled:
    """Guess how to read the files, and look at `size` bytes of their rows."""
    sampled, notes = some_of(entries), list[str]()
    given = {key: getattr(hints, key) for key in _GIVEN if getattr(hints, key) is not None}
    convert = checked_convert(
        name, file_type=hints.mode, encoding=hints.encoding or shared_encoding(sampled, access), **given
    )
    if convert.encoding != "utf-8" and not hints.encoding:
        notes.append(f"The text is not UTF-8, and looks like {convert.encoding}. If not, pass --encoding.")

    filled = [entry for entry in sampled if _has_rows(open_head(entry, convert, access))]
    if not filled:
        raise InputError(f"{entries[0].url} has no rows to guess from.")
    head = open_head(filled[0], convert, access, _HEAD_BYTES)
    dialect = guess_dialect(head, given)
    layout = guess_layout(head, dialect, hints)
    convert = _with_layout(_with_dialect(convert, dialect, layout, notes), head, layout, notes)
    if convert.skip_rows > (hints.skip_rows or 0):
        _check_same_start(head, layout.first.start, (open_head(e, convert, access) for e in entries))
    names = _names(head, layout, convert, access)
    sources = [sniff(entry, names, convert, access) for entry in filled]
    check_headers_agree(sources)
    notes += [f"{sources[0].url}: {remark.text}." for remark in sources[0].remarks if remark.doubtful]
    if layout.header and (added := _added_names(entries, head, sources[0].start, names, convert, access)):
        names, convert = [*names, *added], replace(convert, optional_columns=tuple(added))
        sources = [sniff(entry, names, convert, access) for entry in filled]
        first, url = next(iter(added.items()))
        notes.append(f"Only some files have the column {first!r:.80}, such as {url}. In others it is empty.")
    if len(names) == 1 and not hints.delimiter:
        notes.append("Found just one column. If there are more, pass --delimiter.")

    head_cells = read_cells(sources, len(names), convert.footer, _HEAD_BYTES, access)
    raw = {own["name"] for own in changes if TYPES[own["feature_type"]].takes_any_bytes}
    facts = Facts.of_no_rows([own in raw for own in names])
    misfits, rows, read, is_whole = [], 0, 0, True
    for cells in (
        own for s in sources for own in first_cells(s, convert.footer, size // len(sources) + 1, access)
    ):
        if not cells:
            is_whole = False
            continue
        facts = facts.after(cells, np.arange(len(names)))
        misfits += [
            f"{cells.url}, line {cells.lines[row]}: {why}" for row, why in sorted(cells.problems.items())
        ]
        rows, read = rows + len(cells.lines), read + cells.size
    if misfits:
        notes.append(
            f"{count_of(len(misfits), 'row')} won't convert, such as {misfits[0]}. Fix them, or raise "
            "max_error."
        )
    keys = _dialect_keys(sources, convert)
    # Flags are kept as given, so that an append with the same flags has the same settings.
    keys |= {key: own for key in _KEPT if (own := getattr(hints, key)) is not None}
    header = f"{'There is a' if layout.header else 'There is no'} header: {layout.verdict.reason}."
    told = [
        Note(header, "warning" if layout.verdict.doubtful else "info"),
        *(Note(note, "warning") for note in notes),
    ]
    if not hints.checks:
        amount = f"{count_of(rows, 'row')} ({readable_size(read)})"
        later = "A later row that doesn't fit stops the conversion, as max_error is 0"
        told.insert(0, sample_note(amount, is_whole, len(sampled), len(entries), later))
    evidence = CsvEvidence(names, facts, hints.decimal, dialect.delimiter, head_cells)
    return Sampled(keys, evidence, is_whole and len(sampled) == len(entries), told)


def checked_convert(name: str, **keys: object) -> Convert:
    columns = [{"name": "any", "feature_type": "str"}]
    return load({"name": name, "convert": {"to_path": "out", **keys}, "columns": columns}, {})[0].convert


def _has_rows(head: Head) -> bool:
    return bool(head.data[head.start :].strip(b' \t\r\n,;|"'))


def _with_dialect(convert: Convert, dialect: Dialect, layout: Layout, notes: list[str]) -> Convert:
    """Set the keys of a dialect. Each file's header can tell which of the usual delimiters it has."""
    quote = None if dialect.quote == '"' else dialect.quote
    delimiter = convert.delimiter if layout.header and dialect.delimiter in DELIMITERS else dialect.delimiter
    found = replace(
        convert, delimiter=delimiter, quote=quote, escape=dialect.escape or None, trim=dialect.trim
    )
    for key, note in [
        ("quote", "Cells stand between single quotes. If they are text, pass --quote '\"'"),
        ("escape", "A backslash makes the quote or delimiter after it text. If not, remove `escape`"),
        ("trim", "Spaces at the start of a cell are dropped. To keep them, pass --no-trim"),
    ]:
        if getattr(found, key) != getattr(convert, key):
            notes.append(f"{note}.")
    return found


def _with_layout(convert: Convert, head: Head, layout: Layout, notes: list[str]) -> Convert:
    """Set the keys that lead past a file's titles and header."""
    line = head.line_at(layout.first.start)
    has_titles = bool(head.data[head.start : layout.first.start].strip(b" \t\r\n,;|"))
    if has_titles:
        notes.append(
            f"The table starts on line {line}. The lines above it are skipped as titles; see --skip-rows."
        )
    if not layout.header:
        return replace(convert, skip_rows=line - 1) if has_titles else convert
    if layout.header[1:]:
        line = head.line_at(layout.header[1].start)
        notes.append(
            f"The header goes on in line {line}, which is skipped. If that is data, pass --header-rows 1."
        )
    rows = takewhile(lambda row: row.start <= layout.header[-1].start, head.lines_from(layout.first))
    return replace(convert, skip_header=True, match_header="name", header_rows=len(list(rows)))


def _names(head: Head, layout: Layout, convert: Convert, access: Access) -> list[str]:
    """Name the columns, with any past the last name that some sampled row has a value in."""
    names = unique_names(layout.header[0].names if layout.header else [], max(layout.cells, layout.width))
    if len(names) > layout.width:
        source = sniff(head.file.entry, names, convert, access)
        sample = read_cells([source], len(names), convert.footer, LAYOUT_BYTES, access)
        while len(names) > layout.width and not bytes(arrays.bytes_of(sample.column(len(names) - 1))).strip():
            names.pop()
    body = head._replace(start=layout.header[-1].end).rows(layout.first.dialect, 30) if layout.header else []
    firsts = [row.cells[0] for row in body if row.raw != layout.first.raw]
    has_ids = has_row_names(head, layout.first, body) and not _are_row_numbers(firsts)
    return [ROW_NAMES, *names] if has_ids else names


def _added_names(
    entries: Sequence[Entry], first: Head, end: int, names: list[str], convert: Convert, access: Access
) -> dict[str, str]:
    """The columns that other headers add to the first, each with a file. That header stops at `end`."""

    def others(entry: Entry) -> list[str]:
        start = b"".join(read_text(identify(entry, access, convert.encoding), access, end=end))
        return [] if start == first.data[:end] else sniff(entry, names, convert, access).unread.split("\0")

    found: dict[str, tuple[str, str]] = {}
    for entry, own in zip(entries, in_threads(others, entries), strict=True):
        for name in filter(None, own):
            found.setdefault(fold(name), (name, entry.url))
    known = set(map(fold, names))
    return dict(own for key, own in found.items() if key not in known)


def _are_row_numbers(cells: list[bytes]) -> bool:
    """Whether cells count 1, 2, 3, perhaps from 1 again in joined files. Other numbers may be ids."""
    numbers = [int(cell) if cell.isdigit() and len(cell) < 20 else -1 for cell in cells]
    return all(number in (1, before + 1) for before, number in pairwise([0, *numbers]))


def _check_same_start(first: Head, end: int, heads: Iterable[Head]) -> None:
    """Raise unless all files start with the titles that `skip_rows` will skip in each."""
    lines = first.data[:end].splitlines()
    for head in heads:
        if head.data.strip() and head.data[: 2 * end].splitlines()[: len(lines)] != lines:
            raise InputError(
                f"{first.file.url} starts with a title and has no header, and {head.file.url} starts "
                "differently. If all files have that many title lines, pass --skip-rows."
            )


def _dialect_keys(sources: list[Source], convert: Convert) -> dict[str, Any]:
    """The dialect keys that all files agree on. The rest is left to be guessed file by file."""
    delimiters = {source.dialect.delimiter for source in sources}
    quoting = {source.dialect.quoting for source in sources} - {None}
    encodings = {source.file.encoding for source in sources}
    keys: dict[str, Any] = {}
    if len(delimiters) == 1:
        keys = {"file_type": "tsv" if delimiters == {"\t"} else "csv", "delimiter": delimiters.pop()}
    keys["quoting"] = any(quoting) if len(quoting) == 1 else "auto"
    keys["encoding"] = encodings.pop() if len(encodings) == 1 else convert.encoding
    keys["skip_header"] = convert.skip_header
    optional = (
        "match_header",
        "header_rows",
        "skip_rows",
        "footer",
        "quote",
        "escape",
        "trim",
        "optional_columns",
    )
    return keys | {key: value for key, value in msgspec.to_builtins(convert).items() if key in optional}
