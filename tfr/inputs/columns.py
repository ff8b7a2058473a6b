"""The metadata's columns, arranged for converting blocks of cells."""

import dataclasses
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from tfr import arrays
from tfr.arrays import Mask, Numbers
from tfr.columns.base import NULL_VALUES, Style
from tfr.columns.chat.source import ChatSource
from tfr.columns.column import Column
from tfr.columns.grouping import Grouping, grouping_of
from tfr.columns.packing import Packing, packing_of
from tfr.columns.positions import position_columns
from tfr.columns.tokens.fetch import fetch_tokenizer
from tfr.columns.tokens.spec import TokenizerSpec
from tfr.columns.types import text_column, tokenised
from tfr.columns.types.category import Categorical
from tfr.columns.types.file import FileColumn
from tfr.columns.types.tokens import Tokens
from tfr.columns.until import Until
from tfr.columns.vocabulary import Vocabulary
from tfr.errors import UsageError
from tfr.features import FIRST_RULES, TokenizerFacts
from tfr.inputs.base import Evidence
from tfr.inputs.discover import resolve
from tfr.inputs.watch import Watched
from tfr.metadata.model import Convert, Metadata
from tfr.storage import Access
from tfr.trainers.base import Contents, Demands

_BATCH_COST = 3 << 20  # bytes on top of the input; a larger batch doesn't fit in the CPU cache
_GROUP_COST = 16 << 10  # the minimum per group, since a group's overhead is the same for any row count
_MOST_ROWS = 1 << 15  # every row may be bad, and a reject takes about a kilobyte

# Why the rows are read. For `write`, a batch has everything.
# For `count`, it has only the texts of the columns with `fit`. The same rows are bad as for `write`.
# For `hash`, it has only the hash of the files that its cells name, and the count of rows without a file.
# For `missing`, it has only the counts of missing values in the columns with `max_missing`.
# For `check`, there are no batches. Only the fields with guessed types are read.
# For `dedup`, it has the values before `fit` and before tokenizing. The same rows are bad as for `write`.
Purpose = Literal["write", "count", "dedup", "hash", "missing", "check"]


class ColumnGroup(NamedTuple):
    """Columns that differ only in name and in the value of their `default`, and are parsed together."""

    kind: Column  # the first column, which stands for all
    names: tuple[str, ...]
    fields: Numbers
    defaults: pa.Array | None  # one for each column
    ranks: Numbers | None = None  # as in `Features`
    others: tuple["ColumnGroup", ...] = ()  # for tokens: the other columns that it reads
    tokenizer: TokenizerSpec | None = None

    @property
    def is_fitted(self) -> bool:
        return isinstance(self.kind, Categorical) and bool(self.kind.fit)


@dataclass(frozen=True)
class ColumnSet:
    """All that a worker needs to turn cells into features."""

    convert: Convert
    fields: tuple[str, ...]  # the header names that are needed; a "field" is an index into this tuple
    groups: list[ColumnGroup]
    split_groups: list[ColumnGroup]  # the `hashed_sources`, and then the columns that `splits` names
    names_splits: bool  # whether `splits.column` holds the name of each row's split
    until: Until | None
    raw_fields: frozenset[int]  # the fields that may hold any bytes, not only UTF-8
    numeric_fields: Numbers
    whole: Numbers  # for each of `numeric_fields`, whether it holds integers
    batch_rows: int  # the maximum per batch
    limited_groups: list[ColumnGroup]  # the columns with `max_missing`, as `required` ones
    rules: int
    demands: Demands | None = None  # the trainer's
    packing: Packing | None = None
    grouping: Grouping | None = None  # if set, `groups` give what each row adds to its record
    record_keys: tuple[ColumnGroup, ...] = ()  # for grouping: `record_per`, and any `order_by`
    dedup_keys: tuple[ColumnGroup, ...] = ()
    positions: tuple[str, ...] = ()  # columns of pixel positions; resizing or rotating would make them wrong
    duplicates: Callable[[Any], Iterator[Mask]] | None = None  # which rows of some spans are dropped
    purpose: Purpose = "write"
    watched: Watched | None = None  # while a guess is being checked
    is_guessed: bool = False  # if so, every JSON key has a column, so unread keys need no warning
    strict: frozenset[str] = frozenset()  # the guessed columns of an append, which must not change any value

    def watching(self, evidence: Evidence, guessed: Collection[str]) -> "ColumnSet":
        """Return a copy that shows all rows to `evidence`, to check a guess.

        The check then decides the decimal mark of the `guessed` columns, so the scan ignores them.
        """
        fields = {name: field for field, name in enumerate(dict.fromkeys([*self.fields, *evidence.sources]))}
        watched = Watched(evidence, np.array([fields[name] for name in evidence.sources], np.int64))
        declared = np.array([self.fields[field] not in guessed for field in self.numeric_fields], bool)
        return dataclasses.replace(
            self,
            fields=tuple(fields),
            watched=watched,
            numeric_fields=self.numeric_fields[declared],
            whole=self.whole[declared],
        )

    def decodes(self, column: Column) -> bool:
        """Whether to decode stored numbers for a column, such as class numbers to their names."""
        return self.rules > FIRST_RULES and not column.takes_codes

    def with_vocabularies(self, vocabularies: Mapping[str, Vocabulary]) -> "ColumnSet":
        """Return a copy in which some categories have their vocabulary. The keys are column names."""

        def updated(groups: list[ColumnGroup]) -> list[ColumnGroup]:
            return [
                _with_vocabulary(g, vocabularies[g.names[0]]) if g.names[0] in vocabularies else g
                for g in groups
            ]

        return dataclasses.replace(
            self,
            groups=updated(self.groups),
            limited_groups=updated(self.limited_groups),
            grouping=self.grouping and self.grouping.with_vocabularies(vocabularies),
        )

    def style(self, decimal: str | None) -> Style:
        declared = self.convert.null_values
        nulls = NULL_VALUES if declared is None else frozenset(["", *(v.strip().lower() for v in declared)])
        return Style(
            decimal or ".",
            self.convert.thousands,
            nulls,
            declared is not None,
            self.purpose in ("count", "dedup"),
        )

    @property
    def declared_decimal(self) -> str | None:
        return self.convert.decimal or {",": ".", ".": ","}.get(self.convert.thousands or "")

    @property
    def all_groups(self) -> list[ColumnGroup]:
        return [*self.groups, *self.split_groups, *self.limited_groups, *self.record_keys, *self.dedup_keys]

    @cached_property
    def read_fields(self) -> dict[int, str]:
        """The fields whose cells are used, with their names. A column with `skip` may be absent."""
        groups = self.all_groups
        used = chain(*(g.fields for g in groups), *(other.fields for g in groups for other in g.others))
        watched = self.watched.fields if self.watched and self.purpose in ("write", "check") else ()
        read = chain(watched, () if self.purpose == "check" else used)
        return {field: self.fields[field] for field in sorted(set(map(int, read)))}

    @property
    def file_groups(self) -> list[ColumnGroup]:
        """The groups whose cells name files."""
        return [group for group in self.groups if isinstance(group.kind, FileColumn)]

    @property
    def roots(self) -> dict[str, str]:
        """For each column of files, the folder at which its paths start."""
        kinds = ((name, group.kind) for group in self.groups for name in group.names)
        return {name: str(kind.root) for name, kind in kinds if isinstance(kind, FileColumn)}

    @property
    def tokenizers(self) -> dict[str, TokenizerSpec]:
        return {group.kind.name: group.tokenizer for group in self.groups if group.tokenizer}

    @property
    def tokenizer_facts(self) -> dict[str, TokenizerFacts]:
        return {name: spec.facts for name, spec in self.tokenizers.items()}


def arrange_columns(
    metadata: Metadata, base: str, access: Access, strict: frozenset[str] = frozenset()
) -> ColumnSet:
    """Group the columns, check their keys, and fetch their tokenizers. Relative paths start at `base`."""
    by_name = {column.name: column for column in metadata.columns}
    headers = dict.fromkeys(header for column in metadata.columns for header in column.headers)
    fields, convert = {header: field for field, header in enumerate(headers)}, metadata.convert

    def referred(name: str, key: str) -> Column:
        """The column that a key names: a declared one, or one that only the header has."""
        column = by_name.get(name) or text_column(name)
        if column.header not in fields and not metadata.convert.by_name:
            raise UsageError(f'{key} names {name!r}, which is not a column. Declare it, with "skip": true.')
        fields.setdefault(column.header, len(fields))
        return column

    kept, grouping = metadata.written, None
    if convert.record_per:
        grouping = grouping_of(convert.record_per, convert.order_by, kept, lambda path: resolve(path, base))
        kept = [row_column for column in kept for row_column in column.per_row()]
    # The rows of an image are grouped by the file, however each row spells its path.
    paths = {column.header: column for column in grouping.files} if grouping else {}

    def hashed_as(column: Column) -> Column:
        if files := paths.get(column.header):
            return replace(files.as_cells(), name=column.name, source=column.header, required=False)
        return column.as_key(metadata.rules) if column.is_key else text_column(column)

    def as_key(name: str, key: str) -> ColumnGroup:
        """Numbers and times compare by value, and other types by text. `default` is not applied."""
        column = referred(name, key)
        column = replace(column.per_row()[0] if convert.record_per else column, default=None, required=False)
        if key == "dedup" and isinstance(column, FileColumn) and not convert.record_per:
            return _group([column], fields, base)
        return _group([hashed_as(column)], fields, base)

    record_keys = [as_key(grouping.key, "record_per")] if grouping else []
    if order := convert.order_by and by_name[convert.order_by].per_row()[0].as_order():
        record_keys.append(_group([order], fields, base))
    dedup_keys = tuple(as_key(name, "dedup") for name in convert.dedup_by)
    alike, same = _similar_columns(kept, by_default=False), _similar_columns(kept, by_default=True)
    alike = [
        part
        for similar in alike
        for key in (False, True)
        if (part := [c for c in similar if (c.name in strict) == key])
    ]
    # In a record, columns with the same default are adjacent. Keep that order, since a row's split may depend
    # on the record's bytes.
    ranks = {column.name: rank for rank, column in enumerate(chain(*same))}
    groups = []
    for columns in alike:
        chats = [_as_chat(column) for column in tokenised(columns) if column.chat]
        group = _group(chats or columns, fields, base)
        if list(map(len, alike)) != list(map(len, same)) and not grouping:
            group = group._replace(ranks=np.array([ranks[name] for name in group.names]))
        for kind in tokenised(columns):
            tokenizer, ready = (
                resolve(kind.tokenizer or "", base),
                kind.ready(lambda path: resolve(path, base)),
            )
            others = (
                _linked_column(kind, key, referred(name, f"`{key}`")) for key, name in kind.others.items()
            )
            group = group._replace(
                others=tuple(_group([other], fields, base) for other in others),
                tokenizer=fetch_tokenizer(ready, tokenizer, metadata.rules, access),
            )
        groups.append(group)

    splits = metadata.splits
    split_groups, until = [], None
    if hashed := metadata.hashed_sources:  # records that are copied unchanged have none, and are hashed whole
        split_groups.append(_group(list(map(text_column, hashed)), fields, base))
    for name in metadata.split_keys:
        column = referred(name, "splits")
        if splits and splits.until:
            until = Until(splits.until, column)
            column = until.column
        else:
            column = text_column(column) if splits and splits.column else hashed_as(column)
        split_groups.append(_group([column], fields, base))

    limited = [
        (column.per_row()[0] if grouping else column).as_required()
        for column in metadata.columns
        if column.max_missing is not None
    ]
    numeric = {
        fields[c.header]: c.stored == "int64" for c in kept if c.parses_in_place and c.holds == "numbers"
    }
    text_fields = {fields[c.header] for c in metadata.columns if not c.takes_any_bytes}
    text_fields |= {int(other.fields[0]) for group in groups for other in group.others}
    return ColumnSet(
        metadata.convert,
        tuple(fields),
        groups,
        split_groups,
        bool(splits and splits.column),
        until,
        frozenset(fields[c.header] for c in metadata.columns) - text_fields,
        np.array(sorted(numeric), np.int64),
        np.array([numeric[field] for field in sorted(numeric)], bool),
        _batch_rows(kept, groups),
        [_group(columns, fields, base) for columns in _similar_columns(limited, by_default=False)],
        metadata.rules,
        _demands(metadata),
        packing_of(kept, {group.names[0]: group.tokenizer.facts for group in groups if group.tokenizer}),
        grouping,
        tuple(record_keys),
        dedup_keys,
        position_columns(metadata.written),
        strict=strict,
    )


def _linked_column(kind: Tokens, key: str, column: Column) -> Column:
    """The column that a key of a tokens column (such as `pair`) names, as the tokenizer reads it."""
    text = text_column(column)
    if key != "pair":
        required = column.required or (
            kind.required and column.default is None and key not in ("tools", "system")
        )
        text = replace(text, required=required, default=column.default)
    return _as_chat(text) if kind.chat else text


def _as_chat(column: Column) -> Column:
    return ChatSource(
        name=column.name, source=column.source, default=column.default, required=column.required
    )


def _demands(metadata: Metadata) -> Demands | None:
    with suppress(UsageError):  # the run raises this error later, once the types are final
        if trainer := metadata.convert.trainer:
            return trainer.demands(Contents(metadata.features, metadata.written))
    return None


def _similar_columns(columns: list[Column], by_default: bool) -> list[list[Column]]:
    """Group the columns that differ only in name. Unless `by_default`, their defaults may differ too."""
    found: dict[str, list[Column]] = {}
    for column in columns:
        name = column.name if column.is_parsed_alone else ""
        default = column.default if by_default else column.default is None
        # By repr, since a default of 0 equals one of false.
        kind = replace(column, name=name, source=None, default=default, max_missing=None)
        found.setdefault(repr(kind), []).append(column)
    return list(found.values())


def _group(columns: list[Column], fields: dict[str, int], base: str) -> ColumnGroup:
    kind = columns[0].ready(lambda path: resolve(path, base))
    names = tuple(column.name for column in columns)
    column_fields = np.array([fields[column.header] for column in columns])
    return ColumnGroup(kind, names, column_fields, None if kind.default is None else _defaults(columns, kind))


def _with_vocabulary(group: ColumnGroup, vocabulary: Vocabulary) -> ColumnGroup:
    assert isinstance(group.kind, Categorical)
    kind = group.kind.with_vocabulary(vocabulary)
    return group._replace(kind=kind, defaults=None if kind.default is None else _defaults([kind], kind))


def default_entries(column: Column) -> list[bytes]:
    """The texts in the `default` of a category that has `fit`."""
    if column.default is None:
        return []
    values = _defaults([column], column)
    return list(filter(None, (values.flatten() if column.is_list else values).to_pylist()))


def _defaults(columns: list[Column], kind: Column) -> pa.Array:
    """Each column's default, parsed as if it were a cell."""
    texts = (c.default if isinstance(c.default, str) else json.dumps(c.default) for c in columns)
    cells = arrays.binary_from([text.encode(errors="replace") for text in texts])
    parsed = kind.parse_defaults(cells)
    for index in np.flatnonzero(~arrays.valid_of(parsed.values)).tolist():
        raise UsageError(
            f"Column {columns[index].name!r}: its `default` {parsed.bad.get(index, 'is empty')}."
        )
    return parsed.values


def _batch_rows(columns: list[Column], groups: list[ColumnGroup]) -> int:
    cost = sum(column.cost for column in columns) + sum(
        g.defaults.nbytes for g in groups if g.defaults is not None
    )
    return min(max(max(_BATCH_COST, _GROUP_COST * len(groups)) // max(cost, 1), 1), _MOST_ROWS)
