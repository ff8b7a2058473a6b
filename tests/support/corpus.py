"""Input for the tests of scale: several files, one of them compressed, with a few bad rows."""

import gzip
import random
from pathlib import Path

import tfr
from tests.support.run import metadata, snapshot

ROWS, BAD = 6000, 3  # over all files; bad ones included


def files():
    """Name -> content, in natural order."""
    chance = random.Random(0)
    made = {}
    for number, name in enumerate(["part2.csv", "part10.csv.gz", "sub/part1.csv"]):
        rows = range(number * ROWS // 3, (number + 1) * ROWS // 3)
        text = "".join(f'"{chance.randbytes(60).hex()}\n,",{"x" if n % 2000 == 7 else n}\n' for n in rows)
        made[name] = gzip.compress(text.encode(), mtime=0) if name.endswith(".gz") else text.encode()
    return made


def on_disk():
    for name, content in files().items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_bytes(content)
    return "in"


def in_bucket(cloud):
    for name, content in files().items():
        cloud.put(f"in/{name}", content)
    return f"{cloud.url}/in"


def local_run(source, top=None, **convert):
    """The shards and manifest that one process makes. Leaves m.json, for the same job into `out`."""
    path = metadata(from_path=source, to_path="local", top=top, **convert)
    tfr.convert(path, only_convert=True, max_pool_size=1)
    metadata(from_path=source, top=top, **convert)
    return dataset("local")


def dataset(folder="out"):
    """Less the rejects, which name the input by its path."""
    return {path: content for path, content in snapshot(folder).items() if path != "data.rejects.jsonl"}


def uploaded(cloud):
    return {name.removeprefix("out/"): content for name, content in cloud.objects("out/").items()}
