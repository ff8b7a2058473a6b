"""Make the rows given to `tfr.transform` look like the rows of the dataset's input, so they parse alike."""

from collections.abc import Mapping
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from tfr.columns.base import BadValueError
from tfr.columns.chat.source import without_gaps
from tfr.columns.column import Column
from tfr.columns.typed.paths import follow_objects
from tfr.columns.types import tokenised
from tfr.columns.types.category import Categorical
from tfr.columns.types.file import FileColumn
from tfr.dataset.manifest import Manifest
from tfr.inputs.arrow.annotations import ClassLabels
from tfr.inputs.objects.block import Object, parents_of
from tfr.metadata.model import Metadata
from tfr.words import fold_name, some

_TIMES = datetime, time, timedelta, np.datetime64, np.timedelta64


class Requests:
    def __init__(self, manifest: Manifest, metadata: Metadata) -> None:
        first, written = manifest.inputs[0], metadata.written
        self._is_csv, self._trims = bool(first.delimiter), metadata.convert.trim
        self._had_objects = first.objects or metadata.convert.file_type == "jsonl"
        # Each file column gets a separate key, because another column, such as an id, may read the same cell.
        self._files = {f"\0{n}": column for n, column in enumerate(written) if isinstance(column, FileColumn)}
        headers = {column.name: column.header for column in metadata.columns}
        sources = {
            column.name: [column.header, *(headers.get(name, name) for name in column.others.values())]
            for column in tokenised(written)
        }
        paths = {column.header for column in written}.union(
            *sources.values(), (f.name for f in self._files.values())
        )
        self._read_keys = paths | parents_of(paths)
        self._known_keys = self._read_keys | parents_of(headers.values()) | set(headers.values())
        self._folded = {} if self._had_objects else {fold_name(key): key for key in sorted(self._known_keys)}
        self._chats = {key for column in tokenised(written) if column.chat for key in sources[column.name]}
        self._non_time_keys = {
            column.header for column in written if column.holds in ("numbers", "names", "text")
        }
        self._labels = {
            column.header: _label_names(column, digests)
            for column in written
            if not column.takes_codes
            and (digests := {file.labels.get(column.header) for file in manifest.inputs} - {None})
        }

    def column(self, column: Column) -> Column:
        """Adapt a column so that it parses the output of `row`."""
        for key, file_column in self._files.items():
            if file_column.name == column.name:
                return file_column.as_contents(key)
        return column if self._had_objects else column.with_text_as_cells()

    def row(self, given: Mapping[Any, Any]) -> Object:
        """Keep the keys that the columns read. Raise `BadValueError` if a value would be misread."""
        row = {key: value for key, value in given.items() if key in self._known_keys}
        if self._folded and len(row) < len(given):  # as in a header, case and outer spaces don't count
            for key in given.keys() - row.keys():
                if name := self._folded.get(fold_name(str(key).lstrip("\ufeff"))):
                    row.setdefault(name, given[key])
        if given and not row:
            raise BadValueError(f"it has none of the keys {some(sorted(map(repr, self._known_keys)), 5)}")
        row = {key: value for key, value in row.items() if key in self._read_keys}
        if not self._had_objects:
            row = {key: self._as_cell(key, value) for key, value in row.items()}
        for key, column in self._files.items():
            path = column.name if column.name in row else column.header
            [row[key]] = follow_objects([row], [path], {})[path]
        return row

    def _as_cell(self, key: str, value: Any) -> Any:
        """Convert a value to the form that it would have had in the input table."""
        if isinstance(value, str):
            return value.lstrip(" ") if self._trims else value
        if key in self._labels:
            return _label(key, value, self._labels[key])
        if key in self._chats and not self._is_csv:
            return without_gaps(_as_lists(value))
        first = next(iter(value), None) if isinstance(value, list) or getattr(value, "shape", None) else value
        if isinstance(first, _TIMES) and first == first and key in self._non_time_keys:
            raise BadValueError(
                f"{key!r} has {first!r:.80}, and its column holds no times. Give the text or the number that "
                "`tfr cat --decode` shows"
            )
        if self._is_csv and isinstance(value, Decimal | float | np.floating):
            # pandas gives NaN for an empty cell, and a Decimal's text may have the other decimal mark.
            return "" if value != value else float(value) if isinstance(value, Decimal) else value
        return value


def _label_names(column: Column, digests: set[str | None]) -> tuple[str, ...]:
    """Return the names of the input's `ClassLabel` if they equal the column's `values`, or else ()."""
    if isinstance(column, Categorical) and column.values:
        for names in (
            column.values,
            tuple(name for name in column.values if name not in column.added_entries),
        ):
            if digests == {ClassLabels(names).digest}:
                return names
    return ()


def _label(key: str, value: Any, names: tuple[str, ...]) -> Any:
    if isinstance(value, list | np.ndarray):
        return [_label(key, element, names) for element in value]
    if not isinstance(value, int | np.integer):
        return value
    if not -1 <= value < len(names):
        raise BadValueError(
            f"{key!r} has the number {value} of a class label. Give that label's name, as text"
        )
    return None if value == -1 else names[value]


def _as_lists(value: Any) -> Any:
    """Turn arrays into lists at any depth. pandas gives Arrow's lists as arrays."""
    if isinstance(value, dict):
        return {key: _as_lists(child) for key, child in value.items()}
    return list(map(_as_lists, value)) if isinstance(value, list | np.ndarray) else value
