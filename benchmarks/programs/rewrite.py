"""Print the bytes that TensorFlow's GZIP writer needs for the same shards: python rewrite.py FOLDER"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tensorflow as tf


def rewritten_size(shard: Path) -> int:
    with tempfile.NamedTemporaryFile() as copy:
        # The writer behind tf.io.TFRecordWriter, without a Python call for each record.
        writer = tf.data.experimental.TFRecordWriter(copy.name, "GZIP")
        writer.write(tf.data.TFRecordDataset(str(shard), "GZIP"))
        return os.path.getsize(copy.name)


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        print(sum(pool.map(rewritten_size, Path(sys.argv[1]).glob("*.tfrecord*"))))
