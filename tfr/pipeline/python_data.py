"""What `tfr.write` is given: spool it, and choose its columns."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from tfr.errors import InputError, UsageError
from tfr.events import Note
from tfr.features import FIRST_RULES
from tfr.inference.categories import MakeInput
from tfr.inference.draft import OBJECT_SAMPLE_BYTES, changed_guesses
from tfr.inference.typed import columns_of_objects, columns_of_schemas
from tfr.inputs.arrow.ipc import FrameInput, IpcInput
from tfr.inputs.arrow.stream import spool_stream
from tfr.inputs.files import FoundFiles
from tfr.inputs.objects.block import Object
from tfr.inputs.objects.packed import PackedInput, pack, unpack
from tfr.inputs.spans import StoredSource
from tfr.inputs.spool import Spool
from tfr.metadata.flags import Keys, checked_keys

Columns = Sequence[Mapping[str, Any]] | Mapping[str, str | Mapping[str, Any]] | None


class Strict(NamedTuple):
    """A DataFrame whose lists get a `length` if all have one, and whose times may have no nanoseconds."""

    frame: Any


def spool_data(
    data: Any, columns: Columns, name: str, base: str, spool: Spool, held: list[Keys], rules: int
) -> tuple[list[Keys], list[Note], MakeInput]:
    """A list of `columns` is all of them. A mapping changes the `held` or inferred ones that it names.

    An append knows data by its spooled bytes, so those follow the `rules` of the dataset.
    """
    data, strict = (data.frame, True) if isinstance(data, Strict) else (data, False)
    notes: list[Note] = []
    declared = held if isinstance(columns, Mapping) else list(map(_declared, columns or ())) or held
    changes = [_change(*item) for item in columns.items()] if isinstance(columns, Mapping) else []
    named, pandas = {own["name"] for own in changes}, sys.modules.get("pandas")
    make_input: MakeInput
    if pandas and isinstance(data, pandas.Series):
        raise UsageError("A Series is one column and no table. Call its to_frame().")
    if pandas and isinstance(data, pandas.DataFrame):
        from tfr.inputs.arrow.dataframe import check_new_categories, refined, table_of

        table = table_of(data)
        if rules == FIRST_RULES and table.num_columns > len(data.columns):
            notes.append(Note("The index is not written, as the dataset was made without it.", "warning"))
            table = table.select(range(len(data.columns)))
        if declared is held:
            check_new_categories([own for own in held if own["name"] not in named], table)
        entry, schema = spool_stream(table, name, spool, annotated=rules > FIRST_RULES)
        found = declared or columns_of_schemas([schema], schema.names, notes)
        if not declared and rules > FIRST_RULES:
            found = refined(found, table, strict)
        make_input = partial(FrameInput, found=FoundFiles({None: [entry]}, base))
    elif hasattr(data, "__arrow_c_stream__"):
        entry, schema = spool_stream(data, name, spool, annotated=rules > FIRST_RULES)
        found = declared or columns_of_schemas([schema], named, notes)
        make_input = partial(IpcInput, found=FoundFiles({None: [entry]}, base))
    elif isinstance(data, str | bytes | Mapping) or not isinstance(data, Iterable):
        raise UsageError(
            f"tfr.write takes a DataFrame, an Arrow stream or dicts, not a {type(data).__name__}. "
            "Files go to tfr.convert(), and a dict of columns to pyarrow.table()."
        )
    else:
        file = pack(data, name, spool)
        if not (file.rows or held):
            raise InputError(f"{name} has no rows. There is nothing to write.")
        found = declared or columns_of_objects(_first_rows(file.source), notes)
        make_input = partial(PackedInput, file=file, base=base)
    return changed_guesses(found, changes, notes), notes, make_input


def _declared(column: Any) -> Keys:
    if not isinstance(column, Mapping):
        raise UsageError(f"columns lists {column!r:.60}. Give dicts with a `name` and a `feature_type`.")
    return checked_keys(dict(column), "columns")


def _change(name: str, keys: str | Mapping[str, Any]) -> Keys:
    own = keys if isinstance(keys, Mapping) else {"feature_type": keys}
    return checked_keys({"name": name, **own}, f"columns[{name!r}]")


def _first_rows(source: StoredSource) -> list[Object]:
    rows, size = list[Object](), 0
    for block in unpack(source):
        rows += block.rows
        if (size := size + block.size) > OBJECT_SAMPLE_BYTES:
            break
    return rows
