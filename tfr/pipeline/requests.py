"""Make the rows that a program gives to `tfr.transform` like those that the dataset's input had."""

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
from tfr.columns.types.file import NamesFiles
from tfr.dataset.manifest import Manifest
from tfr.inputs.arrow.annotations import ClassLabels
from tfr.inputs.csv.detect.peek import fold
from tfr.inputs.objects.block import Object, parents_of
from tfr.metadata.model import Metadata
from tfr.words import some

_TIMES = datetime, time, timedelta, np.datetime64, np.timedelta64


class Requests:
    def __init__(self, manifest: Manifest, metadata: Metadata) -> None:
        first, written = manifest.inputs[0], metadata.written
        self._is_csv, self._trims = bool(first.delimiter), metadata.convert.trim
        self._had_objects = first.objects or metadata.convert.file_type == "jsonl"
        # A file gets a key of its own, since its cell may be another column's too, such as an id.
        self._files = {f"\0{n}": own for n, own in enumerate(written) if isinstance(own, NamesFiles)}
        headers = {column.name: column.header for column in metadata.columns}
        sources = {
            own.name: [own.header, *(headers.get(name, name) for name in own.others.values())]
            for own in tokenised(written)
        }
        paths = {own.header for own in written}.union(
            *sources.values(), (f.name for f in self._files.values())
        )
        self._read = paths | parents_of(paths)
        self._known = self._read | parents_of(headers.values()) | set(headers.values())
        self._folded = {} if self._had_objects else {fold(key): key for key in sorted(self._known)}
        self._chats = {key for own in tokenised(written) if own.chat for key in sources[own.name]}
        self._timeless = {own.header for own in written if own.holds in ("numbers", "names", "text")}
        self._labels = {
            own.header: _label_names(own, digests)
            for own in written
            if not own.takes_codes
            and (digests := {file.labels.get(own.header) for file in manifest.inputs} - {None})
        }

    def column(self, column: Column) -> Column:
        """The column that parses what `row` gives."""
        for key, own in self._files.items():
            if own.name == column.name:
                return own.as_contents(key)
        return column if self._had_objects else column.with_text_as_cells()

    def row(self, given: Mapping[Any, Any]) -> Object:
        """The keys that the columns read. Raise `BadValueError` for a row that would be misread."""
        row = {key: own for key, own in given.items() if key in self._known}
        if self._folded and len(row) < len(given):  # as in a header, case and outer spaces don't count
            for key in given.keys() - row.keys():
                if name := self._folded.get(fold(str(key).lstrip("\ufeff"))):
                    row.setdefault(name, given[key])
        if given and not row:
            raise BadValueError(f"it has none of the keys {some(sorted(map(repr, self._known)), 5)}")
        row = {key: own for key, own in row.items() if key in self._read}
        if not self._had_objects:
            row = {key: self._as_cell(key, own) for key, own in row.items()}
        for key, column in self._files.items():
            path = column.name if column.name in row else column.header
            [row[key]] = follow_objects([row], [path], {})[path]
        return row

    def _as_cell(self, key: str, value: Any) -> Any:
        """A value as the table would have had it."""
        if isinstance(value, str):
            return value.lstrip(" ") if self._trims else value
        if key in self._labels:
            return _label(key, value, self._labels[key])
        if key in self._chats and not self._is_csv:
            return without_gaps(_as_lists(value))
        first = next(iter(value), None) if isinstance(value, list) or getattr(value, "shape", None) else value
        if isinstance(first, _TIMES) and first == first and key in self._timeless:
            raise BadValueError(
                f"{key!r} has {first!r:.80}, and its column holds no times. Give the text or the number that "
                "`tfr cat --decode` shows"
            )
        if self._is_csv and isinstance(value, Decimal | float | np.floating):
            # pandas gives NaN for an empty cell, and a Decimal's text may have the other decimal mark.
            return "" if value != value else float(value) if isinstance(value, Decimal) else value
        return value


def _label_names(column: Column, digests: set[str | None]) -> tuple[str, ...]:
    """The names of a `ClassLabel`, if they are the column's `values`."""
    if isinstance(column, Categorical) and column.values:
        for names in (column.values, tuple(own for own in column.values if own not in column.added_entries)):
            if digests == {ClassLabels(names).digest}:
                return names
    return ()


def _label(key: str, value: Any, names: tuple[str, ...]) -> Any:
    if isinstance(value, list | np.ndarray):
        return [_label(key, own, names) for own in value]
    if not isinstance(value, int | np.integer):
        return value
    if not -1 <= value < len(names):
        raise BadValueError(
            f"{key!r} has the number {value} of a class label. Give that label's name, as text"
        )
    return None if value == -1 else names[value]


def _as_lists(value: Any) -> Any:
    """pandas gives Arrow's lists as arrays."""
    if isinstance(value, dict):
        return {key: _as_lists(own) for key, own in value.items()}
    return list(map(_as_lists, value)) if isinstance(value, list | np.ndarray) else value
