"""After a power cut any file may be short, zeroed or gone. The next run ends as a clean one does."""

import os
import shutil
from pathlib import Path

import pytest

import tfr
from tests.dataset.states import restore, states_of
from tests.support.job import (
    MANIFEST,
    SHAPES,
    clean,
    job,
    published,
    remote,
    run,
    shard,
    shards_written,
    stop_after,
    unpublished,
)
from tests.support.run import ROOT, bad_lines, snapshot

COMMIT, LOG, REJECTS = ".data.work/commit", ".data.work/journal", "data.rejects.jsonl"
DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "last line lost": lambda content: b"".join(content.splitlines(keepends=True)[:-1]),
    "zeroed": lambda content: bytes(len(content)),
    "end zeroed": lambda content: content[:-20] + bytes(20),
    "start zeroed": lambda content: bytes(20) + content[20:],
}
each_damage = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)


def spoil(path, damage):
    file = Path("out", path)
    before = file.read_bytes()
    file.write_bytes(damage(before))
    assert file.read_bytes() != before


def rerun_writes():
    with shards_written() as written:
        run()
    assert snapshot() == clean()
    return written


@pytest.mark.parametrize("damage", [*DAMAGE.values(), lambda content: content.replace(b"57", b"58")])
def test_damaged_rejects_are_made_again(damage):
    job(300, batch_size=50)
    stop_after(shard(3, 6))
    spoil(".data.work/rejects/0", damage)
    assert rerun_writes() == [shard(number, 6) for number in (0, 1, 4, 5)]


@pytest.mark.parametrize(
    ("change", "again"),
    [
        (lambda a, b, c: [a, b, b, c, a], []),
        (lambda a, b, c: [c, a, b], []),
        (lambda a, b, c: [a, bytes(len(b) - 1) + b"\n", c], [2, 3]),
        (lambda a, b, c: [a, bytes(len(b)), c], [2, 3, 4, 5]),
        (lambda a, b, c: [a, b, c, bytes(4096)], []),
        (lambda a, b, c: [a, b.replace(b'"position":2', b'"position":1'), c], [2, 3]),
        (lambda a, b, c: [a, b.replace(b'"rows":10', b'"rows":11'), c], [2, 3]),
        (lambda a, b, c: [a, b.replace(b'"tally":{', b'"tally":{"missing":{"y":1},'), c], [2, 3]),
        (lambda a, b, c: [a, b.rpartition(b',"seal"')[0] + b"}\n", c], [2, 3]),
        (lambda a, b, c: [a, b'{"position":2}\n[]\n\xff\n', b, c], []),
    ],
)
def test_only_sound_lines_of_the_log_count_and_each_once(change, again):
    job()
    stop_after(shard(5))
    header, *lines = Path("out", LOG).read_bytes().splitlines(keepends=True)
    spoil(LOG, lambda _: b"".join([header, *change(*lines)]))
    assert rerun_writes() == [shard(number) for number in [*again, *range(6, 12)]]


def test_lines_that_overlap_count_once():
    job()
    stop_after(shard(5), chunksize=3)
    threes = Path("out", LOG).read_bytes().partition(b"\n")[2]
    shutil.rmtree("out")
    stop_after(shard(5))
    spoil(LOG, lambda log: log + threes)
    assert rerun_writes() == [shard(number) for number in range(6, 12)]


def torn_states(monkeypatch, shape="plain"):
    job(20, "old", **SHAPES[shape])
    run()
    job(33, **SHAPES[shape])
    return [state for state in states_of(run, monkeypatch) if COMMIT in state]


@pytest.mark.parametrize("shape", ["plain", "tfds", "index"])
@pytest.mark.parametrize("kind", ["cut", "zeroed", "gone"])
def test_a_killed_commit_publishes_no_damaged_file(monkeypatch, shape, kind):
    states, expected = torn_states(monkeypatch, shape), clean()
    for state in (states[0], states[len(states) // 2], states[-2], states[-1]):
        for name in expected:
            path = staged if (staged := f".data.work/files/{name}") in state else name
            restore(state)
            Path("out", path).unlink() if kind == "gone" else spoil(path, DAMAGE[kind])
            with shards_written() as written:
                run()
            assert snapshot() == expected, (path, sorted(state))
            assert len(written) <= 2


def test_a_damaged_commit_costs_no_whole_dataset_and_shows_no_part_of_one(cloud, monkeypatch):
    for state in torn_states(monkeypatch)[:-1]:
        restore(state)
        spoil(f".data.work/files/{MANIFEST}", DAMAGE["cut"])
        if MANIFEST in state:
            assert run(cloud, only_upload=True).rows == tfr.verify("out").rows == 19
        else:
            with pytest.raises(tfr.InputError, match="did not finish"):
                run(cloud, only_upload=True)
            assert "unfinished" in str(tfr.verify("out"))


@pytest.mark.parametrize("damage", [*DAMAGE.values(), lambda record: record.replace(b"00001-", b"00002-")])
def test_a_damaged_record_is_not_acted_on(monkeypatch, damage):
    states, expected = torn_states(monkeypatch), clean()
    for state in states:
        restore(state)
        spoil(COMMIT, damage)
        notes = " ".join(run().notes)
        left = {path: state[path] for path in state if "of-00002" in path and MANIFEST not in state}
        assert snapshot() == expected | left
        assert all(path in notes for path in left)


@each_damage
def test_damaged_rejects_are_not_published_after_an_upload(cloud, monkeypatch, damage):
    job(60)
    states = states_of(lambda: run(cloud, delete_after_upload=True), monkeypatch)
    states = [state for state in states if {f".data.work/files/{n}" for n in (MANIFEST, REJECTS)} <= {*state}]
    assert {COMMIT in state for state in states} == {False, True}
    for state in states:
        restore(state)
        spoil(f".data.work/files/{REJECTS}", damage)
        run(cloud, delete_after_upload=True)
        assert (snapshot(), remote(cloud)) == (unpublished(clean()), published(clean()))


@each_damage
@pytest.mark.parametrize("shape", ["plain", "tfds"])
def test_a_damaged_manifest_is_written_again(cloud, damage, shape):
    job(30, **SHAPES[shape])
    run(cloud)
    spoil(MANIFEST, damage)
    assert not any(tfr.verify(path) for path in ("out", "out/*"))
    with pytest.raises(tfr.InputError, match="Run without --only-upload"):
        run(cloud, only_upload=True)
    assert (run(cloud).status, snapshot()) == ("written", clean())
    spoil(MANIFEST, damage)
    run(cloud, delete_after_upload=True)
    assert snapshot() == unpublished(clean())


def test_a_damaged_manifest_gives_no_right_to_other_files():
    job(20)
    run()
    earlier = {path: content for path, content in snapshot().items() if "tfrecord" in path}
    spoil(MANIFEST, DAMAGE["empty"])
    Path("out/features.json").write_text("mine")
    job(30, **SHAPES["tfds"])
    with pytest.raises(tfr.TfrError, match=r"features\.json is not part of"):
        run()
    job(30)
    assert shard(0, 2) in run().notes[-1]
    assert snapshot() == clean() | earlier | {"features.json": b"mine"}


@pytest.mark.parametrize(
    "content",
    [
        '{\n "format_version": 99\n}\n',
        '{\n "format_version": 99,\n "name": "da',
        '{"files": []}',
        "my notes",
        '{\n "format_version": 1,\n "name": "another tool"\n}\n',
    ],
)
def test_a_later_or_foreign_manifest_stays(content):
    job()
    restore({MANIFEST: content.encode()})
    with pytest.raises(tfr.InputError, match=r"Upgrade tfr|not a tfr manifest"):
        run()
    assert snapshot() == {MANIFEST: content.encode()}


@pytest.mark.parametrize("url", [b"\0" * 40, b"out"])
def test_a_damaged_note_of_the_spill_folder_is_ignored(url):
    job()
    restore({".data.work/spill-url": url, "mine.partial": b"mine"})
    run()
    assert snapshot() == clean() | {"mine.partial": b"mine"}


def test_files_without_a_checksum_are_synced_before_the_earlier_dataset_goes(monkeypatch):
    job(word="old")
    run()
    job()
    synced = {}

    def note(descriptor):
        synced[os.fstat(descriptor).st_ino] = tfr.verify("out").ok

    monkeypatch.setattr(os, "fsync", note)
    run()
    assert all(synced[Path("out", name).stat().st_ino] for name in (MANIFEST, REJECTS))


@pytest.mark.parametrize(
    ("stage", "path", "damage", "again"),
    [
        *(("converting", ".data.work/rejects/0", damage, [0, 2, 3]) for damage in DAMAGE.values()),
        ("converting", LOG, lambda log: log + log.partition(b"\n")[2], [2, 3]),
        ("converting", LOG, lambda log: log.replace(b'"position":1', b'"position":2'), [1, 2, 3]),
        ("converting", LOG, lambda log: log.replace(b'"rows":10', b'"rows":11'), [1, 2, 3]),
        ("converting", LOG, lambda log: log.replace(b'"rejected"', b'"rejectee"'), [0, 2, 3]),
        *(("committing", f".data.work/files/{REJECTS}", damage, []) for damage in DAMAGE.values()),
        ("committing", f".data.work/files/{MANIFEST}", DAMAGE["empty"], []),
        ("committing", f".data.work/files/{shard(3, 4)}", DAMAGE["zeroed"], [2, 3]),
        ("committing", shard(0, 4), DAMAGE["cut"], [0, 1]),
        ("committing", COMMIT, DAMAGE["cut"], [0, 1]),
    ],
)
def test_the_first_releases_work_folder_is_checked_too(stage, path, damage, again):
    shutil.copytree(ROOT / "tests/fixtures/v1-stopped", ".", dirs_exist_ok=True)
    Path(stage).rename("out")
    spoil(path, damage)
    with shards_written() as written:
        run()
    assert written == [shard(number, 4) for number in again]
    assert (bad_lines(), tfr.verify("out").ok, tfr.verify("out").rows) == ([8, 33], True, 38)


def test_only_upload_finishes_the_first_releases_killed_commit(cloud):
    shutil.copytree(ROOT / "tests/fixtures/v1-stopped", ".", dirs_exist_ok=True)
    Path("committing").rename("out")
    assert run(cloud, only_upload=True).rows == tfr.verify(f"{cloud.url}/set").rows == 38
