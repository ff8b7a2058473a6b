import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace as with_fields

import tfr
from tests.reports.diff.sides import compared, day, found, write
from tfr.dataset.find import find_dataset
from tfr.features import TokenizerFacts
from tfr.reports.diff.appends import around_last_append
from tfr.reports.diff.chance import chance_of_rise
from tfr.reports.diff.comparison import compare
from tfr.reports.diff.findings import Thresholds
from tfr.reports.diff.ranges import distances
from tfr.reports.inspect.distribution import Distribution
from tfr.reports.share import Share

ROWS = 600


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return write(tmp_path_factory.mktemp("history"), day(1, 2000), num_shards=20)


def test_random_parts_of_one_table_give_no_finding(history):
    for seed, cut in enumerate([10, 10, 1, 19]):
        shards = [history.shards[n] for n in np.random.default_rng(seed).permutation(20)]
        old, new = (replace(history, shards=tuple(side)) for side in (shards[:cut], shards[cut:]))
        comparison = compare(old, new, Thresholds(), ignore=["id"])  # a shard holds a run of ids
        assert (comparison.old.rows, comparison.new.rows) == (100 * cut, 2000 - 100 * cut)
        assert comparison.findings == []


@pytest.mark.parametrize("rows", [1, 20, ROWS])
def test_the_next_day_gives_no_finding(history, rows):
    assert compare(history, write("new", day(2, rows)), Thresholds()).findings == []


def test_an_emptied_column_a_shifted_scale_and_a_new_label(history):
    new = day(2)
    new |= {"text": [""] * ROWS, "price": new["price"] * 100, "label": ["fox"] * 30 + new["label"][30:]}
    comparison = compare(history, write("new", new), Thresholds())
    assert [(f.kind, f.check, f.feature, f.size) for f in comparison.findings] == [
        ("missing", "emptied", "text", None),
        ("range", "shift", "price", 1.0),
        ("range", "outliers", "price", 1.0),
        ("values", "new", "label", 0.05),
    ]
    assert comparison.findings[-1].message == "has 1 new value: 'fox' (5.0%)"


def first(count, value):
    return lambda cells: [value] * count + list(cells[count:])


FAULTS = {
    "gaps": ("price", first(60, None), "missing share"),
    "a default for text": ("text", first(ROWS, "n/a"), "missing constant, range length, range mix"),
    "a default for a sparse column": ("spend", first(ROWS, 0.0), "missing constant"),
    "a default for some text": ("text", first(70, "n/a" * 10), "range mix"),
    "a sparse scale": ("spend", lambda cells: cells / 100, "range nonzero"),
    "a sentinel": ("price", first(12, -9999.0), "range outliers"),
    "a sentinel just below 0": ("price", first(12, -1.0), "range outliers"),
    "times that went back": ("time", lambda cells: cells - np.timedelta64(36, "h"), "range shift"),
    "times at the epoch": ("time", first(12, np.datetime64(0, "us")), "range outliers"),
    "ids with a new scale": ("id", lambda cells: cells * 3, "range shift, range outliers"),
    "cut text": ("text", lambda cells: [text[:20] for text in cells], "range length"),
    "longer lists": ("tags", lambda cells: [tags * 2 for tags in cells], "range items"),
    "a new tag": ("tags", lambda cells: [["x", *t[1:]] for t in cells[:20]] + cells[20:], "values new"),
    "another balance": ("label", first(300, "dog"), "range mix"),
    "a lost label": ("label", lambda cells: ["cat"] * 599 + ["eel"], "values gone"),
    "ids among labels": ("label", lambda cells: [f"u{n}" for n in range(50)] + cells[50:], "values new"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault(history, fault):
    name, change, expected = FAULTS[fault]
    new = day(2)
    new[name] = change(new[name])
    assert found(compare(history, write("new", new), Thresholds())) == {
        (*pair.split(), name) for pair in expected.split(", ")
    }


def test_a_default_is_found_in_text_too_varied_to_count(monkeypatch):
    monkeypatch.setattr("tfr.reports.diff.profile._COUNTED_BYTES", 1000)
    monkeypatch.setattr("tfr.reports.diff.profile._LEAST_COUNTED_BYTES", 1000)
    monkeypatch.setattr("tfr.readers.windows.BLOCK_BYTES", 1)  # a block for each shard
    comparison = compared({"t": [f"{n:04}" for n in range(500)]}, {"t": ["none"] * 20}, {"num_shards": 5})
    assert not comparison.features[0].old.counts_exact
    assert ("missing", "constant", "t") in found(comparison)


def test_as_many_labels_as_max_labels_allows_are_all_counted(monkeypatch):
    monkeypatch.setattr("tfr.reports.diff.profile._COUNTED_BYTES", 1000)  # as in a wide table
    monkeypatch.setattr("tfr.readers.windows.BLOCK_BYTES", 1)
    labels = [f"{n:0100}" for n in range(3000)] * 2
    comparison = compared({"t": labels}, {"t": labels + ["new"] * 60}, {"num_shards": 20}, max_labels=3000)
    assert found(comparison) == {("values", "new", "t")}


def test_a_date_that_is_the_same_all_day_is_not_a_default():
    dates = (19_700 + np.arange(400) // 100).astype("datetime64[D]")
    assert compared({"date": dates[:300]}, {"date": dates[300:]}).findings == []
    late = compared({"date": np.delete(dates, np.s_[100:200])}, {"date": dates[100:200]})
    assert [finding.check for finding in late.findings] == ["shift"]


def test_integers_keep_all_their_digits():
    [finding, *_] = compared({"n": [2**63 - 1] * 30}, {"n": [2**63 - 2] * 30}).findings
    assert finding.message.startswith("is always 9,223,372,036,854,775,806 (before: 0%)")


def test_a_change_needs_its_threshold_and_more_than_chance():
    old = {"y": [0, 1] * 500, "x": [1.0, 2.0] * 500}
    new = {"y": [0, 1] * 498 + [2] * 4, "x": [1.0, 2.0] * 480 + [None] * 40}
    comparison = compared(old, new)
    assert (comparison.findings, comparison.features[0].new_values) == ([], ["2"])
    assert found(compared(old, new, missing_change=0.04)) == {("missing", "share", "x")}
    assert found(compared(old, new, chance=1)) == {("values", "new", "y")}
    assert found(compared(old, new, chance=1, value_share=0.005)) == set()
    assert found(compared(old, new, chance=1, max_labels=1)) == set()


def test_features_and_splits_that_changed():
    def options(split, length, **types):
        columns = [{"name": name, "feature_type": kind, "source": "n"} for name, kind in types.items()]
        columns.append({"name": "vector", "feature_type": "int_list", "length": length, "pad": 1})
        return {"splits": {"fractions": {"train": 0.5, split: 0.5}}, "columns": columns}

    table = {"n": range(40), "vector": [[1]] * 40}
    old, new = options("test", 2, n="int", gone="int"), options("dev", 3, n="float", fresh="int")
    comparison = compared(table, table, old, new)
    assert {(finding.check, finding.feature) for finding in comparison.findings} == {
        ("split", None),
        ("removed", "gone"),
        ("added", "fresh"),
        ("retyped", "n"),
        ("reshaped", "vector"),
    }
    assert (list(comparison.new.splits), sum(comparison.new.splits.values())) == (["train", "dev"], 40)


@pytest.mark.parametrize(("values", "expected"), [("bac", {("schema", "indices", "y")}), ("abcd", set())])
def test_categories_are_compared_by_their_text(values, expected):
    table = {"y": ["a"] * 90 + ["b"] * 10}
    old, new = (
        {"columns": [{"name": "y", "feature_type": "category", "values": [*v]}]} for v in ("abc", values)
    )
    assert found(compared(table, table, old, new)) == expected


def test_another_tokenizer():
    dataset = write("data", {"t/input_ids": [[1, 2]]})
    old, new = (
        replace(dataset, manifest=with_fields(dataset.manifest, tokenizers={"t": facts}))
        for facts in (TokenizerFacts("gpt2", 9, None, 1, 0), TokenizerFacts("gpt2", 9, None, 2, 0))
    )
    [finding] = compare(old, new, Thresholds()).findings
    assert (finding.kind, finding.message) == ("schema", "its tokenizer changed: eos was 1 and is 2")
    comparison = compare(old, new, Thresholds(), ignore=["t"])
    assert (comparison.findings, comparison.ignored) == ([], ["t/input_ids"])


def without_manifest(folder, columns):
    write(folder, columns)
    Path(folder, "data.manifest.json").unlink()
    return find_dataset(folder)


def test_a_side_without_a_manifest_takes_the_others_types(history):
    new = without_manifest("new", day(2) | {"price": [None] * ROWS})
    assert found(compare(history, new, Thresholds())) == {
        ("schema", "removed", "price"),
        ("missing", "emptied", "price"),
    }


def test_a_single_row_changes_no_inferred_schema():
    old = without_manifest("old", {"v": [[1]] * 99 + [[1, 1]], "rare": [None] * 99 + [1], "w": [[1]] * 100})
    new = without_manifest("new", {"v": [[1]] * 100, "w": [[1, 1]] * 100})
    assert found(compare(old, new, Thresholds())) == {("schema", "reshaped", "w")}


@pytest.mark.parametrize(("old", "new"), [((0, 50), (9, 50)), ((10, 200), (9, 30)), ((90, 100), (40, 40))])
def test_the_chance_of_a_rise_is_just_above_fishers(old, new):
    part = old[0] + new[0]
    ways = sum(math.comb(new[1], k) * math.comb(old[1], part - k) for k in range(new[0], part + 1))
    exact = ways / math.comb(old[1] + new[1], part)
    assert exact * 0.999999 <= chance_of_rise(Share(*old), Share(*new)) <= exact * 1.05


def test_a_sketch_of_many_numbers_is_within_its_error():
    numbers = np.random.default_rng(0).permutation(200_000)
    old, new = Distribution(), Distribution()
    for block in np.split(numbers, 40):
        old.add(block)
        new.add(block + 50_000)
    was, now = old.sketch(), new.sketch()
    bounds = np.arange(0, 200_000, 7)
    assert 0 < np.abs(was.below(bounds) - bounds).max() <= was.error < 400
    assert distances(was, now) == pytest.approx((0, 0.25), abs=0.004)


def _lists(count, seed, length=4, mean=0):
    return np.random.default_rng(seed).normal(mean, 1, (count, length)).tolist()


def _padded(empty, seed):
    rows = np.random.default_rng(seed).integers(1, 99, (ROWS, 3)).tolist()
    return [[0] * 64] * empty + [row + [0] * 61 for row in rows[empty:]]


_START = np.datetime64("2024-01-01", "us")
_SECONDS = _START + np.arange(ROWS).astype("m8[s]")
_FEW = [f"v{n}" for n in range(235)] * 2 + [f"v{n}" for n in range(235, 246)]
_USERS = [f"u{n}" for n in np.random.default_rng(0).integers(0, 3000, 4000)]
# The column's keys, the old and the new values, and the checks that find the change.
HIDDEN = {
    "padding": ({"feature_type": "int_list", "length": 64}, _padded(0, 1), _padded(300, 2), "means padding"),
    "the same padding": ({"feature_type": "int_list", "length": 64}, _padded(9, 1), _padded(9, 2), ""),
    "one long list": ("float_list", _lists(ROWS, 1) + _lists(1, 2, 2000), _lists(ROWS, 3, mean=1), "means"),
    "NaN in lists": (
        "float_list",
        _lists(ROWS, 1),
        [[*row[:3], math.nan] for row in _lists(ROWS, 1)],
        "gaps padding",
    ),
    "binary ids": ("bytes", [b"\xff%03d" % n for n in range(ROWS)], [bytes(4)] * ROWS, "constant mix"),
    "a NUL in a label": ("str", ["a", "b"] * 300 + ["a\0"], ["a", "b"] * 285 + ["z"] * 30, "new"),
    "one later time": ("timestamp", _SECONDS, [_START + np.timedelta64(1, "D")] * ROWS, "constant"),
    "a small day with few rare labels": ("str", [f"v{n}" for n in range(300)] * 20, _FEW, ""),
    "one row": ("float", np.arange(20_000) / 7, [1000.1], ""),
}


@pytest.mark.parametrize("case", HIDDEN)
def test_what_the_shape_of_the_data_could_hide_or_fake(case):
    keys, *sides, expected = HIDDEN[case]
    for name, values in zip(("old", "new"), sides, strict=True):
        tfr.write([{"x": value} for value in values], name, columns={"x": keys})
    findings = compare(find_dataset("old"), find_dataset("new"), Thresholds()).findings
    assert " ".join(finding.check for finding in findings) == expected


@pytest.mark.parametrize(("prefix", "expected"), [("", []), ("other", ["constant", "mix"])])
def test_ids_that_a_fitted_vocabulary_lacks_count_only_once_they_are_most(prefix, expected):
    column = {"x": {"feature_type": "category", "fit": True, "unknown": "?"}}
    tfr.write([{"x": user} for user in _USERS[:3000]], "out", columns=column, append=True)
    tfr.write([{"x": prefix + user} for user in _USERS[3000:]], "out", append=True)
    findings = compare(*around_last_append(find_dataset("out")), Thresholds()).findings
    assert [finding.check for finding in findings] == expected


@pytest.mark.parametrize(
    ("fit", "changed", "expected"),
    [(True, 900, ["mix"]), ({"max_values": 1100}, 0, [])],
    ids=["known falls from 100% to 6%", "known falls from 73% to 37%"],
)
def test_unknown_is_judged_against_the_share_that_was_known_before(fit, changed, expected):
    column = {"x": {"feature_type": "category", "fit": fit, "unknown": "?"}}
    tfr.write([{"x": user} for user in _USERS[:3000]], "out", columns=column, append=True)
    users = ["other" * (n < changed) + user for n, user in enumerate(_USERS[3000:])]
    tfr.write([{"x": user} for user in users], "out", append=True)
    findings = compare(*around_last_append(find_dataset("out")), Thresholds()).findings
    assert [finding.check for finding in findings] == expected


@pytest.mark.parametrize("step", [1, -1], ids=["right", "left"])
def test_padding_of_any_value_and_side_is_found_by_the_changes_in_each_list(step):
    old, new = ({"x": [row[::step]] * 50} for row in ([7, 3, 9, 5, 5, 5], [7, 5, 5, 5, 5, 5]))
    [message] = [finding.message for finding in compared(old, new).findings if finding.check == "padding"]
    assert message.endswith("the quartiles were 3 / 3 / 3, and are 1 / 1 / 1")
