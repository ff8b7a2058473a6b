"""Detect the format of the input files, and make the `FileInput` that reads it."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tfr.columns.base import BadValueError
from tfr.dataset.foreign_names import is_sidecar
from tfr.dataset.shards import stored
from tfr.errors import UsageError
from tfr.events import Listener
from tfr.inputs.csv.detect.peek import read_head
from tfr.inputs.csv.input import CsvInput
from tfr.inputs.discover import file_type_of
from tfr.inputs.file_input import FileInput
from tfr.inputs.files import FoundFiles
from tfr.inputs.folders.images import is_listing
from tfr.inputs.folders.listed import is_marker
from tfr.inputs.objects.image_input import ImageInput
from tfr.inputs.objects.json_input import JsonInput, parse_line
from tfr.inputs.streams import identify, read_stored, read_text
from tfr.metadata.model import DELIMITED, FileType, Metadata
from tfr.records.containers import starts_with_record
from tfr.signatures import TABLES, kind_of
from tfr.storage import Access, Entry

if TYPE_CHECKING:
    from tfr.inputs.arrow.columnar import ColumnarInput

_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')


def file_type_among(entries: Sequence[Entry], access: Access, encoding: str | None) -> FileType | None:
    """Detect the format from the extensions, or else from the first file's bytes. None for CSV and TSV."""
    if is_listing(entries[0]):
        return "images"
    named = {file_type_of(entry.url): entry.url for entry in reversed(entries)}
    kinds = {None if kind in ("csv", "tsv") else kind: url for kind, url in named.items() if kind}
    if len(kinds) > 1:
        urls = " and ".join(sorted(kinds.values())[:2])
        raise UsageError(f"{urls} have different formats. Give files of one format, or set it with -m.")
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
    if convert.rows_at and file_type != "jsonl":
        raise UsageError(f"convert.rows_at is for JSON, and the input is {file_type or 'CSV'}. Remove it.")
    if file_type in DELIMITED:
        return CsvInput(metadata, found, tell)

    for key in ("skip_rows", "footer"):
        if getattr(convert, key):
            raise UsageError(f"convert.{key} is for CSV and TSV, and the input is {file_type}. Remove it.")
    metadata = replace(metadata, convert=replace(convert, file_type=file_type))
    found = found._replace(
        by_split={split: without_markers(files) for split, files in found.by_split.items()}
    )
    if file_type == "tfrecord":
        from tfr.inputs.tfrecord.input import RecordInput

        return RecordInput(metadata, found, tell)
    if file_type == "images":
        return ImageInput(metadata, found, tell)
    return (JsonInput if file_type == "jsonl" else columnar_input(file_type))(metadata, found, tell)


def columnar_input(file_type: FileType | None) -> "type[ColumnarInput]":
    # Imported on demand, since each import would noticeably slow down a small run.
    if file_type == "parquet":
        from tfr.inputs.arrow.parquet import ParquetInput

        return ParquetInput
    if file_type == "numpy":
        from tfr.inputs.numpy.input import NumpyInput

        return NumpyInput
    from tfr.inputs.arrow.ipc import IpcInput

    return IpcInput


def without_markers(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if not is_marker(entry.url)] or entries


def _by_content(entry: Entry, access: Access, encoding: str | None) -> FileType | None:
    start = next(read_stored(entry, access, 0, 512))
    if kind := TABLES.get(kind_of(start) or "") or (
        "numpy" if re.match(rb"PK\x03\x04.{26}[^\0]+\.npy", start, re.DOTALL) else None
    ):
        return kind
    if starts_with_record(stored(access, entry)):
        return "tfrecord"
    head = next(read_text(identify(entry, access, encoding), access), b"").lstrip()
    if ".json" in entry.url.lower()[-10:]:
        return "jsonl"
    # A table may have JSON in its first cell.
    line = head.partition(b"\n")[0].decode(errors="replace").rstrip()
    with suppress(ValueError, RecursionError):
        value, end = json.JSONDecoder().raw_decode(line)
        if end < len(line) or isinstance(value, dict):
            return "jsonl" if end == len(line) else None
    return "jsonl" if _JSON_START.match(head) else None


def _first_line(entry: Entry, access: Access, encoding: str | None) -> bytes:
    return read_head(identify(entry, access, encoding), access).lstrip().partition(b"\n")[0]


def _object_in(line: bytes) -> dict[str, Any] | None:
    try:
        return parse_line(line) if line.startswith(b"{") else None
    except BadValueError:
        return None
