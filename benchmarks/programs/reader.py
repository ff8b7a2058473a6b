"""Time one reader on a dataset: python reader.py READER FOLDER COLUMN [FOLDER TO MIX IN]

Prints its seconds, rows, the sum of an integer column, and the peak memory of this process. Imports and a
first small read stay out of the time. This file runs in the peers' environments too, so it imports late.
"""

import json
import random
import re
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

BATCH_SIZE = 256
RANDOM_READS = 10_000


class Dataset:
    def __init__(self, folder: str, column: str) -> None:
        (path,) = Path(folder).glob("*.manifest.json")
        manifest = json.loads(path.read_text())
        self.path, self.column = folder, column
        self.shards = [f"{folder}/{shard['path']}" for shard in manifest["shards"]]
        self.defaults = dict.fromkeys(manifest["missing"], -1)


# Each reader decodes all features, and yields the column as arrays.


def batches(data: Dataset, shuffle: bool = False) -> Iterator[Any]:
    import tfr

    for batch in tfr.batches(data.path, BATCH_SIZE, shuffle=shuffle, defaults=data.defaults):
        yield batch[data.column]


def read_arrow(data: Dataset) -> Iterator[Any]:
    import tfr

    for batch in tfr.read_arrow(data.path):
        yield batch[data.column].to_numpy()


def read_dataframe(data: Dataset) -> Iterator[Any]:
    import tfr

    yield tfr.read_dataframe(data.path)[data.column].to_numpy("int64")


def load(data: Dataset) -> Iterator[Any]:
    import tfr

    for batch in tfr.load(data.path, batch_size=BATCH_SIZE, defaults=data.defaults).as_numpy_iterator():
        yield batch[data.column]


def tfrecord(data: Dataset) -> Iterator[Any]:
    import numpy as np
    from tfrecord.reader import tfrecord_loader

    for shard in data.shards:
        yield np.concatenate(
            [row[data.column] for row in tfrecord_loader(shard, None, compression_type="gzip")]
        )


def tfx(data: Dataset) -> Iterator[Any]:
    import tensorflow as tf
    from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

    decoder = ExamplesToRecordBatchDecoder()
    for records in tf.data.TFRecordDataset(data.shards, "GZIP").batch(4096).prefetch(2).as_numpy_iterator():
        yield decoder.DecodeBatch(records).column(data.column).flatten().to_numpy()


def decompress(data: Dataset) -> Iterator[Any]:
    from isal import igzip

    for shard in data.shards:
        igzip.decompress(Path(shard).read_bytes())
    yield from ()


READERS: dict[str, Callable[[Dataset], Iterator[Any]]] = {
    "shuffled": partial(batches, shuffle=True),
    **{
        function.__name__: function
        for function in (batches, read_arrow, read_dataframe, load, tfrecord, tfx, decompress)
    },
}


def epoch(reader: str, folder: str, column: str, other: str = "") -> dict[str, float]:
    data, first = Dataset(folder, column), Dataset(folder, column)
    data.path = {folder: 0.7, other: 0.3} if other else folder
    first.path, first.shards = data.shards[0], data.shards[:1]
    list(READERS[reader](first))
    started, rows, total, last = time.perf_counter(), 0, 0, 0.0
    for values in READERS[reader](data):
        rows, total = rows + len(values), total + int(values.sum())
        last = time.perf_counter()
    # After its last batch, tf.data often sleeps until its autotuner next wakes, such as at 5.1 s.
    seconds = (last if reader == "load" else time.perf_counter()) - started
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return {"seconds": seconds, "rows": rows, "sum": total, "peak_bytes": int(peak[1]) * 1024}


def random_reads(folder: str, column: str) -> dict[str, float]:
    """Rows a CPU-second, with the reading of each index when it is first needed."""
    import tfr

    data = Dataset(folder, column)
    source = tfr.source(folder, defaults=data.defaults)
    rows = random.Random(0).choices(range(len(source)), k=RANDOM_READS)
    started = time.process_time()
    found = [source[row][column] for row in rows]
    rate = len(rows) / (time.process_time() - started)
    in_order = tfr.read_arrow(folder, columns=[column]).read_all()[column].to_numpy()
    return {"rate": rate, "right": found == in_order[rows].tolist()}


def resume(folder: str, column: str) -> dict[str, float]:
    """The seconds to the first batch, for a host that has to find its place by another's state."""
    import tfr

    def opened(host: int, hosts: int) -> Any:
        defaults = Dataset(folder, column).defaults
        return tfr.batches(folder, BATCH_SIZE, shuffle=True, shard=(host, hosts), defaults=defaults)

    steps, first = sum(1 for _ in opened(0, 4)), opened(0, 4)
    for _ in range(steps * 6 // 10):
        next(first)
    started, second = time.perf_counter(), opened(1, 3)
    second.set_state(first.get_state())
    next(second)
    return {"seconds": time.perf_counter() - started}


if __name__ == "__main__":
    reader, *arguments = sys.argv[1:]
    print(
        json.dumps({"source": random_reads, "resume": resume}.get(reader, partial(epoch, reader))(*arguments))
    )
