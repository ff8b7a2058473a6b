"""Turn cells of any format into batches of features: types, `default`, `required`, and rejects."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import accumulate, chain
from typing import cast

import numpy as np
import pyarrow as pa

from tfr import arrays, native
from tfr.arrays import Mask, Numbers
from tfr.batch import Batch, Change, Cutter, Features, Reject, RejectKind, Tally, count_missing
from tfr.columns.base import REQUIRED, BadValueError, ImageFacts, Parsed, Style, parse_distinct
from tfr.columns.documents import Documents
from tfr.columns.grouping import gaps
from tfr.columns.packing import documents_of
from tfr.columns.positions import check_positions
from tfr.columns.tokens.documents import bad_rows, tokenize
from tfr.columns.typed.spell import spell
from tfr.columns.types.file import FileColumn
from tfr.columns.until import Until
from tfr.inputs.base import Block, TextBlock, TypedBlock
from tfr.inputs.columns import ColumnGroup, ColumnSet
from tfr.metadata.rules import NAME_RULE, is_safe_name

_MERGE_BELOW = 1 << 19  # bytes of input; a batch per small file would be mostly overhead
REFERENCED_BYTES = 16 << 20  # the limit for the files that a batch's cells name; one row may exceed it


def to_batches(
    blocks: Iterable[Block], columns: ColumnSet, dropped: Cutter[Mask] | None = None
) -> Iterator[Batch]:
    """Parse blocks of at most `columns.batch_rows` rows. Small blocks of text share a batch.

    `dropped` is true for each row that is a duplicate.
    """
    pending: list[Block] = []
    rows = size = referenced = 0
    for block, block_referenced in _by_referenced_bytes(blocks, columns):
        is_full = size >= _MERGE_BELOW or rows + len(block.lines) > columns.batch_rows
        if pending and (
            is_full
            or referenced + block_referenced > REFERENCED_BYTES
            or not _can_share_batch(pending[0], block)
        ):
            yield _Builder(pending, columns).build(dropped)
            pending, rows, size, referenced = [], 0, 0, 0
        pending.append(block)
        rows, size, referenced = rows + len(block.lines), size + block.size, referenced + block_referenced
    if pending:
        yield _Builder(pending, columns).build(dropped)


def reject_of(block: Block, row: int, column: str | None, reason: str, fault: RejectKind) -> Reject:
    text = block.text(row).decode(errors="backslashreplace")
    return Reject(block.url, int(block.lines[row]), column, reason, text, fault)


def _can_share_batch(first: Block, block: Block) -> bool:
    return not block.typed and first.decimal == block.decimal


def _by_referenced_bytes(blocks: Iterable[Block], columns: ColumnSet) -> Iterator[tuple[Block, int]]:
    """Split blocks whose cells name large files. Yield each part with the total size of its files."""
    groups = [] if columns.purpose == "missing" else columns.file_groups
    for block in blocks:
        if not groups:
            yield block, 0
            continue
        by_cell = [cast(FileColumn, group.kind).sizes(_as_cells(block, group.fields)) for group in groups]
        sizes = np.hstack([cell_sizes.reshape(len(block.lines), -1) for cell_sizes in by_cell]).sum(axis=1)
        for part in arrays.slices_within(sizes, REFERENCED_BYTES):
            yield block[part], int(sizes[part].sum())


def _as_cells(block: Block, fields: Numbers) -> pa.Array:
    return spell(block.fields(fields)) if block.typed else block.fields(fields)


class _Builder:
    """Makes one batch from the cells of one or more files."""

    def __init__(self, parts: list[Block], columns: ColumnSet) -> None:
        self.parts, self.columns = parts, columns
        self.style = columns.style(parts[0].decimal)
        *self.firsts, self.rows = accumulate((len(part.lines) for part in parts), initial=0)
        self.tally = Tally(warnings=dict(parts[0].warnings))
        self.changed: dict[tuple[Change, str], Numbers] = {}  # rows, by what happened in which column
        self.documents: dict[str, Documents] = {}
        self.images: dict[str, Mapping[int, ImageFacts]] = {}
        # The first problem of each bad row: the column at fault (if any), the reason and the kind of fault.
        self.problems: dict[int, tuple[str | None, str, RejectKind]] = {
            first + row: (None, reason, "row")
            for first, part in zip(self.firsts, parts, strict=True)
            for row, reason in part.problems.items()
        }

    def build(self, dropped: Cutter[Mask] | None) -> Batch:
        if self.columns.purpose == "missing":
            for group in self.columns.limited_groups:
                self._count_missing(group)
            return Batch([], np.ones(self.rows, bool), self.tally, [], [])
        if self.columns.purpose == "hash":
            for group in self.columns.file_groups:
                self._values(group._replace(kind=cast(FileColumn, group.kind).as_file(), defaults=None))
            self.tally.rejected[self.parts[0].url] = len(self.problems)
            return Batch([], np.ones(self.rows, bool), self.tally, [], [])
        # Fitted columns come last. `fit` didn't count the values of bad rows, so those values are unknown,
        # and that must not hide the real reason why the row is bad.
        groups = self.columns.groups
        early = [[] if group.is_fitted else self._features(group) for group in groups]
        split_keys = [Features(group.names, self._split_keys(group)) for group in self.columns.split_groups]
        if self.columns.names_splits:
            self._mark_bad(
                self.columns.split_groups[0], parse_distinct(split_keys[0].values, _check_split).bad
            )
        by_group = [self._features(g) if g.is_fitted else done for g, done in zip(groups, early, strict=True)]
        features = list(chain.from_iterable(by_group))
        if (packing := self.columns.packing) and packing.lists:
            documents = documents_of([feature.values for feature in features], packing)
            features = self._document_features(groups[0], documents, {})
        if self.columns.purpose == "write":
            check_positions(self.columns.positions, features, self.images)
        is_new = ~np.concatenate(list(dropped.take(self.rows))) if dropped else np.ones(self.rows, bool)
        keys = self._record_keys(features, is_new) if self.columns.grouping else []
        if self.columns.purpose == "dedup":
            named = [Features(group.names, self._key(group)) for group in self.columns.dedup_keys]
            # Rows with different `record_per` keys are never equal. The `order_by` value is compared too,
            # although it is not written.
            features, keys = (named + keys[:1] if named else features + keys), named
        elif self.columns.purpose == "count":
            features = [
                group_features[0]
                for group, group_features in zip(groups, by_group, strict=True)
                if group.is_fitted
            ]

        self.problems = {row: problem for row, problem in self.problems.items() if is_new[row]}
        self.tally.duplicates, kept = self.rows - int(np.count_nonzero(is_new)), is_new
        kept[list(self.problems)] = False
        if not self.columns.grouping:  # with grouping, that stage counts per record
            self.tally.missing = count_missing(features, kept)
        for (change, name), rows in self.changed.items():
            getattr(self.tally, change)[name] = int(np.count_nonzero(kept.take(rows)))
        for name, documents in self.documents.items():
            self.tally.tokens[name] = documents.counts(kept)
            for what, rows in documents.doubtful.items():
                self.tally.doubtful[f"Column {name}: rows {what}"] = int(np.count_nonzero(rows & kept))
        rejects = [self._reject(row) for row in sorted(self.problems)]
        return Batch(features, kept, self.tally, rejects, split_keys, keys=keys)

    def _record_keys(self, features: list[Features], is_new: Mask) -> list[Features]:
        """Each row's `record_per` key as bytes (null if it joins no record), and its `order_by` value."""
        grouping, (group, *others) = self.columns.grouping, self.columns.record_keys
        assert grouping
        key = self._key(group)
        has_key = arrays.filled(key)
        reason = "the value is missing, and it decides the row's record"
        self._mark_bad(group, dict.fromkeys(np.flatnonzero(~has_key).tolist(), reason), "missing")
        if key.type == pa.int64():
            key = arrays.fixed_width(arrays.to_numpy(key, np.int64))
        order = self._key(others[0]) if others else arrays.to_arrow(np.zeros(self.rows, np.int64))
        for row, (column, reason) in gaps(grouping, features, arrays.valid_of(order)).items():
            self.problems.setdefault(row, (column, reason, "missing"))
        return [Features(("",), values) for values in (arrays.with_valid(key, has_key & is_new), order)]

    def _count_missing(self, group: ColumnGroup) -> None:
        """Count the cells that have no value. Bad cells and rows that are bad as a whole don't count."""
        parsed = self._parsed(group)
        missing = ~arrays.valid_of(parsed.values)
        missing[list(parsed.bad)] = False
        by_row = missing.reshape(self.rows, len(group.names))
        by_row[list(self.problems)] = False
        self.tally.missing |= dict(zip(group.names, by_row.sum(axis=0).tolist(), strict=True))

    def _cells(self, fields: Numbers, as_text: bool = False) -> pa.Array:
        cells = [_as_cells(part, fields) if as_text else part.fields(fields) for part in self.parts]
        return cells[0] if len(cells) == 1 else pa.concat_arrays(cells)

    def _split_keys(self, group: ColumnGroup) -> pa.Array:
        if self.columns.until:
            return self._splits_until(group, self.columns.until)
        return self._key(group)

    def _key(self, group: ColumnGroup) -> pa.Array:
        is_parsed = group.kind.is_key or isinstance(group.kind, FileColumn)
        return self._values(group) if is_parsed else self._cells(group.fields, as_text=True)

    def _splits_until(self, group: ColumnGroup, until: Until) -> pa.Array:
        parsed = self._parsed(group)
        self._mark_bad(group, parsed.bad)
        names = until.splits(self._with_defaults(group, parsed.values))
        self._mark_bad(group, names.bad)
        return names.values

    def _features(self, group: ColumnGroup) -> list[Features]:
        if self.columns.grouping and isinstance(files := group.kind, FileColumn):
            return [Features(group.names, self._file_cells(group, files))]
        values, spec = self._values(group), group.tokenizer
        if not spec:
            self._check_demands(group, group.names, values)
            return [Features(group.names, values, group.ranks)]
        kind = spec.column
        sources = [values, *map(partial(self._linked_values, group), group.others, kind.others)]
        if self.style.check_only:
            self._mark_bad(group, bad_rows(sources, spec))
            return [Features(group.names, source) for source in sources]
        return self._document_features(group, tokenize(sources, spec), kind.token_features)

    def _file_cells(self, group: ColumnGroup, kind: FileColumn) -> pa.Array:
        """Return the paths, so that a file is decoded once per record and not once per row.

        The fingerprint still hashes the file of every row.
        """
        if self.columns.purpose == "write":
            self.tally.referenced += self._parsed(group._replace(kind=kind.as_file())).referenced
        return self._values(group._replace(kind=kind.as_cells(), defaults=None))

    def _document_features(
        self, group: ColumnGroup, documents: Documents, names: dict[str, str]
    ) -> list[Features]:
        """Record a column's bad and changed documents, and return the parts in `names` as features."""
        self.documents[group.kind.name] = documents
        self._mark_bad(group, documents.bad)
        for change, rows in {"truncated": documents.cut, **documents.changed}.items():
            self.changed[change, group.kind.name] = np.flatnonzero(rows)
        if self.columns.packing:  # packing names the parts later
            names = {part: part for part in documents.parts}
        for part, name in names.items():
            self._check_demands(group, (name,), documents.parts[part])
        return [Features((name,), documents.parts[part], group.ranks) for part, name in names.items()]

    def _check_demands(self, group: ColumnGroup, names: tuple[str, ...], values: pa.Array) -> None:
        """Mark as bad the rows that the trainer would fail on, or misread."""
        demands, trainer = self.columns.demands, self.columns.convert.trainer
        if not (demands and trainer):
            return
        for column, name in enumerate(names):
            if name == demands.document:
                is_list = pa.types.is_large_list(values.type)
                is_empty = np.diff(arrays.offsets_of(values)) == 0 if is_list else False
                cells = np.flatnonzero(~arrays.valid_of(values) | is_empty)
                reason = f"the row has no text or ids, and {trainer.title} needs a document in each record"
            elif name in demands.all_ones:
                others = arrays.offsets_from(arrays.to_numpy(values.values, np.int64) != 1)
                cells = np.flatnonzero(np.diff(others[arrays.offsets_of(values)]))
                reason = (
                    f"it is not all ones, so the ids are padded, packed or masked, and {trainer.title} would "
                    "learn them all as one document. Convert the texts instead"
                )
            else:
                continue
            self._mark_bad(group, dict.fromkeys(cells[cells % len(names) == column].tolist(), reason))

    def _linked_values(self, group: ColumnGroup, other: ColumnGroup, key: str) -> pa.Array:
        earlier = set(self.problems)
        texts = self._values(other)
        for row in self.problems.keys() - earlier:
            _, reason, fault = self.problems[row]
            self.problems[row] = group.kind.name, f"in its {key}, {reason}", fault
        return texts

    def _parsed(self, group: ColumnGroup) -> Parsed:
        (first, *others), kind = self.parts, group.kind
        style = self.style._replace(is_strict=True) if kind.name in self.columns.strict else self.style
        if first.typed:  # a typed block is always alone in its batch
            return cast(TypedBlock, first).parsed(group.fields, kind, style, self.columns.decodes(kind))
        in_place = native.kernel and kind.parses_in_place and not others
        return kind.parse(
            cast(TextBlock, first).in_text(group.fields) if in_place else self._cells(group.fields), style
        )

    def _values(self, group: ColumnGroup) -> pa.Array:
        values, bad, inexact, referenced, changed, errors, images = self._parsed(group)
        self.images |= {group.names[0]: images} if images else {}
        self.tally.referenced += referenced
        self._mark_bad(group, bad)
        self._warn(group, errors, lambda cells, style: "is a spreadsheet's error, so the value is missing")
        if group.kind.name in self.columns.strict:
            self._mark_bad(
                group, dict.fromkeys(inexact.tolist(), f"the type `{group.kind.feature_type}` would round it")
            )
        else:
            self._warn(group, inexact, group.kind.loss)
        for change, cells in changed.items():
            rows, columns = np.divmod(np.unique(cells), len(group.names))
            self.changed |= {
                (change, group.names[n]): rows[columns == n] for n in np.unique(columns).tolist()
            }
        return self._with_defaults(group, values)

    def _with_defaults(self, group: ColumnGroup, values: pa.Array) -> pa.Array:
        """Apply `required` and `default`."""
        if values.null_count and group.kind.required:
            missing = np.flatnonzero(~arrays.valid_of(values)).tolist()
            self._mark_bad(group, dict.fromkeys(missing, REQUIRED), "missing")
        if values.null_count and group.defaults is not None:
            cells = np.arange(len(values))
            indices = np.where(arrays.valid_of(values), cells, len(values) + cells % len(group.names))
            return arrays.take(pa.concat_arrays([values, group.defaults]), indices)
        return values

    def _mark_bad(self, group: ColumnGroup, reasons: dict[int, str], fault: RejectKind = "value") -> None:
        for cell in sorted(reasons):
            row, column = divmod(cell, len(group.names))
            self.problems.setdefault(row, (group.names[column], reasons[cell], fault))

    def _warn(self, group: ColumnGroup, which: Numbers, problem: Callable[[pa.Array, Style], str]) -> None:
        """Warn about the first cell of `which` in each column. `problem` gets up to 20 cells from there."""
        if not len(which):
            return
        width, cells = len(group.names), self._cells(group.fields)
        for cell in which[np.unique(which % width, return_index=True)[1]].tolist():
            row, column = divmod(cell, width)
            (block, row), name = self._locate(row), group.names[column]
            samples = spell(arrays.take(cells, np.arange(cell, len(cells), width)[:20]))
            text = f"{samples[0].as_py().decode():.60} {problem(samples, self.style)}"
            self.tally.warnings[name] = f"{block.url}, line {block.lines[row]}, column {name}: {text}."

    def _locate(self, row: int) -> tuple[Block, int]:
        part = bisect_right(self.firsts, row) - 1
        return self.parts[part], row - self.firsts[part]

    def _reject(self, row: int) -> Reject:
        block, block_row = self._locate(row)
        self.tally.rejected[block.url] = self.tally.rejected.get(block.url, 0) + 1
        return reject_of(block, block_row, *self.problems[row])


def _check_split(name: str) -> int:
    if "\ufffd" in name or not is_safe_name(name.strip()):  # U+FFFD replaces invalid UTF-8
        raise BadValueError(f"can't name a split: that takes {NAME_RULE}")
    return 0
