"""A download that arrives damaged fails the run, and leaves nothing that a rerun would trust."""

import gzip
import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfr
from tests.support.corpus import dataset, local_run
from tests.support.job import MANIFEST, job, remote, run, shard, stop_after, table
from tests.support.run import snapshot
from tfr.checksum import combined_crc, crc32c
from tfr.events import Began
from tfr.execution.checked import CheckedExecutor
from tfr.execution.local import Inline
from tfr.stages.shuffle.checksummed import read_checked, with_checksums
from tfr.storage import Access, LocalStore, downloads
from tfr.storage.gcs.objects import GcsStore

DAMAGED = "was damaged on the way"
TEXT = table(400).encode()
store = GcsStore(Access())


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Make a small file take many blocks and several tasks to scan. Workers inherit this only if forked."""
    monkeypatch.setattr(downloads, "BLOCK", 256)
    monkeypatch.setattr("tfr.inputs.csv.row_index.survey.SCAN_RANGE_BYTES", 2000)
    monkeypatch.setattr("tfr.inputs.csv.row_index.survey.SEEK_POINT_SPACING", 100)
    monkeypatch.setattr("tfr.inputs.csv.row_index.scan._LOOKBACK_BYTES", 100)


def corrupt_each_download(cloud, wanted, **options):
    """For every n, damage a run's nth download, and then run again. Return the names of those objects."""
    names = []
    while True:
        n = len(names)
        shutil.rmtree("out", ignore_errors=True)
        cloud.proxy.log.clear()
        cloud.proxy.fail(*[None] * n, "corrupt_reply", kind="download")
        try:
            run(**options)
        except tfr.StorageError as error:
            message = str(error)
        else:
            assert not any(request.fault for request in cloud.proxy.log), f"download {n} passed"
            return names
        cloud.proxy.hang_up()
        [name] = [request.name for request in cloud.proxy.log if request.fault]
        assert f"{name} {DAMAGED}" in message
        assert MANIFEST not in snapshot()
        assert run(**options).status == "written"
        assert dataset() == wanted
        names.append(name)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("content", [TEXT, gzip.compress(TEXT)], ids=["plain", "gzip"])
def test_any_damaged_download_fails_the_run(cloud, content, shuffle):
    cloud.put("in.csv", content)
    wanted = local_run(f"{cloud.url}/in.csv", batch_size=50, shuffle=shuffle)
    names = corrupt_each_download(cloud, wanted, temp_dir=f"{cloud.url}/temp")
    assert names.count("in.csv") >= 3  # to detect, to scan and to convert
    assert any(name.endswith(".spill") for name in names) == shuffle


def test_any_damaged_download_fails_a_pool(cloud, monkeypatch):
    monkeypatch.setattr("tfr.execution.local.BYTES_PER_WORKER", 1)
    cloud.put("in.csv", table(9000))  # three blocks
    wanted = local_run(f"{cloud.url}/in.csv", batch_size=3000)
    assert len(corrupt_each_download(cloud, wanted, max_pool_size=2, chunksize=1)) >= 5


@pytest.mark.usefixtures("tiny_blocks")
def test_a_resumed_run_checks_the_little_that_it_converts(cloud):
    cloud.put("in.csv", TEXT)
    wanted = local_run(f"{cloud.url}/in.csv", batch_size=50)
    stop_after(shard(5, 8))

    def damage(event):
        if isinstance(event, Began) and event.stage == "convert":
            cloud.proxy.fail("corrupt_reply", kind="download")

    with pytest.raises(tfr.StorageError, match=DAMAGED):
        run(cloud, on_event=damage)
    assert MANIFEST not in remote(cloud)
    assert "Resumed after 6 finished shards." in run(cloud).notes
    assert dataset() == wanted


def test_checking_costs_no_further_download(cloud, monkeypatch):
    monkeypatch.setattr("tfr.inputs.csv.row_index.survey.SCAN_RANGE_BYTES", 1 << 20)
    text = f"{'text ' * 200},1\n".encode() * 4000
    cloud.put("in/plain.csv", text)
    cloud.put("in/packed.csv", gzip.compress(text))
    cloud.put("in/empty.csv", "")
    confirm, requests = CheckedExecutor.confirm, []

    def counted(*arguments):
        before = len(cloud.proxy.log)
        confirm(*arguments)
        requests.append(len(cloud.proxy.log) - before)

    monkeypatch.setattr(CheckedExecutor, "confirm", counted)
    local_run(f"{cloud.url}/in")
    assert requests == [0]


def read(entry, where):
    with store.open(entry, *where) as stream:
        yield stream.read()


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("fault", [None, "corrupt_reply"])
def test_confirm_downloads_only_what_no_task_read(cloud, fault):
    cloud.put("a", TEXT[:2000])
    entry = store.stat(f"{cloud.url}/a")
    executor = CheckedExecutor(Inline(), [entry])
    cloud.proxy.fail(fault, kind="download")
    [content] = executor.run(read, entry, [(300, 700)])
    assert (content == TEXT[300:700]) == (fault is None)
    if fault:
        with pytest.raises(tfr.StorageError, match=DAMAGED):
            executor.confirm(Access(), {})
    else:
        executor.confirm(Access(), {})
    ranges = [request.headers["Range"] for request in cloud.proxy.requests("download")]
    assert ranges == ["bytes=256-767", "bytes=0-255", "bytes=768-1999"]


def test_a_damaged_download_of_the_manifest_is_not_believed(cloud):
    job(30)
    run(cloud)
    cloud.proxy.fail("corrupt_reply", kind="download", name=MANIFEST)
    with pytest.raises(tfr.StorageError, match=f"{MANIFEST} {DAMAGED}"):
        run(cloud)


@given(st.binary(min_size=1, max_size=100), st.sampled_from([1, 4, 7]))
def test_the_checksums_of_blocks_give_that_of_the_whole(data, block):
    crcs = [crc32c(data[start : start + block]) for start in range(0, len(data), block)]
    assert combined_crc(crcs, block, len(data)) == crc32c(data)


@pytest.mark.parametrize("size", [3 * 4096, 3 * 4096 + 1])
def test_any_range_of_guarded_bytes_reads_back(size):
    data = random.Random(0).randbytes(size)
    entry = LocalStore().write("a", with_checksums([data[:10], b"", memoryview(data)[10:9000], data[9000:]]))
    edges = [0, 1, 4095, 4096, 4097, 8192, size - 1, size]
    for start, end in ((start, end) for start in edges for end in edges if start <= end):
        assert read_checked(entry, Access(), start, end) == data[start:end]
