"""Tell which format some files have, and make the input that reads it."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from tfr.columns.base import BadValueError
from tfr.dataset.foreign_names import is_sidecar
from tfr.errors import UsageError
from tfr.events import Listener
from tfr.inputs.csv.detect.peek import read_head
from tfr.inputs.csv.input import CsvInput
from tfr.inputs.discover import file_type_of
from tfr.inputs.file_input import FileInput
from tfr.inputs.files import FoundFiles
from tfr.inputs.folders.listed import is_marker
from tfr.inputs.objects.jsonl import JsonlInput, parse_line
from tfr.inputs.streams import identify, read_stored
from tfr.metadata.model import DELIMITED, FileType, Metadata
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


def input_of(found: FoundFiles, metadata: Metadata, tell: Listener) -> FileInput:
    convert, first, access = metadata.convert, found.entries[0], found.access
    file_type = convert.file_type or file_type_among(found.entries, access, convert.encoding)
    if file_type in ("csv", "tsv") and file_type_of(first.url) == "jsonl":
        for key in _object_in(_first_line(first, access, convert.encoding)) or ():
            raise UsageError(
                f"convert.file_type is {file_type}, and {first.url} is JSON Lines. Set file_type to jsonl, "
                f"and give each column a key as its `name` or `source`, such as {key!r:.80}."
            )
    if file_type in DELIMITED:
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

        return RecordInput(metadata, found, tell)
    return JsonlInput(metadata, found, tell)


def without_markers(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if not is_marker(entry.url)] or entries


def _by_content(entry: Entry, access: Access, encoding: str | None) -> FileType | None:
    if kind := TABLES.get(kind_of(next(read_stored(entry, access, 0, 512))) or ""):
        return kind
    with store_for(entry.url, access).open(entry) as stream:
        if starts_with_record(stream):
            return "tfrecord"
    line = _first_line(entry, access, encoding)
    # JSON of another layout is refused there, with the remedy.
    is_json = ".json" in entry.url.lower()[-10:] and line.startswith((b"[", b"{"))
    return "jsonl" if is_json or _object_in(line) is not None else None


def _first_line(entry: Entry, access: Access, encoding: str | None) -> bytes:
    return read_head(identify(entry, access, encoding), access).lstrip().partition(b"\n")[0]


def _object_in(line: bytes) -> dict[str, Any] | None:
    try:
        return parse_line(line) if line.startswith(b"{") else None
    except BadValueError:
        return None
