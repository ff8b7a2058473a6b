"""The list of bad rows that goes up with the dataset, and the full one that stays."""

import json
from pathlib import Path

import pytest

import tfr
from tests.support.job import job, remote, run
from tests.support.run import metadata, rejects, snapshot


def test_the_bucket_gets_the_line_and_the_kind_of_each_fault_and_no_cell(cloud, tmp_path):
    columns = [
        {"name": "y", "feature_type": "int", "required": True},
        {"name": "card", "feature_type": "str", "skip": True},
    ]
    metadata("1,a\nsecret,secret\n,secret\n4,secret,secret\n", columns, from_path=str(tmp_path / "input.csv"))
    run(cloud, delete_after_upload=True)
    assert list(map(json.loads, remote(cloud)["data.bad-rows.jsonl"].splitlines())) == [
        {"file": "input.csv", "line": 2, "column": "y", "kind": "value"},
        {"file": "input.csv", "line": 3, "column": "y", "kind": "missing"},
        {"file": "input.csv", "line": 4, "column": None, "kind": "row"},
    ]
    assert not [
        path for path, content in remote(cloud).items() if b"secret" in content or b"/pytest" in content
    ]
    assert [reject["text"] for reject in rejects()] == ["secret,secret", ",secret", "4,secret,secret"]


@pytest.mark.parametrize("suffix", [None, "set", "{fingerprint}"])
def test_a_failed_run_keeps_the_last_good_runs_list(cloud, suffix):
    options = (
        {"destination": f"{cloud.url}/{suffix}", "delete_after_upload": True}
        if suffix
        else {"only_convert": True}
    )
    tfr.convert(job(30, "good"), **options)
    before = snapshot()
    for word in ("bad", "worse"):
        with pytest.raises(tfr.InputError, match="Found 1 bad row") as raised:
            tfr.convert(job(30, word, max_error=0), overwrite=True, **options)
        assert {path: content for path, content in snapshot().items() if ".work" not in path} == before
        assert word in Path(raised.value.result.rejects).read_text()


def test_a_failed_run_replaces_the_list_of_another_failed_one():
    for word in ("bad", "worse"):
        with pytest.raises(tfr.InputError):
            tfr.convert(job(30, word, max_error=0), only_convert=True)
        assert [(reject["text"], reject["failed"]) for reject in rejects()] == [(f"{word} row 7,bad", True)]
