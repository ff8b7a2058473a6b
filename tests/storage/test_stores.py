"""What a disk and a bucket must do alike."""

import os
from pathlib import Path

import pytest

from tests.support.cloud import S3, each_cloud
from tfr.checksum import Sum
from tfr.errors import StorageError
from tfr.storage import Access, LocalStore, store_for
from tfr.storage.local import replacing
from tfr.storage.store import ABSENT, ConflictError

TREE = [
    "a.csv",
    "b.tsv",
    "ab.csv",
    ".hidden.csv",
    "x[1].csv",
    "한글 #?%.csv",
    "d/a.csv",
    "d/.a.csv",
    "d/e/a.csv",
    "d/e/f/c.csv",
    "d2/a.csv",
    ".git/a.csv",
    "d/.cache/e/a.csv",
]


@pytest.fixture(params=["disk", "bucket", S3])
def root(request):
    if request.param == "disk":
        return "folder"
    cloud = request.getfixturevalue("s3" if request.param == "s3" else "cloud")
    cloud.create()
    cloud.proxy.page_size = 2
    cloud.proxy.objects_only = True
    return f"{cloud.url}/folder"


@pytest.fixture
def store(root):
    return store_for(root, Access())


def relative(entries, root):
    return sorted(entry.url.removeprefix(root + "/") for entry in entries)


@pytest.mark.parametrize("content", [b"", b"a\r\n\x00\xff\r"])
def test_write_read_replace_delete(store, root, content):
    url = f"{root}/d/한글 #?%.bin"
    first = store.write(url, b"first")
    entry = store.write(url, content)
    assert (entry.url, entry.size) == (url, len(content))
    assert entry.version != first.version
    assert store.stat(url) == entry
    assert store.read(url) == store.open(entry).read() == content
    store.delete(url)
    store.delete(url)
    assert store.stat(url) is None
    assert store.read(url) is None


def test_a_folder_is_not_a_file(store, root):
    store.write(f"{root}/d/a", b"x")
    assert [store.stat(url) for url in (root, f"{root}/d", f"{root}/d/", f"{root}/d/a/b")] == [None] * 4


def test_list_stays_in_the_folder(store, root):
    assert list(store.list(root)) == []
    for name in TREE:
        store.write(f"{root}/{name}", b"x")
    assert relative(store.list(root), root) == sorted(name for name in TREE if "/" not in name)
    assert relative(store.list(root + "/", "a"), root) == ["a.csv", "ab.csv"]
    assert relative(store.list(root + "/d"), root) == ["d/.a.csv", "d/a.csv"]


@each_cloud
def test_glob_means_the_same_in_a_bucket(cloud):
    for name in TREE:
        LocalStore().write(f"folder/{name}", b"x")
        cloud.put(name, b"x")
    cloud.put("placeholder/", b"")
    patterns = (
        "* *.csv ?.csv a* [ab].* [!a]*.csv .* ** **/* **/*.csv **/a.csv **/.a.csv d/** d/**/a.csv "
        "*/*/* .git/* .*/a.csv **/e/** **/**/c.csv d/**.csv a**v x[[]1].csv x[1].csv x[* a.csv d d/ */ **/ "
        "d*/a.csv */a.csv a.csv/** none/* 한* *.CSV d/.cache/**"
    )
    bucket = store_for(cloud.url, Access())
    matched = set()
    for pattern in patterns.split():
        expected = set(relative(LocalStore().glob(f"folder/{pattern}"), "folder"))
        assert relative(bucket.glob(f"{cloud.url}/{pattern}"), cloud.url) == sorted(expected), pattern
        matched |= expected
    assert matched == set(TREE)


def test_open_reads_a_range_in_full_pieces(store, root):
    content = os.urandom(500_000)
    entry = store.write(f"{root}/a", content)
    with store.open(entry, 7, 400_007) as stream:
        assert [stream.read(n) for n in (1, 99_999, 300_000)] == [
            content[7:8],
            content[8:100_007],
            content[100_007:400_007],
        ]
    with store.open(entry, 499_990) as stream:
        assert (stream.read(), stream.read(100)) == (content[-10:], b"")


def test_a_file_that_changes_fails_the_read(store, root):
    entry = store.write(f"{root}/a", b"old")
    store.write(entry.url, b"newer")
    with pytest.raises(StorageError, match="changed while"), store.open(entry) as stream:
        stream.read()


def test_a_disk_error_names_the_path():
    Path("file").write_text("")
    with pytest.raises(StorageError, match="Can't write file/a"):
        LocalStore().write("file/a", b"x")


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else():
    Path("a").write_text("old")

    def write():
        with replacing("a") as file:
            file.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert os.listdir() == ["a"]
    assert Path("a").read_text() == "old"


def test_every_change_can_depend_on_the_version(store, root):
    def upload(url, if_version):
        Path("local").write_bytes(b"uploaded")
        return store.upload("local", url, Sum([b"uploaded"]).pair, if_version=if_version)

    source, url = store.write(f"{root}/source", b"the source"), f"{root}/d/a"
    changes = {
        b"new": lambda if_version: store.write(url, b"new", if_version=if_version),
        b"uploaded": lambda if_version: upload(url, if_version),
        b"the source": lambda if_version: store.copy(store.stat(source.url), url, if_version=if_version),
        None: lambda if_version: store.delete(url, if_version=if_version),
    }
    for content, change in changes.items():
        stale = store.write(url, b"1")
        live = store.write(url, b"22")
        for version in (ABSENT, stale.version):
            with pytest.raises(ConflictError):
                change(version)
        assert store.read(url) == b"22"
        change(live.version)
        assert store.read(url) == content
        store.delete(url)
        change(ABSENT)
        assert store.read(url) == content
        assert not content or store.checksum(store.stat(url)) == Sum([content]).pair[1]


def test_a_copy_stays_readable_when_its_source_goes(store, root):
    source = store.write(f"{root}/a", b"content")
    copy = store.copy(source, f"{root}/b", if_version=ABSENT)
    store.delete(source.url)
    assert store.open(copy).read() == b"content"


def test_a_disk_without_links_copies(monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    LocalStore().copy(LocalStore().write("a", b"content"), "b", if_version=ABSENT)
    assert (sorted(os.listdir()), Path("b").read_bytes()) == (["a", "b"], b"content")
