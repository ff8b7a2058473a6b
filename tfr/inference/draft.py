"""Put the guesses together as a metadata file."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from tfr.errors import InputError, UsageError
from tfr.inference.layout import Layout, guess_layout
from tfr.inference.sample import CellSample, all_values, read_sample, shared_encoding, some_of
from tfr.inference.types import Guess, guess_type, stray_word
from tfr.inputs.csv.detect.peek import Head
from tfr.inputs.csv.detect.sniff import check_headers_agree, fold, header_names, open_head, sniff
from tfr.inputs.csv.source import Source
from tfr.inputs.discover import find_files
from tfr.metadata.load import load
from tfr.metadata.model import Convert
from tfr.metadata.spelling import unknown
from tfr.storage import Access, Entry
from tfr.words import count_of, escaped_json, readable_size


class Hints(NamedTuple):
    """The flags of `tfr init` that replace a guess."""

    name: str | None = None
    category: Sequence[str] = ()
    header: bool | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None


def draft_metadata(patterns: Sequence[str], hints: Hints, access: Access) -> tuple[dict[str, Any], list[str]]:
    """The metadata, and notes on how it was guessed."""
    entries, notes = find_files(patterns, access)
    sampled = some_of(entries)
    name = hints.name or _dataset_name(entries)
    convert = _checked(
        name, encoding=hints.encoding or shared_encoding(sampled, access), delimiter=hints.delimiter
    )
    if convert.encoding != "utf-8" and not hints.encoding:
        notes.append(f"The text is not UTF-8, and looks like {convert.encoding}. If not, pass --encoding.")

    heads = [open_head(entry, convert, access) for entry in sampled]
    heads = [head for head in heads if head.data[head.start :].strip(b' \t\r\n,;|"')]
    if not heads:
        raise InputError(f"{entries[0].url} has no rows to guess from.")
    layout = guess_layout(heads[0], hints.header)
    notes.append(f"{'There is a' if layout.header else 'There is no'} header: {layout.reason}.")
    names, convert = _names(heads[0], layout, convert)
    if layout.header and not convert.skip_header:
        _check_same_start(
            heads[0],
            layout.header.end,
            (open_head(e, replace(convert, skip_rows=0), access) for e in entries),
        )
        notes.append(
            "The header has repeated or missing names, so skip_rows passes it, and columns go by position."
        )
    if not convert.skip_header:
        convert = replace(convert, delimiter=layout.dialect.delimiter)
    sources = [sniff(head.file.entry, names, convert, access) for head in heads]
    check_headers_agree(sources)
    if wider := [source.url for source in sources if source.width > len(names)]:
        notes.append(f"{wider[0]} has columns that {sources[0].url} lacks. They are left out.")

    sample = read_sample(sources, len(names), access)
    whole = sample.whole and len(sampled) == len(entries)
    notes = [_sample_note(sample, whole, len(sampled), len(entries)), *notes]
    if sample.misfits:
        notes.append(
            f"{count_of(len(sample.misfits), 'row')} won't convert, such as {sample.misfits[0]}. "
            "Mend them, or raise max_error."
        )
    guesses = [guess_type(sample.column(field)) for field in range(len(names))]
    decimal, types = _settle_decimal(names, guesses, hints.decimal, layout.dialect.delimiter, notes)
    columns: list[dict[str, Any]] = [
        {"name": n, "feature_type": t} for n, t in zip(names, types, strict=True)
    ]
    for field, kind in enumerate(types):
        if kind == "str" and (word := stray_word(sample.column(field))):
            notes.append(f"{names[field]!r} has mostly numbers, but is text because of {word!r:.60}.")
    every = [sniff(entry, names, convert, access) for entry in entries] if hints.category else []
    for column in hints.category:
        if column not in names:
            raise UsageError(f"--category names the {unknown('column', column, names[:50])}")
        field = names.index(column)
        columns[field] |= {"feature_type": "category", "values": all_values(every, field, column, access)}

    settings = {
        "from_path": patterns[0] if len(patterns) == 1 else list(patterns),
        "to_path": "out",
        **_dialect_keys(sources, convert, whole),
        **({"decimal": decimal} if decimal else {}),
        "shard_size": "100MB",
        "max_error": 0,
    }
    return {"_guesses": notes, "name": name, "convert": settings, "columns": columns}, notes


def to_json(metadata: dict[str, Any]) -> str:
    """Print metadata with a line for each column, which is how people read and edit them."""
    top = json.dumps(metadata | {"columns": []}, indent=2, ensure_ascii=False).removesuffix("[]\n}")
    columns = ",\n".join(f"    {json.dumps(column, ensure_ascii=False)}" for column in metadata["columns"])
    return escaped_json(f"{top}[\n{columns}\n  ]\n}}\n")


def _checked(name: str, **keys: str | None) -> Convert:
    columns = [{"name": "any", "feature_type": "str"}]
    return load({"name": name, "convert": {"to_path": "out", **keys}, "columns": columns}, {})[0].convert


def _dataset_name(entries: Sequence[Entry]) -> str:
    stems = [os.path.basename(entry.url).partition(".")[0] for entry in entries]
    stem = os.path.commonprefix(stems)  # noqa: RUF071
    if len(stems) > 1:
        stem = stem.rstrip("0123456789-_ ")
        stem = stem if len(stem) > 2 else os.path.basename(os.path.dirname(os.path.abspath(entries[0].url)))
    return re.sub(r"[^\w]+", "-", stem.lower())[:30].strip("-") or "data"


def _names(head: Head, layout: Layout, convert: Convert) -> tuple[list[str], Convert]:
    """The columns' names, and the keys that make tfr pass the header."""
    given = header_names(layout.header) if layout.header else []
    names: dict[str, str] = {}
    for number, name in enumerate([*given, *[""] * (layout.width - len(given))], 1):
        name = name.replace("\0", "") or f"column_{number}"
        while fold(name) in names:
            name = f"{name}_{number}"
        names[fold(name)] = name
    declared = list(names.values())
    # A header on the first line whose only fault is an empty name, as pandas writes, matches by position.
    only_unnamed = len(given) == len(declared) and all(
        g in ("", d) for g, d in zip(given, declared, strict=True)
    )
    if not layout.header or declared == given or (only_unnamed and layout.header.start == head.start):
        return declared, replace(convert, skip_header=bool(layout.header))
    return declared, replace(convert, skip_rows=head.line_at(layout.header.end - 1))


def _check_same_start(first: Head, end: int, heads: Iterable[Head]) -> None:
    lines = first.data[:end].splitlines()
    for head in heads:
        if head.data.strip() and head.data[: 2 * end].splitlines()[: len(lines)] != lines:
            raise InputError(
                f"{first.file.url} has repeated or missing names in its header, and {head.file.url} starts "
                "differently. Give each column a name of its own."
            )


def _sample_note(sample: CellSample, whole: bool, sampled: int, files: int) -> str:
    amount = f"{count_of(sample.rows + len(sample.misfits), 'row')} ({readable_size(sample.size)})"
    if whole:
        return f"Sampled all {amount} of {count_of(files, 'file')}."
    return (
        f"Sampled {amount} from the start of {sampled:,} of {count_of(files, 'file')}. "
        "A later row that doesn't fit stops the conversion, as max_error is 0."
    )


def _settle_decimal(
    names: list[str], guesses: list[Guess], decimal: str | None, delimiter: str, notes: list[str]
) -> tuple[str | None, list[str]]:
    numeric = ("int", "float")
    points = any(g.with_point in numeric and g.with_comma not in numeric for g in guesses)
    commas = any(g.with_comma in numeric and g.with_point not in numeric and g.has_commas for g in guesses)
    decimal = decimal or ("." if points else "," if commas else None)
    types: list[str] = [guess.with_comma if decimal == "," else guess.with_point for guess in guesses]
    for field, guess in enumerate(guesses):
        # Between semicolons, 12.000 is as likely to be twelve thousand.
        marked = guess.has_commas or (guess.has_points and delimiter == ";")
        if not decimal and marked and guess.with_point in numeric:
            types[field] = "str"
            notes.append(
                f"{names[field]!r} is text, as its marks may be for thousands or decimals. See --decimal."
            )
    return decimal, types


def _dialect_keys(sources: list[Source], convert: Convert, whole: bool) -> dict[str, Any]:
    """The dialect keys that all files agree on. The rest is left to be guessed file by file."""
    delimiters = {source.dialect.delimiter for source in sources}
    quoting = {source.dialect.quoting for source in sources} - {None}
    encodings = {source.file.encoding for source in sources}
    keys: dict[str, Any] = {}
    if len(delimiters) == 1:
        keys = {"file_type": "tsv" if delimiters == {"\t"} else "csv", "delimiter": delimiters.pop()}
    keys["quoting"] = any(quoting) if len(quoting) == 1 or (whole and not quoting) else "auto"
    keys["encoding"] = encodings.pop() if len(encodings) == 1 else convert.encoding
    keys["skip_header"] = convert.skip_header
    return keys | ({"skip_rows": convert.skip_rows} if convert.skip_rows else {})
