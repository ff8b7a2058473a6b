"""Write one Arrow table in each input format, with that format's usual writer."""

import csv
import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

# The way to write -> its `file_type`.
FORMATS = {
    "csv": "csv",
    "jsonl": "jsonl",
    "jsonl.gz": "jsonl",
    "parquet": "parquet",
    "arrow": "arrow",
    "arrows": "arrow",
    "tfrecord": "tfrecord",
    "tfrecord.gz": "tfrecord",
    "array_record": "tfrecord",
}


def write_table(stem, kind, table, rows_at_once=None):
    """Write `stem.kind`, and return that path."""
    path = f"{stem}.{kind}"
    if kind == "parquet":
        pq.write_table(table, path, row_group_size=rows_at_once)
    elif kind.startswith("arrow"):
        with (pa.ipc.new_file if kind == "arrow" else pa.ipc.new_stream)(path, table.schema) as writer:
            writer.write_table(table, rows_at_once)
    elif kind.startswith("tfrecord"):
        write_records(path, map(example, table.to_pylist()), "GZIP" if kind.endswith(".gz") else "")
    elif kind == "array_record":
        write_array_record(path, map(example, table.to_pylist()), f"group_size:{rows_at_once or 1}")
    elif kind.startswith("jsonl"):
        text = "".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist()).encode()
        Path(path).write_bytes(gzip.compress(text, mtime=0) if kind.endswith(".gz") else text)
    else:
        with open(path, "w", newline="") as file:
            rows = (
                [json.dumps(v) if isinstance(v, list) else v for v in row.values()]
                for row in table.to_pylist()
            )
            csv.writer(file).writerows([table.column_names, *rows])
    return path


def write_records(path, records, compression=""):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)


def read_records(paths, compression="GZIP"):
    import tensorflow as tf

    return [record.numpy() for record in tf.data.TFRecordDataset(list(map(str, paths)), compression)]


def write_array_record(path, records, options="group_size:1"):
    from array_record.python.array_record_module import ArrayRecordWriter

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    writer = ArrayRecordWriter(str(path), options)
    for record in records:
        writer.write(record)
    writer.close()
    return Path(path)


def read_array_records(paths):
    from array_record.python.array_record_module import ArrayRecordReader

    return [record for path in paths for record in ArrayRecordReader(str(path)).read_all()]


def example(row):
    import tensorflow as tf

    made = tf.train.Example()
    for name, value in row.items():
        if value is not None:
            values = [
                v.encode() if isinstance(v, str) else v
                for v in (value if isinstance(value, list) else [value])
            ]
            kind = {bytes: "bytes_list", float: "float_list"}.get(type(next(iter(values), 0)), "int64_list")
            getattr(made.features.feature[name], kind).value.extend(values)
    return made.SerializeToString(deterministic=True)
