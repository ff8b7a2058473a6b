"""Input from web servers of all kinds, and the secrets in URLs."""

import base64
import gzip
import json
import os
from pathlib import Path

import pytest

import tfr
from tests.support.run import cli, manifest, metadata, rejects, snapshot
from tests.support.wire import Service
from tfr.storage.urls import without_secrets

TABLE = "t,y\n" + "".join(f"some longer text,{n}\n" for n in range(9000))
SERVERS = {
    "ranges and an ETag": {},
    "ranges and a time": {"version": "time"},
    "ranges and a weak ETag": {"version": "weak"},
    "ranges alone": {"version": None},
    "no ranges": {"ranges": False},
    "neither": {"ranges": False, "version": None},
}


def ys(folder="out", **options):
    return list(tfr.read_dataframe(folder, **options)["y"])


@pytest.mark.parametrize("server", SERVERS)
def test_by_ranges_where_they_are_safe_and_else_spooled(site, server):
    vars(site).update(SERVERS[server])
    url, spooled = site.put("data/reviews.csv", TABLE), set()
    site.before = lambda _: spooled.update(Path().glob("out/.tfr-spool-*"))
    tfr.convert(url, to_path="out", on_event=site.before)
    assert ys() == list(range(9000))
    assert manifest(name="reviews")["growth"]["files"][0]["path"] == "data/reviews.csv"
    assert len(spooled) == (server not in ("ranges and an ETag", "ranges and a time"))
    assert not any(path.exists() for path in spooled)
    assert tfr.convert(url, to_path="out").status == "unchanged"


@pytest.mark.parametrize("ranges", [True, False])
def test_names_give_splits_and_nothing_else_is_asked_for(site, ranges):
    site.ranges, site.query = ranges, {"key": "k"}
    urls = [
        site.put(name, f"t,y\na,{n}\n") + "?key=k" for n, name in enumerate(["train/a.csv", "test/a.csv"])
    ]
    tfr.convert(urls, to_path="out")
    assert (ys(split="train"), ys(split="test")) == ([0], [1])
    assert {request.name for request in site.log} == site.files.keys()


def test_urls_that_differ_only_in_the_query_are_two_files(site):
    site.headers = {"etag": '"same"'}
    urls = [site.put(f"export?id={n}", f"t,y\na,{n}\n") for n in range(3)]
    assert (tfr.convert([*urls, urls[0]], to_path="out").rows, ys()) == (3, [0, 1, 2])
    assert tfr.convert(urls[::-1], to_path="out").status == "written"


@pytest.mark.parametrize("name", ["a%20b[1].csv", "folder/", "empty-first"])
def test_a_url_is_never_a_glob_or_a_folder(site, name):
    site.put(name.replace("%20", " "), "t,y\na,1\n")
    others = [site.put("empty.csv", "")] if name == "empty-first" else []
    assert tfr.convert([*others, f"{site.url}/{name}"], to_path="out").rows == 1


@pytest.mark.parametrize("ranges", [True, False])
def test_a_file_that_is_served_compressed(site, ranges):
    site.ranges, site.headers = ranges, {"content-encoding": "gzip"}
    assert tfr.convert(site.put("a.csv", gzip.compress(TABLE.encode())), to_path="out").rows == 9000


def test_a_truncated_spool_fails_the_run(site):
    site.ranges = False
    site.fail("cut", forever=True)
    with pytest.raises(tfr.StorageError, match=r"a\.csv: the connection failed \(the reply was cut short"):
        tfr.convert(site.put("a.csv", TABLE), to_path="out")
    assert snapshot() == {}


def test_a_download_whose_end_is_unknown_is_refused(site):
    site.ranges, site.headers = False, {"content-length": None}
    with pytest.raises(tfr.StorageError, match="gives no length"):
        tfr.convert(site.put("a.csv", TABLE), to_path="out")


@pytest.mark.parametrize("version", ["etag", "time"])
def test_a_file_that_changes_while_it_is_spooled_fails_the_run(site, version):
    site.ranges, site.version = False, version
    site.after = lambda _: site.put("a.csv", TABLE + "more,1\n")
    with pytest.raises(tfr.StorageError, match=r"a\.csv changed while"):
        tfr.convert(site.put("a.csv", TABLE), to_path="out")


def test_a_link_that_works_only_once(site):
    site.ranges, site.after = False, lambda _: site.files.clear()
    assert tfr.convert(site.put("a.csv", TABLE), to_path="out").rows == 9000


@pytest.mark.parametrize("ranges", [True, False])
def test_a_web_page_is_not_a_table_but_a_table_may_be_served_as_one(site, ranges):
    site.ranges, site.headers = ranges, {"content-type": "text/html; charset=utf-8"}
    with pytest.raises(tfr.InputError, match="is a web page"):
        tfr.convert(site.put("blob/a.csv", "\n<!DOCTYPE html>\n<html>\n"), to_path="out")
    assert tfr.convert(site.put("a.csv", TABLE), to_path="out").rows == 9000


def test_a_server_that_stops_serving_ranges_gives_no_wrong_rows(site):
    site.after = lambda _: setattr(site, "ranges", False)
    with pytest.raises(tfr.StorageError, match="sent the wrong byte range"):
        tfr.convert(site.put("a.csv", TABLE), to_path="out")


def test_redirects_are_followed_but_not_to_plain_http(site):
    site.redirects["a.csv"] = site.put("real.csv", TABLE)
    assert tfr.convert(f"{site.url}/a.csv", to_path="out").rows == 9000
    with Service() as plain:
        site.redirects["a.csv"] = f"{plain.url}/real.csv"
        with pytest.raises(tfr.StorageError, match="redirects to a URL that is not https://"):
            tfr.convert(f"{site.url}/a.csv", to_path="out")
        assert plain.log == []


def test_an_unknown_certificate_fails_at_once(site, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    monkeypatch.setattr("tfr.storage.retries.FIRST_CONTACT", 1e6)  # would hang, if it applied
    with pytest.raises(tfr.StorageError, match=r"issuer certificate.*REQUESTS_CA_BUNDLE"):
        tfr.convert(site.put("a.csv", TABLE), to_path="out")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://host:8080/a@b.csv", "https://host:8080/a@b.csv"),
        ("https://me:SECRET@host/a.csv", "https://hidden@host/a.csv"),
        ("https://SECRET@host/a.csv", "https://hidden@host/a.csv"),
        ("https://me:SE/CR@E#T?@host/a.csv", "https://hidden@host/a.csv"),
        ("https://host/a.csv?sig=SECRET@x", "https://hidden@host/a.csv"),
        (" https://host/a.csv?SECRET", " https://hidden@host/a.csv"),
        ("https://host?SECRET", "https://hidden@host"),
        ("https://host/a.csv#SECRET", "https://hidden@host/a.csv"),
        ("s3://KEY:SEC/RET@bucket/a.csv", "s3://hidden@bucket/a.csv"),
        ("s3://bucket/a.csv?a=1&X-Amz-Signature=SECRET", "s3://hidden@bucket/a.csv"),
        ("gs://bucket/day?/year=2024/a?.csv", "gs://bucket/day?/year=2024/a?.csv"),
        ("hf://datasets/owner/set@main/a.csv", "hf://datasets/owner/set@main/a.csv"),
        ("me:x@host/a?.csv", "me:x@host/a?.csv"),
    ],
)
def test_what_counts_as_a_secret(url, shown):
    assert without_secrets(url) == shown


@pytest.fixture
def secret_url(site):
    site.query, site.login = {"sig": "SECRET"}, f"Basic {base64.b64encode(b'me:SECRET').decode()}"
    return site.put("a.csv", TABLE + "bad\n").replace("//", "//me:SECRET@") + "?sig=SECRET"


def assert_no_secret(*runs):
    written = {path: content for path, content in snapshot(".").items() if path != "m.json"}
    assert [path for path, content in written.items() if b"SECRET" in content or "SECRET" in path] == []
    assert [done.stdout + done.stderr for done in runs if "SECRET" in done.stdout + done.stderr] == []


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.slow
def test_no_secret_is_saved_or_shown(site, secret_url, ranges):
    site.ranges, name = ranges, without_secrets(secret_url)
    assert_no_secret(
        cli(secret_url, "-o", "failed", "-v", "--json", code=1),
        cli(secret_url, "-o", "out", "--name", "data", "--max-error", 1, "-v", "--json"),
        cli(secret_url, "-o", "grown", "--max-error", 1, "--append", "--json"),
        cli("init", secret_url, "-o", "init.json"),
        cli(metadata(from_path=secret_url, skip_header=True, to_path="by-file"), "--only-convert", "-v"),
        cli("init.json", "--from-path", secret_url, "-o", "by-flag", "--only-convert", "--max-error", 1),
    )
    assert [reject["file"] for reject in rejects()] == [name]
    assert json.loads(Path("init.json").read_text())["convert"]["from_path"] == name
    assert "has lost its password or its query" in cli("init.json", "--only-convert", code=2).stderr


@pytest.mark.parametrize("fault", [401, 404, 500, "reset", "cut", "circle", "closed"])
def test_no_failure_shows_a_secret(site, secret_url, monkeypatch, fault):
    import traceback

    for name in ("RETRY_LIMIT", "FIRST_CONTACT"):
        monkeypatch.setattr(f"tfr.storage.retries.{name}", 0.05)
    if fault == "circle":
        site.redirects["a.csv"] = secret_url
    elif fault == "closed":
        secret_url = secret_url.replace(site.url[8:], "127.0.0.1:1")
    else:
        site.fail(fault, forever=True)
    with pytest.raises(tfr.StorageError, match=r"Can't read https://hidden@127") as raised:
        tfr.convert(secret_url, to_path="out")
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "arguments",
    [
        "https://127.0.0.1:1/a.csv?SECRET",
        "https://127.0.0.1:1/m.json?SECRET",
        "https://127.0.0.1:1/a.xlsx?SECRET -o out",
        "https://127.0.0.1:1/a.csv?SECRET -o out --only-upload",
        "ftp://me:SECRET@127.0.0.1/a.csv -o out",
        "http://127.0.0.1:1/a.csv?SECRET -o out",
        "s3://KEY:SECRET@bucket/a.csv -o out",
        "hf://datasets/owner/set?token=SECRET -o out",
        "input.csv -o https://127.0.0.1:1/out?SECRET",
        "input.csv -o out --destination s3://KEY:SECRET@bucket/set",
        "input.csv -o out --destination gs://bucket/set?X-Goog-Signature=SECRET",
        "input.csv -o out --destination https://127.0.0.1:1/set?SECRET",
        "input.csv -o out --temp-dir s3://KEY:SECRET@bucket/set",
        "input.csv -o out --like https://127.0.0.1:1/set?SECRET",
        "input.csv -o out --column t=category,values_from=https://127.0.0.1:1/a.txt?SECRET",
        "input.csv -o out --column t=tokens,tokenizer=https://127.0.0.1:1/tokenizer.json?SECRET",
        "init input.csv -o https://127.0.0.1:1/m.json?SECRET",
        "inspect https://127.0.0.1:1/set?SECRET",
        "verify out https://127.0.0.1:1/set?SECRET",
    ],
)
def test_no_refusal_shows_a_secret(arguments):
    Path("input.csv").write_text("t,y\na,1\n")
    assert_no_secret(cli(*arguments.split(), code=2))
    assert not os.path.exists("out")
