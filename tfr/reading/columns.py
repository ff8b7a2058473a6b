"""Rows gathered into columns, and the features that the columns imply."""

import re
from array import array
from collections.abc import Iterable, MutableSequence
from typing import Any

from tfr.manifest import Dtype, Feature
from tfr.records.decode import Row
from tfr.signatures import is_utf8

MIXED = "mixed"  # the type of a feature whose dtype differs between records

_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")  # text has tabs, line ends and escape codes


class FeatureValues:
    """The values of one feature, end to end."""

    def __init__(self, dtype: Dtype) -> None:
        self.dtypes = [dtype]
        self.rows = array("q")  # those that have the feature
        self.lengths = array("q")
        self.values: MutableSequence[Any] = (
            [] if dtype == "bytes" else array("q" if dtype == "int64" else "f")
        )

    def infer(self, name: str) -> Feature:
        dtype = self.dtypes[0]
        lengths = set(self.lengths)
        shape = () if lengths == {1} else (*lengths,) if len(lengths) == 1 and 0 not in lengths else None
        if len(self.dtypes) > 1:
            return Feature(name, MIXED, dtype, shape)
        if dtype == "bytes" and not all(map(is_text, self.values)):
            return Feature(name, "bytes", dtype, shape)
        item = {"int64": "int", "float32": "float", "bytes": "str"}[dtype]
        return Feature(name, item if shape == () else f"{item}_list", dtype, shape)


class DecodedRows:
    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.size = 0
        self.columns: dict[str, FeatureValues] = {}
        for row in rows:
            for name, (dtype, values) in row.items():
                column = self.column_for(name, dtype)
                column.rows.append(self.size)
                column.lengths.append(len(values))
                column.values.extend(values)
            self.size += 1

    def column_for(self, name: str, dtype: Dtype) -> FeatureValues:
        """The column to which values of this name and dtype can be added."""
        column = self.columns.get(name)
        if column is None:
            column = self.columns[name] = FeatureValues(dtype)
        if dtype not in column.dtypes:
            column.dtypes.append(dtype)
            column.values = list(column.values)
        return column

    def column(self, feature: Feature) -> FeatureValues:
        return self.columns.get(feature.name) or FeatureValues(feature.dtype)

    def infer(self) -> tuple[Feature, ...]:
        """Infer the features, and sort them by name, since writers put them in any order."""
        return tuple(self.columns[name].infer(name) for name in sorted(self.columns))


def is_text(value: bytes) -> bool:
    return not _CONTROL.search(value) and is_utf8(value)


def holds_text(feature: Feature) -> bool:
    return feature.type in ("str", "str_list")
