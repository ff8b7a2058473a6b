"""`tfr.transform`: compute a dataset's features for raw rows, for serving."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from itertools import starmap
from typing import Any

import numpy as np
from msgspec.structs import replace

from tfr import arrays
from tfr.batch import Batch
from tfr.columns.base import BadValueError
from tfr.columns.column import Column
from tfr.columns.packing import packed_columns
from tfr.columns.positions import position_columns
from tfr.columns.types.file import FileColumn
from tfr.columns.vocabulary import Vocabulary
from tfr.dataset.find import DatasetPath, find_and_warn
from tfr.dataset.manifest import Manifest
from tfr.dataset.shards import Dataset
from tfr.dataset.vocabularies import entries_of
from tfr.errors import InputError, UsageError
from tfr.features import example_default
from tfr.inference.like import recorded_columns, recorded_manifest
from tfr.inputs.batches import to_batches
from tfr.inputs.columns import ColumnSet, arrange_columns
from tfr.inputs.objects.dicts import blocks_of
from tfr.metadata.model import Metadata
from tfr.metadata.spelling import validated
from tfr.pipeline.requests import Requests
from tfr.readers.spec import (
    Rule,
    Schema,
    check_known,
    listed_columns,
    rules_with_defaults,
    without_default,
)
from tfr.readers.training.dense import Arrays, features_to_arrays, joined

_NAME = "tfr.transform"


def transform(
    path: DatasetPath, *, columns: Iterable[str] | None = None, defaults: Mapping[str, Any] | None = None
) -> "Transform":
    """Return a function that turns a list of raw rows into one batch, as `tfr.batches` would give it.

    >>> _ = tfr.write({"city": ["Oslo", "Seoul"], "label": [0, 1]}, "out", columns={"city": "category"})
    >>> prepare = tfr.transform("out", columns=["city"])
    >>> prepare([{"city": "Seoul"}])["city"].tolist()
    [1]

    The function reads no file, and threads may share it. A bad row raises `InputError`.

    Args:
        path: A dataset, local or in a bucket. Only its manifest, vocabularies and tokenizers are read.
        columns: Make only these features. Leave out the label here.
        defaults: Feature name -> the value to use where it is missing. A float feature gets NaN if
            it also has missing values in the dataset.
    """
    dataset = find_and_warn(path)
    url, manifest = recorded_manifest(dataset, _NAME)
    features = {feature.name: feature for feature in manifest.features}
    if not (names := list(features) if columns is None else listed_columns(columns)):
        raise UsageError(f"columns is empty. `tfr inspect` lists the features of {dataset.path}.")
    check_known(dataset, [*names, *(defaults or ())], features)
    metadata, defaults = _metadata(dataset, url, manifest, names), defaults or {}
    missing = {name: rows for name, rows in manifest.missing.items() if features[name].is_real}
    rules = rules_with_defaults(
        dataset, Schema({name: features[name] for name in names}, missing, False, True), defaults
    )
    keys = {
        feature.name: column.name if isinstance(column, FileColumn) else column.header
        for column in metadata.written
        for feature in column.features
    }
    required = {name: keys[name] for name in without_default(rules, defaults) if name in keys}
    requests = Requests(manifest, metadata)
    return Transform(requests, _column_set(dataset, manifest, metadata, requests), rules, required)


class Transform:
    """What `tfr.transform` returns. It can be pickled."""

    def __init__(
        self, requests: Requests, columns: ColumnSet, rules: dict[str, Rule], required: dict[str, str]
    ) -> None:
        """`required` maps each feature that has no default to its key in a row."""
        self._requests, self._columns, self._rules, self._required = requests, columns, rules, required
        list(self._parsed([{}]))  # warm up, so that the first request doesn't wait for imports

    def __reduce__(self) -> tuple[Any, ...]:
        return Transform, (self._requests, self._columns, self._rules, self._required)

    def __call__(self, rows: Iterable[Mapping[str, Any]]) -> Arrays:
        if (
            isinstance(rows, Mapping | str | bytes)
            or hasattr(rows, "columns")
            or not isinstance(rows, Iterable)
        ):
            raise UsageError(
                f'Give a list of dicts, such as [row] or frame.to_dict("records"), not {rows!r:.80}.'
            )
        pieces, first = [], 1
        for batch in self._parsed(rows):
            self._check(batch, first)
            pieces.append(features_to_arrays(batch.features, len(batch.kept), self._rules))
            first += len(batch.kept)
        return joined(pieces or [features_to_arrays([], 0, self._rules)])

    def _parsed(self, rows: Iterable[Mapping[str, Any]]) -> Iterator[Batch]:
        columns, size = self._columns, self._columns.batch_rows
        for block in blocks_of(starmap(self._row, enumerate(rows, 1)), _NAME):
            block.decimal = columns.declared_decimal
            block.reading(columns, ())
            yield from to_batches((block[row : row + size] for row in range(0, len(block), size)), columns)

    def _row(self, number: int, row: Any) -> Any:
        try:
            return self._requests.row(row) if isinstance(row, Mapping) else row
        except BadValueError as error:
            raise InputError(f"Row {number:,}: {error}.") from None

    def _check(self, batch: Batch, first: int) -> None:
        if batch.rejects:
            reject = batch.rejects[0]
            column = f", column {reject.column}" if reject.column else ""
            raise InputError(f"Row {reject.line:,}{column}: {reject.reason}.")
        if name := next((name for name in batch.tally.missing if name in self._required), None):
            group = next(group for group in batch.features if name in group.names)
            row = first + int(
                np.argmin(arrays.valid_of(group.values)[group.names.index(name) :: len(group.names)])
            )
            rule = self._rules[name]
            example = {name: example_default(rule.dtype, rule.shape, rule.raw)}
            raise InputError(
                f"Row {row:,} has no value for {self._required[name]!r}. Give one, say what to put there, as "
                f"in defaults={example}, or leave the feature out with "
                "columns=[...]."
            )


def _metadata(dataset: Dataset, url: str, manifest: Manifest, names: list[str]) -> Metadata:
    """Rebuild the dataset's metadata, and skip the columns that give none of the features in `names`."""
    assert manifest.growth
    convert = manifest.growth.settings["convert"] | {"to_path": ".", "dedup": False, "skip_header": True}
    if "," in (decimal_marks := {file.decimal for file in manifest.inputs}):
        # A file with no fractions is recorded with a decimal point, so any decimal comma wins. If the files
        # have both decimal marks, 1.234 is ambiguous and is refused.
        convert = {"decimal": ","} | ({"thousands": ""} if len(decimal_marks) > 1 else {}) | convert
    columns = recorded_columns(manifest, url, dataset)
    metadata = validated({"name": manifest.name, "convert": convert, "columns": columns}, Metadata)
    if metadata.convert.record_per or packed_columns(metadata.written):
        key = "record_per" if metadata.convert.record_per else "pack"
        raise UsageError(
            f"{dataset.path} was made with `{key}`, so its records hold several rows, but {_NAME} makes one "
            f"record for each row. Give a dataset made without `{key}`, and point the `values_from` of "
            "its categories at this dataset."
        )

    def chosen(column: Column) -> Column:
        is_wanted = any(feature.name in wanted for feature in column.features)
        return replace(column, skip=column.skip or not is_wanted, max_missing=None)

    wanted = set(names)
    return replace(metadata, columns=tuple(map(chosen, metadata.columns)))


def _column_set(dataset: Dataset, manifest: Manifest, metadata: Metadata, requests: Requests) -> ColumnSet:
    adapted = replace(metadata, columns=tuple(map(requests.column, metadata.columns)))
    features = {feature.name: feature for feature in manifest.features}
    vocabularies = {
        column.name: Vocabulary.of(entries_of(dataset, features[column.name]), features[column.name].unknown)
        for column in metadata.categories
        if not column.values
    }
    columns = arrange_columns(adapted, "", dataset.access).with_vocabularies(vocabularies)
    positions = position_columns(metadata.written)  # the `adapted` columns no longer show the images
    return dataclasses.replace(columns, is_guessed=True, positions=positions)
