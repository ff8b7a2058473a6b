"""What is particular to S3. The tests of stores, of publishing and of input run there too."""

import os
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import tfr
from tests.support.job import MANIFEST, clean, flags, job, published, remote, run, shard
from tests.support.run import cli
from tfr.checksum import Sum
from tfr.dataset.location import Location
from tfr.storage import Access, store_for
from tfr.storage.s3 import objects
from tfr.storage.store import ABSENT, ConflictError

pytestmark = pytest.mark.s3
PART = 5 << 20  # the least that S3 takes
CONTENT = os.urandom(PART + 1000)


@pytest.fixture
def store(s3, monkeypatch):
    for name in ("PART", "LARGEST_COPY", "COPIED_PART"):
        monkeypatch.setattr(objects, name, PART)
    return store_for(s3.url, Access())


def upload(store, url, content=CONTENT, if_version=ABSENT, **options):
    Path("file").write_bytes(content)
    return store.upload("file", url, Sum([content]).pair, if_version=if_version, **options)


def unfinished(s3):
    return s3.proxy.direct("GET", f"/{s3.bucket}?uploads").body.count(b"<UploadId>")


@pytest.mark.parametrize("size", [0, PART, PART + 1])
def test_large_files_go_in_parts_and_are_copied_so(s3, store, size):
    sent, crc = [], Sum([CONTENT[:size]]).pair[1]
    entry = upload(store, f"{s3.url}/a", CONTENT[:size], sent=sent.append)
    assert (sum(sent), len(s3.proxy.requests("chunk"))) == (size, 2 * (size > PART))
    copy = store.copy(next(store.list(s3.url)), f"{s3.url}/b", if_version=ABSENT)
    assert s3.objects() == dict.fromkeys("ab", CONTENT[:size])
    assert [store.checksum(stored) for stored in (entry, copy, *store.list(s3.url))] == [crc] * 4
    assert s3.proxy.requests("download") == []
    assert not any(request.headers["Content-Encoding"] for request in s3.proxy.log)


@pytest.mark.parametrize("fault", [503, 409, "reset", "lost_reply"])
@pytest.mark.parametrize("kind", ["upload", "start", "chunk", "finish", "copy", "delete"])
def test_any_request_may_fail_once(s3, store, fault, kind):
    s3.proxy.fail(fault, kind=kind)
    small, large = upload(store, f"{s3.url}/a", b"small"), upload(store, f"{s3.url}/b")
    store.copy(small, large.url, if_version=large.version)
    store.delete(small.url, if_version=small.version)
    assert s3.objects() == {"b": b"small"}
    assert fault in [request.fault for request in s3.proxy.log]


@pytest.mark.parametrize(
    ("fault", "kind"), [("corrupt", "upload"), ("corrupt", "chunk"), ("corrupt_unnoticed", "upload")]
)
@pytest.mark.parametrize("has_checksums", [True, False])
def test_a_damaged_body_is_sent_again(s3, store, fault, kind, has_checksums):
    s3.proxy.has_checksums = has_checksums
    s3.proxy.fail(fault, fault, kind=kind)
    upload(store, f"{s3.url}/a", content := CONTENT if kind == "chunk" else b"small")
    assert s3.objects() == {"a": content}


@pytest.mark.parametrize("status", [404, 409])
def test_parts_are_sent_again_if_their_upload_is_lost(s3, store, status):
    s3.proxy.fail(status, kind="finish")
    upload(store, f"{s3.url}/a")
    assert (s3.objects(), len(s3.proxy.requests("start")), unfinished(s3)) == ({"a": CONTENT}, 2, 0)


def test_parts_are_conditional_and_none_is_left(s3, store):
    s3.put("a", b"another run's")
    with pytest.raises(ConflictError):
        upload(store, f"{s3.url}/a")
    stop = threading.Event()
    with pytest.raises(tfr.StorageError, match="was stopped"):
        upload(store, f"{s3.url}/b", sent=lambda _: stop.set(), stop=stop)
    assert (s3.objects(), unfinished(s3)) == ({"a": b"another run's"}, 0)


@pytest.mark.parametrize("size", [10, PART + 10])
@pytest.mark.parametrize(
    "change", [lambda data: data[:-1], lambda data: data + b"x", lambda data: data[::-1]]
)
def test_a_file_that_is_not_as_recorded_is_not_stored(s3, store, size, change):
    Path("file").write_bytes(change(CONTENT[:size]))
    with pytest.raises(tfr.StorageError, match="no longer has its recorded size and checksum"):
        store.upload("file", f"{s3.url}/a", Sum([CONTENT[:size]]).pair, if_version=ABSENT)
    assert (s3.objects(), unfinished(s3)) == ({}, 0)


def test_the_commands_and_readers(s3):
    job(shuffle=True, index=True, compression_type="NONE")
    wanted, url = published(clean()), f"{s3.url}/set"
    cli(*flags(s3, delete_after_upload=True), "--temp-dir", f"{s3.url}/temp")
    assert (remote(s3), s3.objects("temp/")) == (wanted, {})
    s3.proxy.log.clear()
    assert (run(s3).status, s3.proxy.requests("download", name="tfrecord")) == ("unchanged", [])
    assert sum(len(batch["y"]) for batch in tfr.batches(Path(url), 7)) == len(tfr.source(url)) == 115
    assert tfr.source(url)[50]["y"] == tfr.read_dataframe(f"{url}/*-of-*")["y"][50]
    assert "115 rows" in cli("verify", url).stdout
    cli("inspect", url, "--html", f"{s3.url}/page.html")
    assert s3.objects("page")
    with pytest.raises(tfr.UsageError, match=r"TensorFlow can't open s3://.*tfr\.batches"):
        tfr.load(url)


def test_a_dataset_that_another_tool_copied_is_checked_by_download(s3):
    job()
    for path, content in (wanted := published(clean())).items():
        s3.put(f"set/{path}", content)
    assert run(s3).status == "unchanged"
    s3.put(f"set/{shard(3)}", wanted[shard(3)][::-1])
    assert (run(s3).uploaded, remote(s3)) == (1, wanted)


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("no bucket", "tfr does not create S3 buckets"),
        ("no keys", "no AWS credentials were found. Set AWS_PROFILE"),
        ("no profile", r"profile \(nobody\) could not be found"),
        ("no server", "the connection failed.*AWS_ENDPOINT_URL"),
        ("read only", "HTTP 403.*Grant the account.*another account, set AWS_PROFILE"),
        ("no conditions", "ignores If-Match"),
    ],
)
def test_an_unusable_destination_fails_before_any_conversion(s3, monkeypatch, trouble, message):
    job()
    s3.proxy.read_only, s3.proxy.has_conditions = trouble == "read only", trouble != "no conditions"
    monkeypatch.setattr("tfr.storage.retries.FIRST_CONTACT", 0.1)
    variables = {
        "no keys": {"AWS_ACCESS_KEY_ID": ""},
        "no profile": {"AWS_PROFILE": "nobody"},
        "no server": {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"},
    }
    for name, value in variables.get(trouble, {}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(tfr.StorageError, match=message):
        tfr.convert("m.json", destination=s3.url + "-other" * (trouble == "no bucket"))
    assert (s3.objects(), s3.proxy.requests("create_bucket"), os.path.exists("out")) == ({}, [], False)


@pytest.mark.parametrize("status", [400, 403])
def test_a_refusal_with_no_body_names_the_credentials(s3, status):
    s3.proxy.fail(status, kind="stat", forever=True)
    with pytest.raises(tfr.StorageError, match="may be wrong or expired"):
        tfr.convert(f"{s3.url}/a.csv", to_path="out")


def test_an_account_that_may_not_delete_leaves_no_tombstone(s3, monkeypatch):
    job(20, "old")
    run(s3)
    job(10)
    with monkeypatch.context() as patch:
        patch.setattr(Location, "sweep", lambda *_: None)
        run(s3, overwrite=True)
    before = remote(s3)
    s3.proxy.fail(403, kind="delete", forever=True)
    assert (run(s3).status, remote(s3)) == ("unchanged", before)


def test_a_stopped_replacement_resumes_and_no_two_runs_write_one_hidden_name(s3):
    """A run could otherwise bring back a file that was deleted to make a stalled copy fail."""
    job(30, "old")
    run(s3)
    job(30)
    s3.proxy.log.clear()
    for faults in ([403], [None, 403]):
        s3.proxy.fail(*faults, kind="upload", name=".staged-", forever=True)
        with pytest.raises(tfr.StorageError, match="403"):
            run(s3, overwrite=True)
        for thread in (running for running in threading.enumerate() if running.name == "tfr-upload"):
            thread.join()
        s3.proxy.heal()
    assert run(s3, overwrite=True).uploaded == 2
    names = [request.name for request in s3.proxy.requests("upload", name=".staged-")]
    assert (len(set(names)), remote(s3)) == (len(names), published(clean()))


def test_a_public_bucket_needs_no_keys(s3, monkeypatch):
    s3.put("in/a.csv", "t,y\na,1\n")
    s3.proxy.public = True
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert tfr.convert(f"{s3.url}/in", to_path="out").rows == 1


@pytest.mark.parametrize("managed_key", [False, True])
def test_only_an_etag_that_is_an_md5_tells_two_files_of_one_size_apart(s3, managed_key):
    s3.proxy.managed_key = managed_key
    s3.put("a.csv", "t,y\na,1\n")
    tfr.convert(f"{s3.url}/*.csv", to_path="out")
    s3.put("b.csv", "t,y\na,2\n")
    if managed_key:
        with pytest.raises(tfr.InputError, match="has the same size as"):
            tfr.convert(f"{s3.url}/*.csv", to_path="out", append=True)
    else:
        assert tfr.convert(f"{s3.url}/*.csv", to_path="out", append=True).rows == 2


@pytest.mark.parametrize("stalled", ["manifest", "copy", "delete"])
def test_a_request_that_arrives_after_the_old_dataset_is_back_changes_nothing(s3, monkeypatch, stalled):
    """The ETags are then those that it expects. The other run stops before its last sweep."""
    job(20, "old")
    run(s3, delete_after_upload=True)
    old, waiting, done = remote(s3), threading.Event(), threading.Event()
    os.rename("m.json", "old.json")
    job(30 if stalled == "delete" else 20, file="new.csv")
    name = MANIFEST if stalled == "manifest" else shard(0, 2)

    def stall(request):
        if request.kind in ("upload", "copy", "delete") and name in request.name and not waiting.is_set():
            waiting.set()
            done.wait(60)

    def replace():
        with suppress(tfr.StorageError):
            run(s3, overwrite=True, to_path="stalled")

    s3.proxy.before = stall
    thread = threading.Thread(target=replace)
    thread.start()
    waiting.wait(60)
    if stalled == "manifest":
        tfr.convert("old.json", destination=f"{s3.url}/set", overwrite=True, batch_size=7)
    with monkeypatch.context() as patch:
        if stalled == "copy":
            patch.setattr(Location, "tidy", lambda *_: None)
        tfr.convert("old.json", destination=f"{s3.url}/set", overwrite=True)
    done.set()
    thread.join()
    assert old.items() <= remote(s3).items()
