"""Guess the `convert` keys and the columns of CSV and TSV files."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from tfr import arrays
from tfr.columns.column import Keys
from tfr.columns.types import TYPES
from tfr.errors import InputError
from tfr.events import Note
from tfr.execution.threads import in_threads
from tfr.inference.csv.columns import CsvEvidence
from tfr.inference.csv.dialect import guess_dialect
from tfr.inference.csv.facts import Facts
from tfr.inference.csv.layout import Layout, guess_layout
from tfr.inference.csv.sample import LAYOUT_BYTES, first_cells, read_cells, shared_encoding
from tfr.inference.hints import Hints
from tfr.inference.sample import Sampled, files_to_sample, sample_note
from tfr.inputs.csv.detect.dialect import DELIMITERS
from tfr.inputs.csv.detect.header import ROW_NAMES, check_headers_agree, has_row_names, unique_names
from tfr.inputs.csv.detect.peek import Head
from tfr.inputs.csv.detect.sniff import open_head, sniff
from tfr.inputs.csv.source import CsvSource, Dialect
from tfr.inputs.streams import identify, read_text
from tfr.metadata.load import load
from tfr.metadata.model import Convert
from tfr.storage import Access, Entry
from tfr.words import count_of, fold_name, readable_size

_READING_FLAGS = ("delimiter", "quoting", "quote", "escape", "trim", "skip_rows", "footer", "decimal")
_KEPT_AS_GIVEN = ("encoding", "quoting", "quote")
_HEAD_BYTES = 1 << 20  # searched for the dialect and the decimal mark


def sample_delimited(
    entries: Sequence[Entry], name: str, hints: Hints, changes: list[Keys], size: int, access: Access
) -> Sampled:
    """Guess how to read the files, and look at `size` bytes of their rows."""
    sampled, notes = files_to_sample(entries), list[str]()
    given = {key: getattr(hints, key) for key in _READING_FLAGS if getattr(hints, key) is not None}
    convert = checked_convert(
        name, file_type=hints.mode, encoding=hints.encoding or shared_encoding(sampled, access), **given
    )
    if convert.encoding != "utf-8" and not hints.encoding:
        notes.append(f"The text is not UTF-8, and looks like {convert.encoding}. If not, pass --encoding.")

    with_rows = [entry for entry in sampled if _has_rows(open_head(entry, convert, access))]
    if not with_rows:
        raise InputError(f"{entries[0].url} has no rows to guess from.")
    head = open_head(with_rows[0], convert, access, _HEAD_BYTES)
    dialect = guess_dialect(head, given)
    layout = guess_layout(head, dialect, hints)
    convert = _with_layout(_with_dialect(convert, dialect, layout, notes), head, layout, notes)
    if convert.skip_rows > (hints.skip_rows or 0):
        _check_same_start(head, layout.first.start, (open_head(e, convert, access) for e in entries))
    names = _names(head, layout, convert, access)
    sources = [sniff(entry, names, convert, access) for entry in with_rows]
    check_headers_agree(sources)
    notes += [f"{sources[0].url}: {remark.text}." for remark in sources[0].remarks if remark.doubtful]
    if layout.header and (added := _added_names(entries, head, sources[0].start, names, convert, access)):
        names, convert = [*names, *added], replace(convert, optional_columns=tuple(added))
        sources = [sniff(entry, names, convert, access) for entry in with_rows]
        first, url = next(iter(added.items()))
        notes.append(f"Only some files have the column {first!r:.80}, such as {url}. In others it is empty.")
    if len(names) == 1 and not hints.delimiter:
        notes.append("Found just one column. If there are more, pass --delimiter.")

    head_cells = read_cells(sources, len(names), convert.footer, _HEAD_BYTES, access)
    raw = {change["name"] for change in changes if TYPES[change["feature_type"]].takes_any_bytes}
    facts = Facts.of_no_rows([header in raw for header in names])
    raw_fields = [field for field, header in enumerate(names) if header in raw]
    bad_rows, rows, bytes_read, is_whole = [], 0, 0, True
    for cells in first_cells(sources, raw_fields, convert.footer, size, access):
        if not cells:
            is_whole = False
            continue
        facts = facts.after(cells, np.arange(len(names)))
        bad_rows += [
            f"{cells.url}, line {cells.lines[row]}: {why}" for row, why in sorted(cells.problems.items())
        ]
        rows, bytes_read = rows + len(cells.lines), bytes_read + cells.size
    if bad_rows:
        notes.append(
            f"{count_of(len(bad_rows), 'row')} won't convert, such as {bad_rows[0]}. Fix them, or raise "
            "max_error."
        )
    keys = _dialect_keys(sources, convert)
    # Flags are kept as given, so that an append with the same flags has the same settings.
    keys |= {key: value for key in _KEPT_AS_GIVEN if (value := getattr(hints, key)) is not None}
    all_notes = [layout.header_guess.note, *(Note(note, "warning") for note in notes)]
    if not hints.checks:
        amount = f"{count_of(rows, 'row')} ({readable_size(bytes_read)})"
        later = "A later row that doesn't fit stops the conversion, as max_error is 0"
        all_notes.insert(0, sample_note(amount, is_whole, len(sampled), len(entries), later))
    evidence = CsvEvidence(names, facts, hints.decimal, dialect.delimiter, head_cells)
    return Sampled(keys, evidence, is_whole and len(sampled) == len(entries), all_notes)


def checked_convert(name: str, **keys: object) -> Convert:
    """Validate some keys of `convert` without a metadata file, and return that section."""
    columns = [{"name": "any", "feature_type": "str"}]
    return load({"name": name, "convert": {"to_path": "out", **keys}, "columns": columns}, {})[0].convert


def _has_rows(head: Head) -> bool:
    return bool(head.data[head.start :].strip(b' \t\r\n,;|"'))


def _with_dialect(convert: Convert, dialect: Dialect, layout: Layout, notes: list[str]) -> Convert:
    """Set the dialect's keys. A usual delimiter is left unset, since each file's header will show it."""
    quote = None if dialect.quote == '"' else dialect.quote
    delimiter = convert.delimiter if layout.header and dialect.delimiter in DELIMITERS else dialect.delimiter
    found = replace(
        convert, delimiter=delimiter, quote=quote, escape=dialect.escape or None, trim=dialect.trim
    )
    for key, note in [
        ("quote", "Single quotes around cells are removed. To keep them, pass --quote '\"'"),
        ("escape", "A backslash escapes the quote or delimiter after it. If not, remove `escape`"),
        ("trim", "Spaces at the start of a cell are dropped. To keep them, pass --no-trim"),
    ]:
        if getattr(found, key) != getattr(convert, key):
            notes.append(f"{note}.")
    return found


def _with_layout(convert: Convert, head: Head, layout: Layout, notes: list[str]) -> Convert:
    """Set the keys that skip a file's titles and header."""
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
            f"The header continues on line {line}, which is skipped. If that is data, pass --header-rows 1."
        )
    rows = takewhile(lambda row: row.start <= layout.header[-1].start, head.lines_from(layout.first))
    return replace(convert, skip_header=True, match_header="name", header_rows=len(list(rows)))


def _names(head: Head, layout: Layout, convert: Convert, access: Access) -> list[str]:
    """Name the columns. Unnamed columns at the end count only if a sampled row has a value there."""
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
    """Return the columns that the first file's header lacks, each with the URL of a file that has it.

    `end` is the offset at which the first file's header ends.
    """

    def others(entry: Entry) -> list[str]:
        start = b"".join(read_text(identify(entry, access, convert.encoding), access, end=end))
        return [] if start == first.data[:end] else sniff(entry, names, convert, access).unread.split("\0")

    found: dict[str, tuple[str, str]] = {}
    for entry, other_names in zip(entries, in_threads(others, entries), strict=True):
        for name in filter(None, other_names):
            found.setdefault(fold_name(name), (name, entry.url))
    known = set(map(fold_name, names))
    return dict(name_and_url for key, name_and_url in found.items() if key not in known)


def _are_row_numbers(cells: list[bytes]) -> bool:
    """Whether cells count 1, 2, 3, perhaps restarting in concatenated files. Other numbers may be ids."""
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


def _dialect_keys(sources: list[CsvSource], convert: Convert) -> dict[str, Any]:
    """Return the dialect keys that all files agree on. The other keys are guessed for each file."""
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
