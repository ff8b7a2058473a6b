"""What a second run does, and what it leaves alone."""

import json
import os
import shutil
from pathlib import Path

import pytest

import tfr
from tests.support.job import (
    MANIFEST,
    SHAPES,
    clean,
    flags,
    job,
    on,
    published,
    remote,
    run,
    sent,
    shard,
    shards_written,
    stamps,
    stop_after,
    table,
    writes,
)
from tests.support.run import cli, metadata, snapshot
from tfr.events import Began


@pytest.mark.parametrize("shape", SHAPES)
def test_unchanged_here_and_on_a_fresh_machine(cloud, shape):
    job(**SHAPES[shape])
    first, before = run(cloud), stamps()
    cloud.proxy.log.clear()
    results = [run(), run(cloud)]
    assert stamps() == before
    shutil.rmtree("out")
    with shards_written() as written:
        results.append(run(cloud))
    for result in results:
        assert (result.status, result.uploaded) == ("unchanged", 0)
        assert (result.rows, result.rejected, result.shards) == (115, 5, first.shards)
    assert (written, writes(cloud), Path("out").exists()) == ([], [], False)


def test_the_fingerprint_ignores_what_does_not_shape_the_output(cloud):
    job(batch_size=None)
    first = run().fingerprint
    os.utime("input.csv", (0, 0))
    same = [{"max_pool_size": 1, "chunksize": 7}, {"max_error": 99}, {"seed": 3}, {"batch_size": 1000}]
    assert {run(**options).fingerprint for options in [*same, {"mode": "csv"}]} == {first}
    assert run(cloud).fingerprint == first
    job(batch_size=None, file="moved.csv", to_path="elsewhere")
    assert run().fingerprint == first


def test_the_fingerprint_covers_content_and_settings():
    changes = [
        {},
        {"word": "NEW"},
        {"rows": 119},
        {"name": "other"},
        {"columns": "t:bytes y:int"},
        {"columns": "t:str z:int"},
        {"skip_rows": 1},
        {"null_values": ["bad"]},
        {"batch_size": 11},
        {"batch_size": None, "num_shards": 12},
        {"compression_type": "ZLIB"},
        {"compression_type": "NONE"},
        {"compression_level": 6},
        {"shuffle": True, "seed": 1},
        {"top": {"splits": {"fractions": {"test": 0.3, "train": 0.7}, "seed": 1}}},
        *(keys for keys in SHAPES.values() if keys),
    ]
    found = set()
    for keys in changes:
        job(**keys)
        found.add(run(dry_run=True).fingerprint)
    assert len(found) == len(changes)


def test_the_fingerprint_covers_the_order_of_files_and_the_files_they_name():
    for name in "ab":
        Path(f"{name}.csv").write_text(f"{name}.bin\n")
        Path(f"{name}.bin").write_text(name)
    columns = [{"name": "image", "feature_type": "file", "root": "."}]
    metadata(None, columns, from_path=["a.csv", "b.csv"])
    assert [run().status, run().status] == ["written", "unchanged"]
    metadata(None, columns, from_path=["b.csv", "a.csv"])
    assert run().status == "written"
    Path("a.bin").write_text("A")
    assert run().status == "written"


def test_a_stricter_max_error_fails_an_unchanged_dataset():
    job()
    run()
    with pytest.raises(tfr.TfrError, match="Found 5 bad rows"):
        run(max_error=4)
    assert tfr.verify("out")


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[::-1])])
def test_a_damaged_local_shard_is_repaired(cloud, damage):
    job()
    run(cloud)
    damage(Path("out", shard(3)))
    cloud.proxy.log.clear()
    assert run(cloud).status == "written"
    assert (snapshot(), writes(cloud)) == (clean(), [])


@pytest.mark.parametrize("fresh", [False, True])
def test_only_the_damaged_objects_are_sent_again(cloud, fresh):
    job()
    run(cloud)
    cloud.put(f"set/{shard(3)}", "damaged")
    cloud.delete(f"set/{shard(8)}")
    if fresh:
        shutil.rmtree("out")
    cloud.proxy.log.clear()
    assert run(cloud).uploaded == 2
    assert (len(sent(cloud)), remote(cloud)) == (2, published(clean()))


def test_a_different_dataset_needs_overwrite(cloud):
    job(60, "old")
    run(cloud)
    before = snapshot()
    job()
    with shards_written() as written, pytest.raises(tfr.TfrError, match="--overwrite"):
        run(cloud)
    assert (written, snapshot(), remote(cloud)) == ([], before, published(before))
    run(cloud, overwrite=True)
    assert (snapshot(), remote(cloud)) == (clean(), published(clean()))


def test_a_fingerprint_in_the_destination_keeps_every_version(cloud):
    versions = {}
    for word, status in [("old", "written"), ("new", "written"), ("old", "unchanged")]:
        shutil.rmtree("out", ignore_errors=True)
        job(20, word)
        result = run(cloud, destination=cloud.url + "/v/{fingerprint}")
        assert (result.status, result.manifest) == (status, f"{cloud.url}/v/{result.fingerprint}/{MANIFEST}")
        versions[result.fingerprint] = published(clean())
    assert {version: remote(cloud, f"v/{version}/") for version in versions} == versions


@pytest.mark.parametrize("earlier", ["old", "new"])
def test_delete_after_upload_shows_no_other_versions_rejects(cloud, earlier):
    job()
    run(cloud)
    job(word=earlier)
    run()
    job()
    result = run(cloud, delete_after_upload=True)
    assert result.status == "unchanged"
    assert list(snapshot()) == (["data.rejects.jsonl"] if earlier == "new" else [])


def test_a_second_run_is_refused_while_the_first_holds_the_dataset():
    job()
    refusals = []

    def compete():
        refusals.append(cli(*flags(), code=1).stderr)
        other = json.loads(Path("m.json").read_text()) | {"name": "other"}
        assert tfr.convert(other, only_convert=True).status == "written"

    run(on_event=on(f"Converted {shard(3)}", compete))
    assert refusals == ["Error: Another run is writing 'data' in out. Wait for it, or stop it.\n"]
    assert {path: data for path, data in snapshot().items() if "other" not in path} == clean()


@pytest.mark.parametrize("moment", ["scan", "convert", "end"])
def test_input_that_changes_fails_the_run(cloud, moment):
    job(60, "old")
    run()
    job()

    def change():
        Path("input.csv").write_text(table(word="NEW"))

    def listener(event):
        return isinstance(event, Began) and event.stage == moment and change()

    with pytest.raises(tfr.TfrError, match=r"input\.csv changed"):
        run(cloud, on_event=on(f"Converted {shard(11)}", change) if moment == "end" else listener)
    assert tfr.verify("out").rows == 57
    assert MANIFEST not in remote(cloud)
    run(cloud)
    assert (snapshot(), remote(cloud)) == (clean(), published(clean()))


@pytest.mark.parametrize("shape", ["plain", "shuffle", "shard_size"])
def test_a_dry_run_writes_nothing(cloud, shape):
    job(**SHAPES[shape])
    before = sorted(Path().rglob("*"))
    planned = run(cloud, dry_run=True, delete_after_upload=True, temp_dir="temp")
    assert (planned.status, planned.rows, planned.rejected) == ("planned", 115, 5)
    assert (sorted(Path().rglob("*")), writes(cloud), cloud.exists()) == (before, [], False)
    real = run()
    assert (real.fingerprint, real.rows) == (planned.fingerprint, planned.rows)
    before = stamps()
    for only_upload in (False, True):
        assert run(cloud, dry_run=True, delete_after_upload=True, only_upload=only_upload).status == "planned"
    assert (stamps(), writes(cloud)) == (before, [])


def test_a_dry_run_keeps_a_stopped_runs_work():
    job()
    stop_after(shard(5))
    before = stamps()
    assert run(dry_run=True, shuffle=True).status == "planned"
    assert stamps() == before
