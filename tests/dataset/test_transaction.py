"""The three rules of publishing, under kills, races and power cuts. Each test runs on disk, GCS and S3."""

import os
import shutil
import threading
from itertools import count
from pathlib import Path

import pytest

import tfr
from tests.dataset.states import restore
from tests.support.cloud import S3, each_cloud
from tests.support.days import daily, day
from tests.support.job import MANIFEST, job, published, remote, run, shard
from tests.support.run import manifest, snapshot
from tests.support.stopping import killed_before, stalled_before
from tfr.dataset.drop import drop
from tfr.dataset.manifest import parse_manifest
from tfr.storage import Access, local


class Folder:
    url, flags, options = "out", ["--only-convert"], {"only_convert": True}

    def files(self):
        return snapshot()

    def restore(self, files):
        restore(files)

    def settle(self):
        pass


class Bucket:
    """Written by machines that keep nothing."""

    def __init__(self, cloud):
        self.cloud, self.url = cloud, f"{cloud.url}/set"
        self.flags = ["--destination", self.url, "--delete-after-upload"]
        self.options = {"destination": self.url, "delete_after_upload": True}

    def files(self):
        return remote(self.cloud)

    def restore(self, files):
        shutil.rmtree("out", ignore_errors=True)
        self.cloud.proxy.wipe()
        self.cloud.create()
        for path, content in files.items():
            self.cloud.put(f"set/{path}", content)

    def settle(self):
        self.cloud.proxy.hang_up()


@pytest.fixture(params=["disk", "bucket", S3])
def target(request):
    return (
        Folder()
        if request.param == "disk"
        else Bucket(request.getfixturevalue("s3" if request.param == "s3" else "cloud"))
    )


def texts(path):
    return tfr.read_arrow(path).read_all()["t"].to_pylist()


def prepared(target, write):
    """Make the old dataset. Return the command of a write, and the same as a function."""

    def convert(*flags, **options):
        return ["m.json", "-q", *target.flags, *flags], lambda: tfr.convert(
            "m.json", **target.options, **options
        )

    if write.startswith(("first", "replacement")):
        if write != "first write":
            job(20, "old", index=True)
            convert()[1]()
        job(30 if write.endswith("count") else 20, index=True)
        return convert("--overwrite", overwrite=True)
    daily(batch_size=5)
    for number in (1, 2):
        day(number)
        convert(append=True)[1]()
    if write == "drop":
        return ["drop", target.url, "last"], lambda: drop(target.url, ["last"], Access())
    day(3)
    gate = ["--fail-on", "schema"] if write == "gated append" else []
    return convert("--append", *gate, append=True, fail_on=gate[1:] or None)


WRITES = ["first write", "replacement", "replacement with another count", "append", "gated append", "drop"]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.slow
def test_a_kill_before_any_change_leaves_a_whole_dataset_and_a_rerun_finishes(target, write):
    command, rerun = prepared(target, write)
    before = target.files()
    old = texts(target.url) if before else None
    rerun()
    after, new, seen = target.files(), texts(target.url), []
    for nth in count(1):
        target.restore(before)
        if not killed_before(nth, command):
            break
        target.settle()
        if MANIFEST in target.files():
            assert tfr.verify(target.url).ok, nth
            seen.append(texts(target.url))
            assert texts(f"{target.url}/data.tfrecord-*") == seen[-1] in (old, new), nth
        else:
            assert old is None
            with pytest.raises(tfr.InputError, match=r"is unfinished|Nothing is at|holds no TFRecord"):
                texts(target.url)
        rerun()
        assert target.files() == after, nth
    assert target.files() == after
    assert (nth > 5, new in seen, old is None or old in seen) == (True, True, True)


@pytest.mark.parametrize("write", ["first write", "replacement", "append"])
@pytest.mark.slow
def test_another_run_clears_away_what_a_killed_one_left(target, write):
    command, _ = prepared(target, write)
    before = target.files()
    shutil.copy("m.json", "killed.json")
    job(20, "third", file="third.csv")
    tfr.convert("m.json", overwrite=True, **target.options)
    after = target.files()
    for nth in count(1):
        target.restore(before)
        if not killed_before(nth, ["killed.json", *command[1:]]):
            break
        target.settle()
        tfr.convert("m.json", overwrite=True, **target.options)
        assert target.files() == after, nth
    assert nth > 5


@pytest.mark.parametrize("write", ["first write", "replacement", "replacement with another count"])
@pytest.mark.parametrize("word", ["old", "new", "other"])
@pytest.mark.slow
def test_a_writer_that_stalls_until_another_is_done_damages_nothing(target, write, word):
    """The other one writes the old dataset again, the same one, or a third under the same names."""
    command, _ = prepared(target, write)
    before = target.files()
    shutil.copy("m.json", "stalled.json")
    job(20, word, file="other.csv", index=True)
    options = target.options | {"overwrite": True, "to_path": "out" if target.url == "out" else "elsewhere"}
    for nth in count(1):
        target.restore(before)
        with stalled_before(nth, ["stalled.json", *command[1:]]) as stalled:
            if stalled.exitcode is not None:
                break
            if target.url == "out":  # on disk, the first run holds the lock
                with pytest.raises(tfr.StorageError, match="Another run is writing"):
                    tfr.convert("m.json", **options)
                other = None
            else:
                other = tfr.convert("m.json", **options)
                written = target.files()
        report = tfr.verify(target.url)
        assert (report.ok, report.notes) == (True, []), nth
        assert [path for path in target.files() if path.startswith(".")] == [], nth
        if other and other.status == "written":
            assert target.files().items() <= written.items(), nth
            assert texts(target.url)[0].split()[0] == word
        else:
            assert (stalled.exitcode, texts(target.url)[0].split()[0]) == (0, "new"), nth
    assert nth > 5


@each_cloud
def test_the_loser_says_so_and_a_long_run_learns_it_early(cloud, monkeypatch):
    monkeypatch.setattr("tfr.dataset.delivery._CHECK_EVERY", 0)
    job()
    converted = []

    def compete(event):
        if getattr(event, "text", "").startswith("Converted"):
            converted.append(event)
            if len(converted) == 3:
                run(cloud, to_path="elsewhere", batch_size=30)

    with pytest.raises(tfr.StorageError, match="Another run has changed the dataset"):
        run(cloud, on_event=compete)
    assert (len(converted), remote(cloud)) == (4, published(snapshot("elsewhere")))


def test_readers_get_one_whole_version_during_replacements(target):
    for word in ("aaa", "bbb"):
        job(40, word, file=f"{word}.csv")
        shutil.copy("m.json", f"{word}.json")
    tfr.convert("aaa.json", **target.options)

    def replace():
        for word in ("bbb", "aaa") * 5:
            tfr.convert(f"{word}.json", overwrite=True, **target.options)
            read.wait(60)  # or a slow reader might never get through
            read.clear()

    read, writer, seen = threading.Event(), threading.Thread(target=replace), set()
    writer.start()
    while writer.is_alive():
        words = [text[:3] for text in tfr.read_dataframe(target.url)["t"]]
        assert (len(words), len(set(words)), tfr.verify(target.url).ok) == (38, 1, True)
        seen.add(words[0])
        read.set()
    assert seen == {"aaa", "bbb"}


@pytest.mark.parametrize("many", [0, 100])
@pytest.mark.parametrize("write", WRITES)
def test_a_power_cut_can_take_nothing_that_a_manifest_lists(monkeypatch, write, many):
    """Simulate a disk: content is durable once its file is synced, and a name once its folder is."""
    _, action = prepared(Folder(), write)

    def names(folder):
        return {str(path): path.stat().st_ino for path in Path(folder).iterdir() if path.is_file()}

    durable = {str(f): names(f) for f in ("out", "out/index") if os.path.isdir(f)}
    synced, checks = {inode for inodes in durable.values() for inode in inodes.values()}, []
    fsync, syncfs, replace, unlink = os.fsync, local._syncfs, os.replace, os.unlink

    def syncing(descriptor):
        inode = os.fstat(descriptor).st_ino
        synced.add(inode)
        durable.update(
            {f: names(f) for f in ("out", "out/index") if os.path.isdir(f) and os.stat(f).st_ino == inode}
        )
        fsync(descriptor)

    def syncing_all(descriptor):
        synced.update(path.stat().st_ino for path in Path("out").rglob("*"))
        syncfs(descriptor)

    def before_change(path, is_manifest=False):
        if is_manifest:
            listed = parse_manifest(Path(path).read_bytes(), path).files
            for file in (f"out/{listed_file.path}" for listed_file in listed):
                assert durable[os.path.dirname(file)][file] == os.stat(file).st_ino in synced
            assert os.stat(path).st_ino in synced
            checks.append(path)
        elif os.path.isfile(path) and "tfrecord" in path and ".work" not in path:
            assert durable["out"][f"out/{MANIFEST}"] == os.stat(f"out/{MANIFEST}").st_ino

    def replacing(source, target):
        before_change(source, True) if target == f"out/{MANIFEST}" else before_change(target)
        replace(source, target)

    monkeypatch.setattr(local, "SYNCFS_THRESHOLD", many)
    monkeypatch.setattr(local, "_syncfs", syncing_all)
    monkeypatch.setattr(os, "fsync", syncing)
    monkeypatch.setattr(os, "replace", replacing)
    monkeypatch.setattr(os, "unlink", lambda path, **keys: before_change(str(path)) or unlink(path, **keys))
    action()
    assert len(checks) == (2 if write.startswith(("replacement", "gated")) else 1)
    assert durable["out"][f"out/{MANIFEST}"] == os.stat(f"out/{MANIFEST}").st_ino


@each_cloud
def test_a_failed_replacement_keeps_the_dataset_in_the_bucket(cloud):
    job(30, "old")
    run(cloud)
    job(30)
    cloud.proxy.fail(None, 403, kind="upload", name=".staged-", forever=True)
    with pytest.raises(tfr.StorageError, match="403"):
        run(cloud, overwrite=True)
    assert {text[:3] for text in texts(f"{cloud.url}/set")} == {"old"}
    assert tfr.verify(f"{cloud.url}/set").ok


@pytest.mark.slow
def test_every_reader_takes_a_dataset_whose_files_wait_for_their_names():
    columns = [{"name": "t", "feature_type": "category", "fit": True}, {"name": "y", "feature_type": "int"}]
    job(1100, "old", columns=columns, index=True, batch_size=700)
    run()
    job(1100, "new", columns=columns, index=True, batch_size=600)
    old = snapshot()
    for nth in count(1):
        restore(old)
        assert killed_before(nth, ["m.json", "--only-convert", "-q"])
        if "final" in manifest()["shards"][0]:
            break
    assert manifest()["shards"][0]["final"] == shard(0, 2)
    assert tfr.vocabulary("out", "t")[0].startswith("new")
    assert (
        len(tfr.source("out"))
        == len(tfr.read_dataframe("out/*.gz"))
        == sum(1 for _ in tfr.load("out"))
        == 1056
    )
    assert tfr.source("out")[1000]["y"] == tfr.read_dataframe("out")["y"][1000]
    assert tfr.convert("out", to_path="copy").rows == 1056
