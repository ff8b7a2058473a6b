"""Give each category that has no `values` those of all rows, since one left out would make bad rows."""

from collections.abc import Callable
from typing import Any

from tfr import arrays
from tfr.errors import UsageError
from tfr.execution.local import Inline
from tfr.inputs.base import Input
from tfr.metadata.flags import Keys
from tfr.metadata.load import load
from tfr.metadata.model import Metadata
from tfr.pipeline.result import Listener
from tfr.storage import Access
from tfr.storage.store import natural_key
from tfr.values.base import Style

MAX_CATEGORIES = 100_000

MakeInput = Callable[[Metadata, Listener], Input[Any]]


def with_values(document: Keys, make_input: MakeInput, access: Access) -> Keys:
    """Fill in the categories of a metadata document. `make_input` gives the input for any columns."""
    columns = list(document.get("columns", ()))
    for number, column in enumerate(columns):
        if column.get("feature_type") == "category" and not column.get("values"):
            as_text = [
                {
                    "name": own["name"],
                    "source": own.get("source"),
                    "feature_type": "str",
                    "skip": own is not column,
                }
                for own in columns
            ]
            source = make_input(load(document | {"columns": as_text, "splits": None}, {})[0], lambda _: None)
            columns[number] = column | {"values": _all_values(source, column["name"], access)}
    return document | {"columns": columns} if columns else document


def _all_values(source: Input[Any], name: str, access: Access) -> list[str]:
    opened = source.open(Inline(), access)
    values: set[bytes | None] = set()
    for table in (table for table in opened.tables.values() if table.rows):
        for batch in next(opened.reader.read(table.locate(0, table.rows), [table.rows])):
            values.update(batch.features[0].values.filter(arrays.to_arrow(batch.kept)).unique().to_pylist())
            if len(values) > MAX_CATEGORIES:
                raise UsageError(f"The category {name} has over {MAX_CATEGORIES:,} values. Leave it as text.")
    # Words such as `None` and `NA` may well be labels, so only empty cells count as missing.
    texts = {value.decode().strip() for value in values if value} - {""}
    if all(map(Style().is_null, texts)):
        raise UsageError(f"The category {name} has no values. Leave it as text.")
    return sorted(texts, key=natural_key)
