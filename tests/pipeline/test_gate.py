"""--append --fail-on checks the new rows before they are published."""

from pathlib import Path

import pytest

import tfr
from tests.support.days import append, daily
from tests.support.job import published, remote
from tests.support.run import cli, snapshot


def prices(number, scale=1):
    Path(f"day{number}.csv").write_text("t,y\n" + "".join(f"d{number},{n / 7 * scale}\n" for n in range(500)))


@pytest.mark.parametrize("where", ["folder", "both", "bucket"])
def test_a_finding_names_the_files_and_leaves_the_dataset_as_it_was(cloud, where):
    options = {"fail_on": "range", "cloud": None if where == "folder" else cloud}
    options["delete_after_upload"] = where == "bucket"
    daily("t:str y:float", batch_size=200)
    for number in (1, 2):
        prices(number)
        assert append(**options).status == "written"
    before, seen = (remote(cloud), snapshot()), []
    prices(3, scale=100), prices(4, scale=100)
    cloud.proxy.after = lambda request: seen.append(request.name)
    with pytest.raises(
        tfr.InputError, match=r"rows of day3.csv, day4.csv, so nothing was added.*\n +range +y: "
    ):
        append(**options)
    assert (
        remote(cloud),
        {path: content for path, content in snapshot().items() if ".work" not in path},
    ) == before
    assert not [name for name in seen if "add00003" in name]  # no glob could ever match the rows
    assert append(**options | {"fail_on": "schema,missing"}).rows == 2000
    assert where != "both" or remote(cloud) == published(snapshot())


def test_the_command_can_ignore_a_feature():
    daily("t:str y:float", batch_size=200)
    prices(1)
    append()
    prices(2)
    flags = ["m.json", "--only-convert", "--append", "--fail-on", "range,values"]
    assert "values   t: " in cli(*flags, code=1).stderr
    assert cli(*flags, "--ignore", "t").stdout.startswith("Added 500 rows")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fail_on": "range"}, "--fail-on is for appends"),
        ({"restore": True}, "--restore is for appends"),
        ({"append": True, "ignore": "t"}, "--ignore leaves a feature out"),
        ({"append": True, "fail_on": "drift"}, "has no kind 'drift'"),
    ],
)
def test_wrong_flags_fail_at_the_start(options, message):
    prices(1)
    with pytest.raises(tfr.UsageError, match=message):
        tfr.convert(daily(), only_convert=True, **options)
    assert snapshot() == {}
