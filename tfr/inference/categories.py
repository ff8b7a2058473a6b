"""Fill in the `values` of categories. All rows are read, since a missed value would make bad rows."""

import shlex
from collections.abc import Container
from typing import Protocol

from tfr import arrays
from tfr.columns.base import Style
from tfr.columns.column import Keys, without
from tfr.columns.types import TYPES
from tfr.columns.types.category import Categorical
from tfr.errors import UsageError
from tfr.events import Listener, Note
from tfr.execution.local import Inline
from tfr.inputs.file_input import FileInput
from tfr.metadata.load import load
from tfr.metadata.model import Metadata
from tfr.storage import Access
from tfr.storage.urls import natural_key

MAX_CATEGORIES = 100_000
VOCABULARY_KEYS = ("values", "fit", "values_from")


class MakeInput(Protocol):
    def __call__(self, metadata: Metadata, /, *, tell: Listener) -> FileInput: ...


def with_values(document: Keys, make_input: MakeInput, access: Access, notes: list[Note]) -> Keys:
    """Give `values` or `fit` to each category of a metadata document that has no vocabulary.

    `make_input` returns the input for any given metadata.
    """
    columns = list(document.get("columns", ()))
    is_grouped = document["convert"].get("record_per") or any(c["feature_type"] == "boxes" for c in columns)
    for number, column in enumerate(columns):
        kind, name = column.get("feature_type"), column["name"]
        if not lacks_vocabulary(column):
            continue
        # With `unknown`, values that only occur outside the train split must stay out, so use `fit`.
        if (kind == "category" or is_grouped) and "unknown" not in column:
            source = make_input(as_texts(document, columns, {name}), tell=lambda _: None)
            if values := _all_values(source, name, access):
                columns[number] = column | {"values": values}
                if word := next(filter(Style().is_null, values), None):
                    flag = shlex.quote(f"{name}={kind},values=...")
                    remedy = f"If it means a missing value, list the other classes: --column {flag}"
                    notes.append(Note(f"{word!r} is a class of {name!r:.80}. {remedy}.", "warning"))
                continue
            notes.append(Note(f"The category {name} has over {MAX_CATEGORIES:,} values, so it has `fit`."))
        columns[number] = column | {"fit": True}
    return document | {"columns": columns} if columns else document


def lacks_vocabulary(column: Keys) -> bool:
    """Whether a column is a category without `values`, `fit` or `values_from`."""
    return issubclass(TYPES[column["feature_type"]], Categorical) and not any(
        map(column.get, VOCABULARY_KEYS)
    )


def as_texts(document: Keys, columns: list[Keys], names: Container[str]) -> Metadata:
    """Metadata that reads some of a document's columns as text, and skips the others."""
    texts = [
        {
            "name": column["name"],
            "source": column.get("source"),
            "feature_type": "str",
            "skip": column["name"] not in names,
        }
        for column in columns
        if column["feature_type"] != "boxes"
    ]
    convert = without(document["convert"], ["record_per", "order_by", "dedup", "for"])
    return load(document | {"columns": texts, "splits": None, "convert": convert}, {})[0]


def _all_values(source: FileInput, name: str, access: Access) -> list[str] | None:
    """Return the column's distinct values, or None if there are too many to list."""
    opened = source.open(Inline(), access)
    values: set[bytes | None] = set()
    first_reject = None
    for table in opened.tables.values():
        for batch in opened.reader.read_all(table.locate(0, table.rows)):
            values.update(batch.features[0].values.filter(arrays.to_arrow(batch.kept)).unique().to_pylist())
            first_reject = first_reject or next(iter(batch.rejects), None)
            if len(values) > MAX_CATEGORIES:
                return None
    # Words such as `None` and `NA` may well be labels, so only empty cells count as missing.
    texts = {value.decode().strip() for value in values if value} - {""}
    if first_reject and not texts:
        raise UsageError(
            f"No row has a single value for the category {name}. If it holds lists, pass --column "
            f"{shlex.quote(f'{name}=category_list')}.\n  {first_reject}"
        )
    if all(map(Style().is_null, texts)):
        raise UsageError(f"The category {name} has no values. Leave it as text.")
    return sorted(texts, key=natural_key)
