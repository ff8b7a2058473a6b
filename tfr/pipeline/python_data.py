"""Write the data given to `tfr.write` into a spool file, and choose its columns."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from tfr.columns.column import Keys
from tfr.columns.types import tokenised
from tfr.errors import InputError, UsageError
from tfr.events import Note
from tfr.features import FIRST_RULES
from tfr.inference import draft
from tfr.inference.categories import MakeInput, with_values
from tfr.inference.draft import Draft, Guess, changed_guesses, is_packed, make_draft
from tfr.inference.inherit import with_vocabularies
from tfr.inference.records import for_detection
from tfr.inference.typed.arrow import evidence_of_schemas
from tfr.inference.typed.frames import check_new_categories, with_frame_types
from tfr.inference.typed.sample import sample_objects
from tfr.inputs.arrow.annotations import row_numbers_of
from tfr.inputs.arrow.ipc import FrameInput, IpcInput
from tfr.inputs.arrow.stream import spool_stream
from tfr.inputs.base import Evidence
from tfr.inputs.files import FoundFiles
from tfr.inputs.numpy.columns import stream_of
from tfr.inputs.objects.dicts import DictInput, as_builtin, read_dicts, spool_dicts
from tfr.inputs.spool import Spool
from tfr.metadata.flags import checked_keys
from tfr.metadata.spelling import column_of
from tfr.storage import Access

Columns = Sequence[Mapping[str, Any]] | Mapping[str, str | Mapping[str, Any]] | None

_PACKED_SAMPLE_BYTES = 8 << 20  # for the types of the columns that `pack` skips


class StrictFrame(NamedTuple):
    """A DataFrame from `write_dataframe`. Equally long lists get a `length`; nanoseconds are refused."""

    frame: Any


def spool_data(
    data: Any, columns: Columns, document: Keys, base: str, spool: Spool, rules: int
) -> tuple[Draft, MakeInput]:
    """Spool `data`. Return its draft metadata, and a function that opens the spool as an input.

    If `columns` is a list, it declares all columns. If it is a mapping, it changes some of the columns in
    `document`, or some of the guessed columns if `document` has none.

    An append recognises data by its spooled bytes, so they are written under the dataset's `rules`.
    """
    data, strict = (data.frame, True) if isinstance(data, StrictFrame) else (data, False)
    name, stored, first_notes = document["name"], document.get("columns", []), list[Note]()
    declared = stored if isinstance(columns, Mapping) else list(map(_declared, columns or ())) or stored
    changes = [_change(*item) for item in columns.items()] if isinstance(columns, Mapping) else []
    named, pandas = {column["name"] for column in changes}, sys.modules.get("pandas")
    make_input: MakeInput
    evidence: Evidence | None = None
    table, is_final = None, is_packed(changes)
    if pandas and isinstance(data, pandas.Series):
        raise UsageError("A Series is one column, not a table. Call its to_frame().")
    if isinstance(data, Mapping) or (pandas and isinstance(data, pandas.DataFrame)):
        data = _with_chats_as_text(data, [*declared, *changes])
    if pandas and isinstance(data, pandas.DataFrame):
        from tfr.inputs.arrow.dataframe import table_of

        table = table_of(data)
        if rules == FIRST_RULES and table.num_columns > len(data.columns):
            first_notes.append(
                Note("The index is not written, as the dataset was made without it.", "warning")
            )
            table = table.select(range(len(data.columns)))
        if declared is stored:
            check_new_categories([column for column in stored if column["name"] not in named], table)
        data = table
    if isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__"):
        stream = data if hasattr(data, "__arrow_c_stream__") else stream_of(data)
        entry, schema = spool_stream(stream, name, spool, annotated=rules > FIRST_RULES)
        input_class = FrameInput if table is not None or stream is not data else IpcInput
        make_input = partial(input_class, found=FoundFiles({None: [entry]}, base))
        if not declared:
            kept = named if table is None else {*named, *row_numbers_of(schema)}
            evidence = evidence_of_schemas([schema], kept, dates=not strict).narrowed(named)
            evidence = evidence.sampled(partial(input_class.head, entry, Access()), named)
            is_final |= not evidence.sources
    elif isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise UsageError(
            f"tfr.write takes a DataFrame, an Arrow stream, a dict of arrays or dicts, not a "
            f"{type(data).__name__}. Files go to tfr.convert()."
        )
    else:
        file = spool_dicts(data, name, spool)
        if not (file.rows or stored):
            raise InputError(f"{name} has no rows. There is nothing to write.")
        make_input = partial(DictInput, file=file, base=base)
        if not declared:
            size = _PACKED_SAMPLE_BYTES if is_final else draft.SAMPLE_BYTES
            evidence, _, is_whole = sample_objects(
                {name: lambda _: read_dicts(file.source)}, [name], changes, size
            )
            is_final |= is_whole

    def complete(guess: Guess) -> tuple[Keys, list[Note]]:
        found, notes = declared or guess[0], list(first_notes)
        if table is not None and not declared and rules > FIRST_RULES:
            found = with_frame_types(found, table, strict)
        convert = {} if declared else document["convert"]
        all_changes = for_detection(found, changes) if convert.get("for") == "detection" else changes
        found = with_vocabularies(changed_guesses(found, all_changes, convert, notes), stored)
        return with_values(document | {"columns": found}, make_input, Access(), notes), notes

    return make_draft(complete, named, evidence, is_final), make_input


def _with_chats_as_text(table: Any, columns: list[Keys]) -> Any:
    """Turn chats into JSON. Arrow would give all objects the same keys, and so change tool arguments."""
    for column in tokenised(column_of(keys) for keys in columns if keys.get("chat")):
        for name in (name for name in (column.header, *column.others.values()) if name in table):
            if any(type(cell) is list for cell in table[name]):
                table = dict(table) if isinstance(table, Mapping) else table.copy(deep=False)
                table[name] = list(map(_as_text, table[name]))
    return table


def _as_text(cell: Any) -> Any:
    is_nested = isinstance(cell, list | dict) or getattr(cell, "ndim", 0) > 0
    return json.dumps(cell, ensure_ascii=False, default=as_builtin) if is_nested else cell


def _declared(column: Any) -> Keys:
    if not isinstance(column, Mapping):
        raise UsageError(f"columns lists {column!r:.60}. Give dicts with a `name` and a `feature_type`.")
    return checked_keys(dict(column), "columns")


def _change(name: str, keys: str | Mapping[str, Any]) -> Keys:
    given = keys if isinstance(keys, Mapping) else {"feature_type": keys}
    return checked_keys({"name": name, **given}, f"columns[{name!r}]")
