"""Seekable shards, and `tfr.source` on them."""

import gzip
import os
import pickle
import random
import re
import shlex
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tfr
from tests.readers.training.test_batches import DEFAULTS, FEATURES, ROWS
from tests.support.run import cli, manifest, metadata, read_rows, snapshot
from tests.support.shards import flip, ids, publish, write

COUNT = 4000


def convert(folder="out", **options):
    """Rows of many sizes, with one that spans several seek points, and some bad ones."""
    rng = random.Random(0)
    words = [rng.randbytes(rng.randint(1, 5)).hex() for _ in range(500)]
    texts = [" ".join(rng.choices(words, k=50_000 if n == 77 else rng.randint(1, 90))) for n in range(COUNT)]
    content = "".join(f"{text},{n}\n" + "bad,bad\n" * (n % 100 == 0) for n, text in enumerate(texts))
    tfr.convert(metadata(content), to_path=folder, only_convert=True, num_shards=2, **options)
    return [{"t": text, "y": n} for n, text in enumerate(texts)]


def shards(folder):
    return [Path(folder, shard["path"]) for shard in manifest(folder)["shards"]]


@pytest.mark.parametrize("level", [1, 2, 6, 9])
def test_a_seekable_shard_is_one_ordinary_gzip_member(level):
    rows = convert(index=True, compression_level=level)
    convert("plain", compression_level=level)
    assert read_rows() == rows
    for seekable, plain in zip(shards("out"), shards("plain"), strict=True):
        content, member = seekable.read_bytes(), zlib.decompressobj(31)
        records = member.decompress(content)
        assert (member.eof, member.unused_data) == (True, b"")
        assert (
            records
            == subprocess.check_output(["gzip", "-dc", seekable])
            == gzip.decompress(plain.read_bytes())
        )
        assert len(content) <= 1.07 * plain.stat().st_size
        header, first, *points, last = Path(f"out/index/{seekable.name}.idx").read_text().splitlines()
        assert (header, first, int(last.split()[1])) == ("row offset", "0 0", len(content))
        assert len(points) >= 4
        for point in points:
            assert records.endswith(zlib.decompressobj(-15).decompress(content[int(point.split()[1]) :]))


def test_the_bytes_depend_on_neither_the_pool_nor_the_kernel(monkeypatch):
    convert(index=True, max_pool_size=1)
    for folder, setting in {"native": "1", "python": "0"}.items():
        flags = "--only-convert", "--index", "--num-shards", 2, "--max-pool-size", 2
        cli("m.json", "-o", folder, *flags, env=os.environ | {"TFR_NATIVE": setting})
        assert snapshot(folder) == snapshot("out")


@pytest.mark.parametrize(
    "options",
    [
        {"index": True},
        {"index": True, "compression_type": "ZLIB", "compression_level": 6},
        {"index": True, "compression_type": "NONE"},
        {"compression_type": "NONE"},
        {"index": True, "shuffle": True},
    ],
    ids=str,
)
def test_every_row_in_any_order(options):
    convert(**options)
    rows, source = read_rows(), pickle.loads(pickle.dumps(tfr.source("out")))
    order = random.Random(0).sample(range(-COUNT, COUNT), 1000) + list(range(COUNT))
    with ThreadPoolExecutor(2) as pool:
        found = [{"t": row["t"].decode(), "y": row["y"]} for row in pool.map(source.__getitem__, order)]
    assert (len(source), found) == (COUNT, [rows[row] for row in order])
    for row in (COUNT, -COUNT - 1):
        with pytest.raises(IndexError):
            source[row]


def test_a_row_is_as_in_a_batch():
    publish([ROWS[:2], [], ROWS[2:]], FEATURES, compression="NONE")
    (batch,) = tfr.batches("out", 3, defaults=DEFAULTS)
    source = tfr.source("out", defaults=DEFAULTS)
    for row in np.arange(3):
        assert repr(source[row]) == repr({name: array[row] for name, array in batch.items()})


def test_without_an_index_it_names_the_command_that_adds_one():
    write("my data/a.tfrec", ids(5), "GZIP")
    with pytest.raises(tfr.UsageError, match="compressed and has no index") as caught:
        tfr.source("my data")
    cli(*shlex.split(re.search("`tfr (.*?)`", str(caught.value))[1]))
    assert list(tfr.source("indexed")) == ids(5)


@pytest.mark.parametrize("compression", ["GZIP", "NONE"])
def test_damage_raises_and_changes_no_row(compression):
    rows = convert(index=True, compression_type=compression)
    shard = shards("out")[1]
    flip(shard, shard.stat().st_size // 2)
    source, messages = tfr.source("out"), []
    for row in range(0, COUNT, 7):
        try:
            assert source[row] == {"t": rows[row]["t"].encode(), "y": row}
        except tfr.InputError as error:
            messages.append(str(error))
    assert 0 < len(messages) < COUNT / 7 / 4
    assert all(re.search(rf"{shard.name} is \w+ \w+ record", message) for message in messages)


def test_a_wrong_index_or_a_new_version_of_a_shard_is_noticed():
    convert(index=True)
    source, (first, second) = tfr.source("out"), shards("out")
    index = Path(f"out/index/{first.name}.idx")
    index.write_text(index.read_text().replace("\n0 0", "\n1 0"))
    with pytest.raises(tfr.InputError, match="idx is damaged"):
        source[0]
    second.write_bytes(first.read_bytes())
    with pytest.raises(tfr.TfrError, match="changed"):
        source[-1]
