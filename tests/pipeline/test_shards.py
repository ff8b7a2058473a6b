"""Which rows land in which shard, and that the way work is divided never shows."""

import gzip
from pathlib import Path

import numpy as np
import pytest

import tfr
from tests.support.run import convert, manifest, metadata, read_rows, read_shards, rejects, snapshot
from tests.support.small import small_blocks
from tfr.execution import local


def numbered(start, stop):
    return "".join(f'"row\n{n}",{n}\n' for n in range(start, stop))


def test_shard_k_holds_its_input_rows_across_files_less_rejects():
    Path("a1.csv").write_text("a,0\nbad\nc,2\nbad\n")
    Path("a2.csv").write_text("bad\nbad\ng,6\n")
    convert(from_path="a*.csv", batch_size=3)
    shards = sorted(Path("out").glob("*.tfrecord-*"))
    assert [path.name for path in shards] == [f"data.tfrecord-0000{n}-of-00003.gz" for n in range(3)]
    assert [[row["y"] for row in read_shards([path])] for path in shards] == [[0, 2], [], [6]]
    assert [(r["file"], r["line"]) for r in rejects()] == [
        ("a1.csv", 2),
        ("a1.csv", 4),
        ("a2.csv", 1),
        ("a2.csv", 2),
    ]


@pytest.mark.parametrize(
    ("compression", "suffix"), [("gzip", ".gz"), ("Zlib", ".zlib"), ("NONE", ""), ("", "")]
)
@pytest.mark.parametrize("level", [1, 6])
def test_tensorflow_reads_each_compression(compression, suffix, level):
    assert convert("a,1\n", compression_type=compression, compression_level=level) == [{"t": "a", "y": 1}]
    assert manifest()["shards"][0]["path"] == f"data.tfrecord-00000-of-00001{suffix}"


@pytest.mark.parametrize(
    "keys",
    [{}, {"shuffle": True, "shard_size": "30kB"}, {"top": {"splits": {"fractions": {"a": 0.5, "b": 0.5}}}}],
    ids=["plain", "shuffled", "split"],
)
def test_pool_size_and_chunksize_do_not_change_a_byte(keys, monkeypatch):
    monkeypatch.setattr(local, "BYTES_PER_WORKER", 1)
    monkeypatch.setattr("tfr.inputs.csv.row_index.survey.SCAN_RANGE_BYTES", 50_000)
    Path("b.csv").write_bytes(gzip.compress((numbered(12_000, 20_000) + "bad\n").encode()))
    outputs = []
    for size, chunksize in [(1, 10), (2, 3)]:
        path = metadata(numbered(0, 12_000), file="a.csv", from_path="*.csv", to_path=f"out{size}", **keys)
        tfr.convert(path, only_convert=True, max_pool_size=size, chunksize=chunksize)
        outputs.append(snapshot(f"out{size}"))
    assert outputs[0] == outputs[1]
    assert sorted(row["y"] for row in read_rows("out2")) == list(range(20_000))


@pytest.mark.parametrize("files", [1, 40])
def test_work_is_cut_into_tasks_for_all_workers(files, monkeypatch):
    class Counting(local.Inline):
        workers = 4

        def run(self, function, context, tasks):
            tasks = list(tasks)
            counts[function] = max(counts.get(function, 0), len(tasks))
            return super().run(function, context, tasks)

    counts = {}
    monkeypatch.setattr("tfr.pipeline.conversion.local_executor", lambda *_: Counting())
    for n in range(files):
        Path(f"{n}.csv").write_text(numbered(0, 400 // files))
    with small_blocks(stretch=1000):
        assert len(convert(from_path="*.csv", batch_size=100)) == 400
    assert min(counts.values()) >= 4


def test_small_inputs_start_no_pool():
    assert isinstance(local.local_executor(1_000_000, 8), local.Inline)


def test_cores_follow_the_cgroup_quota(tmp_path):
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert local.usable_cores(tmp_path) == local.usable_cores(tmp_path / "absent")
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert local.usable_cores(tmp_path) == 1


def test_num_shards_is_exact():
    convert(numbered(0, 10), num_shards=4)
    assert [shard["rows"] for shard in manifest()["shards"]] == [2, 3, 2, 3]
    with pytest.raises(tfr.TfrError, match="10 rows, too few for 11"):
        convert(num_shards=11)


@pytest.mark.parametrize("shuffle", [False, True])
def test_shard_size_holds_as_rows_grow(shuffle):
    random = np.random.default_rng(0)
    content = "".join(f"{random.bytes(40 + n // 100).hex()},{n}\n" for n in range(20_000))
    tfr.convert(metadata(content, shard_size="300kB", shuffle=shuffle), only_convert=True)
    *sizes, _ = (shard["bytes"] for shard in manifest()["shards"])
    assert len(sizes) > 8
    assert all(225_000 < size < 375_000 for size in sizes), sizes


def test_many_tiny_default_shards_bring_advice():
    path = metadata("a,1\n" * 100_000)
    assert "--shard-size 100MB" in tfr.convert(path, only_convert=True).notes[0]
    assert not tfr.convert(path, only_convert=True, batch_size=999).notes


@pytest.mark.parametrize(("limit", "passes"), [(1, False), (2, True), ("0.1%", False), ("0.2%", True)])
def test_max_error(limit, passes):
    path = metadata("a,1\n" * 998 + "x,y\n" * 2)
    if passes:
        assert tfr.convert(path, only_convert=True, max_error=limit).rejected == 2
    else:
        with pytest.raises(tfr.InputError, match=r"(?s)--max-error.*input\.csv, line 999, column y"):
            tfr.convert(path, only_convert=True, max_error=limit)
    assert (Path("out/data.manifest.json").exists(), len(rejects())) == (passes, 2)


def test_a_stricter_limit_fails_an_unchanged_dataset():
    convert("a,1\nx,y\n")
    with pytest.raises(tfr.InputError, match="line 2"):
        convert(max_error=0)
