"""--only-upload, for tfr's shards and for another tool's."""

import shutil
from pathlib import Path

import pytest

import tfr
from tests.support.cloud import each_cloud
from tests.support.job import MANIFEST, job, published, remote, run, shard, stamps, stop_after, unpublished
from tests.support.run import snapshot
from tfr.dataset.find import find_dataset
from tfr.dataset.manifest import parse_manifest


@each_cloud
def test_our_dataset_is_sent_without_its_input(cloud):
    job()
    converted = run()
    Path("input.csv").unlink()
    before = stamps()
    result = run(cloud, only_upload=True)
    assert (result.status, result.uploaded, result.fingerprint) == ("written", 12, converted.fingerprint)
    assert (remote(cloud), stamps()) == (published(snapshot()), before)
    files = snapshot()
    assert run(cloud, only_upload=True, delete_after_upload=True).status == "unchanged"
    assert snapshot() == unpublished(files)


def test_a_damaged_unfinished_or_missing_dataset_is_refused(cloud):
    job()
    run()
    Path("out", shard(3)).write_bytes(b"damaged")
    with pytest.raises(tfr.TfrError, match=f"{shard(3)} is missing or differs"):
        run(cloud, only_upload=True)
    shutil.rmtree("out")
    with pytest.raises(tfr.TfrError, match="holds no TFRecord or ArrayRecord shards"):
        run(cloud, only_upload=True)
    stop_after(shard(5))
    with pytest.raises(tfr.TfrError, match="did not finish"):
        run(cloud, only_upload=True)
    assert remote(cloud) == {}


def write_with_tensorflow(names, compression="GZIP"):
    import tensorflow as tf

    Path("out").mkdir(exist_ok=True)
    for name in names:
        with tf.io.TFRecordWriter(f"out/{name}", compression) as writer:
            for number in range(50):
                example = tf.train.Example()
                example.features.feature["id"].bytes_list.value.append(f"{name} {number}".encode())
                writer.write(example.SerializeToString())


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB", ""])
def test_another_tools_shards_are_sent_with_a_manifest(cloud, monkeypatch, compression):
    job()
    if compression == "GZIP":  # a pool, with TensorFlow in its parent
        monkeypatch.setattr("tfr.execution.local.BYTES_PER_WORKER", 1)
    write_with_tensorflow([f"part-{number}.tfrecord" for number in range(3)], compression)
    shards = snapshot()
    for name in ("_SUCCESS", "README.md"):
        Path("out", name).write_text("mine")
    before = stamps()
    assert run(cloud, only_upload=True).rows == tfr.verify(f"{cloud.url}/set").rows == 150
    assert {name: data for name, data in remote(cloud).items() if name != MANIFEST} == shards
    assert stamps() == before
    assert run(cloud, only_upload=True, delete_after_upload=True).status == "unchanged"
    assert sorted(snapshot()) == ["README.md", "_SUCCESS"]


def test_another_tools_truncated_or_incomplete_shards_are_refused(cloud):
    job()
    write_with_tensorflow([shard(0, 3), shard(2, 3)])
    with pytest.raises(tfr.TfrError, match=f"{shard(1, 3)} is missing"):
        run(cloud, only_upload=True)
    Path("out", shard(1, 3)).write_bytes(Path("out", shard(0, 3)).read_bytes()[:-4])
    with pytest.raises(tfr.TfrError, match=shard(1, 3)):
        run(cloud, only_upload=True)
    assert remote(cloud) == {}


@pytest.mark.parametrize(("second", "splits"), [("test", {"train": 50, "test": 50}), ("more", {})])
def test_splits_in_names_are_published(cloud, second, splits):
    job()
    write_with_tensorflow([f"ds-{split}.tfrecord-00000-of-00001.gz" for split in ("train", second)])
    run(cloud, only_upload=True)
    assert parse_manifest(remote(cloud)[MANIFEST], MANIFEST).splits == splits
    assert set(find_dataset("out/*").splits) == set(splits)


@pytest.mark.parametrize("names", [["a_0-of-2.tfrecord"], ["a-0-of-2.tfrecord", "a-5-of-2.tfrecord"]])
def test_a_gap_that_readers_see_is_refused(cloud, names):
    job()
    write_with_tensorflow(names)
    with pytest.raises(tfr.TfrError, match=r"a.1-of-2.tfrecord is missing"):
        run(cloud, only_upload=True)
