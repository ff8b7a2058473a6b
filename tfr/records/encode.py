"""Serialise columns as tf.train.Example messages, with the kernel or else with pieces.py."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import count, islice
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tfr import arrays, native
from tfr.arrays import Mask
from tfr.batch import Features
from tfr.records.frame import blank_out, frame
from tfr.records.pieces import FIELDS, encode_from_pieces

if TYPE_CHECKING:
    from tfr.native._kernel import Group, Strings


def encode(groups: Sequence[Features], rows: int) -> pa.Array:
    """One serialised Example per row, as a large_binary array."""
    if native.kernel and rows:
        return _encode_natively(groups, np.ones(rows, bool), framed=False)
    return encode_from_pieces(groups, rows)


def encode_unnamed(groups: Sequence[Features], rows: int) -> pa.Array:
    """Like `encode`, but with numbers as names, so that a hash of a record depends only on its values."""
    numbered = map(str, count())
    return encode(
        [Features(tuple(islice(numbered, len(group.names))), group.values) for group in groups], rows
    )


def encode_framed(groups: Sequence[Features], kept: Mask) -> pa.Array:
    """Return a framed Example for each kept row, and an empty value for each other row."""
    if native.kernel and len(kept):
        return _encode_natively(groups, kept, framed=True)
    return blank_out(frame(encode_from_pieces(groups, len(kept))), kept)


def _encode_natively(groups: Sequence[Features], kept: Mask, framed: bool) -> pa.Array:
    assert native.kernel
    if ranks := [group.ranks for group in groups if group.ranks is not None]:
        order = np.concatenate(ranks).argsort(kind="stable")
    else:
        order = np.arange(sum(len(group.names) for group in groups))
    return arrays.from_buffers(
        native.kernel.encode_records(tuple(map(_buffers, groups)), order, kept, framed)
    )


def _buffers(group: Features) -> "Group":
    names, values, _ = group
    valid = values.buffers()[0] if values.null_count else b""
    is_list = pa.types.is_large_list(values.type)
    lists, items = (arrays.offsets_of(values), values.values) if is_list else (b"", values)
    if items.type == pa.large_binary():
        strings: Strings = arrays.buffers_of(items)
    else:
        strings = b"", arrays.to_numpy(items, np.int64 if items.type == pa.int64() else np.float32)
    return _names(names), FIELDS[items.type], valid, values.offset, lists, strings


@lru_cache(maxsize=1 << 12)
def _names(names: tuple[str, ...]) -> "Strings":
    return arrays.buffers_of(arrays.binary_from([name.encode() for name in names]))
