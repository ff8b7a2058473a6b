import gzip
import json
import os
import threading
from pathlib import Path

import pytest

from tfr.checksum import file_crc
from tfr.errors import StorageError
from tfr.storage import Access, downloads
from tfr.storage.gcs import objects as gcs
from tfr.storage.gcs.objects import GcsStore
from tfr.storage.store import ABSENT

SMALL = 1000
LARGE = gcs.CHUNK + 1000  # two chunks

store = GcsStore(Access())


def shard(size):
    Path("shard").write_bytes(os.urandom(size))
    return size, file_crc("shard")


def upload(cloud, size):
    """Upload a shard, check what arrived, and return the progress reports."""
    cloud.create()
    sent = []
    store.upload("shard", f"{cloud.url}/shard", shard(size), sent.append, if_version=ABSENT)
    assert cloud.objects() == {"shard": Path("shard").read_bytes()}
    assert sum(sent) == size
    return sent


@pytest.mark.parametrize(("size", "reports"), [(0, []), (SMALL, [SMALL]), (LARGE, [gcs.CHUNK, 1000])])
def test_upload_sends_the_checksum_and_no_content_encoding(cloud, size, reports):
    cloud.proxy.objects_only = True
    assert upload(cloud, size) == reports
    first, *chunks = cloud.proxy.log
    assert first.meta == {"name": "shard", "crc32c": file_crc("shard")}
    assert [chunk.size for chunk in chunks] == (reports if size == LARGE else [])
    assert not any("Content-Encoding" in request.headers for request in cloud.proxy.log)


@pytest.mark.parametrize("fault", [408, 429, 500, 503, "reset", "lost_reply", "corrupt", "corrupt_unnoticed"])
def test_a_small_upload_survives(cloud, fault):
    cloud.proxy.fail(fault, fault, kind="upload")
    upload(cloud, SMALL)
    assert len(cloud.proxy.requests("upload")) == 3


@pytest.mark.parametrize(
    ("faults", "sessions"),
    [
        ((503, "reset", None, 429), 1),
        (("lost_reply", None, "lost_reply"), 1),
        ((None, "lost_session"), 2),
        ((404,), 2),
        (("corrupt",), 2),
        (("short_chunk",), 2),
    ],
)
def test_a_resumable_upload_survives(cloud, faults, sessions):
    cloud.proxy.fail(*faults, kind="chunk")
    upload(cloud, LARGE)
    assert len(cloud.proxy.requests("start")) == sessions


@pytest.mark.parametrize("fault", ["corrupt", "corrupt_unnoticed", 401, 403, 503, "reset"])
def test_a_lasting_fault_is_one_error_and_leaves_no_object(cloud, monkeypatch, fault):
    monkeypatch.setattr("tfr.storage.retries.RETRY_LIMIT", 0.1)
    cloud.proxy.fail(fault, kind="upload", forever=True)
    with pytest.raises(StorageError, match=f"{cloud.url}/shard"):
        upload(cloud, SMALL)
    assert cloud.objects() == {}


@pytest.mark.parametrize("fault", [403, "reset"])
def test_an_error_keeps_the_session_url_secret(cloud, monkeypatch, fault):
    monkeypatch.setattr("tfr.storage.retries.RETRY_LIMIT", 0)
    cloud.proxy.fail(fault, kind="chunk")
    with pytest.raises(StorageError) as caught:
        upload(cloud, LARGE)
    assert "upload_id" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"x" * SMALL, "no longer has"), (b"x", "no longer has"), (None, "Can't read shard")],
)
def test_a_local_file_that_changed_is_not_stored(cloud, content, message):
    cloud.create()
    file = shard(SMALL)
    os.unlink("shard") if content is None else Path("shard").write_bytes(content)
    with pytest.raises(StorageError, match=message):
        store.upload("shard", f"{cloud.url}/shard", file, if_version=ABSENT)
    assert cloud.objects() == {}


@pytest.mark.parametrize(("size", "kind", "fault"), [(SMALL, "upload", 503), (LARGE, "chunk", None)])
def test_stop_ends_retries_and_chunks(cloud, size, kind, fault):
    cloud.create()
    stop = threading.Event()
    cloud.proxy.fail(fault, kind=kind, forever=True)
    cloud.proxy.before = lambda request: request.kind == kind and stop.set()
    with pytest.raises(StorageError):
        store.upload("shard", f"{cloud.url}/shard", shard(size), stop=stop, if_version=ABSENT)
    assert len(cloud.proxy.requests(kind)) == 1


def test_a_precondition_tells_our_own_write_from_anothers(cloud):
    cloud.create()
    cloud.proxy.fail("lost_reply", kind="upload")
    entry = store.write(f"{cloud.url}/a", b"ours", if_version=ABSENT)
    assert [request.status for request in cloud.proxy.requests("upload")] == [200, 412]
    assert entry == store.stat(entry.url)
    with pytest.raises(StorageError, match="Another run"):
        store.write(entry.url, b"mine", if_version=ABSENT)
    assert cloud.objects() == {"a": b"ours"}


def ranges(cloud):
    headers = (
        request.headers["Range"].removeprefix("bytes=") for request in cloud.proxy.requests("download")
    )
    return [tuple(map(int, header.split("-"))) for header in headers]


def test_reads_start_small_grow_to_a_limit_and_stop_at_the_end(cloud, monkeypatch):
    monkeypatch.setattr(downloads, "LONGEST_READ", 1 << 19)
    content = os.urandom(2_000_000)
    cloud.put("a", content)
    with store.open(store.stat(f"{cloud.url}/a"), 10, 1_900_000) as stream:
        head = stream.read(100)
        assert ranges(cloud) == [(10, 9 + downloads.FIRST_READ)]
        assert head + b"".join(iter(lambda: stream.read(5000), b"")) == content[10:1_900_000]
    assert max(last + 1 - first for first, last in ranges(cloud)) == downloads.LONGEST_READ
    assert ranges(cloud)[-1][1] == 1_899_999


def test_a_read_resumes_after_faults(cloud):
    content = os.urandom(300_000)
    cloud.put("a", content)
    cloud.proxy.fail("cut", 503, "reset", "cut", None, "cut", kind="download")
    assert store.open(store.stat(f"{cloud.url}/a"), 5).read() == content[5:]


def test_an_object_replaced_in_mid_read_fails_it(cloud):
    cloud.put("a", bytes(300_000))
    with store.open(store.stat(f"{cloud.url}/a")) as stream:
        stream.read(10)
        cloud.put("a", b"x" * 300_000)
        with pytest.raises(StorageError, match="changed while"):
            stream.read()


def test_an_object_with_content_encoding_is_read_as_stored(cloud):
    stored = gzip.compress(b"a,b\n" * 1000)
    cloud.put("a", stored)
    patch = json.dumps({"contentEncoding": "gzip"})
    cloud.proxy.direct("PATCH", cloud.path("a"), patch, {"Content-Type": "application/json"})
    assert store.open(store.stat(f"{cloud.url}/a")).read() == store.read(f"{cloud.url}/a") == stored


def test_glob_lists_only_under_the_literal_prefix_and_gives_checksums(cloud):
    cloud.put("in/part-1.csv", b"123456789")
    cloud.put("in/part-2/", b"")
    [entry] = store.glob(f"{cloud.url}/in/part-*")
    assert (entry.crc32c, entry.digest) == ("4waSgw==", "md5:JfnnlDI7RTiF9RgfG2JNCw==")
    assert [(r.query["prefix"], r.query["delimiter"]) for r in cloud.proxy.log] == [("in/part-", "/")]
    assert store.stat(f"{cloud.url}/in/part-2/") is None


def test_a_missing_bucket_is_empty(cloud):
    url = f"{cloud.url}/a"
    assert (store.stat(url), store.read(url), list(store.glob(url + "*"))) == (None, None, [])


@pytest.mark.parametrize("url", ["gs://", "gs:///a", "gs://-/a*", "gs://bucket-*/a"])
def test_a_url_needs_one_bucket(cloud, url):
    with pytest.raises(StorageError, match="bucket"):
        list(store.glob(url))


@pytest.mark.parametrize("status", [401, 403])
def test_every_refusal_names_the_url_and_the_remedy(cloud, status):
    cloud.put("a", b"x")
    entry = store.stat(f"{cloud.url}/a")
    cloud.proxy.fail(status, forever=True)
    for call in (
        lambda: store.stat(entry.url),
        lambda: store.read(entry.url),
        lambda: store.open(entry).read(),
        lambda: list(store.list(cloud.url)),
        lambda: store.write(entry.url, b"y"),
        lambda: store.delete(entry.url),
    ):
        with pytest.raises(StorageError, match=rf"{cloud.url}.*HTTP {status}.* -g\."):
            call()


@pytest.mark.parametrize("fault", [None, 429, "reset", "lost_reply"])
def test_a_copy_may_take_several_requests_and_survives_a_fault_in_each(cloud, fault):
    cloud.put("a", b"content")
    cloud.proxy.slow_copies = True
    cloud.proxy.fail(fault, None, fault, kind="copy")
    copy = store.copy(store.stat(f"{cloud.url}/a"), f"{cloud.url}/b", if_version=ABSENT)
    assert (copy, cloud.objects()) == (store.stat(f"{cloud.url}/b"), {"a": b"content", "b": b"content"})
    assert cloud.proxy.requests("download", "upload") == []
