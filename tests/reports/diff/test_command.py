import json
import re
from dataclasses import asdict
from pathlib import Path

import pytest

from tests.reports.diff.sides import day, diff, write
from tests.support.run import ROOT, snapshot
from tfr.errors import InputError, UsageError
from tfr.reports.diff.findings import Thresholds, flag_of

MARKUP = "<script>\x1b[2J"


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The new side has half of `x` raised by 2, and a new label."""
    folder = tmp_path_factory.mktemp("pair")
    write(folder / "old", {"x": [1, 2] * 100, MARKUP: ["a"] * 200})
    write(folder / "new", {"x": [1.0, 2.0, 3.0, 4.0] * 25, MARKUP: ["a"] * 80 + [MARKUP] * 20})
    return folder / "old", folder / "new"


def test_the_text(pair):
    lines = diff(*pair).stdout.splitlines()
    assert lines[3:5] == ["Rows   old  new  change", "  all  200  100  -50.0%"]
    assert "    range       1 to 2, mean 1.5, std 0.5  ->  1 to 4, mean 2.5, std 1.118" in lines
    assert lines[-5:-2] == [
        "4 findings: 1 schema, 2 range, 1 values",
        "  schema   x: was int (int64 []), and is float (float32 [])",
        "  range    x: its values shifted: the quartiles were 1 / 1 / 2, and are 1 / 2 / 3 "
        "[0.5 >= --distance 0.1]",
    ]
    assert lines[-1].startswith(r"  values   <script>\x1b[2J: has 1 new value: '<script>\x1b[2J' (20.0%)")


def test_the_worst_finding_comes_first_in_every_form():
    rows = range(1000)

    def labels(new):
        return ["new" if n < new else "ab"[n % 2] for n in rows]

    def moved(by):
        return [float(n + by) for n in rows]

    old = {"same": moved(0), "few": labels(0), "slight": moved(0), "many": labels(0), "far": moved(0)}
    new = old | {
        "few": labels(50),
        "slight": moved(200),
        "many": labels(600),
        "far": moved(900),
        "extra": moved(0),
    }
    write("old", old | {"gaps": moved(0), "lost": moved(0)})
    write("new", new | {"gaps": [None if n % 5 < 2 else float(n) for n in rows]})
    ranked = ["lost", "extra", "far", "many", "gaps", "slight", "few"]

    findings = json.loads(diff("old", "new", "--json").stdout)["findings"]
    assert [finding["feature"] for finding in findings] == ranked
    assert [finding["size"] for finding in findings] == [None, None, 0.9, 0.6, 0.4, 0.2, 0.05]
    headline, *lines = diff("old", "new", "--html", "diff.html").stdout.splitlines()[-8:]
    assert headline == "7 findings: 2 schema, 1 missing, 2 range, 2 values"
    assert [line.split()[1] for line in lines] == [f"{name}:" for name in ranked]
    page = Path("diff.html").read_text()
    assert re.findall(r'<a href="#feature-\d+">(\w+)', page) == ranked
    assert re.findall(r"<h3>(\w+)", page) == [*ranked, "same"]


@pytest.mark.parametrize(
    ("flags", "failed"),
    [
        ([], []),
        (["--fail-on", "missing"], []),
        (["--fail-on", "values,missing", "--fail-on", "schema"], ["schema", "values"]),
        (["--fail-on", "values", "--value-share", "0.21"], []),
        (["--fail-on", "schema,range", "--ignore", "x"], []),
    ],
)
def test_only_a_named_kind_fails(pair, flags, failed):
    assert json.loads(diff(*pair, "--json", *flags, code=int(bool(failed))).stdout)["failed_on"] == failed


def test_the_json_and_the_thresholds_are_as_documented(pair):
    result, page = json.loads(diff(*pair, "--json").stdout), (ROOT / "docs/reference/diff.md").read_text()
    assert result["new"] == {"path": str(pair[1]), "rows": 100, "splits": {}}
    assert result["features"][1]["labels"] == [
        {"value": MARKUP, "old": 0, "new": 0.2},
        {"value": "a", "old": 1, "new": 0.8},
    ]
    keys = [*result, *result["findings"][0], *result["features"][0]]
    assert [key for key in keys if f"`{key}`" not in page] == []
    assert result["thresholds"] == asdict(Thresholds())
    assert all(f"| `{flag_of(name)}` | {value} |" in page for name, value in result["thresholds"].items())


def test_the_page_overlays_the_sides_and_escapes_their_text(pair):
    diff(*pair, "--html", "diff.html")
    page = Path("diff.html").read_text()
    assert re.findall(r'<div title="(old [^"]+)"><i', page) == [
        *["old 50.0%, new 25.0%"] * 2,
        *["old 0%, new 25.0%"] * 2,
    ]
    assert r"&lt;script&gt;\x1b[2J" in page
    assert not re.search("<script|\x1b|https?:", page)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--fail-on", "ranges"], "no kind 'ranges'"),
        (["--distance", "10"], "--distance must be from 0 to 1"),
        (["--chance", "nan"], "--chance must be from 0 to 1"),
        (["--ignore", "xx"], "Did you mean 'x'"),
        (["--split", "test"], "has no splits"),
        (["--html", "data.manifest.json"], "would overwrite"),
    ],
)
def test_bad_flags(pair, flags, message):
    with pytest.raises(UsageError, match=message):
        diff(*pair, *flags)


def test_a_damaged_side_is_an_error(pair):
    shard = Path(write("cut", day(1, 50)).shards[0].url)
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(InputError, match="truncated"):
        diff(pair[0], "cut")


def test_a_side_in_a_bucket(pair, cloud):
    for name, content in snapshot(pair[1]).items():
        cloud.put(f"new/{name}", content)
    local, remote = (json.loads(diff(pair[0], new, "--json").stdout) for new in (pair[1], f"{cloud.url}/new"))
    assert remote["findings"] == local["findings"] != []


def test_one_path_compares_the_last_append_with_all_before():
    def append(split, labels):
        table = {"y": labels, "part": [split] * len(labels)}
        write("out", table, append=True, splits={"column": "part"})

    def result(*flags, code=0):
        return json.loads(diff("out", "--json", "--fail-on", "schema,values", *flags, code=code).stdout)

    append("test", ["a", "b"] * 50)
    skipped = result("--html", "diff.html")
    assert (skipped["status"], skipped["findings"], skipped["failed_on"]) == ("skipped", [], [])
    assert skipped["reason"] in Path("diff.html").read_text()
    append("train", ["b", "a"] * 100)
    assert result("--ignore", "part")["findings"] == []  # although this append has no `test`
    append("train", ["a", "b", "c"] * 10)
    last = result("--ignore", "part", code=1)
    assert (last["old"]["splits"], last["new"]["splits"]) == ({"test": 100, "train": 200}, {"train": 30})
    assert [finding["values"] for finding in last["findings"]] == [["c"]]
    assert result("--split", "train", code=1)["old"]["rows"] == 200
    assert "has no rows in the split 'test'" in result("--split", "test")["reason"]

    Path("out/data.manifest.json").unlink()
    with pytest.raises(UsageError, match="has no manifest"):
        diff(next(Path("out").glob("*test*")))
