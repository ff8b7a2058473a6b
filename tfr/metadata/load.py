"""Read a metadata file, and apply a run's options to it."""

import json
import os
from collections.abc import Mapping
from typing import Any, get_type_hints

from msgspec import to_builtins
from msgspec.structs import replace

from tfr.columns.column import Keys, Text
from tfr.columns.grouping import with_box_sizes
from tfr.columns.types import text_column
from tfr.columns.types.file import FileColumn
from tfr.errors import UsageError
from tfr.metadata.flags import parse_columns, with_columns, with_splits
from tfr.metadata.model import (
    MAX_COLUMNS,
    MAX_METADATA_BYTES,
    WHITESPACE,
    Convert,
    Metadata,
    Options,
    Run,
    Splits,
    Upload,
    listed,
)
from tfr.metadata.rules import SIZING_KEYS, check_append, check_format_flags, check_metadata, check_run
from tfr.metadata.spelling import column_of, unknown, validated

# The flags whose names differ from the keys they set.
_KEYS = {
    "mode": "file_type",
    "gcp_project_id": "project",
    "bucket_location": "location",
    "header": "skip_header",
    "for": "for_",
}
_DELIMITERS = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_DELIMITERS |= {WHITESPACE: WHITESPACE, "\\s+": WHITESPACE}  # the second is pandas' spelling


def load(
    source: str | os.PathLike[str] | Mapping[str, Any], options: Options, columns: list[Keys] | None = None
) -> tuple[Metadata, Run]:
    """Read and validate metadata, and apply the options.

    `columns` come from --like. They replace the metadata's columns, but each `root` in the metadata is kept.
    """
    document = source if isinstance(source, Mapping) else _read(os.fspath(source))
    if to_path := options.get("to_path"):
        # Paths in the metadata may be relative to its folder. A flag's path is always relative to the
        # working directory.
        elsewhere = source is not document and os.path.dirname(str(source)) and not options.get("from_path")
        options = options | {
            "to_path": os.path.abspath(os.path.expanduser(to_path)) if elsewhere else to_path
        }
        if isinstance(document, Mapping) and isinstance(convert := document.get("convert", {}), Mapping):
            document = {**document, "convert": {"to_path": ".", **convert}}
    try:
        metadata = _parse(document)
        if columns:
            roots = {
                column.name: {"root": column.root}
                for column in metadata.columns
                if isinstance(column, FileColumn) and column.root
            }
            metadata = replace(
                metadata, columns=tuple(column_of(c | roots.get(c["name"], {})) for c in columns)
            )
    except UsageError as error:
        raise UsageError(error if isinstance(source, Mapping) else f"{source}: {error}") from None
    metadata, run = _with_options(metadata, options)
    if run.append:
        check_append(metadata, run)
    check_format_flags(options, metadata.convert.file_type)
    check_metadata(metadata)
    check_run(run)
    return metadata, run


def _read(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_METADATA_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"Can't read the metadata file {path}: {error.strerror}. `tfr init FILES... -o PATH` writes one."
        ) from None
    if len(content) > MAX_METADATA_BYTES:
        raise UsageError(f"{path} is larger than 16 MiB, the limit for metadata. Is it the right file?")
    try:
        return json.loads(content, object_pairs_hook=_unique_keys)  # given bytes, json detects a BOM
    except json.JSONDecodeError as error:
        if not error.doc.lstrip().startswith(("{", "/", "#")) or _is_json(error.doc[: error.pos]):
            raise UsageError(
                f"{path}, line {error.lineno}: this is not one JSON object. If it is data, add `-o FOLDER`."
            ) from None
        raise UsageError(
            f"{path}, line {error.lineno}, column {error.colno}: {error.msg}. "
            "JSON takes only double quotes, and no comments, trailing commas or lone backslashes."
        ) from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
    except (RecursionError, ValueError) as error:
        raise UsageError(f"{path} is not usable JSON: {error}.") from None


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    section: dict[str, Any] = {}
    for key, value in pairs:
        if key in section and not key.startswith("_"):
            raise ValueError(f"the key {key!r:.80} appears twice in one object; keep one")
        section[key] = value
    return section


def _parse(document: Any) -> Metadata:
    columns = document.get("columns") if isinstance(document, Mapping) else None
    if isinstance(columns, list) and len(columns) > MAX_COLUMNS:
        raise UsageError(f"columns lists {len(columns):,} columns, and the limit is {MAX_COLUMNS:,}.")
    return validated(document, Metadata)


def _with_sections(metadata: Metadata, options: Options) -> Metadata:
    """Apply the flags that replace the name, some columns or the splits."""
    if (name := options.get("name")) is not None:
        metadata = replace(metadata, name=validated(name, Text, "--name"))
    for column in listed(options.get("category")):
        raise UsageError(
            f"--category is for types that tfr infers from files. Pass --column '{column}=category,fit'."
        )
    if changes := parse_columns(options.get("column")):
        columns = with_columns((column.given() for column in metadata.columns), changes)
        metadata = replace(metadata, columns=tuple(map(column_of, columns)))
    declared = to_builtins(metadata.splits or {})
    if splits := with_splits(
        declared, options.get("split"), options.get("group_by"), options.get("stratify")
    ):
        metadata = replace(metadata, splits=validated(splits, Splits, "splits"))
    return metadata


def _with_options(metadata: Metadata, options: Options) -> tuple[Metadata, Run]:
    for name in options.keys() - Options.__annotations__.keys():
        raise UsageError(f"tfr got the {unknown('option', name, Options.__annotations__)}")
    given = {_KEYS.get(name, name): value for name, value in options.items() if value is not None}

    def checked(model: Any) -> dict[str, Any]:
        return {
            key: validated(given[key], kind, f"{_flag(key)} ({key.rstrip('_')})")
            for key, kind in get_type_hints(model, include_extras=True).items()
            if key in given
        }

    if by := given.get("dedup_by"):
        given["dedup"] = [by] if isinstance(by, str) else by
    convert = checked(Convert)
    if convert.keys() & SIZING_KEYS:
        convert = dict.fromkeys(SIZING_KEYS) | convert
    if "header_rows" in convert:
        convert = {"skip_header": True} | convert
    if convert.get("skip_header") is False:
        convert = {"match_header": "auto", "header_rows": 1} | convert
    if delimiter := convert.get("delimiter") or metadata.convert.delimiter:
        convert["delimiter"] = _DELIMITERS.get(str(delimiter).lower(), delimiter)
    metadata = replace(
        _with_sections(metadata, options),
        convert=_for_trainer(replace(metadata.convert, **convert)),
        upload=replace(metadata.upload, **checked(Upload)),
    )
    return _with_implied_keys(metadata), Run(**checked(Run))


def _with_implied_keys(metadata: Metadata) -> Metadata:
    """Set `record_per` to the image if there are boxes, and rename columns as the trainer needs."""
    columns, image = with_box_sizes(metadata.columns)
    convert = replace(metadata.convert, record_per=metadata.convert.record_per or image)
    if convert.trainer and (
        renamed := convert.trainer.renamed([column for column in columns if not column.skip])
    ):
        # Keys such as `record_per` may name the old columns, so those stay as text.
        moved = [c for c in columns if renamed.get(c.name, c).name != c.name and not c.headers[1:]]
        columns = [
            replace(text_column(c), skip=True) if c in moved else renamed.get(c.name, c) for c in columns
        ]
        columns += [renamed[column.name] for column in moved]
    return replace(metadata, convert=convert, columns=tuple(columns))


def _for_trainer(convert: Convert) -> Convert:
    """Add the settings that the trainer needs. Raise if the user's settings conflict with them."""
    if not (trainer := convert.trainer):
        return convert
    for key, needed in trainer.settings.items():
        if (given := getattr(convert, key)) not in (needed, "auto", getattr(Convert(to_path=""), key)):
            wanted = _flag(key) if needed is True else f"{_flag(key)} {needed}"
            raise UsageError(
                f"{trainer.title} {trainer.reads}, and {key} is {json.dumps(given)}. Pass {wanted}, or drop "
                f"--for {convert.for_} (convert.for in a metadata file)."
            )
    return replace(convert, **trainer.settings)


def _flag(key: str) -> str:
    flags = {key: flag for flag, key in _KEYS.items()}
    return f"--{flags.get(key, key).replace('_', '-')}"
