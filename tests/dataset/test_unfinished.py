"""Readers refuse a dataset that a run has half written or half deleted."""

import shutil
from pathlib import Path

import pytest

import tfr
from tests.dataset.states import restore, states_of
from tests.support.job import MANIFEST, job, remote, run, shard, stop_after
from tests.support.run import cli, metadata, snapshot
from tests.support.shards import ids, publish, write


def assert_refused(*paths):
    for path in paths:
        for read in (tfr.load, tfr.feature_spec, tfr.read_dataframe):
            with pytest.raises(tfr.InputError, match=r"'data' .* is unfinished.*run the same command again"):
                read(path)
        report = tfr.verify(path)
        assert (report.ok, "is unfinished" in str(report)) == (False, True)


def words(path):
    return [text.split()[0] for text in tfr.read_dataframe(path)["t"]]


def half_written(monkeypatch):
    job(30)
    restore(next(state for state in states_of(run, monkeypatch) if shard(1, 3) in state))


def test_every_path_to_it_is_refused(monkeypatch):
    half_written(monkeypatch)
    shards = [f"out/{shard(0, 3)}", f"out/{shard(2, 3)}"]
    assert_refused("out", "out/", ".", "out/*.gz", "*/data*", "**", "out/**", f"out/{MANIFEST}", *shards)


def test_the_commands_refuse_too(monkeypatch):
    half_written(monkeypatch)
    for command in ("cat", "inspect", "verify"):
        done = cli(command, "out", code=1)
        assert ".json shows that a run stopped" in done.stdout + done.stderr
        assert "row 0" not in done.stdout
    Path("out").rename("o[u]t")
    assert_refused("o[u]t", f"o[u]t/{shard(0, 3)}")
    monkeypatch.chdir("o[u]t")
    assert_refused(".", "*.gz", shard(0, 3))


def test_neighbours_stay_readable_but_are_not_read_in_its_place(monkeypatch):
    half_written(monkeypatch)
    [theirs] = publish([ids(2)], name="data-b")
    write("out/part-0.tfrec", ids(3))
    assert_refused("out", ".", "out/*", "out/data*")
    assert "out/data-b.manifest.json" in str(tfr.verify("out"))
    paths = ("out/data-b.manifest.json", "out/data-b*", theirs, "out/part-*", "out/part-0.tfrec")
    assert [len(tfr.read_dataframe(path)) for path in paths] == [2, 2, 2, 3, 3]


def test_a_whole_dataset_in_the_next_folder_is_not_read_in_its_place(monkeypatch):
    half_written(monkeypatch)
    for path in Path("out").glob("*.gz"):
        path.unlink()
    Path("out").rename("train")
    publish([ids(2)], name="test")
    assert_refused(".", "*/*.gz", "*/*.json")
    assert tfr.verify("out").rows == 2


def test_a_killed_deletion_is_refused(cloud, monkeypatch):
    job(30)
    run()
    states = states_of(lambda: run(cloud, delete_after_upload=True), monkeypatch)
    torn = [state for state in states if MANIFEST not in state and shard(2, 3) in state]
    assert torn
    for state in torn:
        restore(state)
        assert_refused("out", f"out/{shard(2, 3)}")


def test_only_upload_does_not_adopt_it_under_another_name(cloud, monkeypatch):
    half_written(monkeypatch)
    metadata(name="other")
    with pytest.raises(tfr.InputError, match="is unfinished"):
        run(cloud, only_upload=True)
    assert remote(cloud) == {}


@pytest.mark.parametrize("failing", [shard(1, 3), MANIFEST])
def test_an_upload_that_failed_is_refused(cloud, failing):
    url = f"{cloud.url}/set"
    job(30)
    cloud.proxy.fail(403, kind="upload", name=failing, forever=True)
    with pytest.raises(tfr.TfrError, match="403"):
        run(cloud, overwrite=True)
    cloud.proxy.hang_up()
    cloud.proxy.heal()
    shutil.rmtree("out")
    publish([ids(2)], name="other")
    for name, content in snapshot().items():
        cloud.put(f"set/{name}", content)
    # Only readers that never hand TensorFlow a URL.
    for path in ("", "/set", "/set/", "/set/data*", "/*/*.gz", f"/set/{shard(0, 3)}", f"/set/{MANIFEST}"):
        assert ".json shows that a run stopped" in str(tfr.verify(cloud.url + path))
        with pytest.raises(tfr.InputError, match="is unfinished"):
            tfr.read_dataframe(cloud.url + path)
    assert tfr.verify(f"{url}/other*").rows == tfr.verify(f"{url}/other.manifest.json").rows == 2
    restore(remote(cloud))
    assert_refused("out", "out/data*")
    shutil.rmtree("out")
    run(cloud)
    assert words(f"{url}/data*") == ["new"] * 29


def test_a_whole_dataset_is_read_beside_a_journal_or_a_stopped_run(cloud):
    job(30, "old")
    cloud.proxy.fail(403, kind="delete", name="journal")
    run(cloud)
    run()
    job()
    stop_after(shard(3))
    assert any(".journal-" in path for path in remote(cloud))
    for folder in ("out", f"{cloud.url}/set"):
        assert words(folder) == words(f"{folder}/*.gz") == ["old"] * 29
