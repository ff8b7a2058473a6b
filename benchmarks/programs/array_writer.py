"""ArrayRecordWriter alone: `array_writer.py SHARDS OPTIONS PROCESSES LOG`.

The clock runs from when each process holds its records in memory until all have closed their files. The
seconds are appended to LOG.
"""

import multiprocessing
import os
import sys
import time
from pathlib import Path

from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter


def write(shards, options, parts, part, barrier):
    records = [record for shard in shards for record in ArrayRecordReader(str(shard)).read_all()]
    records = records[len(records) * part // parts : len(records) * (part + 1) // parts]
    barrier.wait()
    writer = ArrayRecordWriter(f"out/{part}.array_record", options)
    for record in records:
        writer.write(record)
    writer.close()
    barrier.wait()


if __name__ == "__main__":
    folder, options, parts, log = sys.argv[1:]
    shards, parts = sorted(Path(folder).glob("*.array_record-*")), int(parts)
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(parts + 1, timeout=600)
    os.mkdir("out")
    for part in range(parts):
        context.Process(target=write, args=(shards, options, parts, part, barrier)).start()
    barrier.wait()
    started = time.perf_counter()
    barrier.wait()
    with open(log, "a") as file:
        print(time.perf_counter() - started, file=file)
