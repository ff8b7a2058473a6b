"""Run tfr as a user does, and judge its shards with TensorFlow."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
TFR = [sys.executable, "-m", "tfr"]


def cli(*arguments, code=0, **options):
    done = subprocess.run([*TFR, *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr or "-v" in arguments, done.stderr
    assert done.returncode == code, done.stderr
    return done


def metadata(content=None, columns="t:str y:int", *, file="input.csv", name="data", top=None, **convert):
    """Write an input file and m.json in the working directory, and return "m.json"."""
    if content is not None:
        Path(file).write_bytes(content.encode() if isinstance(content, str) else content)
    if isinstance(columns, str):
        columns = [dict(zip(("name", "feature_type"), c.split(":"), strict=True)) for c in columns.split()]
    convert = {"from_path": file, "to_path": "out"} | convert
    Path("m.json").write_text(
        json.dumps({"name": name, "convert": convert, "columns": columns} | (top or {}))
    )
    return "m.json"


def manifest(folder="out", name="data"):
    return json.loads(Path(folder, f"{name}.manifest.json").read_text())


def rejects(folder="out", name="data"):
    path = Path(folder, f"{name}.rejects.jsonl")
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


def read_shards(paths, compression="GZIP"):
    """Each record as a dict. A list of one value is given as that value, and bytes as text."""
    import tensorflow as tf

    rows = []
    for path in paths:
        for record in tf.compat.v1.io.tf_record_iterator(str(path), compression.replace("NONE", "")):
            row = {}
            for name, feature in tf.train.Example.FromString(record).features.feature.items():
                values = getattr(feature, feature.WhichOneof("kind")).value
                values = [v.decode(errors="surrogateescape") if isinstance(v, bytes) else v for v in values]
                row[name] = values[0] if len(values) == 1 else values
            rows.append(row)
    return rows


def read_rows(folder="out", name="data", split=None):
    listed = manifest(folder, name)
    paths = [Path(folder, shard["path"]) for shard in listed["shards"] if split in (None, shard["split"])]
    return read_shards(paths, listed["compression"])


def snapshot(folder="out"):
    """Every file below a folder, hidden ones too: relative path -> content."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def convert(content=None, columns="t:str y:int", *, options=None, **keys):
    """Convert in this process, and return the records."""
    import tfr

    tfr.convert(metadata(content, columns, **keys), only_convert=True, **(options or {}))
    return read_rows()


def bad_lines(folder="out"):
    return [reject["line"] for reject in rejects(folder)]
