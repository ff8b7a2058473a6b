"""What input from S3, the Hub and a web server must do alike. None of them lists a CRC32C."""

import gzip
import json
import random
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfr
from tests.support.cloud import S3
from tests.support.corpus import files
from tests.support.remote import remote_of
from tests.support.run import cli, manifest, metadata, rejects, snapshot
from tests.support.tables import write_table
from tfr.events import Began


@pytest.fixture(params=[S3, "hub", "site"])
def remote(request):
    return remote_of(request.getfixturevalue(request.param))


def shards(folder):
    return {path: content for path, content in snapshot(folder).items() if ".tfrecord-" in path}


def day(number, rows=3000):
    """All days have one size, which is more than a first request takes."""
    return "t,y\n" + "".join(f"{'text ' * 5},{number}{row:05}\n" for row in range(rows))


def append(*paths, **options):
    return tfr.convert(list(paths), to_path="out", name="data", append=True, **options)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "arrow", "tfrecord"])
def test_each_format_gives_the_shards_of_a_local_file(remote, kind):
    table = pa.table({"t": [random.Random(n).randbytes(40).hex() for n in range(3000)], "y": range(3000)})
    path = "part.csv" if kind == "csv" else write_table("part", kind, table, 1000)
    table.to_pandas().to_csv("part.csv", index=False)
    tfr.convert(path, to_path="local", name="data", shuffle=True)
    result = tfr.convert(remote.put(path, Path(path).read_bytes()), to_path="out", name="data", shuffle=True)
    assert (result.rows, shards("out")) == (3000, shards("local"))


def test_a_pool_reads_them_and_names_bad_rows_by_url(remote):
    url = remote.put("big.csv", "".join(f"{'text ' * 200},{'x' if n == 7 else n}\n" for n in range(4500)))
    tfr.convert(metadata(from_path=url, to_path="local"), only_convert=True, max_pool_size=1)
    cli(metadata(from_path=url), "--only-convert", "--max-pool-size", 2)
    assert shards("out") == shards("local")
    assert [(reject["file"], reject["line"]) for reject in rejects()] == [(url, 8)]


@pytest.mark.parametrize("form", ["metadata", "direct"])
def test_only_the_needed_columns_of_parquet_are_read(remote, form):
    heavy = [random.Random(n).randbytes(4000) for n in range(2000)]
    pq.write_table(pa.table({"y": range(2000), "heavy": heavy}), "a.parquet", row_group_size=500)
    url = remote.put("a.parquet", content := Path("a.parquet").read_bytes())
    if form == "direct":
        tfr.convert(url, to_path="out", column="heavy=bytes,skip")
    else:
        tfr.convert(metadata(from_path=url, columns="y:int"), only_convert=True)
    assert tfr.read_dataframe("out").to_dict("list") == {"y": list(range(2000))}
    assert 0 < remote.downloaded() < len(content) / 10


@pytest.mark.parametrize("form", ["metadata", "direct"])
def test_an_unchanged_rerun_downloads_no_data(remote, form):
    def run(**options):
        remote.service.log.clear()
        if form == "direct":
            return tfr.convert(url, to_path="out", name="data", **options).status
        return tfr.convert(metadata(from_path=url, skip_header=True), only_convert=True, **options).status

    url = remote.put("a.csv", day(1))
    assert run() == "written"
    first = snapshot()
    assert (run(max_pool_size=1), remote.downloaded(), snapshot()) == ("unchanged", remote.looked_at, first)
    assert (run(force=True), snapshot()) == ("written", first)
    remote.put("a.csv", day(1)[:-2] + "8\n")
    assert (run(), tfr.read_dataframe("out")["y"].iloc[-1]) == ("written", 102998)


def test_a_saved_guess_is_for_the_same_flags_and_files_only(remote):
    def types(**options):
        tfr.convert(url, to_path="out", name="data", **options)
        return [feature["type"] for feature in manifest()["features"]]

    url = remote.put("a.csv", day(1))
    assert (types(), types(column="y=str"), types()) == (["str", "int"], ["str", "str"], ["str", "int"])
    remote.put("a.csv", day(1)[:-3] + ".5\n")
    assert types() == ["str", "float"]


@pytest.mark.parametrize("stage", ["scan", "convert"])
def test_a_file_that_changes_in_mid_run_is_never_mixed(remote, stage):
    def meddle(event):
        if isinstance(event, Began) and event.stage == stage:
            remote.put("a.csv", day(2))

    path = metadata(from_path=remote.put("a.csv", day(1)), skip_header=True)
    if remote.keeps_versions:
        tfr.convert(path, only_convert=True, on_event=meddle)
        assert list(tfr.read_dataframe("out")["y"]) == list(range(100000, 103000))
    else:
        with pytest.raises(tfr.StorageError, match=r"a\.csv changed while tfr was reading it"):
            tfr.convert(path, only_convert=True, on_event=meddle)
        assert "data.manifest.json" not in snapshot()


def test_reading_survives_faults(remote):
    urls = [remote.put(name, content) for name, content in files().items()]
    tfr.convert(metadata(from_path=urls, to_path="local"), only_convert=True)
    remote.service.fail(503, None, "reset", None, 429, None, 500)
    remote.service.fail(None, "cut", None, "lost_reply", None, "cut", 502, kind="download")
    tfr.convert(metadata(from_path=urls), only_convert=True)
    assert shards("out") == shards("local")
    assert {request.fault for request in remote.service.log} >= {503, "reset", 429, "cut", 502}


def test_a_download_that_stays_truncated_fails_the_run(remote, monkeypatch):
    monkeypatch.setattr("tfr.storage.retries.RETRY_LIMIT", 0.1)
    url = remote.put("a.csv", day(1))
    remote.service.fail(None, "cut", kind="download", forever=True)
    with pytest.raises(tfr.StorageError, match=r"a\.csv: the connection failed"):
        tfr.convert(url, to_path="out")
    assert not shards("out")


def test_a_missing_file_is_named(remote):
    with pytest.raises(tfr.TfrError, match=r"b\.csv(' matches no file|: HTTP 404)"):
        tfr.convert(remote.put("a.csv", day(1)).replace("a.csv", "b.csv"), to_path="out")


def test_an_append_knows_files_by_content_and_downloads_only_new_ones(remote):
    first, second = remote.put("day1.csv", day(1)), remote.put("day2.csv", day(2))
    append(first)
    remote.service.log.clear()
    assert append(first, second).added == (second,)
    assert remote.downloaded("day1") <= 2 * (64 << 10)  # its header, at most

    Path("here.csv").write_text(day(2))
    copies = [remote.put("copy.csv", day(1)), remote.put("packed.csv.gz", gzip.compress(day(2).encode()))]
    assert append(*copies, "here.csv").status == "unchanged"
    remote.put("day2.csv", day(3))
    with pytest.raises(tfr.InputError, match=r"day2\.csv has changed since it was added"):
        append(second)
    assert manifest()["rows"] == 6000


def test_a_restored_file_is_known_by_its_content_too(remote):
    append(remote.put("day1.csv", day(1)))
    append(second := remote.put("day2.csv", day(2)))
    cli("drop", "out", "last")
    append(second, restore=True)
    Path("copy.csv").write_text(day(2))
    assert append("copy.csv", restore=True).rows == 6000


def test_a_copy_of_a_local_file_is_downloaded_once(remote):
    Path("day1.csv").write_text(day(1))
    path = metadata(from_path="day1.csv", skip_header=True)
    tfr.convert(path, only_convert=True)
    url, sizes = remote.put("day1.csv", day(1)), []
    for _ in range(2):
        remote.service.log.clear()
        assert tfr.convert(path, from_path=url, append=True, only_convert=True).status == "unchanged"
        sizes.append(remote.downloaded())
    assert sizes[0] >= len(day(1)) > sizes[1] == remote.looked_at


def test_an_append_stops_where_it_cannot_tell_a_copy_from_new_rows(remote):
    url = remote.put("day1.csv", day(1))
    tfr.convert(url, to_path="out", name="data")
    assert append(url).status == "unchanged"
    Path("other.csv").write_text(day(2))
    with pytest.raises(tfr.InputError, match=r"other\.csv has the same size as .*day1\.csv.*pass --restore"):
        append("other.csv")
    assert append("other.csv", restore=True).rows == 6000


def test_init_writes_metadata_that_runs(remote):
    url = remote.put("reviews.csv", day(1))
    cli("init", url, "-o", "m.json")
    assert json.loads(Path("m.json").read_text())["convert"]["from_path"] == url
    assert tfr.convert("m.json", only_convert=True).manifest == "out/reviews.manifest.json"


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [
        ("boto3", "s3", ["s3://bucket/a.csv", "-o", "out"]),
        ("boto3", "s3", ["m.json", "--destination", "s3://bucket/set"]),
        ("boto3", "s3", ["inspect", "s3://bucket/set"]),
        ("huggingface_hub", "hf", ["hf://datasets/owner/set", "-o", "out"]),
    ],
)
def test_a_missing_extra_gets_one_line(module, extra, arguments):
    metadata("a,1\n")
    code = f"import sys; sys.modules[{module!r}] = None; from tfr.cli.main import run; run()"
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert f'needs {module}, which is not installed. Run `pip install ".[{extra}]"`' in done.stderr
