import json
from pathlib import Path

import pytest
from tfr.dataset.remote.destination import Destination

from tests.support.proxy import WRITES
from tfr.checksum import file_crc
from tfr.dataset.manifest import File, Manifest, Shard
from tfr.dataset.ownership import refuse_foreign
from tfr.errors import StorageError, UsageError
from tfr.storage import Access, LocalStore

JOURNAL = ".data.journal.json"
MANIFEST = "data.manifest.json"


def dataset(fingerprint, paths=2, name="data"):
    """Write the files of a dataset to the folder `fingerprint`, and return its manifest."""
    if isinstance(paths, int):
        paths = [f"{name}.tfrecord-{k}" for k in range(paths)]
    shards = []
    for path in paths:
        entry = LocalStore().write(f"{fingerprint}/{path}", f"{fingerprint} {path}".encode())
        shards.append(Shard(path, entry.size, file_crc(entry.url), None, 1))
    counts = {"format_version": 1, "rows": len(shards), "rejected": 0, "features": ()}
    return Manifest(name=name, fingerprint=fingerprint, compression="NONE", shards=tuple(shards), **counts)


def looked(url, manifest):
    place = Destination(manifest.name, url, Access(), None)
    place.connect()
    place.look(manifest.fingerprint)
    return place


def begun(url, manifest, overwrite=False):
    place = looked(url, manifest)
    place.begin(manifest.fingerprint, [file.path for file in manifest.files], overwrite)
    return place


def send(place, manifest):
    return [place.send(f"{manifest.fingerprint}/{file.path}", file) for file in manifest.files]


def run(url, manifest, overwrite=False):
    place = begun(url, manifest, overwrite)
    sent = send(place, manifest)
    place.publish(manifest)
    return sent


def content(manifest, prefix=""):
    files = {prefix + f.path: Path(manifest.fingerprint, f.path).read_bytes() for f in manifest.files}
    return files | {f"{prefix}{manifest.name}.manifest.json": manifest.to_json()}


def refusal(call, *arguments):
    with pytest.raises(StorageError) as caught:
        call(*arguments)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "url"),
    [(name, None) for name in ("My Data", "ab", "a" * 64, "-abc", "a..b", "google-x", "10.0.0.1", "abc\n")]
    + [("data", url) for url in ("", "bucket/x", "s3://bucket", "gs://", "gs://Bucket", "gs://{fingerprint}")]
    + [("data", f"gs://bucket/{prefix}") for prefix in ("a//b", "../a", "a\nb", "{date}")],
)
def test_a_bad_destination_is_a_usage_error(name, url):
    with pytest.raises(UsageError, match=r"--destination.*--only-convert"):
        Destination(name, url, Access(), None)


def test_connect_creates_the_bucket_where_it_is_told(cloud):
    Destination(cloud.bucket, None, Access(project="mine"), "EU").connect()
    [create] = cloud.proxy.requests("create_bucket")
    assert (create.query["project"], create.meta["location"], cloud.exists()) == ("mine", "EU", True)


def test_a_dry_run_writes_nothing_and_reads_a_missing_bucket_as_empty(cloud):
    place = Destination(cloud.bucket, None, Access(), None)
    place.connect(create=False)
    place.look("one")
    place.check("one", ["a"], overwrite=False)
    assert (place.url, place.manifest, cloud.proxy.requests(*WRITES)) == (cloud.url, None, [])


def test_a_bucket_named_after_the_dataset_is_used_if_the_project_lists_it(cloud):
    cloud.proxy.fail("lost_reply", kind="create_bucket")
    manifest = dataset("one", name=cloud.bucket)
    assert run(None, manifest) == [True, True]
    assert run(None, manifest) == [False, False]
    assert cloud.objects() == content(manifest)


@pytest.mark.parametrize("doubt", ["foreign", "forbidden", "objects_only", "taken_meanwhile"])
def test_a_bucket_named_after_the_dataset_may_be_a_strangers(cloud, doubt):
    cloud.create()
    if doubt == "objects_only":
        cloud.proxy.objects_only = True
    else:
        (cloud.proxy.forbidden if doubt == "forbidden" else cloud.proxy.foreign).add(cloud.bucket)
    if doubt == "taken_meanwhile":
        cloud.proxy.fail(404, kind="list")
    message = refusal(Destination(cloud.bucket, None, Access(), None).connect)
    assert all(word in message for word in ("someone else's", "--destination", "-g ", "--only-convert"))


@pytest.mark.parametrize(
    ("fault", "kind"), [(401, None), (403, None), (403, "create_bucket"), ("reset", None)]
)
def test_an_unusable_bucket_fails_at_connect(cloud, monkeypatch, fault, kind):
    monkeypatch.setattr("tfr.storage.gcs.retries.FIRST_CONTACT", 0.5)
    monkeypatch.setattr("tfr.storage.gcs.retries.PATIENCE", 1e6)  # would hang, if it applied
    cloud.proxy.fail(fault, kind=kind, forever=True)
    message = refusal(Destination("data", cloud.url, Access(), None).connect)
    assert all(word in message for word in (cloud.url, "-g ", "--only-convert"))


def test_a_read_only_account_fails_at_begin_and_leaves_the_dataset(cloud):
    old = dataset("old")
    run(cloud.url, old)
    cloud.proxy.read_only = True
    message = refusal(begun, cloud.url, dataset("new"), True)
    assert all(word in message for word in ("403", "-g ", "--only-convert"))
    assert cloud.objects() == content(old)


def test_object_permissions_and_a_billing_project_are_enough(cloud):
    cloud.create()
    cloud.proxy.objects_only = cloud.proxy.requester_pays = True
    assert "billing_project" in refusal(Destination("data", cloud.url, Access(), None).connect)
    cloud.proxy.log.clear()
    for manifest in dataset("old", 3), dataset("new", 2):
        place = Destination("data", cloud.url, Access(billing_project="payer"), None)
        place.connect()
        place.look(manifest.fingerprint)
        place.begin(manifest.fingerprint, [file.path for file in manifest.files], overwrite=True)
        send(place, manifest)
        place.publish(manifest)
    assert cloud.objects() == content(manifest)
    assert {request.query.get("userProject") for request in cloud.proxy.log} == {"payer"}
    assert not [request for request in cloud.proxy.log if "bucket" in request.kind]


def test_a_fingerprint_in_the_prefix_keeps_every_version(cloud):
    one, two = dataset("one"), dataset("two")
    url = cloud.url + "/v/{fingerprint}/"
    run(url, one)
    run(url, two)
    assert cloud.objects() == content(one, "v/one/") | content(two, "v/two/")
    place = looked(url, one)
    assert (place.url, place.manifest_url) == (f"{cloud.url}/v/one", f"{cloud.url}/v/one/{MANIFEST}")


def test_look_finds_every_file_without_listing_the_whole_bucket(cloud):
    cloud.proxy.page_size = 1
    manifest = dataset("one", ["data-0", "data-1", "index/data-0", "features.json", "part-0", "x/part-1"])
    run(cloud.url, manifest)
    place = looked(cloud.url, manifest)
    assert place.manifest == manifest
    assert all(map(place.holds, manifest.files))
    first = manifest.files[0]
    assert not place.holds(File(first.path, first.bytes, "AAAAAA=="))
    assert not place.holds(File(first.path, first.bytes + 1, first.crc32c))
    assert all(request.query["prefix"] for request in cloud.proxy.requests("list"))


def test_a_stopped_run_resumes_also_with_another_tools_shard_names(cloud):
    manifest = dataset("one", ["part-0", "part-1", "data/part-2"])
    place = begun(cloud.url, manifest)
    for file in manifest.files[1:]:
        place.send(f"one/{file.path}", file)
    assert run(cloud.url, manifest) == [True, False, False]
    assert cloud.objects() == content(manifest)


def test_a_different_dataset_needs_overwrite_and_only_its_files_go(cloud):
    others = {"data.tfrecord-9": b"the user's", "data.csv": b"x", "notes.manifest.json": b"not ours"}
    for name, data in others.items():
        cloud.put(name, data)
    old, new = dataset("old", 4), dataset("new", 2)
    run(cloud.url, old)
    assert "--overwrite" in refusal(run, cloud.url, new)
    assert cloud.objects() == content(old) | others
    run(cloud.url, new, overwrite=True)
    assert cloud.objects() == content(new) | others


def test_repair_needs_no_overwrite(cloud):
    manifest = dataset("one", 3)
    run(cloud.url, manifest)
    cloud.put("data.tfrecord-0", b"damaged")
    cloud.delete("data.tfrecord-2")
    assert run(cloud.url, manifest) == [True, False, True]
    assert cloud.objects() == content(manifest)


@pytest.mark.parametrize("writes", range(8))
def test_a_run_may_die_after_any_write(cloud, writes):
    old, new, last = dataset("old", 4), dataset("new", 2), dataset("last", ["data-last"])
    run(cloud.url, old)
    cloud.proxy.fail(*[None] * writes, 400, kind=WRITES, forever=True)
    assert "400" in refusal(run, cloud.url, new, True)
    cloud.proxy.heal()
    objects = cloud.objects()
    if MANIFEST in objects:
        published = {"old": old, "new": new}[json.loads(objects[MANIFEST])["fingerprint"]]
        assert content(published).items() <= objects.items()
    run(cloud.url, last, overwrite=True)
    assert cloud.objects() == content(last)


@pytest.mark.parametrize("fault", [429, 500, 503, "reset", "lost_reply", "cut"])
def test_every_request_may_fail_once(cloud, fault):
    cloud.proxy.page_size = 2
    cloud.proxy.fail(*[fault, None] * 200)
    run(cloud.url, dataset("old", 3))
    new = dataset("new", 2)
    run(cloud.url, new, overwrite=True)
    assert cloud.objects() == content(new)


def test_publish_confirms_every_object(cloud):
    manifest = dataset("one")
    place = begun(cloud.url, manifest)
    send(place, manifest)
    cloud.put("data.tfrecord-1", b"one data.tfrecord-X")
    assert "data.tfrecord-1" in refusal(place.publish, manifest)
    assert MANIFEST not in cloud.objects()


@pytest.mark.parametrize("earlier", [False, True])
def test_a_run_that_is_overtaken_stops_without_harm(cloud, earlier):
    if earlier:
        run(cloud.url, dataset("old"))
    slow, quick = dataset("slow"), dataset("quick")
    place = begun(cloud.url, slow, overwrite=True)
    run(cloud.url, quick)
    assert "Another run" in refusal(send, place, slow)
    assert "Another run" in refusal(place.publish, slow)
    assert cloud.objects() == content(quick)


def test_the_run_that_overtakes_replaces_a_late_object(cloud):
    slow, quick = dataset("slow"), dataset("quick")
    first = begun(cloud.url, slow)
    second = begun(cloud.url, quick)
    send(first, slow)
    send(second, quick)
    second.publish(quick)
    assert cloud.objects() == content(quick)


def test_a_run_overtaken_while_it_publishes_withdraws_its_manifest(cloud):
    slow, quick = dataset("slow"), dataset("quick")
    place = begun(cloud.url, slow)
    send(place, slow)
    cloud.proxy.before = lambda r: r.kind == "upload" and r.name == MANIFEST and begun(cloud.url, quick)
    assert "Another run" in refusal(place.publish, slow)
    assert MANIFEST not in cloud.objects()


def test_begin_sees_a_dataset_published_since_look(cloud):
    place = looked(cloud.url, dataset("slow"))
    run(cloud.url, dataset("quick"))
    assert "--overwrite" in refusal(place.begin, "slow", [], False)


def test_tidy_removes_only_the_journal_of_the_published_dataset(cloud):
    manifest = dataset("one")
    cloud.proxy.fail(400, kind="delete", name=JOURNAL)
    refusal(run, cloud.url, manifest)
    assert JOURNAL in cloud.objects()
    looked(cloud.url, manifest).tidy()
    assert cloud.objects() == content(manifest)
    cloud.proxy.log.clear()
    looked(cloud.url, manifest).tidy()
    cloud.put(JOURNAL, json.dumps({"fingerprint": "two", "run": "", "paths": []}))
    looked(cloud.url, manifest).tidy()
    assert cloud.proxy.requests(*WRITES) == []


@pytest.mark.parametrize("journal", ["{", '{"fingerprint": "", "run": "", "paths": ["../other"]}'])
def test_a_damaged_journal_is_named(cloud, journal):
    cloud.put(JOURNAL, journal)
    assert JOURNAL in refusal(run, cloud.url, dataset("one"))


@pytest.mark.parametrize("path", ["a-train.tfrecord-0", "features.json"])
def test_another_datasets_object_is_refused_even_with_overwrite(cloud, path):
    theirs = dataset("theirs", [path], name="a-train")
    run(cloud.url, theirs)
    assert "'a-train'" in refusal(run, cloud.url, dataset("ours", [path], name="a"), True)
    assert cloud.objects() == content(theirs)


def test_a_name_in_our_journal_that_another_dataset_took_is_theirs(cloud):
    ours, theirs = dataset("ours", ["a-b-0"], name="a"), dataset("theirs", ["a-b-0"], name="a-b")
    begun(cloud.url, ours)
    run(cloud.url, theirs)
    assert "'a-b'" in refusal(run, cloud.url, ours)
    other = dataset("other", name="a")
    run(cloud.url, other)
    assert cloud.objects() == content(theirs) | content(other)


def test_tfds_metadata_is_replaced_only_if_it_is_ours(cloud):
    one, two = dataset("one", ["dataset_info.json"]), dataset("two", ["dataset_info.json"])
    cloud.put("theirs/dataset_info.json", b"{}")
    assert "--tfds" in refusal(run, cloud.url + "/theirs", one, True)
    send(begun(cloud.url + "/ours", one), one)
    run(cloud.url + "/ours", two)
    run(cloud.url + "/ours", one, overwrite=True)
    assert cloud.objects("ours/") == content(one, "ours/")


def test_ownership_on_a_disk_reads_manifests_only_for_a_clash():
    class Watched(LocalStore):
        def read(self, url):
            read.append(url)
            return super().read(url)

    read = []
    theirs = dataset("out", ["index/a-train-0"], name="a-train")
    Path("out/a-train.manifest.json").write_bytes(theirs.to_json())
    refuse_foreign(Watched(), "out", "a", ["index/a-train-1", "features.json"], ())
    refuse_foreign(Watched(), "out", "a", ["index/a-train-0"], {"index/a-train-0"})
    assert read == []
    assert "'a-train'" in refusal(refuse_foreign, Watched(), "out", "a", ["index/a-train-0"], ())


def test_begin_sees_a_dataset_whose_run_could_not_remove_its_claim(cloud):
    slow, quick = dataset("slow"), dataset("quick")
    place = begun(cloud.url, quick)
    send(place, quick)
    cloud.proxy.fail(403, kind="delete", name=JOURNAL)
    cloud.proxy.before = lambda r: r.kind == "upload" and r.name == JOURNAL and place.publish(quick)
    assert "Another run" in refusal(run, cloud.url, slow)
    assert content(quick).items() <= cloud.objects().items()


def test_a_run_that_may_not_delete_still_sees_that_it_was_overtaken(cloud):
    slow, quick = dataset("slow"), dataset("quick")
    place = begun(cloud.url, slow)
    send(place, slow)
    cloud.proxy.fail(403, kind="delete", name=JOURNAL)
    cloud.proxy.before = lambda r: r.kind == "upload" and r.name == MANIFEST and begun(cloud.url, quick)
    assert "Another run" in refusal(place.publish, slow)
    assert MANIFEST not in cloud.objects()
