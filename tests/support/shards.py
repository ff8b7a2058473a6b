"""Datasets from TensorFlow's own writer, with or without a manifest."""

import io
import json
from pathlib import Path

import tensorflow as tf
from PIL import Image

from tests.support.run import cli
from tfr.checksum import file_crc
from tfr.dataset.manifest import FORMAT_VERSION, File, Manifest, Shard
from tfr.features import Feature

ID = Feature("id", "int", "int64", ())
SUFFIXES = {"GZIP": ".gz", "ZLIB": ".zlib", "NONE": ""}


def feature(cell):
    values = [v.encode() if isinstance(v, str) else v for v in (cell if isinstance(cell, list) else [cell])]
    kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0]) if values else int]
    return {kind: {"value": values}}


def example(row):
    features = {name: feature(cell) for name, cell in row.items()}
    return tf.train.Example(features={"feature": features}).SerializeToString()


def sequence(context, lists):
    """A SequenceExample. A step that is None has no dtype."""
    steps = {
        name: {"feature": [{} if s is None else feature(s) for s in values]} for name, values in lists.items()
    }
    return (
        example(context) + tf.train.SequenceExample(feature_lists={"feature_list": steps}).SerializeToString()
    )


def write(path, rows, compression="NONE"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression.replace("NONE", "")) as writer:
        for row in rows:
            writer.write(row if isinstance(row, bytes) else example(row))
    return Path(path)


def ids(*bounds):
    return [{"id": n} for n in range(*bounds)]


def publish(shards, features=(ID,), name="data", compression="GZIP", extras=None):
    """Write out/ with a manifest. `shards` is a list of lists of rows, or a dict of those by split."""
    listed, rows = [], []
    for split, tables in (shards if isinstance(shards, dict) else {None: shards}).items():
        for number, table in enumerate(tables):
            stem = f"{name}-{split}" if split else name
            file = f"{stem}.tfrecord-{number:05}-of-{len(tables):05}{SUFFIXES[compression]}"
            path = write(Path("out", file), table, compression)
            listed.append(Shard(file, path.stat().st_size, file_crc(path), split, len(table)))
            rows += table
    for file, content in (extras or {}).items():
        Path("out", file).parent.mkdir(exist_ok=True)
        Path("out", file).write_bytes(content)
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        name=name,
        fingerprint="0",
        compression=compression,
        rows=len(rows),
        rejected=0,
        features=tuple(features),
        missing={f.name: count for f in features if (count := sum(f.name not in row for row in rows))},
        shards=tuple(listed),
        extras=tuple(File(file, len(data), file_crc(f"out/{file}")) for file, data in (extras or {}).items()),
    )
    Path("out", f"{name}.manifest.json").write_bytes(manifest.to_json())
    return [Path("out", shard.path) for shard in listed]


def image(kind, width, height):
    content = io.BytesIO()
    Image.new("RGB", (width, height), "teal").save(content, kind)
    return content.getvalue()


def cut(path, keep):
    path.write_bytes(path.read_bytes()[:keep])


def flip(path, place):
    content = bytearray(path.read_bytes())
    content[place] ^= 0xFF
    path.write_bytes(content)


def cat(*arguments, **options):
    lines = cli("cat", *arguments, encoding="utf-8", **options).stdout.splitlines()
    return [json.loads(line, parse_constant=_refuse) for line in lines]


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
