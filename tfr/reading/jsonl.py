"""Records as JSON Lines."""

import base64
import json
import math
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from tfr.errors import InputError
from tfr.manifest import Feature
from tfr.reading.columns import DecodedRows, holds_text, is_text
from tfr.reading.dataset import Dataset, read_rows
from tfr.reading.spec import declared_schema
from tfr.records.decode import Row, Values
from tfr.words import escaped_json

_LOOK_AHEAD = 200  # rows that tell a list from a single value, without a manifest
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def json_lines(dataset: Dataset) -> Iterator[str]:
    """Each record in order, as it is stored. The rows before a fault are still given."""
    rows = read_rows(dataset)
    if schema := declared_schema(dataset):
        yield from (_line(row, schema.features, declared=True) for row in rows)
        return
    head: list[Row] = []
    fault = None
    try:
        head.extend(islice(rows, _LOOK_AHEAD))
    except InputError as error:
        fault = error
    features = {feature.name: feature for feature in DecodedRows(head).infer()}
    yield from (_line(row, features, declared=False) for row in chain(head, rows))
    if fault:
        raise fault


def shortest(value: float) -> float:
    """The shortest decimal that is the same float32: 0.1 rather than 0.10000000149011612."""
    return float(str(np.float32(value)))


def _line(row: Row, features: Mapping[str, Feature], declared: bool) -> str:
    names = [name for name in features if name in row]
    if len(names) < len(row):
        names += sorted(row.keys() - features.keys())
    return escaped_json(_encode({name: _cell(row[name], features.get(name), declared) for name in names}))


def _cell(stored: Values, feature: Feature | None, declared: bool) -> Any:
    dtype, values = stored
    if dtype == "float32":
        values = list(map(_number, values))
    elif dtype == "bytes":
        known_text = declared and feature is not None and holds_text(feature)
        values = [
            value.decode() if known_text or is_text(value) else {"base64": base64.b64encode(value).decode()}
            for value in values
        ]
    return values[0] if len(values) == 1 and (feature is None or feature.shape == ()) else values


def _number(value: float) -> float | str:
    # JSON has no NaN or infinity. These are the strings that protobuf's JSON uses.
    return shortest(value) if math.isfinite(value) else json.dumps(value)
