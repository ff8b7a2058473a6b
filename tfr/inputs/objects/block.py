"""Dicts as a block of cells, and checks of their keys against the metadata."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import itemgetter
from typing import Any

import pyarrow as pa

from tfr.arrays import Numbers
from tfr.columns.base import Parsed, Style
from tfr.columns.column import Column
from tfr.columns.typed.objects import from_objects
from tfr.columns.typed.paths import follow_objects
from tfr.errors import InputError
from tfr.events import Listener, Note
from tfr.inputs.base import problems_in
from tfr.inputs.columns import ColumnSet
from tfr.words import nearest

Object = dict[str, Any]


@dataclass
class ObjectBlock:
    """A `TypedBlock` of dicts. A bad row is an empty dict."""

    url: str
    lines: Numbers
    size: int
    rows: list[Object]
    problems: dict[int, str]
    text: Callable[[int], bytes]  # gives a row's text
    names: dict[int, str] = field(default_factory=dict)  # each field's name
    warnings: dict[str, str] = field(default_factory=dict)
    typed: bool = True
    decimal: str | None = None
    offset: int = 0  # in the file; it distinguishes blocks that are on the same line
    original: list[Object] | None = None  # the rows before `reading`, if that has changed them

    @property
    def whole(self) -> list[Object]:
        """The rows as they are in the input, with all their keys."""
        return self.rows if self.original is None else self.original

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "ObjectBlock":
        picked = range(len(self.rows))[rows]
        return replace(
            self,
            lines=self.lines[rows],
            rows=self.rows[rows],
            original=self.original and self.original[rows],
            problems=problems_in(self.problems, picked),
            text=lambda row: self.text(picked[row]),
        )

    def fields(self, fields: Numbers) -> pa.Array:
        return from_objects(self._values(fields))

    def parsed(self, fields: Numbers, column: Column, style: Style, decode: bool) -> Parsed:
        return column.cast_objects(self._values(fields), style)

    def _values(self, fields: Numbers) -> list[Any]:
        names = [self.names[field] for field in fields.tolist()]
        if len(names) > 1:
            with suppress(KeyError):  # a third faster, where all rows have all keys
                return list(chain.from_iterable(map(itemgetter(*names), self.rows)))
        return [row.get(name) for row in self.rows for name in names]

    def reading(
        self, columns: ColumnSet, known: Collection[str], partition: Object | None = None
    ) -> "ObjectBlock":
        """Prepare the block for `fields` and `parsed`. Warn about an unread key, unless it is `known`."""
        self.names, self.original = (names := columns.read_fields), self.rows
        if columns.purpose == "check":
            return self
        if columns.strict:
            self._refuse_keys(columns.fields)
        elif not columns.is_guessed:
            self._warn_of_keys(set(keys_in(self.rows, names.values())).difference(known, names.values()))
        if partition:
            self.rows = [partition | row for row in self.rows]
        if any("." in name for name in names.values()):
            paths = dict.fromkeys(names.values())
            found = follow_objects(self.rows, paths, self.problems)
            self.rows = [
                dict(zip(paths, row, strict=True))
                for row in zip(*(found[path] for path in paths), strict=True)
            ]
        return self

    def _refuse_keys(self, paths: Collection[str]) -> None:
        """Mark a row as bad if it has a value that none of `paths` reads."""
        if keys := set(_unread_keys(set(keys_in(self.rows, paths)), paths)):
            for number, row in enumerate(self.rows):
                found = (key for key in keys.intersection(keys_in([row], paths)) if _has_value(row, key))
                if (key := min(found, default=None)) is not None:
                    self.problems.setdefault(number, f"the dataset has no column for the key {key!r:.80}")

    def _warn_of_keys(self, keys: set[str]) -> None:
        for row, line in zip(self.rows, self.lines, strict=True) if keys else ():
            if found := keys.intersection(keys_in([row], self.names.values())):
                self.warnings[""] = (
                    f"{self.url}, line {line}: the key {min(found)!r:.80} is not in the first rows, and no "
                    "column reads it. It is left out, as are any others of that kind. To keep it, declare it."
                )
                return


def needs_objects(
    keys: Collection[str], columns: ColumnSet, known: Collection[str], partition: Object
) -> bool:
    """Whether flat rows with these keys need `ObjectBlock.reading`, and so can't use a `FlatBlock`."""
    names = columns.read_fields.values()
    if columns.purpose == "check":
        return False
    if columns.strict:
        others = set(keys).difference(columns.fields)
    else:
        others = set() if columns.is_guessed else set(keys).difference(known, names)
    return bool(others or partition.keys() & names or parents_of(names).intersection([*keys, *partition]))


def _has_value(row: Object, path: str) -> bool:
    return follow_objects([row], [path], {})[path] != [None]


def keys_in(objects: list[Object], paths: Collection[str], prefix: str = "") -> Iterator[str]:
    """The path of each key in `objects`, including the keys of nested objects that `paths` lead into."""
    parents, whole = parents_of(paths), set(paths)
    for key in (key for key in set().union(*objects) if isinstance(key, str)):
        yield (path := f"{prefix}{key}")
        if path in parents and path not in whole:
            inner = [other for other in paths if other.startswith(f"{path}.")]
            values = chain.from_iterable(v if type(v) is list else [v] for o in objects if (v := o.get(key)))
            yield from keys_in([value for value in values if type(value) is dict], inner, f"{path}.")


def check_keys(url: str, rows: list[Object], columns: ColumnSet, tell: Listener) -> frozenset[str]:
    """Compare the sources with the keys of the first rows, and return those keys."""
    names = columns.read_fields.values()
    keys = frozenset(keys_in(rows, names))
    # A path may lead into a key that another column reads whole.
    absent = [
        name for name in names if name not in keys and not ("." in name and name in keys_in(rows, [name]))
    ]
    for name in absent[:3] if rows and not columns.is_guessed else ():
        problem = f"The first rows of {url} have no key {name!r:.80}. {nearest(name, sorted(keys))}"
        if len(absent) == len(names):
            raise InputError(f"{problem} Check each column's `name` or `source`.")
        tell(Note(f"{problem} Rows without it have a missing value.", "warning"))
    return keys


def unread_in(keys: Collection[str], columns: ColumnSet) -> list[str]:
    """The keys for `Opened.unread`. In a strict run, they make bad rows, and are not reported here."""
    return [] if columns.strict else _unread_keys(keys, columns.fields)


def _unread_keys(keys: Collection[str], paths: Collection[str]) -> list[str]:
    """The keys that no path names or leads through."""
    return sorted(set(keys).difference(paths, parents_of(paths)))


def parents_of(paths: Collection[str]) -> set[str]:
    """The paths that lead to `paths`: `a.b.c` gives `a` and `a.b`."""
    return {path[: dot.start()] for path in paths if "." in path for dot in re.finditer(r"\.", path)}
