"""Several workers write one shard, and the result is that of one."""

import gzip
import subprocess
import zlib
from pathlib import Path

import pytest

import tfr
from tests.support.corpus import local_run, uploaded
from tests.support.run import manifest, metadata, read_rows, rejects, snapshot
from tfr.execution import local

ROWS = 6000
BAD = [0, 1, 777, *range(2000, 2400), 5999]  # all rows of some parts are among them
GOOD = sorted(set(range(ROWS)) - set(BAD))


class Backwards(local.Inline):
    """Runs the last task first, so that every part file has to wait for the first."""

    workers = 16

    def __init__(self):
        self.tasks = {}

    def run(self, function, context, tasks):
        self.tasks[function.__name__] = tasks = list(tasks)
        return super().run(function, context, tasks[::-1])


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr("tfr.pipeline.plan.PART_BYTES", 1000)
    monkeypatch.setattr("tfr.metadata.model.SPACING", 3000)
    monkeypatch.setattr("tfr.metadata.model.WIDE_SPACING", 20_000)
    monkeypatch.setattr(local, "BYTES_PER_WORKER", 1)
    lines = ("bad\n" if n in BAD else f"row {n * n},{n if n % 9 else ''}\n" for n in range(ROWS))
    Path("input.csv").write_text("".join(lines))


def run(folder, **options):
    return tfr.convert("m.json", only_convert=True, to_path=folder, **options)


@pytest.mark.parametrize(
    "keys",
    [
        {"num_shards": 1},
        {"num_shards": 3, "index": True, "compression_level": 6},
        {"num_shards": 4, "index": "auto", "compression_type": "ZLIB"},
        {"num_shards": 2, "compression_type": "NONE"},
        {"num_shards": 2, "compression_type": "NONE", "index": True},
        {"shard_size": "20kB", "shuffle": True},
        {"num_shards": 1, "from_path": "input.csv.gz"},
    ],
    ids=str,
)
def test_no_byte_depends_on_who_writes_which_part(keys, monkeypatch):
    Path("input.csv.gz").write_bytes(gzip.compress(Path("input.csv").read_bytes()))
    metadata(**keys)
    run("out", max_pool_size=1)
    run("pool", max_pool_size=3)
    monkeypatch.setattr("tfr.pipeline.conversion.local_executor", lambda *_: Backwards())
    run("backwards")
    assert snapshot("pool") == snapshot("backwards") == snapshot("out")
    assert sorted(row["t"] for row in read_rows()) == sorted(f"row {n * n}" for n in GOOD)
    assert [reject["line"] - 1 for reject in rejects()] == BAD
    assert manifest()["missing"] == {"y": sum(n % 9 == 0 for n in GOOD)}
    if keys.get("index"):
        source = tfr.source("pool", columns=["t"])
        assert [source[row]["t"] for row in range(len(GOOD) - 1, 0, -7)] == [
            b"row %d" % n**2 for n in GOOD[:0:-7]
        ]


@pytest.mark.parametrize(("compression", "bits"), [("GZIP", 31), ("ZLIB", 15)])
def test_a_shared_shard_is_one_stream_with_the_right_checksum(compression, bits):
    metadata(num_shards=1, compression_type=compression)
    run("out", max_pool_size=2)
    run("plain", compression_type="NONE")
    [shard], [plain] = Path("out").glob("*.tfrecord*"), Path("plain").glob("*.tfrecord*")
    stream = zlib.decompressobj(bits)
    assert (stream.decompress(shard.read_bytes()), stream.eof, stream.unused_data) == (
        plain.read_bytes(),
        True,
        b"",
    )
    if compression == "GZIP":
        assert subprocess.check_output(["gzip", "-dc", shard]) == plain.read_bytes()


@pytest.mark.parametrize("delete", [False, True])
def test_shared_shards_are_uploaded_with_their_indexes(cloud, delete):
    wanted = local_run("input.csv", num_shards=2, index="auto")
    tfr.convert("m.json", destination=f"{cloud.url}/out", max_pool_size=3, delete_after_upload=delete)
    assert uploaded(cloud) == wanted
    assert sum(path.startswith("index/") for path in wanted) == 2


def test_one_shard_is_work_for_16_workers(monkeypatch):
    monkeypatch.setattr("tfr.pipeline.conversion.local_executor", lambda *_: executor)
    executor = Backwards()
    tfr.convert("input.csv", to_path="out", num_shards=1, max_error=-1, header=False)
    shares = [sum(span.rows for span in task.row_range) / ROWS for task in executor.tasks["write_shards"]]
    assert len(shares) >= 32
    assert max(shares) < 1 / 16


def test_a_run_resumes_after_its_shared_shards():
    def stop(event):
        if getattr(event, "text", "").startswith("Converted"):
            raise KeyboardInterrupt

    metadata(num_shards=3, index=True)
    run("whole", max_pool_size=1)
    with pytest.raises(KeyboardInterrupt):
        run("out", max_pool_size=4, on_event=stop)
    assert "Resumed after 1 finished shard." in run("out", max_pool_size=3).notes
    assert snapshot("out") == snapshot("whole")


def test_too_many_bad_rows_are_listed_in_order(monkeypatch):
    monkeypatch.setattr("tfr.pipeline.conversion.local_executor", lambda *_: Backwards())
    with pytest.raises(tfr.InputError, match="bad rows"):
        tfr.convert(metadata(num_shards=1, max_error=402), only_convert=True)
    assert [reject["line"] - 1 for reject in rejects()] == BAD[:403]


def test_a_failure_names_the_first_bad_row(monkeypatch):
    monkeypatch.setattr("tfr.pipeline.conversion.local_executor", lambda *_: Backwards())
    with pytest.raises(tfr.InputError, match="line 1: 1 cell"):
        tfr.convert(metadata(num_shards=1, max_error=0), only_convert=True)


@pytest.mark.parametrize("first", [None, False])
@pytest.mark.parametrize("second", [None, False])
def test_an_append_has_an_index_if_the_dataset_has(first, second):
    Path("a.csv").write_text("t,y\na,1\n")
    Path("b.csv").write_text("t,y\nb,2\n")
    tfr.convert("a.csv", to_path="out", index=first)
    tfr.convert("b.csv", to_path="out", index=second, append=True)
    assert len(list(Path("out").glob("index/*"))) == (2 if first is None else 0)


def test_a_run_without_metadata_can_be_read_at_any_row():
    tfr.convert("input.csv", to_path="out", max_error=-1, header=False)
    source = tfr.source("out", columns=["column_1"])
    assert [source[row]["column_1"] for row in (0, 3000, -1)] == [
        b"row %d" % GOOD[n] ** 2 for n in (0, 3000, -1)
    ]


@pytest.mark.parametrize(
    "options", [{"index": False}, {"batch_size": 3000}, {"compression_type": "NONE"}], ids=str
)
def test_an_index_that_would_cost_much_needs_asking_for(options):
    tfr.convert("input.csv", to_path="out", max_error=-1, header=False, **options)
    assert not Path("out/index").exists()


def test_a_dataset_without_the_default_index_is_unchanged():
    tfr.convert("input.csv", to_path="out", max_error=-1, header=False, index=False)
    assert tfr.convert("input.csv", to_path="out", max_error=-1, header=False).status == "unchanged"
    assert tfr.convert("input.csv", to_path="out", max_error=-1, header=False, index=True).status == "written"
