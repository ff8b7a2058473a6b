"""A run that fails harms neither the earlier dataset nor anyone else's files."""

import json
from pathlib import Path

import pytest

import tfr
from tests.support.job import MANIFEST, SHAPES, clean, job, published, remote, run, shard, stop_after
from tests.support.run import metadata, snapshot


def outside_work_folder():
    return {path: content for path, content in snapshot().items() if not path.startswith(".data.work/")}


FAILURES = {
    "too many bad rows": lambda cloud: job(max_error=2),
    "too many in a shuffle": lambda cloud: job(max_error=2, shuffle=True),
    "only bad rows": lambda cloud: metadata("a,b\nc,d\n"),
    "no rows": lambda cloud: metadata(""),
    "upload": lambda cloud: cloud.proxy.fail(403, kind="upload", name=shard(9)),
    "publish": lambda cloud: cloud.proxy.fail(403, kind="upload", name=MANIFEST),
}


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("delete", [False, True])
def test_the_earlier_dataset_still_verifies(cloud, failure, delete):
    job(60, "old")
    run()
    before = snapshot()
    job()
    FAILURES[failure](cloud)
    with pytest.raises(tfr.TfrError) as caught:
        run(cloud, delete_after_upload=delete)
    assert caught.value.result.status == "failed"
    assert tfr.verify("out")
    assert outside_work_folder() == before
    assert MANIFEST not in remote(cloud)
    assert list(Path().rglob("*spill*")) == []


@pytest.mark.parametrize(
    "obstacle", ["data.tfrecord-00005-of-00012/notes.txt", "index", "data.rejects.jsonl/notes.txt"]
)
def test_something_in_the_way_of_a_file_is_found_before_anything_is_replaced(obstacle):
    job(5, "old")
    run()
    Path("out", obstacle).parent.mkdir(exist_ok=True)
    Path("out", obstacle).write_text("mine")
    before = snapshot()
    job(**SHAPES["index"])
    with pytest.raises(tfr.TfrError, match=obstacle.partition("/")[0]):
        run()
    assert outside_work_folder() == before


def test_other_files_in_the_folder_and_prefix_are_never_touched(cloud):
    for name in ("data2", "data.v1", "dat"):
        job(20, name, name=name)
        run(cloud)
    for path in ("notes.txt", "data.tfrecord-00000-of-00001.gz", "data.csv", ".hidden", "index/mine.idx"):
        Path("out", path).parent.mkdir(exist_ok=True)
        Path("out", path).write_text("mine")
        cloud.put(f"set/{path}", "mine")
    theirs, theirs_remote = snapshot(), remote(cloud)

    job(60, "old", **SHAPES["index"])
    run(cloud)
    job()
    stop_after(shard(5), cloud, overwrite=True)
    job(40, "third", **SHAPES["splits"])
    run(cloud, overwrite=True)
    assert (snapshot(), remote(cloud)) == (theirs | clean(), theirs_remote | published(clean()))
    job(5, "fourth")
    run(cloud, overwrite=True, delete_after_upload=True)
    assert (snapshot(), remote(cloud)) == (theirs, theirs_remote | published(clean()))


def test_a_name_that_another_dataset_has_is_refused():
    job(20, name="data-train")
    run()
    before = snapshot()
    Path("train.csv").write_text(Path("input.csv").read_text())
    document = json.loads(Path("m.json").read_text())
    del document["convert"]["from_path"]
    document |= {"name": "data", "splits": {"files": {"train": "train.csv"}}}
    with pytest.raises(tfr.TfrError, match="belongs to the dataset 'data-train'"):
        tfr.convert(document, only_convert=True)
    assert snapshot() == before


def test_a_failed_first_run_leaves_only_its_rejects():
    job(max_error=0, shuffle=True)
    with pytest.raises(tfr.TfrError) as caught:
        run()
    assert caught.value.result.rejects == "out/data.rejects.jsonl"
    assert [path.name for path in Path("out").iterdir()] == ["data.rejects.jsonl"]
    job(5)
    run()
    assert snapshot() == clean()


@pytest.mark.parametrize("name", [shard(3), "data.rejects.jsonl"])
def test_a_folder_in_the_way_is_named_and_kept(name):
    job()
    Path("out", name).mkdir(parents=True)
    Path("out", name, "notes.txt").write_text("mine")
    with pytest.raises(tfr.StorageError, match=f"{name} is in the way"):
        run()
    assert snapshot() == {f"{name}/notes.txt": b"mine"}


@pytest.mark.parametrize("options", [{}, {"shuffle": True}])
@pytest.mark.parametrize(
    ("rows", "bad", "fails"), [(101, 100, False), (102, 101, True), (2000, 200, False), (2000, 201, True)]
)
def test_with_no_limit_over_100_bad_rows_that_are_over_a_tenth_fail_the_run(rows, bad, fails, options):
    metadata("a,1\n" * (rows - bad) + "b,x\n" * bad)
    if fails:
        with pytest.raises(tfr.InputError, match=r"over a tenth of all rows.* --max-error"):
            tfr.convert("m.json", only_convert=True, **options)
        assert not Path("out/data.manifest.json").exists()
    result = tfr.convert("m.json", only_convert=True, max_error=-1 if fails else None, **options)
    assert (result.rows, result.rejected) == (rows - bad, bad)
