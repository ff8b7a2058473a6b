"""A power cut may damage any file of the work folder. The next run ends as a clean one does."""

import shutil
from pathlib import Path

import pytest

import tfr
from tests.dataset.states import restore
from tests.support.job import (
    MANIFEST,
    clean,
    job,
    run,
    shard,
    shards_written,
    stop_after,
)
from tests.support.run import snapshot

LOG = ".data.work/log"
DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "last line lost": lambda content: b"".join(content.splitlines(keepends=True)[:-1]),
    "zeroed": lambda content: bytes(len(content)),
    "end zeroed": lambda content: content[:-20] + bytes(20),
    "start zeroed": lambda content: bytes(20) + content[20:],
}


def damage_file(path, damage):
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
    damage_file(".data.work/rejects/0", damage)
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
        (lambda a, b, c: [a, b[9:], c], [2, 3]),
        (lambda a, b, c: [a, b'{"position":2}\n[]\n\xff\n', b, c], []),
    ],
)
def test_only_intact_lines_of_the_log_count_and_each_once(change, again):
    job()
    stop_after(shard(5))
    header, *lines = Path("out", LOG).read_bytes().splitlines(keepends=True)
    damage_file(LOG, lambda _: b"".join([header, *change(*lines)]))
    assert rerun_writes() == [shard(number) for number in [*again, *range(6, 12)]]


def test_lines_that_overlap_count_once():
    job()
    stop_after(shard(5), chunksize=3)
    threes = Path("out", LOG).read_bytes().partition(b"\n")[2]
    shutil.rmtree("out")
    stop_after(shard(5))
    damage_file(LOG, lambda log: log + threes)
    assert rerun_writes() == [shard(number) for number in range(6, 12)]


@pytest.mark.parametrize(
    "content",
    [
        '{\n "format_version": 99\n}\n',
        '{\n "format_version": 99,\n "name": "da',
        '{"files": []}',
        "my notes",
        "",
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
