import json
import random
import shutil
from pathlib import Path

import pytest

import tfr
from tests.support.run import cli
from tests.support.shards import cut, example, flip, ids, publish, write

FRAMED = len(example({"id": 0})) + 16


def problems(path="out"):
    report = tfr.verify(path)
    assert report.ok == bool(report) == (not report.problems)
    return [(Path(problem.path).name, problem.kind, problem.record) for problem in report.problems]


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB", "NONE"])
def test_a_sound_dataset(compression):
    publish([ids(5), [], ids(3)], compression=compression, extras={"index/a.idx": b"0 1\n"})
    report = tfr.verify("out")
    assert (report.ok, report.rows, report.shards, report.problems, report.notes) == (True, 8, 3, [], [])


def test_every_problem_is_named_with_its_record():
    paths = publish(
        [ids(n, n + 5) for n in range(7)], compression="NONE", extras={"a.idx": b"1", "b.idx": b"2"}
    )
    paths[0].unlink()
    cut(paths[1], 2 * FRAMED + 3)
    cut(paths[2], 3 * FRAMED)
    cut(paths[3], 0)
    flip(paths[4], FRAMED + 14)
    shutil.copy(paths[6], paths[5])
    shutil.copy(paths[6], "out/data.tfrecord-00000-of-00009")
    Path("out/a.idx").unlink()
    Path("out/b.idx").write_text("3")
    assert problems() == [
        (paths[0].name, "missing", None),
        (paths[1].name, "truncated", 3),
        (paths[2].name, "truncated", 4),
        (paths[3].name, "truncated", 1),
        (paths[4].name, "damaged", 2),
        (paths[5].name, "damaged", None),
        ("a.idx", "missing", None),
        ("b.idx", "damaged", None),
        ("data.tfrecord-00000-of-00009", "extra", None),
    ]


def test_shards_of_other_datasets_are_not_extra():
    publish({"train": [ids(2)]})
    publish([ids(2), ids(2)], name="data-train")
    write("out/mine.tfrecord-00000-of-00001", ids(1))
    assert problems("out/data.manifest.json") == problems("out/data-train.manifest.json") == []
    assert "mine.tfrecord" in tfr.verify("out/data.manifest.json").notes[0]


def test_without_a_manifest():
    paths = publish([ids(5)] * 4)
    Path("out/data.manifest.json").unlink()
    assert problems() == []
    cut(paths[0], -4)
    cut(paths[1], 0)
    paths[3].unlink()
    assert [kind for _, kind, _ in problems()] == ["truncated", "truncated", "missing"]


def test_a_broken_manifest_or_no_dataset_fails():
    assert problems() == [("out", "unreadable", None)]
    publish([ids(1)])
    cut(Path("out/data.manifest.json"), 30)
    assert "is not a tfr manifest" in str(tfr.verify("out"))


def test_the_command_on_shards_large_enough_for_processes():
    paths = publish([[{"x": random.randbytes(1 << 20)}] * 3] * 3, features=(), compression="NONE")
    assert cli("verify", "out").stdout.startswith("OK: 9 rows in 3 shards")
    flip(paths[1], -100)
    assert f"{paths[1]} is damaged at record 3" in cli("verify", "out", code=1).stdout
    report = json.loads(cli("verify", "out", "--json", code=1).stdout)
    assert (report["ok"], report["rows"], report["problems"][0]["record"]) == (False, 6, 3)
