"""Time epochs of `pairs` through tfr.load and the usual pipeline, in turn: python epochs.py FOLDER RUNS"""

import json
import sys
import time
from pathlib import Path

import tensorflow as tf

import tfr

BATCH_SIZE = 256


def usual(folder: str) -> tf.data.Dataset:
    number, text = tf.io.FixedLenFeature([], tf.int64), tf.io.FixedLenFeature([], tf.string)
    spec = {"id": number, "a": text, "b": text, "label": number}
    records = tf.data.TFRecordDataset([str(path) for path in sorted(Path(folder).glob("*.gz"))], "GZIP")
    parsed = records.map(lambda record: tf.io.parse_single_example(record, spec))
    return parsed.batch(BATCH_SIZE).prefetch(tf.data.AUTOTUNE)


def with_tfr(folder: str) -> tf.data.Dataset:
    return tfr.load(folder, batch_size=BATCH_SIZE)


def main(folder: str, runs: str) -> None:
    readers = {"tfr.load": with_tfr, "parse_single_example": usual}
    for reader in readers.values():
        next(iter(reader(folder)))  # imports and first-use costs stay out of the timing
    results = {name: {"seconds": []} for name in readers}
    for _ in range(int(runs)):
        for name, reader in readers.items():
            started = time.perf_counter()
            batches = [batch["id"] for batch in reader(folder)]
            results[name]["seconds"].append(time.perf_counter() - started)
            ids = sorted(tf.concat(batches, 0).numpy().tolist())
            results[name] |= {"rows": len(ids), "each_once": ids == list(range(len(ids)))}
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
