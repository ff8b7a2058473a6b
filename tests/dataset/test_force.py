"""--force, and datasets that differ under one fingerprint."""

import json
import shutil
from pathlib import Path

import pytest

import tfr
from tests.dataset.faulty import faulty_reader
from tests.dataset.states import restore, states_of
from tests.support.job import (
    SHAPES,
    clean,
    flags,
    job,
    published,
    remote,
    run,
    sent,
    shard,
    shards_written,
    stamps,
    stop_after,
    unpublished,
    writes,
)
from tests.support.run import cli, snapshot


def wrong_run(cloud=None, **options):
    with faulty_reader():
        run(cloud, **options)
    assert (remote(cloud) if cloud else published(snapshot())) != published(clean())


@pytest.mark.parametrize("shape", ["plain", "shuffle", "tfds"])
@pytest.mark.parametrize("delete", [False, True])
def test_force_corrects_the_folder_and_the_bucket(cloud, shape, delete):
    job(**SHAPES[shape])
    wrong_run(cloud)
    assert run(cloud).status == "unchanged"
    assert run(cloud, force=True, delete_after_upload=delete).status == "written"
    assert (remote(cloud), snapshot()) == (published(clean()), unpublished(clean()) if delete else clean())
    assert run(cloud, delete_after_upload=delete).status == "unchanged"


def test_force_removes_stale_shards_and_rejects(cloud, monkeypatch):
    monkeypatch.setattr("tfr.pipeline.replace.fingerprint", lambda *_: "0" * 32)
    job()
    run(cloud)
    job(5)
    run(cloud, force=True)
    assert (remote(cloud), snapshot()) == (clean(), clean())


def test_force_on_a_fresh_machine_sends_only_what_differs(cloud):
    job()
    run(cloud)
    shutil.rmtree("out")
    cloud.proxy.log.clear()
    result = json.loads(cli(*flags(cloud, force=True, json=True)).stdout)
    assert (result["status"], sent(cloud), snapshot()) == ("written", [], clean())
    assert remote(cloud) == published(clean())


def test_force_does_not_imply_overwrite(cloud):
    job(word="old")
    run(cloud)
    job()
    with pytest.raises(tfr.TfrError, match="--overwrite"):
        run(cloud, force=True)


@pytest.mark.parametrize("delete", [False, True])
@pytest.mark.parametrize("was_forced", [False, True])
def test_force_keeps_no_shard_of_a_stopped_run(cloud, delete, was_forced):
    job()
    with faulty_reader():
        stop_after(shard(5), cloud, delete_after_upload=delete, force=was_forced)
    with shards_written() as written:
        run(cloud, force=True, delete_after_upload=delete)
    assert (len(written), remote(cloud)) == (12, published(clean()))


@pytest.mark.parametrize("delete", [False, True])
def test_a_plain_run_resumes_a_stopped_forced_one(cloud, delete):
    job()
    wrong_run(cloud)
    stop_after(shard(5), cloud, force=True, delete_after_upload=delete)
    with pytest.raises(tfr.InputError, match=r"forced run .* did not finish"):
        run(cloud, only_upload=True)
    assert run(dry_run=True).status == "planned"
    with shards_written() as written:
        assert run(cloud, delete_after_upload=delete).status == "written"
    assert (shard(5) in written, shard(6) in written) == (False, True)
    assert (remote(cloud), snapshot()) == (published(clean()), unpublished(clean()) if delete else clean())


def test_every_state_of_a_forced_run_ends_corrected(monkeypatch):
    job(30)
    wrong_run()
    states, expected = states_of(lambda: run(force=True), monkeypatch), clean()
    begun = [".data.work/forced" in state for state in states].index(True)
    assert not any("tfrecord" in path for state in states[: begun + 1] for path in state if ".work" in path)
    for state in states[begun:]:
        restore(state)
        run()
        assert snapshot() == expected, sorted(state)


def test_a_forced_dry_run_plans_and_changes_nothing(cloud):
    job()
    run(cloud)
    stop_after(shard(1, 6), batch_size=20)
    before = stamps()
    cloud.proxy.log.clear()
    result = run(cloud, force=True, dry_run=True)
    assert (result.status, result.shards, stamps()) == ("planned", 12, before)
    probes = [(request.kind, request.name.endswith(".probe"), request.status) for request in writes(cloud)]
    assert probes == [("upload", True, 412), ("delete", True, 404)]


def test_force_with_only_upload_is_a_usage_error():
    assert "--only-upload converts nothing" in cli(job(), "--force", "--only-upload", code=2).stderr


@pytest.mark.parametrize("delete", [False, True])
@pytest.mark.parametrize("corrected", ["folder", "bucket"])
def test_a_plain_run_corrects_whichever_copy_is_wrong(cloud, corrected, delete):
    job()
    wrong_run(cloud)
    wrong = snapshot()
    run(cloud if corrected == "bucket" else None, force=True)
    if corrected == "bucket":
        restore(wrong)
    before = stamps()
    assert (run(cloud, dry_run=True).status, stamps()) == ("planned", before)
    result = run(cloud, delete_after_upload=delete)
    assert result.status == "written"
    assert any("same fingerprint but differ" in note for note in result.notes)
    assert (remote(cloud), snapshot()) == (published(clean()), unpublished(clean()) if delete else clean())


def test_only_upload_needs_overwrite_to_send_a_copy_that_differs(cloud):
    job()
    wrong_run(cloud)
    wrong = remote(cloud)
    run(force=True)
    with pytest.raises(tfr.TfrError, match=r"same fingerprint but differ.*--overwrite"):
        run(cloud, only_upload=True, delete_after_upload=True)
    assert (remote(cloud), snapshot()) == (wrong, clean())
    assert run(cloud, only_upload=True, overwrite=True).status == "written"
    assert remote(cloud) == published(clean())


def test_a_repaired_folder_with_different_shards_is_uploaded(cloud):
    job()
    wrong_run(cloud)
    Path("out", shard(3)).unlink()
    run(cloud)
    assert (remote(cloud), snapshot()) == (published(clean()), clean())


def test_a_stopped_runs_wrong_shards_do_not_replace_a_corrected_bucket(cloud):
    job()
    run(cloud)
    shutil.rmtree("out")
    with faulty_reader(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfr.dataset.resume_log.RULES", 1)
        stop_after(shard(5))
    cloud.proxy.log.clear()
    run(cloud)
    assert (snapshot(), writes(cloud)) == (clean(), [])
