"""Whole runs against a bucket: overlap, back-pressure, faults and refusals."""

import asyncio
import json
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tfr
from tests.support.cloud import each_cloud
from tests.support.job import (
    MANIFEST,
    PATIENCE,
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
    unpublished,
    writes,
)
from tests.support.run import cli, metadata, snapshot
from tfr.dataset import uploads


@pytest.mark.parametrize("shape", SHAPES)
@each_cloud
def test_an_upload_finishes_before_the_last_shard_is_converted(cloud, shape):
    job(**SHAPES[shape])
    arrived, written_by_then = threading.Event(), []

    def wait_for_an_upload():
        assert arrived.wait(PATIENCE)
        written_by_then.append(len(written))

    def listener(event):
        on("Uploaded", arrived.set)(event)
        # The second report comes after the first one's shards were queued.
        if len(written) > 2:
            on("Converted", wait_for_an_upload)(event)

    with shards_written() as written:
        result = run(cloud, on_event=listener)
    assert written_by_then[0] < result.shards == result.uploaded
    assert [request.name for request in cloud.proxy.requests("upload")][-1] == f"set/{MANIFEST}"
    assert remote(cloud) == published(snapshot()) == published(clean())


@pytest.mark.parametrize("workers", [1, 2])
def test_slow_uploads_hold_conversion_back_and_bound_the_disk(cloud, monkeypatch, workers):
    job(800)
    expected = clean()
    monkeypatch.setattr("tfr.execution.local.BYTES_PER_WORKER", 1)
    room = uploads.CONSUMERS + uploads.BACKLOG
    full, on_disk = threading.Event(), []

    def block(request):
        if request.kind == "upload" and "tfrecord" in request.name:
            assert full.wait(PATIENCE)
            on_disk.append(sum("tfrecord" in name for name in os.listdir("out/.data.work/files")))

    converted = []

    def count():
        converted.append(None)
        if len(converted) > room:
            full.set()

    cloud.proxy.before = block
    run(cloud, delete_after_upload=True, max_pool_size=workers, on_event=on("Converted", count))
    # Each worker may have one chunk of two shards reported, and the next one written.
    assert room < max(on_disk) <= room + workers * 4
    assert (remote(cloud), snapshot()) == (published(expected), unpublished(expected))


@pytest.mark.parametrize("fault", [429, 500, 503, "reset", "lost_reply"])
@each_cloud
def test_a_run_survives_a_fault_in_every_other_request(cloud, fault):
    cloud.proxy.page_size = 2
    tried = set()

    def fail_each_first_try(request):
        key = (request.method, request.target, request.name)
        request.fault = None if key in tried else fault
        tried.symmetric_difference_update([key])

    cloud.proxy.before = fail_each_first_try
    for word, rows in [("old", 60), ("new", 50)]:
        job(rows, word)
        assert run(cloud, overwrite=True).status == "written"
        assert remote(cloud) == published(clean())
    assert run(cloud).status == "unchanged"
    failed = {request.kind for request in cloud.proxy.log if request.fault}
    assert failed >= {"list", "stat", "download", "upload", "delete"}
    assert ("create_bucket" in failed) == cloud.url.startswith("gs:")
    assert any({"pageToken", "continuation-token"} & {*request.query} for request in cloud.proxy.log)


@pytest.mark.parametrize("fault", ["corrupt", "corrupt_unnoticed"])
@each_cloud
def test_a_corrupted_body_is_sent_again(cloud, fault):
    job()
    for name in (shard(4), MANIFEST, "journal"):
        cloud.proxy.fail(fault, kind="upload", name=name)
    run(cloud, delete_after_upload=True)
    assert sent(cloud).count(shard(4)) == 2
    assert remote(cloud) == published(clean())


def test_a_large_shard_survives_a_lost_resumable_upload(cloud):
    pick = random.Random(0)
    metadata("".join(f"{pick.randbytes(50_000).hex()},1\n" for _ in range(90)), compression_type="NONE")
    cloud.proxy.fail(503, None, "lost_session", "lost_reply", kind="chunk")
    run(cloud, max_pool_size=1)
    assert len(cloud.proxy.requests("start")) == 2
    assert remote(cloud) == snapshot()


@pytest.mark.parametrize("status", [401, 403])
@each_cloud
def test_a_failed_upload_names_and_keeps_the_shard(cloud, status):
    job()
    cloud.proxy.fail(status, kind="upload", name=shard(4), forever=True)
    done = cli(*flags(cloud, json=True, delete_after_upload=True), code=1)
    result, kept = json.loads(done.stdout), f"out/.data.work/files/{shard(4)}"
    assert (result["status"], done.stderr) == ("failed", f"Error: {result['error']}\n")
    assert f"HTTP {status}" in result["error"]
    assert kept in result["error"]
    assert Path(kept).read_bytes() == clean()[shard(4)]
    cloud.proxy.hang_up()
    cloud.proxy.heal()
    with shards_written() as written:
        run(cloud, delete_after_upload=True)
    assert shard(4) not in written
    assert remote(cloud) == published(clean())


@pytest.mark.parametrize(
    "trouble", ["no credentials", "no such file", "401", "403", "read only", "requester pays", "no bucket"]
)
@pytest.mark.parametrize("shape", ["plain", "shuffle"])
def test_an_unusable_destination_fails_before_any_conversion(cloud, monkeypatch, trouble, shape):
    job(**SHAPES[shape])
    proxy, events = cloud.proxy, []
    if trouble == "no credentials":
        monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    if trouble != "no bucket":
        cloud.create()
    proxy.token = "secret" if trouble == "401" else None
    proxy.forbidden = {cloud.bucket} if trouble == "403" else set()
    proxy.read_only, proxy.requester_pays = trouble == "read only", trouble == "requester pays"
    proxy.objects_only = trouble == "no bucket"
    file = "missing.json" if trouble == "no such file" else None
    with pytest.raises(tfr.TfrError, match=r"-g .*--only-convert"):
        run(cloud, google_application_credentials=file, on_event=events.append)
    assert {getattr(event, "stage", "scan") for event in events} <= {"scan"}
    assert not Path("out").exists()


def test_the_check_before_a_shuffle_leaves_nothing_on_a_plain_emulator(cloud, emulator_port, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{emulator_port}")
    job(5, shuffle=True, compression_type="NONE")
    run(cloud)
    assert remote(cloud) == clean()


def test_a_bucket_named_after_the_dataset_is_created_but_a_strangers_is_not_used(cloud):
    job(name=cloud.bucket)
    assert tfr.convert("m.json").manifest == f"{cloud.url}/{cloud.bucket}.manifest.json"
    assert cloud.objects() == published(snapshot())
    cloud.proxy.foreign.add(cloud.bucket)
    cloud.proxy.log.clear()
    job(word="secret", name=cloud.bucket)
    assert "may be someone else's" in cli("m.json", "--overwrite", code=1).stderr
    assert writes(cloud) == []


def test_object_permissions_and_a_billing_project_are_enough(cloud):
    cloud.create()
    cloud.proxy.objects_only = cloud.proxy.requester_pays = True
    for rows in (30, 20):
        job(rows, top={"upload": {"billing_project": "payer"}})
        run(cloud, overwrite=True)
    assert remote(cloud) == published(clean())


def test_convert_works_inside_an_event_loop_and_off_the_main_thread(cloud):
    job()

    async def notebook_cell():
        return run(cloud)

    assert asyncio.run(notebook_cell()).uploaded == 12
    with ThreadPoolExecutor() as pool:
        assert pool.submit(run, cloud, overwrite=True, batch_size=60).result().uploaded == 2
    assert remote(cloud) == published(snapshot())
