"""Choosing and creating the bucket, and whose files are whose there."""

import pytest

import tfr
from tests.support.cloud import each_cloud
from tests.support.job import (
    MANIFEST,
    SHAPES,
    clean,
    job,
    on,
    published,
    remote,
    run,
    shard,
    stop_after,
    writes,
)
from tests.support.proxy import WRITES
from tests.support.run import snapshot
from tfr.storage.destinations import destination_url
from tfr.storage.remote import ATTEMPTS


def refusal(*arguments, **options):
    with pytest.raises(tfr.StorageError) as caught:
        run(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "url"),
    [(name, None) for name in ("My Data", "ab", "a" * 64, "-abc", "a..b", "google-x", "10.0.0.1", "abc\n")]
    + [("data", url) for url in ("", "bucket/x", "hf://bucket", "gs://", "gs://Bucket", "gs://{fingerprint}")]
    + [("data", f"gs://bucket/{prefix}") for prefix in ("a//b", "../a", "a\nb", "{date}")],
)
def test_a_bad_destination_is_a_usage_error(name, url):
    with pytest.raises(tfr.UsageError, match=r"--destination.*--only-convert"):
        destination_url(name, url)


def test_the_bucket_is_created_where_the_flags_say_even_if_the_reply_is_lost(cloud):
    job(5, name=cloud.bucket)
    cloud.proxy.fail("lost_reply", kind="create_bucket")
    assert run(only_convert=False, gcp_project_id="mine", bucket_location="EU").uploaded == 1
    create = cloud.proxy.requests("create_bucket")[0]
    assert (create.query["project"], create.meta["location"]) == ("mine", "EU")


@pytest.mark.parametrize("doubt", ["foreign", "forbidden", "objects_only", "taken_meanwhile"])
def test_a_bucket_named_after_the_dataset_may_be_a_strangers(cloud, doubt):
    cloud.create()
    if doubt == "objects_only":
        cloud.proxy.objects_only = True
    else:
        (cloud.proxy.forbidden if doubt == "forbidden" else cloud.proxy.foreign).add(cloud.bucket)
    if doubt == "taken_meanwhile":
        cloud.proxy.fail(404, kind="list")
    job(5, name=cloud.bucket)
    message = refusal(only_convert=False)
    assert all(word in message for word in ("someone else's", "--destination", "-g ", "--only-convert"))


@pytest.mark.parametrize(
    ("fault", "kind"), [(401, None), (403, None), (403, "create_bucket"), ("reset", None)]
)
def test_an_unusable_bucket_fails_at_once(cloud, monkeypatch, fault, kind):
    monkeypatch.setattr("tfr.storage.retries.FIRST_CONTACT", 0.5)
    monkeypatch.setattr("tfr.storage.retries.RETRY_LIMIT", 1e6)  # would hang, if it applied
    cloud.proxy.fail(fault, kind=kind, forever=True)
    job(5)
    message = refusal(cloud)
    assert all(word in message for word in (cloud.url, "-g ", "--only-convert"))


def test_every_request_of_a_replacement_names_the_payer_and_none_lists_the_whole_prefix(cloud):
    cloud.create()
    cloud.proxy.objects_only = cloud.proxy.requester_pays = True
    job(30, "old", **SHAPES["index"])
    assert "billing_project" in refusal(cloud)
    cloud.proxy.log.clear()
    run(cloud, billing_project="payer")
    assert "set/" not in {request.query["prefix"] for request in cloud.proxy.requests("list")}
    job(20)
    run(cloud, billing_project="payer", overwrite=True)
    assert {request.query.get("userProject") for request in cloud.proxy.log} == {"payer"}
    assert (cloud.proxy.requests("download", name="tfrecord"), remote(cloud)) == ([], published(clean()))


@each_cloud
def test_a_replacement_deletes_only_its_own_files(cloud):
    others = {shard(9, 99): b"the user's", "data.csv": b"x", "notes.manifest.json": b"not ours"}
    others[".data.journal.txt"] = others[".data.v2.staged-0123456789abcdef-0123456789abcdef"] = b"theirs"
    for name, content in others.items():
        cloud.put(f"set/{name}", content)
    job(40, "old")
    run(cloud)
    job(20)
    run(cloud, overwrite=True)
    assert remote(cloud) == published(clean()) | others


@pytest.mark.parametrize("passed", range(14))
def test_any_write_may_be_refused(cloud, passed):
    job(20, "old")
    run(cloud)
    job(10)
    cloud.proxy.fail(*[None] * passed, 400, kind=WRITES, forever=True)
    try:
        run(cloud, overwrite=True)
    except tfr.StorageError as error:
        assert "400" in str(error)  # noqa: PT017
    cloud.proxy.hang_up()
    cloud.proxy.heal()
    assert tfr.verify(f"{cloud.url}/set").ok
    run(cloud, overwrite=True)
    assert remote(cloud) == published(clean())


@each_cloud
def test_an_object_that_changes_before_the_manifest_is_written_fails_the_run(cloud):
    job(5)
    spoil = on("Uploaded data.tfrecord", lambda: cloud.put(f"set/{shard(0, 1)}", b"other bytes"))
    assert f"{shard(0, 1)} is missing or differs" in refusal(cloud, on_event=spoil)
    assert MANIFEST not in remote(cloud)
    run(cloud)
    assert remote(cloud) == published(clean())


def test_another_datasets_file_is_refused_even_with_overwrite(cloud):
    job(5, name="a-train")
    run(cloud)
    before = remote(cloud)
    job(5, name="a", top={"splits": {"fractions": {"train": 1}}})
    for options in ({"to_path": "fresh", "destination": f"{cloud.url}/set", "only_convert": False}, {}):
        assert "belongs to the dataset 'a-train'" in refusal(overwrite=True, **options)
    assert remote(cloud) == snapshot() == before


def test_a_name_in_a_journal_that_another_dataset_took_is_theirs(cloud):
    job(5, name="a", top={"splits": {"fractions": {"train": 1}}})
    stop_after("a-train", cloud)
    job(5, name="a-train")
    run(cloud)
    job(5, name="a")
    run(cloud)
    assert remote(cloud) == snapshot()


def test_tfds_metadata_is_replaced_only_if_it_is_the_datasets(cloud):
    cloud.put("set/dataset_info.json", b"{}")
    job(20, **SHAPES["tfds"])
    assert "this run would replace it" in refusal(cloud, overwrite=True)
    cloud.delete("set/dataset_info.json")
    cloud.proxy.fail(*[400] * ATTEMPTS, kind="upload", name=MANIFEST)
    refusal(cloud)
    job(30, **SHAPES["tfds"])
    run(cloud)
    assert remote(cloud) == published(clean())


@pytest.mark.parametrize("journal", ["{", '{"fingerprint": "", "paths": ["../other"]}'])
def test_a_damaged_journal_leads_to_no_other_file(cloud, journal):
    cloud.put("other", b"theirs")
    cloud.put("set/.data.journal.json", journal)
    job(5)
    run(cloud)
    assert ("other" in cloud.objects(), remote(cloud)) == (True, clean())
    cloud.proxy.log.clear()
    assert (run(cloud).status, writes(cloud)) == ("unchanged", [])
