"""Whole runs under the rules that real buckets, accounts and organisations have."""

import shutil

import pytest

import tfr
from tests.support.corpus import in_bucket
from tests.support.job import MANIFEST, clean, job, published, remote, run, sent, shard, stop_after, writes
from tests.support.proxy import LOCKS
from tests.support.run import metadata, snapshot
from tfr.storage import Access
from tfr.storage.gcs.objects import GcsStore

JOURNAL = ".data.journal-"

each_lock = pytest.mark.parametrize("lock", LOCKS)
both_kinds_of_lock = pytest.mark.parametrize("lock", ["retention", "create only"])


def dataset(cloud):
    return {path: content for path, content in remote(cloud).items() if not path.startswith(JOURNAL)}


def assert_written_then_unchanged(cloud, **options):
    assert run(cloud, **options).status == "written"
    assert dataset(cloud) == published(clean())
    assert tfr.verify(f"{cloud.url}/set").ok
    cloud.proxy.log.clear()
    assert run(cloud, **options).status == "unchanged"
    shutil.rmtree("out", ignore_errors=True)
    assert run(cloud, **options).status == "unchanged"
    assert cloud.proxy.requests("upload", "start") == []


@pytest.mark.parametrize("delete", [False, True])
def test_a_managed_key(cloud, delete):
    cloud.proxy.managed_key = True
    job(30, index=True, compression_type="NONE")
    assert_written_then_unchanged(cloud, delete_after_upload=delete)


def test_under_a_managed_key_only_what_differs_is_sent_again(cloud):
    cloud.proxy.managed_key = True
    job(30)
    run(cloud)
    cloud.put(f"set/{shard(1, 3)}", remote(cloud)[shard(1, 3)][::-1])
    cloud.put("set/data.csv", "not the dataset's")
    cloud.proxy.log.clear()
    assert (run(cloud).uploaded, len(sent(cloud))) == (1, 1)
    assert cloud.proxy.requests("stat", name="data.csv") == []


def test_input_under_a_managed_key_keeps_its_fingerprint_and_is_not_downloaded(cloud):
    metadata(from_path=in_bucket(cloud))
    plain = run(dry_run=True).fingerprint
    cloud.proxy.managed_key = True
    assert run(cloud).fingerprint == plain
    cloud.proxy.log.clear()
    assert run(cloud).status == "unchanged"
    assert cloud.proxy.requests("download", name=".csv") == []


def test_a_new_bucket_has_uniform_access(cloud):
    cloud.proxy.uniform_policy = cloud.proxy.federated = True
    job(30)
    assert_written_then_unchanged(cloud)


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_bucket_that_lacks_uniform_access_fails_the_probe(cloud, dry_run):
    cloud.create()
    cloud.proxy.federated = True
    job(30)
    with pytest.raises(tfr.StorageError, match=r"HTTP 412.*--uniform-bucket-level-access"):
        run(cloud, dry_run=dry_run)
    assert [request.name.endswith(".probe") for request in writes(cloud)] == [True]


@pytest.mark.parametrize("kind", ["create_bucket", "upload"])
def test_any_other_policy_is_not_taken_for_another_run(cloud, kind):
    cloud.proxy.fail(412, kind=kind)
    job(30)
    with pytest.raises(tfr.StorageError, match=r"HTTP 412, Scripted fault\. A policy forbids this"):
        run(cloud)


@each_lock
def test_a_bucket_where_nothing_can_be_deleted(cloud, lock):
    cloud.proxy.lock = lock
    job(30)
    assert_written_then_unchanged(cloud)
    assert remote(cloud) != dataset(cloud)
    assert len(tfr.read_dataframe(f"{cloud.url}/set/*")) == 29
    cloud.proxy.lock = None
    assert run(cloud).status == "unchanged"
    assert remote(cloud) == published(clean())


@both_kinds_of_lock
def test_a_lost_reply_is_not_an_attempt_to_replace_an_object(cloud, lock):
    cloud.proxy.lock = lock
    for name in (JOURNAL, shard(1, 3), MANIFEST):
        cloud.proxy.fail("lost_reply", kind="upload", name=name)
    job(30)
    assert_written_then_unchanged(cloud)


@both_kinds_of_lock
def test_a_stopped_run_resumes_under_its_old_journal(cloud, lock):
    cloud.proxy.lock = lock
    job()
    stop_after(shard(7), cloud)
    assert "is unfinished" in str(tfr.verify(f"{cloud.url}/set"))
    assert_written_then_unchanged(cloud)


@both_kinds_of_lock
def test_other_input_cannot_take_over_from_a_stopped_run(cloud, lock):
    cloud.proxy.lock = lock
    job(word="old")
    stop_after(shard(7), cloud)
    before = remote(cloud)
    job()
    with pytest.raises(tfr.StorageError, match=r"\{fingerprint\} in --destination"):
        run(cloud)
    assert remote(cloud) == before


@each_lock
@pytest.mark.parametrize("how", ["overwrite", "force", "dry_run", "only_upload"])
def test_a_dataset_that_cannot_be_replaced_stays_whole(cloud, lock, how):
    job(30, "old")
    run(cloud)
    cloud.proxy.lock = lock
    if how != "force":
        job(20)
    if how == "only_upload":
        run()
    before = dataset(cloud), published(snapshot())
    with pytest.raises(tfr.StorageError, match=r"\{fingerprint\} in --destination"):
        run(cloud, **{"overwrite": True, how: True})
    assert (dataset(cloud), published(snapshot())) == before
    assert tfr.verify(f"{cloud.url}/set").rows == 29
    assert run(destination=f"{cloud.url}/{{fingerprint}}", only_convert=False).status == "written"


@both_kinds_of_lock
def test_a_forced_run_that_was_refused_is_not_resumed(cloud, lock):
    cloud.proxy.lock = lock
    job(30)
    run(cloud)
    with pytest.raises(tfr.StorageError, match=r"\{fingerprint\} in --destination"):
        run(cloud, force=True)
    assert run(cloud).status == "unchanged"


@pytest.mark.parametrize("lock", sorted(LOCKS.keys() - {"create only"}))
def test_one_locked_shard_keeps_the_whole_dataset(cloud, lock):
    job(30, "old")
    run(cloud)
    before = remote(cloud)
    cloud.proxy.lock, cloud.proxy.locked = lock, shard(2, 3)
    job(20)
    with pytest.raises(tfr.StorageError, match=f"{shard(2, 3)} is under a retention period or a hold"):
        run(cloud, overwrite=True)
    assert remote(cloud) == before


def test_a_locked_shard_does_not_stop_the_repair_of_another(cloud):
    job(30)
    run(cloud)
    cloud.proxy.lock, cloud.proxy.locked = "hold", shard(2, 3)
    cloud.delete(f"set/{shard(0, 3)}")
    assert run(cloud).uploaded == 1


def test_a_retention_period_that_has_ended_is_not_a_lock(cloud, monkeypatch):
    cloud.put("a", b"x")
    cloud.proxy.lock = "retention"
    monkeypatch.setitem(LOCKS["retention"][0], "retentionExpirationTime", "2020-01-01T00:00:00.000Z")
    assert not GcsStore(Access()).stat(f"{cloud.url}/a").locked


@both_kinds_of_lock
def test_spill_files_that_cannot_be_deleted_are_named_once(cloud, lock, monkeypatch):
    monkeypatch.setattr("tfr.stages.shuffle.spiller.SPILL_BYTES", 200_000)
    monkeypatch.setattr("tfr.stages.shuffle.spiller.REGROUP_FILES", 3)
    cloud.proxy.lock = lock
    metadata(from_path=in_bucket(cloud), shuffle=True)
    result = run(cloud, temp_dir=f"{cloud.url}/temp")
    assert sum(f"Scratch files stay in {cloud.url}/temp/.tfr-spill-" in note for note in result.notes) == 1
    assert (result.status, run(cloud).status) == ("written", "unchanged")


@pytest.mark.parametrize("only_upload", [False, True])
@pytest.mark.parametrize(
    ("rule", "advice"), [("read_only", "Grant the account"), ("read_only_scope", "scope cloud-platform")]
)
def test_a_dry_run_fails_where_the_run_may_not_write(cloud, rule, advice, only_upload):
    job(30)
    if only_upload:
        run()
    cloud.create()
    assert run(cloud, dry_run=True, only_upload=only_upload).status == "planned"
    setattr(cloud.proxy, rule, True)
    with pytest.raises(tfr.StorageError, match=f"Can't write .*HTTP 403.*{advice}"):
        run(cloud, dry_run=True, only_upload=only_upload)
    assert [request.status for request in writes(cloud)] == [412, 403]


def test_a_read_only_account_finds_a_dataset_unchanged_beside_its_journal(cloud):
    cloud.proxy.lock = "retention"
    job(30)
    run(cloud)
    cloud.proxy.read_only = True
    assert [run(cloud, dry_run=dry_run).status for dry_run in (True, False)] == ["unchanged"] * 2


def test_a_size_that_a_reply_lacks_is_asked_for(cloud):
    cloud.proxy.hidden = {"list": ["size"], "upload": ["size"]}
    metadata(from_path=in_bucket(cloud))
    assert_written_then_unchanged(cloud)


def test_an_object_with_no_size_at_all_is_empty_only_if_its_checksum_says_so(cloud):
    cloud.proxy.hidden = {"list": ["size"], "stat": ["size"]}
    cloud.put("empty.csv", "")
    assert [entry.size for entry in GcsStore(Access()).list(cloud.url)] == [0]
    cloud.put("rows.csv", "a,1\n")
    with pytest.raises(tfr.StorageError, match=r"no size for .*rows\.csv"):
        tfr.convert(metadata(from_path=cloud.url), only_convert=True)


@pytest.mark.parametrize("lock", ["retention", "event hold"])
def test_a_dataset_whose_lock_has_ended_is_replaced_where_new_objects_are_locked(cloud, lock):
    def end_the_locks():
        cloud.proxy.unlocked |= {e.version for e in GcsStore(Access()).list(f"{cloud.url}/set")}

    cloud.proxy.lock = lock
    for word in ("old", "new", "third"):
        job(30, word)
        result = run(cloud, overwrite=True)
        shards = {path: content for path, content in clean().items() if "tfrecord" in path}
        assert {path: content for path, content in remote(cloud).items() if "tfrecord" in path} == shards
        assert tfr.read_dataframe(f"{cloud.url}/set")["t"][0] == f"{word} row 0"
        assert (tfr.verify(f"{cloud.url}/set").ok, run(cloud).status) == (True, "unchanged")
        end_the_locks()
    assert "still lists hidden copies" in result.notes[-1]
    cloud.proxy.lock = None
    assert (run(cloud).status, remote(cloud)) == ("unchanged", published(clean()))


def test_a_replacement_under_a_managed_key_with_slow_copies_and_a_busy_manifest(cloud):
    cloud.proxy.managed_key = cloud.proxy.slow_copies = True
    job(30, "old")
    run(cloud)
    job(30)
    cloud.proxy.fail(None, 429, kind="upload", name=MANIFEST)  # one name takes one write a second
    run(cloud, overwrite=True)
    assert remote(cloud) == published(clean())
