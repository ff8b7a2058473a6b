"""Tell whether rows are sorted by a label, which no shuffle buffer can undo."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfr.arrays import Numbers
from tfr.columns.types import type_of
from tfr.features import Feature
from tfr.readers.columns import MIXED, as_stored
from tfr.records.columnar import DecodedRows

_MOST_LABELS = 1000
_ROWS_PER_LABEL = 5  # on average; with fewer, the feature is more like an id
_LEAST_MINORITY = 20  # rows outside the commonest label; fewer could be neighbours by chance
_WINDOW = 64  # a typical batch


@dataclass(frozen=True)
class Labels:
    """A feature that has few distinct values."""

    feature: Feature
    values: list[Any]
    codes: Numbers  # for each row of the table, an index into `values`, or -1


def labels_of(feature: Feature, table: DecodedRows) -> Labels | None:
    """Number a feature's distinct values, or return None if it doesn't look like a label."""
    lists = table.columns.get(feature.name, {}).get(feature.dtype)
    is_unlike = feature.raw or feature.type == MIXED or type_of(feature).holds == "times"
    if is_unlike or not (lists and feature.shape == () and lists.all_have(1)):
        return None
    values = as_stored(lists)
    distinct = set(values)
    if not 2 <= len(distinct) <= min(_MOST_LABELS, len(values) // _ROWS_PER_LABEL):
        return None
    if feature.dtype == "float32" and not all(value.is_integer() for value in distinct):
        return None
    index = {value: code for code, value in enumerate(sorted(distinct))}
    codes = np.full(table.size, -1)
    codes[lists.rows] = [index[value] for value in values]
    return Labels(feature, list(index), codes)


def clumping(labels: Labels, spans: Sequence[range]) -> str | None:
    """Describe the evidence if neighbouring rows have under half the variety of labels of shuffled rows."""
    codes = np.concatenate([labels.codes[span.start : span.stop] for span in spans])
    codes = codes[codes >= 0]
    counts = np.bincount(codes, minlength=1)
    if len(codes) - counts.max() < _LEAST_MINORITY:
        return None
    window = min(_WINDOW, max(4, len(codes) // 12))
    windows = np.sort(codes[: len(codes) // window * window].reshape(-1, window))
    seen = 1 + np.count_nonzero(np.diff(windows)) / len(windows)
    expected = float((1 - (1 - counts / len(codes)) ** window).sum())
    # Every window has one label, so only the others count.
    if seen - 1 >= (expected - 1) / 2:
        return None
    return (
        f"{window} neighbouring rows hold {seen:.1f} of its {np.count_nonzero(counts):,} values, "
        f"where shuffled rows would hold {expected:.1f}"
    )
