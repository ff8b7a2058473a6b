"""Digest the GZIP shards in each folder, as TensorFlow parses them: python digest.py METADATA FOLDER...

The order of records, and of features in a record, doesn't change a digest. Every value, and the row,
feature and list position that it has, does.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

VALUES_PER_BATCH = 1_000_000
MISSING = -(2**63)
FEATURES = {
    "int": tf.io.FixedLenFeature([], tf.int64, MISSING),
    "float": tf.io.FixedLenFeature([], tf.float32, MISSING),
    "str": tf.io.FixedLenFeature([], tf.string),
    "int_list": tf.io.RaggedFeature(tf.int64),
}


def mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64, so that sums of different values don't cancel."""
    values = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


def one_number_per_row(column: Any) -> np.ndarray:
    if isinstance(column, tf.RaggedTensor):
        splits = column.row_splits.numpy()
        positions = np.arange(splits[-1]) - np.repeat(splits[:-1], np.diff(splits))
        running = np.cumsum(mix(mix(column.values.numpy()) + positions.astype(np.uint64)))
        return np.diff(np.concatenate([np.zeros(1, np.uint64), running])[splits])
    if column.dtype == tf.string:
        column = tf.strings.to_hash_bucket_fast(column, 2**63 - 1)
    return column.numpy().view(np.uint32 if column.dtype == tf.float32 else np.uint64)


def digest(folder: Path, spec: dict[str, Any]) -> dict[str, Any]:
    shards = [str(path) for path in folder.glob("[!.]*") if path.is_file() and ".json" not in path.suffix]
    rows = size = total = 0
    for records in tf.data.TFRecordDataset(shards, "GZIP").batch(VALUES_PER_BATCH // len(spec)).prefetch(1):
        columns = tf.io.parse_example(records, spec)
        hashes = np.zeros(len(records), np.uint64)
        for name in spec:
            hashes = mix(hashes + one_number_per_row(columns[name]))
        rows += len(records)
        size += int(tf.strings.length(records).numpy().sum())  # would show a feature too many
        total += int(hashes.sum())
    return {"rows": rows, "bytes": size, "digest": f"{total % 2**64:016x}"}


def main(metadata: str, *folders: str) -> None:
    columns = json.loads(Path(metadata).read_text())["columns"]
    spec = {column["name"]: FEATURES[column["feature_type"]] for column in columns}
    digests = []
    for folder in folders:
        try:
            digests.append(digest(Path(folder), spec))
        except tf.errors.OpError as error:
            digests.append({"error": error.message[:300]})
    print(json.dumps(digests))


if __name__ == "__main__":
    main(*sys.argv[1:])
