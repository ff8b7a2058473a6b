"""Store vocabularies: small ones in the manifest, and each large one in a separate file."""

from collections.abc import Mapping

import msgspec
import numpy as np
import pyarrow as pa
import xxhash
from msgspec.structs import replace

from tfr import arrays
from tfr.dataset.names import vocabulary_path
from tfr.features import Feature, StoredVocabulary

_MAX_INLINE, _MAX_INLINE_BYTES = 1000, 64 << 10
_STEP = 1 << 16  # entries converted to Python objects at a time


def store_vocabularies(
    name: str, features: tuple[Feature, ...], vocabularies: Mapping[str, pa.Array], tag: str
) -> tuple[tuple[Feature, ...], dict[str, bytes]]:
    """Return the features with their vocabularies, and the files to write, by path. `tag` is an append's."""
    stored, files = list(features), {}
    for number, feature in enumerate(features):
        if (entries := vocabularies.get(feature.name)) is None:
            continue
        if len(entries) <= _MAX_INLINE and len(arrays.bytes_of(entries)) <= _MAX_INLINE_BYTES:
            stored[number] = replace(feature, values=tuple(_texts(entries)), vocabulary=None)
        else:
            files[path := vocabulary_path(name, number, tag)] = content = _as_json(entries)
            vocabulary = StoredVocabulary(path, len(entries), xxhash.xxh3_128_hexdigest(content))
            stored[number] = replace(feature, vocabulary=vocabulary)
    return tuple(stored), files


def _texts(entries: pa.Array) -> list[str]:
    return list(map(bytes.decode, arrays.to_objects(*arrays.buffers_of(entries))))


def _as_json(entries: pa.Array) -> bytes:
    data = np.frombuffer(arrays.bytes_of(entries), np.uint8)
    if not ((data < ord(" ")) | (data == ord('"')) | (data == ord("\\"))).any():  # nothing needs an escape
        whole = arrays.lists(np.array([0, len(entries)]), entries)
        return b'["%s"]\n' % arrays.bytes_of(arrays.pc.binary_join(whole, arrays.binary_from([b'","'])[0]))
    parts = (msgspec.json.encode(_texts(entries[at : at + _STEP])) for at in range(0, len(entries), _STEP))
    return b"[%s]\n" % b",".join(part[1:-1] for part in parts)
