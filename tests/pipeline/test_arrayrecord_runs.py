"""A run writes the same records to ArrayRecord as to TFRecord. Google's library reads them here."""

import resource
import subprocess
import sys
from pathlib import Path

import pytest

import tfr
from tests.support.corpus import on_disk
from tests.support.days import GROUPED, append, daily, day, good_ids, ids
from tests.support.job import clean, flags, job, killed, published, remote, run, sent, shards_written
from tests.support.run import cli, manifest, metadata, snapshot
from tests.support.shards import sequence
from tests.support.tables import read_array_records, read_records, write_records
from tests.support.words import spelled, words
from tfr.execution import local

SPLITS = {"splits": {"fractions": {"train": 0.8, "test": 0.2}}}


def records(folder):
    """By shard."""
    listed = manifest(folder)
    read = read_array_records if listed.get("format") == "arrayrecord" else read_records
    return [(shard["split"], read([Path(folder, shard["path"])])) for shard in listed["shards"]]


def assert_both_hold_the_same(**options):
    tfr.convert("m.json", only_convert=True, to_path="plain")
    tfr.convert("m.json", only_convert=True, format="arrayrecord", **options)
    assert records("out") == records("plain") != []
    assert tfr.verify("out")


@pytest.mark.parametrize(
    "keys",
    [{}, {"shuffle": True}, {"top": SPLITS}, {"shuffle": True, "top": SPLITS, "num_shards": 1}],
    ids=str,
)
def test_the_records_are_those_of_tfrecord_for_any_pool(keys, monkeypatch):
    monkeypatch.setattr(local, "BYTES_PER_WORKER", 1)
    metadata(from_path=on_disk(), **keys)
    assert_both_hold_the_same(max_pool_size=3)
    tfr.convert("m.json", only_convert=True, format="arrayrecord", to_path="alone", max_pool_size=1)
    assert snapshot("alone") == snapshot("out")


@pytest.mark.parametrize("pack", ["concat", "whole"])
def test_packed_records_too(pack):
    content = "".join(spelled(range(5, 6 + n % 11)) + "\n" for n in range(300))
    metadata(content, [words(length=16, pack=pack)], num_shards=3)
    assert_both_hold_the_same()


def test_names_and_compressions():
    metadata("".join(f"a,{n}\n" for n in range(50)), top=SPLITS, num_shards=1, format="arrayrecord")
    for given, stored in [(None, "ZSTD"), ("zstd", "ZSTD"), ("none", "uncompressed")]:
        tfr.convert("m.json", only_convert=True, compression_type=given)
        names = [f"data-{split}.array_record-00000-of-00001" for split in ("test", "train")]
        assert sorted(snapshot()) == [*names, "data.manifest.json"]
        Path("out/data.manifest.json").unlink()
        assert f"{stored} ArrayRecord" in cli("inspect", "out").stdout
        for name in names:
            Path("out", name).unlink()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--format arrayrecord -c gzip", "ArrayRecord has no compression GZIP. Pass `-c ZSTD` or `-c NONE`"),
        ("--format arrayrecord -c zlib", "ArrayRecord has no compression ZLIB"),
        ("-c zstd", "or use --format arrayrecord"),
        ("--format parquet", "'arrayrecord', 'tfrecord'"),
    ],
)
def test_what_a_container_lacks_is_refused(flags, message):
    assert message in cli(metadata("a,1\n"), "--only-convert", *flags.split(), code=2).stderr
    assert not Path("out").exists()


def test_shards_have_the_size_that_was_asked_for():
    metadata("".join(f"{n * 7919 % 10007:0200},{n}\n" for n in range(60_000)), format="arrayrecord")
    tfr.convert("m.json", only_convert=True, shard_size="2MB")
    *whole, _ = [shard["bytes"] for shard in manifest()["shards"]]
    assert len(whole) > 1
    assert all(1.8e6 < size < 2.2e6 for size in whole), whole


def test_converting_there_and_back_changes_no_byte_of_a_record():
    given = [sequence({"id": n}, {"steps": [n, [n, n]]}) for n in range(500)]
    write_records("data.tfrecord", given)
    cli("data.tfrecord", "-o", "there", "--format", "arrayrecord", "--num-shards", 3)
    cli("there", "-o", "back")
    assert read_array_records(sorted(Path("there").glob("*.array_record-*"))) == given
    assert read_records(sorted(Path("back").glob("*.gz"))) == given


def test_an_append_adds_shards_and_keeps_the_container(cloud):
    daily(top=GROUPED, format="arrayrecord")
    for number in range(3):
        append(day(number), cloud=cloud)
    assert ids(f"{cloud.url}/set") == good_ids(0, 1, 2)
    assert tfr.verify(f"{cloud.url}/set")
    before = remote(cloud)
    with pytest.raises(tfr.TfrError, match="format"):
        append(day(3), cloud=cloud, format="tfrecord")
    assert remote(cloud) == before


def test_a_killed_run_resumes(cloud):
    job(format="arrayrecord", shuffle=True)
    expected = clean()
    killed(cloud, flags(cloud), "upload", "array_record", 5, pool="fork")
    arrived = remote(cloud)
    cloud.proxy.log.clear()
    with shards_written() as written:
        run(cloud)
    assert (snapshot(), remote(cloud)) == (expected, published(expected))
    assert arrived.keys().isdisjoint([*written, *sent(cloud)])


def test_another_container_replaces_every_shard():
    job()
    run()
    run(format="arrayrecord")
    assert [name for name in snapshot() if "tfrecord" in name] == []
    run()
    assert snapshot() == clean()


def test_a_full_disk_is_named_and_publishes_nothing():
    metadata("".join(f"{n:0200},{n}\n" for n in range(5000)), num_shards=1, format="arrayrecord")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))  # noqa: E731
    assert "File too large" in cli("m.json", "--only-convert", "-c", "none", code=1, preexec_fn=limit).stderr
    assert not list(Path("out").glob("data.*"))


@pytest.mark.parametrize("command", ["m.json --only-convert -o new", "cat out", "out -o new"])
def test_without_the_extra_it_says_what_to_install(command):
    job(format="arrayrecord")
    run()
    script = """
import sys
class Absent:
    def find_spec(name, *_):
        if name == "array_record":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent)
from tfr.cli.main import run
run()
"""
    done = subprocess.run([sys.executable, "-c", script, *command.split()], capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert 'pip install ".[arrayrecord]"' in done.stderr
