"""`tfr.transform`: give raw rows the features that a dataset's rows got, for serving."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from tfr import arrays
from tfr.batch import Batch
from tfr.columns.column import Column
from tfr.columns.packing import packed_columns
from tfr.columns.positions import position_columns
from tfr.columns.types.file import NamesFiles
from tfr.columns.vocabulary import Vocabulary
from tfr.dataset.find import Location, find_and_warn
from tfr.dataset.manifest import Manifest
from tfr.dataset.shards import Dataset
from tfr.dataset.vocabularies import entries_of
from tfr.errors import InputError, UsageError
from tfr.inference.like import recorded_columns, recorded_manifest
from tfr.inputs.batches import to_batches
from tfr.inputs.columns import ColumnSet, arrange_columns
from tfr.inputs.csv.detect.peek import fold
from tfr.inputs.objects.packed import blocks_of
from tfr.metadata.model import Metadata
from tfr.metadata.spelling import validated
from tfr.readers.spec import Rule, check_known, example_default, given_rules, listed_columns
from tfr.readers.training.dense import Arrays, arrays_of, joined

_NAME = "tfr.transform"


def transform(
    path: Location, *, columns: Iterable[str] | None = None, defaults: Mapping[str, Any] | None = None
) -> "Transform":
    """Return a function from a list of raw rows to one batch, as `tfr.batches` would give it.

        prepare = tfr.transform("gs://my-bucket/reviews", columns=["city", "text/input_ids"])
        batch = prepare([{"city": "Seoul", "text": "Very good."}])

    The function reads no file, and threads may share it. A bad row raises `InputError`.

    Args:
        path: A dataset, local or gs://. Only its manifest, vocabularies and tokenizers are read.
        columns: Make only these features. Leave out the label here.
        defaults: Feature name -> what to put where it is missing. A float needs none: it gets NaN.
    """
    dataset = find_and_warn(path)
    url, manifest = recorded_manifest(dataset, _NAME)
    features = {feature.name: feature for feature in manifest.features}
    if not (names := list(features) if columns is None else listed_columns(columns)):
        raise UsageError(f"columns is empty. `tfr inspect` lists the features of {dataset.path}.")
    check_known(dataset, [*names, *(defaults or ())], features)
    rules = given_rules(dataset, [features[name] for name in names], defaults)
    return Transform(dataset, manifest, _metadata(dataset, url, manifest, names), rules, defaults or {})


class Transform:
    """What `tfr.transform` returns. It can be pickled."""

    def __init__(
        self,
        dataset: Dataset,
        manifest: Manifest,
        metadata: Metadata,
        rules: dict[str, Rule],
        defaults: Mapping[str, Any],
    ) -> None:
        self._rules = rules
        self._unfilled = [n for n, rule in rules.items() if rule.default is None and defaults.get(n) is None]
        # A file comes under a key of its own, since its cell may be another column's too, such as an id.
        files = (column for column in metadata.written if isinstance(column, NamesFiles))
        self._files = {f"\0{n}": column for n, column in enumerate(files)}
        self._columns = _arranged(dataset, manifest, metadata, {c.name: k for k, c in self._files.items()})
        is_csv = any(own.delimiter for own in manifest.inputs)
        keys = [
            *self._columns.fields,
            *(key for own in self._files.values() for key in (own.name, own.header)),
        ]
        self._headers = {fold(key): key for key in reversed(keys)} if is_csv else {}
        self._decimal = self._columns.declared_decimal
        if len(marks := {own.decimal for own in manifest.inputs}) == 1:
            self._decimal = self._decimal or marks.pop()
        self._parsed([{}])  # so that no request waits for imports and tables

    def __call__(self, rows: Iterable[Mapping[str, Any]]) -> Arrays:
        if isinstance(rows, Mapping | str | bytes) or not isinstance(rows, Iterable):
            raise UsageError(f"Give a list of rows, each a dict, as in [row], not {rows!r:.80}.")
        pieces, first = [], 1
        for batch in self._parsed(rows):
            for reject in batch.rejects:
                column = f", column {reject.column}" if reject.column else ""
                raise InputError(f"Row {reject.line:,}{column}: {reject.reason}.")
            for name in filter(batch.tally.missing.get, self._unfilled):
                raise self._lacks(name, batch, first)
            pieces.append(arrays_of(batch.features, len(batch.kept), self._rules))
            first += len(batch.kept)
        return joined(pieces or [arrays_of([], 0, self._rules)])

    def _parsed(self, rows: Iterable[Mapping[str, Any]]) -> list[Batch]:
        blocks = blocks_of(map(self._keyed, rows) if self._headers or self._files else rows, _NAME)
        ready = (dataclasses.replace(own, decimal=self._decimal).reading(self._columns, ()) for own in blocks)
        most = self._columns.batch_rows
        parts = (own[row : row + most] for own in ready for row in range(0, len(own), most))
        return list(to_batches(parts, self._columns))

    def _keyed(self, row: Any) -> Any:
        """The row with the keys that the columns read."""
        if not isinstance(row, Mapping):
            return row
        # As in a CSV header, case and outer spaces don't count.
        keyed = {self._headers.get(fold(k), k): own for k, own in row.items() if isinstance(k, str)} | dict(
            row
        )
        for key, column in self._files.items():
            keyed[key] = keyed[column.name] if column.name in keyed else keyed.get(column.header)
        return keyed

    def _lacks(self, name: str, batch: Batch, first: int) -> InputError:
        own = next(own for own in batch.features if name in own.names)
        valid = arrays.valid_of(own.values)[own.names.index(name) :: len(own.names)]
        return InputError(
            f"Row {first + int(np.argmin(valid)):,} has no value for {name!r}. Give one, say what to put "
            f"there, as in defaults={ {name: example_default(self._rules[name])} }, or leave the feature out "
            "with columns=[...]."
        )


def _metadata(dataset: Dataset, url: str, manifest: Manifest, names: list[str]) -> Metadata:
    """The dataset's columns, of which those that give none of the features are skipped."""
    assert manifest.growth
    convert = manifest.growth.settings["convert"] | {"to_path": ".", "dedup": False}
    columns = recorded_columns(manifest, url, dataset)
    metadata = validated({"name": manifest.name, "convert": convert, "columns": columns}, Metadata)
    if key := "record_per" if metadata.convert.record_per else packed_columns(metadata.written) and "pack":
        raise UsageError(
            f"{dataset.path} was made with `{key}`, so its records hold several rows, and {_NAME} makes one "
            f"of each row. Give a dataset without `{key}`, in which any category has `values_from` this one."
        )

    def chosen(column: Column) -> Column:
        is_wanted = any(feature.name in names for feature in column.features)
        return replace(column, skip=column.skip or not is_wanted, max_missing=None)

    return replace(metadata, columns=tuple(map(chosen, metadata.columns)))


def _arranged(dataset: Dataset, manifest: Manifest, metadata: Metadata, keys: dict[str, str]) -> ColumnSet:
    """Get the columns ready to parse values from a program. `keys` has that of each column of files."""
    had_objects = metadata.convert.file_type == "jsonl" or any(own.objects for own in manifest.inputs)

    def given(column: Column) -> Column:
        if isinstance(column, NamesFiles) and not column.skip:
            return column.as_contents(keys[column.name])
        return column if had_objects else column.with_text_as_cells()

    columns = arrange_columns(
        replace(metadata, columns=tuple(map(given, metadata.columns))), "", dataset.access
    )
    features = {feature.name: feature for feature in manifest.features}
    known = {
        own.name: Vocabulary.of(entries_of(dataset, features[own.name]), features[own.name].unknown)
        for own in metadata.categories
        if not own.values
    }
    positions = position_columns(metadata.written)
    return dataclasses.replace(columns.with_vocabularies(known), is_guessed=True, positions=positions)
