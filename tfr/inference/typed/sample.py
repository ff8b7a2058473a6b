"""Read the first rows of JSON, Parquet, Arrow and NumPy files, for a first guess."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from tfr.columns.column import Keys
from tfr.errors import InputError
from tfr.events import Note
from tfr.execution.threads import in_threads
from tfr.inference.hints import Hints
from tfr.inference.sample import Sampled, files_to_sample, sample_note
from tfr.inference.typed.objects import ObjectEvidence
from tfr.inputs.base import Evidence
from tfr.inputs.formats import columnar_input
from tfr.inputs.objects.block import ObjectBlock
from tfr.inputs.objects.json_input import first_blocks
from tfr.inputs.objects.layout import find_rows_at
from tfr.metadata.model import FileType
from tfr.storage import Access, Entry
from tfr.words import count_of

_NO_FIELDS = np.empty(0, np.int64)


def sample_json(
    entries: Sequence[Entry],
    hints: Hints,
    changes: list[Keys],
    like: list[Keys] | None,
    size: int,
    access: Access,
) -> Sampled:
    """Sample JSON files. If `like` has the columns of --like, there is nothing to guess."""
    keys: Keys = {key: value for key in ("encoding", "rows_at") if (value := getattr(hints, key))}
    if like:
        return Sampled(keys, None, True, [])
    notes: list[Note] = []
    if rows_at := find_rows_at(files_to_sample(entries), hints.encoding, hints.rows_at, access, notes.append):
        keys["rows_at"] = rows_at
    readers = {e.url: partial(first_blocks, e, hints.encoding, keys.get("rows_at"), access) for e in entries}
    chosen = [entry.url for entry in files_to_sample(entries)]
    evidence, rows, is_whole = sample_objects(readers, chosen, changes, size // (1 if hints.checks else 4))
    if not hints.checks:
        later = (
            "A later value that doesn't fit stops the conversion, and a later key is left out with a warning"
        )
        notes.insert(0, sample_note(count_of(rows, "row"), is_whole, len(chosen), len(entries), later))
    return Sampled(keys, evidence, is_whole and len(chosen) == len(entries), notes)


def sample_objects(
    readers: Mapping[str, Callable[[int], Iterable[ObjectBlock]]],
    chosen: list[str],
    changes: list[Keys],
    size: int,
) -> tuple[Evidence, int, bool]:
    """Sample the first rows of the `chosen` files. Return the evidence, the row count, and if that was all.

    `readers` has a function for each file, which takes a block size. If the sample has no columns, or lacks a
    column in `changes`, all rows of all files are read.
    """
    wanted = {change["name"] for change in changes if "source" not in change}
    for urls, per_file in ((chosen, size // len(chosen) + 1), (list(readers), 1 << 62)):
        evidence = ObjectEvidence({url: number for number, url in enumerate(readers)})
        rows, is_whole, cause = 0, True, None
        for url in urls:
            bytes_read = 0
            for block in readers[url](per_file):
                if bytes_read >= per_file:
                    is_whole = False
                    break
                evidence, rows, bytes_read = (
                    evidence.after(block, _NO_FIELDS),
                    rows + len(block),
                    bytes_read + block.size,
                )
                problems = (f"{url}, line {block.lines[row]}: {why}" for row, why in block.problems.items())
                cause = cause or next(problems, None)
        names = {column["name"] for column in evidence.guess()[0]}
        has_wanted = all(any(f"{name}.".startswith(f"{path}.") for name in names) for path in wanted - names)
        if (names and has_wanted) or (cause and not names) or (is_whole and len(urls) == len(readers)):
            break
    if not names:
        cause = cause or f"{chosen[0]} has no keys"
        remedy = 'Each row has to be an object, such as {"x": [1, 2]}. For a CSV file, pass `-m csv`.'
        raise InputError(f"{cause}, so there is nothing to guess from. {remedy}")
    return evidence, rows, is_whole


def sample_columnar(
    file_type: FileType, entries: Sequence[Entry], named: Collection[str], access: Access
) -> Sampled:
    kind = columnar_input(file_type)
    schemas = in_threads(lambda entry: kind.schema_of(entry, access), entries)
    kind.check_schemas(entries, schemas)
    from tfr.inference.typed.arrow import evidence_of_schemas

    evidence = evidence_of_schemas(schemas, named).sampled(partial(kind.head, entries[0], access), named)
    return Sampled({}, evidence, not evidence.sources, [])
