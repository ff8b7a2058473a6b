"""A dataset with older `rules` is converted again, and compared."""

import gzip
import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

import tfr
from tests.dataset.faulty import faulty_reader
from tests.dataset.states import restore
from tests.support.days import append, daily, day
from tests.support.job import (
    MANIFEST,
    clean,
    job,
    published,
    remote,
    run,
    shard,
    shards_written,
    stamps,
    writes,
)
from tests.support.run import manifest, snapshot
from tfr.checksum import Sum


def earlier_release(cloud=None, wrong=False):
    """Leave a dataset as version 1 had it, with a shard from another compressor. Return its files."""
    job(30)
    with faulty_reader() if wrong else nullcontext():
        run()
    old, files = manifest(), {path: content for path, content in snapshot().items() if "tfrecord" in path}
    files[shard(1, 3)] = gzip.compress(gzip.decompress(files[shard(1, 3)]), 9)
    old["shards"][1]["bytes"], old["shards"][1]["crc32c"] = Sum([files[shard(1, 3)]]).pair
    del old["rules"], old["growth"]
    files[MANIFEST] = json.dumps(old | {"format_version": 1, "extras": []}).encode()
    restore(files)
    if cloud:
        for path, content in files.items():
            cloud.put(f"set/{path}", content)
    return files


def shards(files):
    return {path: content for path, content in files.items() if "tfrecord" in path}


@pytest.mark.parametrize("where", ["folder", "both", "bucket"])
def test_equal_records_are_unchanged_and_are_compared_only_once(cloud, where):
    cloud = None if where == "folder" else cloud
    old = earlier_release(cloud)
    if where == "bucket":
        shutil.rmtree("out")
    assert "a real run converts it again" in run(cloud, dry_run=True).notes[0]
    assert (run(cloud).status, run(cloud).uploaded) == ("unchanged", 0)
    for files in ([remote(cloud)] if cloud else []) + [snapshot()] * (where != "bucket"):
        assert (shards(files), json.loads(files[MANIFEST])["rules"]) == (shards(old), 2)
        assert files["data.bad-rows.jsonl"] == clean()["data.bad-rows.jsonl"]
    if cloud:
        assert {request.name for request in cloud.proxy.requests("download", name="tfrecord")} == {
            f"set/{shard(1, 3)}"
        }
    assert run(cloud).notes == ()


def test_other_records_replace_a_local_dataset():
    earlier_release(wrong=True)
    assert (run().status, snapshot()) == ("written", clean())


@pytest.mark.parametrize("delete", [False, True])
def test_other_records_need_overwrite_at_a_destination(cloud, delete):
    old = earlier_release(cloud, wrong=True)
    with pytest.raises(tfr.StorageError, match=r"gives other records for the same input.*--overwrite"):
        run(cloud, delete_after_upload=delete)
    assert (remote(cloud), snapshot(), writes(cloud)) == (old, old, [])
    assert run(cloud, overwrite=True, delete_after_upload=delete).status == "written"
    assert remote(cloud) == published(clean())


@pytest.mark.parametrize("rule", [("lock", "retention"), ("lock", "create only"), ("read_only", True)])
def test_equal_records_are_unchanged_where_the_manifest_has_to_stay(cloud, rule):
    old = earlier_release(cloud)
    setattr(cloud.proxy, *rule)
    for dry_run in (True, False, False):
        assert (run(cloud, dry_run=dry_run).status, remote(cloud)) == ("unchanged", old)


def test_a_grown_dataset_is_never_converted_again():
    daily()
    append(day(1))
    Path("out", MANIFEST).write_text(json.dumps(manifest() | {"rules": 1}))
    before = stamps()
    with shards_written() as written:
        assert (append().status, written, stamps()) == ("unchanged", [], before)
