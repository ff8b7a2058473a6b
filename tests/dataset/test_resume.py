"""A run may be killed at any moment: the next one ends as a clean run does, and repeats no work."""

import os
import random
import re
import shutil
from pathlib import Path

import pytest

import tfr
from tests.dataset.states import restore, states_of
from tests.support.cloud import each_cloud
from tests.support.job import (
    SHAPES,
    assert_manifest_is_true,
    clean,
    flags,
    job,
    killed,
    published,
    remote,
    run,
    sent,
    shard,
    shards_written,
    stop_after,
    unpublished,
)
from tests.support.run import snapshot

# How each run differs from a first one that is repeated in the same folder.
POINTS = [
    ("convert", ""),
    ("convert", "earlier pool"),
    ("convert", "shuffle pool"),
    ("convert", "delete earlier"),
    ("spill", "shuffle earlier"),
    ("upload", "pool"),
    ("upload", "fresh"),
    ("upload", "earlier"),
    ("upload", "delete"),
    ("upload", "delete shuffle"),
    ("upload", "delete fresh earlier"),
    ("journal written", "earlier"),
    ("copy", "earlier fresh"),
    ("stale shard removed", "earlier"),
    ("manifest written", "fresh"),
    ("manifest written", "delete earlier"),
    ("journal removed", "shuffle earlier"),
    ("commit", "shuffle"),
    ("commit", "earlier"),
    ("stale file removed", "delete earlier"),
    *(
        (stage, f"{case} {kind}")
        for kind in ("parquet", "jsonl")
        for stage, case in [
            ("convert", "pool"),
            ("spill", "shuffle"),
            ("upload", "delete"),
            ("commit", "earlier"),
        ]
    ),
]


def local_point(stage, pick):
    return {
        "convert": {"at": f"os.rename .*files/{shard(pick.randrange(2, 12))}"},
        "spill": {"at": "open .*[.]spill "},
        "commit": {"at": "os.rename .* out/data[.]tfrecord", "nth": pick.randrange(2, 13)},
        "stale file removed": {"at": "os.remove out/data[.]tfrecord", "nth": pick.randrange(2, 6)},
    }.get(stage, {})


def remote_point(stage, pick, is_replacement):
    """The kind of request, a part of its object's name, and which of those."""
    return {
        "upload": ("upload", ".staged-" if is_replacement else "tfrecord", pick.randrange(1, 13)),
        "journal written": ("upload", "journal", 1),
        "copy": ("copy", "tfrecord", pick.randrange(1, 13)),
        "stale shard removed": ("delete", "tfrecord", pick.randrange(1, 6)),
        "manifest written": ("upload", "manifest", 1),
        "journal removed": ("delete", "journal", 1),
    }.get(stage, (None, "", 0))


def kill(cloud, arguments, stage, pick, pool):
    """Returns the shards that the run had called converted."""
    log = killed(
        cloud,
        [*arguments, "-v"],
        *remote_point(stage, pick, "--overwrite" in arguments),
        pool=pool,
        **local_point(stage, pick),
    )
    return set(re.findall(r"Converted (\S+)", log))


@pytest.mark.parametrize(("stage", "case"), POINTS)
@each_cloud
def test_sigkill_and_rerun(cloud, stage, case):
    options = {"overwrite": "earlier" in case, "delete_after_upload": "delete" in case}
    if "earlier" in case:
        job(60, "old")
        run(cloud)
    job(shuffle="shuffle" in case, kind=next((k for k in ("parquet", "jsonl") if k in case), "csv"))
    expected = clean()

    pick = random.Random(f"{stage} {case}")
    finished = kill(cloud, flags(cloud, **options), stage, pick, "fork" if "pool" in case else None)
    on_disk, arrived = snapshot(), remote(cloud)
    assert_manifest_is_true(on_disk)
    assert_manifest_is_true(arrived)
    for path, content in on_disk.items():
        assert content == expected.get(os.path.basename(path), content) or "tfrecord" not in path
    if "earlier" in case and stage not in ("commit", "stale file removed"):
        assert tfr.verify("out").rows == 57

    if "fresh" in case:
        shutil.rmtree("out")
        finished = set()
    cloud.proxy.log.clear()
    with shards_written() as written:
        result = run(cloud, **options)

    assert remote(cloud) == published(expected)
    if "fresh" in case and result.status == "unchanged":
        assert not Path("out").exists()
    else:
        assert snapshot() == (unpublished(expected) if "delete" in case else expected)
    assert not Path("out/.data.work").exists()
    assert finished.isdisjoint(written)
    assert [name for name in sent(cloud) if name in arrived and arrived[name] in expected.values()] == []


@pytest.mark.parametrize("shape", ["plain", "shuffle", "tfds", "index"])
@pytest.mark.parametrize("then", ["again", "back", "another"])
@pytest.mark.slow
def test_every_state_of_the_folder_recovers(monkeypatch, shape, then):
    versions = {"back": (20, "old"), "again": (33, "new"), "another": (7, "third")}
    job(*versions["back"], **SHAPES[shape])
    run()
    job(*versions["again"], **SHAPES[shape])
    states = states_of(run, monkeypatch)
    assert len(states) > 10
    job(*versions[then], **SHAPES[shape])
    expected = clean()
    for state in states:
        assert_manifest_is_true(state)
        restore(state)
        run()
        assert snapshot() == expected, sorted(state)


@pytest.mark.parametrize("earlier", ["old", "new"])
def test_every_state_after_publishing_recovers_with_delete_after_upload(cloud, monkeypatch, earlier):
    job(20, earlier)
    run()
    job(20)
    expected = clean()
    states = states_of(lambda: run(cloud, delete_after_upload=True), monkeypatch)
    # Start at the last state before publishing in the bucket, which changes nothing in the folder.
    is_ready = [any(re.search("rejects-|[.]journal-", path) for path in state) for state in states]
    for state in states[is_ready.index(True) :]:
        restore(state)
        with shards_written() as written:
            run(cloud, delete_after_upload=True)
        assert (snapshot(), written) == (unpublished(expected), []), sorted(state)


def test_only_upload_never_publishes_what_a_killed_deletion_left(cloud, monkeypatch):
    job(30)
    Path("out").mkdir()
    for number, content in enumerate(v for path, v in clean().items() if "tfrecord" in path):
        Path(f"out/part{number}.tfrecord.gz").write_bytes(content)
    options = {"only_upload": True, "delete_after_upload": True, "overwrite": True}
    states = states_of(lambda: run(cloud, **options), monkeypatch)
    whole = remote(cloud)
    partial = [state for state in states if 0 < sum("part" in path[:4] for path in state) < 3]
    assert partial
    for state in partial:
        restore(state)
        with pytest.raises(
            tfr.TfrError, match="holds no TFRecord or ArrayRecord shards"
        ):  # as after a whole run
            run(cloud, **options)
        assert (remote(cloud), snapshot()) == (whole, {})


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("delete", [False, True])
def test_every_shape_resumes_and_is_then_unchanged(cloud, shape, delete):
    job(**SHAPES[shape])
    expected = clean()
    names = sorted(path for path in expected if re.match("data.*record-", path))
    stop_after(names[len(names) // 2], cloud, delete_after_upload=delete)
    with shards_written() as written:
        result = run(cloud, delete_after_upload=delete, chunksize=3)
    assert names[len(names) // 2] not in written
    assert any(note.startswith("Resumed after") for note in result.notes)
    assert remote(cloud) == published(expected)
    assert snapshot() == (unpublished(expected) if delete else expected)
    assert run(cloud, delete_after_upload=delete).status == "unchanged"


def test_resume_trusts_neither_a_damaged_shard_nor_a_torn_log():
    job()
    stop_after(shard(5))
    Path("out/.data.work/files", shard(2)).write_bytes(b"damaged")
    log = Path("out/.data.work/log")
    log.write_bytes(log.read_bytes()[:-9])
    with shards_written() as written:
        run()
    assert written == [shard(number) for number in range(2, 12)]
    assert snapshot() == clean()


def test_a_failed_run_with_other_input_leaves_no_rejects_for_a_resumed_one():
    job()
    stop_after(shard(5))
    job(word="other", shuffle=True, max_error=0)
    with pytest.raises(tfr.TfrError, match="bad row"):
        run()
    job()
    run()
    assert snapshot() == clean()
