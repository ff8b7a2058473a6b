"""from_path in a bucket."""

import bz2
import gzip
import json
import lzma
import os
import re
import sys
import tempfile
from pathlib import Path

import pytest

import tfr
from tests.support.corpus import BAD, ROWS, dataset, files, in_bucket, local_run, on_disk
from tests.support.run import cli, manifest, metadata, rejects, snapshot
from tests.support.small import small_blocks
from tfr.events import Began

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def shards(found):
    return {path: content for path, content in found.items() if ".tfrecord-" in path}


def inputs_of(from_path):
    tfr.convert(metadata(from_path=from_path), only_convert=True)
    return [entry["path"] for entry in manifest()["inputs"]]


@pytest.mark.parametrize("shuffle", [False, True])
def test_objects_give_the_shards_that_files_give(cloud, shuffle):
    wanted = local_run(on_disk(), shuffle=shuffle)
    with small_blocks(chunk=20_000, stretch=50_000, spacing=1000, run_up=2000):
        result = tfr.convert(metadata(from_path=in_bucket(cloud), shuffle=shuffle), only_convert=True)
    assert (result.rows, result.rejected) == (ROWS - BAD, BAD)
    assert shards(dataset()) == shards(wanted)
    assert (rejects()[0]["file"], rejects()[0]["line"]) == (f"{cloud.url}/in/part2.csv", 15)


def test_a_pool_reads_objects_as_one_process_does(cloud):
    cloud.put("big.csv", "".join(f"{'text ' * 200},{n}\n" for n in range(4500)))  # enough for two workers
    wanted = local_run(f"{cloud.url}/big.csv")
    cli("m.json", "--only-convert", "--max-pool-size", 2)
    assert dataset() == wanted


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("in/*.csv", ["a2.csv", "a10.csv", "b[1].csv"]),
        ("in/a?.csv", ["a2.csv"]),
        ("in/**/*.csv", ["a2.csv", "a10.csv", "b[1].csv", "sub/c.csv"]),
        ("in", ["a2.csv", "a10.csv", "b[1].csv", "sub/c.csv"]),
        ("in/", ["a2.csv", "a10.csv", "b[1].csv", "sub/c.csv"]),
        ("in/b[1].csv", ["b[1].csv"]),
        ("", ["in/a2.csv", "in/a10.csv", "in/b[1].csv", "in/sub/c.csv", "inner/d.csv"]),
    ],
)
def test_globs_and_folders_over_paged_listings(cloud, pattern, names):
    cloud.proxy.page_size = 2
    for name in ("a10.csv", "a2.csv", "b[1].csv", "sub/c.csv", ".hidden.csv", "notes.txt", "sub/"):
        cloud.put(f"in/{name}", "a,1\n")
    cloud.put("inner/d.csv", "a,1\n")
    assert inputs_of(f"{cloud.url}/{pattern}".removesuffix("" if pattern else "/")) == names
    if len(names) > 1:
        assert any("pageToken" in request.query for request in cloud.proxy.requests("list"))


def test_objects_and_files_in_one_list(cloud):
    cloud.put("a.csv", "a,1\n")
    Path("b.csv").write_text("b,2\n")
    assert inputs_of(["b.csv", f"{cloud.url}/a.csv"]) == ["b.csv", "a.csv"]


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd], ids=lambda module: module.__name__)
def test_compressed_objects(cloud, module):
    text = files()["part2.csv"]
    wanted = local_run(f"{on_disk()}/part2.csv")
    cloud.put("packed.csv", module.compress(text))
    tfr.convert(metadata(from_path=f"{cloud.url}/packed.csv"), only_convert=True)
    assert shards(dataset()) == shards(wanted)

    cloud.put("packed.csv", module.compress(text)[:-100])
    with pytest.raises(tfr.InputError, match=r"packed\.csv is truncated"):
        tfr.convert("m.json", only_convert=True)


def test_reads_are_ranged_and_pinned_and_leave_no_copy(cloud, monkeypatch):
    os.mkdir("temp")
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("temp"))
    on_disk_meanwhile = set()

    def look(request):
        on_disk_meanwhile.update(name for _, _, names in os.walk(".") for name in names)

    cloud.proxy.before = look
    tfr.convert(metadata(from_path=in_bucket(cloud)), only_convert=True, chunksize=1)
    downloads = cloud.proxy.requests("download")
    assert all("generation" in r.query and r.headers["Range"] for r in downloads)
    assert any(not r.headers["Range"].startswith("bytes=0-") for r in downloads)
    expected = re.compile(r"m\.json|lock|log|\d+|data\.tfrecord-.*|\.\w+\.partial")
    assert "log" in on_disk_meanwhile
    assert [name for name in on_disk_meanwhile if not expected.fullmatch(name)] == []


@pytest.mark.parametrize("stage", ["scan", "convert"])
@pytest.mark.parametrize("change", ["replaced", "deleted"])
def test_an_object_that_changes_in_mid_run_fails_it(cloud, stage, change):
    def meddle(event):
        if isinstance(event, Began) and event.stage == stage:
            cloud.delete("in/sub/part1.csv")
            if change == "replaced":  # by one of the same size, so that only the generation tells
                cloud.put("in/sub/part1.csv", files()["sub/part1.csv"].replace(b"a", b"b"))

    with pytest.raises(tfr.StorageError, match=r"in/sub/part1\.csv changed while tfr was reading it"):
        tfr.convert(metadata(from_path=in_bucket(cloud)), only_convert=True, on_event=meddle)
    assert "data.manifest.json" not in snapshot()


def test_reading_survives_faults(cloud):
    wanted = local_run(in_bucket(cloud))
    cloud.proxy.fail(503, kind="list")
    cloud.proxy.fail(429, None, "reset", None, None, "cut", None, 500, None, None, "cut", kind="download")
    tfr.convert("m.json", only_convert=True)
    assert dataset() == wanted


def test_an_unchanged_rerun_downloads_no_input(cloud):
    def run(to_path):
        cloud.proxy.log.clear()
        path = metadata(from_path=f"{cloud.url}/in", to_path=to_path)
        status = tfr.convert(path, destination=f"{cloud.url}/in/out", overwrite=True).status
        return status, bool(cloud.proxy.requests("download", name=".csv"))

    in_bucket(cloud)
    assert run("out") == ("written", True)
    assert run("out") == ("unchanged", False)
    in_bucket(cloud)  # new generations of the same content
    assert run("fresh-machine") == ("unchanged", False)
    cloud.put("in/part2.csv", files()["part2.csv"].replace(b"a", b"b"))
    assert run("out") == ("written", True)


def test_no_match_and_no_access_are_named(cloud):
    in_bucket(cloud)
    with pytest.raises(tfr.UsageError, match=r"in/\*\.tsv' matches no file"):
        tfr.convert(metadata(from_path=f"{cloud.url}/in/*.tsv"), only_convert=True)
    cloud.proxy.forbidden.add(cloud.bucket)
    with pytest.raises(tfr.StorageError, match=f"{cloud.url}/in.*HTTP 403"):
        tfr.convert(metadata(from_path=f"{cloud.url}/in"), only_convert=True)


def test_init_takes_objects(cloud):
    cloud.put("in/a.csv", "text,label\nfine,1\npoor,0\n")
    cloud.put("in/b.csv.gz", gzip.compress(b"text,label\ngood,1\n"))
    cli("init", f"{cloud.url}/in/*", "-o", "m.json")
    columns = json.loads(Path("m.json").read_text())["columns"]
    assert [(c["name"], c["feature_type"]) for c in columns] == [("text", "str"), ("label", "int")]
    result = tfr.convert("m.json", only_convert=True)
    assert (result.rows, result.rejected) == (3, 0)
