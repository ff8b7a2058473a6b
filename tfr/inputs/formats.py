"""Tell which format some files have, and make the input that reads it."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from tfr.columns.base import BadValueError
from tfr.columns.typed.paths import first_step
from tfr.dataset.foreign_names import is_sidecar
from tfr.errors import UsageError
from tfr.events import Listener, Note
from tfr.inputs.csv.detect.peek import read_head
from tfr.inputs.csv.input import CsvInput
from tfr.inputs.discover import file_type_of
from tfr.inputs.file_input import FileInput
from tfr.inputs.files import FoundFiles
from tfr.inputs.folders.listed import is_marker
from tfr.inputs.objects.jsonl import JsonlInput, parse_line
from tfr.inputs.streams import identify, read_stored
from tfr.metadata.model import FileType, Metadata
from tfr.records.read import starts_with_record
from tfr.signatures import TABLES, kind_of
from tfr.storage import Access, Entry, store_for


def file_type_among(entries: Sequence[Entry], access: Access, encoding: str | None) -> FileType | None:
    """The format that the files' extensions give, or else the first file's bytes. None for CSV and TSV."""
    named = {file_type_of(entry.url): entry.url for entry in reversed(entries)}
    kinds = {None if kind in ("csv", "tsv") else kind: url for kind, url in named.items() if kind}
    if len(kinds) > 1:
        urls = " and ".join(sorted(kinds.values())[:2])
        raise UsageError(f"{urls} have different formats. Give files of one, or name it with -m.")
    if kinds:
        return next(iter(kinds))
    filled = (entry for entry in entries if entry.size and not is_marker(entry.url))
    first = min(filled, key=lambda entry: is_sidecar(entry.url), default=None)
    return _by_content(first, access, encoding) if first else None


def input_of(found: FoundFiles, access: Access, metadata: Metadata, tell: Listener) -> FileInput[Any]:
    convert, first = metadata.convert, found.entries[0]
    file_type = convert.file_type or file_type_among(found.entries, access, convert.encoding)
    if file_type == "jsonl" and not convert.file_type and _wants_lines(metadata, first, access):
        key = metadata.columns[0].header
        tell(Note(f"{first.url} has no key {key!r}, so each line is one cell.", "warning"))
        file_type = None
    elif file_type in ("csv", "tsv") and file_type_of(first.url) == "jsonl":
        tell(
            Note(f"{first.url} is read as {file_type}. To read its keys, set file_type to jsonl.", "warning")
        )
    if file_type in (None, "csv", "tsv"):
        return CsvInput(metadata, found, tell)

    for key in ("skip_rows", "footer"):
        if getattr(convert, key):
            raise UsageError(f"convert.{key} is for CSV and TSV, and the input is {file_type}. Remove it.")
    metadata = replace(metadata, convert=replace(convert, file_type=file_type))
    found = found._replace(by_split={split: without_markers(own) for split, own in found.by_split.items()})
    # Each of these takes longer to import than a small run has to spare.
    if file_type == "parquet":
        from tfr.inputs.arrow.parquet import ParquetInput

        return ParquetInput(metadata, found, tell)
    if file_type == "arrow":
        from tfr.inputs.arrow.ipc import IpcInput

        return IpcInput(metadata, found, tell)
    if file_type == "tfrecord":
        from tfr.inputs.tfrecord.input import RecordInput

        return RecordInput(metadata, found, access, tell)
    return JsonlInput(metadata, found, tell)


def without_markers(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if not is_marker(entry.url)] or entries


def _by_content(entry: Entry, access: Access, encoding: str | None) -> FileType | None:
    if kind := TABLES.get(kind_of(next(read_stored(entry, access, 0, 512))) or ""):
        return kind
    with store_for(entry.url, access).open(entry) as stream:
        if starts_with_record(stream):
            return "tfrecord"
    line = _first_lines(entry, access, encoding)[0]
    # JSON of another layout is refused there, with the remedy.
    is_json = ".json" in entry.url.lower()[-10:] and line.startswith((b"[", b"{"))
    return "jsonl" if is_json or _object_in(line) is not None else None


def _wants_lines(metadata: Metadata, entry: Entry, access: Access) -> bool:
    """Whether metadata with no `file_type` takes each line of JSON as one text, as it does for any lines."""
    if len(metadata.columns) > 1 or metadata.columns[0].feature_type not in ("str", "bytes", "tokens"):
        return False
    if metadata.columns[0].completion or metadata.columns[0].pack:
        return False
    rows = map(_object_in, _first_lines(entry, access, metadata.convert.encoding))
    return not any(first_step(row, metadata.columns[0].header) for row in rows if row)


def _first_lines(entry: Entry, access: Access, encoding: str | None) -> list[bytes]:
    return read_head(identify(entry, access, encoding), access).lstrip().split(b"\n")


def _object_in(line: bytes) -> dict[str, Any] | None:
    try:
        return parse_line(line) if line.startswith(b"{") else None
    except BadValueError:
        return None
